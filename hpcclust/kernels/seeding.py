"""Choosing and merging centres among a few thousand weighted rows."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.exact import nearest_two, squared_distance
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import fma, lane_sum, load, minimum, splat, store

STRIPE = 8  # rows whose values lie side by side
TRIALS = 4  # candidates for each seed; `_try_candidates` spells them out to keep them in registers


@inlined
def _draw_row(weights: Array, nearest: Array, running: Array, fraction: float) -> int:
    """The row at `fraction` of the total cost, given its running sum over stripes."""
    target = fraction * running[-1]
    stripe, last = 0, len(running) - 1
    while stripe < last:
        middle = (stripe + last) // 2
        stripe, last = (middle + 1, last) if running[middle] < target else (stripe, middle)
    reached, drawn = running[stripe - 1] if stripe else 0.0, stripe * STRIPE
    for row in range(stripe * STRIPE, (stripe + 1) * STRIPE):
        cost = weights[row] * nearest[row]
        if cost > 0 and reached <= target:
            drawn = row
        reached += cost
    return drawn


@inlined
def _try_candidates(stripes: Array, weights: Array, nearest: Array, candidates: Array, trials: Array) -> int:
    """trials[i] = what `nearest` would be with candidate i as a seed. Returns the best i."""
    n_stripes, width, _ = stripes.shape
    zero = splat(0.0, STRIPE)
    for stripe in range(n_stripes):
        first = second = third = fourth = zero
        for column in range(width):
            values = load(stripes, (stripe * width + column) * STRIPE, STRIPE)
            gap = values - candidates[0, column]
            first = fma(gap, gap, first)
            gap = values - candidates[1, column]
            second = fma(gap, gap, second)
            gap = values - candidates[2, column]
            third = fma(gap, gap, third)
            gap = values - candidates[3, column]
            fourth = fma(gap, gap, fourth)
        distances, before = (first, second, third, fourth), load(nearest, stripe * STRIPE, STRIPE)
        for trial in range(TRIALS):
            store(trials, trial * nearest.size + stripe * STRIPE, minimum(distances[trial], before))
    best, least = 0, np.inf
    for trial in range(TRIALS):
        costs = zero
        for row in range(0, nearest.size, STRIPE):
            costs = fma(load(trials, trial * nearest.size + row, STRIPE), load(weights, row, STRIPE), costs)
        if lane_sum(costs) < least:
            best, least = trial, lane_sum(costs)
    return best


@kernel
def greedy_plus_plus(stripes: Array, weights: Array, key: int, scratch: tuple, seeds: Array) -> int:
    """Greedy k-means++ on stripes[stripe, column, row]. Returns the number of distinct `seeds` found."""
    nearest, running, drawn, candidates, trials = scratch
    for seed in range(len(seeds)):
        total = 0.0
        for stripe in range(len(running)):
            total += lane_sum(load(weights, stripe * STRIPE, STRIPE) * load(nearest, stripe * STRIPE, STRIPE))
            running[stripe] = total
        if total == 0:
            return seed
        for trial in range(TRIALS):
            row = _draw_row(weights, nearest, running, uniform(key, seed * TRIALS + trial))
            drawn[trial] = row
            for column in range(stripes.shape[1]):
                candidates[trial, column] = stripes[row // STRIPE, column, row % STRIPE]
        if seed == 0:
            for row in range(nearest.size):
                nearest[row] = np.inf
        best = _try_candidates(stripes, weights, nearest, candidates, trials)
        seeds[seed] = drawn[best]
        for row in range(0, nearest.size, STRIPE):
            store(nearest, row, load(trials, best * nearest.size + row, STRIPE))
    return len(seeds)


@inlined
def _find_partner(centers: Array, masses: Array, center: int, partners: Array, prices: Array) -> None:
    partners[center], prices[center] = -1, np.inf
    for other in range(len(centers)):
        if other != center and masses[other] > 0:
            size = masses[center] * masses[other] / (masses[center] + masses[other])
            price = size * squared_distance(centers, center, centers, other)
            if price < prices[center]:
                partners[center], prices[center] = other, price


@kernel
def merge_cheapest(centers: Array, masses: Array, n_merges: int, partners: Array, prices: Array) -> None:
    """Merge the pair that raises the objective least (Ward), `n_merges` times. Absorbed centres get mass 0.

    Pass partners of -1 and prices of 0. A merge never makes a third cluster's cheapest merge cheaper,
    so an outdated price is a lower bound and is renewed only when it comes up.
    """
    while n_merges:
        kept = -1
        for center in range(len(centers)):
            if masses[center] > 0 and (kept < 0 or prices[center] < prices[kept]):
                kept = center
        absorbed = partners[kept]
        if absorbed < 0:
            _find_partner(centers, masses, kept, partners, prices)
            continue
        share = masses[absorbed] / (masses[kept] + masses[absorbed])
        for column in range(centers.shape[1]):
            centers[kept, column] += share * (centers[absorbed, column] - centers[kept, column])
        masses[kept] += masses[absorbed]
        masses[absorbed] = 0
        for center in range(len(centers)):
            if partners[center] == kept or partners[center] == absorbed:
                partners[center] = -1
        n_merges -= 1


@inlined
def _regroup(points: Array, masses: Array, centers: Array, sums: Array) -> float:
    """Move each centre to the mean of its points. Returns the objective before the move."""
    width, objective = points.shape[1], 0.0
    for point in range(len(points)):
        label, distance, _ = nearest_two(points, point, centers)
        objective += masses[point] * distance
        sums[label, width] += masses[point]
        for column in range(width):
            sums[label, column] += masses[point] * points[point, column]
    for center in range(len(centers)):
        for column in range(width):
            if sums[center, width] > 0:
                centers[center, column] = sums[center, column] / sums[center, width]
            sums[center, column] = 0
        sums[center, width] = 0
    return objective


@kernel
def try_swaps(points: Array, masses: Array, n_swaps: int, key: int, scratch: tuple, centers: Array) -> None:
    """Improve `centers` for a few weighted points: put one on a random point, regroup, keep it if better."""
    trial, sums = scratch
    least = np.inf
    for swap in range(n_swaps):
        moved = swap % len(centers) if swap else -1
        target = int(uniform(key, swap) * len(points))
        for center in range(len(centers)):
            for column in range(centers.shape[1]):
                trial[center, column] = points[target, column] if center == moved else centers[center, column]
        objective = np.inf
        for _ in range(4):
            objective = _regroup(points, masses, trial, sums)
        if objective < least:
            least = objective
            for center in range(len(centers)):
                for column in range(centers.shape[1]):
                    centers[center, column] = trial[center, column]
