"""The k-medoids objective of the searches. A centre is the position of a row in the search set."""

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.kernels.sites.regions import N_STATES, SCRATCH_ROWS
from hpcclust.kernels.sites.service import Agenda, Service
from hpcclust.kernels.sites.walk import EVALS_LEFT, TOTAL, WORK_LEFT, Walker, attempt, begin, jump
from hpcclust.swarm.medoids.cost_table import Distances, cost_table
from hpcclust.swarm.objective import PLENTY

# One jump for so many medoids disturbs regions that seldom touch, and each is judged by itself.
MEDOIDS_PER_JUMP = 20
# A task's share of work is so many passes, within these limits in steps of about a nanosecond.
TASK_PASSES = 10
TASK_WORK = 3_000_000, 20_000_000


class MedoidObjective:
    def __init__(self, distances: Distances, weights: Array, n_clusters: int) -> None:
        self.n_clusters, self.n_points = n_clusters, len(weights)
        self.table, self.unit = cost_table(distances, weights, n_clusters)
        self._weights = weights

    def start(self, allowance: int, random: Generator) -> "MedoidWalk":
        """Medoids are drawn in proportion to the points' costs so far, in batches that grow."""
        costs = self.table.costs[:, : self.n_points]
        batch = drawn = _draw(self._weights, 1, random)
        least = costs[batch[0]]
        while len(drawn) < self.n_clusters:
            least = np.minimum(least, costs[batch].min(axis=0))
            batch = _draw(least, min(1 + len(drawn) // 3, self.n_clusters - len(drawn)), random)
            drawn = np.concatenate([drawn, batch])
        return self.walk(drawn, allowance)

    def walk(self, centers: Array, allowance: int) -> "MedoidWalk":
        return MedoidWalk(self, centers, allowance)

    def gaps(self, first: Array, second: Array) -> Array:
        return self._between(first[:, None], second)

    def blend(self, centers: Array, targets: Array, shares: Array) -> Array:
        """Among the rows around both ends, the one that would be nearest to the blend in Euclidean space."""
        around = self.table.near_sites[:, : 2 * self.n_points // self.n_clusters + 4]
        ends, shares = (centers[:, None], targets[:, None]), np.reshape(shares, (-1, 1))
        rows = np.hstack([*ends, around[centers], around[targets]])
        here, there = (self._between(end, rows) for end in ends)
        scale = np.maximum(here.max(axis=1, keepdims=True), self.unit)
        misfit = (1 - shares) * (here / scale) ** 2 + shares * (there / scale) ** 2
        return rows[np.arange(len(rows)), misfit.argmin(axis=1)].astype(np.int32)

    def _between(self, sites: Array, points: Array) -> Array:
        return self.table.costs[sites, points] * (sites != points) * (self.unit / self._weights[points])


def _draw(odds: Array, count: int, random: Generator) -> Array:
    """Positions in proportion to their odds, with repeats."""
    totals = odds.cumsum()
    return totals.searchsorted(random.random(count) * totals[-1]).astype(np.int32)


class MedoidWalk:
    """An attempt keeps only the regions that gain. It also crosses plateaus, which is no success."""

    def __init__(self, objective: MedoidObjective, centers: Array, allowance: int) -> None:
        self._unit, self._allowance = objective.unit, min(allowance, PLENTY)
        table, n_points, k = objective.table, objective.n_points, objective.n_clusters
        examining_work = (
            20 * n_points if table.has_large_clusters else 6 * (n_points // k) ** 2 + n_points // 2
        )
        work = np.clip(TASK_PASSES * k * examining_work, *TASK_WORK)
        self._walker = Walker(
            medoids=centers.astype(np.int32),
            ledger=np.array([0, self._allowance, work, examining_work], np.int64),
            wanted=np.empty(n_points, bool),
            extra=np.zeros(n_points, np.int64),
            touched=np.empty(n_points + 1, np.uint16),
            scratch=np.empty((SCRATCH_ROWS, max(n_points, N_STATES)), np.int64),
        )
        ring, spare = np.empty((2, table.costs.shape[1]), np.int32)
        agenda = Agenda(ring, np.zeros(n_points, bool), np.zeros(2, np.int64), spare)
        self._current = _new_service(*table.costs.shape)
        self._arrays = table, self._current, _new_service(*table.costs.shape), agenda, self._walker
        begin(table, self._current, agenda, self._walker)

    @property
    def solution(self) -> Array:
        return self._walker.medoids.copy()

    @property
    def value(self) -> float:
        return self._unit * int(self._walker.ledger[TOTAL])

    @property
    def n_evals(self) -> int:
        return self._allowance - int(self._walker.ledger[EVALS_LEFT])

    @property
    def tired(self) -> bool:
        return self._walker.ledger[WORK_LEFT] <= 0 or self.n_evals >= self._allowance

    def attempt(self, dropped: Array, added: Array) -> bool:
        before, wanted = self.value, self._walker.wanted
        if self.n_evals < self._allowance:
            wanted[:] = self._current.is_open
            wanted[self._walker.medoids[dropped]] = False
            wanted[added] = True
            attempt(*self._arrays)
        return self.value < before

    def jump(self, counts: Array, random: Generator) -> None:
        k = len(self._walker.medoids)
        sizes = np.minimum(counts * max(1, k // MEDOIDS_PER_JUMP), k, dtype=np.int64)
        jump(*self._arrays, sizes, int(random.integers(1 << 63)))


def _new_service(n_points: int, padded: int) -> Service:
    nearest, first, second = (np.full(padded, -1, dtype) for dtype in (np.int16, np.int32, np.int32))
    gain, loss = np.empty((2, n_points), np.int64)
    return Service(np.empty(n_points, bool), nearest, first, second, gain, loss, np.empty(n_points, np.int32))
