"""Weighted sums of the items in each group."""

from hpcclust.arrays import Array
from hpcclust.kernels.jit import kernel


@kernel
def add_items(points: Array, weights: Array, labels: Array, sums: Array, masses: Array) -> None:
    """Items with a negative label are left out."""
    for item in range(len(points)):
        if labels[item] >= 0:
            point, total, weight = points[item], sums[labels[item]], weights[item]
            masses[labels[item]] += weight
            for column in range(len(point)):
                total[column] += point[column] * weight
