"""Nearest centres where columns or centres are few: one bound a row, and rows in the lanes of the tile.

A row's *slack* is a lower bound on how much farther any other centre is than its own (Hamerly's two
bounds, as one number). While the centres' drift has not used it up, the row is not even read.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import nearest_two
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.lanes import SET_BITS, append_lanes, bit_count, gather
from hpcclust.kernels.narrow_panels import (
    AHEAD,
    BATCH,
    IN_FULL,
    LANE_NUMBERS,
    NEARBY,
    ON_GRID,
    NarrowCenters,
    Panels,
    row_at,
    screen_rows,
)
from hpcclust.kernels.narrow_tiles import permute
from hpcclust.kernels.neighbours import FILLER
from hpcclust.kernels.screen import GROW, REACH, SHRINK, UNDERFLOW, screened_length
from hpcclust.kernels.simd import Vec, lane_bits, load, store, where
from hpcclust.kernels.tiles import HALF, LANES

SPARE = AHEAD + BATCH  # places after a list of rows
SPAN = 16 * BATCH  # rows that are screened before their results are put away


class NarrowScratch(NamedTuple):
    panels: Panels
    labels: Array  # [attempt, place in the span]
    slack: Array
    unsure: Array  # [0]: places in the span, [1]: their rows
    credit: Array  # per way of screening: it is used while it has decided enough rows to keep this positive


@kernel
def measure_loss(drift: Array, loss: Array) -> None:
    """Per label, the slack that a move of the centres may have cost."""
    farthest, largest, second = 0, np.float32(0), np.float32(0)
    for center in range(len(drift)):
        if drift[center] > largest:
            farthest, largest, second = center, drift[center], largest
        elif drift[center] > second:
            second = drift[center]
    for center in range(len(drift)):
        loss[center] = (drift[center] + (second if center == farthest else largest)) * GROW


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
def _list_unsure(slack: Array, size: int, places: Array) -> int:
    count = np.intp(0)
    for first in range(0, size, HALF):
        is_sure = load(slack, first, HALF) > 0
        if lane_bits(is_sure) != 0xFF:
            numbers = where(is_sure, size, load(LANE_NUMBERS, 0, HALF) + first)
            count = append_lanes(numbers < size, first, places, count)
    return count


@kernel
def _label_span(
    rows: Array,
    listed: Array,
    former: Array,
    start: int,
    size: int,
    centers: Array,
    packed: NarrowCenters,
    scratch: NarrowScratch,
) -> bool:
    """Leave labels and slack in the first attempt's place. False if any row has no distance.

    `former` labels are given if the rows are grouped by them.
    """
    labels, slack, places, again = scratch.labels[0], scratch.slack[0], scratch.unsure[0], scratch.unsure[1]
    way = NEARBY if len(former) else ON_GRID if packed.step[0] else IN_FULL
    way = way if scratch.credit[way] > 0 else IN_FULL
    screen_rows(rows, listed, former, start, size, packed, way, scratch.panels, labels, slack)
    count = _list_unsure(slack, size, places)
    if way != IN_FULL:
        # A row that is screened twice costs about what so many others save.
        scratch.credit[way] += size - (5 if way == ON_GRID else 2) * count
    if way != IN_FULL and count:
        for place in range(count + SPARE):
            again[place] = row_at(listed, start + places[min(place, count - 1)])
        first, way = np.intp(0), np.intp(IN_FULL)  # as literals, they would have the screen compiled again
        labels_again, slack_again = scratch.labels[1], scratch.slack[1]
        screen_rows(rows, again, former, first, count, packed, way, scratch.panels, labels_again, slack_again)
        for place in range(count):
            labels[places[place]], slack[places[place]] = labels_again[place], slack_again[place]
    all_finite = True
    for place in places[:count]:
        if not slack[place] > 0:
            labels[place], best, second = nearest_two(rows, row_at(listed, start + place), centers)
            lower = min(screened_length(second, packed.scale), np.float32(REACH))
            slack[place] = lower * SHRINK - screened_length(best, packed.scale) * GROW - UNDERFLOW
            all_finite &= best < np.inf
    return all_finite


@kernel
def label_narrow(
    rows: Array, centers: Array, packed: NarrowCenters, scratch: NarrowScratch, labels: Array, slack: Array
) -> bool:
    """All rows' labels and, unless that is empty, slack, in whole panels. False if any has no distance."""
    all_finite = True
    for start in range(0, len(rows), SPAN):
        size = min(SPAN, len(rows) - start)
        all_finite &= _label_span(rows, labels[:0], labels[:0], start, size, centers, packed, scratch)
        for place in range(0, size, LANES):
            store(labels, start + place, load(scratch.labels, place, LANES))
            if len(slack):
                store(slack, start + place, load(scratch.slack, place, LANES))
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
    is_grouped: bool,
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
        _label_span(
            rows, doubtful, former if is_grouped else former[:0], first, size, centers, packed, scratch
        )
        for place in range(size):
            slack[np.uint32(doubtful[np.uint64(first + place)])] = scratch.slack[0, place]
        for place in range(0, size, HALF):
            before, after = load(former, first + place, HALF), load(scratch.labels, place, HALF)
            has_moved = (before != after) & (before != FILLER) & (load(LANE_NUMBERS, 0, HALF) < size - place)
            _keep(has_moved, after, scratch.labels, n_moved - n_earlier)
            _keep(has_moved, before, former, n_moved)
            n_moved = _keep(has_moved, load(doubtful, first + place, HALF), doubtful, n_moved)
        for place in range(n_moved - n_earlier):
            labels[np.uint32(doubtful[np.uint64(n_earlier + place)])] = scratch.labels[0, place]
    return n_moved
