"""The descent of all variants: assign rows by some rule, then move each centre to its best place."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import top_distinct_rows
from hpcclust.engine.driver import Stage, State, Step, unwatched
from hpcclust.engine.summary import Summary, summarize
from hpcclust.parallel.streams import stream_key
from hpcclust.parallel.sums import ExactSums
from hpcclust.partition.starts import best_of_runs, first_centers
from hpcclust.partition.variants.geometry import Geometry
from hpcclust.partition.variants.seeds import greedy_seeds
from hpcclust.partition.variants.supervision import Supervision
from hpcclust.partition.variants.trimming import trimming_limit

UNSUPERVISED = Supervision()
SEEDING_ROWS = 2048
RESTART_ROWS = 16384


class Assignment:
    """The labels and costs of all rows at one set of centres. Creating it is collective."""

    def __init__(
        self, geometry: Geometry, state: State, trim: float, supervision: Supervision, settled: bool = False
    ) -> None:
        geometry.move_to(state["centers"])
        self._geometry, self._supervision = geometry, supervision
        self._nearest_key = _Key()
        self.linked = state["linked"] if settled else supervision.assign_linked(geometry, state["linked"])
        self.limit = state["limit"]
        if trim and not settled:
            self.limit = trimming_limit(
                geometry.data, lambda block: self._nearest(block)[1], trim, self.limit
            )

    def _nearest(self, block: Block) -> tuple[Array, Array]:
        return block.state(self._nearest_key, self._geometry.nearest)

    def _decide(self, block: Block) -> tuple[Array, Array]:
        labels, costs = self._nearest(block)
        if self.limit < np.inf:
            labels, costs = np.where(costs > self.limit, -1, labels), np.where(costs > self.limit, 0, costs)
        if (forced := self._supervision.forced(block, self.linked)) is not None:
            rows = np.flatnonzero((forced >= 0) & (forced != labels))
            labels, costs = np.where(forced >= 0, forced, labels), costs.copy()
            if rows.size:
                table = self._geometry.between(block.rows[rows], self._geometry.centers)
                costs[rows] = table[np.arange(len(rows)), forced[rows]]
        return labels, costs * block.weights if block.weights.size else costs

    def labels(self, block: Block) -> Array:
        return block.state(self, self._decide)[0]

    def costs(self, block: Block) -> Array:
        """Weighted, and 0 for trimmed rows."""
        return block.state(self, self._decide)[1]

    def objective(self) -> float:
        """Collective."""
        total = ExactSums()
        self._geometry.data.map(lambda block: total.add(self.costs(block)))
        return float(total.over(self._geometry.data.team)[0])


class _Key:
    """An owner for state in blocks."""


def at_centers(centers: Array, limit: float = np.inf) -> State:
    """The state of a descent that has not begun. Rows that cost more than `limit` are trimmed."""
    return {"centers": centers, "limit": limit, "linked": np.empty(0, np.int32), "objective": np.inf}


@dataclass
class Variant:
    geometry: Callable[[Dataset, int], Geometry]
    n_clusters: int
    max_iter: int
    tol: float
    trim: float = 0.0
    supervision: Supervision = UNSUPERVISED

    def assign(self, data: Dataset, state: State, settled: bool = False) -> Assignment:
        """Collective. A `settled` state already holds the limit and the linked labels of its centres."""
        return Assignment(self.geometry(data, self.n_clusters), state, self.trim, self.supervision, settled)

    def fit(self, data: Dataset, stage: Stage, init: str | Array, n_runs: int, seed: int) -> State:
        """Collective. The best run. On large data the runs compete on a summary, and the winner goes on."""
        size = max(RESTART_ROWS, 64 * self.n_clusters)
        if n_runs == 1 or data.n_rows <= 2 * size or self.supervision is not UNSUPERVISED:
            return self._best_run(data, stage, init, n_runs, seed)

        def compete(_: Stage) -> Array:
            sample = summarize(data, size, seed).dataset()
            return self._best_run(sample, unwatched(sample.team), init, n_runs, seed)["centers"]

        return self._best_run(data, stage, stage.once("seeding", compete), 1, seed)

    def _best_run(self, data: Dataset, stage: Stage, init: str | Array, n_runs: int, seed: int) -> State:
        geometry = self.geometry(data, self.n_clusters)
        sample_size = max(SEEDING_ROWS, 16 * self.n_clusters)
        sample = functools.cache(lambda: summarize(data, sample_size, stream_key(seed, "seeds")))

        def run(part: Stage, run_seed: int) -> State:
            def start() -> State:
                return at_centers(geometry.as_centers(self._start(geometry, init, sample, run_seed)))

            outcome = part.iterate(start, lambda state: self._step(geometry, state), self.max_iter)
            # Labels and objective belong to the centres as they are returned, in the data's type.
            found = {**outcome.state, "centers": outcome.state["centers"].astype(data.dtype)}
            if not np.array_equal(found["centers"], found.pop("assigned_to")):
                last = Assignment(geometry, found, self.trim, self.supervision)
                found |= {"objective": last.objective(), "limit": last.limit, "linked": last.linked}
            return found | {
                "n_iter": outcome.n_steps,
                "converged": outcome.converged,
                "history": outcome.history,
            }

        return best_of_runs(stage, "descent", n_runs, seed, run)

    def _start(
        self, geometry: Geometry, init: str | Array, sample: Callable[[], Summary], seed: int
    ) -> Array:
        data = geometry.data
        if not isinstance(init, str):
            return init
        centers, missing = self.supervision.class_centers(geometry)
        if not missing.any():
            return centers
        is_plain = geometry.metric in ("sqeuclidean", "cosine") and not self.trim and missing.all()
        if is_plain or init == "random":
            centers[missing] = first_centers(init, int(missing.sum()), data, seed)
        else:
            centers[missing] = greedy_seeds(geometry, sample(), centers[~missing], self.trim, seed)
        return centers

    def _step(self, geometry: Geometry, state: State) -> Step:
        assignment = Assignment(geometry, state, self.trim, self.supervision)
        objective = assignment.objective()
        centers, empty = geometry.best_centers(assignment.labels)
        settled = abs(state["objective"] - objective) * centers.size < self.tol * objective
        if empty.any():
            costliest = top_distinct_rows(geometry.data, int(empty.sum()), assignment.costs)
            centers[empty] = geometry.as_centers(np.resize(costliest, centers[empty].shape))
        moved = {"centers": centers, "assigned_to": state["centers"], "objective": objective}
        moved |= {"limit": assignment.limit, "linked": assignment.linked}
        return Step(moved, {"objective": objective}, settled or np.array_equal(centers, state["centers"]))
