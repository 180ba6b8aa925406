"""Means and costs of clusters whose labels come from any rule. Label -1 means in no cluster."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.estimator import Labeller
from hpcclust.engine.means import ClusterSums
from hpcclust.engine.nearest import Assigned, row_costs
from hpcclust.parallel.sums import ExactSums


class LabelSums:
    """Exact means, over any number of passes. A block that remembers adds only its rows that moved."""

    def __init__(self, data: Dataset, n_clusters: int) -> None:
        self._n_clusters = n_clusters
        self._sums = ClusterSums(data, n_clusters + 1)  # the last collects label -1

    def add(self, block: Block, labels: Array) -> None:
        former = block.state(self, lambda _: np.full(len(block), -1, np.int32))
        labels = np.where(labels < 0, np.int32(self._n_clusters), labels)
        moved = np.flatnonzero(labels != former)
        self._sums.move(block, Assigned(labels, moved.astype(np.int32), former[moved]))
        former[:] = labels

    def means(self) -> tuple[Array, Array]:
        """One collective, which ends a pass: the means (0 if empty) and masses."""
        means, masses = self._sums.means()
        return means[:-1], masses[:-1]


def label_means(data: Dataset, labeller: Labeller, n_clusters: int) -> Array:
    """Collective."""
    sums = LabelSums(data, n_clusters)
    data.map(lambda block: sums.add(block, labeller(block)))
    return sums.means()[0]


def sum_of_squares(data: Dataset, labeller: Labeller, centers: Array) -> float:
    """Collective. The weighted squared distances from rows to their centres. No label may be -1."""
    total, centers = ExactSums(), centers.astype(np.float64)
    data.map(lambda block: total.add(row_costs(block, centers, labeller(block))))
    return float(total.over(data.team)[0])


def stored_labels(data: Dataset, labels: Array) -> Labeller:
    """The labels of this rank's rows, block by block."""
    return lambda block: labels[data.span(block)]
