"""The items that ants work on, and the distances at which they may tell like from unlike."""

import numpy as np
from scipy.special import expit, logit

from hpcclust.ants.units import resolutions
from hpcclust.arrays import Array, round_up
from hpcclust.data.block import read_only
from hpcclust.engine.metrics import pairwise_distances
from hpcclust.kernels.ants.means import add_items
from hpcclust.kernels.ants.sorting import LANES

LOOSE = -1  # the label of an item in no cluster

# Reaches are sought between these shares of all pairs, on a ladder that is even in log-odds.
LEAST_PAIR_SHARES = (1e-4, 0.01)  # within these, the share of the smallest cluster allowed
MOST_PAIR_SHARE = 0.99
N_RUNGS = 85
MOST_PAIRS = 1 << 17

STRIP_ROWS = 256  # whose distances are copied at a time


class Habitat:
    """`points` are rows in their units, and `weights` average 1."""

    def __init__(self, points: Array, weights: Array, least_share: float) -> None:
        self.points = read_only(points)
        self.weights = np.maximum(weights / weights.mean(), 1e-30)
        self.size = len(points)
        self.steps = resolutions(points)
        self._least_share = least_share
        # Rows are padded to whole vectors.
        self.distances = np.zeros((self.size, round_up(self.size, LANES)), np.float32)
        for first in range(0, self.size, STRIP_ROWS):
            strip = slice(first, first + STRIP_ROWS)
            self.distances[strip, : self.size] = pairwise_distances(points[strip], points)

    def reaches(self, count: int) -> Array:
        """One distance for each of `count` colonies, below which its ants take two items to be alike.

        Colonies get overlapping bands of the distances between pairs, from short to long, and each
        takes the emptiest stretch of its band: separate groups leave a gap between within and between.
        """
        stride = -(-(self.size**2) // MOST_PAIRS)
        pairs = self.distances[::stride, : self.size]
        pairs = np.delete(pairs, np.arange(len(pairs)) * (self.size + stride)).astype(np.float64)
        if not pairs.any():
            return np.ones(count)
        pairs = np.maximum(pairs, pairs[pairs > 0].min() / 4)  # repeated rows are just below all others
        lowest, highest = logit([np.clip(self._least_share, *LEAST_PAIR_SHARES), MOST_PAIR_SHARE])
        rungs = np.quantile(pairs, expit(np.linspace(lowest, highest, N_RUNGS + 2)))
        emptiness, middles = rungs[2:] / rungs[:-2], np.sqrt(rungs[2:] * rungs[:-2])
        edges = np.linspace(0, N_RUNGS, count + 2)
        bands = zip(np.floor(edges[:-2]).astype(int), np.ceil(edges[2:]).astype(int), strict=True)
        return np.array([middles[low + emptiness[low:high].argmax()] for low, high in bands])

    def without_small(self, labels: Array, reach: float) -> Array:
        """Clusters numbered from 0, heaviest first. The items of those that are too small come loose.

        A summary has many light items both for a rare group and for the fringe of a large one. So a group
        that is large in count alone stays only if it is out of reach of those that are large in mass.
        """
        names, labels = np.unique(labels, return_inverse=True)
        counts, masses = np.bincount(labels), np.bincount(labels, self.weights)
        least = max(self._least_share * self.size, 2)
        is_large = (masses >= least) & (names != LOOSE)
        heavy_items = np.flatnonzero(is_large[labels])
        for light in np.flatnonzero((counts >= least) & (masses < least) & (names != LOOSE)):
            is_large[light] = (self.distances[labels == light][:, heavy_items] > reach).all()
        kept = np.flatnonzero(is_large)
        numbers = np.full(len(names), LOOSE, np.int32)
        numbers[kept[np.argsort(-masses[kept], kind="stable")]] = np.arange(len(kept))
        return numbers[labels]

    def nearest_members(self, labels: Array) -> Array:
        """For each item, the label of the nearest that is not loose; of the first, on a tie."""
        members = np.flatnonzero(labels != LOOSE)
        strips = (self.distances[first : first + STRIP_ROWS] for first in range(0, self.size, STRIP_ROWS))
        return labels[members[np.concatenate([strip.take(members, 1).argmin(axis=1) for strip in strips])]]

    def means(self, labels: Array) -> tuple[Array, Array]:
        """The weighted means and the masses of the clusters 0 to labels.max(), none of which is empty."""
        sums, masses = np.zeros((labels.max() + 1, self.points.shape[1])), np.zeros(labels.max() + 1)
        add_items(self.points, self.weights, labels.astype(np.int64), sums, masses)
        return sums / masses[:, None], masses
