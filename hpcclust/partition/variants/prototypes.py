"""Huang's cost for mixed rows: squared distance on numbers, plus gamma for each category that differs."""

import functools
from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array, round_up
from hpcclust.data.block import Block, read_only
from hpcclust.data.dataset import Dataset
from hpcclust.engine.estimator import Labeller
from hpcclust.engine.metrics import in_order
from hpcclust.engine.selection import whole_weights
from hpcclust.errors import InputError
from hpcclust.kernels.metrics import SQEUCLIDEAN, WIDTH
from hpcclust.kernels.mixed import Mixed, find_prototypes
from hpcclust.kernels.tallies import pick_modes, tally_levels
from hpcclust.kernels.tiles import HEIGHT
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

    metric = "mixed"  # which `between` lacks: only trimming and supervision need that

    def __init__(self, mixture: Mixture, data: Dataset, n_clusters: int) -> None:
        super().__init__(data, n_clusters)
        self._mixture = mixture
        self._columns = np.concatenate([mixture.numeric, mixture.categorical])
        self._picks = in_order(n_clusters)

    def move_to(self, centers: Array) -> None:
        self.centers = self.as_centers(centers)
        self._prototypes = self.as_mixed(self.centers)

    def as_mixed(self, points: Array) -> Mixed:
        numeric, categorical, gamma = self._mixture
        points = np.asarray(points, np.float64)
        return Mixed(points.take(numeric, axis=1), points.take(categorical, axis=1), SQEUCLIDEAN, gamma)

    def nearest(self, block: Block) -> tuple[Array, Array]:
        found = np.empty((2, round_up(len(block), WIDTH)))
        scratch = np.empty((HEIGHT + len(self._columns), WIDTH))
        find_prototypes(block.rows, self._columns, self._prototypes, self._picks, scratch, found)
        return found[0, : len(block)].astype(np.int32), found[1, : len(block)]

    def best_centers(self, labeller: Labeller) -> tuple[Array, Array]:
        data, (numeric, categorical, _) = self.data, self._mixture
        offsets, levels = self.levels
        blank = np.zeros((self.n_clusters, len(levels)))
        tallies = PerThread(blank.copy)

        def tally(block: Block) -> None:
            labels = labeller(block)
            arrays = block.rows, read_only(labels), whole_weights(data, block)
            tally_levels(*arrays, categorical, offsets, levels, tallies.get())
            if len(numeric):
                self._sums.add(block, labels)

        data.map(tally, self.row_cycles)
        counts = data.team.allreduce(sum(tallies, blank))
        centers = self._sums.means()[0] if len(numeric) else np.empty((self.n_clusters, data.n_columns))
        pick_modes(counts, categorical, offsets, levels, centers)
        return centers, counts.sum(axis=1) == 0

    @functools.cached_property
    def levels(self) -> tuple[Array, Array]:
        """Collective on first use. Where each column's categories start, and all of them, sorted."""
        columns = self._mixture.categorical
        seen = PerThread(lambda: [np.empty(0)] * len(columns))

        def look(block: Block) -> None:
            seen.get()[:] = _merged([seen.get(), list(block.rows.T[columns])])

        self.data.map(look, 10 * len(columns))
        levels = self.data.team.combine(_merged([*seen] or [seen.get()]), _merged)
        sizes = np.array([len(each) for each in levels])
        if sizes.max() > MAX_LEVELS or self.n_clusters * sizes.sum() > MAX_COUNTS:
            raise InputError(
                f"column {columns[sizes.argmax()]} (counting from 0) has too many categories: the limits are "
                f"{MAX_LEVELS:,} in a column, and {MAX_COUNTS:,} for clusters x categories of all columns"
            )
        return np.append(0, sizes.cumsum()), np.concatenate(levels) + 0.0  # never -0.0


def _merged(parts: list[list[Array]]) -> list[Array]:
    """For each column, the sorted values of all parts, up to one more than the limit."""
    if len(parts) == 1:
        return parts[0]
    return [np.unique(np.concatenate(values))[: MAX_LEVELS + 1] for values in zip(*parts, strict=True)]
