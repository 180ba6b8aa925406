"""Huang's cost for mixed rows: squared distance on numbers, plus gamma for each category that differs."""

import functools
from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array, round_up
from hpcclust.data.block import Block, read_only
from hpcclust.data.dataset import Dataset
from hpcclust.engine.estimator import Labeller
from hpcclust.engine.metrics import in_order, pairwise_distances, prepared
from hpcclust.engine.selection import whole_weights
from hpcclust.errors import InputError
from hpcclust.kernels.metrics import WIDTH
from hpcclust.kernels.mixed import find_prototypes
from hpcclust.kernels.tallies import tally_levels
from hpcclust.parallel.threads import PerThread
from hpcclust.partition.variants.geometry import Geometry

MAX_LEVELS = 100_000  # in one column
MAX_COUNTS = 1 << 26  # clusters x categories of all columns


class Mixture(NamedTuple):
    numeric: Array  # column numbers
    categorical: Array
    gamma: float


class Prototypes(Geometry):
    """Centres hold means and modes. Of equally common categories the lowest code is the mode."""

    metric = "mixed"

    def __init__(self, mixture: Mixture, data: Dataset, n_clusters: int) -> None:
        super().__init__(data, n_clusters)
        self._mixture = mixture
        self._columns = np.concatenate([mixture.numeric, mixture.categorical])
        self._picks = in_order(n_clusters)

    def move_to(self, centers: Array) -> None:
        self.centers = self.as_centers(centers)
        self._means, self._modes = (self.centers.take(columns, axis=1) for columns in self._mixture[:2])

    def nearest(self, block: Block) -> tuple[Array, Array]:
        found, panel = np.empty((2, round_up(len(block), WIDTH))), np.empty(len(self._columns) * WIDTH)
        rows = prepared(block.rows, "sqeuclidean")
        find_prototypes(
            rows, self._columns, self._means, self._modes, self._picks, self._mixture.gamma, panel, found
        )
        return found[0, : len(block)].astype(np.int32), found[1, : len(block)]

    def between(self, rows: Array, others: Array) -> Array:
        numeric, categorical, gamma = self._mixture
        parts = ((numeric, "sqeuclidean", 1), (categorical, "hamming", gamma * len(categorical)))
        costs = np.zeros((len(rows), len(others)))
        for columns, metric, factor in parts:
            if len(columns):
                costs += factor * pairwise_distances(rows.take(columns, 1), others.take(columns, 1), metric)
        return costs

    def best_centers(self, labeller: Labeller) -> tuple[Array, Array]:
        data, (numeric, categorical, _) = self.data, self._mixture
        if not len(categorical):
            return super().best_centers(labeller)
        offsets, levels = self.levels
        blank = np.zeros((self.n_clusters, len(levels)))
        tallies = PerThread(blank.copy)

        def tally(block: Block) -> None:
            labels = labeller(block)
            arrays = prepared(block.rows, "hamming"), read_only(labels), whole_weights(data, block)
            tally_levels(*arrays, categorical, offsets, levels, tallies.get())
            if len(numeric):
                self._sums.add(block, labels)

        data.map(tally)
        counts = data.team.allreduce(sum(tallies, blank))
        centers = self._sums.means()[0] if len(numeric) else np.empty((self.n_clusters, data.n_columns))
        for column, first, last in zip(categorical, offsets, offsets[1:], strict=False):
            centers[:, column] = levels[first + counts[:, first:last].argmax(axis=1)]
        return centers, counts.sum(axis=1) == 0

    @functools.cached_property
    def levels(self) -> tuple[Array, Array]:
        """Collective on first use. Where each column's categories start, and all of them, sorted."""
        columns = self._mixture.categorical

        def joined(parts: list[list[Array]]) -> list[Array]:
            merged = [
                np.unique(np.concatenate([[], *(part[i] for part in parts)])) for i in range(len(columns))
            ]
            return [each[: MAX_LEVELS + 1] + 0.0 for each in merged]

        seen = PerThread(lambda: joined([]))

        def look(block: Block) -> None:
            seen.get()[:] = joined([seen.get(), list(block.rows.T[columns])])

        self.data.map(look)
        levels = joined(self.data.team.allgather(joined(list(seen))))
        sizes = np.array([len(each) for each in levels])
        if sizes.max() > MAX_LEVELS or self.n_clusters * sizes.sum() > MAX_COUNTS:
            raise InputError(
                f"column {columns[sizes.argmax()]} (counting from 0) has too many categories: the limits are "
                f"{MAX_LEVELS:,} in a column, and {MAX_COUNTS:,} for clusters x categories of all columns"
            )
        return np.append(0, sizes.cumsum()), np.concatenate(levels)
