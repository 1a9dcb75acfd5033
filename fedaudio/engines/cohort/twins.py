"""Recurrent layers that vmap can batch: torch's own have no rule for it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fedaudio.engines.base import with_twins
from fedaudio.training.layers import BiGRU

Scan = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]


def batchable[AnyModule: nn.Module](module: AnyModule, kernels: bool) -> AnyModule:
    """A copy of the module for the cohort engine, with or without its Triton kernels."""
    twins: list[type] = [BiGRUTwin, GRUTwin, LSTMTwin]
    scan: Scan = gru_scan
    if kernels:
        from fedaudio.engines.cohort.kernels import conv, dropout, gru

        twins, scan = [*twins, conv.ConvBlockTwin, dropout.DropoutTwin], gru.scan
    module = with_twins(module, twins)
    for layer in module.modules():
        if isinstance(layer, BiGRUTwin | GRUTwin):
            layer.scan = scan
    return module


def gru_scan(gates: Tensor, lengths: Tensor, weight: Tensor, input_bias: Tensor, bias: Tensor) -> Tensor:
    """States [batch, time, directions, H], from the inputs' products [batch, time, directions, 3H]."""
    live = torch.arange(gates.shape[1], device=gates.device) < lengths[:, None]
    live = _as_read(live[..., None, None].expand(*gates.shape[:3], 1))
    state, states = gates.new_zeros(len(weight), len(gates), weight.shape[2]), []
    for step, real in zip(_as_read(gates + input_bias).unbind(1), live.unbind(1), strict=True):
        reset, update, new = step.transpose(0, 1).chunk(3, dim=2)
        own_reset, own_update, own_new = (state @ weight.mT + bias[:, None]).chunk(3, dim=2)
        new = torch.tanh(new + torch.sigmoid(reset + own_reset) * own_new)
        state = (new + torch.sigmoid(update + own_update) * (state - new)) * real.transpose(0, 1)
        states.append(state.transpose(0, 1))
    return _as_read(torch.stack(states, dim=1))


def _as_read(x: Tensor) -> Tensor:
    """[batch, time, directions, ...], with time reversed in the second direction."""
    return x if x.shape[2] == 1 else torch.stack([x[:, :, 0], x[:, :, 1].flip(1)], dim=2)


def _project(x: Tensor, directions: Sequence[Sequence[Tensor]]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Every time step and direction in one product; then the hidden weights, and the two biases."""
    input_weight, weight, *biases = map(torch.stack, zip(*directions, strict=True))
    input_bias, bias = biases or [weight.new_zeros(weight.shape[:2])] * 2
    gates = x.flatten(0, 1) @ input_weight.flatten(0, 1).T
    return gates.view(*x.shape[:2], *weight.shape[:2]), weight, input_bias, bias


class BiGRUTwin(BiGRU):
    scan: Scan

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        gates, *parameters = _project(x, self.gru.all_weights)
        return self.scan(gates, lengths, *parameters).flatten(2)


class GRUTwin(nn.GRU):
    scan: Scan

    def forward(self, input: Any, hx: Any = None) -> Any:
        def layer(gates: Tensor, *parameters: Tensor) -> tuple[Tensor, list[Tensor]]:
            lengths = torch.full([len(gates)], gates.shape[1], device=gates.device)
            states = self.scan(gates, lengths, *parameters)
            return states, [_as_read(states)[:, -1].transpose(0, 1)]

        states, (last,) = _layers(self, layer, input, hx)
        return states, last


class LSTMTwin(nn.LSTM):
    def forward(self, input: Any, hx: Any = None) -> Any:
        return _layers(self, _lstm_scan, input, hx)


def _lstm_scan(
    gates: Tensor, weight: Tensor, input_bias: Tensor, bias: Tensor
) -> tuple[Tensor, list[Tensor]]:
    state = cell = gates.new_zeros(len(weight), len(gates), weight.shape[2])
    states = []
    for step in _as_read(gates + (input_bias + bias)).unbind(1):
        admit, keep, new, show = (step.transpose(0, 1) + state @ weight.mT).chunk(4, dim=2)
        cell = keep.sigmoid() * cell + admit.sigmoid() * new.tanh()
        state = show.sigmoid() * cell.tanh()
        states.append(state.transpose(0, 1))
    return _as_read(torch.stack(states, dim=1)), [state, cell]


def _layers(
    rnn: nn.RNNBase, layer: Callable[..., tuple[Tensor, list[Tensor]]], x: Any, initial: Any
) -> tuple[Tensor, tuple[Tensor, ...]]:
    if (
        initial is not None
        or not isinstance(x, Tensor)
        or rnn.proj_size
        or (rnn.dropout and rnn.num_layers > 1)
    ):
        raise ValueError(f"its {rnn.mode} has an initial state, a packed input, a projection or dropout")
    x, directions, lasts = x if rnn.batch_first else x.transpose(0, 1), 1 + rnn.bidirectional, []
    for first in range(0, directions * rnn.num_layers, directions):
        states, last = layer(*_project(x, rnn.all_weights[first : first + directions]))
        x = states.flatten(2)
        lasts.append(last)
    return x if rnn.batch_first else x.transpose(0, 1), tuple(map(torch.cat, zip(*lasts, strict=True)))
