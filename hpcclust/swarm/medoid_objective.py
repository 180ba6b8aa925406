"""The k-medoids objective of the searches. A centre is the position of a row in the search set."""

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.kernels.sites.descent import descend, resize
from hpcclust.kernels.sites.regions import keep_best_regions
from hpcclust.kernels.sites.service import Agenda, Service, change_to, serve
from hpcclust.swarm.cost_table import Distances, cost_table

# One jump for so many medoids disturbs regions that seldom touch, and each is judged by itself.
MEDOIDS_PER_JUMP = 20
# Work is counted in steps of about a nanosecond.
ATTEMPT_WORK = 100_000
TASK_WORK = 2_000_000
TASK_PASSES = 10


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
    """Each attempt descends in a copy of the current service, and only where the copy was disturbed."""

    def __init__(self, objective: MedoidObjective, centers: Array, allowance: int) -> None:
        self._objective, self._table, self._allowance = objective, objective.table, allowance
        n_points, self._k = objective.n_points, objective.n_clusters
        self._current, self._trial = self._new_service(), self._new_service()
        ring, changed = np.empty((2, n_points), np.int32)
        self._agenda = Agenda(ring, np.zeros(n_points, bool), np.zeros(2, np.int64), changed)
        self._scratch = np.zeros(n_points, np.int64), np.empty(n_points + 1, np.uint16)
        self._examining_work = 6 * (n_points // self._k) ** 2 + n_points // 2
        self._work_left = max(TASK_WORK, TASK_PASSES * self._k * self._examining_work)
        self._medoids, self.n_evals = centers.astype(np.int32), 0

        distinct = np.unique(self._medoids)
        serve(self._table, self._trial, distinct)
        self._agenda.ring[: len(distinct)] = distinct
        self._agenda.is_listed[distinct] = True
        self._agenda.ends[1] = len(distinct)
        resize(self._table, self._trial, self._agenda, self._k)
        self._count(self._descend(True, 0))
        self._move_to_trial()

    @property
    def solution(self) -> Array:
        return self._medoids.copy()

    @property
    def value(self) -> float:
        return self._objective.unit * self._total

    @property
    def tired(self) -> bool:
        return self._work_left <= 0 or self.n_evals >= self._allowance

    def attempt(self, dropped: Array, added: Array) -> bool:
        """It keeps only the regions that gain. It also crosses plateaus, without calling that a success."""
        if self.n_evals >= self._allowance:
            return False
        wanted = self._current.is_open.copy()
        wanted[self._medoids[dropped]] = False
        wanted[added] = True
        self._depart_for(wanted)
        resize(self._table, self._trial, self._agenda, self._k)
        # Relocating comes later: now it would only send back the medoids that have just jumped.
        n_examined = self._descend(False, 0)
        before = self._total
        best_mixture = before + keep_best_regions(self._current, self._trial, wanted)
        trial_is_best = self._total_of(self._trial) < best_mixture
        if trial_is_best or not np.array_equal(wanted, self._current.is_open):
            if not trial_is_best:
                self._depart_for(wanted)
            n_examined += self._descend(True, n_examined)
            self._move_to_trial()
        self._count(n_examined)
        return self._total < before

    def jump(self, counts: Array, random: Generator) -> None:
        for count in counts:
            if self.tired:
                return
            size = min(int(count) * max(1, self._k // MEDOIDS_PER_JUMP), self._k)
            costs = self._current.first[: self._objective.n_points]
            self.attempt(random.permutation(self._k)[:size], _draw(costs, size, random))

    def _new_service(self) -> Service:
        n_points, padded = self._table.costs.shape
        per_point = (np.full(padded, -1, dtype) for dtype in (np.int16, np.int32, np.int32))
        return Service(np.empty(n_points, bool), *per_point, *np.empty((2, n_points), np.int64))

    def _depart_for(self, wanted: Array) -> None:
        for trial, current in zip(self._trial, self._current, strict=True):
            trial[:] = current
        change_to(self._table, self._trial, self._agenda, wanted)

    def _descend(self, relocates: bool, n_examined: int) -> int:
        limit = min(self._allowance - self.n_evals, 1 << 40) * self._k - n_examined
        return descend(self._table, self._trial, self._agenda, *self._scratch, relocates, int(limit))

    def _count(self, n_examined: int) -> None:
        """Examining k medoids is one pass over the points."""
        self.n_evals += max(1, -(-n_examined // self._k))
        self._work_left -= ATTEMPT_WORK + n_examined * self._examining_work

    def _total_of(self, service: Service) -> int:
        return int(service.first[: self._objective.n_points].sum())

    def _move_to_trial(self) -> None:
        self._current, self._trial = self._trial, self._current
        self._total = self._total_of(self._current)
        newcomers = self._current.is_open.copy()
        stays = np.zeros(self._k, bool)
        stays[np.unique(self._medoids, return_index=True)[1]] = True
        stays &= newcomers[self._medoids]
        newcomers[self._medoids] = False
        self._medoids[~stays] = np.flatnonzero(newcomers)
