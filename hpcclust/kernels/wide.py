"""Nearest centres for rows of many columns: int16 products, and centres in the lanes of the tile.

Centres sit in *seats*, LANES to a panel, and one or more panels form a group. A row keeps an upper
bound on the distance to its own centre and a lower bound for the others in each group (as in Yinyang
k-means), and meets only the groups whose bound does not rule them out. Rows and centres are scaled to
length QUANTUM and rounded, so products are exact integers and the rounding error has a simple bound.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import nearest_two, squared_distance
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
    convert,
    fma,
    lane_bits,
    lane_min,
    lane_sum,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    rounded,
    splat,
    sqrt,
    store,
    where,
)
from hpcclust.kernels.tiles import HALF, HEIGHT, LANES, product_tile

QUANTUM = 32000.0
SHORTEST = np.float32(2.0**-36)  # shorter vectors are scaled as if they had this length
INFINITY = np.float32(np.inf)


class WideCenters(NamedTuple):
    origin: Array  # in the rows' type, padded with zeros to whole vectors
    scale: Array  # one element, in the rows' type
    seat_of: Array  # per centre
    center_in: Array  # per seat
    halves: Array  # int16 [panel, column pair, lane, 2]
    words: Array  # the same memory as int32
    lengths: Array  # per seat
    norms: Array  # per seat: squared length; ABSENT if the seat is empty
    drift: Array  # per centre
    group_drift: Array  # per group, padded to whole half vectors
    group_seats: int
    n_groups: int


class WideScratch(NamedTuple):
    """A batch of doubtful rows, each in a *slot*."""

    rows: Array  # per slot: its row in the block
    values: Array  # one row in screening units
    halves: Array  # int16 [slot, column]
    words: Array  # the same memory as int32
    lengths: Array
    norms: Array
    queues: Array  # [group, place]: the slots waiting to meet a group
    queued: Array
    scores: Array  # [panel, slot, lane]: lower bounds on squared distances
    least: Array  # [slot, group]: the least score, or infinity if the group was not met


@kernel
def pack_wide(centers: Array, packed: WideCenters) -> None:
    n_centers, width = centers.shape
    origin, scale, halves = packed.origin, packed.scale[0], packed.halves
    for group in range(packed.n_groups):
        packed.group_drift[group] = 0
    for center in range(n_centers):
        seat = packed.seat_of[center]
        group = seat // packed.group_seats
        packed.group_drift[group] = max(packed.group_drift[group], packed.drift[center])
        norm = 0.0
        for column in range(width):
            value = screened(centers[center, column], origin[column], scale)
            norm += value * value
        length = max(np.float32(np.sqrt(norm)), SHORTEST)
        packed.lengths[seat], packed.norms[seat] = length, norm
        stretch = QUANTUM / length
        for column in range(width):
            value = screened(centers[center, column], origin[column], scale)
            halves[seat >> 4, column >> 1, seat & 15, column & 1] = np.rint(value * stretch)


@inlined
def _errors(width: int) -> tuple[np.float32, np.float32]:
    """A squared distance is off by at most the first times |x||c|, plus the second times |x|^2 + |c|^2."""
    return np.float32(2.1 * np.sqrt(width) / QUANTUM), np.float32((width / 8 + 32) * ROUNDOFF)


@inlined
def _quantize(rows: Array, row: int, slot: int, packed: WideCenters, scratch: WideScratch) -> bool:
    """Put a row into a slot. False if it is too far out to be screened."""
    width = rows.shape[1]
    origin, scale, values = packed.origin, packed.scale[0], scratch.values
    squares = splat(np.float32(0), LANES)
    for column in range(0, width, LANES):
        prefetch(rows, (row + 2) * width + column)
        prefetch(rows, (row + 2) * width + column + HALF)
        raw = load_first(rows, row * width + column, width - column, LANES)
        part = convert((raw - load(origin, column, LANES)) * scale, np.float32)
        store(values, column, part)
        squares = fma(part, part, squares)
    norm = lane_sum(squares)
    if not norm < TRUSTED:
        return False
    length = max(np.sqrt(norm), SHORTEST)
    scratch.rows[slot], scratch.lengths[slot], scratch.norms[slot] = row, length, norm
    stretch = np.float32(QUANTUM) / length
    start = slot * scratch.halves.shape[1]
    for column in range(0, width, LANES):
        whole = convert(rounded(load(values, column, LANES) * stretch), np.int32)
        store(scratch.halves, start + column, convert(whole, np.int16))
    for group in range(0, scratch.least.shape[1], HALF):
        store(scratch.least, slot * scratch.least.shape[1] + group, splat(INFINITY, HALF))
    return True


@inlined
def _enqueue(scratch: WideScratch, group: int, slot: int) -> None:
    line = np.uint64(group)
    scratch.queues[line, np.uint32(scratch.queued[line])] = slot
    scratch.queued[line] += 1


@inlined
def _score_start(scratch: WideScratch, seat: int, slot: int) -> int:
    return ((seat >> 4) * scratch.scores.shape[1] + slot) * LANES


@kernel
def _meet_groups(packed: WideCenters, scratch: WideScratch, width: int) -> None:
    """Score every queued slot against its group, and empty the queues."""
    product_error, norm_error = _errors(width)
    per_product, kept = np.float32(-2 / QUANTUM**2), np.float32(1) - norm_error
    queues, words, least = scratch.queues, scratch.words, scratch.least
    for group in range(packed.n_groups):
        count = scratch.queued[group]
        if count == 0:
            continue
        scratch.queued[group] = 0
        # Repeating the last slot fills the last tile and changes nothing.
        for spare in range(HEIGHT):
            queues[group, count + spare] = queues[group, count - 1]
        line = group * queues.shape[1]
        for seat in range(group * packed.group_seats, (group + 1) * packed.group_seats, LANES):
            for first in range(0, count, HEIGHT):
                tile = product_tile(packed.words, seat * words.shape[1], words, queues, line + first)
                lengths = load(packed.lengths, seat, LANES)
                norms = fma(load(packed.norms, seat, LANES), kept, -UNDERFLOW)
                for place in range(HEIGHT):
                    slot = np.uint32(queues[group, np.uint64(first + place)])
                    cosine_term = fma(convert(tile[place], np.float32), per_product, -product_error)
                    score = fma(cosine_term * scratch.lengths[slot], lengths, norms)
                    score += scratch.norms[slot] * kept
                    store(scratch.scores, _score_start(scratch, seat, slot), score)
                    least[slot, group] = min(least[slot, group], lane_min(score))


@inlined
def _ceiling(packed: WideCenters, scratch: WideScratch, seat: int, slot: int, width: int) -> np.float32:
    """An upper bound on the squared distance between a slot and a seat that it has met."""
    product_error, norm_error = _errors(width)
    error = product_error * scratch.lengths[slot] * packed.lengths[seat]
    error += norm_error * (scratch.norms[slot] + packed.norms[seat]) + UNDERFLOW
    ceiling = scratch.scores[seat >> 4, slot, seat & 15] + error + error
    return ceiling if ceiling < TRUSTED else INFINITY


@inlined
def _best_seat(packed: WideCenters, scratch: WideScratch, slot: int) -> int:
    """A seat with the slot's least score."""
    least, padded = scratch.least, scratch.least.shape[1]
    lowest = splat(INFINITY, HALF)
    for group in range(0, padded, HALF):
        lowest = minimum(load(least, slot * padded + group, HALF), lowest)
    score = lane_min(lowest)
    seat = 0
    for group in range(0, padded, HALF):
        matches = lane_bits(load(least, slot * padded + group, HALF) == score)
        seat = (group + lowest_bit(matches)) * packed.group_seats if matches else seat
    while True:
        matches = lane_bits(load(scratch.scores, _score_start(scratch, seat, slot), LANES) == score)
        if matches:
            return seat + lowest_bit(matches)
        seat += LANES


