"""k-means."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from hpcclust.arrays import Array
from hpcclust.data.columns import known_labels_of
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import require_distinct
from hpcclust.engine.driver import Stage, State
from hpcclust.engine.estimator import COUNT, NON_NEGATIVE, RANDOM_STATE, Labeller
from hpcclust.engine.metrics import Points, distance_table
from hpcclust.engine.nearest import NearestCenters, nearest_labels
from hpcclust.partition.centroids import CentroidClusterer
from hpcclust.partition.lloyd import Lloyd
from hpcclust.partition.starts import INIT, adopt_run, best_of_runs, check_init, count_runs, first_centers
from hpcclust.partition.variants import settings as variants


class KMeans(CentroidClusterer):
    """Minimises the weighted sum of squared Euclidean distances from rows to their nearest centres.

    Parameters
    ----------
    n_clusters : int
    init : "k-means++", "random" or array of shape (n_clusters, n_columns)
        "k-means++" seeds surplus centres on an importance sample and merges them down. "random" takes
        rows at random. From an array, the fit is exactly Lloyd's iterations.
    n_init : int or "auto"
        Runs from different starts, of which the best is kept. "auto" is 10 for "random", otherwise 1,
        but up to 10 with medians, trimming or cannot-link pairs.
    max_iter : int
        The most iterations over all rows in one run.
    tol : float
        A run stops when the centres' squared shifts sum to at most `tol` times the variance per column
        within the clusters. With 0 it stops when no centre moves.
    metric : "euclidean", "manhattan" or "cosine"
        The last two sum plain distances, to medians and to centres of unit length.
    trim : float
        The share of the weight to leave out, from the costliest rows. They get label -1.
    supervision : None, "seeded" or "constrained"
        Use `y` as partial labels, with -1 for unknown: to start from, or also to keep.
    must_link, cannot_link : array of shape (n_pairs, 2) or None
        Numbers of rows that have to share a cluster, or must not.
    random_state : int, Generator, RandomState or None
        The seed that was used is kept in `seed_`.
    """

    _parameter_constraints = {
        "n_clusters": COUNT,
        "init": INIT,
        "n_init": [*COUNT, StrOptions({"auto"})],
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
        "metric": [StrOptions(set(variants.GEOMETRIES))],
        "trim": [Interval(numbers.Real, 0, 1, closed="left")],
        "supervision": [StrOptions({"seeded", "constrained"}), None],
        "must_link": ["array-like", None],
        "cannot_link": ["array-like", None],
        "random_state": RANDOM_STATE,
    }
    _takes_known_labels = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        metric: str = "euclidean",
        trim: float = 0.0,
        supervision: str | None = None,
        must_link: Any = None,
        cannot_link: Any = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.trim = trim
        self.supervision = supervision
        self.must_link = must_link
        self.cannot_link = cannot_link
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, an array, DataFrame or Dataset. `y` is ignored without `supervision`."""
        self._known = y if self.supervision else None
        try:
            return super().fit(X, y, sample_weight)
        finally:
            del self._known

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, y, sample_weight).labels_

    def _check_parameters(self, data: Dataset) -> None:
        super()._check_parameters(data)
        check_init(self.init, self.n_clusters, data)

    @property
    def _is_plain(self) -> bool:
        return self.metric.endswith("euclidean") and not self.trim

    def _fit(self, data: Dataset, stage: Stage, seed: int) -> Labeller:
        column = known_labels_of(data)
        known = column if self._known is None else self._known
        if not self._is_plain or any(
            given is not None for given in (known, self.supervision, self.must_link, self.cannot_link)
        ):
            return variants.fit(self, known, data, stage, seed)
        require_distinct(data, self.n_clusters)
        engines: list[NearestCenters] = []  # of the latest run only, whose bounds make labelling cheap

        def descend(run: Stage, run_seed: int) -> State:
            engines.clear()
            start = run.once("seeding", lambda _: first_centers(self.init, self.n_clusters, data, run_seed))
            lloyd = Lloyd(data, start)
            found = lloyd.run(run, self.max_iter, self.tol)._asdict()
            # Labels and objective belong to the centres as they are returned, in the data's type.
            found["centers"] = found["centers"].astype(data.dtype)
            lloyd.nearest.move_to(found["centers"])
            engines.append(lloyd.nearest)
            return found | {"objective": lloyd.nearest.objective()}

        adopt_run(self, best_of_runs(stage, "k-means", self._n_runs(), seed, descend))
        if engines and np.array_equal(engines[0].centers, self.cluster_centers_):
            return lambda block: engines[0].assign(block).labels
        return self._labeller(data)

    def _n_runs(self) -> int:
        automatic = 10 if isinstance(self.init, str) and self.init == "random" else 1
        return count_runs(self.init, automatic if self.n_init == "auto" else int(self.n_init))

    def _labeller(self, data: Dataset) -> Labeller:
        return super()._labeller(data) if self._is_plain else variants.labeller(self, data)

    def predict(self, X: Any) -> Array:
        """The cluster of each row."""
        if not self._is_plain:
            return super().predict(X)
        self._require_fit()
        return nearest_labels(self._dataset(X), self.cluster_centers_)

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre, under the metric."""
        return distance_table(self._fitted_dataset(X), Points.anywhere(self.metric, self.cluster_centers_))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective of the fitted centres over X, trimmed as in the fit but unsupervised."""
        if self._is_plain:
            return super().score(X, y, sample_weight)
        return -variants.objective(self, self._fitted_dataset(X, sample_weight))
