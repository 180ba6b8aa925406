"""Register tiles: the dot products of LANES points with HEIGHT others at once.

The LANES points are a *panel*, stored column by column so that one load holds a column of all of them.
The others stay ordinary rows, whose values are broadcast.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hpcclust.kernels.cpu import FEATURES, VECTOR_BITS
from hpcclust.kernels.simd import (
    INT32,
    Vector,
    address,
    broadcast,
    call_lanewise,
    call_llvm,
    operation,
    read_vector,
    shuffle,
    write_vector,
)

LANES = 16
HALF = LANES // 2
# Eight registers of sums hide the latency of two multiply-add units.
HEIGHT = 8 if VECTOR_BITS == 512 else 4

_PAIR_PRODUCT = {
    512: "llvm.x86.avx512.pmaddw.d.512",
    256: "llvm.x86.avx2.pmadd.wd",
    128: "llvm.x86.sse2.pmadd.wd",
}[VECTOR_BITS]


def _pair_products(builder: Any, left: Any, right: Any) -> Any:
    """Each int32 lane holds two int16 values; multiply them pairwise and add the two products."""
    halves = ir.VectorType(ir.IntType(16), 2 * LANES)
    left, right = builder.bitcast(left, halves), builder.bitcast(right, halves)
    if "sse2" not in FEATURES:
        wide = ir.VectorType(INT32, 2 * LANES)
        products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
        even, odd = (shuffle(builder, products, products, list(range(i, 2 * LANES, 2))) for i in (0, 1))
        return builder.add(even, odd)
    width = VECTOR_BITS // 16
    parts = []
    for start in range(0, 2 * LANES, width):
        pieces = [shuffle(builder, side, side, list(range(start, start + width))) for side in (left, right)]
        parts.append(call_llvm(builder, _PAIR_PRODUCT, ir.VectorType(INT32, width // 2), pieces))
    while len(parts) > 1:
        joined = list(range(2 * parts[0].type.count))
        parts = [shuffle(builder, a, b, joined) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


@operation
def product_tile(typer: Any, panels: Any, panel_start: Any, rows: Any, picks: Any, first: Any) -> Any:
    """HEIGHT vectors: the panel at flat index `panel_start`, times each of rows[picks[first:first + HEIGHT]].

    Both arrays hold floats of one type, or both hold int32 words that are pairs of int16, which doubles
    the products per instruction. The panel has as many columns as `rows`.
    """
    tile = types.UniTuple(Vector(rows.dtype, LANES), HEIGHT)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(tile.dtype)
        depth = builder.extract_value(context.make_array(rows)(context, builder, args[2]).shape, 1)
        panel = address(context, builder, panels, args[0], args[1])
        chosen = address(context, builder, picks, args[3], args[4])
        starts = []
        for place in range(HEIGHT):
            row = builder.sext(builder.load(builder.gep(chosen, [INT32(place)])), depth.type)
            starts.append(address(context, builder, rows, args[2], builder.mul(row, depth)))
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in starts]
        with cgutils.for_range(builder, depth) as loop:
            offset = builder.mul(loop.index, depth.type(LANES))
            column = read_vector(builder, builder.gep(panel, [offset]), vector)
            for start, total in zip(starts, sums, strict=True):
                value = broadcast(builder, builder.load(builder.gep(start, [loop.index])), LANES)
                if rows.dtype == types.int32:
                    updated = builder.add(builder.load(total), _pair_products(builder, column, value))
                else:
                    updated = call_lanewise(builder, "fma", column, value, builder.load(total))
                builder.store(updated, total)
        return context.make_tuple(builder, tile, [builder.load(total) for total in sums])

    return tile(panels, types.intp, rows, picks, types.intp), emit


# Three rounds of these lane patterns transpose 8 x 8 values, each with a single x86 instruction.
_TRANSPOSE_ROUNDS = (
    (1, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
    (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
)
_TRANSPOSED_ORDER = (0, 2, 1, 3, 4, 6, 5, 7)


@operation
def transpose_into(typer: Any, panel: Any, start: Any, strip: Any) -> Any:
    """Write `strip`, which is LANES rows of HALF values, as HALF panel columns from flat index `start`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = context.get_value_type(Vector(strip.dtype, HALF))
        target = address(context, builder, panel, args[0], args[1])
        source = address(context, builder, strip, args[2], INT32(0))
        halves = []
        for first in (0, HALF):
            pointers = [builder.gep(source, [INT32((first + row) * HALF)]) for row in range(HALF)]
            values = [read_vector(builder, pointer, vector) for pointer in pointers]
            for step, low, high in _TRANSPOSE_ROUNDS:
                values = [
                    shuffle(builder, values[i & ~step], values[i | step], high if i & step else low)
                    for i in range(HALF)
                ]
            halves.append(values)
        for column, place in enumerate(_TRANSPOSED_ORDER):
            joined = shuffle(builder, halves[0][place], halves[1][place], list(range(LANES)))
            write_vector(builder, builder.gep(target, [INT32(column * LANES)]), joined)

    return types.void(panel, types.intp, strip), emit
