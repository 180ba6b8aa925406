"""Kernel k-means."""

import numbers
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import count_distinct, require_distinct
from hpcclust.engine.driver import Stage
from hpcclust.engine.estimator import COUNT, NON_NEGATIVE, POSITIVE, RANDOM_STATE, Clusterer, Labeller
from hpcclust.engine.labelled import label_means, stored_labels
from hpcclust.engine.nearest import label_once
from hpcclust.errors import InputError
from hpcclust.partition.axes import Axes, leading_axes
from hpcclust.partition.kmeans import KMeans
from hpcclust.partition.nystrom import Embedding, learn_embedding

MAX_LANDMARKS = 4096
USUAL_LANDMARKS = 400
LANDMARKS_PER_CLUSTER = 8
MAX_SPECTRAL_CLUSTERS = 256  # for "auto": the eigenvectors take time in the cube of the landmarks
LEAST_AXES = 32


class KernelKMeans(Clusterer):
    """k-means on Nystrom features of the Gaussian kernel, for clusters that are not round.

    Rows go to the nearest of `embedded_centers_`, and `inertia_` is measured in that space.
    `cluster_centers_` are the clusters' plain means, which need not lie inside them.

    Parameters
    ----------
    n_clusters : int
    gamma : float or None
        The kernel is exp(-gamma x squared distance). None chooses it from the data; see `gamma_`.
    spectral : bool or "auto"
        Normalise the kernel by degree and keep `n_clusters` features, which follows connected shapes.
        Rows of many columns are first projected on their leading principal axes. False is kernel k-means
        as first defined. "auto" is True for up to 256 clusters.
    n_landmarks : int or "auto"
        "auto" is 400, or if spectral 8 for each cluster if that is more. Finer shapes need more.
    n_init, max_iter, tol
        Those of the KMeans on the features.
    random_state : int, Generator, RandomState or None
    """

    _parameter_constraints = {
        "n_clusters": COUNT,
        "gamma": [*POSITIVE, None],
        "spectral": ["boolean", StrOptions({"auto"})],
        "n_landmarks": [Interval(numbers.Integral, 1, MAX_LANDMARKS, closed="both"), StrOptions({"auto"})],
        "n_init": COUNT,
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        gamma: float | None = None,
        spectral: bool | str = "auto",
        n_landmarks: int | str = "auto",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.spectral = spectral
        self.n_landmarks = n_landmarks
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fit(self, data: Dataset, stage: Stage, seed: int) -> Labeller:
        n_clusters = self.n_clusters
        require_distinct(data, n_clusters)
        spectral = bool(n_clusters <= MAX_SPECTRAL_CLUSTERS if self.spectral == "auto" else self.spectral)
        if self.spectral == "auto" and not spectral:
            self.notes_.append(f"with over {MAX_SPECTRAL_CLUSTERS} clusters the kernel was not normalised")
        count, n_axes = self._count_landmarks(spectral), max(LEAST_AXES, 2 * n_clusters)
        if spectral and data.n_columns > 4 * n_axes:
            self.axes_ = stage.once("axes", lambda _: leading_axes(data, n_axes, seed)._asdict())
        space, area = self._space(data), self.axes_["unit"] ** 2 if hasattr(self, "axes_") else 1
        gamma = self.gamma and self.gamma * area
        self.embedding_ = stage.once(
            "embedding", lambda _: learn_embedding(space, n_clusters, count, gamma, spectral, seed)._asdict()
        )
        self.gamma_, features = self.gamma or self.embedding_["gamma"] / area, self._features(space)
        if count_distinct(features, n_clusters) < n_clusters:
            raise InputError(f"with gamma={self.gamma_:g} the kernel cannot tell {n_clusters} clusters apart")
        means = KMeans(
            n_clusters, n_init=self.n_init, max_iter=self.max_iter, tol=self.tol, random_state=seed
        )
        with stage.child("features").active():
            means.fit(features)
        self.embedded_centers_, self.inertia_ = means.cluster_centers_, means.inertia_
        self.n_iter_, self.converged_, self.history_ = means.n_iter_, means.converged_, means.history_
        labeller = stored_labels(data, means.labels_)
        self.cluster_centers_ = label_means(data, labeller, n_clusters).astype(data.dtype)
        return labeller

    def _count_landmarks(self, spectral: bool) -> int:
        count = max(USUAL_LANDMARKS, spectral * LANDMARKS_PER_CLUSTER * self.n_clusters)
        count = min(count, MAX_LANDMARKS) if self.n_landmarks == "auto" else int(self.n_landmarks)
        if spectral and count < self.n_clusters:
            raise InputError(f"{self.n_clusters} clusters need as many landmarks, but n_landmarks is {count}")
        return count

    def _space(self, data: Dataset) -> Dataset:
        """Collective. The rows between which the kernel is taken."""
        return Axes(**self.axes_).coordinates(data) if hasattr(self, "axes_") else data

    def _features(self, space: Dataset) -> Dataset:
        embedding = Embedding(**self.embedding_)
        projection = embedding.projection
        return space.derived(lambda block: embedding.of(block.rows), len(projection), projection.dtype)

    def _labeller(self, data: Dataset) -> Labeller:
        features = self._features(self._space(data))
        return stored_labels(data, features.per_row(label_once(features, self.embedded_centers_), np.int32))
