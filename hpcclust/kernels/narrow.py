"""Nearest centres for rows of few columns: one bound a row, and rows in the lanes of the tile.

A row's *slack* is a lower bound on how much farther any other centre is than its own (Hamerly's two
bounds, as one number). While the centres' drift has not used it up, the row is not even read.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import nearest_two
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.lanes import append_lanes, gather, reinterpret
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
    lane_bits,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
    where,
)
from hpcclust.kernels.tiles import HALF, HEIGHT, LANES, product_tile, transpose_into

SPARE = 4 * LANES  # readable places after a list of doubtful rows
STAGES = 4  # panels filled before any is screened, so that neither waits for the other


class NarrowCenters(NamedTuple):
    origin: Array  # in the rows' type, padded with zeros to whole strips
    scale: Array  # one element, in the rows' type
    terms: Array  # per centre: -2 c; padded to whole tiles
    norms: Array  # |c|^2; ABSENT for padding
    numbers: Array  # 0, 1, 2, ... for each row of terms
    label_mask: int  # the low bits of a score, which are given up to hold the centre's number
    loss: Array  # per label: the slack that the last move of the centres may have cost


class NarrowScratch(NamedTuple):
    strip: Array
    panels: Array
    norms: Array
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
        packed.norms[center] = norm
        if drift[center] > largest:
            farthest, largest, second = center, drift[center], largest
        elif drift[center] > second:
            second = drift[center]
    for center in range(n_centers):
        packed.loss[center] = (drift[center] + (second if center == farthest else largest)) * GROW


@kernel
def loosen_narrow(labels: Array, slack: Array, loss: Array, doubtful: Array) -> int:
    """Allow for the centres' drift, and list the rows whose label is now in doubt."""
    count, whole = 0, len(labels) & -HALF
    for row in range(0, whole, HALF):
        left = load(slack, row, HALF) * SHRINK - gather(loss, labels, row, HALF)
        store(slack, row, left)
        count = append_lanes(left <= 0, row, doubtful, count)
    for row in range(whole, len(labels)):
        doubtful[count] = row
        count += 1
    return count


@inlined
def _fill_panel(
    rows: Array, doubtful: Array, first: int, packed: NarrowCenters, scratch: NarrowScratch, stage: int
) -> None:
    """Gather LANES doubtful rows into a panel, and note their |x|^2."""
    width = rows.shape[1]
    strip, panels, scale = scratch.strip, scratch.panels, packed.scale[0]
    start = stage * panels.shape[1] * LANES
    norms = splat(np.float32(0), LANES)
    for column in range(0, width, HALF):
        origin = load(packed.origin, column, HALF)
        for lane in range(LANES):
            place = np.uint64(first + lane)
            prefetch(rows, doubtful[place + np.uint64(SPARE)] * width + column)
            values = load_first(rows, doubtful[place] * width + column, width - column, HALF)
            store(strip, lane * HALF, convert((values - origin) * scale, np.float32))
        transpose_into(panels, start + column * LANES, strip)
        for offset in range(HALF):
            values = load(panels, start + (column + offset) * LANES, LANES)
            norms = fma(values, values, norms)
    store(scratch.norms, stage * LANES, norms)


@inlined
def _screen_panel(packed: NarrowCenters, scratch: NarrowScratch, stage: int) -> tuple[Vec, Vec]:
    """Each lane's apparently nearest centre and its slack, which is positive only if that is certain."""
    terms, numbers, mask = packed.terms, packed.numbers, np.int32(packed.label_mask)
    norms = load(scratch.norms, stage * LANES, LANES)
    # Rounding moves a squared distance D^2 by at most (d + 6) u (|x| + |c|)^2, and |c| <= |x| + D.
    error = np.float32(5 * (terms.shape[1] + 6) * ROUNDOFF)
    margin = fma(norms, error, UNDERFLOW)
    # With the margin added no score is negative, so scores can be ranked as integers.
    best = second = reinterpret(splat(ABSENT, LANES), np.int32)
    start = stage * scratch.panels.shape[1] * LANES
    for first in range(0, terms.shape[0], HEIGHT):
        tile = product_tile(scratch.panels, start, terms, numbers, first, norms + margin)
        for place in range(0, HEIGHT, 2):
            one, other = np.uint64(first + place), np.uint64(first + place + 1)
            left = reinterpret(tile[place] + packed.norms[one], np.int32) & ~mask | numbers[one]
            right = reinterpret(tile[place + 1] + packed.norms[other], np.int32) & ~mask | numbers[other]
            winner = minimum(left, right)
            second = minimum(minimum(maximum(left, right), second), maximum(winner, best))
            best = minimum(winner, best)
    upper = reinterpret(best | mask, np.float32) * (np.float32(1) + error + error)
    lower = (reinterpret(second & ~mask, np.float32) - margin - margin) * (np.float32(1) - error - error)
    slack = sqrt(maximum(lower, 0)) - sqrt(upper)
    return best & mask, where((norms < TRUSTED) & (upper < TRUSTED), slack, 0)


@kernel
def settle_narrow(
    rows: Array,
    centers: Array,
    packed: NarrowCenters,
    scratch: NarrowScratch,
    doubtful: Array,
    count: int,
    labels: Array,
    slack: Array,
    former: Array,
) -> int:
    """Renew the labels and slack of the first `count` doubtful rows, after which 2 * SPARE places follow.

    Returns how many changed label. They take over the start of the list, beside their `former` labels.
    """
    scale, n_moved = packed.scale[0], np.uint64(0)
    # Repeating the last row fills the last panels and changes nothing.
    for spare in range(count, count + 2 * SPARE):
        doubtful[spare] = doubtful[count - 1]
    for start in range(0, count, STAGES * LANES):
        for stage in range(STAGES):
            _fill_panel(rows, doubtful, start + stage * LANES, packed, scratch, stage)
        unsure = 0
        for stage in range(STAGES):
            lane_labels, lane_slack = _screen_panel(packed, scratch, stage)
            store(scratch.labels, stage * LANES, lane_labels)
            store(scratch.slack, stage * LANES, lane_slack)
            unsure |= (lane_bits(lane_slack > 0) ^ 0xFFFF) << (stage * LANES)
        while unsure:
            lane = lowest_bit(unsure)
            unsure &= unsure - 1
            scratch.labels[lane], best, second = nearest_two(rows, doubtful[start + lane], centers)
            lower = min(screened_length(second, scale), np.float32(REACH))
            scratch.slack[lane] = lower * SHRINK - screened_length(best, scale) * GROW - UNDERFLOW
        for place in range(STAGES * LANES):
            row, label = np.uint32(doubtful[np.uint64(start + place)]), scratch.labels[place]
            before = labels[row]
            labels[row], slack[row] = label, scratch.slack[place]
            doubtful[n_moved], former[n_moved] = row, before
            n_moved += np.uint64(label != before)
    return np.int64(n_moved)
