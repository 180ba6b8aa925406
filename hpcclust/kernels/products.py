"""Distances between wide rows from float32 dot products, each with a bounded relative error.

Centred rows are cut into *slabs* of columns, which fit the cache and keep each float32 sum short. A pair
whose distance would lose too many digits is measured again, by differences. A pair gets the same bits
wherever it lies in a tile, and whichever side each row is on.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import squared_distance
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.metrics import finished
from hpcclust.kernels.screen import UNDERFLOW
from hpcclust.kernels.simd import lane_bits, lane_max, load, lowest_bit, splat, store
from hpcclust.kernels.tiles import HEIGHT, LANES, product_tile

SLAB_COLUMNS = 128  # at most; a panel of them stays in the L1 cache
BAND = 128  # rows whose slab stays in the L2 cache
CANCELLATION = 64  # the most that two squared lengths may exceed the squared distance


class Centered(NamedTuple):
    rows: Array  # as they were
    slabs: Array  # [slab, row, column], float32
    norms: Array  # squared lengths, padded by a panel
    picks: Array  # 0, 1, 2, ..., padded by a tile


class Strip(NamedTuple):
    """Consecutive rows, from number `start`, that are a few columns of the matrix."""

    start: int
    rows: Array  # float64
    panels: Array  # [slab, panel, column, lane]
    sums: Array  # scratch: [BAND, at least the panels' lanes]


@kernel
def center_rows(rows: Array, origin: Array, start: int, stop: int, slabs: Array, norms: Array) -> None:
    depth = slabs.shape[2]
    for row in range(start, stop):
        for slab in range(len(slabs)):
            first = np.uint64(slab * depth)
            for column in range(np.uint64(min(depth, rows.shape[1] - slab * depth))):
                slabs[slab, row, column] = rows[row, first + column] - origin[0, first + column]
        norms[row] = squared_distance(rows, row, origin, 0)


@inlined
def _multiply_band(centered: Centered, strip: Strip, start: int, stop: int) -> None:
    n_slabs, n_panels, depth, _ = strip.panels.shape
    sums, stride = strip.sums, strip.sums.shape[1]
    for slab in range(n_slabs):
        rows, panels = centered.slabs[slab], strip.panels[slab]
        for panel in range(n_panels):
            for first in range(start, stop, HEIGHT):
                tile = product_tile(panels, panel * depth * LANES, rows, centered.picks, first)
                for place in range(HEIGHT):
                    at = (first - start + place) * stride + panel * LANES
                    store(sums, at, tile[place] + load(sums, at, LANES) if slab else tile[place])


@inlined
def _finish_row(metric: int, centered: Centered, strip: Strip, row: int, line: Array) -> None:
    """Turn a line of products into distances."""
    for first in range(0, len(strip.rows), LANES):
        lengths = load(centered.norms, strip.start + first, LANES) + centered.norms[row]
        squares = lengths - load(line, first, LANES) * 2
        store(line, first, finished(metric, squares, 1))
        doubtful = lane_bits(squares <= lengths * (1 / CANCELLATION) + UNDERFLOW)
        while doubtful and first + lowest_bit(doubtful) < len(strip.rows):
            other = first + lowest_bit(doubtful)
            square = squared_distance(centered.rows, row, strip.rows, other)
            line[other] = lane_max(finished(metric, splat(square, 2), 1))
            doubtful &= doubtful - 1


@kernel
def fill_strip(
    metric: int, centered: Centered, strip: Strip, start: int, stop: int, out: Array, first_row: int
) -> None:
    """The strip's columns of the rows `start` to `stop`, in a matrix `out` that begins at `first_row`.

    If `out` has the strip's own rows, they get the same distances.
    """
    count, sums, column = np.uint64(len(strip.rows)), strip.sums, np.uint64(strip.start)
    is_mirrored = 0 <= strip.start - first_row < len(out)
    for low in range(start, stop, BAND):
        high = min(low + BAND, stop)
        _multiply_band(centered, strip, low, high)
        for row in range(low, high):
            line, target = sums[row - low], out[row - first_row]
            _finish_row(metric, centered, strip, row, line)
            for other in range(count):
                target[column + other] = line[other]
        for point in range(len(strip.rows) if is_mirrored else 0):
            target = out[strip.start - first_row + point]
            for place in range(np.uint64(high - low)):
                target[np.uint64(low) + place] = sums[place, np.uint64(point)]
