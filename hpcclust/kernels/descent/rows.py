"""What a descent does to one row: measure it, move it, and set when to look at it again."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.descent.layout import STRIPE, Partition, Points, Scratch
from hpcclust.kernels.exact import squared_distance
from hpcclust.kernels.jit import inlined
from hpcclust.kernels.simd import fma, lane_min, load, minimum, splat, store, where


@inlined
def measure(coarse: Array, row: int, table: Array, distances: Array) -> None:
    """distances[centre] = the coarse squared distance from the row."""
    n_stripes, width, _ = table.shape
    for stripe in range(n_stripes):
        total = splat(table.dtype.type(0), STRIPE)
        for column in range(width):
            gap = load(table, (stripe * width + column) * STRIPE, STRIPE) - coarse[row, column]
            total = fma(gap, gap, total)
        store(distances, stripe * STRIPE, total)


@inlined
def cheapest(scratch: Scratch, lightness: Array, weight: float, excluded: int) -> np.uint32:
    """The cluster that the measured row would add least to. With a weight of 0, that is the nearest."""
    least = splat(lightness.dtype.type(np.inf), STRIPE)
    chosen = splat(lightness.dtype.type(0), STRIPE)
    for first in range(0, len(lightness), STRIPE):
        numbers = load(scratch.numbers, first, STRIPE)
        prices = load(scratch.distances, first, STRIPE)
        if weight:
            prices /= load(lightness, first, STRIPE) * weight + 1
        prices = where(numbers == excluded, np.inf, prices)
        chosen = where(prices < least, numbers, chosen)
        least = minimum(prices, least)
    return np.uint32(lane_min(where(least == lane_min(least), chosen, np.inf)))


@inlined
def shift(points: Points, partition: Partition, row: int, cluster: int, weight: float, gap: float) -> None:
    """Welford's update for a row at squared distance `gap` that joins, or leaves with negative `weight`."""
    rows, means = points.rows, partition.means
    before = partition.masses[cluster]
    partition.sizes[cluster] += 1 if weight > 0 else -1
    if before + weight <= 0 or partition.sizes[cluster] == 0:
        partition.masses[cluster] = partition.costs[cluster] = 0
        return
    partition.masses[cluster] = before + weight
    share = weight / (before + weight)
    partition.costs[cluster] += share * before * gap
    if before == 0:
        for column in range(rows.shape[1]):
            means[cluster, column] = rows[row, column]
    else:
        for column in range(rows.shape[1]):
            means[cluster, column] += share * (rows[row, column] - means[cluster, column])


@inlined
def enter(points: Points, partition: Partition, row: int, cluster: int, sign: float) -> None:
    gap = squared_distance(points.rows, row, partition.means, cluster)
    shift(points, partition, row, cluster, sign * points.weights[row], gap)


@inlined
def publish(points: Points, partition: Partition, cluster: int) -> None:
    """Bring the coarse centre up to date with the mean."""
    stripe, lane = np.uint64(cluster // STRIPE), np.uint64(cluster % STRIPE)
    for column in range(len(points.origin)):
        partition.table[stripe, column, lane] = partition.means[cluster, column] - points.origin[column]
    partition.lightness[cluster] = 1 / partition.masses[cluster] if partition.masses[cluster] else 0


@inlined
def arm(partition: Partition, row: int, weight: float) -> None:
    """Make a row due when its two centres have drifted enough to close the margin between them."""
    own, rival = partition.labels[row], partition.rivals[row]
    rest = 1 - weight * partition.lightness[own]
    leaving = partition.near[row] / rest if rest > 1e-6 else 0.0
    joining = partition.far[row] / (1 + weight * partition.lightness[rival])
    margin = np.sqrt(joining) - np.sqrt(leaving)
    partition.due[row] = partition.clocks[own] + partition.clocks[rival] + margin
