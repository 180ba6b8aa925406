"""Merges in any order, SciPy's linkage matrix, and cuts of it."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.linkage.forest import label_leaves, number_merges


class Merges(NamedTuple):
    ends: Array  # int32: a point of each of the two clusters
    heights: Array


def linkage_matrix(merges: Merges) -> Array:
    order = merges.heights.argsort()
    matrix = np.empty((len(order), 4))
    matrix[:, 2] = heights = merges.heights[order]
    if (heights[1:] == heights[:-1]).any():  # only the slower sort keeps a merge behind its children
        order = merges.heights.argsort(kind="stable")
    number_merges(merges.ends, order, np.empty((3, len(order) + 1), np.int32), matrix)
    return matrix


def cut(matrix: Array, n_clusters: int) -> Array:
    """The cluster of each leaf."""
    labels = np.empty(len(matrix) + 1, np.int32)
    tops, numbers = np.empty((2, 2 * len(labels)), np.int32)
    label_leaves(matrix, len(labels) - n_clusters, tops, numbers, labels)
    return labels
