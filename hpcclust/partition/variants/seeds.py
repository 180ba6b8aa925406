"""Greedy k-means++ under any geometry, with a cap that keeps seeds off outliers."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.engine.summary import Summary
from hpcclust.parallel.streams import generator
from hpcclust.partition.variants.geometry import Geometry

TRIALS = 8


def greedy_seeds(geometry: Geometry, sample: Summary, given: Array, trim: float, seed: int) -> Array:
    """The rows of `sample` that complete the `given` centres."""
    rows, weights, random = sample.rows.astype(np.float64), sample.weights, generator(seed, "greedy seeds")
    seeds = []
    if not len(given):
        given = rows[[random.choice(len(rows), p=weights / weights.sum())]]
        if trim:  # the best of a few is no outlier
            trials = rows[random.choice(len(rows), TRIALS, p=weights / weights.sum())]
            given = trials[[np.median(geometry.between(trials, rows), axis=1).argmin()]]
        seeds.append(given[0])
    nearest = geometry.between(rows, given).min(axis=1)
    for _ in range(geometry.n_clusters - len(given)):
        capped = np.minimum(nearest, _cap(nearest, weights, trim)) if trim else nearest
        running = np.cumsum(weights * capped)
        trials = rows[running.searchsorted(random.random(TRIALS) * running[-1])]
        costs = geometry.between(rows, trials)
        best = np.einsum("i,ij->j", weights, np.minimum(costs, capped[:, None])).argmin()
        seeds.append(trials[best])
        nearest = np.minimum(nearest, costs[:, best])
    return np.reshape(seeds, (-1, rows.shape[1]))


def _cap(costs: Array, weights: Array, trim: float) -> float:
    """No outlier costs less, even in a sample that has more than its share of them."""
    kept = 1 - min(1.5 * trim + 0.005, (1 + trim) / 2)
    return float(np.quantile(costs, kept, weights=weights, method="inverted_cdf")) or np.inf
