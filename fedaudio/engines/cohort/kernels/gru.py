"""The GRU's recurrence. One program takes 16 rows of one client and direction through all of time.

A step's state goes through global memory, with a barrier between steps, so the width has no limit.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fedaudio.engines.cohort.kernels import ByClient

_ROWS = tl.constexpr(16)


@triton.jit
def _forward(
    gates: tl.tensor, lengths: tl.tensor, weight: tl.tensor, input_bias: tl.tensor, bias: tl.tensor,
    states: tl.tensor, kept: tl.tensor, batch: tl.tensor, frames: tl.tensor, D: tl.constexpr, H: tl.constexpr,
    COLUMNS: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr, KEEP: tl.constexpr,
) -> None:  # fmt: skip
    layer = tl.program_id(0).to(tl.int64)
    row = tl.program_id(1) * _ROWS + tl.arange(0, _ROWS)[:, None]
    clip, direction, present = layer // D * batch + row, layer % D, row < batch
    length = tl.load(lengths + clip, present, 0)
    onward = 1 - 2 * direction
    weight += layer * 3 * H * H
    for step in tl.range(frames, num_stages=1):
        time = direction * (frames - 1) + onward * step
        now = (clip * frames + time) * D + direction
        before, has_before = states + (now - onward * D) * H, present & (step > 0)
        for first in range(0, H, COLUMNS):
            column = first + tl.arange(0, COLUMNS)[None, :]
            inside = present & (column < H)
            reset = tl.zeros([_ROWS, COLUMNS], tl.float32)
            update = tl.zeros([_ROWS, COLUMNS], tl.float32)
            own = tl.zeros([_ROWS, COLUMNS], tl.float32)
            for start in range(0, H, DEPTH):
                k = start + tl.arange(0, DEPTH)
                part = tl.load(before + k[None, :], has_before & (k[None, :] < H), 0.0)
                tile, in_tile = weight + column * H + k[:, None], (column < H) & (k[:, None] < H)
                reset = tl.dot(part, tl.load(tile, in_tile, 0.0), reset, PRECISION)
                update = tl.dot(part, tl.load(tile + H * H, in_tile, 0.0), update, PRECISION)
                own = tl.dot(part, tl.load(tile + 2 * H * H, in_tile, 0.0), own, PRECISION)
            given, at = gates + now * 3 * H + column, layer * 3 * H + column
            reset += tl.load(given, inside, 0.0) + _biases(input_bias + at, bias + at, column < H)
            update += tl.load(given + H, inside, 0.0) + _biases(
                input_bias + at + H, bias + at + H, column < H
            )
            reset, update = tl.sigmoid(reset), tl.sigmoid(update)
            own += tl.load(bias + at + 2 * H, column < H, 0.0)
            new = tl.load(given + 2 * H, inside, 0.0) + tl.load(input_bias + at + 2 * H, column < H, 0.0)
            new = 2 * tl.sigmoid(2 * (new + reset * own)) - 1
            old = tl.load(before + column, has_before & inside, 0.0)
            tl.store(
                states + now * H + column, tl.where(time < length, new + update * (old - new), 0.0), inside
            )
            if KEEP:
                keep = kept + ((layer * batch + row) * frames + time) * 5 * H + column
                tl.store(keep, reset, inside)
                tl.store(keep + H, update, inside)
                tl.store(keep + 2 * H, new, inside)
                tl.store(keep + 3 * H, own, inside)
                tl.store(keep + 4 * H, old, inside)
        tl.debug_barrier()


@triton.jit
def _biases(first: tl.tensor, second: tl.tensor, inside: tl.tensor) -> tl.tensor:
    return tl.load(first, inside, 0.0) + tl.load(second, inside, 0.0)


@triton.jit
def _backward(
    d_states: tl.tensor, lengths: tl.tensor, weight: tl.tensor, kept: tl.tensor, d_gates: tl.tensor,
    d_own: tl.tensor, batch: tl.tensor, frames: tl.tensor, D: tl.constexpr, H: tl.constexpr,
    COLUMNS: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """`d_own` gets the gradients of the state's three products, and then what passes the update gate."""
    layer = tl.program_id(0).to(tl.int64)
    row = tl.program_id(1) * _ROWS + tl.arange(0, _ROWS)[:, None]
    clip, direction, present = layer // D * batch + row, layer % D, row < batch
    length = tl.load(lengths + clip, present, 0)
    onward = 1 - 2 * direction
    weight += layer * 3 * H * H
    for step in tl.range(frames, num_stages=1):
        time = (1 - direction) * (frames - 1) - onward * step
        now, place = (clip * frames + time) * D + direction, (layer * batch + row) * frames + time
        after, has_after = d_own + (place + onward) * 4 * H, present & (step > 0)
        for first in range(0, H, COLUMNS):
            column = first + tl.arange(0, COLUMNS)[None, :]
            inside = present & (column < H)
            d_state = tl.load(d_states + now * H + column, inside, 0.0)
            d_state += tl.load(after + 3 * H + column, has_after & inside, 0.0)
            for start in range(0, 3 * H, DEPTH):
                k = start + tl.arange(0, DEPTH)
                part = tl.load(after + k[None, :], has_after & (k[None, :] < 3 * H), 0.0)
                tile = tl.load(weight + k[:, None] * H + column, (column < H) & (k[:, None] < 3 * H), 0.0)
                d_state = tl.dot(part, tile, d_state, PRECISION)
            d_state = tl.where(time < length, d_state, 0.0)
            keep = kept + place * 5 * H + column
            reset, update = tl.load(keep, inside, 0.0), tl.load(keep + H, inside, 0.0)
            new = tl.load(keep + 2 * H, inside, 0.0)
            d_new = d_state * (1 - update) * (1 - new * new)
            d_reset = d_new * tl.load(keep + 3 * H, inside, 0.0) * reset * (1 - reset)
            d_update = d_state * (tl.load(keep + 4 * H, inside, 0.0) - new) * update * (1 - update)
            given, own = d_gates + now * 3 * H + column, d_own + place * 4 * H + column
            tl.store(given, d_reset, inside)
            tl.store(given + H, d_update, inside)
            tl.store(given + 2 * H, d_new, inside)
            tl.store(own, d_reset, inside)
            tl.store(own + H, d_update, inside)
            tl.store(own + 2 * H, d_new * reset, inside)
            tl.store(own + 3 * H, d_state * update, inside)
        tl.debug_barrier()


