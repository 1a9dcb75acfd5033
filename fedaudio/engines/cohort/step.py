"""One batched step: the module's own `training_step` under vmap, then SGD."""

from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from fedaudio.data.examples import Batch
from fedaudio.engines.cohort.clients import Clients, Terms
from fedaudio.training.dropout import drawing
from fedaudio.training.module import Classifier
from fedaudio.training.weights import split_like


class Inputs(NamedTuple):
    """A step's part of the plan, by client and row, with the features."""

    lines: Tensor
    cells: Tensor
    weights: Tensor
    features: Tensor


class BatchedStep:
    """It reads and writes tensors only, and never waits for one, so a CUDA graph can replay it."""

    def __init__(self, module: Classifier) -> None:
        self._stepper = _Stepper(module)
        self._parameters, self._buffers = (
            dict(self._stepper.named_parameters()),
            dict(self._stepper.named_buffers()),
        )

    def __call__(self, clients: Clients, inputs: Inputs, terms: Terms) -> None:
        jobs, keys, numbers, real_rows = inputs.lines.unbind(-1)
        rows = jobs % (clients.capacity + 1)
        own, own_buffers = list(self._parameters.values()), list(self._buffers.values())
        flat = clients.take(rows)
        parameters = [
            piece.detach().requires_grad_(like.requires_grad)
            for piece, like in zip(split_like(flat, own), own, strict=True)
        ]
        pieces = split_like(clients.buffers[rows], own_buffers) if own_buffers else []
        buffers = [
            (piece if like.is_floating_point() else piece.round()).to(like.dtype).contiguous()
            for piece, like in zip(pieces, own_buffers, strict=True)
        ]
        lengths, labels, ids = inputs.cells.unbind(-1)
        batch = Batch(inputs.features, lengths, labels, ids, inputs.weights)
        with torch.enable_grad():
            losses, buffers = vmap(self._loss)(parameters, buffers, batch, keys, numbers)
            losses.sum().backward()

        with torch.no_grad():
            gradients = _joined([torch.zeros_like(p) if p.grad is None else p.grad for p in parameters])
            used = None
            if any(p.grad is None for p in parameters):
                used = torch.cat([flat.new_full([p[0].numel()], p.grad is not None) for p in parameters])
            clients.descend(rows, flat, gradients, terms, used)
            clients.losses.index_add_(0, rows, losses.flatten().float() * real_rows)
            if buffers:
                clients.buffers.index_copy_(0, rows, _joined([buffer.double() for buffer in buffers]))

    def _loss(
        self, parameters: list[Tensor], buffers: list[Tensor], batch: Batch, key: Tensor, number: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        state = dict(zip([*self._parameters, *self._buffers], parameters + buffers, strict=True))
        with drawing(key):
            loss = functional_call(self._stepper, state, (batch, number))
        return loss, [state[name] for name in self._buffers]


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(len(tensor), -1) for tensor in tensors], dim=1)


class _Stepper(nn.Module):
    """`functional_call` calls `forward`."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module
        module.turn, module.settings = _OneClients("turn"), _OneClients("settings")
        module.log = module.log_dict = lambda *_, **__: None  # No engine keeps what a client logs.

    def forward(self, batch: Batch, number: Tensor) -> Tensor:
        return self.module.training_step(batch, number)


class _OneClients:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, _: str) -> NoReturn:
        raise RuntimeError(f"its step reads self.{self._name}, which differs from client to client")
