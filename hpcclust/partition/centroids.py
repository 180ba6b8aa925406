"""Predicting, transforming and scoring for methods whose clusters are those of their nearest centres."""

from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.engine.estimator import Clusterer, Labeller
from hpcclust.engine.metrics import Points, distance_table
from hpcclust.engine.nearest import NearestCenters, label_once


class DistanceTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """A method whose `transform` gives a column for each centre, in the data's type."""

    cluster_centers_: Array

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class CentroidClusterer(DistanceTransformer):
    def _labeller(self, data: Dataset) -> Labeller:
        return label_once(data, self.cluster_centers_)

    def transform(self, X: Any) -> Array:
        """The Euclidean distance from each row to each centre."""
        return distance_table(self._fitted_dataset(X), Points.anywhere("euclidean", self.cluster_centers_))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective of the fitted centres over all rows of X."""
        return -NearestCenters(self._fitted_dataset(X, sample_weight), self.cluster_centers_).objective()