@inlined
def _set_score(packed: WideCenters, scratch: WideScratch, seat: int, slot: int, score: np.float32) -> None:
    """Replace one score, and renew its group's least."""
    scratch.scores[seat >> 4, slot, seat & 15] = score
    group = np.uint32(seat) // np.uint32(packed.group_seats)
    lowest = splat(ABSENT, LANES)
    for first in range(group * packed.group_seats, (group + 1) * packed.group_seats, LANES):
        lowest = minimum(load(scratch.scores, _score_start(scratch, first, slot), LANES), lowest)
    scratch.least[slot, group] = lane_min(lowest)


@kernel
def _settle_exactly(
    rows: Array, centers: Array, packed: WideCenters, scratch: WideScratch, slot: int, ceiling: np.float32
) -> tuple[int, np.float32]:
    """The nearest of the centres that score at most `ceiling`, and a bound on its distance."""
    scale = packed.scale[0]
    ceiling = min(ceiling, ABSENT / np.float32(2))
    label, best = len(centers), np.inf
    for group in range(packed.n_groups):
        if scratch.least[slot, group] > ceiling:
            continue
        for seat in range(group * packed.group_seats, (group + 1) * packed.group_seats):
            if scratch.scores[seat >> 4, slot, seat & 15] > ceiling:
                continue
            center = packed.center_in[seat]
            distance = squared_distance(rows, scratch.rows[slot], centers, center)
            length = min(screened_length(distance, scale), np.float32(REACH)) * SHRINK
            _set_score(packed, scratch, seat, slot, length * length - UNDERFLOW)
            if distance < best or (distance == best and center < label):
                label, best = center, distance
    _set_score(packed, scratch, packed.seat_of[label], slot, ABSENT)
    return label, screened_length(best, scale) + SHORTEST


