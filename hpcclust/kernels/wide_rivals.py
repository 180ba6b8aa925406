"""The last step of the wide kernel: measuring the centres whose scores leave them a chance."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import squared_distance
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.lanes import append_lanes, gather, minima
from hpcclust.kernels.screen import ABSENT, GROW
from hpcclust.kernels.simd import (
    lane_bits,
    lane_min,
    load,
    lowest_bit,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where,
)
from hpcclust.kernels.tiles import HALF, LANES
from hpcclust.kernels.wide_batch import (
    INFINITY,
    LOWER,
    MEASURED,
    NORM,
    RIVAL_LOWER,
    RIVAL_UPPER,
    SCORE_SLOTS,
    SLOTS,
    UPPER,
    Batch,
    WideCenters,
    bracket,
    measure,
)

LANE_NUMBERS = np.arange(LANES, dtype=np.int32)


@inlined
def _find_least(packed: WideCenters, batch: Batch, n_listed: int, lower: Array) -> None:
    """Note each met group's least score, the own centre apart, and clear its bound for the new one."""
    for place in range(n_listed):
        slot = np.uint32(batch.listed[place])
        label = np.uint32(batch.labels[slot])
        batch.scores[label // np.uint32(LANES), slot, label % np.uint32(LANES)] = ABSENT
    for group in range(len(batch.least)):
        for first in range(0, SLOTS, HALF):
            bound = load(lower, group * SLOTS + first, HALF)
            met = bound <= load(batch.numbers, UPPER + first, HALF)
            least = splat(INFINITY, HALF)
            if lane_bits(met):
                for center in range(group << packed.group_shift, (group + 1) << packed.group_shift, LANES):
                    least = minimum(minima(batch.scores, center * SCORE_SLOTS + first * LANES), least)
                store(lower, group * SLOTS + first, where(met, ABSENT, bound))
            store(batch.least, group * SLOTS + first, where(met, least, INFINITY))


@inlined
def _strike(packed: WideCenters, batch: Batch, slot: int, center: int) -> None:
    """Take a centre out of the slot's scores."""
    group = center >> packed.group_shift
    lowest = splat(ABSENT, LANES)
    for first in range(group << packed.group_shift, (group + 1) << packed.group_shift, LANES):
        start = first * SCORE_SLOTS + slot * LANES
        is_struck = load(LANE_NUMBERS, 0, LANES) == center - first
        scores = where(is_struck, ABSENT, load(batch.scores, start, LANES))
        store(batch.scores, start, scores)
        lowest = minimum(scores, lowest)
    batch.least[np.uint64(group), np.uint64(slot)] = lane_min(lowest)


@inlined
def _list_challenged(batch: Batch, open_parts: int) -> tuple[int, int]:
    """List the slots with a score below their upper bound, and note the group of their least as rival.

    `open_parts` has a bit for each half vector of slots that may hold one. Returns it renewed, and the count.
    """
    count, still_open = 0, 0
    while open_parts:
        part = lowest_bit(open_parts)
        open_parts &= open_parts - 1
        first = part * HALF
        lowest, groups = splat(ABSENT / np.float32(2), HALF), splat(np.int32(-1), HALF)
        for group in range(len(batch.least)):
            least = load(batch.least, group * SLOTS + first, HALF)
            groups = where(least < lowest, group, groups)
            lowest = minimum(least, lowest)
        store(batch.rivals, first, maximum(groups, 0))
        upper = load(batch.numbers, UPPER + first, HALF)
        challenged = (groups >= 0) & (
            lowest + load(batch.numbers, NORM + first, HALF) <= upper * upper * GROW
        )
        count = append_lanes(challenged, first, batch.listed, count)
        still_open |= np.int64(lane_bits(challenged) != 0) << part
    return still_open, count


@inlined
def _least_in_group(packed: WideCenters, batch: Batch, slot: int, group: int) -> int:
    score, first = batch.least[np.uint64(group), np.uint64(slot)], group << packed.group_shift
    while True:
        matches = lane_bits(load(batch.scores, first * SCORE_SLOTS + slot * LANES, LANES) == score)
        if matches:
            return first + lowest_bit(matches)
        first += LANES


@inlined
def _duel(
    rows: Array, start: int, centers: Array, packed: WideCenters, batch: Batch, slot: int, lower: Array
) -> bool:
    """Give the slot to its rival if that is nearer. The loser's distance lowers the bound of its group."""
    numbers, index = batch.numbers, np.uint64(slot)
    label, rival = batch.labels[index], batch.rivals[index]
    own_lower, own_upper = numbers[np.uint64(LOWER + slot)], numbers[np.uint64(UPPER + slot)]
    rival_lower, rival_upper = numbers[np.uint64(RIVAL_LOWER + slot)], numbers[np.uint64(RIVAL_UPPER + slot)]
    wins = rival_upper < own_lower
    if (rival_upper >= own_lower) & (rival_lower <= own_upper):
        other, own = packed.center_in[rival], packed.center_in[label]
        theirs = squared_distance(rows, start + slot, centers, other)
        ours = squared_distance(rows, start + slot, centers, own)
        wins = theirs < ours or (theirs == ours and other < own)
    # Picking by address, since a branch here would be mispredicted half the time.
    winner, loser = slot + wins * (RIVAL_LOWER - LOWER), slot + (1 - wins) * (RIVAL_LOWER - LOWER)
    swap = (label ^ rival) * wins
    place = np.uint64((rival ^ swap) >> packed.group_shift), index
    lower[place] = min(lower[place], numbers[np.uint64(LOWER + loser)])
    numbers[np.uint64(LOWER + slot)] = numbers[np.uint64(LOWER + winner)]
    numbers[np.uint64(UPPER + slot)] = numbers[np.uint64(UPPER + winner)]
    batch.labels[index] = label ^ swap
    return wins


@kernel
def settle_rivals(
    rows: Array, start: int, centers: Array, packed: WideCenters, batch: Batch, n_listed: int, lower: Array
) -> int:
    """Finish the listed slots and renew lower[group, slot]. Returns the rivals measured in vain."""
    numbers, listed, rivals = batch.numbers, batch.listed, batch.rivals
    _find_least(packed, batch, n_listed, lower)
    in_vain = 0
    open_parts, count = _list_challenged(batch, (1 << SLOTS // HALF) - 1)
    while count:
        for place in range(count):
            slot = np.uint32(listed[place])
            rivals[slot] = _least_in_group(packed, batch, np.int64(slot), np.int64(rivals[slot]))
        for place in range(count):
            slot = np.uint32(listed[place])
            measure(batch, np.int64(slot), packed, np.int64(rivals[slot]))
            _strike(packed, batch, np.int64(slot), np.int64(rivals[slot]))
        for first in range(0, SLOTS, HALF):
            if open_parts >> (first // HALF) & 1:
                squared = load(numbers, MEASURED + first, HALF)
                rival_lower, rival_upper = bracket(squared, gather(packed.blur, rivals, first, HALF), packed)
                store(numbers, RIVAL_LOWER + first, rival_lower)
                store(numbers, RIVAL_UPPER + first, rival_upper)
        for place in range(count):
            in_vain += not _duel(rows, start, centers, packed, batch, np.int64(listed[place]), lower)
        open_parts, count = _list_challenged(batch, open_parts)
    for group in range(len(batch.least)):
        for first in range(0, SLOTS, LANES):
            squared = load(batch.least, group * SLOTS + first, LANES) + load(numbers, NORM + first, LANES)
            place = group * SLOTS + first
            store(lower, place, minimum(sqrt(maximum(squared, 0)), load(lower, place, LANES)))
    return in_vain
