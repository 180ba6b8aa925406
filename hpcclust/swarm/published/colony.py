"""Ant-colony clustering (Shelokar, Jayaraman and Kulkarni 2004): ants are label vectors."""

import dataclasses

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from hpcclust.arrays import Array
from hpcclust.engine.driver import State
from hpcclust.kernels.published.labels import draw_labels, score_labels
from hpcclust.swarm.lockstep import LockstepSearch, kernel_key

ELITE_SHARE = 0.2
RELABELLING = 0.01  # p_ls
JITTER = 0.01
# Trails count in units of the first. The paper's 1 / F adds about this much on Iris at first, but depends
# on the data's units.
FIRST_DEPOSIT = 0.35


@dataclasses.dataclass(frozen=True)
class Labellings:
    """The objective of label vectors. With `has_medoids`, `table` holds dissimilarities instead of rows."""

    table: Array
    weights: Array
    n_clusters: int
    has_medoids: bool

    def score(self, ants: Array) -> tuple[Array, Array]:
        """The ants' values and medoids. Their empty clusters are refilled in place."""
        k, (n_rows, width) = self.n_clusters, self.table.shape
        values, medoids = np.empty(len(ants)), np.empty((len(ants), k * self.has_medoids), np.int32)
        score_labels(
            self.table,
            self.weights,
            ants,
            (np.empty((k, width)), np.empty(k), np.empty(n_rows)),
            medoids,
            values,
        )
        return values, medoids


@dataclasses.dataclass
class PublishedColony(LockstepSearch):
    """An island keeps its trails and its elite, which competes again with the next generation."""

    objective: Labellings
    population_size: int = 50
    evaporation: float = 0.1
    exploitation: float = 0.0  # q0

    usual_stops = 1000, 100

    def advance(self, island: State, allowance: int, random: Generator) -> tuple[State, int]:
        n_rows, k = len(self.objective.weights), self.objective.n_clusters
        trails = island["trails"] if island else random.uniform(1 - JITTER, 1 + JITTER, (n_rows, k))
        ants = np.empty((min(self.population_size, allowance), n_rows), np.int32)
        draw_labels(
            trails.cumsum(axis=1), trails.argmax(axis=1), float(self.exploitation), kernel_key(random), ants
        )
        values, used = self.objective.score(ants)[0], len(ants)
        if island:
            ants, values = (
                np.concatenate([ants, island["solutions"]]),
                np.concatenate([values, island["values"]]),
            )
        elite = np.argsort(values, kind="stable")[: max(1, round(ELITE_SHARE * self.population_size))]
        ants, values = ants[elite], values[elite]
        used += self._try_relabelling(ants[: allowance - used], values, random)

        first_value = island.get("first_value", float(values.min()))
        trails = np.maximum(trails * (1 - self.evaporation), np.finfo(np.float32).tiny)
        for ant, value in zip(ants, values, strict=True):
            trails[np.arange(n_rows), ant] += FIRST_DEPOSIT * (first_value / value if value else 1)
        return {"trails": trails, "solutions": ants, "values": values, "first_value": first_value}, used

    def _try_relabelling(self, ants: Array, values: Array, random: Generator) -> int:
        k, trials = self.objective.n_clusters, ants.copy()
        changed = random.random(ants.shape) < RELABELLING
        trials[changed] = (trials[changed] + random.integers(1, max(2, k), changed.sum())) % k
        trial_values = self.objective.score(trials)[0]
        better = np.flatnonzero(trial_values < values[: len(ants)])
        ants[better], values[better] = trials[better], trial_values[better]
        return len(ants)

    def welcome(self, island: State, solution: Array, value: float) -> State:
        """Islands number their clusters differently, so a migrant takes the numbers of its new home."""
        overlaps = np.zeros((self.objective.n_clusters,) * 2)
        np.add.at(overlaps, (solution, self.emigrant(island)[0]), self.objective.weights)
        return super().welcome(island, linear_sum_assignment(overlaps, maximize=True)[1][solution], value)
