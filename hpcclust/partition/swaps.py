"""Improving medoids by swaps, on all rows of a Dataset."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import Outcome
from hpcclust.engine.metrics import Points
from hpcclust.partition.gains import Assignment, Gains, is_screened

NOISE = 1e-13  # a smaller share of the objective is rounding, not a gain


class Refined(NamedTuple):
    indices: Array  # rows of the whole input
    objective: float  # over all rows
    n_iter: int
    converged: bool
    is_swap_optimum: bool
    history: dict[str, Array]


def positive_rows(data: Dataset, indices: Array) -> Array:
    """Collective. Those of the rows that may be medoids: a row of weight 0 counts as absent."""
    if not data.is_weighted:
        return indices
    weights = np.zeros(len(indices))

    def look_up(block: Block) -> None:
        inside = (block.start <= indices) & (indices < block.stop)
        weights[inside] = block.weights[indices[inside] - block.start]

    data.map(look_up)
    return indices[data.team.allreduce(weights) > 0]


class Shortlist:
    """The candidates that have promised most so far, a few from each cluster."""

    def __init__(self, per_cluster: int) -> None:
        self._per_cluster = per_cluster
        self.indices, self._scores, self._homes = np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64)

    def offer(self, candidates: Points, gains: Gains) -> None:
        scores, homes = np.r_[self._scores, gains.best], np.r_[self._homes, gains.homes]
        order = np.lexsort((scores, homes))
        kept = order[np.arange(len(order)) - homes[order].searchsorted(homes[order]) < self._per_cluster]
        self.indices, self._scores, self._homes = (
            np.r_[self.indices, candidates.indices][kept],
            scores[kept],
            homes[kept],
        )


class Swaps:
    """Medoids that only ever improve. Every method is collective. `matrix` is as for `Assignment.bounds`."""

    def __init__(self, data: Dataset, metric: str, indices: Array, matrix: Dataset | None = None) -> None:
        self.data, self.metric, self.matrix = data, metric, matrix
        self.current = Assignment(data, Points.of(data, metric, indices))
        k, width = len(indices), 0 if matrix else self.current.medoids.rows.shape[1]
        # Candidates for one Allreduce. Ranks and threads have no say, since batches shape the search.
        self.batch = min(max((1 << 20) // max(k, width), 64), 2048)
        self.n_finalists = max(1, min(max(8, 64 // k), data.n_rows // (16 * k)))  # for each cluster

    @property
    def indices(self) -> Array:
        return self.current.medoids.indices

    @property
    def objective(self) -> float:
        return self.current.objective

    @property
    def bar(self) -> float:
        """The change that a swap must stay below."""
        return -NOISE * self.objective

    def move_to(self, indices: Array) -> None:
        if not np.array_equal(indices, self.indices):
            self.current = Assignment(self.data, Points.of(self.data, self.metric, indices))

    def batches(self, indices: Array) -> Iterator[Points]:
        for start in range(0, len(indices), self.batch):
            yield Points.of(self.data, self.metric, indices[start : start + self.batch])

    def all_candidates(self) -> Iterator[Points]:
        for start in range(0, self.data.n_rows, self.batch):
            rows = np.arange(start, min(start + self.batch, self.data.n_rows))
            yield from self.batches(positive_rows(self.data, rows))

    def result(self, outcome: Outcome, tried_all_rows: bool) -> Refined:
        self.move_to(outcome.state["indices"])
        history = outcome.history or {"objective": np.empty(0)}
        is_optimum = outcome.converged and tried_all_rows
        return Refined(self.indices, self.objective, outcome.n_steps, outcome.converged, is_optimum, history)

    def try_swaps(self, slots: Array, incoming: Points, at_most: float = np.inf) -> bool:
        """Put `incoming` in place of the medoids at `slots` if the objective falls, to `at_most` or less."""
        medoids = self.current.medoids
        rows, indices = medoids.rows.copy(), medoids.indices.copy()
        rows[slots], indices[slots] = incoming.rows, incoming.indices
        trial = Assignment(self.data, Points(self.metric, rows, indices), self.current)
        if is_better := trial.objective < self.objective and trial.objective <= at_most:
            self.current = trial
        return is_better

    def _apply(self, candidates: Points, gains: Gains) -> bool:
        """Swaps in different clusters hardly interact, so many go at once if they beat the best alone."""
        incoming, slots = gains.separate_swaps(self.bar)
        count = len(slots)
        while count:
            at_most = self.objective + gains.best.min() if count > 1 else np.inf
            if self.try_swaps(slots[:count], candidates[incoming[:count]], at_most):
                return True
            count //= 2
        return False

    def descend(self, candidates: Points, enough: float = 0.0) -> Gains:
        """Swap while these candidates gain the share `enough`. Returns their gains before, or bounds."""
        few = 4 * len(self.indices) + 16
        bounds_pay = len(candidates) > 2 * few and is_screened(self.metric, self.data.n_columns)
        if not (bounds_pay or self.matrix):
            return self._descend_exactly(candidates, few, enough)
        bounds, before = self.current.bounds(candidates, self.matrix), self.objective
        suspects = np.argsort(bounds.best, kind="stable")[: np.count_nonzero(bounds.best < self.bar)]
        suspects = suspects[~np.isin(candidates.indices[suspects], self.indices)]
        for part in np.split(suspects, [few]):
            if len(part) and self.objective == before:
                self._descend_exactly(candidates[np.sort(part)], few, enough)
        return bounds

    def _descend_exactly(self, candidates: Points, few: int, enough: float) -> Gains:
        gains = first = self.current.gains(candidates)
        latest = self.objective
        while self._apply(candidates, gains) and self.objective < latest * (1 - enough):
            latest = self.objective
            keep = min(int(np.count_nonzero(gains.best < 0)) + 16, few)
            candidates = candidates[np.sort(np.argsort(gains.best, kind="stable")[:keep])]
            gains = self.current.gains(candidates)
        return first

    def exhaust(self, indices: Array) -> None:
        """Go over these candidates until none of them helps."""
        before = np.inf
        while self.objective < before:
            before = self.objective
            for candidates in self.batches(indices):
                self.descend(candidates)

    def leap_to(self, indices: Array) -> tuple[Assignment, bool]:
        """Try a replicated optimum. Returns it, and whether its grid was fine enough to show all gains."""
        if np.array_equal(indices, self.indices):
            return self.current, True
        before = self.objective
        trial = Assignment(self.data, Points.of(self.data, self.metric, indices), self.current)
        if trial.objective < before:
            self.current = trial
        return trial, self.objective > before / 4 or self.objective == 0
