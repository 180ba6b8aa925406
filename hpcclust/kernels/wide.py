"""Nearest centres for rows of many columns: integer products, and centres in the lanes of the tile.

One or more panels of centres form a group. A row keeps an upper bound on the distance to its own centre
and a lower bound for the others in each group (as in Yinyang k-means), and meets only the groups that
these do not rule out. A meeting gives *scores*, lower bounds on squared distances. The few centres
whose score leaves them a chance are measured in float32, and in float64 if that cannot tell them apart.
"""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import nearest_two
from hpcclust.kernels.integer_tiles import STRIDE, integer_tile
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.lanes import append_lanes, gather
from hpcclust.kernels.quantize import SAFETY, Codebook, encode, gauge, norm_share
from hpcclust.kernels.screen import ABSENT, GROW, SHRINK, TRUSTED
from hpcclust.kernels.simd import (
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
from hpcclust.kernels.tiles import HALF, HEIGHT, LANES
from hpcclust.kernels.wide_batch import (
    DOUBT,
    KEPT_ERROR,
    KEPT_NORM,
    KEPT_STEP,
    KEPT_UPPER,
    LOWER,
    LOWEST,
    MEASURED,
    NORM,
    PRODUCT,
    SCORE_SLOTS,
    SLOTS,
    UPPER,
    Batch,
    WideCenters,
    bracket,
    measure,
)
from hpcclust.kernels.wide_rivals import settle_rivals

SIT_OUT = np.float32(-1)  # an upper bound below every lower bound


@inlined
def _list_doubtful(batch: Batch) -> int:
    count = 0
    for first in range(0, SLOTS, HALF):
        in_doubt = load(batch.numbers, LOWEST + first, HALF) <= load(batch.numbers, UPPER + first, HALF)
        count = append_lanes(in_doubt, first, batch.listed, count)
    return count


@inlined
def _loosen(packed: WideCenters, batch: Batch, size: int, bounds: Array) -> None:
    """Allow for the centres' drift in bounds[line, slot]."""
    n_groups = len(batch.least)
    for first in range(0, SLOTS, LANES):
        upper = load(bounds, (n_groups + KEPT_UPPER) * SLOTS + first, LANES) + gather(
            packed.drift, batch.labels, first, LANES
        )
        store(batch.numbers, UPPER + first, upper * GROW)
        lowest = splat(ABSENT, LANES)
        for group in range(n_groups):
            lower = maximum(
                load(bounds, group * SLOTS + first, LANES) * SHRINK - packed.group_drift[group], 0
            )
            store(bounds, group * SLOTS + first, lower)
            lowest = minimum(lower, lowest)
        store(batch.numbers, LOWEST + first, lowest)
        if packed.origin_moved[0]:
            store(bounds, (n_groups + KEPT_STEP) * SLOTS + first, splat(np.float32(0), LANES))
    for slot in range(size, SLOTS):
        batch.numbers[UPPER + slot] = SIT_OUT


@inlined
def _tighten(rows: Array, start: int, packed: WideCenters, batch: Batch, count: int) -> None:
    """Bring the listed rows to screening units, and measure how far their own centres are."""
    width, padded, scale = rows.shape[1], packed.points.shape[1], packed.scale[0]
    lead = 1 + 4096 // (width * rows.itemsize)  # rows; enough to cover the wait for memory
    for place in range(count):
        slot = np.int64(batch.listed[place])
        later = np.uint32(batch.listed[min(place + lead, count - 1)])
        here, ahead, own = (start + slot) * width, (start + later) * width, batch.labels[later] * padded
        for column in range(0, width & -LANES, LANES):
            prefetch(rows, ahead + column)
            prefetch(rows, ahead + column + HALF)  # the second cache line of float64
            prefetch(packed.points, own + column)
            part = (load(rows, here + column, LANES) - load(packed.origin, column, LANES)) * scale
            store(batch.values, slot * padded + column, convert(part, np.float32))
        if width < padded:
            column = padded - LANES
            part = load_first(rows, here + column, width - column, LANES) - load(packed.origin, column, LANES)
            store(batch.values, slot * padded + column, convert(part * scale, np.float32))
        measure(batch, slot, packed, np.int64(batch.labels[np.uint64(slot)]))
    for first in range(0, SLOTS, HALF):
        squared = load(batch.numbers, MEASURED + first, HALF)
        lower, upper = bracket(squared, gather(packed.blur, batch.labels, first, HALF), packed)
        loose = load(batch.numbers, UPPER + first, HALF)
        store(batch.numbers, LOWER + first, lower)
        store(
            batch.numbers,
            UPPER + first,
            where(load(batch.numbers, LOWEST + first, HALF) <= loose, upper, loose),
        )


@kernel
def _encode_rows(
    rows: Array,
    start: int,
    centers: Array,
    packed: WideCenters,
    book: Codebook,
    batch: Batch,
    count: int,
    bounds: Array,
) -> None:
    """Encode the listed rows, and work out the numbers that turn their products into scores."""
    numbers, n_groups = batch.numbers, len(batch.least)
    kept_norms, kept_steps = bounds[n_groups + KEPT_NORM], bounds[n_groups + KEPT_STEP]
    kept_errors, sign = bounds[n_groups + KEPT_ERROR], np.float32(1 if book.in_bytes else -1)
    n_new = 0
    for place in range(count):
        slot = np.uint32(batch.listed[place])
        if kept_steps[slot] * sign > 0:
            encode(
                batch.values,
                np.int64(slot),
                kept_steps[slot] * sign,
                book.in_bytes,
                batch.codes,
                np.int64(slot),
            )
        else:
            batch.queue[n_new] = slot
            n_new += 1
    for place in range(n_new):
        slot = np.uint32(batch.queue[place])
        kept_norms[slot], squared_step = gauge(batch.values, np.int64(slot), book.row_limits)
        kept_steps[slot] = np.sqrt(squared_step) * sign
    for place in range(n_new):
        slot = np.uint32(batch.queue[place])
        kept_errors[slot] = encode(
            batch.values, np.int64(slot), kept_steps[slot] * sign, book.in_bytes, batch.codes, np.int64(slot)
        )
        if not kept_norms[slot] < TRUSTED:  # too far out to be screened, now or in the next pass
            batch.labels[slot] = packed.seat_of[nearest_two(rows, start + slot, centers)[0]]
            for group in range(n_groups):
                bounds[group, slot] = 0
            kept_norms[slot], kept_steps[slot], numbers[UPPER + slot] = 0, 0, SIT_OUT
    for first in range(0, SLOTS, LANES):
        norms, steps = load(kept_norms, first, LANES), load(kept_steps, first, LANES) * sign
        errors = sqrt(load(kept_errors, first, LANES)) * steps * SAFETY
        # x . c is within step_c * doubt of step_c * step_x * (the product of the codes).
        doubts = (sqrt(norms) + errors) * book.worst[0] + errors * book.worst[1]
        store(numbers, PRODUCT + first, steps * -2)
        store(numbers, DOUBT + first, doubts * -2)
        store(numbers, NORM + first, norms * norm_share(batch.values.shape[1]))


@kernel
def _meet_groups(packed: WideCenters, book: Codebook, batch: Batch, lower: Array, coming: Array) -> int:
    """Score each slot against the groups that it cannot rule out. Returns the number of meetings.

    The `coming` rows, and the bounds after `lower`, are prefetched on the way.
    """
    queue, words, numbers = batch.queue, batch.codes.words, batch.numbers
    n_meetings, fetched = 0, np.int64(coming.ctypes.data)
    n_tiles = (batch.tally[2] << packed.group_shift) // (LANES * HEIGHT) + 1  # going by the last batch
    n_turns = words.shape[1] // STRIDE
    pace = min(-(-coming.size * coming.itemsize // (n_tiles * n_turns)), 64)
    for group in range(len(batch.least)):
        count = 0
        for first in range(0, SLOTS, HALF):
            meets = load(lower, group * SLOTS + first, HALF) <= load(numbers, UPPER + first, HALF)
            count = append_lanes(meets, first, queue, count)
        for first in range(0, SLOTS, LANES):
            prefetch(lower, lower.size + group * SLOTS + first)
        n_meetings += count
        # Repeating the last slot fills the last tile and changes nothing.
        store(queue, count, splat(queue[max(count - 1, 0)], HALF))
        for center in range(group << packed.group_shift, (group + 1) << packed.group_shift, LANES):
            for first in range(0, count, HEIGHT):
                tile = integer_tile(
                    book.in_bytes,
                    book.words,
                    book.offsets,
                    center // LANES,
                    words,
                    queue,
                    first,
                    (fetched, pace),
                )
                fetched += pace * n_turns
                steps, norms = load(book.steps, center, LANES), load(book.norms, center, LANES)
                for place in range(HEIGHT):
                    slot = np.uint32(queue[np.uint64(first + place)])
                    products = convert(tile[place], np.float32)
                    scaled = fma(
                        products, numbers[np.uint64(PRODUCT + slot)], numbers[np.uint64(DOUBT + slot)]
                    )
                    store(batch.scores, center * SCORE_SLOTS + slot * LANES, fma(scaled, steps, norms))
    return n_meetings


@kernel
def assign_wide(
    rows: Array,
    start: int,
    centers: Array,
    packed: WideCenters,
    book: Codebook,
    batch: Batch,
    labels: Array,
    bounds: Array,
    moved: Array,
    former: Array,
) -> tuple[int, int]:
    """Renew labels and bounds[batch] from row `start` on, listing the rows that change label.

    Returns their number, and the row at which it stopped. That is before the end only if bytes prove so
    coarse for this data that int16 would be faster.
    """
    width = packed.points.shape[1]
    # In cycles, roughly: what bytes save in a meeting, and what a needless rival costs.
    saving, waste = (width << packed.group_shift) // 48, width // 4 + 50
    balance, n_moved = SLOTS * waste, 0
    while start < len(rows) and (balance >= 0 or not book.in_bytes):
        size, own_bounds = min(SLOTS, len(rows) - start), bounds[start // SLOTS]
        for slot in range(size):
            batch.labels[slot] = packed.seat_of[np.uint32(labels[np.uint64(start + slot)])]
        _loosen(packed, batch, size, own_bounds)
        count = _list_doubtful(batch)
        if count:
            _tighten(rows, start, packed, batch, count)
            count = _list_doubtful(batch)
        if count:
            _encode_rows(rows, start, centers, packed, book, batch, count, own_bounds)
            coming = rows[start + size : start + size + SLOTS * (2 * count > SLOTS)]
            n_meetings = _meet_groups(packed, book, batch, own_bounds, coming)
            batch.tally[0] += n_meetings
            batch.tally[2] = n_meetings
            balance += saving * n_meetings
            balance -= waste * settle_rivals(rows, start, centers, packed, batch, count, own_bounds)
            for slot in range(size):
                row, label = np.uint64(start + slot), packed.center_in[np.uint32(batch.labels[slot])]
                moved[np.uint64(n_moved)], former[np.uint64(n_moved)] = row, labels[row]
                n_moved += label != labels[row]
                labels[row] = label
        for first in range(0, SLOTS, LANES):
            upper = maximum(load(batch.numbers, UPPER + first, LANES), 0)
            store(own_bounds, (len(batch.least) + KEPT_UPPER) * SLOTS + first, upper)
        batch.tally[1] += size
        start += size
    return n_moved, start
