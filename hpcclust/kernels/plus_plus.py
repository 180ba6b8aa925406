"""Greedy k-means++ among a few thousand weighted rows, in the rows' own type."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import fma, lane_sum, load, minimum, splat, store

STRIPE = 16  # rows whose values lie side by side
PAIR = 2 * STRIPE
TRIALS = 4  # candidates for each seed; `_try_candidates` spells them out to keep them in registers


@inlined
def draw_row(weights: Array, nearest: Array, cap: float, running: Array, fraction: float) -> int:
    """The row at `fraction` of all weight x capped cost, given that sum running over equal stretches."""
    target, length = fraction * running[-1], len(weights) // len(running)
    stretch, last = 0, len(running) - 1
    while stretch < last:
        middle = (stretch + last) // 2
        stretch, last = (middle + 1, last) if running[middle] < target else (stretch, middle)
    reached, drawn = running[stretch - 1] if stretch else 0.0, stretch * length
    for row in range(stretch * length, (stretch + 1) * length):
        cost = weights[row] * min(nearest[row], cap)
        if cost > 0 and reached <= target:
            drawn = row
        reached += cost
    return drawn


@inlined
def _try_candidates(stripes: Array, weights: Array, nearest: Array, candidates: Array, trials: Array) -> int:
    """trials[i] = what `nearest` would be with candidate i as a seed. Returns the best i."""
    n_stripes, width, _ = stripes.shape
    zero = splat(stripes.dtype.type(0), STRIPE)
    for stripe in range(n_stripes):
        first = second = third = fourth = zero
        for column in range(width):
            values = load(stripes, (stripe * width + column) * STRIPE, STRIPE)
            gap = values - candidates[column, 0]
            first = fma(gap, gap, first)
            gap = values - candidates[column, 1]
            second = fma(gap, gap, second)
            gap = values - candidates[column, 2]
            third = fma(gap, gap, third)
            gap = values - candidates[column, 3]
            fourth = fma(gap, gap, fourth)
        before = load(nearest, stripe * STRIPE, STRIPE)
        store(trials, stripe * STRIPE, minimum(first, before))
        store(trials, nearest.size + stripe * STRIPE, minimum(second, before))
        store(trials, 2 * nearest.size + stripe * STRIPE, minimum(third, before))
        store(trials, 3 * nearest.size + stripe * STRIPE, minimum(fourth, before))
    best, least = 0, np.inf
    for trial in range(TRIALS):
        cost = _cost(weights, trials[trial], 0, nearest.size)
        if cost < least:
            best, least = trial, cost
    return best


@inlined
def _cost(weights: Array, nearest: Array, start: int, stop: int) -> float:
    costs = splat(weights.dtype.type(0), PAIR)
    for row in range(start, stop, PAIR):
        costs = fma(load(nearest, row, PAIR), load(weights, row, PAIR), costs)
    return lane_sum(costs)


@kernel
def greedy_plus_plus(stripes: Array, weights: Array, key: int, scratch: tuple, seeds: Array) -> int:
    """Returns the number of distinct `seeds` found. Each of `running`'s stretches is pairs of stripes."""
    nearest, running, drawn, candidates, trials = scratch
    length = len(weights) // len(running)
    for seed in range(len(seeds)):
        total = 0.0
        for stretch in range(len(running)):
            total += _cost(weights, nearest, stretch * length, (stretch + 1) * length)
            running[stretch] = total
        if total == 0:
            return seed
        for trial in range(TRIALS):
            drawn[trial] = row = draw_row(
                weights, nearest, np.inf, running, uniform(key, seed * TRIALS + trial)
            )
            for column in range(stripes.shape[1]):
                candidates[column, trial] = stripes[row // STRIPE, column, row % STRIPE]
        if seed == 0:
            for row in range(nearest.size):
                nearest[row] = np.inf
        best = _try_candidates(stripes, weights, nearest, candidates, trials)
        seeds[seed] = drawn[best]
        for row in range(0, nearest.size, STRIPE):
            store(nearest, row, load(trials, best * nearest.size + row, STRIPE))
    return len(seeds)
