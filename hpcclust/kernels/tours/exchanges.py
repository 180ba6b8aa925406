"""2-opt and 3-opt with neighbour lists and don't-look bits.

A tour is two arrays: `tour[place]` is a city and `places[city]` its place. A move is a chain of cities
t1, t2, ... that removes the edges (t2, t1), (t4, t3), (t6, t5), adds (t2, t3), (t4, t5), and closes the
tour at t1. Distances are always read in that order, so the move that reverses nothing also holds when
they are asymmetric.
"""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel

ROUNDING = 1e-12  # a smaller share of the removed length is no gain, and could be undone for ever
NONE = -1


@inlined
def beside(tour: Array, places: Array, city: int, heading: int) -> int:
    """The next city for a heading of 1, the previous one for -1."""
    place = places[city] + heading
    return tour[0 if place == tour.size else place]


@inlined
def _steps(places: Array, start: int, city: int, heading: int) -> int:
    steps = (places[city] - places[start]) * heading
    return steps + places.size if steps < 0 else steps


@inlined
def _reverse(tour: Array, places: Array, first: int, count: int) -> None:
    last = (first + count - 1) % tour.size
    for _ in range(count // 2):
        a, b = tour[first], tour[last]
        tour[first], tour[last] = b, a
        places[b], places[a] = first, last
        first = 0 if first + 1 == tour.size else first + 1
        last = (tour.size if last == 0 else last) - 1


@kernel
def _exchange(tour: Array, places: Array, a: int, b: int, c: int, d: int) -> None:
    """Replace (a, b) and (c, d), which point the same way, by (a, c) and (b, d)."""
    if beside(tour, places, a, 1) != b:
        b, c, d = c, b, a
    count = _steps(places, b, c, 1) + 1
    if 2 * count > tour.size:
        b, count = d, tour.size - count
    _reverse(tour, places, places[b], count)


@inlined
def _find_move(
    distances: Array, near: Array, tour: Array, places: Array, t2: int, heading: int, rules: tuple[bool, bool]
) -> tuple[int, int, int, int]:
    """t3 to t6 of the first move that shortens the tour. What the move does not need is NONE."""
    three_edges, may_reverse = rules
    t1 = beside(tour, places, t2, heading)
    for i in range(near.shape[1]):
        t3 = near[t2, i]
        first_gain = distances[t2, t1] * (1 - ROUNDING) - distances[t2, t3]
        if first_gain <= 0:
            break
        t3_at = _steps(places, t1, t3, heading)
        for side in (heading, -heading):
            t4 = beside(tour, places, t3, side)
            closes = side == heading  # otherwise t3 .. t2 is a loop, which a third edge must open
            if t4 == t2 or (closes and not may_reverse):
                continue
            gain = first_gain + distances[t4, t3] * (1 - ROUNDING)
            if closes and gain > distances[t4, t1]:
                return t3, t4, NONE, NONE
            for j in range(near.shape[1] if three_edges else 0):
                t5 = near[t4, j]
                second_gain = gain - distances[t4, t5]
                if second_gain <= 0:
                    break
                before_t3 = _steps(places, t1, t5, heading) < t3_at
                if t5 == t3 or (before_t3 and not closes):
                    continue
                for turn in (heading, -heading):
                    if closes and before_t3 != (turn == heading):
                        continue
                    if not closes and turn == heading and (t5 == t2 or not may_reverse):
                        continue
                    t6 = beside(tour, places, t5, turn)
                    if t6 != t4 and second_gain + distances[t6, t5] * (1 - ROUNDING) > distances[t6, t1]:
                        return t3, t4, t5, t6
    return NONE, NONE, NONE, NONE


@inlined
def _make_move(tour: Array, places: Array, chain: tuple[int, ...], heading: int, may_reverse: bool) -> None:
    t1, t2, t3, t4, t5, t6 = chain
    if t4 == beside(tour, places, t3, heading):
        _exchange(tour, places, t2, t1, t3, t4)
        if t5 != NONE:
            _exchange(tour, places, t4, t1, t5, t6)
    elif t6 == beside(tour, places, t5, heading):
        _exchange(tour, places, t4, t3, t5, t6)
        _exchange(tour, places, t3, t6, t2, t1)
    else:  # two stretches change places
        _exchange(tour, places, t4, t3, t2, t1)
        _exchange(tour, places, t4, t2, t5, t6)
        _exchange(tour, places, t2, t6, t3, t1)
        if not may_reverse and beside(tour, places, t2, 1) != t3:
            _reverse(tour, places, 0, tour.size)


@inlined
def _is_settled(settled: Array, start: int, end: int) -> bool:
    return settled[start, 0] == end or settled[start, 1] == end


@kernel
def improve_tours(
    distances: Array,
    near: Array,
    rules: tuple[bool, bool],
    settled: Array,
    tours: Array,
    all_places: Array,
    queue: Array,
    is_queued: Array,
) -> None:
    """Shorten each tour in place. `rules` say whether to change three edges, and whether to reverse.

    `settled[city]` holds where a tour that was improved before leads from the city. The search starts
    only where a tour differs from that one, which late in a run is nearly nowhere.
    """
    n_cities = tours.shape[1]
    may_reverse = rules[1]
    for ant in range(tours.shape[0]):
        tour, places = tours[ant], all_places[ant]
        head = tail = 0
        for city in tour:
            after, before = beside(tour, places, city, 1), beside(tour, places, city, -1)
            is_queued[city] = not (_is_settled(settled, city, after) and _is_settled(settled, before, city))
            queue[tail] = city
            tail += is_queued[city]
        while head < tail:
            t2 = np.int64(queue[head % n_cities])
            head += 1
            is_queued[t2] = False
            for heading in range(1, -2 if may_reverse else 0, -2):
                t3, t4, t5, t6 = _find_move(distances, near, tour, places, t2, heading, rules)
                if t3 == NONE:
                    continue
                chain = (np.int64(beside(tour, places, t2, heading)), t2, t3, t4, t5, t6)
                _make_move(tour, places, chain, heading, may_reverse)
                for touched in chain:
                    if touched != NONE and not is_queued[touched]:
                        is_queued[touched] = True
                        queue[tail % n_cities] = touched
                        tail += 1
                break


@kernel
def measure_tours(
    distances: Array, tours: Array, all_places: Array, is_symmetric: bool, lengths: Array
) -> None:
    """A tour is summed from city 0 in a fixed direction, so that its length does not depend on its start."""
    for ant in range(tours.shape[0]):
        tour, places = tours[ant], all_places[ant]
        heading = -1 if is_symmetric and beside(tour, places, 0, -1) < beside(tour, places, 0, 1) else 1
        city, length = 0, 0.0
        for _ in range(tour.size):
            following = beside(tour, places, city, heading)
            length += distances[city, following]
            city = following
        lengths[ant] = length
