"""Predicting, transforming and scoring for methods whose clusters are those of their nearest centres."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.estimator import Clusterer, Labeller
from hpcclust.engine.nearest import NearestCenters, label_once
from hpcclust.kernels.exact import measure_distances


class CentroidClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    cluster_centers_: Array

    def _labeller(self, data: Dataset) -> Labeller:
        return label_once(data, self.cluster_centers_)

    def transform(self, X: Any) -> Array:
        """The Euclidean distance from each row to each centre."""
        data = self._fitted_dataset(X)
        centers = self.cluster_centers_.astype(np.float64)
        distances = np.empty((data.n_local, len(centers)), data.dtype)

        def measure(block: Block) -> None:
            measure_distances(block.rows, centers, distances[data.span(block)])

        data.map(measure)
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective of the fitted centres over all rows of X."""
        return -NearestCenters(self._fitted_dataset(X, sample_weight), self.cluster_centers_).objective()

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
