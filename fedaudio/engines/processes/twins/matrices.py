"""Matrix routines for the twins. BLAS repacks its operands on every call, which at these sizes is half
of the work, and on some CPUs it picks narrow vectors. These do neither."""

import numba
import numpy as np
from numba import boolean, float32, int64, void
from torch import Tensor

from fedaudio.engines.processes.twins.tile import (
    LANES,
    ROWS,
    VECTORS,
    column_tile,
    narrow_tile,
    transpose_block,
    wide_tile,
)

Array = np.ndarray
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)  # A plain 1.0 would make a loop float64.

# All of fastmath but the assumption that nothing is NaN or infinite: divergence must show.
_OPTIONS = {"fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy", "cache": True}
kernel = numba.njit(**_OPTIONS)

_DEPTH_BLOCK = 128
_ROW_BLOCK = 16 * ROWS
_Matrix = float32[:, :]


def array(tensor: Tensor) -> Array:
    return tensor.contiguous().numpy(force=True)


def checked_lengths(x: Tensor, lengths: Tensor, channels: int) -> Array:
    """The lengths as an array. The kernels check no bounds, so shapes that do not fit are refused here."""
    counts = array(lengths.long())
    fits = x.ndim == 3 and x.shape[2] == channels and counts.shape == x.shape[:1]
    if not (fits and min(values := counts.tolist()) >= 1 and max(values) <= x.shape[1]):
        raise ValueError(
            f"expected [batch, time, {channels}] and a length from 1 to time for each row, "
            f"not {list(x.shape)} and {counts.tolist()}"
        )
    return counts


@numba.njit(float32[:, :, ::1](int64, int64, int64), **_OPTIONS)
def stack(count: int, rows: int, columns: int) -> Array:
    """Uninitialised matrices that start on a cache line; numba's own arrays need not."""
    size = count * rows * columns
    memory = np.empty(size + 16, np.float32)
    skip = -int64(memory.ctypes.data) % 64 // 4
    return memory[skip : skip + size].reshape(count, rows, columns)


@numba.njit(void(_Matrix, _Matrix, _Matrix, boolean), **_OPTIONS)
def matmul(a: Array, b: Array, c: Array, accumulate: bool) -> None:
    """c = a @ b, or c += a @ b, on as many rows of b and c as `a` calls for.

    The rows of b and c must be contiguous; `a` may have any strides.
    """
    (rows, depth), columns = a.shape, b.shape[1]
    (a_row, a_step), b_step, c_row = a.strides, b.strides[0], c.strides[0]
    a_start, b_start, c_start = int64(a.ctypes.data), int64(b.ctypes.data), int64(c.ctypes.data)
    for k in range(0, max(depth, 1), _DEPTH_BLOCK):
        steps, add = min(_DEPTH_BLOCK, depth - k), int64(accumulate or k > 0)
        for block in range(0, rows, _ROW_BLOCK):
            j = 0
            while j < columns:
                left = columns - j
                width = VECTORS * LANES if left >= VECTORS * LANES else LANES if left >= LANES else 1
                for i in range(block, min(block + _ROW_BLOCK, rows), ROWS):
                    a_at, b_at = a_start + i * a_row + k * a_step, b_start + k * b_step + 4 * j
                    c_at = c_start + i * c_row + 4 * j
                    job = (min(ROWS, rows - i), a_at, a_row, a_step, b_at, b_step, c_at, c_row, steps, add)
                    if width > LANES:
                        wide_tile(job)
                    elif width > 1:
                        narrow_tile(job)
                    else:
                        column_tile(job)
                j += width


@numba.njit(void(float32[:, ::1], float32[:, ::1]), **_OPTIONS)
def transpose(matrix: Array, result: Array) -> None:
    rows, columns = matrix.shape
    source, target = int64(matrix.ctypes.data), int64(result.ctypes.data)
    whole_rows, whole_columns = rows - rows % LANES, columns - columns % LANES
    for i in range(0, whole_rows, LANES):
        for j in range(0, whole_columns, LANES):
            transpose_block(
                (source + 4 * (i * columns + j), 4 * columns, target + 4 * (j * rows + i), 4 * rows)
            )
    for i in range(rows):
        for j in range(whole_columns if i < whole_rows else 0, columns):
            result[j, i] = matrix[i, j]


@kernel
def clear(target: Array) -> None:
    """A plain loop compiles far faster than numba's slice assignment."""
    for i in range(len(target)):
        target[i] = 0
