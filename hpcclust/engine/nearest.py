"""The nearest-centre engine: exact labels for centres that move, at the cost of the rows in doubt."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.survey import N_PROBES, Middle, checked_ranges, middle_of, probe_numbers
from hpcclust.engine.narrow_screen import NarrowScreen
from hpcclust.engine.screen import Screen
from hpcclust.engine.wide_screen import WideScreen
from hpcclust.kernels.exact import label_exactly, measure_costs
from hpcclust.kernels.screen import measure_drift
from hpcclust.parallel.sums import ExactSums
from hpcclust.parallel.threads import PerThread

T = TypeVar("T")
FEW_TERMS = 400_000  # are measured in float64 in less time than setting up a screen takes


def _suits_narrow(n_centers: int, width: int, passes_again: bool) -> bool:
    """Byte products are cheapest, but preparing a row for them pays only with many centres and columns."""
    # Fitted to timings. In a single pass the wide kernel also gains nothing from its better bounds.
    most_centers = (10 + 2200 / width + 100_000 / width**2) * (1 if passes_again else 4)
    return width < 24 or (n_centers <= most_centers and width <= 4096)


def _new_screen(middle: Middle, dtype: np.dtype, centers: Array, n_renewed: int = 0) -> Screen:
    """`n_renewed` rows will keep their bounds for further passes."""
    screen: Screen
    if _suits_narrow(len(centers), centers.shape[1], n_renewed > 0):
        screen = NarrowScreen(middle, dtype, len(centers), n_renewed)
    else:
        screen = WideScreen(middle, dtype, len(centers))
    screen.pack(centers, np.zeros(len(centers), np.float32))
    return screen


def _cycles_a_row(n_centers: int, width: int) -> float:
    return 10 + n_centers / 2 + width * (1 + n_centers / 16)


class Assigned(NamedTuple):
    """A block's labels, and its rows that changed label. Valid only during the visit."""

    labels: Array
    moved: Array
    moved_from: Array  # -1 if the block had no labels before

    @classmethod
    def anew(cls, labels: Array) -> "Assigned":
        return cls(labels, np.arange(len(labels), dtype=np.int32), np.full(len(labels), -1, np.int32))


class _Memory:
    labels: Array
    bounds: Array
    version: int | None = None  # of the centres that the labels belong to


class NearestCenters:
    """Labels the rows of one Dataset by Euclidean distance. Creating it is collective."""

    def __init__(self, data: Dataset, centers: Array) -> None:
        self.data = data
        self.centers = np.array(centers, dtype=np.float64, order="C")
        self._screen = _new_screen(Middle(*data.survey[:2]), data.dtype, self.centers, data.n_local)
        self._version = 0
        self._row_cycles = _cycles_a_row(*self.centers.shape)
        places = data.block_rows + self._screen.spare_places
        self._lists = PerThread(lambda: tuple(np.empty((2, places), np.int32)))

    def move_to(self, centers: Array) -> None:
        centers = np.array(centers, dtype=np.float64, order="C")
        drift = np.empty(len(centers), np.float32)
        measure_drift(self.centers, centers, self._screen.scale, drift)
        if drift.any() or not np.array_equal(centers, self.centers):
            self._screen.pack(centers, drift)
            self.centers = centers
            self._version += 1

    def assign(self, block: Block) -> Assigned:
        if not block.remembers:
            return Assigned.anew(self._screen.label(block.rows))
        memory, (listed, former) = block.state(self, lambda _: _Memory()), self._lists.get()
        version, memory.version = memory.version, self._version
        if version is None:
            memory.labels, memory.bounds = self._screen.start(block.rows)
            return Assigned.anew(memory.labels)
        if version < self._version - 1:
            before, (memory.labels, memory.bounds) = memory.labels, self._screen.start(block.rows)
            moved = np.flatnonzero(memory.labels != before).astype(np.int32)
            return Assigned(memory.labels, moved, before[moved])
        is_current = version == self._version
        count = (
            0 if is_current else self._screen.renew(block.rows, memory.labels, memory.bounds, listed, former)
        )
        return Assigned(memory.labels, listed[:count], former[:count])

    def visit(self, work: Callable[[Block, Array], T]) -> list[T]:
        """`work(block, labels)` for each of this rank's blocks."""
        return self.data.map(lambda block: work(block, self.assign(block).labels), self._row_cycles)

    def labels(self) -> Array:
        return self.data.per_row(lambda block: self.assign(block).labels, np.int32, cost=self._row_cycles)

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


def screen_around(centers: Array, dtype: np.dtype) -> Screen:
    """Placed by the centres alone, which spares a look at the rows."""
    centers = np.array(centers, dtype=np.float64, order="C")
    probes = centers[probe_numbers(len(centers))] if len(centers) > N_PROBES else centers
    return _new_screen(middle_of(probes, abs(centers[0, 0])), dtype, centers)


def label_once(data: Dataset, centers: Array) -> Callable[[Block], Array]:
    """Collective. A function from a block to its labels that keeps no state."""
    screen = _new_screen(Middle(*data.survey[:2]), data.dtype, np.array(centers, np.float64, order="C"))
    return lambda block: screen.label(block.rows)


def nearest_labels(data: Dataset, centers: Array) -> Array:
    """Collective. The labels of this rank's rows, in the same pass that refuses bad values."""
    if data.team.size == 1 and data.n_rows * len(centers) * (data.n_columns + 40) < FEW_TERMS:
        labels, rows = np.empty(data.n_rows, np.int32), data.block_at(0, data.n_rows).rows
        if label_exactly(rows, np.array(centers, np.float64, order="C"), labels):
            return labels
    screen = screen_around(centers, data.dtype)

    def label(block: Block) -> Array:
        if (labels := screen.label_unchecked(block.rows)) is not None:
            return labels
        checked_ranges(block, data.source is not None)
        return screen.label(block.rows)

    with data.team.together():
        return data.per_row(label, np.int32, cost=_cycles_a_row(*centers.shape))
