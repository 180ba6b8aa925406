"""Greedy k-means++ under any geometry, with a cap that keeps seeds off outliers."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.engine.metrics import as_panels, in_order
from hpcclust.engine.summary import Summary
from hpcclust.kernels.metrics import WIDTH
from hpcclust.kernels.mixed import TRIALS, add_seeds, lower_costs
from hpcclust.kernels.tiles import HEIGHT
from hpcclust.parallel.streams import generator, stream_key
from hpcclust.partition.variants.geometry import Geometry

MOST_CAPS = 64  # a cap changes slowly, and costs a sort


class Seeder:
    """Picks seeds among the rows of one sample, for any number of runs."""

    def __init__(self, geometry: Geometry, sample: Summary, trim: float) -> None:
        self._geometry, self._rows, self._trim = geometry, sample.rows, trim
        self._points = geometry.as_mixed(sample.rows)
        self._panels = as_panels(np.hstack(self._points[:2]))
        self._weights = np.zeros(len(self._panels) * WIDTH)
        self._weights[: len(sample.rows)] = sample.weights

    def complete(self, given: Array, seed: int) -> Array:
        """The seeds that are missing beside the `given` centres."""
        rows, weights, count = self._rows, self._weights, self._geometry.n_clusters - len(given)
        seeds, done = np.empty(count, np.int64), int(not len(given))
        if not len(given):
            seeds[0] = self._first(seed)
            given = rows[seeds[:1]]
        nearest = self._least_costs(given)
        running, trials = np.empty(len(self._panels)), np.empty(TRIALS, np.int32)
        scratch, batch = (running, trials, np.empty((len(running), TRIALS, WIDTH))), count
        if self._trim:
            batch = -(-count // MOST_CAPS)
        for first in range(done, count, batch):
            rule = self._cap(nearest), stream_key(seed, "greedy seeds", first)
            add_seeds(self._points, self._panels, weights, *rule, scratch, nearest, seeds[first:][:batch])
        return rows[seeds]

    def _least_costs(self, centers: Array) -> Array:
        least, points = np.full(len(self._weights), np.inf), self._geometry.as_mixed(centers)
        lower_costs(self._panels, points, in_order(len(centers)), np.empty((HEIGHT, WIDTH)), least)
        return least

    def _first(self, seed: int) -> int:
        running = self._weights.cumsum()
        trials = running.searchsorted(generator(seed, "first seed").random(TRIALS) * running[-1])
        if not self._trim:
            return trials[0]
        # The best of a few is no outlier.
        return trials[np.median(self._geometry.between(self._rows[trials], self._rows), axis=1).argmin()]

    def _cap(self, costs: Array) -> float:
        """No outlier costs less, even in a sample that has more than its share of them."""
        if not self._trim:
            return np.inf
        kept = 1 - min(1.5 * self._trim + 0.005, (1 + self._trim) / 2)
        return float(np.quantile(costs, kept, weights=self._weights, method="inverted_cdf")) or np.inf
