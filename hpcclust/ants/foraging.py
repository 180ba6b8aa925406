"""Foraging ants."""

from dataclasses import dataclass

import numpy as np

from hpcclust.ants.colonies import AntClusterer, Findings
from hpcclust.ants.habitat import LOOSE, Habitat
from hpcclust.kernels.ants.foraging import FREE, follow_trails, thin_sources

LEAST_SPACING = 0.7  # of sources, in reaches: means lie closer together than their items do
TRAIL_KEPT = 0.7
LEAST_SHARE = 0.5  # of all that pulls at an ant, for it to join a source


@dataclass(kw_only=True, repr=False, eq=False)
class AntForaging(AntClusterer):
    """Every item is an ant that lays trails to the food near it. Food lies at the mean of its ants.

    Parameters
    ----------
    max_iter : int
        The most rounds. They end when all ants choose as they did in an earlier one.
    n_colonies, min_cluster_share, summary_size, adapt_units, random_state
        See `AntClusterer`.
    """

    _has_round_clusters = True

    max_iter: int = 50

    def _run_colony(self, habitat: Habitat, reach: float, random: np.random.Generator) -> Findings:
        size = habitat.size
        order, labels = random.permutation(size), np.full(size, LOOSE)
        # A round starts with at most one source an ant, and each ant opens at most one more.
        sources = np.empty((2 * size, habitat.points.shape[1]))
        trails, n_kept = np.zeros((2 * size, size), np.float32), 0
        earlier: set[bytes] = set()
        for n_rounds in range(1, self.max_iter + 1):
            choices, rule = np.empty(size, np.int64), (reach, TRAIL_KEPT, LEAST_SHARE)
            n_sources = follow_trails(habitat.points, order, sources, n_kept, trails, rule, choices)

            has_joined = choices != FREE
            masses = np.bincount(choices[has_joined], habitat.weights[has_joined], n_sources)
            visited = np.argsort(-masses, kind="stable")[: np.count_nonzero(masses)]
            places = np.full(n_sources + 1, LOOSE)  # the last is for free ants
            places[visited] = np.arange(len(visited))
            means, is_kept = habitat.means(places[choices])[0], np.empty(len(visited), bool)
            thin_sources(means, LEAST_SPACING * reach, is_kept)
            n_kept = int(is_kept.sum())
            sources[:n_kept], trails[:n_kept] = means[is_kept], trails[visited[is_kept]]
            trails[n_kept:n_sources] = 0

            places[visited] = np.where(is_kept, is_kept.cumsum() - 1, LOOSE)
            labels = places[choices]
            if labels.tobytes() in earlier:  # a few ants at the fringe may go back and forth for ever
                return Findings(labels, n_rounds, True)
            earlier.add(labels.tobytes())
        return Findings(labels, self.max_iter, False)
