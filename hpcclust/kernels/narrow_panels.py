"""The narrow kernel's screen: rows in the lanes of the tile, against the centres.

It is in float32. Two faster ways decide fewer rows: a grid of int16, and meeting only the own centre's
neighbours.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.lanes import reinterpret
from hpcclust.kernels.narrow_tiles import QUAD, as_words, distance_tile, fill_half_panel
from hpcclust.kernels.neighbours import Neighbours
from hpcclust.kernels.quantize import ROUNDER
from hpcclust.kernels.screen import ABSENT, GROW, ROUNDOFF, TRUSTED, UNDERFLOW, screened
from hpcclust.kernels.simd import (
    Vec,
    convert,
    fma,
    lane_bits,
    lane_max,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
    where,
)
from hpcclust.kernels.tiles import HALF, HEIGHT, LANES

BATCH = 4 * LANES  # rows whose panels are filled before any is screened, so that neither waits for the other
AHEAD = 2 * BATCH  # how many listed rows early a row is prefetched
LANE_NUMBERS = np.arange(LANES, dtype=np.int32)
GRID_RADIUS = 22500  # in steps; centres lie within a third of it, and squared distances fit an int32
FARTHEST = 2**31 - 1
IN_FULL, ON_GRID, NEARBY = range(3)  # the ways to screen
# Neighbours are met up to this many times the farthest row's distance: twice, and some more for slack.
NEIGHBOURHOOD = np.float32(2.15)


class NarrowCenters(NamedTuple):
    origin: Array  # in the rows' type
    scale: float
    frame: Array  # the two as `fill_half_panel` takes them
    terms: Array  # [tile, line, centre]: |c|^2 (ABSENT for padding), then -2 c
    words: Array  # the same on the grid, two columns to a line
    step: Array  # one element: of the grid, or 0 if there is none
    numbers: Array  # 0, 1, 2, ... for each centre and its padding
    label_mask: int  # the low bits of a score, which are given up to hold the centre's number
    nearby: Neighbours


class Panels(NamedTuple):
    """Room for one batch."""

    values: Array  # [panel, column, lane]
    words: Array  # of one panel
    starts: Array
    norms: Array


@kernel
def pack_narrow(centers: Array, radius: float, packed: NarrowCenters) -> None:
    """Most rows should be within `radius` of the origin. With 0 there is no grid."""
    n_centers, width = centers.shape
    for column in range(width):
        for lane in (column % QUAD, column % QUAD + QUAD):
            packed.frame[column // QUAD, 0, lane] = packed.scale
            packed.frame[column // QUAD, 1, lane] = -packed.origin[column] * packed.scale
    longest = 0.0
    for center in range(n_centers):
        norm, (tile, place) = 0.0, divmod(center, HEIGHT)
        for column in range(width):
            value = screened(centers[center, column], packed.origin[column], packed.scale)
            packed.terms[tile, 1 + column, place] = -2 * value
            norm += value * value
        packed.terms[tile, 0, place], longest = norm, max(np.sqrt(norm), longest)
    packed.step[0] = step = np.float32(max(radius, 3 * longest) / GRID_RADIUS if longest < 2 * radius else 0)
    for center in range(n_centers if step else 0):
        tile, place = divmod(center, HEIGHT)
        packed.words[tile, 0, place] = 0
        for column in range(width):
            code, line = np.int32(np.rint(packed.terms[tile, 1 + column, place] / step / 2)), 1 + column // 2
            packed.words[tile, 0, place] += code * code
            packed.words[tile, line, place] = (
                packed.words[tile, line, place] | code << 17 if column % 2 else 2 * code & 0xFFFF
            )


@inlined
def row_at(listed: Array, place: int) -> int:
    """An empty list stands for all rows."""
    return listed[np.uint64(place)] if len(listed) else place


@inlined
def _prefetch_rows(rows: Array, listed: Array, first: int) -> None:
    """Start fetching LANES listed rows, as one stretch if they lie close together."""
    width, line = rows.shape[1], 64 // rows.itemsize
    start, stop = row_at(listed, first) * width, (row_at(listed, first + LANES - 1) + 1) * width
    if 0 < stop - start <= LANES * max(line, width + width // 2):
        while start < stop:
            prefetch(rows, start)
            start += line
    else:
        for lane in range(LANES):
            start = row_at(listed, first + lane) * width
            prefetch(rows, start)
            prefetch(rows, start + width - 1)


@inlined
def _fill_panels(rows: Array, listed: Array, first: int, packed: NarrowCenters, panels: Panels) -> int:
    """Gather a batch. Returns a bit for each row that is left out, as its quads would end past the array."""
    last_start, left_out = rows.size - len(packed.frame) * QUAD, 0
    for slot in range(0, BATCH, LANES):
        numbers = (
            load(listed, first + slot, LANES)
            if len(listed)
            else load(LANE_NUMBERS, 0, LANES) + (first + slot)
        )
        store(panels.starts, slot, minimum(numbers * rows.shape[1], last_start))
        left_out |= lane_bits(numbers * rows.shape[1] > last_start) << slot
    for slot in range(0, BATCH if last_start >= 0 else 0, HALF):
        at = (slot & -LANES) * panels.values.shape[1] + (slot & HALF)
        norms = fill_half_panel(rows, panels.starts, slot, packed.frame, panels.values, at)
        store(panels.norms, slot, norms)
    return left_out


@inlined
def _rank(tile: tuple, numbers: Array, first: int, mask: int, best: Vec, second: Vec) -> tuple[Vec, Vec]:
    """The two least scores so far, as integers that end in the centre's number. None may be negative."""
    for place in range(0, HEIGHT, 2):
        left = reinterpret(tile[place], np.int32) & ~mask | numbers[np.uint64(first + place)]
        right = reinterpret(tile[place + 1], np.int32) & ~mask | numbers[np.uint64(first + place + 1)]
        winner = minimum(left, right)
        second = minimum(minimum(maximum(left, right), second), maximum(winner, best))
        best = minimum(winner, best)
    return best, second


