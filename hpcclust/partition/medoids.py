"""Predicting, transforming and scoring for methods whose clusters are those of their nearest medoids."""

from typing import Any

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.engine.estimator import Labeller
from hpcclust.engine.metrics import Points, check_metric, distance_table
from hpcclust.errors import InputError
from hpcclust.partition.centroids import DistanceTransformer
from hpcclust.partition.gains import medoid_objective


def label_by_medoids(data: Dataset, medoids: Points) -> Labeller:
    """Collective. A function from a block of `data` to its labels."""
    check_metric(data, medoids.metric, square=False)
    return lambda block: medoids.nearest_two(block.rows).labels


def require_apart(medoids: Points) -> None:
    """For an objective of 0. Different rows can be at distance 0, as parallel ones are under cosine."""
    if (distinct := len(set(medoids.nearest_two(medoids.rows).labels))) < len(medoids):
        raise InputError(
            f"{len(medoids)} clusters were asked for, but there are only {distinct} distinct rows "
            f"under the metric {medoids.metric}"
        )


class MedoidRule(DistanceTransformer):
    """Under "precomputed", new data is the distances from each new row to all the fitted rows."""

    metric: str

    def _set_medoids(self, data: Dataset, indices: Array) -> None:
        self.medoid_indices_, self.cluster_centers_ = indices, data.take(indices)

    def _medoids(self) -> Points:
        return Points(self.metric, self.cluster_centers_, self.medoid_indices_)

    def _labeller(self, data: Dataset) -> Labeller:
        return label_by_medoids(data, self._medoids())

    def transform(self, X: Any) -> Array:
        """The distance from each row to each medoid."""
        return distance_table(self._fitted_dataset(X), self._medoids())

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective of the fitted medoids over all rows of X."""
        data = self._fitted_dataset(X, sample_weight)
        check_metric(data, self.metric, square=False)
        return -medoid_objective(data, self._medoids())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
