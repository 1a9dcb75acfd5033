"""BiGRU on the real frames alone, with the recurrence compiled.

Frames are packed step by step, longest row first, so the rows still running at a step are contiguous.
The input projection and each weight gradient are then one matrix product over all steps.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from fedaudio.engines.processes.twins.matrices import (
    HALF,
    ONE,
    Array,
    array,
    checked_lengths,
    clear,
    kernel,
    matmul,
    stack,
    transpose,
)
from fedaudio.training.layers import BiGRU

_SATURATED = np.float32(10)
# Lambert's continued fraction for tanh, cut at nine terms, as a ratio of polynomials in x².
_OVER = tuple(map(np.float32, (34459425, 4729725, 135135, 990, 1)))
_UNDER = tuple(map(np.float32, (34459425, 16216200, 945945, 13860, 45)))

# The gates, in torch's order, and then the hidden state's term in the candidate.
_RESET, _UPDATE, _CANDIDATE, _TERM = range(4)


@numba.njit(inline="always")
def _tanh(x: Any) -> Any:
    """From tanh(x / 2), where the fraction is exact in float32. No library call, so loops vectorise."""
    x = HALF * (_SATURATED if x > _SATURATED else -_SATURATED if x < -_SATURATED else x)
    s, p, q = x * x, _OVER, _UNDER
    over = x * (p[0] + s * (p[1] + s * (p[2] + s * (p[3] + s * p[4]))))
    under = q[0] + s * (q[1] + s * (q[2] + s * (q[3] + s * q[4])))
    return (over + over) * under / (over * over + under * under)


@kernel
def _schedule(lengths: Array, order: Array, reverse: bool) -> tuple[Array, Array, Array]:
    """Where each step's packed frames start, and each packed frame's row and time."""
    steps = lengths[order[0]]
    starts = np.zeros(steps + 2, np.int64)
    rows, times = np.empty(lengths.sum(), np.int64), np.empty(lengths.sum(), np.int64)
    at = 0
    for step in range(steps):
        for b in order:
            if step < lengths[b]:
                rows[at], times[at] = b, lengths[b] - 1 - step if reverse else step
                at += 1
        starts[step + 1] = at
    starts[-1] = at
    return starts, rows, times


@kernel
def _forward(
    x: Array, lengths: Array, order: Array, side: int,
    w_input: Array, w_hidden: Array, b_input: Array, b_hidden: Array, out: Array,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """One direction: side 0 runs forwards and side 1 backwards. `out` is [batch, time, 2, size]."""
    inputs, size = w_input.shape[1], w_hidden.shape[1]
    starts, rows, times = _schedule(lengths, order, side == 1)
    count, b_in, b_hid = len(rows), b_input.reshape(3, size), b_hidden.reshape(3, size)
    frames, before, gates = stack(1, count, inputs)[0], stack(1, count, size)[0], stack(4, count, size)
    for at in range(count):
        b, t = rows[at], times[at]
        for i in range(inputs):
            frames[at, i] = x[b, t, i]
    w_gate_t, w_hidden_t = stack(1, inputs, size)[0], stack(1, size, 3 * size)[0]
    for g in range(3):
        transpose(w_input[g * size : (g + 1) * size], w_gate_t)
        matmul(frames, w_gate_t, gates[g], False)
    transpose(w_hidden, w_hidden_t)

    recurrent = stack(len(x), 3, size)
    recurrent_rows = recurrent.reshape(len(x), 3 * size)
    clear(recurrent.ravel())
    clear(before[: starts[1]].ravel())
    for step in range(len(starts) - 2):
        first, running = starts[step], starts[step + 1] - starts[step]
        if step:
            matmul(before[first : first + running], w_hidden_t, recurrent_rows, False)
        for slot in range(running):
            at = first + slot
            b, t = rows[at], times[at]
            for g in range(_CANDIDATE):
                for j in range(size):
                    total = gates[g, at, j] + recurrent[slot, g, j] + b_in[g, j] + b_hid[g, j]
                    gates[g, at, j] = HALF + HALF * _tanh(HALF * total)
            for j in range(size):
                gates[_TERM, at, j] = recurrent[slot, _CANDIDATE, j] + b_hid[_CANDIDATE, j]
            for j in range(size):
                total = gates[_CANDIDATE, at, j] + b_in[_CANDIDATE, j]
                gates[_CANDIDATE, at, j] = _tanh(total + gates[_RESET, at, j] * gates[_TERM, at, j])
            for j in range(size):
                candidate = gates[_CANDIDATE, at, j]
                out[b, t, side, j] = candidate + gates[_UPDATE, at, j] * (before[at, j] - candidate)
            if at + running < starts[step + 2]:
                for j in range(size):
                    before[at + running, j] = out[b, t, side, j]
    for b in range(len(x)):
        for t in range(lengths[b], x.shape[1]):
            for j in range(size):
                out[b, t, side, j] = 0
    return frames, before, gates


@kernel
def _backward(
    d_out: Array, lengths: Array, order: Array, side: int, w_input: Array, w_hidden: Array,
    frames: Array, before: Array, gates: Array,
    d_w_input: Array, d_w_hidden: Array, d_b_input: Array, d_b_hidden: Array, d_x: Array,
) -> None:  # fmt: skip
    count, size = before.shape
    starts, rows, times = _schedule(lengths, order, side == 1)
    d_gates, d_states, d_biases = stack(4, count, size), stack(1, len(lengths), size)[0], stack(1, 4, size)[0]
    clear(d_states.ravel())
    clear(d_biases.ravel())
    for step in range(len(starts) - 3, -1, -1):
        first, running = starts[step], starts[step + 1] - starts[step]
        for slot in range(running):
            at = first + slot
            b, t = rows[at], times[at]
            for j in range(size):
                d_states[slot, j] += d_out[b, t, side, j]
            for j in range(size):
                candidate, d_new = gates[_CANDIDATE, at, j], d_states[slot, j] * (ONE - gates[_UPDATE, at, j])
                d_gates[_CANDIDATE, at, j] = d_new * (ONE - candidate * candidate)
            for j in range(size):
                update, gap = gates[_UPDATE, at, j], before[at, j] - gates[_CANDIDATE, at, j]
                d_kept = d_states[slot, j] * update
                d_states[slot, j], d_gates[_UPDATE, at, j] = d_kept, d_kept * gap * (ONE - update)
            for j in range(size):
                reset, term = gates[_RESET, at, j], gates[_TERM, at, j]
                d_term = d_gates[_CANDIDATE, at, j] * reset
                d_gates[_TERM, at, j], d_gates[_RESET, at, j] = d_term, d_term * term * (ONE - reset)
            for g in range(4):
                for j in range(size):
                    d_biases[g, j] += d_gates[g, at, j]
        for g in range(3 if step else 0):
            d_hidden = d_gates[_TERM if g == _CANDIDATE else g, first : first + running]
            matmul(d_hidden, w_hidden[g * size :], d_states, True)

    later, d_frames = starts[1], stack(1, count, frames.shape[1])[0]  # The first step's hidden state is zero.
    for g in range(3):
        h = _TERM if g == _CANDIDATE else g
        matmul(d_gates[g].T, frames, d_w_input[g * size :], False)
        matmul(d_gates[g], w_input[g * size :], d_frames, g > 0)
        matmul(d_gates[h, later:].T, before[later:], d_w_hidden[g * size :], False)
        for j in range(size):
            d_b_input[g * size + j], d_b_hidden[g * size + j] = d_biases[g, j], d_biases[h, j]
    for at in range(count):
        b, t = rows[at], times[at]
        for i in range(frames.shape[1]):
            d_x[b, t, i] += d_frames[at, i]


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, lengths: Tensor, *parameters: Tensor) -> Tensor:
        counts, frames = checked_lengths(x, lengths, parameters[0].shape[1]), array(x)
        out = x.new_empty(*x.shape[:2], 2 * parameters[1].shape[1])
        states = out.numpy().reshape(*x.shape[:2], 2, -1)
        ctx.rows, ctx.input_shape = (counts, np.argsort(-counts, kind="stable")), x.shape
        ctx.kept = [
            _forward(frames, *ctx.rows, side, *map(array, parameters[4 * side : 4 * side + 4]), states)
            for side in (0, 1)
        ]
        ctx.save_for_backward(*parameters)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        parameters, d_states = ctx.saved_tensors, array(d_out).reshape(*d_out.shape[:2], 2, -1)
        d_x, gradients = d_out.new_zeros(ctx.input_shape), [d_out.new_empty(p.shape) for p in parameters]
        for side in (1, 0):
            weights = map(array, parameters[4 * side : 4 * side + 2])
            results = (result.numpy() for result in (*gradients[4 * side : 4 * side + 4], d_x))
            _backward(d_states, *ctx.rows, side, *weights, *ctx.kept[side], *results)
        return d_x, None, *gradients


class BiGRUTwin(BiGRU):
    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        forwards, backwards = self.gru.all_weights
        return _Function.apply(x, lengths, *forwards, *backwards)
