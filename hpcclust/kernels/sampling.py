"""The two passes that draw an importance sample."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.jit import kernel
from hpcclust.kernels.simd import float_bits

BIN_SHIFT = 50  # a bin is a float64's exponent and two more bits
N_BINS = 1 << (63 - BIN_SHIFT)


@kernel
def count_rows(costs: Array, labels: Array, counts: Array) -> None:
    """By the magnitude of their cost in the first N_BINS counts, and by label in the rest."""
    for row in range(costs.size):
        counts[np.uint64(float_bits(costs[row]) >> BIN_SHIFT & (N_BINS - 1))] += 1
        counts[np.uint64(N_BINS + labels[row])] += 1


@kernel
def draw_rows(
    costs: Array,
    weights: Array,
    labels: Array,
    odds: tuple,
    key: int,
    start: int,
    drawn: Array,
    chances: Array,
) -> int:
    """Take each row with a chance that adds a part for its cost to a part for its cluster."""
    sure_cost, chance_in_cluster = odds
    count = 0
    for row in range(costs.size):
        weight = weights[row] if weights.size else 1.0
        chance = costs[row] / sure_cost + weight * chance_in_cluster[np.uint32(labels[row])]
        if uniform(key, start + row) < chance:
            drawn[count], chances[count] = row, min(chance, 1.0)
            count += 1
    return count
