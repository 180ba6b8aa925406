"""The fitness of whole populations of centres, `population[individual, centre, column]`."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import squared_distance
from hpcclust.kernels.jit import kernel
from hpcclust.kernels.metrics import SQEUCLIDEAN, fill_distances, find_nearest_two


@kernel
def score_centers(
    rows: Array,
    weights: Array,
    population: Array,
    picks: Array,
    recenter: bool,
    scratch: tuple[Array, ...],
    values: Array,
) -> None:
    """The weighted sum of squares from rows to their nearest centres.

    With `recenter`, the centres first move to the means of those rows, which is one step of Lloyd's.
    """
    panel, found, shifts, masses = scratch
    for individual in range(len(population)):
        centers = population[individual]
        find_nearest_two(SQEUCLIDEAN, rows, centers, picks, panel, found)
        if recenter:
            shifts[:], masses[:] = 0, 0
            for row in range(len(rows)):
                label = np.uint32(found[0, row])
                masses[label] += weights[row]
                for column in range(rows.shape[1]):
                    shifts[label, column] += weights[row] * (rows[row, column] - centers[label, column])
            for label in range(len(centers)):
                for column in range(rows.shape[1] if masses[label] else 0):
                    centers[label, column] += shifts[label, column] / masses[label]
            for row in range(len(rows)):
                found[1, row] = squared_distance(rows, row, centers, int(found[0, row]))
        total = 0.0
        for row in range(len(rows)):
            total += weights[row] * found[1, row]
        values[individual] = total


@kernel
def snap_to_rows(panels: Array, population: Array, picks: Array, gaps: Array, sites: Array) -> None:
    """sites[individual, centre] = the nearest row that no earlier centre of the individual has taken."""
    for individual in range(len(population)):
        fill_distances(SQEUCLIDEAN, population[individual], picks, panels, gaps)
        for center in range(len(gaps)):
            for earlier in range(center):
                gaps[center, sites[individual, earlier]] = np.inf
            nearest, least = 0, np.inf
            for row in range(gaps.shape[1]):
                if gaps[center, row] < least:
                    nearest, least = row, gaps[center, row]
            sites[individual, center] = nearest
