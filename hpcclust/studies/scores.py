"""Scores that compare the spread within clusters to the distances between their means, in two passes."""

from typing import Any

import numpy as np

from hpcclust.data.block import Block
from hpcclust.engine.labelled import label_means
from hpcclust.engine.metrics import pairwise_distances
from hpcclust.engine.nearest import row_costs
from hpcclust.parallel.sums import ExactSums
from hpcclust.studies.labelling import Labelling, scored_rows

MEANS_AT_ONCE = 256


class Spread:
    """The clusters' means, and their rows' Euclidean distances to them. Creating it is collective."""

    def __init__(self, labelling: Labelling) -> None:
        data, k, self._sizes = labelling.data, len(labelling), labelling.sizes
        if data.is_weighted:
            data = data.with_weights(1.0)  # scores count every row once
        self._means = label_means(data, labelling.of, k)
        distances, squares = ExactSums(k), ExactSums()

        def add_distances(block: Block) -> None:
            clusters = labelling.of(block)
            costs = row_costs(block, self._means, np.maximum(clusters, 0))[clusters >= 0]
            squares.add(costs)
            distances.add(np.sqrt(costs), clusters[clusters >= 0])

        data.map(add_distances)
        self._radii, self._within = distances.over(data.team) / self._sizes, squares.over(data.team)[0]

    def davies_bouldin(self) -> float:
        worst = np.empty(len(self._means))
        for start in range(0, len(worst), MEANS_AT_ONCE):
            part = slice(start, start + MEANS_AT_ONCE)
            gaps = pairwise_distances(self._means[part], self._means)
            gaps[gaps == 0] = np.inf
            worst[part] = ((self._radii[part, None] + self._radii) / gaps).max(axis=1)
        return float(worst.mean())

    def calinski_harabasz(self, without_spread: float = 1.0) -> float:
        if self._within == 0:
            return without_spread
        offsets = self._means - self._means[0]
        offsets -= np.average(offsets, axis=0, weights=self._sizes)
        between, k = (self._sizes[:, None] * offsets**2).sum(), len(self._sizes)
        return float(between / (k - 1) * (self._sizes.sum() - k) / self._within)


def davies_bouldin_score(X: Any, labels: Any, *, ignore: Any = None) -> float:
    """The mean over clusters of their worst ratio of radii to separation. Lower is better; collective."""
    return Spread(Labelling(scored_rows(X), labels, ignore).require_two("Davies-Bouldin")).davies_bouldin()


def calinski_harabasz_score(X: Any, labels: Any, *, ignore: Any = None) -> float:
    """The variance between clusters over that within them. Higher is better; collective."""
    return Spread(
        Labelling(scored_rows(X), labels, ignore).require_two("Calinski-Harabasz")
    ).calinski_harabasz()
