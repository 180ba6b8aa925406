"""AntTree."""

from dataclasses import dataclass

import numpy as np

from hpcclust.ants.colonies import AntClusterer, Findings, new_dice
from hpcclust.ants.habitat import LOOSE, Habitat
from hpcclust.arrays import Array
from hpcclust.engine.estimator import COUNT
from hpcclust.kernels.ants.tree import NOBODY, grow_tree

SUPPORT, UNATTACHED = -1, -2  # in `parents_`
BRANCHES_AT = 0.9  # reaches from the nearest ant on the support
CROWD_SAMPLE = 500


@dataclass(kw_only=True, repr=False, eq=False)
class AntTree(AntClusterer):
    """Every item is an ant that attaches to a support, or below a similar ant. The subtrees are the clusters.

    Parameters
    ----------
    max_children : int
        How many ants can hold on to one ant. The support holds any number.
    max_iter : int
        The moves after which an ant gives up, and is labelled like any other row.
    n_colonies, min_cluster_share, summary_size, adapt_units, random_state
        See `AntClusterer`.

    Attributes
    ----------
    parents_ : array of one int an item
        The item that it holds on to; -1 for the support, and -2 if it gave up.
    """

    _parameter_constraints = {**AntClusterer._parameter_constraints, "max_children": COUNT}

    max_children: int = 10
    max_iter: int = 1000

    def _run_colony(self, habitat: Habitat, reach: float, random: np.random.Generator) -> Findings:
        size, reach = habitat.size, BRANCHES_AT * reach
        tree = np.full(size, UNATTACHED), np.full(size + 1, NOBODY), np.full(size, NOBODY)
        roots, limits = np.full(size, LOOSE), (min(int(self.max_children), size), int(self.max_iter))
        queue = _most_crowded_first(habitat, reach, random)
        n_moves = grow_tree(habitat.distances, reach, queue, limits, tree, roots, new_dice(random))
        parents = np.where(tree[0] == size, SUPPORT, tree[0]).astype(np.int32)
        return Findings(roots, n_moves, (parents != UNATTACHED).all(), {"parents_": parents})


def _most_crowded_first(habitat: Habitat, reach: float, random: np.random.Generator) -> Array:
    """In this order a subtree grows from the core of its cluster, from where all the rest is in reach."""
    sample = random.permutation(habitat.size)[:CROWD_SAMPLE]
    nearness = np.maximum(0, 1 - habitat.distances[sample, : habitat.size] / reach)
    return np.argsort(-(nearness * habitat.weights[sample, None]).sum(axis=0), kind="stable")
