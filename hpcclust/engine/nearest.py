"""The nearest-centre engine: exact labels for centres that move, at the cost of the rows in doubt."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.screens import screen_for
from hpcclust.kernels.exact import measure_costs
from hpcclust.kernels.screen import measure_drift
from hpcclust.kernels.tiles import LANES
from hpcclust.parallel.sums import ExactSums
from hpcclust.parallel.threads import PerThread

T = TypeVar("T")


class Assigned(NamedTuple):
    """A block's labels, and its rows that changed label. Valid only during the visit."""

    labels: Array
    moved: Array
    moved_from: Array  # -1 if the block had no labels before


class _Memory:
    def __init__(self, labels: Array, bounds: Array) -> None:
        self.labels = labels
        self.bounds = bounds
        self.version = -1


class NearestCenters:
    """Labels the rows of one Dataset by Euclidean distance. Creating it is collective."""

    def __init__(self, data: Dataset, centers: Array) -> None:
        self.data = data
        self.centers = np.array(centers, dtype=np.float64, order="C")
        self._screen = screen = screen_for(data, self.centers)
        screen.pack(self.centers)
        self._version = 0
        self._scratch = PerThread(screen.new_scratch)
        self._moves = PerThread(lambda: np.empty((2, data.block_rows + 3 * LANES), np.int32))

    def move_to(self, centers: Array) -> None:
        centers = np.array(centers, dtype=np.float64, order="C")
        if np.array_equal(centers, self.centers):
            return
        measure_drift(self.centers, centers, self._screen.scale, self._screen.drift)
        self._screen.pack(centers)
        self.centers = centers
        self._version += 1

    def assign(self, block: Block) -> Assigned:
        screen = self._screen
        memory = block.state(self, self._new_memory)
        moved, moved_from = self._moves.get()
        n_moved = 0
        if memory.version != self._version:
            if 0 <= memory.version < self._version - 1:
                screen.forget(memory.bounds)  # the block missed a move, so its bounds no longer hold
            arrays = memory.labels, memory.bounds, moved, moved_from
            n_moved = screen.assign(block.rows, self.centers, screen.packed, self._scratch.get(), *arrays)
            memory.version = self._version
        return Assigned(memory.labels, moved[:n_moved], moved_from[:n_moved])

    def _new_memory(self, block: Block) -> _Memory:
        return _Memory(np.full(len(block), -1, np.int32), self._screen.new_bounds(len(block)))

    def visit(self, work: Callable[[Block, Array], T]) -> list[T]:
        """`work(block, labels)` for each of this rank's blocks."""
        return self.data.map(lambda block: work(block, self.assign(block).labels))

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
