"""AntClust."""

from dataclasses import dataclass

import numpy as np

from hpcclust.ants.colonies import AntClusterer, Findings, new_dice
from hpcclust.ants.habitat import Habitat
from hpcclust.kernels.ants.nests import NO_NEST, Ants, hold_meetings

HORIZON = 2.0  # in reaches; a template lies about halfway to it
LEARNING_MEETINGS = 75  # for each ant
MEETINGS_PER_ROUND = 25  # likewise
SETTLED_SHARE = 0.002


@dataclass(kw_only=True, repr=False, eq=False)
class AntClust(AntClusterer):
    """Every item is an ant. Pairs meet and, if they accept each other's smell, come to share a nest.

    Parameters
    ----------
    max_iter : int
        The most rounds, each of 25 meetings for every ant. They end when ants stop changing nests.
    n_colonies, min_cluster_share, summary_size, adapt_units, random_state
        See `AntClusterer`.
    """

    max_iter: int = 40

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
