"""Cuckoo search, with flights measured in centres."""

import numbers
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from sklearn.utils._param_validation import Interval

from hpcclust.arrays import Array
from hpcclust.engine.driver import State
from hpcclust.swarm.estimator import SHARE, IslandSearch
from hpcclust.swarm.hybrid.centers import matched, nearest_first
from hpcclust.swarm.hybrid.population import MOST_JUMPS, Population, Turn
from hpcclust.swarm.objective import Walk
from hpcclust.swarm.operators import levy_steps
from hpcclust.swarm.published.cuckoo import PublishedCuckoo


@dataclass
class Cuckoos(Population):
    """A Lévy draw decides how many centres of a nest fly to other rows, and a better egg takes the nest.

    Each nest but the best is discovered with probability `discovery`, and rebuilt from two.
    """

    discovery: float = 0.5
    levy_exponent: float = 1.5

    def move(self, island: State, turn: Turn, allowance: int, random: Generator) -> Walk:
        nests = island["solutions"]
        is_discovered = turn.member > 0 and random.random() < self.discovery
        walk = self.objective.walk(
            self._rebuilt(nests, random) if is_discovered else nests[turn.member], allowance
        )
        self.search_nearby(walk, random)
        return walk

    def _rebuilt(self, nests: Array, random: Generator) -> Array:
        """One nest, with the centres of one region replaced by their matches in another."""
        nest, other = nests[random.choice(len(nests), 2, replace=False)]
        size = round(len(nest) * random.uniform(0.25, 0.75))
        region = nearest_first(self.objective.gaps(random.choice(nest, 1), nest)[0])[:size]
        nest[region] = matched(self.objective, nest, other)[region]
        return nest

    def search_nearby(self, walk: Walk, random: Generator) -> None:
        if not self.ablate:
            lengths = np.abs(levy_steps(random, MOST_JUMPS, self.levy_exponent))
            walk.jump(np.clip(lengths.round(), 1, self.objective.n_clusters).astype(np.int64), random)


class CuckooSearch(IslandSearch):
    """Lévy flights move centres, and nests that are discovered are rebuilt from others.

    Parameters
    ----------
    discovery : float or None
        Pa, the probability that a nest is discovered.
    levy_exponent : float or None
        From 0.3 to below 2. The lower, the more long flights.
    """

    discovery: float | None = None
    levy_exponent: float | None = None

    hybrid, published = Cuckoos, PublishedCuckoo
    _parameter_constraints = IslandSearch._parameter_constraints | {
        "discovery": SHARE,
        "levy_exponent": [Interval(numbers.Real, 0.3, 2, closed="left"), None],
    }
