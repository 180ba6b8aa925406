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
from hpcclust.engine.summary import summarize
from hpcclust.parallel.streams import generator, stream_key
from hpcclust.parallel.sums import ExactSums
from hpcclust.partition.starts import best_of_runs, first_centers
from hpcclust.partition.variants.geometry import Geometry
from hpcclust.partition.variants.seeds import Seeder
from hpcclust.partition.variants.supervision import Supervision
from hpcclust.partition.variants.trimming import trimming_limit

UNSUPERVISED = Supervision()
SEEDING_ROWS = 2048
RESTART_ROWS = 16384
KEPT_SHARE = 0.75
RESTART_CENTERS = 512  # of all runs together


class Assignment:
    """The labels and costs of all rows at one set of centres. Creating it is collective."""

    def __init__(
        self, geometry: Geometry, state: State, trim: float, supervision: Supervision, settled: bool = False
    ) -> None:
        geometry.move_to(state["centers"])
        self._geometry, self._supervision = geometry, supervision
        self._nearest_key = _Key()
        self._total = ExactSums()
        self._counted: set[int] = set()  # the starts of the blocks in the total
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
        costs = costs * block.weights if block.weights.size else costs
        if block.start not in self._counted:
            self._counted.add(block.start)
            self._total.add(costs)
        return labels, costs

    def labels(self, block: Block) -> Array:
        return block.state(self, self._decide)[0]

    def costs(self, block: Block) -> Array:
        """Weighted, and 0 for trimmed rows."""
        return block.state(self, self._decide)[1]

    def objective(self) -> float:
        """Collective. Needs no pass of its own after one for the labels."""
        if not self._counted:
            self._geometry.data.map(self.labels, self._geometry.row_cycles)
        return float(self._total.over(self._geometry.data.team)[0])


class _Key:
    """An owner for state in blocks."""


def usual_runs(n_clusters: int) -> int:
    """Restarts for "auto". Runs with many clusters differ less, and cost more."""
    return min(10, max(1, RESTART_CENTERS // n_clusters))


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

        @functools.cache
        def seeder() -> Seeder:
            sample = summarize(data, max(SEEDING_ROWS, 16 * self.n_clusters), stream_key(seed, "seeds"))
            return Seeder(geometry, sample, self.trim)

        def afresh(run_seed: int) -> Array:
            return self._start(geometry, init, seeder, run_seed)

        def run(centers_for: Callable[[int], Array], part: Stage, run_seed: int) -> State:
            def start() -> State:
                return at_centers(geometry.as_centers(centers_for(run_seed)))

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

        # Half the runs keep most of the best centres so far, which ends a little lower than restarts alone.
        may_mend = isinstance(init, str) and init == "k-means++" and self.supervision is UNSUPERVISED
        n_mending = n_runs // 2 * may_mend
        best = best_of_runs(stage, "descent", n_runs - n_mending, seed, functools.partial(run, afresh))
        if not n_mending:
            return best

        def mended(run_seed: int) -> Array:
            order = generator(run_seed, "kept centres").permutation(self.n_clusters)
            kept = best["centers"][order[: int(KEPT_SHARE * self.n_clusters)]]
            return np.vstack([kept, seeder().complete(kept, run_seed)])

        part, part_seed = stage.child("mending"), stream_key(seed, "mending")
        other = best_of_runs(part, "descent", n_mending, part_seed, functools.partial(run, mended))
        return min(best, other, key=lambda found: found["objective"])

    def _start(self, geometry: Geometry, init: str | Array, seeder: Callable[[], Seeder], seed: int) -> Array:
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
            centers[missing] = seeder().complete(centers[~missing], seed)
        return centers

    def _step(self, geometry: Geometry, state: State) -> Step:
        assignment = Assignment(geometry, state, self.trim, self.supervision)
        centers, empty = geometry.best_centers(assignment.labels)
        objective = assignment.objective()
        settled = abs(state["objective"] - objective) * centers.size < self.tol * objective
        if empty.any():
            costliest = top_distinct_rows(geometry.data, int(empty.sum()), assignment.costs)
            centers[empty] = geometry.as_centers(np.resize(costliest, centers[empty].shape))
        moved = {"centers": centers, "assigned_to": state["centers"], "objective": objective}
        moved |= {"limit": assignment.limit, "linked": assignment.linked}
        return Step(moved, {"objective": objective}, settled or np.array_equal(centers, state["centers"]))
