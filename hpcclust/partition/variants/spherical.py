"""Spherical k-means: cosine distance, and centres of unit length."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.metrics import check_metric, prepared
from hpcclust.partition.variants.geometry import Geometry


def unit_rows(data: Dataset) -> Dataset:
    """Collective. Between these, cosine distance is half the squared Euclidean one."""
    check_metric(data, "cosine")
    return data.derived(lambda block: prepared(block.rows, "cosine"), data.n_columns, data.dtype)


class Spherical(Geometry):
    """For the rows of `unit_rows`."""

    metric = "cosine"

    def nearest(self, block: Block) -> tuple[Array, Array]:
        labels, costs = super().nearest(block)
        return labels, costs / 2

    def as_centers(self, points: Array) -> Array:
        centers = np.array(prepared(points, "cosine"))
        centers[~centers.any(axis=1), 0] = 1  # rows that cancel out are served equally by any direction
        return centers
