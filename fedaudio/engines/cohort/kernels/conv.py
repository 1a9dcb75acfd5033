"""ConvBlock as one matrix product for all taps, then one pass that masks, sums, rectifies and pools."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fedaudio.engines.cohort.kernels import ByClient
from fedaudio.training.layers import ConvBlock

_BLOCK = 1024


@triton.jit
def _forward(
    products: tl.tensor, lengths: tl.tensor, biases: tl.tensor, out: tl.tensor, winners: tl.tensor,
    rows: tl.tensor, frames: tl.tensor, pooled: tl.tensor, WIDTH: tl.constexpr, TAPS: tl.constexpr,
    POOL: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    window, channel, length = at // WIDTH, at % WIDTH, tl.load(lengths + row).to(tl.int32)
    real = window < tl.maximum(length // POOL, 1)
    bias = tl.load(biases + row // rows * WIDTH + channel)
    products += row * frames * TAPS * WIDTH
    best, winner = tl.zeros([BLOCK], tl.float32), tl.full([BLOCK], -1, tl.int32)
    for place in tl.static_range(POOL):
        value = bias
        for tap in tl.static_range(TAPS):
            frame = window * POOL + (place + tap - TAPS // 2)
            inside = real & (frame >= 0) & (frame < length)
            value += tl.load(products + (frame * TAPS + tap) * WIDTH + channel, inside, 0.0)
        wins = real & ((value > best) | (value != value))  # NaN must get through, to be reported.
        best, winner = tl.where(wins, value, best), tl.where(wins, place, winner)
    tl.store(out + row * pooled * WIDTH + at, best, window < pooled)
    tl.store(winners + row * pooled * WIDTH + at, winner.to(tl.int8), window < pooled)


@triton.jit
def _backward(
    d_out: tl.tensor, winners: tl.tensor, lengths: tl.tensor, d_products: tl.tensor, frames: tl.tensor,
    pooled: tl.tensor, WIDTH: tl.constexpr, TAPS: tl.constexpr, POOL: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    frame = at // (TAPS * WIDTH)
    target = frame - at // WIDTH % TAPS + TAPS // 2
    inside = (frame < tl.load(lengths + row)) & (target >= 0) & (target < pooled * POOL)
    source = (row * pooled + target // POOL) * WIDTH + at % WIDTH
    won = tl.load(winners + source, inside, -1) == target % POOL
    gradient = tl.where(won, tl.load(d_out + source, inside, 0.0), 0.0)
    tl.store(d_products + row * frames * TAPS * WIDTH + at, gradient, frame < frames)


class _SumAndPool(ByClient):
    """From the taps' products, [..., batch, time, taps, width]."""

    @staticmethod
    def forward(products: Tensor, lengths: Tensor, bias: Tensor, pool: int) -> tuple[Tensor, Tensor]:
        rows, frames, taps, width = products.shape[-4:]
        pooled = max(frames // pool, 1)
        out = products.new_empty(*lengths.shape, pooled, width)
        winners = torch.empty_like(out, dtype=torch.int8)
        _forward[lengths.numel(), triton.cdiv(pooled * width, _BLOCK)](
            products.contiguous(), lengths.contiguous(), bias.contiguous(), out, winners,
            rows, frames, pooled, width, taps, pool, _BLOCK,
        )  # fmt: skip
        return out, winners

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.shape, ctx.pool = inputs[0].shape, inputs[3]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(inputs[1], output[1])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor, _: None) -> tuple[Tensor | None, ...]:
        (lengths, winners), (frames, taps, width) = ctx.saved_tensors, ctx.shape[-3:]
        d_products = d_out.new_empty(ctx.shape)
        _backward[lengths.numel(), triton.cdiv(frames * taps * width, _BLOCK)](
            d_out.contiguous(), winners, lengths.contiguous(), d_products,
            frames, d_out.shape[-2], width, taps, ctx.pool, _BLOCK,
        )  # fmt: skip
        return d_products, None, (d_out * (winners >= 0)).sum(dim=(-3, -2)), None


class ConvBlockTwin(ConvBlock):
    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        by_tap = self.conv.weight.permute(2, 0, 1)
        products = (x.flatten(0, 1) @ by_tap.flatten(0, 1).T).view(*x.shape[:2], *by_tap.shape[:2])
        within = lengths.clamp(max=x.shape[1])  # A wrong length must not read outside the tensor.
        return _SumAndPool.apply(products, within, self.conv.bias, self.pool)[0], self.pooled(lengths)
