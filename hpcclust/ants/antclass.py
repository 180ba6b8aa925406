"""AntClass."""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.utils._param_validation import StrOptions

from hpcclust.ants.colonies import AntClusterer, Findings, nearest_prototypes, new_dice
from hpcclust.ants.habitat import LOOSE, Habitat
from hpcclust.arrays import Array
from hpcclust.data.block import read_only
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import unwatched
from hpcclust.kernels.ants.heaps import Ants, Yard, build_heaps
from hpcclust.kernels.ants.torus import EMPTY
from hpcclust.partition.fuzzy import FuzzyMeans
from hpcclust.partition.leaps import descent, starting_at
from hpcclust.partition.lloyd import Lloyd

N_ANTS = 30
ITEMS_PER_ANT = 4  # at least, or most heaps would be in the air, where no ant can add to them
CELLS_PER_ITEM = 4
REMEMBERED_HEAPS = 8
# In reaches: the ranges from which each ant draws its own thresholds.
JOINS_ITEMS = (0.5, 1.0)
JOINS_HEAPS = (0.5, 0.75)
REMOVES = (0.75, 1.0)
FIRST_REFINEMENT = 5  # iterations; these heaps are about to be merged anyway
LAST_REFINEMENT = 100
TOLERANCE = 1e-4
FUZZINESS = 2


@dataclass(kw_only=True, repr=False, eq=False)
class AntClass(AntClusterer):
    """Ants pile items into many small heaps, and later merge whole heaps. k-means tidies up after each.

    Parameters
    ----------
    refine : "kmeans" or "fuzzy"
        "fuzzy" puts fuzzy c-means in the place of both k-means stages.
    max_iter : int
        Sweeps in each of the ants' two stages. In one, every ant moves once.
    n_colonies, min_cluster_share, summary_size, adapt_units, random_state
        See `AntClusterer`.

    Attributes
    ----------
    n_heaps_ : array of 4 ints
        The heaps after each stage.
    """

    _parameter_constraints = {
        **AntClusterer._parameter_constraints,
        "refine": [StrOptions({"kmeans", "fuzzy"})],
    }
    _has_round_clusters = True

    refine: str = "kmeans"
    max_iter: int = 2000

    def _run_colony(self, habitat: Habitat, reach: float, random: np.random.Generator) -> Findings:
        heaps = _numbered(self._carry(habitat.points, habitat.weights, False, reach, random), least_items=2)
        if (heaps == LOOSE).all():
            return Findings(heaps, self.max_iter, False, {"n_heaps_": np.zeros(4, np.int64)})
        everyone = np.ones(habitat.size, bool)
        tidied, _ = self._refined(habitat, heaps, everyone, FIRST_REFINEMENT)
        merged = habitat.without_small(
            self._carry(*habitat.means(tidied), True, reach, random)[tidied], reach
        )
        # Stray heaps stay out, or a far outlier would draw a centre away from its cluster.
        final, converged = merged, False
        if (merged != LOOSE).any():
            final, converged = self._refined(habitat, merged, merged != LOOSE, LAST_REFINEMENT)
        counts = np.array([labels.max() + 1 for labels in (heaps, tidied, merged, final)], np.int64)
        return Findings(final, self.max_iter, converged, {"n_heaps_": counts})

    def _carry(
        self, points: Array, weights: Array, whole: bool, reach: float, random: np.random.Generator
    ) -> Array:
        """Scatter the points on a new grid and let ants heap them. Returns the cell on which each ends."""
        count, side = len(points), max(3, math.ceil(math.sqrt(CELLS_PER_ITEM * len(points))))
        grid = np.full(side * side, EMPTY)
        grid[random.choice(len(grid), count, replace=False)] = np.arange(count)
        yard = Yard(
            read_only(points),
            weights,
            side,
            grid,
            below=np.full(count, EMPTY),
            means=points.copy(),
            masses=weights.copy(),
            radii=np.zeros(count),
            locked_until=np.zeros_like(grid),
        )
        # Large summaries get more ants, so that a sweep does as much for each item.
        n_ants = min(max(N_ANTS, count * N_ANTS // 1000), -(-count // ITEMS_PER_ANT))
        ants = Ants(
            places=random.integers(len(grid), size=n_ants),
            headings=random.integers(8, size=n_ants),
            loads=np.full(n_ants, EMPTY),
            carried_for=np.zeros(n_ants, np.int64),
            sites=random.integers(len(grid), size=(n_ants, REMEMBERED_HEAPS)),
            speeds=random.integers(1, 11, n_ants),
            patience=random.integers(20, 201, n_ants),
            keeps_heading=random.uniform(0.5, 1, n_ants),
            lifts=random.uniform(0.4, 0.8, n_ants),
            drops=random.uniform(0.4, 0.8, n_ants),
            destroys=random.uniform(0, 0.6, n_ants),
            joins_within=(reach * random.uniform(*(JOINS_HEAPS if whole else JOINS_ITEMS), n_ants)) ** 2,
            removes_beyond=(reach * random.uniform(*REMOVES, n_ants)) ** 2,
        )
        cells = np.empty(count, np.int64)
        build_heaps(yard, ants, whole, self.max_iter, new_dice(random), cells)
        return cells

    def _refined(
        self, habitat: Habitat, heaps: Array, takes_part: Array, max_iter: int
    ) -> tuple[Array, bool]:
        """The heaps after a descent from their means, and whether it converged."""
        points = habitat.points[takes_part]
        data, centers = Dataset.private(points, habitat.weights[takes_part]), habitat.means(heaps)[0]
        if self.refine == "fuzzy":
            update, start = FuzzyMeans(data, len(centers), FUZZINESS), starting_at(centers, leaps=False)
            state, _, converged, _ = descent(update, start, unwatched(data.team), max_iter, TOLERANCE)
            centers = state["centers"]
        else:
            centers, _, converged, _ = Lloyd(data, centers).run(unwatched(data.team), max_iter, TOLERANCE)
        labels = np.full(habitat.size, LOOSE)
        labels[takes_part] = _numbered(nearest_prototypes(points, centers), least_items=1)
        return labels, converged


def _numbered(cells: Array, least_items: int) -> Array:
    """Heaps numbered from 0. The items of those with fewer than `least_items` are loose."""
    is_heap = np.bincount(cells) >= least_items
    return np.where(is_heap, is_heap.cumsum() - 1, LOOSE)[cells]
