"""The vector steps of the narrow kernel, where bookkeeping can cost as much as the products."""

from typing import Any

from numba import types
from numba.core import cgutils

from hpcclust.kernels.cpu import VECTOR_BITS
from hpcclust.kernels.integer_tiles import HALVES, add_pairs
from hpcclust.kernels.simd import (
    INT32,
    Tile,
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
from hpcclust.kernels.tiles import HALF, HEIGHT, LANES, TRANSPOSE_ROUNDS

QUAD = 4  # columns that are read at once


@operation
def fill_half_panel(typer: Any, rows: Any, starts: Any, first: Any, frame: Any, panels: Any, at: Any) -> Any:
    """Write the HALF rows at flat indices starts[first:] into a panel, from flat index `at`.

    A row's quad q becomes values * frame[q, 0] + frame[q, 1], each of which holds its QUAD numbers twice.
    Whole quads are read, also past the end of a row. Returns the squared lengths.
    """
    result = Vector(types.float32, HALF)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        quad, pair = (context.get_value_type(Vector(rows.dtype, lanes)) for lanes in (QUAD, HALF))
        floats = context.get_value_type(result)
        listed = address(context, builder, starts, args[1], args[2])
        offsets = [builder.load(builder.gep(listed, [INT32(lane)])) for lane in range(HALF)]
        sources = [address(context, builder, rows, args[0], offset) for offset in offsets]
        factors, target = address(context, builder, frame, args[3], INT32(0)), args[4:]
        target = address(context, builder, panels, *target)
        n_quads = builder.extract_value(context.make_array(frame)(context, builder, args[3]).shape, 0)
        norms = cgutils.alloca_once_value(builder, floats(None))
        with cgutils.for_range(builder, n_quads) as loop:

            def within(pointer: Any, stride: int, offset: int = 0) -> Any:
                return builder.gep(
                    builder.gep(pointer, [builder.mul(loop.index, n_quads.type(stride))]), [INT32(offset)]
                )

            scales, shifts = (read_vector(builder, within(factors, 2 * HALF, i), pair) for i in (0, HALF))
            quads = [read_vector(builder, within(source, QUAD), quad) for source in sources]
            values = [shuffle(builder, quads[i], quads[i + QUAD], list(range(HALF))) for i in range(QUAD)]
            values = [call_lanewise(builder, "fma", value, scales, shifts) for value in values]
            values = [value if pair == floats else builder.fptrunc(value, floats) for value in values]
            for step, low, high in TRANSPOSE_ROUNDS[:2]:
                values = [
                    shuffle(builder, values[i & ~step], values[i | step], high if i & step else low)
                    for i in range(QUAD)
                ]
            for column, value in enumerate(values[i] for i in (0, 2, 1, 3)):
                write_vector(builder, within(target, QUAD * LANES, column * LANES), value)
                builder.store(call_lanewise(builder, "fma", value, value, builder.load(norms)), norms)
        return builder.load(norms)

    return result(rows, starts, types.intp, frame, panels, types.intp), emit


@operation
def distance_tile(typer: Any, panels: Any, start: Any, terms: Any, tile: Any, norms: Any) -> Any:
    """HEIGHT vectors: `norms` + terms[tile, 0] + the panel at flat index `start` times terms[tile, 1:].

    All are float32, or else int32 with two int16 in each factor.
    """
    result, in_words = Tile(norms, HEIGHT), norms.dtype == types.int32

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        depth = builder.extract_value(context.make_array(terms)(context, builder, args[2]).shape, 1)
        size = depth.type
        builder.assume(builder.icmp_signed(">", depth, size(1)))
        own = address(
            context, builder, terms, args[2], builder.mul(builder.mul(args[3], depth), size(HEIGHT))
        )
        panel = address(context, builder, panels, args[0], builder.sub(args[1], size(LANES)))

        def line(number: Any) -> list[Any]:
            first = builder.gep(own, [builder.mul(number, size(HEIGHT))])
            values = (builder.load(builder.gep(first, [INT32(place)])) for place in range(HEIGHT))
            return [broadcast(builder, value, LANES) for value in values]

        sums = [
            cgutils.alloca_once_value(builder, (builder.add if in_words else builder.fadd)(args[4], term))
            for term in line(size(0))
        ]
        with cgutils.for_range(builder, depth, start=size(1)) as loop:
            column = builder.gep(panel, [builder.mul(loop.index, size(LANES))])
            column = read_vector(builder, column, args[4].type)
            for total, term in zip(sums, line(loop.index), strict=True):
                so_far = builder.load(total)
                builder.store(
                    add_pairs(builder, so_far, column, term)
                    if in_words
                    else call_lanewise(builder, "fma", column, term, so_far),
                    total,
                )
        return context.make_tuple(builder, result, [builder.load(total) for total in sums])

    return result(panels, types.intp, terms, types.intp, norms), emit


@operation
def as_words(typer: Any, low: Any, high: Any, squares: Any) -> Any:
    """The low halves of the lanes of two vectors side by side, and `squares` plus their squares."""
    result = types.UniTuple(squares, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second = (builder.bitcast(side, HALVES) for side in args[:2])
        words = shuffle(
            builder, first, second, [2 * lane + side for lane in range(LANES) for side in (0, 2 * LANES)]
        )
        words = builder.bitcast(words, args[2].type)
        return context.make_tuple(builder, result, [words, add_pairs(builder, args[2], words, words)])

    return result(low, high, squares), emit


@operation
def permute(typer: Any, values: Any, picks: Any) -> Any:
    """values[picks], for vectors of HALF 32-bit lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if VECTOR_BITS > 128:
            words = [builder.bitcast(args[0], args[1].type), args[1]]
            return builder.bitcast(
                call_llvm(builder, "llvm.x86.avx2.permd", args[1].type, words), args[0].type
            )
        result = args[0]
        for lane in map(INT32, range(values.lanes)):
            picked = builder.extract_element(args[0], builder.extract_element(args[1], lane))
            result = builder.insert_element(result, picked, lane)
        return result

    return values(values, picks), emit
