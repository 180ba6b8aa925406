"""FasterPAM on lists of near pairs, in one thread.

A row is listed with the candidates inside its radius, and is never charged more than that radius. Costs are
rounded to one grid, so all sums are exact: the order of a list does not matter, and swaps cannot cycle.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.metrics import PRECOMPUTED, WIDTH, finished, raw_bar, raw_tile
from hpcclust.kernels.simd import lane_bits, lane_min, load, lowest_bit, minimum, splat, store
from hpcclust.kernels.tiles import HEIGHT


class Lists(NamedTuple):
    """The pairs of item i are others[starts[i]:stops[i]]."""

    starts: Array
    stops: Array
    others: Array  # int32
    distances: Array


class Charges(NamedTuple):
    weights: Array
    ceilings: Array  # the most that each row costs, on the grid
    rounder: float


class Service(NamedTuple):
    """Slot k stands for no medoid. Arrays of slots are padded to whole vectors."""

    slots: Array  # per candidate: its place among the medoids, or -1
    labels: Array  # per row: the slot that serves it
    costs: Array  # per row: at its two cheapest medoids
    removal: Array  # per slot: what its rows lose without it; infinite from k on
    recovered: Array  # per slot: how much of that a candidate gives back; 0 between uses


@inlined
def _append(found: Lists, row: int, candidate: int, distance: float, is_near: bool) -> None:
    at = np.uint64(found.stops[row])
    found.others[at], found.distances[at], found.stops[row] = candidate, distance, found.stops[row] + is_near


@kernel
def list_pairs(
    metric: int, rows: Array, picks: Array, radii: Array, panels: Array, spare: Array, found: Lists
) -> int:
    """The candidates inside each row's radius. Returns their number.

    `found` has room for one pair more in each row than there are candidates. With PRECOMPUTED, `rows` are
    already the distances.
    """
    starts, stops, others, distances = found
    count, depth, bars, n_candidates = 0, rows.shape[1], spare[WIDTH:], len(others) // len(rows) - 1
    for first in range(0, len(rows), HEIGHT):
        last = min(first + HEIGHT, len(rows))
        for place in range(HEIGHT):
            bars[place] = raw_bar(metric, radii[first + place], depth) if first + place < last else -1.0
        for row in range(first, last):  # each row of a tile fills a stretch of its own
            starts[row] = stops[row] = count + (row - first) * (n_candidates + 1)
            for candidate in range(depth if metric == PRECOMPUTED else 0):
                _append(found, row, candidate, rows[row, candidate], rows[row, candidate] < radii[row])
        for panel in range(0 if metric == PRECOMPUTED else len(panels)):
            tile = raw_tile(metric, panels, panel * depth * WIDTH, rows, picks, first)
            for place in range(HEIGHT):
                near, row = lane_bits(tile[place] < bars[place]), np.uint64(first + place)
                if near:
                    store(spare, 0, finished(metric, tile[place], depth))
                while near:
                    lane, near = np.uint32(lowest_bit(near)), near & (near - 1)
                    is_near = spare[lane] < radii[row] and panel * WIDTH + lane < n_candidates
                    _append(found, row, panel * WIDTH + lane, spare[lane], is_near)
        for row in range(first, last):
            pairs, starts[row] = _span(found, row), count
            for pair in pairs:
                others[np.uint64(count)], distances[np.uint64(count)] = others[pair], distances[pair]
                count += 1
            stops[row] = count
    return count


@inlined
def _span(lists: Lists, item: int) -> range:
    return range(np.uint64(lists.starts[item]), np.uint64(lists.stops[item]))


@kernel
def transpose(by_row: Lists, by_candidate: Lists) -> None:
    """A counting sort. `by_candidate.stops` comes as zeros."""
    starts, stops, rows, distances = by_candidate
    for row in range(len(by_row.starts)):
        for pair in _span(by_row, row):
            stops[np.uint32(by_row.others[pair])] += 1
    total = 0
    for candidate in range(len(starts)):
        starts[candidate], stops[candidate], total = total, total, total + stops[candidate]
    for row in range(len(by_row.starts)):
        for pair in _span(by_row, row):
            candidate = np.uint32(by_row.others[pair])
            at = np.uint64(stops[candidate])
            rows[at], distances[at], stops[candidate] = row, by_row.distances[pair], at + np.uint64(1)


@inlined
def _cost(charges: Charges, row: int, distance: float) -> float:
    return (min(charges.weights[row] * distance, charges.ceilings[row]) + charges.rounder) - charges.rounder


@inlined
def note_service(service: Service, row: int, label: int, first: float, second: float) -> None:
    service.removal[service.labels[row]] -= service.costs[row, 1] - service.costs[row, 0]
    service.removal[label] += second - first
    service.labels[row], service.costs[row, 0], service.costs[row, 1] = label, first, second


@inlined
def _serve(row: int, by_row: Lists, charges: Charges, service: Service, k: int) -> None:
    label, first, second = k, charges.ceilings[row], charges.ceilings[row]
    for pair in _span(by_row, row):
        slot = service.slots[np.uint32(by_row.others[pair])]
        if slot >= 0:
            cost = _cost(charges, row, by_row.distances[pair])
            label, first, second = (
                slot if cost < first else label,
                min(cost, first),
                min(max(cost, first), second),
            )
    note_service(service, row, label, first, second)


@inlined
def _cheapest_slot(removal: Array) -> int:
    lows = splat(np.inf, WIDTH)
    for first in range(0, len(removal), WIDTH):
        lows = minimum(load(removal, first, WIDTH), lows)
    least, first = lane_min(lows), 0
    while not lane_bits(load(removal, first, WIDTH) == least):
        first += WIDTH
    return first + lowest_bit(lane_bits(load(removal, first, WIDTH) == least))


@inlined
def _best_swap(
    candidate: int, by_candidate: Lists, charges: Charges, service: Service, cheapest: int
) -> tuple[float, int]:
    """The least change, and the first slot that gives it."""
    _, labels, costs, removal, recovered = service
    shared, pairs = 0.0, _span(by_candidate, candidate)
    for pair in pairs:
        row = np.uint32(by_candidate.others[pair])
        first, second = costs[row, 0], costs[row, 1]
        cost = min(_cost(charges, row, by_candidate.distances[pair]), second)
        shared += min(cost - first, 0.0)
        recovered[np.uint32(labels[row])] += max(cost, first) - second
    least, chosen, start = removal[cheapest], cheapest, by_candidate.starts[candidate]
    by_slot = len(removal) < len(pairs)
    for place in range(len(removal) if by_slot else len(pairs)):
        slot = place if by_slot else labels[np.uint32(by_candidate.others[np.uint64(start + place)])]
        change, recovered[np.uint32(slot)] = removal[np.uint32(slot)] + recovered[np.uint32(slot)], 0.0
        if change < least or (change == least and slot < chosen):
            least, chosen = change, slot
    return least + shared, chosen


@kernel
def swap_eagerly(
    by_row: Lists, by_candidate: Lists, charges: Charges, bar: float, service: Service, medoids: Array
) -> None:
    """Go round the candidates, and make each one's best swap if it is below `bar`, until none is."""
    n_rows, k = len(service.slots), len(medoids)
    for row in range(n_rows):
        _serve(row, by_row, charges, service, k)
    candidate, n_failed, cheapest = 0, 0, _cheapest_slot(service.removal)
    while n_failed < n_rows:
        n_failed += 1
        if service.slots[candidate] < 0 and charges.weights[candidate] > 0:
            change, slot = _best_swap(candidate, by_candidate, charges, service, cheapest)
            if change < bar:
                former, medoids[slot] = medoids[slot], candidate
                if service.slots[former] == slot:  # a start may hold a row twice
                    service.slots[former] = -1
                service.slots[candidate] = slot
                for moved in (former, candidate):
                    for pair in _span(by_candidate, moved):
                        row = by_candidate.others[pair]
                        if _cost(charges, row, by_candidate.distances[pair]) <= service.costs[row, 1]:
                            _serve(row, by_row, charges, service, k)
                n_failed, cheapest = 0, _cheapest_slot(service.removal)
        candidate = (candidate + 1) % n_rows
