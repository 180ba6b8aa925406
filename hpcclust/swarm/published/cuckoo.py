"""Cuckoo search (Yang and Deb 2009)."""

import dataclasses

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.engine.driver import State
from hpcclust.swarm.lockstep import LockstepSearch
from hpcclust.swarm.operators import levy_steps
from hpcclust.swarm.published.landscape import Landscape

N_NESTS = 25
FLIGHT_SCALE = 0.01


@dataclasses.dataclass
class PublishedCuckoo(LockstepSearch):
    """A generation is a Lévy flight and then a discovery for every nest. The first only lays the nests."""

    landscape: Landscape
    population_size: int = N_NESTS
    discovery: float = 0.25  # Pa
    levy_exponent: float = 1.5

    usual_stops = 100, 20

    def __post_init__(self) -> None:
        self.threaded = self.landscape.threaded

    def advance(self, island: State, allowance: int, random: Generator) -> tuple[State, int]:
        landscape = self.landscape
        if not island:
            nests, values, used = self._new_nests(min(self.population_size, allowance), allowance, random)
            return {"solutions": nests, "values": values}, used
        nests, values, used = island["solutions"], island["values"], 0
        for propose in (self._flights, self._discoveries):
            if used == allowance:
                break
            nests, values = landscape.aligned(nests[values.argmin()], nests)[0].copy(), values.copy()
            eggs = propose(nests, values, random).clip(landscape.low, landscape.high)
            eggs, egg_values = landscape.settled(eggs[: allowance - used])
            kept = np.flatnonzero(egg_values <= values[: len(eggs)])
            nests[kept], values[kept] = eggs[kept], egg_values[kept]
            used += len(eggs)
        if landscape.has_twins:
            used += self._reseed_twins(nests, values, allowance - used, random)
        return {"solutions": nests, "values": values}, used

    def _flights(self, nests: Array, values: Array, random: Generator) -> Array:
        steps = levy_steps(random, nests.shape, self.levy_exponent) * random.standard_normal(nests.shape)
        return nests + FLIGHT_SCALE * steps * (nests - nests[values.argmin()])

    def _discoveries(self, nests: Array, values: Array, random: Generator) -> Array:
        steps = random.random() * (random.permutation(nests) - random.permutation(nests))
        return nests + steps * (random.random(nests.shape) > self.discovery)

    def _reseed_twins(self, nests: Array, values: Array, allowance: int, random: Generator) -> int:
        """Both moves scale with differences between nests, so equal nests would never move again."""
        twins = np.setdiff1d(np.arange(len(values)), np.unique(values, return_index=True)[1])[:allowance]
        if not twins.size:
            return 0
        nests[twins], values[twins], used = self._new_nests(twins.size, allowance, random)
        return used

    def _new_nests(self, count: int, allowance: int, random: Generator) -> tuple[Array, Array, int]:
        """Nests, their values and the evaluations used. They are uniform if seeding is too dear."""
        landscape = self.landscape
        cost = count * (1 + landscape.seed_cost)
        nests = (landscape.seeds if cost <= allowance else landscape.uniform)(count, random)
        return *landscape.settled(nests), min(cost, allowance)
