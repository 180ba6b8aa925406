"""An ant colony whose trails lead to the sites of centres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.engine.driver import State
from hpcclust.swarm.estimator import SHARE, IslandSearch
from hpcclust.swarm.hybrid.centers import differ, drawn, in_spacings, nearest_first
from hpcclust.swarm.hybrid.population import Population, Turn
from hpcclust.swarm.objective import Walk
from hpcclust.swarm.published.colony import PublishedColony
from hpcclust.swarm.search import Found

FAINTEST, STRONGEST = 0.05, 1.0  # the limits of a trail
FORAYS = 4  # of the best ant; the others make twice as many
PATCH = 1 / 3  # the most centres, as a share of all, that a foray brings back


@dataclass
class Ants(Population):
    """The pheromone matrix "trails" has an entry for each centre of each ant's solution.

    An ant gathers k of the others' sites by their trails, and keeps the most useful of these and its own.
    Then it makes forays to single sites. The rest of its task is local search, most of all for the best ant.
    """

    evaporation: float = 0.3

    def move(self, island: State, turn: Turn, allowance: int, random: Generator) -> Walk:
        walk = self.objective.walk(island["solutions"][turn.member], allowance)
        if len(island["values"]) > 1 and not self.ablate:
            trails = island["trails"].copy()
            trails[turn.member] = 0
            sites, k = island["solutions"], self.objective.n_clusters
            walk.attempt(np.empty(0, np.int64), np.concatenate(sites)[drawn(trails.ravel(), k, random)])
            (leader,) = drawn(trails.sum(axis=1), 1, random)
            self._forage(walk, sites[leader], trails[leader], 2 * FORAYS if turn.member else FORAYS, random)
        self.search_nearby(walk, random)
        return walk

    def _forage(self, walk: Walk, sites: Array, trails: Array, n_forays: int, random: Generator) -> None:
        """Each foray swaps the ant's centres around one site for the other sites there."""
        if walk.tired:
            return
        gaps = self.objective.gaps(sites, walk.solution)
        visibility = in_spacings(gaps.min(axis=1), gaps)  # 0 where the ant has a centre, 1 midway between two
        for focus in drawn(trails * visibility**2, n_forays, random):
            size = 2 + int(PATCH * len(sites) * random.random() ** 2)
            patch = nearest_first(self.objective.gaps(sites[[focus]], sites)[0])[:size]
            walk.attempt(nearest_first(gaps[focus])[:size], sites[patch])
            if walk.tired:
                return

    def successors(self, island: State, found: Sequence[Found]) -> State:
        """Trails evaporate. Ants mark their sites, the more the better they rank, and new sites most."""
        after = super().successors(island, found)
        trails = np.zeros(after["solutions"].shape[:2])
        is_new = np.ones(trails.shape, bool)
        for ant, solution in enumerate(island.get("solutions", [])[: len(found)]):
            trails[ant], is_new[ant] = island["trails"][ant], differ(solution, after["solutions"][ant])
        ranks = np.argsort(np.argsort(after["values"], kind="stable"))
        deposits = STRONGEST / (1 + ranks[:, None]) * np.where(is_new, 1, self.evaporation / 2)
        return {**after, "trails": np.clip((1 - self.evaporation) * trails + deposits, FAINTEST, STRONGEST)}

    def welcome(self, island: State, solution: Array, value: float) -> State:
        """A migrant that takes the last ant's place brings the strongest trails."""
        marked = {**island, "trails": np.vstack([island["trails"][:-1], np.full(len(solution), STRONGEST)])}
        after = super().welcome(marked, solution, value)
        return island if after is marked else after


class AntColony(IslandSearch):
    """Ants follow pheromone trails to the sites of good centres, and the best ants search nearby.

    Parameters
    ----------
    evaporation : float or None
        The share of every trail that a generation takes away.
    exploitation : float or None
        For "published": q0, the probability that a row takes the label with its strongest trail.
    """

    evaporation: float | None = None
    exploitation: float | None = None

    hybrid, published = Ants, PublishedColony
    _parameter_constraints = IslandSearch._parameter_constraints | {
        "evaporation": SHARE,
        "exploitation": SHARE,
    }