@inlined
def _decide(
    rows: Array, centers: Array, packed: WideCenters, scratch: WideScratch, slot: int, bounds: Array
) -> int:
    """The label of a slot that has met all groups in doubt. Renews the row's bounds."""
    row, least, padded = scratch.rows[slot], scratch.least, scratch.least.shape[1]
    seat = _best_seat(packed, scratch, slot)
    score = scratch.scores[seat >> 4, slot, seat & 15]
    ceiling = _ceiling(packed, scratch, seat, slot, rows.shape[1])
    _set_score(packed, scratch, seat, slot, ABSENT)
    rivals = 0
    for group in range(0, padded, HALF):
        rivals |= lane_bits(load(least, slot * padded + group, HALF) <= ceiling)
    label, upper = packed.center_in[seat], np.sqrt(ceiling)
    if rivals:
        _set_score(packed, scratch, seat, slot, score)
        label, upper = _settle_exactly(rows, centers, packed, scratch, slot, ceiling)
    for group in range(0, padded, HALF):
        found = load(least, slot * padded + group, HALF)
        place = row * (padded + 1) + group
        store(bounds, place, where(found < INFINITY, sqrt(maximum(found, 0)), load(bounds, place, HALF)))
    bounds[row, padded] = upper
    return label


@inlined
def _loosen(packed: WideCenters, bounds: Array, row: int, label: int) -> bool:
    """Allow for the centres' drift in a row's bounds. True if its label is now in doubt."""
    padded = bounds.shape[1] - 1
    if label < 0:
        for group in range(padded):
            bounds[row, group] = 0 if group < packed.n_groups else INFINITY
        return True
    upper = (bounds[row, padded] + packed.drift[label]) * GROW
    bounds[row, padded] = upper
    doubts = 0
    for group in range(0, padded, HALF):
        place = row * (padded + 1) + group
        lower = maximum(load(bounds, place, HALF) * SHRINK - load(packed.group_drift, group, HALF), 0)
        store(bounds, place, lower)
        doubts |= lane_bits(lower <= upper)
    return doubts != 0


@kernel
def assign_wide(
    rows: Array,
    centers: Array,
    packed: WideCenters,
    scratch: WideScratch,
    labels: Array,
    bounds: Array,
    moved: Array,
    moved_from: Array,
) -> int:
    """As `assign_narrow`. A row of `bounds` holds the lower bounds of the groups, then the upper bound."""
    n_rows, width = rows.shape
    padded = bounds.shape[1] - 1
    n_moved = row = 0
    while row < n_rows:
        n_slots = 0
        while row < n_rows and n_slots < len(scratch.rows):
            former = labels[row]
            if not _loosen(packed, bounds, row, former):
                pass
            elif _quantize(rows, row, n_slots, packed, scratch):
                _enqueue(scratch, packed.seat_of[max(former, 0)] // packed.group_seats, n_slots)
                n_slots += 1
            else:
                labels[row] = nearest_two(rows, row, centers)[0]
                bounds[row, padded] = INFINITY
                moved[n_moved], moved_from[n_moved] = row, former
                n_moved += labels[row] != former
            row += 1
        # A row's own group comes first, because a tight upper bound rules out more of the others.
        _meet_groups(packed, scratch, width)
        for slot in range(n_slots):
            index = scratch.rows[slot]
            seat = packed.seat_of[max(labels[index], 0)]
            upper = min(np.sqrt(_ceiling(packed, scratch, seat, slot, width)) * GROW, ABSENT)
            for first in range(0, padded, HALF):
                in_doubt = load(bounds, index * (padded + 1) + first, HALF) <= upper
                groups = lane_bits(in_doubt & (load(scratch.least, slot * padded + first, HALF) == INFINITY))
                while groups:
                    _enqueue(scratch, first + lowest_bit(groups), slot)
                    groups &= groups - 1
        _meet_groups(packed, scratch, width)
        for slot in range(n_slots):
            index = scratch.rows[slot]
            former = labels[index]
            labels[index] = _decide(rows, centers, packed, scratch, slot, bounds)
            moved[n_moved], moved_from[n_moved] = index, former
            n_moved += labels[index] != former
    return n_moved
