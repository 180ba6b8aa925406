"""Clustering as a landscape, whose points are the coordinates of k centres, one centre after another."""

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from hpcclust.arrays import Array, round_up
from hpcclust.engine.metrics import as_panels, in_order, prepared
from hpcclust.engine.plus_plus import plus_plus
from hpcclust.kernels.metrics import WIDTH
from hpcclust.kernels.plus_plus import TRIALS
from hpcclust.kernels.published.centers import score_centers, snap_to_rows
from hpcclust.swarm.lockstep import kernel_key
from hpcclust.swarm.medoids.objective import MedoidObjective
from hpcclust.swarm.published.landscape import Landscape


class Centers(Landscape):
    """Every centre lies in the bounding box of the rows."""

    has_twins = True
    seed_cost = TRIALS  # k-means++ tries so many rows for each centre

    def __init__(self, rows: Array, weights: Array, n_clusters: int) -> None:
        self.rows, self.weights = prepared(rows, "euclidean"), np.array(weights, np.float64)
        self.n_clusters = n_clusters
        super().__init__(
            np.tile(self.rows.min(axis=0), n_clusters), np.tile(self.rows.max(axis=0), n_clusters)
        )

    def seeds(self, count: int, random: Generator) -> Array:
        drawn = (
            plus_plus(self.rows, self.weights, self.n_clusters, kernel_key(random)) for _ in range(count)
        )
        return self.rows[[np.resize(sites, self.n_clusters) for sites in drawn]].reshape(count, -1)

    def aligned(self, reference: Array, points: Array, *companions: Array) -> tuple[Array, ...]:
        targets = self._split(reference[None])[0]
        orders = [linear_sum_assignment(cdist(targets, it, "sqeuclidean"))[1] for it in self._split(points)]
        picks = np.arange(len(points))[:, None], np.array(orders)
        return tuple(self._split(array)[picks].reshape(points.shape) for array in (points, *companions))

    def _split(self, points: Array) -> Array:
        return points.reshape(len(points), self.n_clusters, -1)


class MeanCenters(Centers):
    """The k-means objective. Its own step is one of Lloyd's."""

    def values(self, points: Array) -> Array:
        return self._scored(points, recenter=False)

    def settled(self, points: Array) -> tuple[Array, Array]:
        points = points.copy()
        return points, self._scored(points, recenter=True)

    def _scored(self, points: Array, recenter: bool) -> Array:
        k, (n_rows, width), values = self.n_clusters, self.rows.shape, np.empty(len(points))
        scratch = (
            np.empty(width * WIDTH),
            np.empty((3, round_up(n_rows, WIDTH))),
            np.empty((k, width)),
            np.empty(k),
        )
        score_centers(self.rows, self.weights, self._split(points), in_order(k), recenter, scratch, values)
        return values


class MedoidCenters(Centers):
    """The k-medoids objective of the distinct rows nearest to the centres. Its own step moves them there."""

    def __init__(self, rows: Array, weights: Array, objective: MedoidObjective) -> None:
        super().__init__(rows, weights, objective.n_clusters)
        self._objective, self._panels = objective, as_panels(self.rows)

    def snapped(self, points: Array) -> Array:
        k = self.n_clusters
        sites, gaps = np.empty((len(points), k), np.int32), np.empty((k, len(self.rows)))
        snap_to_rows(self._panels, self._split(points), in_order(k), gaps, sites)
        return sites

    def values(self, points: Array) -> Array:
        return self.settled(points)[1]

    def settled(self, points: Array) -> tuple[Array, Array]:
        sites, costs = self.snapped(points), self._objective.table.costs[:, : len(self.rows)]
        totals = np.array([costs[medoids].min(axis=0).sum() for medoids in sites])
        return self.rows[sites].reshape(points.shape), self._objective.unit * totals
