"""Gravitational search, with adaptive attenuation and clonal selection as in A2F-GSA."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.engine.driver import State
from hpcclust.swarm.hybrid.population import Population, Turn, around, differ, matched
from hpcclust.swarm.objective import Walk
from hpcclust.swarm.operators import masses

CYCLE = 16  # generations after which gravity and the elite are restored
ATTENUATION = 1.2  # at mid-cycle
PULLS = 3  # on the heaviest agent; the second gets twice as many, and so on


@dataclass
class Gravity(Population):
    """An agent of the elite, drawn by mass, pulls regions of another's centres towards its own.

    Over a cycle the elite shrinks and gravity, which sets the size of the regions, fades. What the pulls
    leave of a task goes to clones, so the heavier an agent, the more it is cloned.
    """

    gravity: float = 1.0
    adaptive: bool = True

    def move(self, island: State, turn: Turn, allowance: int, random: Generator) -> Walk:
        walk = self.objective.walk(island["solutions"][turn.member], allowance)
        others = np.delete(np.arange(len(island["values"])), turn.member)
        if len(others) and not self.ablate:
            phase = turn.generation % CYCLE / CYCLE
            elite = others[: math.ceil(len(others) * (1 - phase))]
            attractor = island["solutions"][random.choice(elite, p=masses(island["values"][elite]))]
            attenuation = ATTENUATION * (0.5 + phase if self.adaptive else 1)
            gravity = self.gravity * math.exp(-attenuation * phase)
            self._pull(walk, attractor, gravity, PULLS * (1 + turn.member), random)
        self.search_nearby(walk, random)
        return walk

    def _pull(self, walk: Walk, attractor: Array, gravity: float, n_pulls: int, random: Generator) -> None:
        centers = walk.solution
        targets = matched(self.objective, centers, attractor)
        apart = np.flatnonzero(differ(centers, targets))
        for _ in range(min(n_pulls, len(apart))):
            if walk.tired:
                return
            region = apart[around(self.objective, centers[apart], int(random.integers(len(apart))))]
            region = region[: math.ceil(len(apart) * min(1, gravity * random.uniform(0.05, 1)))]
            shares = np.minimum(1, random.uniform(0.5, 1.5, len(region)))
            walk.attempt(region, self.objective.blend(centers[region], targets[region], shares))

    def search_nearby(self, walk: Walk, random: Generator) -> None:
        """Clonal selection: a clone has one centre moved, and replaces its parent if it is better."""
        if self.adaptive:
            super().search_nearby(walk, random)
