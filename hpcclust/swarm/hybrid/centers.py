"""Comparing and choosing centres, by their gaps alone."""

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from hpcclust.arrays import Array
from hpcclust.swarm.objective import Objective


def differ(first: Array, second: Array) -> Array:
    """Place by place, whether two solutions have different centres."""
    return (first != second).reshape(len(first), -1).any(axis=1)


def matched(objective: Objective, solution: Array, other: Array) -> Array:
    """The centres of `other`, each at the place of its counterpart in `solution`.

    The cost of a pair is concave in its gap. A centre that has left for another region then makes one far
    pair, where a convex cost would shift a whole chain of centres along.
    """
    places = {center.tobytes(): place for place, center in enumerate(other)}
    order = np.array([places.pop(center.tobytes(), -1) for center in solution])
    lone, free = np.flatnonzero(order < 0), np.setdiff1d(np.arange(len(other)), order)
    order[lone] = free[
        linear_sum_assignment(np.sqrt(np.sqrt(objective.gaps(solution[lone], other[free]))))[1]
    ]
    return other[order]


def nearest_first(gaps: Array) -> Array:
    return gaps.argsort(kind="stable")


def in_spacings(lengths: Array, gaps: Array) -> Array:
    """Each length over the second least of its row of `gaps`, which is how far apart centres are there."""
    second = min(1, gaps.shape[1] - 1)
    spacings = np.partition(gaps, second, axis=1)[:, second]
    return lengths / np.where(spacings > 0, spacings, np.inf)


def drawn(odds: Array, count: int, random: Generator) -> Array:
    """Up to `count` different positions, each drawn in proportion to its odds."""
    order = np.argsort(-odds / random.exponential(size=len(odds)), kind="stable")[:count]
    return order[odds[order] > 0]
