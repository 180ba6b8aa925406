"""From all rows to a k-means search set, and from the islands' elites back to all rows."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block, read_only
from hpcclust.data.dataset import Dataset
from hpcclust.data.memory import format_size
from hpcclust.data.queries import top_distinct_rows, top_rows
from hpcclust.engine.driver import Stage, State, working_clock
from hpcclust.engine.nearest import NearestCenters, row_costs
from hpcclust.engine.summary import summarize
from hpcclust.errors import InputError
from hpcclust.kernels.survey import hash_rows
from hpcclust.parallel.sums import ExactSums
from hpcclust.parallel.threads import thread_count
from hpcclust.partition.lloyd import Lloyd
from hpcclust.swarm.hybrid.population import Population
from hpcclust.swarm.means.objective import KMeansObjective
from hpcclust.swarm.means.patchwork import MOST_WHOLE, Patchwork
from hpcclust.swarm.means.sketch import OPENING, sketched
from hpcclust.swarm.objective import Refined
from hpcclust.swarm.search import Search

MOST_ROWS, MOST_VALUES = 1 << 18, 1 << 21  # up to which the islands search all rows
VALUE_BYTES, THREAD_ROW_BYTES = 40, 100  # for all copies of the search set, and a thread's labels and margins
MOST_ELITES = 4
TRIAL_STEPS = 2  # of Lloyd's over all rows, by which the elites of a summary are told apart
MOST_STEPS = 300
TOLERANCE = 1e-6


def search_size(n_rows: int, n_columns: int, n_clusters: int) -> int:
    """How many rows the islands search."""
    if n_rows <= MOST_ROWS and n_rows * n_columns <= MOST_VALUES:
        return n_rows
    size = min(max(512 * n_clusters, 1 << 14), max(64 * n_clusters, 1 << 16))
    size = min(size, max(4 * MOST_VALUES // n_columns, 8 * n_clusters))
    return size if 2 * size < n_rows else n_rows  # a smaller saving is not worth a sample's noise


class KMeansProblem:
    """`rows` and `weights` are the search set, in which repeated rows are one."""

    def __init__(self, data: Dataset, n_clusters: int, seed: int) -> None:
        self._data, self._n_clusters, self._seed = data, n_clusters, seed
        size = search_size(*data.shape, n_clusters)
        _require_memory(data, size)
        started = working_clock()
        summary = summarize(data, size, seed)
        self._summary_seconds = working_clock() - started
        self.rows, self.weights = _without_repeats(summary.rows, summary.weights)
        while len(self.rows) < n_clusters:
            self._add_worst_served_rows()
        self._is_sample = size < data.n_rows
        self.refining_evals = self._is_sample * (MOST_ELITES * TRIAL_STEPS + MOST_STEPS)
        self._nearest: NearestCenters | None = None
        self.notes = self._is_sample * [
            f"the islands searched a weighted sample of {len(summary.rows):,} rows, to which their history "
            "and any target refer; the result was refined and scored on all rows"
        ]

    def _add_worst_served_rows(self) -> None:
        """For a sample that has too few distinct rows."""
        nearest = NearestCenters(self._data, self.rows)
        indices = top_rows(
            self._data,
            self._n_clusters,
            lambda block: row_costs(block, nearest.centers, nearest.assign(block).labels),
        )
        rows, weights = self._data.take_weighted(indices)
        rows, weights = np.vstack([self.rows, rows]), np.append(self.weights, weights)
        self.rows, self.weights = _without_repeats(rows[weights > 0], weights[weights > 0])

    def searched_by(self, kind: Callable[..., Population], **settings: Any) -> Search:
        search = kind(KMeansObjective(self.rows, self.weights, self._n_clusters), **settings)
        if self._n_clusters > MOST_WHOLE:
            return Patchwork(search, self.rows, self.weights)
        if opened := sketched(search, self.rows, self.weights, self._seed):
            self.refining_evals = self.refining_evals or OPENING
        return opened or search

    def _effort(self, n_generations: int) -> tuple[int, int]:
        """The elites to try and the steps for the best. A short search gets a short refinement."""
        n_elites = min(MOST_ELITES, 1 + n_generations // 8) if self._is_sample else 1
        return n_elites, min(MOST_STEPS, 1 + n_generations)

    def refining_seconds(self, n_generations: int) -> float:
        n_elites, n_steps = self._effort(n_generations)
        if not self._is_sample:
            return 0.002 + 1e-10 * self._data.n_rows * (self._n_clusters + 100) * (self._data.n_columns + 4)
        # Summarising took about two passes with 32 centres. A step scans only the rows in doubt.
        one_pass = self._summary_seconds * (0.25 + self._n_clusters / 256)
        return one_pass * (1 + 3 * n_elites + n_steps / 3)

    def refine(self, elites: Array, n_generations: int, allowance: int, stage: Stage) -> Refined:
        """A step of Lloyd's is an evaluation."""
        n_elites, n_steps = self._effort(n_generations)
        starts, n_evals = _distinct(elites)[: max(1, min(n_elites, allowance // (2 * TRIAL_STEPS)))], 0
        if len(starts) > 1:
            tried = [
                stage.once(f"elite {number + 1}", functools.partial(self._refined, start, TRIAL_STEPS))
                for number, start in enumerate(starts)
            ]
            starts = [min(tried, key=lambda found: found["objective"])["centers"]]
            n_evals = sum(found["n_steps"] for found in tried)
        best = stage.once(
            "best", functools.partial(self._refined, starts[0], min(n_steps, allowance - n_evals))
        )
        fitted = {"cluster_centers_": best["centers"], "inertia_": best["objective"]}
        refined, nearest = Refined(fitted, n_evals + best["n_steps"]), self._nearest
        if nearest is None:  # the result was taken from a checkpoint
            return refined
        return refined._replace(labeller=lambda block: nearest.assign(block).labels)

    def _refined(self, centers: Array, n_steps: int, stage: Stage) -> State:
        self._nearest = None
        lloyd = Lloyd(self._data, centers)
        descent = lloyd.run(stage, n_steps, TOLERANCE if self._is_sample else 0)
        # Labels and objective belong to the centres as they are returned, in the data's type.
        centers = descent.centers.astype(self._data.dtype)
        self._nearest = lloyd.nearest
        objective = _score_filled(lloyd.nearest, centers)
        return {"centers": centers, "objective": objective, "n_steps": descent.n_iter}


def _score_filled(nearest: NearestCenters, centers: Array) -> float:
    """Collective. The objective, once any centre that a short descent left without rows is put on one."""
    data = nearest.data

    def costs(block: Block) -> Array:
        return row_costs(block, nearest.centers, nearest.assign(block).labels)

    def tally(block: Block, labels: Array) -> None:
        total.add(costs(block))
        masses.add(block.row_weights(), labels)

    for _ in centers:
        nearest.move_to(centers)
        total, masses = ExactSums(), ExactSums(len(centers))
        nearest.visit(tally)
        if not (empty := masses.over(data.team) == 0).any():
            break
        centers[empty] = top_distinct_rows(data, int(empty.sum()), costs)
    return float(total.over(data.team)[0])


def _require_memory(data: Dataset, size: int) -> None:
    n_bytes = size * (VALUE_BYTES * data.n_columns + THREAD_ROW_BYTES * thread_count())
    with data.team.together():
        if n_bytes > (spare := data.make_room(n_bytes)):
            raise InputError(
                f"the islands need {format_size(n_bytes)} on each rank for the {size:,} rows they search, "
                f"and {format_size(spare)} are left; raise the memory limit, or use the method kmeans"
            )


def _without_repeats(rows: Array, weights: Array) -> tuple[Array, Array]:
    hashes = np.empty(len(rows), np.uint64)
    hash_rows(read_only(rows), hashes)
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return rows[firsts[order]], np.bincount(groups, weights)[order]


def _distinct(elites: Array) -> list[Array]:
    """The first of each set of centres, in whatever order they are."""
    by_centers: dict[bytes, Array] = {}
    for elite in elites:
        by_centers.setdefault(np.sort(elite, axis=0).tobytes(), elite)
    return list(by_centers.values())
