"""A module's state as two flat vectors."""

from collections.abc import Iterable, Sequence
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
        parameters = flatten(module.parameters(), torch.float32)
        return cls(parameters, flatten(module.buffers(), torch.float64).to(parameters.device))

    def to(self, device: str | torch.device) -> "Weights":
        return Weights(self.parameters.to(device), self.buffers.to(device))

    def load_into(self, module: nn.Module) -> None:
        unflatten(self.parameters, list(module.parameters()))
        unflatten(self.buffers, list(module.buffers()))


@torch.no_grad()
def flatten(tensors: Iterable[Tensor], dtype: torch.dtype) -> Tensor:
    pieces = [tensor.reshape(-1).to(dtype) for tensor in tensors]
    return torch.cat(pieces) if pieces else torch.zeros(0, dtype=dtype)


@torch.no_grad()
def unflatten(flat: Tensor, tensors: list[Tensor]) -> None:
    for tensor, piece in zip(tensors, split_like(flat, tensors), strict=True):
        tensor.copy_(piece if tensor.is_floating_point() else piece.round())


def split_like(flat: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Views of the last axis, in the shapes of these tensors."""
    pieces = flat.split_with_sizes([tensor.numel() for tensor in tensors], dim=-1)
    return [piece.view(flat.shape[:-1] + like.shape) for piece, like in zip(pieces, tensors, strict=True)]
