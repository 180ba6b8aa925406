"""Searching many clusters a patch at a time.

A patch is some centres with their rows. It is a k-means problem of its own, in which a move costs the same
however many clusters there are, and whatever it gains the whole solution gains.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import State
from hpcclust.engine.means import NearestMeans
from hpcclust.engine.nearest import NearestCenters, row_costs
from hpcclust.swarm.hybrid.centers import drawn
from hpcclust.swarm.hybrid.population import Population, Turn, starts_afresh
from hpcclust.swarm.means.objective import KMeansObjective, KMeansWalk
from hpcclust.swarm.objective import PLENTY
from hpcclust.swarm.search import PATIENCE, Found, Relay

MOST_WHOLE = 256  # clusters, up to which a solution is searched as a whole
PATCH = 128  # centres
SWEEPS = 2  # how often a task covers the centres with patches
TWO_FOCI = 0.25  # the share of patches that lie in two places, between which centres can then move
GROWTH = 16  # generations after which an island gains a member
SEEDING_SHARES = 1 / 8, 1 / 4, 1 / 2, 1  # of the centres, after each batch of seeds


@dataclass
class Patchwork(Relay):
    """A task labels all rows, and then lets its member move in one patch after another."""

    search: Population
    rows: Array
    weights: Array

    usual_stops = 2 * GROWTH, PATIENCE  # among so many centres, small gains never end

    def plan(self, island: State, generation: int, random: Generator) -> Sequence[Any]:
        """One member has so much to gain at first that the others join it only by and by."""
        return super().plan(island, generation, random)[: 1 + generation // GROWTH]

    def work(self, island: State, task: Turn, allowance: int, random: Generator) -> Found:
        is_new = starts_afresh(island, task)
        n_evals = 2.0 if is_new and allowance > 1 else 1.0
        data, shares = Dataset.private(self.rows, self.weights), SEEDING_SHARES if allowance > 1 else [1]
        nearest = NearestMeans(
            data, self._seeds(data, shares, random) if is_new else island["solutions"][task.member]
        )
        (centers, masses), labels = nearest.means(), nearest.labels()
        costs = np.bincount(labels, self._costs(centers, labels), len(centers))
        centers[masses == 0] = nearest.centers[masses == 0]  # a patch will find them rows
        visits = np.zeros(len(centers))
        for _ in range(math.ceil(SWEEPS * len(centers) / PATCH)):
            neglected = (visits + random.random(len(centers))).argsort()
            foci = centers[neglected[: 1 + (random.random() < TWO_FOCI)]]
            places = _around(foci, centers)
            inside = np.flatnonzero(np.isin(labels, places, kind="table"))
            if len(inside) < PATCH:
                continue
            share = len(inside) / len(labels)  # of an evaluation, that a pass over the patch is
            if not (left := int(min((allowance - n_evals) / share, PLENTY))):
                break
            rows = self.rows[inside]
            patch = KMeansObjective(rows, self.weights[inside], PATCH, rows - centers[labels[inside]])
            if is_new:
                walk = patch.start(left, random)
                self.search.search_nearby(walk, random)
            else:
                local = _cut_out(island, foci)
                local["solutions"][task.member] = centers[places]
                walk = cast(KMeansWalk, replace(self.search, objective=patch).move(local, task, left, random))
            if walk.value < costs[places].sum():
                centers[places], costs[places] = walk.solution, walk.costs
                labels[inside] = places[walk.labels]
            visits[places] += 1
            n_evals += share * walk.n_evals
        return Found(centers[None], np.array([costs.sum()]), min(allowance, math.ceil(n_evals)))

    def _seeds(self, data: Dataset, shares: Sequence[float], random: Generator) -> Array:
        """Rows drawn in batches, the first by weight and the others by their cost so far."""
        k = self.search.objective.n_clusters
        seeds = drawn(self.weights, int(shares[0] * k), random)
        for share in shares[1:]:
            nearest = NearestCenters(data, self.rows[seeds])
            costs = self._costs(nearest.centers, nearest.labels())
            seeds = np.append(seeds, drawn(costs, int(share * k) - len(seeds), random))
        return self.rows[np.resize(seeds, k)]

    def _costs(self, centers: Array, labels: Array) -> Array:
        return self.weights * row_costs(Block(0, self.rows), centers, labels)


def _around(foci: Array, centers: Array) -> Array:
    """The places of a patch of centres, an equal share of them nearest to each focus."""
    places, count = np.empty(0, np.int64), PATCH // len(foci)
    for gaps in cdist(foci, centers, "sqeuclidean"):
        gaps[places] = np.inf
        places = np.append(places, gaps.argpartition(count)[:count])
    return np.sort(places)


def _cut_out(island: State, foci: Array) -> State:
    """The island with only a patch of each member's centres, and of whatever else it keeps for each."""
    places = np.array([_around(foci, centers) for centers in island["solutions"]])
    members = np.arange(len(places))[:, None]
    return {name: field[members, places] if field.ndim > 1 else field for name, field in island.items()}
