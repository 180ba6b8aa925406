"""The float64 distance that defines "nearest". Every shortcut must agree with it."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import convert, fma, lane_sum, load, load_first, splat


@inlined
def squared_distance(rows: Array, row: int, centers: Array, center: int) -> float:
    width = rows.shape[1]
    here, there = row * width, center * width
    total = splat(0.0, 8)
    whole = (width - 1) & -8
    for column in range(0, whole, 8):
        gap = convert(load(rows, here + column, 8), np.float64) - load(centers, there + column, 8)
        total = fma(gap, gap, total)
    gap = convert(load_first(rows, here + whole, width - whole, 8), np.float64)
    gap -= load_first(centers, there + whole, width - whole, 8)
    return lane_sum(fma(gap, gap, total))


@inlined
def nearest_two(rows: Array, row: int, centers: Array) -> tuple[int, float, float]:
    """The nearest centre (the first, on a tie) and the two least squared distances."""
    label, best, second = 0, np.inf, np.inf
    for center in range(centers.shape[0]):
        distance = squared_distance(rows, row, centers, center)
        if distance < best:
            label, best, second = center, distance, best
        elif distance < second:
            second = distance
    return label, best, second


@kernel
def label_exactly(rows: Array, centers: Array, labels: Array) -> bool:
    """False if any row has no distance."""
    all_finite = True
    for row in range(len(rows)):
        labels[row], best, _ = nearest_two(rows, row, centers)
        all_finite &= best < np.inf
    return all_finite


@kernel
def measure_costs(rows: Array, weights: Array, centers: Array, labels: Array, costs: Array) -> None:
    """costs[row] = weight x squared distance to the row's centre. Empty `weights` mean 1."""
    for row in range(rows.shape[0]):
        distance = squared_distance(rows, row, centers, labels[row])
        costs[row] = distance * weights[row] if weights.size else distance


@kernel
def spread_between(first: Array, second: Array, masses: Array) -> float:
    """The sum over i of masses[i] x the squared distance from first[i] to second[i]."""
    total = 0.0
    for i in range(masses.size):
        total += masses[i] * squared_distance(first, i, second, i)
    return total
