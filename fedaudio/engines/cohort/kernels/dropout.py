"""Dropout in one pass. The mask is a hash, so the backward pass draws it again."""

import types
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fedaudio import randomness
from fedaudio.engines.cohort.kernels import ByClient
from fedaudio.training.dropout import Dropout

_BLOCK = 1024

# Triton wants a function whose module imports its language.
mix = triton.jit(types.FunctionType(randomness.mix.__code__, globals()))


@triton.jit
def _mask(
    x: tl.tensor, keys: tl.tensor, out: tl.tensor, rows: tl.tensor, size: tl.tensor, threshold: tl.tensor,
    scale: tl.tensor, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    at = tl.program_id(1).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = mix(tl.load(keys + row // rows), row % rows, at) >= threshold
    values = tl.load(x + row * size + at, at < size)
    tl.store(out + row * size + at, values * tl.where(keep, scale, 0.0), at < size)


class _Drop(ByClient):
    @staticmethod
    def forward(x: Tensor, keys: Tensor, threshold: int, scale: float) -> Tensor:
        rows, size, out = x.shape[keys.ndim], x.shape[keys.ndim + 1 :].numel(), x.new_empty(x.shape)
        grid = keys.numel() * rows, triton.cdiv(size, _BLOCK)
        _mask[grid](x.contiguous(), keys.contiguous(), out, rows, size, threshold, scale, _BLOCK)
        return out

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.draw = inputs[1:]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return _Drop.forward(d_out, *ctx.draw), None, None, None


class DropoutTwin(Dropout):
    def drop(self, x: Tensor, key: Any, threshold: int, scale: float) -> Tensor:
        return _Drop.apply(x, key, threshold, scale)
