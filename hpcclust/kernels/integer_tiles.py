"""Register tiles on small integers, packed two or four to an int32 *word*.

They have the layout of `product_tile`, with a word in place of a float, and do two or four times the
products per instruction.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hpcclust.kernels.cpu import FEATURES, VECTOR_BITS
from hpcclust.kernels.jit import inlined
from hpcclust.kernels.simd import (
    INT32,
    Tile,
    Vector,
    address,
    call_llvm,
    call_prefetch,
    operation,
    read_vector,
    shuffle,
)
from hpcclust.kernels.tiles import HEIGHT, LANES, TileOperands

HAS_BYTE_PRODUCTS = VECTOR_BITS > 128
HAS_BYTE_SUMS = VECTOR_BITS == 512 and "avx512vnni" in FEATURES  # four products straight into 32 bits
CHUNK = 4096 if HAS_BYTE_SUMS else 64  # columns whose byte products are summed in 32, or else 16, bits
STRIDE = 4  # words in one turn of a tile's loop
ROW_BIAS = 128  # x86 multiplies unsigned by signed bytes, so rows carry this offset

INT8, INT16 = ir.IntType(8), ir.IntType(16)
WORDS = ir.VectorType(INT32, LANES)
HALVES = ir.VectorType(INT16, 2 * LANES)
_PAIRS = {512: "avx512.pmaddw.d.512", 256: "avx2.pmadd.wd", 128: "sse2.pmadd.wd"}[VECTOR_BITS]
_BYTES = "avx512.pmaddubs.w.512" if VECTOR_BITS == 512 else "avx2.pmadd.ub.sw"


def _multiply_add(builder: Any, name: str, narrow: Any, wide: Any, left: Any, right: Any) -> Any:
    """An x86 instruction that multiplies `narrow` lanes and adds neighbours into `wide` ones."""
    width = VECTOR_BITS // narrow.width
    whole = ir.VectorType(narrow, LANES * 32 // narrow.width)
    sides = builder.bitcast(left, whole), builder.bitcast(right, whole)
    parts = []
    for start in range(0, whole.count, width):
        pieces = [shuffle(builder, side, side, list(range(start, start + width))) for side in sides]
        parts.append(call_llvm(builder, f"llvm.x86.{name}", ir.VectorType(wide, width // 2), pieces))
    while len(parts) > 1:
        joined = list(range(2 * parts[0].type.count))
        parts = [shuffle(builder, a, b, joined) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _pair_products(builder: Any, left: Any, right: Any) -> Any:
    if "sse2" in FEATURES:
        return _multiply_add(builder, _PAIRS, INT16, INT32, left, right)
    wide = ir.VectorType(INT32, 2 * LANES)
    products = builder.mul(*(builder.sext(builder.bitcast(side, HALVES), wide) for side in (left, right)))
    return builder.add(*(shuffle(builder, products, products, list(range(i, 2 * LANES, 2))) for i in (0, 1)))


def add_pairs(builder: Any, total: Any, column: Any, value: Any) -> Any:
    return builder.add(total, _pair_products(builder, column, value))


def _add_bytes_in_halves(builder: Any, total: Any, column: Any, value: Any) -> Any:
    return builder.add(total, _multiply_add(builder, _BYTES, INT8, INT16, value, column))


def _add_bytes(builder: Any, total: Any, column: Any, value: Any) -> Any:
    return call_llvm(builder, "llvm.x86.avx512.vpdpbusd.512", WORDS, [total, value, column])


def code_limits(in_bytes: bool, width: int) -> tuple[tuple[float, float], tuple[float, float]]:
    """For rows and for centres: the largest code, and the greatest length of half a chunk of codes.

    The first and the second pair of bytes in each word form the two halves.
    """
    if in_bytes and not HAS_BYTE_SUMS:
        return (127, 234), (64, 135)  # no pair of products saturates, and a half's sum fits an int16
    # The product of two lengths must fit the tile's sums, also after rounding has lengthened them.
    longest = min(32000, math.sqrt(2**30 / math.ceil(width / CHUNK)) - math.sqrt(CHUNK / 4))
    return ((127 if in_bytes else 32000, longest),) * 2


@inlined
def chunk_offset(low: int, high: int) -> int:
    """The word that cancels ROW_BIAS, given the sums of a centre's bytes in each half of a chunk."""
    if HAS_BYTE_SUMS:
        return -ROW_BIAS * (low + high)
    return -ROW_BIAS * low & 0xFFFF | -ROW_BIAS * high << 16