def _launch(kernel: Any, states: Tensor, tensors: tuple[Tensor, ...], depth: int, **constants: Any) -> None:
    batch, frames, directions, hidden = states.shape[-4:]
    kernel[states.shape[:-4].numel() * directions, triton.cdiv(batch, _ROWS.value)](
        *(tensor.contiguous() for tensor in tensors), batch, frames, directions, hidden,
        min(max(triton.next_power_of_2(hidden), 16), 128), depth,
        "tf32" if torch.backends.cuda.matmul.allow_tf32 else "ieee", **constants, num_warps=8, num_stages=2,
    )  # fmt: skip


class _Scan(ByClient):
    @staticmethod
    def forward(
        gates: Tensor, lengths: Tensor, weight: Tensor, input_bias: Tensor, bias: Tensor, keep: bool
    ) -> tuple[Tensor, Tensor]:
        (*clients, batch, frames, directions, _), hidden = gates.shape, weight.shape[-1]
        states = gates.new_empty(*clients, batch, frames, directions, hidden)
        kept = gates.new_empty(*clients, directions, batch * frames if keep else 1, 5, hidden)
        _launch(_forward, states, (gates, lengths, weight, input_bias, bias, states, kept), 32, KEEP=keep)
        return states, kept

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(inputs[1], inputs[2], output[1])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_states: Tensor, _: None) -> tuple[Tensor | None, ...]:
        (lengths, weight, kept), hidden = ctx.saved_tensors, d_states.shape[-1]
        d_gates, d_own = (
            d_states.new_empty(*d_states.shape[:-1], 3 * hidden),
            kept.new_empty(*kept.shape[:-2], 4 * hidden),
        )
        _launch(_backward, d_states, (d_states, lengths, weight, kept, d_gates, d_own), 64)
        d_own = d_own[..., : 3 * hidden]
        return d_gates, None, d_own.mT @ kept[..., 4, :], d_gates.sum(dim=(-4, -3)), d_own.sum(dim=-2), None


def scan(gates: Tensor, lengths: Tensor, weight: Tensor, input_bias: Tensor, bias: Tensor) -> Tensor:
    """The same as `twins.gru_scan`."""
    return _Scan.apply(gates, lengths, weight, input_bias, bias, torch.is_grad_enabled())[0]
