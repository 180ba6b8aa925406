"""From a start to a swap optimum, or close to one, by the kind of step that suits the data's shape."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import Stage, State, Step
from hpcclust.parallel.streams import stream_key
from hpcclust.partition.replicated_swaps import NearPairs, all_pairs_optimum, suits_all_pairs, suits_lists
from hpcclust.partition.sampled_swaps import SMALL_ROWS, sampled_round
from hpcclust.partition.swaps import Refined, Shortlist, Swaps

MAX_EXACT_ROWS = 50_000
TOLERANCE = 1e-3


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
    `max_exact_rows` rows or with a precomputed matrix, sweeps try every row until none helps. Few rows, or
    small clusters, get there on replicated pairs instead. `matrix` is the data's `distance_matrix`.
    """
    swaps = Swaps(data, metric, np.asarray(indices, np.int64), matrix)
    is_exact = data.n_rows <= max_exact_rows or metric == "precomputed"
    steps = _Steps(swaps, stage, seed, time_limit, tol, is_exact)
    return swaps.result(stage.iterate(steps.start, steps.step, max_iter, time_limit), is_exact)


class _Steps:
    """state["kind"] names the method that makes the next step."""

    def __init__(
        self, swaps: Swaps, stage: Stage, seed: int, time_limit: float | None, tol: float, is_exact: bool
    ) -> None:
        self._swaps, self._stage, self._seed = swaps, stage, seed
        self._time_limit, self._tol, self._is_exact = time_limit, tol, is_exact
        self._first_kind = self._kind_for_shape()
        if self._first_kind == "lists":
            self._pairs = NearPairs(swaps.data, swaps.metric)

    def _kind_for_shape(self) -> str:
        data, metric, k = self._swaps.data, self._swaps.metric, len(self._swaps.indices)
        if not self._is_exact:
            return "sampled"
        if self._swaps.matrix:
            return "sweep"
        if suits_all_pairs(data, metric, k):
            return "all_pairs"
        if suits_lists(data, metric, k):
            return "lists"
        return "sampled" if data.n_rows > max(SMALL_ROWS, 64 * k) and metric != "precomputed" else "sweep"

    def start(self) -> State:
        swaps, kind = self._swaps, self._first_kind
        state = {"kind": kind, "indices": swaps.indices, "hopefuls": swaps.indices, "rounds": 0}
        radii = self._pairs.widened(None, swaps.current) if kind == "lists" else np.empty(0)
        return {**state, "radii": radii, "tried_from": swaps.data.n_rows}

    def step(self, state: State) -> Step:
        swaps = self._swaps
        swaps.move_to(state["indices"])
        changes, converged = getattr(self, state["kind"])(state)
        return Step({**state, **changes, "indices": swaps.indices}, {"objective": swaps.objective}, converged)

    def all_pairs(self, state: State) -> tuple[State, bool]:
        return {}, self._swaps.leap_to(all_pairs_optimum(self._swaps))[1]

    def lists(self, state: State) -> tuple[State, bool]:
        if not self._pairs.cover(state["radii"]):
            changes, converged = self.sweep(state)
            return {**changes, "kind": "sweep"}, converged
        trial, is_final = self._swaps.leap_to(self._pairs.optimum(self._swaps))
        radii = self._pairs.widened(state["radii"], trial)
        return {"radii": radii}, is_final and np.array_equal(radii, state["radii"])

    def sampled(self, state: State) -> tuple[State, bool]:
        before, number = self._swaps.objective, state["rounds"] + 1
        hopefuls = sampled_round(self._swaps, stream_key(self._seed, "round", number), self._tol)
        gained = self._swaps.objective < before * (1 - self._tol)
        changes = {"hopefuls": hopefuls, "rounds": number, "kind": "sampled" if gained else "sweep"}
        return changes, not (gained or self._is_exact)

    def sweep(self, state: State) -> tuple[State, bool]:
        """Try all rows before state["tried_from"]; the others have been tried on these very medoids.

        One swap often opens others. Trying the most hopeful rows again (at once, if they are few)
        saves whole sweeps, except in a matrix, whose scattered columns are nearly as slow to read as all.
        """
        swaps, n_rows = self._swaps, self._swaps.data.n_rows
        stop, tried_from, hopefuls = state["tried_from"], 0, Shortlist(swaps.n_finalists)
        retries = n_rows > swaps.batch and swaps.metric != "precomputed"
        for candidates in swaps.all_candidates():
            if candidates.indices[0] >= stop or swaps.objective == 0:
                break
            if self._time_limit is not None and self._stage.seconds() >= self._time_limit:
                self._stage.budget_reached()
                tried_from = n_rows
                break
            before = swaps.objective
            hopefuls.offer(candidates, swaps.descend(candidates))
            if swaps.objective < before:
                stop, tried_from = n_rows, int(candidates.indices[-1]) + 1
                again = np.union1d(state["hopefuls"], hopefuls.indices)
                if retries and (len(again) < swaps.batch or tried_from == n_rows):
                    swaps.exhaust(again)
        return {"tried_from": tried_from, "hopefuls": hopefuls.indices}, tried_from == 0
