"""The innermost loop of a matrix product, as a numba intrinsic that keeps a tile of sums in registers.

It is written in LLVM's portable vector types, and sized for the registers of the CPU at hand.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

# The same features that numba compiles for, and keys its cache by.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES, VECTORS = (16, 4) if "+avx512f" in _FEATURES else (8, 2) if "+avx" in _FEATURES else (4, 2)
ROWS = 6

_FLOAT, _INDEX, _LANE = ir.FloatType(), ir.IntType(64), ir.IntType(32)


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(_FLOAT, lanes)(ir.Undefined), value, _LANE(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, lanes)([0] * lanes))


def _at(builder: Any, address: Any, offset: Any, kind: Any) -> Any:
    """A pointer to `kind`, `offset` bytes past an integer address."""
    base = builder.inttoptr(address, ir.IntType(8).as_pointer())
    return builder.bitcast(builder.gep(base, [offset]), kind.as_pointer())


def _emit_tile(builder: Any, rows: int, vectors: int, lanes: int, arguments: list[Any]) -> None:
    a, a_row, a_step, b, b_step, c, c_row, depth, accumulate = arguments
    vector = ir.VectorType(_FLOAT, lanes)
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f32"
    )

    def vector_at(address: Any, row: Any, stride: Any, column: int) -> Any:
        offset = builder.add(builder.mul(row, stride), _INDEX(4 * lanes * column))
        return _at(builder, address, offset, vector)

    cells = [(i, j) for i in range(rows) for j in range(vectors)]
    sums = {cell: cgutils.alloca_once_value(builder, vector(None)) for cell in cells}
    with cgutils.for_range(builder, depth) as loop:
        right = [builder.load(vector_at(b, loop.index, b_step, j), align=4) for j in range(vectors)]
        for i in range(rows):
            offset = builder.add(builder.mul(loop.index, a_step), builder.mul(_INDEX(i), a_row))
            left = _splat(builder, builder.load(_at(builder, a, offset, _FLOAT)), lanes)
            for j in range(vectors):
                total = builder.call(multiply_add, [left, right[j], builder.load(sums[i, j])])
                builder.store(total, sums[i, j])
    with builder.if_then(builder.icmp_signed("!=", accumulate, _INDEX(0))):
        for i, j in cells:
            before = builder.load(vector_at(c, _INDEX(i), c_row, j), align=4)
            builder.store(builder.fadd(builder.load(sums[i, j]), before), sums[i, j])
    for i, j in cells:
        builder.store(builder.load(sums[i, j]), vector_at(c, _INDEX(i), c_row, j), align=4)


def _tile(vectors: int, lanes: int) -> Any:
    """An intrinsic for c[:rows, :vectors * lanes] (+)= a[:rows, :depth] @ b[:depth], rows <= ROWS.

    Its argument is (rows, a, a_row, a_step, b, b_step, c, c_row, depth, accumulate), with addresses and
    strides in bytes.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, *rest = cgutils.unpack_tuple(builder, arguments[0])
        for count in range(1, ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", rows, _INDEX(count))):
                _emit_tile(builder, count, vectors, lanes, rest)
        return context.get_dummy_value()

    return intrinsic(lambda context, job: (types.void(types.UniTuple(types.int64, 10)), emit))


wide_tile, narrow_tile, column_tile = _tile(VECTORS, LANES), _tile(1, LANES), _tile(1, 1)


@intrinsic
def transpose_block(context: Any, job: Any) -> Any:
    """Transposes LANES × LANES floats. The argument is (source, its row stride, target, its row stride)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, source_row, target, target_row = cgutils.unpack_tuple(builder, arguments[0])
        vector, half = ir.VectorType(_FLOAT, LANES), LANES // 2

        def row_at(address: Any, stride: Any, row: int) -> Any:
            return _at(builder, address, builder.mul(stride, _INDEX(row)), vector)

        # Interleaving the two halves of the rows, log2(LANES) times over, is a transposition.
        interleavings = [
            ir.VectorType(_LANE, LANES)([start + k // 2 + k % 2 * LANES for k in range(LANES)])
            for start in (0, half)
        ]
        rows = [builder.load(row_at(source, source_row, i), align=4) for i in range(LANES)]
        for _ in range(half.bit_length()):
            rows = [
                builder.shuffle_vector(rows[i], rows[i + half], order)
                for i in range(half)
                for order in interleavings
            ]
        for i, row in enumerate(rows):
            builder.store(row, row_at(target, target_row, i), align=4)
        return context.get_dummy_value()

    return types.void(types.UniTuple(types.int64, 4)), emit
