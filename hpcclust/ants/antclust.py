"""AntClust."""

from typing import Any

import numpy as np

from hpcclust.ants.colonies import AntClusterer, Findings, new_dice
from hpcclust.ants.habitat import Habitat
from hpcclust.kernels.ants.nests import NO_NEST, Ants, hold_meetings

HORIZON = 2.0  # in reaches; a template lies about halfway to it
LEARNING_MEETINGS = 75  # for each ant
MEETINGS_PER_ROUND = 25  # likewise
SETTLED_SHARE = 0.002


class AntClust(AntClusterer):
    """Every item is an ant. Pairs meet and, if they accept each other's smell, come to share a nest.

    Parameters
    ----------
    max_iter : int
        The most rounds, each of 25 meetings for every ant. They end when ants stop changing nests.
    n_colonies, min_cluster_share, summary_size, adapt_units, random_state
        See `AntClusterer`.
    """

    def __init__(
        self,
        *,
        n_colonies: int = 16,
        max_iter: int = 40,
        min_cluster_share: float = 0.01,
        summary_size: int = 1000,
        adapt_units: bool = True,
        random_state: Any = None,
    ) -> None:
        self.n_colonies = n_colonies
        self.max_iter = max_iter
        self.min_cluster_share = min_cluster_share
        self.summary_size = summary_size
        self.adapt_units = adapt_units
        self.random_state = random_state

    def _run_colony(self, habitat: Habitat, reach: float, random: np.random.Generator) -> Findings:
        size, dice = habitat.size, new_dice(random)
        ants = Ants(np.full(size, NO_NEST), *np.zeros((5, size)))
        hold_meetings(habitat.distances, HORIZON * reach, ants, LEARNING_MEETINGS * size, True, dice)
        for n_rounds in range(1, self.max_iter + 1):
            before = ants.nests.copy()
            hold_meetings(habitat.distances, HORIZON * reach, ants, MEETINGS_PER_ROUND * size, False, dice)
            # Ants at the edge of a nest are thrown out and taken back for ever, so those do not count.
            has_moved = (before != ants.nests) & (before != NO_NEST) & (ants.nests != NO_NEST)
            if n_rounds > 1 and has_moved.sum() <= SETTLED_SHARE * size:
                return Findings(ants.nests, n_rounds, True)
        return Findings(ants.nests, self.max_iter, False)
