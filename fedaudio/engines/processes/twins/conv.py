"""ConvBlock with kernel 3 and pool 2, on the real frames alone.

A pooled frame needs two neighbouring outputs. Winograd's F(2, 3) gives both from four products where the
plain convolution takes six (Lavin and Gray, 2016): with frames x0..x3 and taps w0..w2,

    m0 = (x0 - x2) w0                   m2 = (x2 - x1) (w0 - w1 + w2) / 2
    m1 = (x1 + x2) (w0 + w1 + w2) / 2   m3 = (x1 - x3) w2

the outputs are m0 + m1 + m2 and m1 - m2 - m3.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedaudio.engines.processes.twins.matrices import (
    HALF,
    ZERO,
    Array,
    array,
    checked_lengths,
    clear,
    kernel,
    matmul,
    stack,
    transpose,
)
from fedaudio.training.layers import ConvBlock

_BLOCK = 96  # Pooled frames at a time, so that what is made from them stays in the cache.


@kernel
def _pooled_frames(lengths: Array) -> Array:
    """The row and the pooled time of each output that is not padding."""
    frames, count = np.empty((len(lengths) + lengths.sum() // 2, 2), np.int64), 0
    for b in range(len(lengths)):
        for t in range(max(lengths[b] // 2, 1)):
            frames[count, 0], frames[count, 1] = b, t
            count += 1
    return frames[:count]


@kernel
def _mixed_taps(weight: Array) -> Array:
    """[4, outputs, inputs]"""
    outputs, inputs, _ = weight.shape
    taps, flat = stack(4, outputs, inputs), weight.reshape(outputs, 3 * inputs)
    for j in range(outputs):
        for i in range(inputs):
            taps[0, j, i], taps[3, j, i] = flat[j, 3 * i], flat[j, 3 * i + 2]
        for i in range(inputs):
            ends, middle = taps[0, j, i] + taps[3, j, i], flat[j, 3 * i + 1]
            taps[1, j, i], taps[2, j, i] = HALF * (ends + middle), HALF * (ends - middle)
    return taps


@kernel
def _mix_frames(x: Array, lengths: Array, block: Array, mixed: Array) -> None:
    for k in range(len(block)):
        b, t = block[k, 0], 2 * block[k, 1]
        last = lengths[b] - 1
        t0, t2, t3 = max(t - 1, 0), min(t + 1, last), min(t + 2, last)
        for i in range(x.shape[2]):
            x0, x1, x2, x3 = x[b, t0, i], x[b, t, i], x[b, t2, i], x[b, t3, i]
            x0, x2, x3 = x0 if t else ZERO, x2 if t + 1 <= last else ZERO, x3 if t + 2 <= last else ZERO
            mixed[0, k, i], mixed[1, k, i], mixed[2, k, i], mixed[3, k, i] = (
                x0 - x2,
                x1 + x2,
                x2 - x1,
                x1 - x3,
            )


@kernel
def _forward(x: Array, lengths: Array, weight: Array, bias: Array, out: Array) -> tuple[Array, Array]:
    outputs, inputs, _ = weight.shape
    frames, taps, taps_t = _pooled_frames(lengths), _mixed_taps(weight), stack(4, inputs, outputs)
    for m in range(4):
        transpose(taps[m], taps_t[m])
    mixed, products = stack(4, _BLOCK, inputs), stack(4, _BLOCK, outputs)
    second_wins = np.empty(out.shape, np.uint8)
    for start in range(0, len(frames), _BLOCK):
        block = frames[start : start + _BLOCK]
        _mix_frames(x, lengths, block, mixed)
        for m in range(4):
            matmul(mixed[m, : len(block)], taps_t[m], products[m], False)
        for k in range(len(block)):
            b, t = block[k, 0], block[k, 1]
            for j in range(outputs):
                first = products[0, k, j] + products[2, k, j]
                second = -products[2, k, j] - products[3, k, j]
                second_wins[b, t, j] = second > first  # As in torch, a tie goes to the first.
                value = (second if second > first else first) + products[1, k, j] + bias[j]
                out[b, t, j] = ZERO if value < 0 else value
    for b in range(len(x)):
        clear(out[b, max(lengths[b] // 2, 1) :].ravel())
    return taps, second_wins


@kernel
def _backward(
    d_out: Array, x: Array, lengths: Array, out: Array, taps: Array, second_wins: Array,
    d_weight: Array, d_bias: Array, d_x: Array,
) -> None:  # fmt: skip
    """`d_x` is empty if it is not wanted."""
    _, outputs, inputs = taps.shape
    frames = _pooled_frames(lengths)
    mixed, d_products, d_taps = stack(4, _BLOCK, inputs), stack(4, _BLOCK, outputs), stack(4, outputs, inputs)
    clear(d_bias)
    clear(d_x.ravel())
    for start in range(0, len(frames), _BLOCK):
        block = frames[start : start + _BLOCK]
        for k in range(len(block)):
            b, t = block[k, 0], block[k, 1]
            for j in range(outputs):
                both = d_out[b, t, j]
                both = both if out[b, t, j] > 0 else ZERO
                second = both if second_wins[b, t, j] else ZERO
                d_products[0, k, j], d_products[1, k, j] = both - second, both
                d_products[2, k, j], d_products[3, k, j] = both - second - second, -second
                d_bias[j] += both
        _mix_frames(x, lengths, block, mixed)
        for m in range(4):
            matmul(d_products[m, : len(block)].T, mixed[m], d_taps[m], start > 0)
        if len(d_x):
            for m in range(4):
                matmul(d_products[m, : len(block)], taps[m], mixed[m], False)
            _unmix_frames(mixed, lengths, block, d_x)
    flat = d_weight.reshape(outputs, 3 * inputs)
    for j in range(outputs):
        for i in range(inputs):
            ends, middle = (
                HALF * (d_taps[1, j, i] + d_taps[2, j, i]),
                HALF * (d_taps[1, j, i] - d_taps[2, j, i]),
            )
            before, after = d_taps[0, j, i] + ends, d_taps[3, j, i] + ends
            flat[j, 3 * i], flat[j, 3 * i + 1], flat[j, 3 * i + 2] = before, middle, after


@kernel
def _unmix_frames(d_mixed: Array, lengths: Array, block: Array, d_x: Array) -> None:
    inputs = d_x.shape[2]
    for k in range(len(block)):
        b, t = block[k, 0], 2 * block[k, 1]
        if t:
            for i in range(inputs):
                d_x[b, t - 1, i] += d_mixed[0, k, i]
        for i in range(inputs):
            d_x[b, t, i] += d_mixed[1, k, i] - d_mixed[2, k, i] + d_mixed[3, k, i]
        if t + 1 < lengths[b]:
            for i in range(inputs):
                d_x[b, t + 1, i] += d_mixed[1, k, i] + d_mixed[2, k, i] - d_mixed[0, k, i]
        if t + 2 < lengths[b]:
            for i in range(inputs):
                d_x[b, t + 2, i] -= d_mixed[3, k, i]


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, lengths: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.lengths = checked_lengths(x, lengths, weight.shape[1])
        out = x.new_empty(x.shape[0], max(x.shape[1] // 2, 1), weight.shape[0])
        ctx.kept = _forward(array(x), ctx.lengths, array(weight), array(bias), out.numpy())
        ctx.save_for_backward(x, out)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (x, out), wanted = ctx.saved_tensors, ctx.needs_input_grad[0]
        outputs, inputs = out.shape[2], x.shape[2]
        d_x = x.new_empty(x.shape if wanted else (0, 0, 0))
        d_weight, d_bias = x.new_empty(outputs, inputs, 3), x.new_empty(outputs)
        results = d_weight.numpy(), d_bias.numpy(), d_x.numpy()
        _backward(array(d_out), array(x), ctx.lengths, array(out), *ctx.kept, *results)
        return d_x if wanted else None, None, d_weight, d_bias


class ConvBlockTwin(ConvBlock):
    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        conv = self.conv
        if conv.kernel_size != (3,) or self.pool != 2:
            return super().forward(x, lengths)
        return _Function.apply(x, lengths, conv.weight, conv.bias), self.pooled(lengths)
