"""Nearest centres for rows of few columns: one bound a row, and rows in the lanes of the tile.

A row's *slack* is a lower bound on how much farther any other centre is than its own (Hamerly's two
bounds, as one number). While the centres' drift has not used it up, the row is not even read.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import nearest_two
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.screen import (
    ABSENT,
    GROW,
    REACH,
    ROUNDOFF,
    SHRINK,
    TRUSTED,
    UNDERFLOW,
    screened,
    screened_length,
)
from hpcclust.kernels.simd import (
    Vec,
    convert,
    fma,
    load,
    load_first,
    maximum,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
    where,
)
from hpcclust.kernels.tiles import HALF, HEIGHT, LANES, product_tile, transpose_into

BATCH = 1024  # rows screened between two visits to the bounds


class NarrowCenters(NamedTuple):
    origin: Array  # in the rows' type, padded with zeros to whole strips
    scale: Array  # one element, in the rows' type
    terms: Array  # per centre: -2 c, then |c|^2; padded to whole tiles
    numbers: Array  # 0, 1, 2, ... for each row of terms
    loss: Array  # per label: the slack that the last move of the centres may have cost


class NarrowScratch(NamedTuple):
    strip: Array
    panel: Array
    labels: Array
    slack: Array


@kernel
def pack_narrow(centers: Array, drift: Array, packed: NarrowCenters) -> None:
    n_centers, width = centers.shape
    farthest, largest, second = 0, np.float32(0), np.float32(0)
    for center in range(n_centers):
        norm = 0.0
        for column in range(width):
            value = screened(centers[center, column], packed.origin[column], packed.scale[0])
            packed.terms[center, column] = -2 * value
            norm += value * value
        packed.terms[center, width] = norm
        if drift[center] > largest:
            farthest, largest, second = center, drift[center], largest
        elif drift[center] > second:
            second = drift[center]
    for center in range(n_centers):
        packed.loss[center] = (drift[center] + (second if center == farthest else largest)) * GROW
    for center in range(n_centers, packed.terms.shape[0]):
        packed.terms[center, width] = ABSENT


@inlined
def _fill_panel(
    rows: Array, doubtful: Array, first: int, packed: NarrowCenters, scratch: NarrowScratch
) -> Vec:
    """Gather LANES doubtful rows into the panel, followed by a column of ones. Returns their |x|^2."""
    width = rows.shape[1]
    strip, panel, scale = scratch.strip, scratch.panel, packed.scale[0]
    for column in range(0, width, HALF):
        origin = load(packed.origin, column, HALF)
        for lane in range(LANES):
            prefetch(rows, doubtful[first + lane + 2 * LANES] * width + column)
            values = load_first(rows, doubtful[first + lane] * width + column, width - column, HALF)
            store(strip, lane * HALF, convert((values - origin) * scale, np.float32))
        transpose_into(panel, column * LANES, strip)
    store(panel, width * LANES, splat(np.float32(1), LANES))
    norms = splat(np.float32(0), LANES)
    for column in range(width):
        values = load(panel, column * LANES, LANES)
        norms = fma(values, values, norms)
    return norms


@inlined
def _screen_panel(panel: Array, norms: Vec, packed: NarrowCenters) -> tuple[Vec, Vec]:
    """Each lane's apparently nearest centre and its slack, which is positive only if that is certain."""
    terms, numbers = packed.terms, packed.numbers
    best = second = splat(ABSENT, LANES)
    labels = splat(np.int32(0), LANES)
    for first in range(0, terms.shape[0], HEIGHT):
        tile = product_tile(panel, 0, terms, numbers, first)
        for place in range(HEIGHT):
            score = tile[place]
            labels = where(score < best, numbers[first + place], labels)
            second = minimum(maximum(score, best), second)
            best = minimum(score, best)
    # Rounding moves a squared distance D^2 by at most (d + 6) u (|x| + |c|)^2, and |c| <= |x| + D.
    error = np.float32(5 * (terms.shape[1] + 6) * ROUNDOFF)
    margin = fma(norms, error, UNDERFLOW)
    upper = (best + norms + margin) * (1 + 2 * error)
    lower = (second + norms - margin) * (1 - 2 * error)
    slack = sqrt(maximum(lower, 0)) - sqrt(upper)
    return labels, where((norms < TRUSTED) & (upper < TRUSTED), slack, 0)


@kernel
def assign_narrow(
    rows: Array,
    centers: Array,
    packed: NarrowCenters,
    scratch: NarrowScratch,
    labels: Array,
    slack: Array,
    moved: Array,
    moved_from: Array,
) -> int:
    """Bring `labels` and `slack` up to date. New rows have label -1 and slack 0.

    Lists the rows that changed label, and their former labels, and returns their number. `moved` needs
    3 * LANES spare places.
    """
    # The list of doubtful rows is overwritten from its start by the shorter list of moved ones.
    doubtful, loss = moved, packed.loss
    n_doubtful = np.uint64(0)
    for row in range(rows.shape[0]):
        left = slack[row] * SHRINK - loss[np.uint32(max(labels[row], 0))]
        slack[row] = left
        doubtful[n_doubtful] = row
        n_doubtful += np.uint64(not left > 0)
    count = np.int64(n_doubtful)
    for spare in range(3 * LANES):
        doubtful[count + spare] = 0

    found_labels, found_slack, scale = scratch.labels, scratch.slack, packed.scale[0]
    n_moved = np.uint64(0)
    for start in range(0, count, BATCH):
        size = min(BATCH, count - start)
        for first in range(0, size, LANES):
            norms = _fill_panel(rows, doubtful, start + first, packed, scratch)
            lane_labels, lane_slack = _screen_panel(scratch.panel, norms, packed)
            store(found_labels, first, lane_labels)
            store(found_slack, first, lane_slack)
        for place in range(size):
            index = np.uint32(doubtful[np.uint64(start + place)])
            label, gap = found_labels[place], found_slack[place]
            if not gap > 0:
                label, best, second = nearest_two(rows, index, centers)
                lower = min(screened_length(second, scale), np.float32(REACH))
                gap = lower * SHRINK - screened_length(best, scale) * GROW - UNDERFLOW
            former = labels[index]
            labels[index], slack[index] = label, gap
            moved[n_moved], moved_from[n_moved] = index, former
            n_moved += np.uint64(label != former)
    return np.int64(n_moved)
