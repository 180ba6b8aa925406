"""An ant colony whose trails lead to the sites of centres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.engine.driver import State
from hpcclust.swarm.hybrid.population import Population, Turn, around, differ
from hpcclust.swarm.objective import Walk
from hpcclust.swarm.search import Found

FAINTEST, STRONGEST = 0.05, 1.0  # the limits of a trail
FORAYS = 3  # of the best ant; the others make twice as many


@dataclass
class Ants(Population):
    """The pheromone matrix "trails" has an entry for each centre of each ant's solution.

    On a foray an ant follows the trails to another's site, gathers the sites around it, and keeps the most
    useful of these and its own. What forays leave of a task goes to local search, most for the best ant.
    """

    evaporation: float = 0.3

    def move(self, island: State, turn: Turn, allowance: int, random: Generator) -> Walk:
        walk = self.objective.walk(island["solutions"][turn.member], allowance)
        if len(island["values"]) > 1 and not self.ablate:
            trails = island["trails"].copy()
            trails[turn.member] = 0
            for _ in range(2 * FORAYS if turn.member else FORAYS):
                if not walk.tired:
                    walk.attempt(np.empty(0, np.int64), self._gather(island["solutions"], trails, random))
        self.search_nearby(walk, random)
        return walk

    def _gather(self, sites: Array, trails: Array, random: Generator) -> Array:
        n_sites = trails.shape[1]
        ant, focus = divmod(int(np.argmax(trails / random.exponential(size=trails.shape))), n_sites)
        return sites[
            ant, around(self.objective, sites[ant], focus)[: 1 + int(n_sites * random.random() ** 2)]
        ]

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
