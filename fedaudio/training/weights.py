"""A module's state as two flat vectors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Weights:
    parameters: Tensor
    """float32, in the order of `module.parameters()`."""
    buffers: Tensor
    """Such as BatchNorm's statistics. float64, so that counters stay exact."""

    @classmethod
    def of(cls, module: nn.Module) -> Self:
        return cls(flatten(module.parameters(), torch.float32), flatten(module.buffers(), torch.float64))

    @torch.no_grad()
    def load_into(self, module: nn.Module) -> None:
        for parameter, value in with_pieces(module.parameters(), self.parameters):
            parameter.copy_(value)
        for buffer, value in with_pieces(module.buffers(), self.buffers):
            buffer.copy_(value if buffer.is_floating_point() else value.round())


def flatten(tensors: Iterable[Tensor], dtype: torch.dtype) -> Tensor:
    pieces = [tensor.detach().reshape(-1).to("cpu", dtype) for tensor in tensors]
    return torch.cat(pieces) if pieces else torch.zeros(0, dtype=dtype)


def with_pieces(tensors: Iterable[Tensor], flat: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each tensor, with the view of `flat` that stands for it."""
    start = 0
    for tensor in tensors:
        end = start + tensor.numel()
        yield tensor, flat[start:end].view(tensor.shape)
        start = end
