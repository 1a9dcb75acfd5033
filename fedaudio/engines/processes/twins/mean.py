"""MaskedMean in one pass, with no mask."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedaudio.engines.processes.twins.matrices import Array, array, checked_lengths, clear, kernel
from fedaudio.training.layers import MaskedMean


@kernel
def _forward(x: Array, lengths: Array, out: Array) -> None:
    for b in range(len(x)):
        clear(out[b])
        for t in range(lengths[b]):
            for j in range(x.shape[2]):
                out[b, j] += x[b, t, j]
        for j in range(x.shape[2]):
            out[b, j] /= np.float32(lengths[b])


@kernel
def _backward(d_out: Array, lengths: Array, d_x: Array) -> None:
    for b in range(len(d_x)):
        for t in range(d_x.shape[1]):
            share = np.float32(1 / lengths[b] if t < lengths[b] else 0)
            for j in range(d_x.shape[2]):
                d_x[b, t, j] = d_out[b, j] * share


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, lengths: Tensor) -> Tensor:
        out = x.new_empty(len(x), x.shape[2])
        ctx.lengths, ctx.input_shape = checked_lengths(x, lengths, x.shape[-1]), x.shape
        _forward(array(x), ctx.lengths, out.numpy())
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None]:
        d_x = d_out.new_empty(ctx.input_shape)
        _backward(array(d_out), ctx.lengths, d_x.numpy())
        return d_x, None


class MaskedMeanTwin(MaskedMean):
    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return _Function.apply(x, lengths)
