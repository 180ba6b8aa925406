"""Grid sorting."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.utils._param_validation import StrOptions

from hpcclust.ants.colonies import AntClusterer, Findings, new_dice
from hpcclust.ants.habitat import Habitat
from hpcclust.arrays import Array
from hpcclust.kernels.ants.sorting import OFF_GRID, put_down, sort_adaptively, sort_by_wandering
from hpcclust.kernels.ants.torus import EMPTY

N_ANTS = 10
CELLS_PER_ITEM = 10
LEAST_SIDE = 40  # leaves room between the piles of a few items
PILE_GAP = 2  # items at most this many cells apart are in one pile

REMEMBERED_SITES = 32
ALPHA_RANGE = (0.9, 1.2)  # in reaches
ALPHA_STEP = 0.03
BEARABLE_FAILURES = 0.05  # the share of its items for which an ant may find no place before it relents
FINAL_RADIUS = 1 / 8  # of the grid's side

REMEMBERED_CELLS = 12
WANDERING_STEPS = 100  # of all ants together, for each item and sweep


@dataclass(kw_only=True, repr=False, eq=False)
class LumerFaieta(AntClusterer):
    """Ants carry items about a grid, and drop them among similar ones. The piles are the clusters.

    Parameters
    ----------
    rule : "adaptive", "classic" or "deneubourg"
        "adaptive" ants remember good sites, see farther as time goes on, and tune their tolerance.
        "classic" is the rule of Lumer and Faieta, and "deneubourg" the basic model before it. Both
        leave many small piles.
    max_iter : int
        Sweeps. In one, adaptive ants visit every item once, and the others walk 100 steps an item.
    n_colonies, min_cluster_share, summary_size, adapt_units, random_state
        See `AntClusterer`.

    Attributes
    ----------
    grid_ : array of shape (side, side)
        The item on each cell at the end, or -1.
    converged_ : bool
        Whether the last sweep left the number of clusters as it was.
    """

    _parameter_constraints = {
        **AntClusterer._parameter_constraints,
        "rule": [StrOptions({"adaptive", "classic", "deneubourg"})],
    }

    rule: str = "adaptive"
    max_iter: int = 20

    def _run_colony(self, habitat: Habitat, reach: float, random: np.random.Generator) -> Findings:
        side = max(LEAST_SIDE, math.isqrt(CELLS_PER_ITEM * habitat.size))
        cells = random.choice(side * side, habitat.size, replace=False)
        grid = np.full(side * side, EMPTY)
        grid[cells] = np.arange(habitat.size)
        sort = self._sort_adaptively if self.rule == "adaptive" else self._sort_by_wandering
        earlier = None
        for sweeps_done in sort(habitat, reach, (grid, cells, side), random):
            if sweeps_done == self.max_iter - 1:
                earlier = habitat.without_small(piles(cells, side), reach).max()
        labels = habitat.without_small(piles(cells, side), reach)
        picture = grid.reshape(side, side).astype(np.int32)
        return Findings(labels, self.max_iter, labels.max() == earlier, {"grid_": picture})

    def _sort_adaptively(
        self, habitat: Habitat, reach: float, board: tuple, random: np.random.Generator
    ) -> Iterator[int]:
        """Yields the number of sweeps done, after each."""
        grid, cells, side = board
        spots = np.full((2, habitat.distances.shape[1]), OFF_GRID, np.float32)
        spots[:, : habitat.size] = cells % side, cells // side
        least, most = reach * np.array(ALPHA_RANGE)
        alphas, dice = random.uniform(least, most, N_ANTS), new_dice(random)
        sites, keepsakes = np.full((2, N_ANTS, REMEMBERED_SITES), EMPTY)
        for sweep in range(1, self.max_iter + 1):
            # In the end a window spans a large pile, so that of two piles of one kind the larger wins.
            window = side, math.ceil(FINAL_RADIUS * side * sweep / self.max_iter)
            failures, order = np.zeros(N_ANTS, np.int64), random.permutation(habitat.size)
            ants = alphas, sites, keepsakes, failures
            sort_adaptively(habitat.distances, (grid, cells, spots), ants, window, order, dice)
            relents = failures * N_ANTS > BEARABLE_FAILURES * habitat.size
            alphas = np.clip(alphas + np.where(relents, reach, -reach) * ALPHA_STEP, least, most)
            yield sweep

    def _sort_by_wandering(
        self, habitat: Habitat, reach: float, board: tuple, random: np.random.Generator
    ) -> Iterator[int]:
        places, loads = random.integers(len(board[0]), size=N_ANTS), np.full(N_ANTS, EMPTY)
        ants, dice = (places, loads, np.full((N_ANTS, REMEMBERED_CELLS), EMPTY)), new_dice(random)
        n_steps, is_basic = habitat.size * WANDERING_STEPS // N_ANTS, self.rule == "deneubourg"
        for sweep in range(1, self.max_iter + 1):
            sort_by_wandering(habitat.distances, reach, board, ants, is_basic, n_steps, dice)
            yield sweep
        put_down(board, places, loads, dice)


def piles(cells: Array, side: int) -> Array:
    """The pile of each item, from its place on the torus alone."""
    spots = KDTree(np.column_stack(np.divmod(cells, side)), boxsize=side)
    pairs = spots.query_pairs(PILE_GAP, p=np.inf, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(cells), len(cells)))
    return connected_components(links, directed=False)[1]
