"""Gravitational search (Rashedi, Nezamabadi-pour and Saryazdi 2009), and a reconstruction of A2F-GSA.

Wei, He and Xu (2019) adapt the attenuation of G and add clonal selection. The formulas for both are ours.
"""

import dataclasses
import math

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.engine.driver import State
from hpcclust.kernels.published.gravity import accelerate
from hpcclust.swarm.lockstep import LockstepSearch, kernel_key
from hpcclust.swarm.operators import masses
from hpcclust.swarm.published.landscape import Landscape

FIRST_GRAVITY = 100.0  # G0
STANDARD_WIDTH = 200.0  # of the box from -100 to 100, which G0 suits
LAST_ELITE = 0.02  # the share of agents that still attract at the end
CLONE_RANKS = np.repeat(np.arange(5), [math.ceil(10 / rank) for rank in range(1, 6)])


@dataclasses.dataclass
class PublishedGravity(LockstepSearch):
    """G and the elite shrink over `cycle_length` generations. Then all agents but the best start anew."""

    landscape: Landscape
    population_size: int = 30
    cycle_length: int = 100
    adaptive: bool = True  # A2F-GSA
    gravity: float | None = None  # G0 in the landscape's units; None maps the box to the standard one

    usual_stops = 100, None

    def __post_init__(self) -> None:
        self.threaded = self.landscape.threaded
        self._widths = self.landscape.high - self.landscape.low
        self._per_unit = np.ones(len(self._widths))
        if self.gravity is None:
            np.divide(STANDARD_WIDTH, self._widths, out=self._per_unit, where=self._widths > 1e-300)

    def advance(self, island: State, allowance: int, random: Generator) -> tuple[State, int]:
        age = island.get("age", 0) % self.cycle_length + 1
        agents = self.landscape.uniform(self.population_size, random)
        velocities = np.zeros_like(agents)
        if age > 1:
            moved, velocities = self._moved(island, random)
            agents = np.where((moved >= self.landscape.low) & (moved <= self.landscape.high), moved, agents)
        elif island:
            agents[0] = self.emigrant(island)[0]
        agents, velocities = agents[:allowance], velocities[:allowance]
        values, used = self.landscape.values(agents), len(agents)
        if self.adaptive and used < allowance:
            used += self._select_clones(agents, values, age / self.cycle_length, allowance - used, random)
        return {"solutions": agents, "values": values, "velocities": velocities, "age": age}, used

    def _moved(self, island: State, random: Generator) -> tuple[Array, Array]:
        agents, velocities = self.landscape.aligned(
            self.emigrant(island)[0], island["solutions"], island["velocities"].copy()
        )
        progress = island["age"] / self.cycle_length
        attenuation = 10 + 20 * progress if self.adaptive else 20
        gravity = (self.gravity or FIRST_GRAVITY) * math.exp(-attenuation * progress)
        n_elite = max(1, round(len(agents) * (LAST_ELITE + (1 - LAST_ELITE) * (1 - progress))))
        shares = masses(island["values"])
        elite = np.argsort(-shares, kind="stable")[:n_elite]
        accelerate(agents, self._per_unit, elite, gravity * shares[elite], kernel_key(random), velocities)
        return agents + velocities, velocities

    def _select_clones(
        self, agents: Array, values: Array, progress: float, allowance: int, random: Generator
    ) -> int:
        """Each clone of a leading agent changes one coordinate, and replaces its parent if it is better."""
        parents = np.argsort(values, kind="stable")[CLONE_RANKS[CLONE_RANKS < len(agents)][:allowance]]
        clones, count = agents[parents], len(parents)
        columns = random.integers(agents.shape[1], size=count)
        reach = self._widths[columns] * 10 ** -random.uniform(1, 2 + 6 * progress, count)
        clones[np.arange(count), columns] += reach * random.standard_cauchy(count)
        clones = clones.clip(self.landscape.low, self.landscape.high)
        for parent, clone, value in zip(parents, clones, self.landscape.values(clones), strict=True):
            if value < values[parent]:
                agents[parent], values[parent] = clone, value
        return count


def evaluations_per_generation(n_agents: int, adaptive: bool) -> int:
    return n_agents + adaptive * int((CLONE_RANKS < n_agents).sum())
