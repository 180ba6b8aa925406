"""From a Dataset to the set that the islands search for medoids, and back to all rows."""

import functools
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.memory import format_size
from hpcclust.data.queries import top_rows
from hpcclust.engine.driver import Stage
from hpcclust.engine.metrics import Points, check_metric, pairwise_distances
from hpcclust.engine.summary import Summary, summarize
from hpcclust.errors import InputError
from hpcclust.parallel.streams import row_uniforms, stream_key
from hpcclust.parallel.threads import thread_count
from hpcclust.partition.gains import medoid_objective
from hpcclust.partition.medoids import require_apart
from hpcclust.partition.refining import MAX_EXACT_ROWS, refine
from hpcclust.swarm.medoids.objective import MedoidObjective
from hpcclust.swarm.objective import Refined
from hpcclust.swarm.search import Search

MIN_POINTS, MAX_POINTS = 4096, 6144
POINTS_PER_MEDOID = 40
PAIR_BYTES = 10
MOST_ELITES = 4
SAMPLED_ROUNDS, MAX_SWEEPS = 6, 8
USUAL_ROUNDS = 3  # after which sampling has nearly always converged
GENERATIONS_PER_SWEEP = 8
ROUND_PAIRS = 10_000 * 32_768  # candidates x sample in a sampled round on large data


def search_set_size(n_rows: int, n_clusters: int) -> int:
    if n_rows <= MAX_POINTS:
        return n_rows
    if 2 * n_clusters > MAX_POINTS:
        raise InputError(
            f"above {MAX_POINTS:,} rows, a search finds at most {MAX_POINTS // 2:,} medoids, not "
            f"{n_clusters:,}; the method kmedoids has no such limit"
        )
    return min(max(MIN_POINTS, POINTS_PER_MEDOID * n_clusters), MAX_POINTS)


class MedoidProblem:
    """`rows` and `weights` are the search set. Under "precomputed", `rows` is its part of the matrix."""

    def __init__(self, data: Dataset, n_clusters: int, metric: str, seed: int) -> None:
        self._data, self._metric, self._seed = data, metric, seed
        size = search_set_size(data.n_rows, n_clusters)
        check_metric(data, metric)
        is_matrix = metric == "precomputed"
        _require_memory(data, size**2 * (PAIR_BYTES + is_matrix * data.dtype.itemsize))
        summary = (_submatrix if is_matrix else summarize)(data, size, stream_key(seed, "search set"))
        self.rows, self.weights, self._indices = summary
        if len(self.rows) < n_clusters:
            raise InputError(
                f"a sample of the rows has only {len(self.rows):,} that carry weight, fewer than "
                f"{n_clusters:,} medoids; the method kmedoids needs no sample"
            )
        self._is_sample = size < data.n_rows
        self.objective = MedoidObjective(self._distances, self.weights, n_clusters)
        self._pair_seconds = self._time_a_pair() / (data.team.size * thread_count())
        self.notes = [
            f"the islands searched a weighted sample of {len(self.rows):,} rows; the medoids were then "
            "refined and scored on all rows"
        ] * self._is_sample
        self.refining_evals = self._is_sample * (MOST_ELITES + SAMPLED_ROUNDS + MAX_SWEEPS)

    def searched_by(self, kind: Callable[..., Search], **settings: Any) -> Search:
        return kind(self.objective, **settings)

    def _distances(self, points: slice, sites: slice) -> Array:
        if self._metric == "precomputed":
            return self.rows[points, sites]
        rows, others = self.rows[points], self.rows[sites]
        if len(rows) < len(others):  # the second argument is repacked, so it should be the smaller
            return np.ascontiguousarray(pairwise_distances(others, rows, self._metric).T)
        return pairwise_distances(rows, others, self._metric)

    def _time_a_pair(self) -> float:
        strip = functools.partial(self._distances, slice(None), slice(32))
        return min(timeit.repeat(strip, number=1, repeat=3)) / (32 * len(self.rows))

    def _effort(self, n_generations: int) -> tuple[int, int]:
        """Sampled rounds, and sweeps over all pairs. They follow the generations, which a run records."""
        if not self._is_sample:
            return 0, 0
        rounds = min(n_generations - 1, SAMPLED_ROUNDS)
        if self._metric == "precomputed":
            return 0, min(n_generations - 1, MAX_SWEEPS)
        may_sweep = self._data.n_rows <= MAX_EXACT_ROWS
        return rounds, min(n_generations // GENERATIONS_PER_SWEEP, MAX_SWEEPS) * may_sweep

    def refining_seconds(self, n_generations: int) -> float:
        n_rows, k = self._data.n_rows, self.objective.n_clusters
        rounds, sweeps = self._effort(n_generations)
        one_round = min(ROUND_PAIRS, n_rows**2 // 12) + n_rows * 30 * max(k, 8)
        n_pairs = 8 * n_rows * k + min(rounds, USUAL_ROUNDS) * one_round + sweeps * n_rows**2
        return self._pair_seconds * n_pairs

    def refine(self, elites: Array, n_generations: int, allowance: int, stage: Stage) -> Refined:
        """Scoring a further elite, a sampled round and a sweep are an evaluation each."""
        data, metric = self._data, self._metric
        elites = elites[: min(MOST_ELITES, 1 + allowance // 2) if self._is_sample else 1]
        contenders = np.unique(self._indices[np.sort(elites)], axis=0)
        values = [medoid_objective(data, Points.of(data, metric, indices)) for indices in contenders]
        indices, value, n_evals = contenders[np.argmin(values)], min(values), len(contenders) - 1
        rounds, sweeps = self._effort(n_generations)
        if n_steps := min(rounds + sweeps, allowance - n_evals):
            exact_rows = MAX_EXACT_ROWS if sweeps else 0
            seed = stream_key(self._seed, "refining")
            found = refine(data, metric, indices, stage, seed, n_steps, max_exact_rows=exact_rows)
            indices, value, n_evals = found.indices, found.objective, n_evals + found.n_iter
        if value == 0:
            require_apart(Points(metric, data.take(indices), indices))
        fitted = {"medoid_indices_": indices, "cluster_centers_": data.take(indices), "inertia_": value}
        return Refined(fitted, n_evals)


def _require_memory(data: Dataset, n_bytes: int) -> None:
    with data.team.together():
        if n_bytes > (spare := data.make_room(n_bytes)):
            raise InputError(
                f"a search for medoids needs {format_size(n_bytes)} on each rank for its table of costs, but "
                f"only {format_size(spare)} are left; the method kmedoids needs no table"
            )


def _submatrix(data: Dataset, size: int, seed: int) -> Summary:
    """Collective. Up to `size` rows of positive weight, drawn evenly, with the columns of the same rows."""

    def lots(block: Block) -> Array:
        return row_uniforms(seed, block.start, len(block)) * (block.row_weights() > 0)

    drawn = np.sort(top_rows(data, size, lots))

    def own(block: Block, indices: Array) -> Array:
        return indices[slice(*indices.searchsorted((block.start, block.stop)))] - block.start

    def joined(parts: list[Array]) -> Array:
        return np.concatenate([part for of_rank in data.team.allgather(parts) for part in of_rank])

    weights = joined(data.map(lambda block: block.row_weights()[own(block, drawn)]))
    indices = drawn[weights > 0]
    matrix = joined(data.map(lambda block: block.rows[own(block, indices)].take(indices, axis=1)))
    counts = data.map(lambda block: int(np.count_nonzero(block.row_weights())))
    n_weighted = data.team.total(sum(counts))
    return Summary(matrix, weights[weights > 0] * (n_weighted / len(indices)), indices)
