"""Improving medoids by swaps, on all rows of a Dataset."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import Outcome, Stage, State, Step
from hpcclust.engine.metrics import Points
from hpcclust.engine.summary import Summary, spread_summary, summarize
from hpcclust.parallel.streams import stream_key
from hpcclust.parallel.team import split_rows
from hpcclust.partition.gains import Assignment, Gains, is_screened
from hpcclust.partition.replicated_swaps import NearPairs, all_pairs_optimum, suits_all_pairs, suits_lists

MAX_EXACT_ROWS = 50_000
SMALL_ROWS = 3000  # up to here, sampling saves nothing
TOLERANCE = 1e-3
HEAT = 8  # a first ranking uses this many times fewer rows, and keeps as many times fewer candidates
NOISE = 1e-13  # a smaller share of the objective is rounding, not a gain


class Refined(NamedTuple):
    indices: Array  # rows of the whole input
    objective: float  # over all rows
    n_iter: int
    converged: bool
    is_swap_optimum: bool
    history: dict[str, Array]


def batch_size(n_clusters: int, n_columns: int) -> int:
    """Candidates for one Allreduce. Ranks and threads have no say, since batches shape the search."""
    return min(max((1 << 20) // max(n_clusters, n_columns), 64), 2048)


def sample_size(n_clusters: int) -> int:
    """The most rows that stand in for all."""
    return max(32768, 64 * n_clusters)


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


def spread_out(summary: Summary, data: Dataset) -> Dataset:
    """Collective. The summary as a Dataset of `data`'s team, so that the ranks share the work on it."""
    share = split_rows(len(summary.rows), data.team.size, data.team.rank)
    mine = slice(share.start, share.stop)
    return Dataset.from_local(summary.rows[mine], data.team).with_weights(summary.weights[mine])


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
        self.data, self.metric, self._matrix = data, metric, matrix
        self.current = Assignment(data, Points.of(data, metric, indices))
        self.batch = batch_size(len(indices), 0 if matrix else self.current.medoids.rows.shape[1])
        k = len(indices)
        self._n_finalists = max(1, min(max(8, 64 // k), data.n_rows // (16 * k)))  # for each cluster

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
        if not (
            self._matrix or (len(candidates) > 2 * few and is_screened(self.metric, self.data.n_columns))
        ):
            return self._descend_exactly(candidates, few, enough)
        bounds, before = self.current.bounds(candidates, self._matrix), self.objective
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

    def sampled_round(self, seed: int, tol: float) -> Array:
        """Rank a pool of rows by their gains on a sample, and try the best on all rows. Returns those."""
        data, k = self.data, len(self.indices)
        quarter = max(data.n_rows, SMALL_ROWS) // 4
        summary = summarize(data, min(sample_size(k), quarter), seed)
        sample, size = spread_out(summary, data), min(max(8192, 32 * k), 1024 * k, quarter)
        scattered = summary.indices[:: max(1, 4 * len(summary.indices) // size)]
        pool = np.union1d(self.current.neighbours(size, stream_key(seed, "neighbours")), scattered)
        if sample.n_rows >= HEAT * max(64 * k, 256):
            heat = spread_summary(sample, sample.n_rows // HEAT, stream_key(seed, "heat"))
            pool = self._best_on(heat, pool, max(self._n_finalists, len(pool) // (HEAT * k)))
        finalists = self._best_on(sample, pool, self._n_finalists)
        for candidates in self.batches(finalists):
            self.descend(candidates, tol / 10)
        return finalists

    def _best_on(self, sample: Dataset, pool: Array, per_cluster: int) -> Array:
        assignment, shortlist = Assignment(sample, self.current.medoids), Shortlist(per_cluster)
        for candidates in self.batches(pool):
            shortlist.offer(candidates, assignment.bounds(candidates))
        return shortlist.indices

    def leap_to(self, indices: Array) -> tuple[Assignment, bool]:
        """Try a replicated optimum. Returns it, and whether its grid was fine enough to show all gains."""
        if np.array_equal(indices, self.indices):
            return self.current, True
        before = self.objective
        trial = Assignment(self.data, Points.of(self.data, self.metric, indices), self.current)
        if trial.objective < before:
            self.current = trial
        return trial, self.objective > before / 4 or self.objective == 0

    def sweep(self, state: State, in_time: Callable[[], bool]) -> Step:
        """Try all rows before state["tried_from"]; the others have been tried on these very medoids.

        One swap often opens others. Trying the most hopeful rows again (at once, if they are few)
        saves whole sweeps, except in a matrix, whose scattered columns are nearly as slow to read as all.
        """
        stop, tried_from, hopefuls = state["tried_from"], 0, Shortlist(self._n_finalists)
        for candidates in self.all_candidates():
            if candidates.indices[0] >= stop or self.objective == 0:
                break
            if not in_time():
                tried_from = self.data.n_rows
                break
            before = self.objective
            hopefuls.offer(candidates, self.descend(candidates))
            if self.objective < before:
                stop, tried_from = self.data.n_rows, int(candidates.indices[-1]) + 1
                again = np.union1d(state["hopefuls"], hopefuls.indices)
                is_due = len(again) < self.batch or tried_from == stop
                if is_due and self.data.n_rows > self.batch and self.metric != "precomputed":
                    self.exhaust(again)
        state = {**state, "indices": self.indices, "tried_from": tried_from, "hopefuls": hopefuls.indices}
        return Step(state, {"objective": self.objective}, tried_from == 0)


def refine(
    data: Dataset,
    metric: str,
    indices: Array,
    stage: Stage,
    seed: int,
    max_iter: int = 100,
    time_limit: float | None = None,
    tol: float = TOLERANCE,
    max_exact_rows: int = MAX_EXACT_ROWS,
    matrix: Dataset | None = None,
) -> Refined:
    """Collective. Improve the medoids at rows `indices`; `time_limit` counts seconds in `stage`.

    Rounds of sampled candidates go on until one gains less than the share `tol`. Then, up to
    `max_exact_rows` rows or with a precomputed matrix, sweeps try every row until none helps. Small
    clusters get there in rounds on lists of near pairs instead.
    """
    swaps = Swaps(data, metric, np.asarray(indices, np.int64), matrix)
    is_exact = data.n_rows <= max_exact_rows or metric == "precomputed"
    has_matrix = metric == "precomputed" or matrix is not None
    samples = not is_exact or (data.n_rows > max(SMALL_ROWS, 64 * len(indices)) and not has_matrix)
    is_small = is_exact and not matrix and suits_all_pairs(data, metric, len(indices))
    is_listed = is_exact and not matrix and not is_small and suits_lists(data, metric, len(indices))
    pairs = NearPairs(data, metric) if is_listed else None

    def in_time() -> bool:
        if time_limit is None or stage.seconds() < time_limit:
            return True
        stage.budget_reached()
        return False

    def step(state: State) -> Step:
        swaps.move_to(state["indices"])
        if is_small:
            _, is_final = swaps.leap_to(
                all_pairs_optimum(data, metric, swaps.indices, swaps.objective, swaps.bar)
            )
            return Step({**state, "indices": swaps.indices}, {"objective": swaps.objective}, is_final)
        if pairs and (radii := state["radii"]).size:
            if pairs.cover(radii):
                trial, is_final = swaps.leap_to(pairs.optimum(swaps.indices, swaps.objective, swaps.bar))
                state = {**state, "indices": swaps.indices, "radii": pairs.widened(radii, trial)}
                return Step(state, {"objective": swaps.objective}, is_final and state["radii"] is radii)
            state = {**state, "radii": np.empty(0)}
        if not state["sampling"]:
            return swaps.sweep(state, in_time)
        before, number = swaps.objective, state["rounds"] + 1
        hopefuls = swaps.sampled_round(stream_key(seed, "round", number), tol)
        gained = swaps.objective < before * (1 - tol)
        state = {
            **state,
            "indices": swaps.indices,
            "hopefuls": hopefuls,
            "rounds": number,
            "sampling": gained,
        }
        return Step(state, {"objective": swaps.objective}, not (gained or is_exact))

    def start() -> State:
        return {
            "indices": swaps.indices,
            "hopefuls": swaps.indices,
            "radii": pairs.widened(None, swaps.current) if pairs else np.empty(0),
            "sampling": samples,
            "rounds": 0,
            "tried_from": data.n_rows,
        }

    return swaps.result(stage.iterate(start, step, max_iter, time_limit), is_exact)
