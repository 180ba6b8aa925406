"""Nearest centres for rows of few columns: one bound a row, and rows in the lanes of the tile.

A row's *slack* is a lower bound on how much farther any other centre is than its own (Hamerly's two
bounds, as one number). While the centres' drift has not used it up, the row is not even read.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import nearest_two
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.lanes import SET_BITS, bit_count, gather, reinterpret
from hpcclust.kernels.narrow_tiles import QUAD, distance_tile, fill_half_panel, permute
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
    fma,
    lane_bits,
    load,
    lowest_bit,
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
SPARE = AHEAD + BATCH  # places after a list of doubtful rows
SPAN = 16 * BATCH  # doubtful rows that are screened before their results are put away
LANE_NUMBERS = np.arange(LANES, dtype=np.int32)


class NarrowCenters(NamedTuple):
    origin: Array  # in the rows' type
    scale: float
    frame: Array  # the two as `fill_half_panel` takes them
    terms: Array  # [tile, line, centre]: |c|^2 (ABSENT for padding), then -2 c
    numbers: Array  # 0, 1, 2, ... for each centre and its padding
    label_mask: int  # the low bits of a score, which are given up to hold the centre's number
    loss: Array  # per label: the slack that the last move of the centres may have cost; at least HALF long


class NarrowScratch(NamedTuple):
    panels: Array  # these three are for a batch
    starts: Array
    norms: Array
    labels: Array  # these two for a span
    slack: Array


@kernel
def pack_narrow(centers: Array, drift: Array, packed: NarrowCenters) -> None:
    n_centers, width = centers.shape
    farthest, largest, second = 0, np.float32(0), np.float32(0)
    for column in range(width):
        for lane in (column % QUAD, column % QUAD + QUAD):
            packed.frame[column // QUAD, 0, lane] = packed.scale
            packed.frame[column // QUAD, 1, lane] = -packed.origin[column] * packed.scale
    for center in range(n_centers):
        norm, (tile, place) = 0.0, divmod(center, HEIGHT)
        for column in range(width):
            value = screened(centers[center, column], packed.origin[column], packed.scale)
            packed.terms[tile, 1 + column, place] = -2 * value
            norm += value * value
        packed.terms[tile, 0, place] = norm
        if drift[center] > largest:
            farthest, largest, second = center, drift[center], largest
        elif drift[center] > second:
            second = drift[center]
    for center in range(n_centers):
        packed.loss[center] = (drift[center] + (second if center == farthest else largest)) * GROW


@inlined
def _keep(mask: Vec, values: Vec, kept: Array, count: int) -> int:
    """Append the values in the true ones of HALF lanes, and return the new count. Writes HALF places."""
    bits = lane_bits(mask)
    store(kept, count, permute(values, load(SET_BITS, bits * HALF, HALF)))
    return count + bit_count(bits)


@kernel
def loosen_narrow(labels: Array, slack: Array, loss: Array, doubtful: Array, former: Array) -> int:
    """Allow for the centres' drift, and list the rows whose label is now in doubt, with that label."""
    count, whole = 0, len(labels) & -HALF
    rows, first_losses = load(LANE_NUMBERS, 0, HALF), load(loss, 0, HALF)
    for row in range(0, whole, HALF):
        own = load(labels, row, HALF)
        lost = permute(first_losses, own) if len(loss) == HALF else gather(loss, labels, row, HALF)
        left = load(slack, row, HALF) * SHRINK - lost
        store(slack, row, left)
        _keep(left <= 0, own, former, count)
        count = _keep(left <= 0, rows, doubtful, count)
        rows += HALF
    for row in range(whole, len(labels)):
        doubtful[count], former[count] = row, labels[row]
        count += 1
    return count


@inlined
def _row_at(listed: Array, place: int) -> int:
    """An empty list stands for all rows."""
    return listed[np.uint64(place)] if len(listed) else place


