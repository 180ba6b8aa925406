"""Register tiles for every metric: the distances from WIDTH points to HEIGHT others at once.

The WIDTH points are a *panel*, stored column by column; the others stay rows. Everything is float64 and
differences come first, so nothing cancels far from the origin and nothing overflows. A pair's distance
has the same bits whichever side each point is on. The metric is a run-time value: kernels compile once.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from hpcclust.arrays import Array
from hpcclust.kernels.cpu import VECTOR_BITS
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import (
    INT32,
    Tile,
    Vec,
    Vector,
    address,
    broadcast,
    call_lanewise,
    convert,
    load,
    minimum,
    operation,
    read_vector,
    shuffle,
    splat,
    sqrt,
    store,
    store_first,
    where,
    write_vector,
)
from hpcclust.kernels.tiles import HEIGHT

WIDTH = VECTOR_BITS // 32  # two registers of float64
MARGIN = 1 + 1e-9  # covers rounding in the tests that skip pairs
BAND = 16  # rows that share each fetch of a panel
SINGLE_HEIGHT = 8  # of a float32 tile, whose vectors take one register

# Cosine is half the squared distance between rows of unit length. PRECOMPUTED has no tile.
EUCLIDEAN, SQEUCLIDEAN, COSINE, MANHATTAN, CHEBYSHEV, HAMMING, PRECOMPUTED = range(7)


def _add_square(builder: Any, total: Any, gap: Any) -> Any:
    return call_lanewise(builder, "fma", gap, gap, total)


def _add_magnitude(builder: Any, total: Any, gap: Any) -> Any:
    return builder.fadd(total, call_lanewise(builder, "fabs", gap))


def _keep_largest(builder: Any, total: Any, gap: Any) -> Any:
    size = call_lanewise(builder, "fabs", gap)
    return builder.select(builder.fcmp_ordered(">", total, size), total, size)


def _count_mismatch(builder: Any, total: Any, gap: Any) -> Any:
    zero = gap.type(None)
    differs = builder.fcmp_unordered("!=", gap, zero)
    return builder.fadd(total, builder.select(differs, gap.type([1.0] * WIDTH), zero))


_FOLDS = {MANHATTAN: _add_magnitude, CHEBYSHEV: _keep_largest, HAMMING: _count_mismatch}


@operation
def raw_tile(
    typer: Any, metric: Any, panels: Any, panel_start: Any, rows: Any, picks: Any, first: Any
) -> Any:
    """HEIGHT vectors: the panel at flat index `panel_start` against rows[picks[first:first + HEIGHT]].

    They order pairs as their distances do; `finished` turns them into distances. Arrays of float32 give
    SINGLE_HEIGHT vectors, twice as fast, for callers that can bound the error.
    """
    tile = Tile(Vector(rows.dtype, WIDTH), SINGLE_HEIGHT if rows.dtype == types.float32 else HEIGHT)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(tile.dtype)
        depth = builder.extract_value(context.make_array(rows)(context, builder, args[3]).shape, 1)
        panel = address(context, builder, panels, args[1], args[2])
        chosen = address(context, builder, picks, args[4], args[5])
        numbers = [
            builder.sext(builder.load(builder.gep(chosen, [INT32(i)])), depth.type) for i in range(len(tile))
        ]
        starts = [address(context, builder, rows, args[3], builder.mul(row, depth)) for row in numbers]
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in starts]

        def emit_loop(fold: Any) -> Any:
            entry = builder.append_basic_block()
            builder.position_at_end(entry)
            with cgutils.for_range(builder, depth) as loop:
                column = builder.gep(panel, [builder.mul(loop.index, depth.type(WIDTH))])
                values = read_vector(builder, column, vector)
                for start, total in zip(starts, totals, strict=True):
                    other = broadcast(builder, builder.load(builder.gep(start, [loop.index])), WIDTH)
                    builder.store(fold(builder, builder.load(total), builder.fsub(values, other)), total)
            builder.branch(after)
            return entry

        before, after = builder.block, builder.append_basic_block()
        squares, others = emit_loop(_add_square), {code: emit_loop(fold) for code, fold in _FOLDS.items()}
        builder.position_at_end(before)
        switch = builder.switch(args[0], squares)
        for code, entry in others.items():
            switch.add_case(code, entry)
        builder.position_at_end(after)
        return context.make_tuple(builder, tile, [builder.load(total) for total in totals])

    if panels.dtype != rows.dtype:
        return None
    return tile(types.intp, panels, types.intp, rows, picks, types.intp), emit


@inlined
def finished(metric: int, raw: Vec, n_columns: int) -> Vec:
    """The distances that a vector of `raw_tile` stands for."""
    if metric == EUCLIDEAN:
        return sqrt(raw)
    if metric == COSINE:
        return raw * 0.5
    if metric == HAMMING:
        return raw / n_columns
    return raw


@inlined
def raw_bar(metric: int, distance: float, n_columns: int) -> float:
    """A value of `raw_tile` from which on no pair is nearer than `distance`."""
    if metric == EUCLIDEAN:
        return distance * distance * MARGIN
    return distance * MARGIN * (n_columns if metric == HAMMING else 2 if metric == COSINE else 1)


@operation
def _transpose_square(typer: Any, rows: Any, start: Any, stride: Any, panels: Any, place: Any) -> Any:
    """Write 4 values of each of 4 rows, `stride` apart from flat index `start`, as 4 lanes of 4 columns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        given, wanted = (context.get_value_type(Vector(array.dtype, 4)) for array in (rows, panels))
        source, target = (
            address(context, builder, rows, *args[:2]),
            address(context, builder, panels, *args[3:]),
        )
        steps = [builder.mul(args[2], args[2].type(row)) for row in range(4)]
        values = [read_vector(builder, builder.gep(source, [step]), given) for step in steps]
        values = [builder.fpext(each, wanted) if given != wanted else each for each in values]
        for step, low, high in (1, [0, 4, 2, 6], [1, 5, 3, 7]), (2, [0, 1, 4, 5], [2, 3, 6, 7]):
            values = [
                shuffle(builder, values[i & ~step], values[i | step], high if i & step else low)
                for i in range(4)
            ]
        for column, each in enumerate(values):
            write_vector(builder, builder.gep(target, [INT32(column * WIDTH)]), each)

    return types.void(rows, types.intp, types.intp, panels, types.intp), emit


