"""What a variant means by "distance" and by "centre"."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.estimator import Labeller
from hpcclust.engine.labelled import LabelSums
from hpcclust.engine.metrics import METRICS, pairwise_distances
from hpcclust.engine.nearest import NearestCenters, row_costs
from hpcclust.kernels.mixed import Mixed


class Geometry:
    """Squared Euclidean distance and means. Costs leave the rows' weights out."""

    metric = "sqeuclidean"
    centers: Array

    def __init__(self, data: Dataset, n_clusters: int) -> None:
        self.data, self.n_clusters = data, n_clusters
        self._engine: NearestCenters | None = None
        self.row_cycles = 40 + n_clusters * data.n_columns / 4  # of a pass, roughly
        self._sums = LabelSums(data, n_clusters)

    def move_to(self, centers: Array) -> None:
        """Collective."""
        if self._engine is None:
            self._engine = NearestCenters(self.data, centers)
        self._engine.move_to(centers)
        self.centers = self._engine.centers

    def nearest(self, block: Block) -> tuple[Array, Array]:
        """Each row's cheapest centre, and its cost."""
        assert self._engine
        labels = self._engine.assign(block).labels
        return labels, row_costs(Block(block.start, block.rows), self.centers, labels)

    def between(self, rows: Array, others: Array) -> Array:
        """The cost of each of `rows` at each of `others`."""
        return pairwise_distances(rows, others, self.metric)

    def as_mixed(self, points: Array) -> Mixed:
        """Points as the kernels for seeds and prototypes take them."""
        return Mixed(self.as_centers(points), np.empty((len(points), 0)), METRICS[self.metric], 0.0)

    def as_centers(self, points: Array) -> Array:
        """Any points, made valid as float64 centres."""
        return np.array(points, np.float64, order="C")

    def best_centers(self, labeller: Labeller) -> tuple[Array, Array]:
        """Collective. The centres that cost least for the given labels, and which clusters are empty."""
        self.data.map(lambda block: self._sums.add(block, labeller(block)), self.row_cycles)
        means, masses = self._sums.means()
        return self.as_centers(means), masses == 0