@inlined
def _prefetch_rows(rows: Array, listed: Array, first: int) -> None:
    """Start fetching LANES listed rows, as one stretch if they lie close together."""
    width, line = rows.shape[1], 64 // rows.itemsize
    start, stop = _row_at(listed, first) * width, (_row_at(listed, first + LANES - 1) + 1) * width
    if stop - start <= LANES * max(line, width + width // 2):
        while start < stop:
            prefetch(rows, start)
            start += line
    else:
        for lane in range(LANES):
            start = listed[np.uint64(first + lane)] * width
            prefetch(rows, start)
            prefetch(rows, start + width - 1)


@inlined
def _fill_panels(
    rows: Array, listed: Array, first: int, packed: NarrowCenters, scratch: NarrowScratch
) -> int:
    """Gather a batch. Returns a bit for each row that is left out, as its quads would end past the array."""
    last_start, left_out = rows.size - len(packed.frame) * QUAD, 0
    for slot in range(0, BATCH, LANES):
        numbers = (
            load(listed, first + slot, LANES)
            if len(listed)
            else load(LANE_NUMBERS, 0, LANES) + (first + slot)
        )
        store(scratch.starts, slot, minimum(numbers * rows.shape[1], last_start))
        left_out |= lane_bits(numbers * rows.shape[1] > last_start) << slot
    for slot in range(0, BATCH if last_start >= 0 else 0, HALF):
        at = (slot & -LANES) * scratch.panels.shape[1] + (slot & HALF)
        norms = fill_half_panel(rows, scratch.starts, slot, packed.frame, scratch.panels, at)
        store(scratch.norms, slot, norms)
    return left_out


@inlined
def _screen_panel(packed: NarrowCenters, scratch: NarrowScratch, slot: int) -> tuple[Vec, Vec]:
    """Each lane's apparently nearest centre and its slack, which is positive only if that is certain."""
    terms, numbers, mask = packed.terms, packed.numbers, np.int32(packed.label_mask)
    norms = load(scratch.norms, slot, LANES)
    # Rounding moves a squared distance D^2 by at most (d + 6) u (|x| + |c|)^2, and |c| <= |x| + D.
    error = np.float32(5 * (len(packed.origin) + 6) * ROUNDOFF)
    margin = fma(norms, error, UNDERFLOW)
    # With the margin added no score is negative, so scores can be ranked as integers.
    best = second = reinterpret(splat(ABSENT, LANES), np.int32)
    for number in range(len(terms)):
        tile = distance_tile(scratch.panels, slot * scratch.panels.shape[1], terms, number, norms + margin)
        for place in range(0, HEIGHT, 2):
            center = number * HEIGHT + place
            left = reinterpret(tile[place], np.int32) & ~mask | numbers[np.uint64(center)]
            right = reinterpret(tile[place + 1], np.int32) & ~mask | numbers[np.uint64(center + 1)]
            winner = minimum(left, right)
            second = minimum(minimum(maximum(left, right), second), maximum(winner, best))
            best = minimum(winner, best)
    upper = reinterpret(best | mask, np.float32) * (np.float32(1) + error + error)
    lower = (reinterpret(second & ~mask, np.float32) - margin - margin) * (np.float32(1) - error - error)
    slack = sqrt(maximum(lower, 0)) - sqrt(upper)
    return best & mask, where((norms < TRUSTED) & (upper < TRUSTED), slack, 0)


@kernel
def label_narrow(
    rows: Array,
    centers: Array,
    packed: NarrowCenters,
    scratch: NarrowScratch,
    listed: Array,
    count: int,
    labels: Array,
    slack: Array,
) -> bool:
    """The labels and slack of `count` listed rows, padded to whole batches. False if any has no distance."""
    all_finite = True
    for first in range(0, count, BATCH):
        unsure = _fill_panels(rows, listed, first, packed, scratch)
        for slot in range(0, BATCH, LANES):
            _prefetch_rows(rows, listed, first + AHEAD + slot)
            lane_labels, lane_slack = _screen_panel(packed, scratch, slot)
            store(labels, first + slot, lane_labels)
            if len(slack):
                store(slack, first + slot, lane_slack)
            unsure |= (lane_bits(lane_slack > 0) ^ 0xFFFF) << slot
        while unsure and first + lowest_bit(unsure) < count:
            place = first + lowest_bit(unsure)
            unsure &= unsure - 1
            labels[place], best, second = nearest_two(rows, _row_at(listed, place), centers)
            all_finite &= best < np.inf
            if len(slack):
                lower = min(screened_length(second, packed.scale), np.float32(REACH))
                slack[place] = lower * SHRINK - screened_length(best, packed.scale) * GROW - UNDERFLOW
    return all_finite


@kernel
def settle_narrow(
    rows: Array,
    centers: Array,
    packed: NarrowCenters,
    scratch: NarrowScratch,
    doubtful: Array,
    former: Array,
    count: int,
    labels: Array,
    slack: Array,
) -> int:
    """Renew the labels and slack of the `count` rows that `loosen_narrow` listed.

    Returns how many changed label. They take over the start of both lists.
    """
    n_moved = 0
    for spare in range(count, count + SPARE):
        doubtful[spare] = doubtful[count - 1]
    for first in range(0, count, SPAN):
        size, n_earlier = min(SPAN, count - first), n_moved
        label_narrow(rows, centers, packed, scratch, doubtful[first:], size, scratch.labels, scratch.slack)
        for place in range(size):
            slack[np.uint32(doubtful[np.uint64(first + place)])] = scratch.slack[place]
        for place in range(0, size, HALF):
            before, after = load(former, first + place, HALF), load(scratch.labels, place, HALF)
            has_moved = (before != after) & (load(LANE_NUMBERS, 0, HALF) < size - place)
            _keep(has_moved, after, scratch.labels, n_moved - n_earlier)
            _keep(has_moved, before, former, n_moved)
            n_moved = _keep(has_moved, load(doubtful, first + place, HALF), doubtful, n_moved)
        for place in range(n_moved - n_earlier):
            labels[np.uint32(doubtful[np.uint64(n_earlier + place)])] = scratch.labels[place]
    return n_moved
