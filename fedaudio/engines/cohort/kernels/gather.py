"""Gathers, normalises and pads a batch in one pass. It reads by address, so from any run's features."""

import triton
import triton.language as tl
from torch import Tensor

_BLOCK = 2048


@triton.jit
def _gather(
    addresses: tl.tensor, out: tl.tensor, size: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    example = tl.program_id(0).to(tl.int64)
    frames = tl.load(addresses + 3 * example).to(tl.pointer_type(tl.float32))
    statistics = tl.load(addresses + 3 * example + 1).to(tl.pointer_type(tl.float32))
    at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    real = at < tl.load(addresses + 3 * example + 2) * WIDTH
    centred = tl.load(frames + at, real) - tl.load(statistics + at % WIDTH)
    tl.store(
        out + example * size + at,
        tl.where(real, centred * tl.load(statistics + WIDTH + at % WIDTH), 0),
        at < size,
    )


def gather(addresses: Tensor, out: Tensor) -> None:
    """`addresses` has, for each example, that of its frames, that of its statistics, and its length."""
    size = out.shape[1] * out.shape[2]
    _gather[len(out), triton.cdiv(size, _BLOCK)](addresses, out, size, out.shape[2], _BLOCK)