def _byte_sums(builder: Any, operands: TileOperands, offsets: Any, fetch_on: Callable[[], None]) -> list[Any]:
    def sum_chunk(first: Any, chunk: Any) -> list[Any]:
        last = builder.add(first, size(CHUNK // 4))
        last = builder.select(builder.icmp_signed("<", last, operands.depth), last, operands.depth)
        builder.assume(builder.icmp_signed("<", first, last))
        begin = read_vector(builder, builder.gep(offsets, [builder.mul(chunk, size(LANES))]), WORDS)
        if HAS_BYTE_SUMS:
            return operands.accumulate(begin, _add_bytes, first, last, fetch_on, STRIDE)
        # The 16-bit sums may wrap on the way, but end at their true values.
        sums = operands.accumulate(
            builder.bitcast(begin, HALVES), _add_bytes_in_halves, first, last, fetch_on, STRIDE
        )
        return [_pair_products(builder, halves, HALVES([1] * (2 * LANES))) for halves in sums]

    size = operands.depth.type
    totals = [cgutils.alloca_once_value(builder, part) for part in sum_chunk(size(0), size(0))]
    with cgutils.for_range_slice(builder, size(CHUNK // 4), operands.depth, size(CHUNK // 4)) as (
        first,
        done,
    ):
        for total, part in zip(totals, sum_chunk(first, builder.add(done, size(1))), strict=True):
            builder.store(builder.add(builder.load(total), part), total)
    return [builder.load(total) for total in totals]


@operation
def integer_tile(
    typer: Any,
    in_bytes: Any,
    panels: Any,
    offsets: Any,
    panel: Any,
    rows: Any,
    picks: Any,
    first: Any,
    fetch: Any,
) -> Any:
    """As `product_tile` of panels[panel], on words of two int16 or, if `in_bytes`, of four bytes.

    Codes must keep to `code_limits`, and offsets[panel, chunk, lane] is the `chunk_offset`.

    The arithmetic leaves the memory idle, so each STRIDE also prefetches: `fetch` is an address, and the
    bytes to go on by.
    """
    tile = Tile(Vector(types.int32, LANES), HEIGHT)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def start_in(kind: Any, array: Any) -> Any:
            lines = builder.extract_value(context.make_array(kind)(context, builder, array).shape, 1)
            return builder.mul(builder.mul(args[3], lines), lines.type(LANES))

        def fetch_on() -> None:
            place = builder.load(fetched)
            call_prefetch(builder, builder.inttoptr(place, cgutils.voidptr_t))
            builder.store(builder.add(place, builder.extract_value(args[7], 1)), fetched)

        values = args[1], start_in(panels, args[1]), *args[4:7]
        operands = TileOperands(context, builder, (panels, rows, picks), values)
        fetched = cgutils.alloca_once_value(builder, builder.extract_value(args[7], 0))
        result = cgutils.alloca_once(builder, context.get_value_type(tile))
        with builder.if_else(args[0]) as (on_bytes, on_pairs):
            with on_bytes:
                if HAS_BYTE_PRODUCTS:
                    own_offsets = address(context, builder, offsets, args[2], start_in(offsets, args[2]))
                    sums = _byte_sums(builder, operands, own_offsets, fetch_on)
                    builder.store(context.make_tuple(builder, tile, sums), result)
            with on_pairs:
                sums = operands.accumulate(WORDS(None), add_pairs, also=fetch_on, stride=STRIDE)
                builder.store(context.make_tuple(builder, tile, sums), result)
        return builder.load(result)

    pair = types.UniTuple(types.intp, 2)
    return tile(types.boolean, panels, offsets, types.intp, rows, picks, types.intp, pair), emit
