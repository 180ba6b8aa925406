"""Exact cluster means, kept up to date from the rows that change cluster."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hpcclust.arrays import Array, aligned_zeros
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.nearest import Assigned, NearestCenters
from hpcclust.kernels.sums import STRIP, divide_limbs, move_rows
from hpcclust.parallel.sums import limb_grids
from hpcclust.parallel.threads import PerThread


class ClusterSums:
    """The weighted sum of rows and the mass of each cluster. Any thread may move rows."""

    def __init__(self, data: Dataset, n_clusters: int) -> None:
        self._team, self._width = data.team, data.n_columns
        value_bits, weight_bits = data.survey.value_bits, data.survey.weight_bits
        if data.is_weighted:
            value_bits = value_bits.times(weight_bits)
        # The kernel unrolls two limbs, so the range is widened if one would do.
        self._grids = limb_grids(
            value_bits._replace(lowest=min(value_bits.lowest, value_bits.highest - 52)), data.n_rows
        )
        self._mass_grids = limb_grids(weight_bits, data.n_rows)
        self._shape = (n_clusters, -(-data.n_columns // STRIP), len(self._grids), STRIP)
        # Blocks that remember their labels report changes; the others report all their rows every pass.
        self._kept = PerThread(partial(_new_limbs, self._shape, len(self._mass_grids)))
        self._one_pass = PerThread(partial(_new_limbs, self._shape, len(self._mass_grids)))

    def move(self, block: Block, assigned: Assigned) -> None:
        if len(assigned.moved):
            _, sums, masses = (self._kept if block.remembers else self._one_pass).get()
            move_rows(block.rows, block.weights, *assigned, self._grids, sums, self._mass_grids, masses)

    def means(self) -> tuple[Array, Array]:
        """One collective, which ends a pass: the clusters' means (0 if empty) and masses."""
        mine = self._kept.get()[0]
        # A thread's sums could grow without bound, as rows may leave by another thread than they came.
        for limbs, _, _ in self._kept:
            if limbs is not mine:
                mine += limbs
                limbs.fill(0)
        total = sum((limbs for limbs, _, _ in self._one_pass), mine)
        for limbs, _, _ in self._one_pass:
            limbs.fill(0)
        means, masses = np.zeros((self._shape[0], self._shape[1] * STRIP)), np.empty(self._shape[0])
        divide_limbs(*_parts(self._team.allreduce(total), self._shape), means, masses)
        return np.ascontiguousarray(means[:, : self._width]), masses


def _parts(limbs: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The sums and the masses."""
    return limbs[: math.prod(shape)].reshape(shape), limbs[math.prod(shape) :].reshape(-1, shape[0])


def _new_limbs(shape: tuple[int, ...], n_mass_limbs: int) -> tuple[Array, Array, Array]:
    limbs = aligned_zeros((math.prod(shape) + shape[0] * n_mass_limbs,), np.float64)
    return limbs, *_parts(limbs, shape)


class NearestMeans(NearestCenters):
    """Nearest centres, together with the means of the clusters that they form."""

    def __init__(self, data: Dataset, centers: Array) -> None:
        super().__init__(data, centers)
        self._sums = ClusterSums(data, len(centers))

    def assign(self, block: Block) -> Assigned:
        assigned = super().assign(block)
        if block.remembers:
            self._sums.move(block, assigned)
        return assigned

    def means(self, also: Callable[[Block], None] | None = None) -> tuple[Array, Array]:
        """One pass and one collective: the means (0 if empty) and masses of the current clusters.

        `also` sees each block, which saves it a pass of its own.
        """

        def add(block: Block) -> None:
            assigned = self.assign(block)
            if not block.remembers:
                self._sums.move(block, assigned)
            if also:
                also(block)

        self.data.map(add, self._row_cycles)
        return self._sums.means()
