"""k-medians: Manhattan distance, and the median of each column."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.estimator import Labeller
from hpcclust.engine.metrics import Points
from hpcclust.engine.selection import select
from hpcclust.partition.variants.geometry import Geometry


class Medians(Geometry):
    metric = "manhattan"

    def __init__(self, data: Dataset, n_clusters: int) -> None:
        super().__init__(data, n_clusters)
        self.centers = np.tile(data.survey.origin, (n_clusters, 1))
        self._reach = np.full_like(self.centers, data.survey.spread)

    def move_to(self, centers: Array) -> None:
        former, self.centers = self.centers, self.as_centers(centers)
        self._reach = np.clip(
            4 * np.abs(self.centers - former), *self.data.survey.spread * np.array([1 / 256, 1])
        )
        self._points = Points(self.metric, self.centers, np.arange(self.n_clusters))

    def nearest(self, block: Block) -> tuple[Array, Array]:
        labels, costs, _ = self._points.nearest_two(block.rows)
        return labels, costs.copy()

    def best_centers(self, labeller: Labeller) -> tuple[Array, Array]:
        found = select(
            self.data,
            lambda block: (block.rows, labeller(block)),
            lambda total: total / 2,
            self.centers,
            self._reach,
        )
        return (found.lower + found.upper) / 2, found.empty[:, 0]
