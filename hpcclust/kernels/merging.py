"""Bringing surplus centres down to the number that is wanted."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.exact import squared_distance
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import fma, lane_bits, lane_min, load, lowest_bit, minimum, splat, store, where

LANES = 8  # centres whose values lie side by side
LANE_NUMBERS = np.arange(LANES, dtype=np.float64)


@inlined
def _find_partner(
    centers: Array, stripes: Array, masses: Array, center: int, shortlist: Array
) -> tuple[int, float]:
    """The other centre that is cheapest to merge with, and the price. Each lane of the stripes names one."""
    width, mass = stripes.shape[1], masses[center]
    own, lowest = stripes[center // LANES, :, center % LANES], splat(np.inf, LANES)
    numbers, named = load(LANE_NUMBERS, 0, LANES), splat(-1.0, LANES)
    for stripe in range(len(stripes)):
        squares = splat(0.0, LANES)
        for column in range(width):
            gap = load(stripes, (stripe * width + column) * LANES, LANES) - own[column]
            squares = fma(gap, gap, squares)
        others = load(masses, stripe * LANES, LANES)
        prices = where((others > 0) & (numbers != center), squares * (others / (others + mass)), np.inf)
        lowest, named = minimum(prices, lowest), where(prices < lowest, numbers, named)
        numbers += LANES
    store(shortlist, 0, named)
    partner, least = -1, np.inf
    for lane in range(LANES):
        other = np.int64(shortlist[lane])
        if other >= 0:
            price = (
                mass
                * masses[other]
                / (mass + masses[other])
                * squared_distance(centers, center, centers, other)
            )
            if price < least:
                partner, least = other, price
    return partner, least


@kernel
def merge_cheapest(centers: Array, stripes: Array, masses: Array, n_merges: int, scratch: tuple) -> None:
    """Merge the pair that raises the objective least (Ward), `n_merges` times. Absorbed centres get mass 0.

    stripes[stripe, column, centre] holds the centres again, or a projection of them. Pass partners of -1,
    and prices of 0, or infinity for no mass. A merge never makes a third cluster's cheapest merge cheaper,
    so an outdated price is a lower bound, and is renewed only when it comes up.
    """
    partners, prices, shortlist = scratch
    while n_merges:
        lowest = load(prices, 0, LANES)
        for first in range(LANES, len(prices), LANES):
            lowest = minimum(load(prices, first, LANES), lowest)
        first = 0
        while not lane_bits(load(prices, first, LANES) == lane_min(lowest)):
            first += LANES
        kept = first + lowest_bit(lane_bits(load(prices, first, LANES) == lane_min(lowest)))
        absorbed = partners[kept]
        if absorbed < 0:
            partners[kept], prices[kept] = _find_partner(centers, stripes, masses, kept, shortlist)
            continue
        share = masses[absorbed] / (masses[kept] + masses[absorbed])
        own, other = stripes[kept // LANES, :, kept % LANES], stripes[absorbed // LANES, :, absorbed % LANES]
        for column in range(len(own)):
            own[column] += share * (other[column] - own[column])
        for column in range(centers.shape[1]):
            centers[kept, column] += share * (centers[absorbed, column] - centers[kept, column])
        masses[kept] += masses[absorbed]
        masses[absorbed], prices[absorbed] = 0, np.inf
        for center in range(len(partners)):
            partner = partners[center]
            partners[center] = -1 if (partner == kept) | (partner == absorbed) else partner
        n_merges -= 1


@kernel
def fill_squares(rows: Array, points: Array, squares: Array) -> None:
    for row in range(len(rows)):
        for point in range(len(points)):
            squares[row, point] = squared_distance(rows, row, points, point)


@inlined
def _relabel(to_centers: Array, labels: Array) -> bool:
    """Give each point to its nearest centre. Returns whether any moved."""
    n_centers, padded = to_centers.shape
    moved = 0
    for first in range(0, padded, LANES):
        least, nearest = load(to_centers, first, LANES), splat(0.0, LANES)
        for center in range(1, n_centers):
            squares = load(to_centers, center * padded + first, LANES)
            least, nearest = minimum(squares, least), where(squares < least, center, nearest)
        moved |= lane_bits(nearest != load(labels, first, LANES))
        store(labels, first, nearest)
    return moved != 0


@inlined
def _recenter(between: Array, masses: Array, labels: Array, totals: Array, to_centers: Array) -> float:
    """Squared distances from points to cluster means. Returns the objective, infinite if one is empty.

    That is a point's mean squared distance to the members, less half the members' own such mean.
    """
    n_centers, padded = to_centers.shape
    for center in range(n_centers):
        totals[center, 0] = totals[center, 1] = 0
        for first in range(0, padded, LANES):
            store(to_centers, center * padded + first, splat(0.0, LANES))
    for point in range(len(masses)):
        center = np.int64(labels[point])
        totals[center, 0] += masses[point]
        for first in range(0, padded, LANES):
            so_far = load(to_centers, center * padded + first, LANES)
            added = fma(load(between, point * padded + first, LANES), masses[point], so_far)
            store(to_centers, center * padded + first, added)
    for point in range(len(masses)):
        center = np.int64(labels[point])
        totals[center, 1] += masses[point] / totals[center, 0] * to_centers[center, point] / 2
    objective = 0.0
    for center in range(n_centers):
        if totals[center, 0] == 0:
            return np.inf
        objective += totals[center, 1]
        for first in range(center * padded, (center + 1) * padded, LANES):
            store(
                to_centers,
                first,
                (load(to_centers, first, LANES) - totals[center, 1]) * (1 / totals[center, 0]),
            )
    return objective


@kernel
def try_swaps(
    between: Array, masses: Array, n_swaps: int, key: int, scratch: tuple, to_centers: Array, best: Array
) -> float:
    """Put a centre on a random point, regroup, and keep the labels in `best` if they are better.

    Only squared distances are used, so the number of columns costs nothing. Returns the least objective.
    """
    trial, labels, totals = scratch
    least = np.inf
    for swap in range(n_swaps):
        moved, target = swap % len(trial) if swap else -1, int(uniform(key, swap) * len(masses))
        for center in range(len(trial)):
            for point in range(trial.shape[1]):
                trial[center, point] = (
                    between[target, point] if center == moved else to_centers[center, point]
                )
        _relabel(trial, labels)
        objective = _recenter(between, masses, labels, totals, trial)
        for _ in range(3):
            if objective < np.inf and _relabel(trial, labels):
                objective = _recenter(between, masses, labels, totals, trial)
            else:
                break
        if objective < least:
            least = objective
            for point in range(trial.shape[1]):
                best[point] = labels[point]
                for center in range(len(trial)):
                    to_centers[center, point] = trial[center, point]
    return least
