"""One set of medoids on all rows: its objective, and what any swap would change."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from hpcclust.arrays import Array, round_up
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.survey import middle_of
from hpcclust.engine.distance_matrix import relative_error
from hpcclust.engine.metrics import SQUARED_METRICS, NearestTwo, Points, as_panels, in_order
from hpcclust.kernels.screen import REACH, ROUNDOFF, TRUSTED
from hpcclust.kernels.swaps import (
    CHUNK,
    SLACK,
    Scratch,
    Screen,
    add_matrix_terms,
    add_swap_terms,
    measure_gaps,
    pair_up,
    read_table,
)
from hpcclust.kernels.tiles import HEIGHT, LANES
from hpcclust.parallel.sums import ExactSums
from hpcclust.parallel.threads import PerThread

Grid = tuple[float, float]
Adder = Callable[[Block, Array, Array], None]  # a block's terms, to a table and the removal losses

LARGEST = np.finfo(float).max  # stands in for an infinite distance, which a weight of 0 would make NaN
SCREENED_FROM_COLUMNS = 6
FEW_MOVED = 8  # if less than one in so many medoids moved, most rows keep their two nearest


class Gains:
    """What a batch of candidates would change in the objective, so the lower the better."""

    def __init__(self, table: Array, removal: Array, columns: Array) -> None:
        self._table, self._removal, self._columns = table, removal, columns
        size = round_up(len(columns), LANES)
        best, homes = np.empty(size), np.empty(size, np.int64)
        read_table(table, removal, best, homes)
        self.best = best[columns]  # of each candidate's swaps
        self.homes = homes[columns]  # the medoid whose rows each candidate would serve most
        self.adding = table[-1, columns]  # of the candidate without removing a medoid

    def swapping(self, candidate: int) -> Array:
        """For each medoid that the candidate might replace."""
        return self._table[:-1, self._columns[candidate]] + self._removal + self.adding[candidate]

    def separate_swaps(self, bar: float) -> tuple[Array, Array]:
        """Candidates and medoids to swap, each pair below `bar` and in its own clusters; the best first."""
        order = np.argsort(self.best, kind="stable")[: np.count_nonzero(self.best < bar)]
        taken, pairs = np.zeros(len(self._removal), bool), np.empty((len(self._removal), 2), np.int64)
        count = pair_up(
            self._table, self._removal, self._columns[order], self.homes[order], bar, taken, pairs
        )
        return order[pairs[:count, 0]], pairs[:count, 1]


class Assignment:
    """The rows' two nearest medoids. Creating it and all methods but `nearest` are collective.

    A `former` assignment, to mostly the same medoids, only saves work.
    """

    def __init__(self, data: Dataset, medoids: Points, former: "Assignment | None" = None) -> None:
        self.data, self.medoids = data, medoids
        find, total = self._finder(former), ExactSums()
        data.map(
            lambda block: total.add(_weighted(block, block.state(self, find).first)), medoids.cycles_per_row
        )
        self.objective = float(total.over(data.team)[0])

    def _finder(self, former: "Assignment | None") -> Callable[[Block], NearestTwo]:
        medoids = self.medoids
        slots = np.flatnonzero(former.medoids.indices != medoids.indices) if former else np.empty(0)
        if not former or not 0 < FEW_MOVED * len(slots) < len(medoids):
            return lambda block: medoids.nearest_two(block.rows)
        moved = former.medoids[slots].joined(medoids[slots])

        def update(block: Block) -> NearestTwo:
            if not block.remembers:
                return medoids.nearest_two(block.rows)
            nearest = NearestTwo(*map(np.copy, former.nearest(block)))
            touched = np.flatnonzero(moved.nearest_two(block.rows).first <= nearest.second)
            for field, values in zip(nearest, medoids.nearest_two(block.rows[touched]), strict=True):
                field[touched] = values
            return nearest

        return update

    def nearest(self, block: Block) -> NearestTwo:
        return block.state(self, self._finder(None))

    @functools.cached_property
    def _grid(self) -> Grid:
        """The most that a row is charged, and the number that rounds costs to their grid.

        A row that costs more than the whole objective rules its swap out, however much more. So an
        outlier that is its own medoid does not coarsen the grid for the other rows.
        """
        cap, total = 2 * self.objective, ExactSums()

        def add(block: Block) -> None:
            second = np.minimum(self.nearest(block).second, LARGEST)
            with np.errstate(over="ignore"):
                total.add(np.minimum(_weighted(block, second), cap))

        self.data.map(add, cost=30)
        return cap, grid_rounder(total.over(self.data.team)[0] + cap)

    def gains(self, candidates: Points) -> Gains:
        """One pass over the rows and one Allreduce."""
        if candidates.metric == "precomputed":
            return self._summed(*self._matrix_adder(candidates))
        return self._summed(*self._tile_adder(candidates, 0.0))

    def bounds(self, candidates: Points, matrix: Dataset | None = None) -> Gains:
        """Like `gains`, but a change may come out too low, by a few thousandths of the costs involved.

        `matrix` is the data's `distance_matrix`, if it has one.
        """
        if matrix or candidates.metric == "precomputed":
            return self._summed(*self._matrix_adder(candidates, matrix))
        return self._summed(*self._tile_adder(candidates, SLACK))

    def _summed(self, add: Adder, columns: Array) -> Gains:
        k = len(self.medoids)
        stride = round_up(len(columns), LANES) + 8  # no power of two, which would crowd a few cache sets

        def parts(sums: Array) -> tuple[Array, Array]:
            return sums[:-k].reshape(k + 1, stride), sums[-k:]

        sums = PerThread(lambda: np.zeros((k + 1) * stride + k))
        sums.get()  # a rank may have no rows
        self.data.map(lambda block: add(block, *parts(sums.get())), cost=len(columns) + 40)
        return Gains(*parts(self.data.team.allreduce(functools.reduce(operator.iadd, sums))), columns)

    def _matrix_adder(self, candidates: Points, matrix: Dataset | None = None) -> tuple[Adder, Array]:
        grid, factor = self._grid, 1 - relative_error(self.data.n_columns) if matrix else 1.0
        columns = candidates.indices[in_order(len(candidates), LANES)]
        n_consecutive = int(np.argmin(np.r_[np.diff(columns) == 1, False]) + 1) // LANES * LANES

        def add(block: Block, table: Array, removal: Array) -> None:
            distances = (matrix.block_at(block.start, block.stop) if matrix else block).rows
            rows, line = (distances, block.weights, tuple(self.nearest(block))), np.empty(len(columns))
            add_matrix_terms(*rows, grid, columns, n_consecutive, factor, line, table, removal)

        return add, np.arange(len(candidates))

    def _tile_adder(self, candidates: Points, slack: float) -> tuple[Adder, Array]:
        """Candidates of one cluster are put side by side, so that far rows can skip them together."""
        medoids, grid = self.medoids, self._grid
        order = np.argsort(medoids.nearest_two(candidates.rows).labels, kind="stable")
        ordered = candidates.prepared[order[in_order(len(order), LANES)]]
        panels, gaps = as_panels(ordered), np.full((len(ordered) // LANES, len(medoids)), np.inf)
        measure_gaps(medoids.code, panels, medoids.prepared, in_order(len(medoids)), gaps)
        screen = _screen(candidates.metric, ordered, slack)
        scratch = PerThread(lambda: _new_scratch(len(screen.panels[0])))

        def add(block: Block, table: Array, removal: Array) -> None:
            rows = medoids.facing(block.rows), block.weights, tuple(self.nearest(block))
            add_swap_terms(medoids.code, *rows, grid, (panels, gaps), screen, scratch.get(), table, removal)

        return add, np.argsort(order)


def grid_rounder(total: float) -> float:
    """Added and taken off again, it rounds costs to a grid on which sums up to `total` are exact."""
    return math.ldexp(3, math.frexp(total)[1])


def is_screened(metric: str, n_columns: int) -> bool:
    """Whether float32 products pay. Without them, `bounds` are no faster than `gains`."""
    return metric in SQUARED_METRICS and n_columns >= SCREENED_FROM_COLUMNS


def _screen(metric: str, candidates: Array, slack: float) -> Screen:
    """For prepared candidates in whole groups."""
    width = candidates.shape[1]
    if not is_screened(metric, width):
        return Screen(
            np.empty(0), 1.0, 0.0, np.empty((1, 0, LANES), np.float32), np.empty(0, np.float32), 0.0
        )
    origin, spread = middle_of(candidates[:: len(candidates) // LANES], 1.0)
    scale, error = 1 / min(max(spread, 1e-100), 1e100), 1.1 * (width + 16) * ROUNDOFF
    placed = np.clip((candidates - origin) * scale, -REACH, REACH)
    norms = np.einsum("ij,ij->i", placed, placed)
    norms = np.where(norms < TRUSTED, norms * (1 - error), np.nan).astype(np.float32)
    panels, slack = as_panels(-2 * placed.astype(np.float32), LANES), 0.0 if np.isnan(norms).any() else slack
    return Screen(np.append(origin, np.zeros(8)), scale, error, panels, norms, slack)


def _new_scratch(width: int) -> Scratch:
    return Scratch(
        picks=np.empty(CHUNK + HEIGHT, np.int32),
        hits=np.empty(CHUNK + HEIGHT, np.int32),
        reaches=np.empty(CHUNK),
        bars=np.empty(CHUNK),
        costs=np.empty((CHUNK, 3)),
        singles=np.empty((CHUNK + 2, width), np.float32),  # the last row's last vector spills over
        limits=np.empty(CHUNK, np.float32),
        norms=np.empty(CHUNK, np.float32),
        lanes=np.empty(CHUNK + HEIGHT, np.int32),
        partials=np.empty((CHUNK + HEIGHT, LANES), np.float32),
    )


def _weighted(block: Block, values: Array) -> Array:
    return values * block.weights if block.weights.size else values


def medoid_objective(data: Dataset, medoids: Points) -> float:
    """Collective. The weighted sum of distances from all rows to their nearest medoids."""
    return Assignment(data, medoids).objective
