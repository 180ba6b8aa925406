"""The k-means objective of the searches. A centre is a float64 point."""

import functools
import math

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from hpcclust.arrays import Array, round_up
from hpcclust.engine.merging import merged, ward_merged
from hpcclust.engine.plus_plus import plus_plus
from hpcclust.kernels.descent.layout import EFFORT, PASSES, STRIPE
from hpcclust.kernels.descent.surplus import take_census
from hpcclust.kernels.descent.trials import Trials, attempt, jump
from hpcclust.kernels.plus_plus import TRIALS
from hpcclust.parallel.threads import PerThread
from hpcclust.swarm.lockstep import kernel_key
from hpcclust.swarm.means.arrays import as_points, as_stripes, new_trials
from hpcclust.swarm.objective import PLENTY
from hpcclust.swarm.search import SCARCE

# Work is counted in rough CPU cycles. A task does TASK_WORK, within these numbers of passes over all rows.
TASK_WORK = 6_000_000
FEWEST_PASSES, MOST_PASSES = 8, 50
SURPLUSES = 0, 0.5, 1  # of seeds; regrouping gives better starts, but ones that are more alike
CALL_WORK = 100_000  # of the Python around an attempt
REGROUPING_JUMPS = 16  # for each cluster
UNDISTURBED = 0.01  # a centre that would move less than this, in squared radii, is left to the descent


class KMeansObjective:
    """Its arrays are built when it is first walked. `residuals` are as for `as_points`."""

    def __init__(self, rows: Array, weights: Array, n_clusters: int, residuals: Array | None = None) -> None:
        self.n_clusters, self._rows, self._weights = n_clusters, rows, weights
        points = functools.cache(lambda: as_points(rows, weights, n_clusters, residuals))
        self._trials = PerThread(lambda: new_trials(points(), n_clusters))
        self._pass_work = work = len(rows) * (
            130 + round_up(n_clusters, STRIPE) // STRIPE * (8 + 2 * rows.shape[1])
        )
        self._quota = min(max(TASK_WORK, FEWEST_PASSES * work), MOST_PASSES * work)

    def start(self, allowance: int, random: Generator) -> "KMeansWalk":
        rows, k = self._rows, self.n_clusters
        if allowance <= SCARCE:
            return self.walk(random.choice(rows, k, replace=False), allowance)
        growth = 1 + random.choice(SURPLUSES)
        seeds = rows[plus_plus(rows, self._weights, math.ceil(growth * k), kernel_key(random))]
        seeding = int(growth * TRIALS), int(growth * 2 * self._pass_work)
        walk = KMeansWalk(
            self._trials.get(), np.resize(seeds, (k, rows.shape[1])), allowance, self._quota, seeding
        )
        if len(seeds) > k:
            walk.regroup(seeds[k:].astype(np.float64), random)
        return walk

    def walk(self, centers: Array, allowance: int) -> "KMeansWalk":
        return KMeansWalk(self._trials.get(), centers, allowance, self._quota, (0, 0))

    def gaps(self, first: Array, second: Array) -> Array:
        return cdist(first, second, "sqeuclidean")

    def blend(self, centers: Array, targets: Array, shares: Array) -> Array:
        return centers + shares[:, None] * (targets - centers)


class KMeansWalk:
    """It works in its thread's `trials`, and wipes them first, so that earlier walks leave no trace."""

    def __init__(
        self, trials: Trials, centers: Array, allowance: int, quota: int, spent: tuple[int, int]
    ) -> None:
        self._trials, self._partition, self._spent = trials, trials.partition, trials.scratch.spent
        self._allowance, self._quota = int(allowance), int(quota)
        self._spent[:] = spent
        trials.partition.clocks.fill(0)
        trials.kept_costs.fill(np.nan)
        self._attempt(np.arange(len(centers)), centers, np.inf)

    @property
    def solution(self) -> Array:
        return self._partition.means.copy()

    @property
    def value(self) -> float:
        return float(self._partition.costs.sum())

    @property
    def labels(self) -> Array:
        return self._partition.labels

    @property
    def costs(self) -> Array:
        """Of each cluster."""
        return self._partition.costs

    @property
    def n_evals(self) -> int:
        return int(self._spent[PASSES])

    @property
    def tired(self) -> bool:
        return self._spent[PASSES] >= self._allowance or self._spent[EFFORT] >= self._quota

    def attempt(self, dropped: Array, added: Array) -> bool:
        self._spent[EFFORT] += CALL_WORK
        if len(added) > len(dropped) and self.n_evals + 1 < self._allowance:
            dropped, added = self._without_surplus(dropped, added)
        if self.n_evals >= self._allowance or not len(dropped):
            return False
        return self._attempt(dropped, added[: len(dropped)], self.value)

    def jump(self, counts: Array, random: Generator) -> None:
        counts = np.clip(counts, 1, len(self._partition.means)).astype(np.int64)
        jump(self._trials, counts, kernel_key(random), self._allowance, self._quota)

    def regroup(self, added: Array, random: Generator) -> None:
        """Attempt the best clustering that a small search finds for the pieces that more centres cut.

        In many columns that moves whole groups of rows, which no single row's move would begin.
        """
        k = len(self._partition.means)
        if self.n_evals + 1 >= self._allowance:
            return
        pool, masses = self._pieces(np.empty(0, np.int64), added)
        pool, masses = pool[masses > 0], masses[masses > 0]
        if len(pool) > k:
            pieces = KMeansObjective(pool, masses, k)
            small = KMeansWalk(
                pieces._trials.get(), merged(pool, masses, k), PLENTY, self._quota // 4, (0, 0)
            )
            small.jump(np.ones(REGROUPING_JUMPS * k), random)
            self._spent[EFFORT] += 4 * CALL_WORK + small._spent[EFFORT]
            self.attempt(np.arange(k), small.solution)

    def _attempt(self, places: Array, centers: Array, goal: float) -> bool:
        count = len(places)
        self._trials.places[:count], self._trials.centers[:count] = places, centers
        return attempt(self._trials, count, goal, self._allowance, self._quota)

    def _pieces(self, dropped: Array, added: Array) -> tuple[Array, Array]:
        """The means and masses of the clusters, and then of the added centres, once these have taken rows."""
        points, partition = self._trials.points, self._partition
        pool, masses = np.vstack([partition.means, added]), np.append(partition.masses, np.zeros(len(added)))
        masses[dropped] = 0
        table = as_stripes(added - points.origin, points.coarse.dtype)
        take_census(points, partition, self._trials.scratch, table, pool, masses)
        return pool, masses

    def _without_surplus(self, dropped: Array, added: Array) -> tuple[Array, Array]:
        """The places that change, and their centres, once the added take rows and Ward merges make room."""
        partition, k = self._partition, len(self._partition.means)
        pool, masses = self._pieces(dropped, added[:k])
        surplus = max(0, int(np.count_nonzero(masses)) - k)
        pool, masses = ward_merged(pool, masses, k)
        self._spent[EFFORT] += 2 * CALL_WORK + len(pool) * (len(pool) + 3 * surplus) * (
            15 + pool.shape[1] // 2
        )
        vacant, newcomers = np.flatnonzero(masses[:k] == 0), k + np.flatnonzero(masses[k:])
        pool[vacant[: len(newcomers)]] = pool[newcomers]
        shifts = np.square(pool[:k] - partition.means).sum(axis=1) * partition.masses
        places = np.flatnonzero(shifts > UNDISTURBED * partition.costs)
        return places, pool[places]
