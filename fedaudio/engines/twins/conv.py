"""ConvBlock on the real frames alone.

The rows of the batch are laid end to end with zeros between them. A frame and its neighbours are then
contiguous, so the convolution is one matrix product over overlapping rows.
"""

from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor

from fedaudio.engines.twins.matrices import (
    Array,
    add,
    array,
    checked_lengths,
    clear,
    copy,
    empty,
    kernel,
    matmul,
    transposed,
)
from fedaudio.training.layers import ConvBlock


@kernel
def _starts(lengths: Array, pool: int, margin: int) -> Array:
    """Where each row's output begins. Its input begins `margin` frames later."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    for b in range(len(lengths)):
        starts[b + 1] = starts[b] + max(lengths[b], pool) + margin
    return starts


@kernel
def _windows(frames: Array, taps: int) -> Array:
    return as_strided(frames, (len(frames) - taps + 1, taps * frames.shape[1]), frames.strides)


@kernel
def _forward(
    x: Array, lengths: Array, weight: Array, bias: Array, pool: int, out: Array
) -> tuple[Array, Array]:
    outputs, inputs, taps = weight.shape
    margin = taps // 2
    starts = _starts(lengths, pool, margin)
    frames = empty(starts[-1] + margin, inputs)
    clear(frames[:margin].ravel())
    for b in range(len(x)):
        first = starts[b] + margin
        copy(x[b, : lengths[b]].ravel(), frames[first:].ravel())
        clear(frames[first + lengths[b] : starts[b + 1] + margin].ravel())

    by_input, by_tap = transposed(weight.reshape(outputs, -1)), empty(taps * inputs, outputs)
    for i in range(inputs):
        for tap in range(taps):
            copy(by_input[i * taps + tap], by_tap[tap * inputs + i])
    windows = _windows(frames, taps)
    convolved = empty(len(windows), outputs)
    matmul(windows, by_tap, convolved, False)

    for b in range(len(x)):
        pooled = max(lengths[b] // pool, 1)
        for t in range(pooled):
            best = out[b, t]
            copy(convolved[starts[b] + t * pool], best)
            for offset in range(1, pool):
                other = convolved[starts[b] + t * pool + offset]
                for j in range(outputs):
                    best[j] = other[j] if other[j] > best[j] else best[j]
            for j in range(outputs):
                value = best[j] + bias[j]
                best[j] = np.float32(0) if value < 0 else value
        clear(out[b, pooled:].ravel())
    return frames, convolved


@kernel
def _backward(
    d_out: Array, lengths: Array, weight: Array, pool: int, out: Array, frames: Array, convolved: Array,
    d_weight: Array, d_bias: Array, d_x: Array,
) -> None:  # fmt: skip
    outputs, inputs, taps = weight.shape
    margin = taps // 2
    starts = _starts(lengths, pool, margin)
    d_convolved = empty(len(frames), outputs)
    best, unclaimed = empty(1, outputs)[0], empty(1, outputs)[0]
    clear(d_bias)
    clear(d_convolved[:margin].ravel())
    for b in range(len(lengths)):
        pooled = max(lengths[b] // pool, 1)
        for t in range(pooled):
            at, value, gradient = starts[b] + t * pool, out[b, t], d_out[b, t]
            for j in range(outputs):
                unclaimed[j] = gradient[j] if value[j] > 0 else np.float32(0)
            add(unclaimed, d_bias)
            copy(convolved[at], best)
            for offset in range(1, pool):
                other = convolved[at + offset]
                for j in range(outputs):
                    best[j] = other[j] if other[j] > best[j] else best[j]
            # As in torch, the first of equal maxima takes the gradient.
            for offset in range(pool):
                other, target = convolved[at + offset], d_convolved[at + offset + margin]
                for j in range(outputs):
                    share = unclaimed[j] if other[j] == best[j] else np.float32(0)
                    target[j] = share
                    unclaimed[j] -= share
        clear(d_convolved[starts[b] + pooled * pool + margin : starts[b + 1] + margin].ravel())

    windows = _windows(frames, taps)
    d_by_tap, d_by_input = empty(taps * inputs, outputs), empty(taps * inputs, outputs)
    matmul(windows.T, d_convolved[margin : margin + len(windows)], d_by_tap, False)
    for i in range(inputs):
        for tap in range(taps):
            copy(d_by_tap[tap * inputs + i], d_by_input[i * taps + tap])
    copy(transposed(d_by_input).ravel(), d_weight.ravel())

    if len(d_x):
        flipped, d_frames = empty(taps * outputs, inputs), empty(len(windows), inputs)
        for tap in range(taps):
            for j in range(outputs):
                for i in range(inputs):
                    flipped[tap * outputs + j, i] = weight[j, i, taps - 1 - tap]
        matmul(_windows(d_convolved, taps), flipped, d_frames, False)
        for b in range(len(lengths)):
            copy(d_frames[starts[b] : starts[b] + lengths[b]].ravel(), d_x[b].ravel())
            clear(d_x[b, lengths[b] :].ravel())


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, lengths: Tensor, weight: Tensor, bias: Tensor, pool: int) -> Tensor:
        out = x.new_empty(len(x), max(x.shape[1] // pool, 1), len(weight))
        ctx.lengths = checked_lengths(x, lengths, weight.shape[1])
        ctx.kept = _forward(array(x), ctx.lengths, array(weight), array(bias), pool, out.numpy())
        ctx.pool, ctx.input_shape = pool, x.shape
        ctx.save_for_backward(weight, out)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        weight, out = ctx.saved_tensors
        wanted = ctx.needs_input_grad[0]
        d_x = d_out.new_empty(ctx.input_shape if wanted else (0, 0, 0))
        d_weight, d_bias = d_out.new_empty(weight.shape), d_out.new_empty(len(weight))
        results = d_weight.numpy(), d_bias.numpy(), d_x.numpy()
        _backward(array(d_out), ctx.lengths, array(weight), ctx.pool, array(out), *ctx.kept, *results)
        return d_x if wanted else None, None, d_weight, d_bias, None


class ConvBlockTwin(ConvBlock):
    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return _Function.apply(x, lengths, self.conv.weight, self.conv.bias, self.pool), self.pooled(lengths)
