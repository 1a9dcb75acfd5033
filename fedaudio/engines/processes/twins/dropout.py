"""Dropout in one pass. The mask is a hash, so the backward pass draws it again and nothing is stored."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from fedaudio.engines.processes.twins.matrices import Array, array, kernel
from fedaudio.randomness import mix
from fedaudio.training.dropout import Dropout

_hash = numba.njit(inline="always")(mix)


@kernel
def _mask(x: Array, key: int, threshold: int, scale: float, out: Array) -> None:
    for row in range(x.shape[0]):
        for position in range(x.shape[1]):
            keep = _hash(key, row, position) >= threshold
            out[row, position] = x[row, position] * (np.float32(scale) if keep else np.float32(0))


def _masked(x: Tensor, key: int, threshold: int, scale: float) -> Tensor:
    out = x.new_empty(x.shape)
    _mask(array(x).reshape(len(x), -1), key, threshold, scale, out.numpy().reshape(len(x), -1))
    return out


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, key: int, threshold: int, scale: float) -> Tensor:
        ctx.draw = key, threshold, scale
        return _masked(x, *ctx.draw)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return _masked(d_out, *ctx.draw), None, None, None


class DropoutTwin(Dropout):
    def drop(self, x: Tensor, key: int, threshold: int, scale: float) -> Tensor:
        return _Function.apply(x, key, threshold, scale)