@inlined
def _screen_floats(packed: NarrowCenters, panels: Panels, slot: int, own: int) -> tuple[Vec, Vec]:
    """Against the neighbours of centre `own`, or against all if that is negative."""
    norms, mask = load(panels.norms, slot, LANES), np.int32(packed.label_mask)
    # Rounding moves a squared distance D^2 by at most (d + 6) u (|x| + |c|)^2, and |c| <= |x| + D.
    error = np.float32(5 * (len(packed.origin) + 6) * ROUNDOFF)
    margin, grown = fma(norms, error, UNDERFLOW), np.float32(1) + error + error
    start, unmet = slot * panels.values.shape[1], splat(ABSENT, LANES)
    best = second = reinterpret(splat(ABSENT, LANES), np.int32)
    if own < 0:
        for number in range(len(packed.terms)):
            tile = distance_tile(panels.values, start, packed.terms, number, norms + margin)
            best, second = _rank(tile, packed.numbers, number * HEIGHT, mask, best, second)
    else:
        terms, numbers, beyond = (
            packed.nearby.terms[own],
            packed.nearby.numbers[own],
            packed.nearby.beyond[own],
        )
        tile, number = distance_tile(panels.values, start, terms, 0, norms + margin), 0
        to_own = sqrt(tile[0] * grown)
        best, second = _rank(tile, numbers, 0, mask, best, second)
        while number + 1 < len(terms) and beyond[number] < NEIGHBOURHOOD * lane_max(to_own):
            number += 1
            tile = distance_tile(panels.values, start, terms, number, norms + margin)
            best, second = _rank(tile, numbers, number * HEIGHT, mask, best, second)
        unmet = where(to_own < np.sqrt(TRUSTED), to_own * -GROW + beyond[number], 0)
    upper = reinterpret(best | mask, np.float32) * grown
    lower = (reinterpret(second & ~mask, np.float32) - margin - margin) * (np.float32(1) - error - error)
    slack = minimum(sqrt(maximum(lower, 0)), unmet) - sqrt(upper)
    return best & mask, where((norms < TRUSTED) & (upper < TRUSTED), slack, 0)


@inlined
def _screen_words(packed: NarrowCenters, panels: Panels, slot: int) -> tuple[Vec, Vec]:
    step, mask = packed.step[0], np.int32(packed.label_mask)
    start, stretch = slot * panels.values.shape[1], np.float32(1) / step
    squares = splat(np.int32(0), LANES)
    for line in range(packed.words.shape[1] - 1):
        low = fma(load(panels.values, start + 2 * line * LANES, LANES), stretch, ROUNDER)
        high = fma(load(panels.values, start + (2 * line + 1) * LANES, LANES), stretch, ROUNDER)
        words, squares = as_words(low, high, squares)
        store(panels.words, line * LANES, words)
    best = second = splat(np.int32(FARTHEST), LANES)
    for number in range(len(packed.words)):
        tile = distance_tile(panels.words, 0, packed.words, number, squares)
        best, second = _rank(tile, packed.numbers, number * HEIGHT, mask, best, second)
    # Distances on the grid are exact. Rounding to it moved row and centre by half a step in each column.
    gap = sqrt(convert(second & ~mask, np.float32)) - sqrt(convert(best | mask, np.float32))
    slack = (gap - np.float32(2 * np.sqrt(len(packed.origin)) + 0.1)) * step
    is_on_grid = load(panels.norms, slot, LANES) < (GRID_RADIUS * step) ** 2
    return best & mask, where(is_on_grid, slack, 0)


@kernel
def screen_rows(
    rows: Array,
    listed: Array,
    former: Array,
    start: int,
    count: int,
    packed: NarrowCenters,
    way: int,
    panels: Panels,
    labels: Array,
    slack: Array,
) -> None:
    """The apparently nearest centres of `count` listed rows from `start` on, in whole panels.

    A row's slack is positive only if its centre is certain. The way NEARBY needs `former` labels.
    """
    for first in range(0, count, BATCH):
        left_out = _fill_panels(rows, listed, start + first, packed, panels)
        for slot in range(0, min(BATCH, count - first), LANES):
            _prefetch_rows(rows, listed, start + first + AHEAD + slot)
            if way == ON_GRID:
                found = _screen_words(packed, panels, slot)
            else:
                found = _screen_floats(
                    packed, panels, slot, former[start + first + slot] if way == NEARBY else -1
                )
            store(labels, first + slot, found[0])
            store(slack, first + slot, found[1])
        for slot in range(min(BATCH, count - first) if left_out else 0):
            if left_out >> slot & 1:
                slack[first + slot] = 0
