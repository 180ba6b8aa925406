"""Gravitational search, with adaptive attenuation and clonal selection as in A2F-GSA."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.engine.driver import State
from hpcclust.engine.estimator import COUNT, POSITIVE
from hpcclust.swarm.estimator import IslandSearch
from hpcclust.swarm.hybrid.centers import differ, drawn, in_spacings, matched, nearest_first
from hpcclust.swarm.hybrid.population import Population, Turn
from hpcclust.swarm.objective import Walk
from hpcclust.swarm.operators import masses
from hpcclust.swarm.published.gravity import PublishedGravity

CYCLE = 16  # generations after which gravity and the elite are restored
ATTENUATION = 1.2  # at mid-cycle
PULLS = 16  # on the heaviest agent; the others get twice as many
REGION = 0.15  # the most centres, as a share of all, that a pull moves at a gravity of 1


@dataclass
class Gravity(Population):
    """An agent of the elite, drawn by mass, pulls regions of another's centres towards its own.

    Over a cycle the elite shrinks and gravity, which sets the size of the regions, fades. What the pulls
    leave of a task goes to clones, most of all for the heaviest agent.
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
            self._pull(walk, attractor, gravity, 2 * PULLS if turn.member else PULLS, random)
        self.search_nearby(walk, random)
        return walk

    def _pull(self, walk: Walk, attractor: Array, gravity: float, n_pulls: int, random: Generator) -> None:
        """A pull takes a centre to its match, by preference a far one, and drags those at both ends."""
        centers = walk.solution
        targets = matched(self.objective, centers, attractor)
        apart = np.flatnonzero(differ(centers, targets))
        centers, targets, everywhere = centers[apart], targets[apart], centers
        from_centers, from_targets = (
            self.objective.gaps(centers, everywhere),
            self.objective.gaps(targets, centers),
        )
        odds = np.minimum(in_spacings(from_targets.diagonal(), from_centers), 2)
        gaps = np.minimum(from_centers[:, apart], from_targets)
        dragged = self.objective.blend(centers, targets, np.minimum(1, random.uniform(0.5, 2, len(apart))))
        for focus in drawn(odds, n_pulls, random):
            if walk.tired:
                return
            size = 1 + round((2 + REGION * len(everywhere)) * min(gravity, 1 / REGION) * random.random() ** 2)
            region = nearest_first(gaps[focus])[:size]
            pulled = dragged[region]
            pulled[region == focus] = targets[focus]
            walk.attempt(apart[region], pulled)

    def search_nearby(self, walk: Walk, random: Generator) -> None:
        """Clonal selection: a clone has one centre moved, and replaces its parent if it is better."""
        if self.adaptive:
            super().search_nearby(walk, random)


class GravitationalSearch(IslandSearch):
    """Good solutions are heavy and pull the others' centres towards their own; the best are cloned.

    Parameters
    ----------
    gravity : float or None
        G0, the strength of attraction when a cycle begins.
    cycle_length : int or None
        For "published": T, the generations over which G and the elite shrink.
    adaptive : bool
        Adaptive attenuation and clonal selection, as in A2F-GSA. False is plain GSA.
    """

    gravity: float | None = None
    cycle_length: int | None = None
    adaptive: bool = True

    hybrid, published = Gravity, PublishedGravity
    _parameter_constraints = IslandSearch._parameter_constraints | {
        "gravity": [*POSITIVE, None],
        "cycle_length": [*COUNT, None],
        "adaptive": ["boolean"],
    }