@inlined
def pack_panel(rows: Array, first: int, panels: Array, panel_start: int) -> None:
    """Make a panel of the WIDTH rows from `first` on. The last row fills the lanes past the end.

    The panel's floats may be wider than those of the rows.
    """
    flat, width = panels.flat, rows.shape[1]
    squared_off = width & -4 if first + WIDTH <= len(rows) else 0
    for column in range(0, squared_off, 4):
        for lane in range(0, WIDTH, 4):
            start = (first + lane) * width + column
            _transpose_square(rows, start, width, panels, panel_start + column * WIDTH + lane)
    for column in range(squared_off, width):
        for lane in range(WIDTH):
            row = np.uint64(min(first + lane, len(rows) - 1))
            flat[np.uint64(panel_start + column * WIDTH + lane)] = rows[row, np.uint64(column)]


@kernel
def scale_to_unit_length(rows: Array) -> None:
    """Rows of zeros stay as they are."""
    for row in range(rows.shape[0]):
        largest, squares = 0.0, 0.0
        for column in range(rows.shape[1]):
            largest = max(largest, abs(rows[row, column]))
        if largest == 0:
            continue
        for column in range(rows.shape[1]):
            rows[row, column] /= largest  # the squares of tiny values would vanish
            squares += rows[row, column] * rows[row, column]
        length = np.sqrt(squares)
        for column in range(rows.shape[1]):
            rows[row, column] /= length


@kernel
def fill_distances(metric: int, rows: Array, picks: Array, panels: Array, out: Array) -> None:
    """out[row, point] for the points of panels[panel, column, lane]. `out` may be float32."""
    n_rows, n_points = out.shape
    depth = rows.shape[1]
    for band in range(0, n_rows, BAND):
        for point in range(0, n_points, WIDTH):
            for first in range(band, min(band + BAND, n_rows), HEIGHT):
                tile = raw_tile(metric, panels, point * depth, rows, picks, first)
                for place in range(HEIGHT):
                    if first + place < n_rows:
                        distances = convert(finished(metric, tile[place], depth), out.dtype)
                        at = (first + place) * n_points + point
                        if point + WIDTH <= n_points:
                            store(out, at, distances)
                        else:
                            store_first(out, at, n_points - point, distances)


@kernel
def find_nearest_two(
    metric: int, rows: Array, points: Array, picks: Array, panel: Array, found: Array
) -> None:
    """found[:, row] = the nearest of `points` (the first, on a tie), its distance and the second least.

    `found` is padded to whole panels. With PRECOMPUTED, `rows` are already the distances to the points.
    """
    depth, stride = rows.shape[1], found.shape[1]
    for start in range(0, len(rows), WIDTH):
        pack_panel(rows, start, panel, 0)
        label, best, second = splat(0.0, WIDTH), splat(np.inf, WIDTH), splat(np.inf, WIDTH)
        if metric == PRECOMPUTED:
            for point in range(depth):
                label, best, second = _ranked(load(panel, point * WIDTH, WIDTH), point, label, best, second)
        else:
            for first in range(0, len(points), HEIGHT):
                tile = raw_tile(metric, panel, 0, points, picks, first)
                for place in range(HEIGHT):
                    if first + place < len(points):
                        label, best, second = _ranked(tile[place], first + place, label, best, second)
        store(found, start, label)
        store(found, stride + start, finished(metric, best, depth))
        store(found, 2 * stride + start, finished(metric, second, depth))


@inlined
def _ranked(raw: Vec, point: int, label: Vec, best: Vec, second: Vec) -> tuple[Vec, Vec, Vec]:
    nearer = raw < best
    return where(nearer, point, label), minimum(raw, best), minimum(where(nearer, best, raw), second)
