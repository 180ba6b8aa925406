"""One set of medoids on all rows: its objective, and what any swap would change."""

import functools
import math
from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.metrics import NearestTwo, Points, as_panels, in_order
from hpcclust.kernels.metrics import WIDTH
from hpcclust.kernels.screen import REACH, ROUNDOFF, TRUSTED
from hpcclust.kernels.swaps import (
    CHUNK,
    LEVEL_BITS,
    Scratch,
    Screen,
    add_matrix_terms,
    add_swap_terms,
    keep_neighbours,
)
from hpcclust.kernels.tiles import HEIGHT, LANES
from hpcclust.parallel.sums import ExactSums
from hpcclust.parallel.threads import PerThread

SCREENED_METRICS, SCREENED_FROM_COLUMNS = ("euclidean", "sqeuclidean", "cosine"), 6


class Gains(NamedTuple):
    """Changes of the objective, so the lower the better."""

    swapping: Array  # [candidate, medoid]
    best: Array  # of each candidate's swaps
    adding: Array  # the candidate without removing a medoid
    homes: Array  # the medoid whose rows each candidate serves most


class Assignment:
    """The rows' two nearest medoids. Creating it and all methods but `nearest` are collective."""

    def __init__(self, data: Dataset, medoids: Points) -> None:
        self.data, self.medoids = data, medoids
        total = ExactSums()
        data.map(lambda block: total.add(_weighted(block, self.nearest(block).first)))
        self.objective = float(total.over(data.team)[0])

    def nearest(self, block: Block) -> NearestTwo:
        return block.state(self, lambda block: self.medoids.nearest_two(block.rows))

    @functools.cached_property
    def _grid(self) -> tuple[float, float]:
        """The most that a row is charged, and the number that rounds costs to their grid.

        A row that costs more than the whole objective rules its swap out, however much more. So an
        outlier that is its own medoid does not coarsen the grid for the other rows.
        """
        cap, total = 2 * self.objective, ExactSums()

        def add(block: Block) -> None:
            second = np.minimum(self.nearest(block).second, np.finfo(float).max)
            with np.errstate(over="ignore"):
                total.add(np.minimum(_weighted(block, second), cap))

        self.data.map(add)
        return cap, math.ldexp(3, math.frexp(total.over(self.data.team)[0] + cap)[1])

    def gains(self, candidates: Points) -> Gains:
        """One pass over the rows and one Allreduce."""
        medoids, grid = self.medoids, self._grid
        count, k = len(candidates), len(medoids)
        lanes = in_order(count, LANES)
        shape = (len(lanes) // WIDTH, k + 1, WIDTH)
        sums = PerThread(lambda: (np.zeros(shape), np.zeros(k)))
        if medoids.metric == "precomputed":
            order, columns = np.arange(count), candidates.indices[lanes]

            def add(block: Block) -> None:
                nearest, line = tuple(self.nearest(block)), np.empty(len(columns))
                add_matrix_terms(block.rows, block.weights, nearest, grid, columns, line, *sums.get())
        else:
            # Candidates of one cluster share a panel, so that far rows can skip all of it.
            distances = medoids.distances(candidates.rows)
            order = np.argsort(distances.argmin(axis=1), kind="stable")
            ordered = candidates.prepared[order[lanes]]
            panels = as_panels(ordered)
            gaps = distances[order[lanes]].reshape(-1, LANES, k).min(axis=1)
            screen = _screen(candidates.metric, ordered)
            scratch = PerThread(lambda: _new_scratch(len(screen.panels[0])))

            def add(block: Block) -> None:
                rows = medoids.facing(block.rows), block.weights, tuple(self.nearest(block))
                add_swap_terms(medoids.code, *rows, grid, (panels, gaps), screen, scratch.get(), *sums.get())

        self.data.map(add)
        totals = np.zeros((count + 1, k + 1))
        for table, removal in sums:
            totals[order] += table.transpose(0, 2, 1).reshape(-1, k + 1)[:count]
            totals[count, :k] += removal
        totals = self.data.team.allreduce(totals)
        recovered, adding, removal = totals[:count, :k], totals[:count, k], totals[count, :k]
        swapping = recovered + removal + adding[:, None]
        return Gains(swapping, swapping.min(axis=1), adding, recovered.argmin(axis=1))

    def neighbours(self, count: int, key: int) -> Array:
        """About `count` rows around the medoids: the very nearest, and ever sparser ones further out."""
        k = len(self.medoids)
        n_levels = max(1, math.ceil(math.log2(self.data.n_rows / count) / LEVEL_BITS))
        shape = (k, n_levels, -(-count // (k * n_levels)))

        def new_lists() -> tuple[Array, Array]:
            return np.full(shape, np.inf), np.full(shape, -1)

        def merged(lists: list[tuple[Array, Array]]) -> tuple[Array, Array]:
            distances, rows = (np.concatenate(field, axis=2) for field in zip(*lists, strict=True))
            order = np.lexsort((rows, distances))[:, :, : shape[2]]
            return np.take_along_axis(distances, order, 2), np.take_along_axis(rows, order, 2)

        kept = PerThread(new_lists)
        self.data.map(
            lambda block: keep_neighbours(
                tuple(self.nearest(block)), block.weights, key, block.start, *kept.get()
            )
        )
        rows = merged(self.data.team.allgather(merged(list(kept) or [new_lists()])))[1]
        return rows[rows >= 0]


def _screen(metric: str, candidates: Array) -> Screen:
    """For prepared candidates in whole groups. Its origin and scale affect the speed only."""
    width = candidates.shape[1]
    if metric not in SCREENED_METRICS or width < SCREENED_FROM_COLUMNS:
        return Screen(np.empty(0), 1.0, 0.0, np.empty((1, 0, LANES), np.float32), np.empty(0, np.float32))
    probes = candidates[:: len(candidates) // LANES]
    origin = np.sort(probes, axis=0)[LANES // 2]
    spread = np.sort(np.abs(probes - origin).max(axis=1))[LANES // 2]
    scale, error = 1 / float(np.clip(spread or 1, 1e-100, 1e100)), 1.1 * (width + 16) * ROUNDOFF
    placed = np.clip((candidates - origin) * scale, -REACH, REACH)
    norms = np.einsum("ij,ij->i", placed, placed)
    norms = np.where(norms < TRUSTED, norms * (1 - error), np.nan).astype(np.float32)
    return Screen(
        np.r_[origin, np.zeros(8)], scale, error, as_panels(-2 * placed.astype(np.float32), LANES), norms
    )


def _new_scratch(width: int) -> Scratch:
    return Scratch(
        picks=np.empty(CHUNK + HEIGHT, np.int32),
        hits=np.empty(CHUNK + HEIGHT, np.int32),
        reaches=np.empty(CHUNK),
        bars=np.empty(CHUNK),
        costs=np.empty((CHUNK, 3)),
        singles=np.empty((CHUNK + 2, width), np.float32),  # the last row's last vector spills over
        limits=np.empty(CHUNK, np.float32),
        lanes=np.empty(CHUNK + HEIGHT, np.int32),
    )


def _weighted(block: Block, values: Array) -> Array:
    return values * block.weights if block.weights.size else values


def medoid_objective(data: Dataset, medoids: Points) -> float:
    """Collective. The weighted sum of distances from all rows to their nearest medoids."""
    return Assignment(data, medoids).objective
