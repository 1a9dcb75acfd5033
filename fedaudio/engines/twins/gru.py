"""BiGRU on the real frames alone, with the recurrence compiled.

Frames are packed step by step, longest row first, so the rows still running at a step are contiguous.
The input projection and each weight gradient are then one matrix product over all steps.
"""

from typing import Any

import numba
import numpy as np
import torch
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
from fedaudio.training.layers import BiGRU

_ONE, _HALF, _SATURATED = np.float32(1), np.float32(0.5), np.float32(10)
# Lambert's continued fraction for tanh, cut at nine terms, as a ratio of polynomials in x².
_OVER = tuple(np.float32([34459425, 4729725, 135135, 990, 1]))
_UNDER = tuple(np.float32([34459425, 16216200, 945945, 13860, 45]))
_SKEW = 16  # Extra columns, so that a column of gates does not fall into a few cache sets.


@numba.njit(inline="always")
def _tanh(x: Any) -> Any:
    """From tanh(x / 2), where the fraction is exact in float32. No library call, so loops vectorise."""
    x = _HALF * (_SATURATED if x > _SATURATED else -_SATURATED if x < -_SATURATED else x)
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
    x: Array, lengths: Array, order: Array, reverse: bool,
    w_input: Array, w_hidden: Array, b_input: Array, b_hidden: Array, out: Array,
) -> tuple[Array, Array, Array]:  # fmt: skip
    size = w_hidden.shape[1]
    starts, rows, times = _schedule(lengths, order, reverse)
    frames, before = empty(len(rows), x.shape[2]), empty(len(rows), size)
    for at in range(len(rows)):
        copy(x[rows[at], times[at]], frames[at])
    # Each row of gates ends up as: reset, update, candidate, the hidden state's term in the candidate.
    gates = empty(len(rows), 4 * size + _SKEW)
    matmul(frames, transposed(w_input), gates[:, : 3 * size], False)

    w_hidden_t, recurrent = transposed(w_hidden), empty(len(x), 3 * size)
    clear(recurrent.ravel())
    clear(before[: starts[1]].ravel())
    side = size if reverse else 0
    for step in range(len(starts) - 2):
        first, running = starts[step], starts[step + 1] - starts[step]
        if step:
            matmul(before[first : first + running], w_hidden_t, recurrent[:running], False)
        for slot in range(running):
            at = first + slot
            gate, term, previous = gates[at], recurrent[slot], before[at]
            for j in range(2 * size):
                gate[j] = _HALF + _HALF * _tanh(_HALF * (gate[j] + term[j] + b_input[j] + b_hidden[j]))
            reset, update, candidate, hidden = gate, gate[size:], gate[2 * size :], gate[3 * size :]
            term, b_term, b_candidate = term[2 * size :], b_hidden[2 * size :], b_input[2 * size :]
            state = out[rows[at], times[at], side : side + size]
            for j in range(size):
                hidden[j] = term[j] + b_term[j]
            for j in range(size):
                candidate[j] = _tanh(candidate[j] + b_candidate[j] + reset[j] * hidden[j])
            for j in range(size):
                state[j] = candidate[j] + update[j] * (previous[j] - candidate[j])
            if at + running < starts[step + 2]:
                copy(state, before[at + running])
    for b in range(len(x)):
        for t in range(lengths[b], x.shape[1]):
            clear(out[b, t, side : side + size])
    return frames, before, gates


@kernel
def _backward(
    d_out: Array, lengths: Array, order: Array, reverse: bool, w_input: Array, w_hidden: Array,
    frames: Array, before: Array, gates: Array,
    d_w_input: Array, d_w_hidden: Array, d_b_input: Array, d_b_hidden: Array, d_x: Array,
) -> None:  # fmt: skip
    size = w_hidden.shape[1]
    starts, rows, times = _schedule(lengths, order, reverse)
    d_gates, d_states, d_biases = empty(*gates.shape), empty(len(lengths), size), empty(1, 4 * size)[0]
    clear(d_states.ravel())
    clear(d_biases)
    side = size if reverse else 0
    for step in range(len(starts) - 3, -1, -1):
        first, running = starts[step], starts[step + 1] - starts[step]
        for slot in range(running):
            at = first + slot
            gate, d_gate, d_state, previous = gates[at], d_gates[at], d_states[slot], before[at]
            reset, update, candidate, hidden = gate, gate[size:], gate[2 * size :], gate[3 * size :]
            d_update, d_candidate, d_hidden = d_gate[size:], d_gate[2 * size :], d_gate[3 * size :]
            add(d_out[rows[at], times[at], side : side + size], d_state)
            for j in range(size):
                d_candidate[j] = d_state[j] * (_ONE - update[j]) * (_ONE - candidate[j] * candidate[j])
            for j in range(size):
                d_state[j] *= update[j]
                d_update[j] = d_state[j] * (previous[j] - candidate[j]) * (_ONE - update[j])
            for j in range(size):
                d_hidden[j] = d_candidate[j] * reset[j]
            for j in range(size):
                d_gate[j] = d_hidden[j] * hidden[j] * (_ONE - reset[j])
            add(d_gate[: 4 * size], d_biases)
        if step:
            now = d_gates[first : first + running]
            matmul(now[:, : 2 * size], w_hidden[: 2 * size], d_states[:running], True)
            matmul(now[:, 3 * size : 4 * size], w_hidden[2 * size :], d_states[:running], True)

    later = starts[1]  # The first step's hidden state is zero.
    matmul(d_gates[later:, : 2 * size].T, before[later:], d_w_hidden[: 2 * size], False)
    matmul(d_gates[later:, 3 * size : 4 * size].T, before[later:], d_w_hidden[2 * size :], False)
    matmul(d_gates[:, : 3 * size].T, frames, d_w_input, False)
    copy(d_biases[: 3 * size], d_b_input)
    copy(d_biases[: 2 * size], d_b_hidden)
    copy(d_biases[3 * size :], d_b_hidden[2 * size :])
    d_frames = empty(*frames.shape)
    matmul(d_gates[:, : 3 * size], w_input, d_frames, False)
    for at in range(len(rows)):
        add(d_frames[at], d_x[rows[at], times[at]])


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, lengths: Tensor, *parameters: Tensor) -> Tensor:
        out = x.new_empty(*x.shape[:2], 2 * parameters[1].shape[1])
        counts = checked_lengths(x, lengths, parameters[0].shape[1])
        ctx.rows = counts, np.argsort(-counts, kind="stable")
        ctx.kept = [
            _forward(array(x), *ctx.rows, reverse, *map(array, own), out.numpy())
            for reverse, own in ((False, parameters[:4]), (True, parameters[4:]))
        ]
        ctx.input_shape = x.shape
        ctx.save_for_backward(*parameters)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        parameters = ctx.saved_tensors
        d_x, gradients = d_out.new_zeros(ctx.input_shape), [d_out.new_empty(p.shape) for p in parameters]
        for reverse in (True, False):
            own = slice(4 * reverse, 4 * reverse + 4)
            weights, results = map(array, parameters[own][:2]), map(array, (*gradients[own], d_x))
            _backward(array(d_out), *ctx.rows, reverse, *weights, *ctx.kept[reverse], *results)
        return d_x, None, *gradients


class BiGRUTwin(BiGRU):
    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        forwards, backwards = self.gru.all_weights
        return _Function.apply(x, lengths, *forwards, *backwards)
