"""variant="published": a paper's search, its view of a clustering problem, and the descent that ends it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import Stage, unwatched
from hpcclust.engine.metrics import pairwise_distances, prepared
from hpcclust.engine.plus_plus import plus_plus
from hpcclust.partition.lloyd import Lloyd
from hpcclust.swarm.means.problem import KMeansProblem
from hpcclust.swarm.medoids.problem import MedoidProblem
from hpcclust.swarm.objective import PLENTY, Problem, Refined
from hpcclust.swarm.published.centers import MeanCenters, MedoidCenters
from hpcclust.swarm.published.colony import Labellings, PublishedColony
from hpcclust.swarm.published.unsquared import UnsquaredProblem
from hpcclust.swarm.search import Search

MICRO_CLUSTERS = 256  # longer label vectors learn too slowly
N_LANDMARKS = 16
LLOYD_STEPS = 300
SECONDS_PER_TERM = 2e-9


class _Setup(NamedTuple):
    problem: Problem
    search: Search
    # From the search's best and an allowance, perhaps 0, to the problem's solution and the evaluations used.
    descend: Callable[[Array, int], tuple[Array, int]]
    descent_terms: float  # roughly, its arithmetic


class Published:
    """A Problem that comes with its `search`. Creating it is collective.

    `metric` is None for means, and otherwise that of the medoids. `kind` is the search, with its `settings`.
    """

    refining_evals = PLENTY

    def __init__(
        self, kind: Any, data: Dataset, n_clusters: int, metric: str | None, seed: int, **settings: Any
    ) -> None:
        self._k, self._seed, self._has_ants = n_clusters, seed, kind is PublishedColony
        self._search_of = functools.partial(kind, **settings)
        if metric:
            self._setup = self._for_medoids(data, metric)
        else:
            self._setup = self._for_unsquared(data) if self._has_ants else self._for_means(data)
        self.search, self.notes = self._setup.search, self._setup.problem.notes

    def refining_seconds(self, n_generations: int) -> float:
        problem, _, _, descent_terms = self._setup
        return SECONDS_PER_TERM * descent_terms + problem.refining_seconds(n_generations)

    def refine(self, elites: Array, n_generations: int, allowance: int, stage: Stage) -> Refined:
        problem = self._setup.problem
        solution, n_evals = self._setup.descend(elites[0], allowance)
        left = allowance - n_evals if problem.refining_evals else 0
        refined = problem.refine(solution[None], n_generations, left, stage)
        return refined._replace(n_evals=n_evals + refined.n_evals)

    def _for_means(self, data: Dataset) -> _Setup:
        problem = KMeansProblem(data, self._k, self._seed)

        def descend(best: Array, allowance: int) -> tuple[Array, int]:
            rows = Dataset.private(problem.rows, problem.weights)
            lloyd = Lloyd(rows, best.reshape(self._k, -1))
            descent = lloyd.run(unwatched(rows.team), min(allowance, LLOYD_STEPS), 0)
            return descent.centers, descent.n_iter

        search = self._search_of(MeanCenters(problem.rows, problem.weights, self._k))
        return _Setup(problem, search, descend, len(problem.rows) * (self._k + 20) * (data.n_columns + 4))

    def _for_unsquared(self, data: Dataset) -> _Setup:
        problem = UnsquaredProblem(data, self._k, self._seed)
        rows, k = problem.rows, self._k
        sites = self._micro_sites(rows, problem.weights)
        owners, masses = _micro_clusters(sites, pairwise_distances(rows[sites], rows), problem.weights)
        search = self._search_of(Labellings(rows[sites], masses, k, has_medoids=False))
        terms = len(rows) * (len(rows) * (1 + data.n_columns / k) + 10 * k * data.n_columns)
        return _Setup(
            problem, search, lambda best, allowance: problem.descend(best[owners], allowance), terms
        )

    def _for_medoids(self, data: Dataset, metric: str) -> _Setup:
        problem = MedoidProblem(data, self._k, metric, self._seed)
        objective, weights = problem.objective, problem.weights
        rows = (
            _landmark_coordinates(problem.rows) if metric == "precomputed" else prepared(problem.rows, metric)
        )
        if self._has_ants:
            sites = self._micro_sites(rows, weights)
            gaps = objective.gaps(sites, np.arange(len(rows)))
            masses = _micro_clusters(sites, gaps, weights)[1]
            labellings = Labellings(gaps[:, sites].T.copy(), masses, self._k, has_medoids=True)
            search = self._search_of(labellings)

            def medoids_of(best: Array) -> Array:
                return sites[labellings.score(best[None].copy())[1][0]]
        else:
            landscape = MedoidCenters(rows, weights, objective)
            search = self._search_of(landscape)

            def medoids_of(best: Array) -> Array:
                return landscape.snapped(best[None])[0]

        def descend(best: Array, allowance: int) -> tuple[Array, int]:
            if not allowance:
                return medoids_of(best), 0
            walk = objective.walk(medoids_of(best), allowance)
            return walk.solution, walk.n_evals

        return _Setup(problem, search, descend, 10 * len(rows) ** 2 / self._k)

    def _micro_sites(self, rows: Array, weights: Array) -> Array:
        """The rows that the ants label: all, or at least k well-spread ones."""
        most = max(MICRO_CLUSTERS, 2 * self._k)
        if len(rows) <= most:
            return np.arange(len(rows))
        sites = plus_plus(rows, weights, most, self._seed)
        return sites if len(sites) >= self._k else np.union1d(sites, np.arange(self._k))


def _micro_clusters(sites: Array, gaps: Array, weights: Array) -> tuple[Array, Array]:
    """Each row's site and each site's weight, from the gaps between sites and rows."""
    owners = gaps.argmin(axis=0)
    owners[sites] = np.arange(len(sites))
    return owners, np.bincount(owners, weights)


def _landmark_coordinates(matrix: Array) -> Array:
    """Coordinates for rows that have none: their dissimilarities to landmarks chosen farthest first."""
    landmarks, least = [], np.full(len(matrix), np.inf)
    for _ in range(min(N_LANDMARKS, len(matrix))):
        landmarks.append(least.argmax())
        np.minimum(least, matrix[:, landmarks[-1]], out=least)
    return prepared(matrix[:, landmarks], "euclidean")
