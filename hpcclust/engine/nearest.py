"""The nearest-centre engine: exact labels for centres that move, at the cost of the rows in doubt."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.screens import SPARE_PLACES, screen_for
from hpcclust.kernels.exact import measure_costs
from hpcclust.kernels.screen import measure_drift
from hpcclust.parallel.sums import ExactSums
from hpcclust.parallel.threads import PerThread

T = TypeVar("T")


class Assigned(NamedTuple):
    """A block's labels, and its rows that changed label. Valid only during the visit."""

    labels: Array
    moved: Array
    moved_from: Array  # -1 if the block had no labels before


class _Memory:
    def __init__(self, block: Block) -> None:
        self.labels = np.zeros(len(block), np.int32)
        self.bounds = np.empty(0)
        self.version: int | None = None  # of the centres that the labels belong to


class NearestCenters:
    """Labels the rows of one Dataset by Euclidean distance. Creating it is collective."""

    def __init__(self, data: Dataset, centers: Array) -> None:
        self.data = data
        self.centers = np.array(centers, dtype=np.float64, order="C")
        self._screen = screen_for(data, len(centers))
        self._screen.pack(self.centers, np.zeros(len(centers), np.float32))
        self._version = 0
        self._row_cycles = 20 + len(centers) / 2 + data.n_columns * (1 + len(centers) / 16)
        self._lists = PerThread(lambda: np.empty((2, data.block_rows + SPARE_PLACES), np.int32))

    def move_to(self, centers: Array) -> None:
        centers = np.array(centers, dtype=np.float64, order="C")
        drift = np.empty(len(centers), np.float32)
        measure_drift(self.centers, centers, self._screen.scale, drift)
        if drift.any() or not np.array_equal(centers, self.centers):
            self._screen.pack(centers, drift)
            self.centers = centers
            self._version += 1

    def assign(self, block: Block) -> Assigned:
        memory, screen, n_rows = block.state(self, _Memory), self._screen, len(block)
        labels, (listed, former) = memory.labels, self._lists.get()
        if memory.version == self._version:
            return Assigned(labels, listed[:0], former[:0])
        if memory.version != self._version - 1:
            memory.bounds = screen.new_bounds(n_rows)
        is_new, memory.version = memory.version is None, self._version
        count = screen.assign(block.rows, labels, memory.bounds, listed, former)
        if is_new:
            count, listed[:n_rows], former[:n_rows] = n_rows, np.arange(n_rows, dtype=np.int32), -1
        return Assigned(labels, listed[:count], former[:count])

    def visit(self, work: Callable[[Block, Array], T]) -> list[T]:
        """`work(block, labels)` for each of this rank's blocks."""
        return self.data.map(lambda block: work(block, self.assign(block).labels), self._row_cycles)

    def labels(self) -> Array:
        return self.data.per_row(lambda block: self.assign(block).labels, np.int32)

    def objective(self, centers: Array | None = None) -> float:
        """Collective. The weighted sum of squared distances from rows to the centres of their labels."""
        targets = self.centers if centers is None else centers
        total = ExactSums()
        self.visit(lambda block, labels: total.add(row_costs(block, targets, labels)))
        return float(total.over(self.data.team)[0])


def row_costs(block: Block, centers: Array, labels: Array) -> Array:
    """Each row's weight times its squared distance to the float64 centre of its label."""
    costs = np.empty(len(block))
    measure_costs(block.rows, block.weights, centers, labels, costs)
    return costs


def label_once(data: Dataset, centers: Array) -> Callable[[Block], Array]:
    """Collective. A function from a block to its labels that keeps no state."""
    nearest = NearestCenters(data, centers)
    return lambda block: nearest.assign(Block(block.start, block.rows, remembers=False)).labels
