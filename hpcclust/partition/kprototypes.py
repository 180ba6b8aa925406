"""k-prototypes and k-modes."""

import functools
from typing import Any

import numpy as np
from sklearn.utils._param_validation import StrOptions

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import require_distinct
from hpcclust.engine.driver import Stage
from hpcclust.engine.estimator import COUNT, NON_NEGATIVE, POSITIVE, RANDOM_STATE, Clusterer, Labeller
from hpcclust.engine.groups import grouped_sums
from hpcclust.partition.starts import INIT, adopt_run, check_init, count_runs
from hpcclust.partition.variants.descent import Variant, at_centers, usual_runs
from hpcclust.partition.variants.geometry import Geometry
from hpcclust.partition.variants.prototypes import Mixture, Prototypes

MAX_INDICATORS = 128  # for one column in a silhouette; further categories share them


class KPrototypes(Clusterer):
    """Minimises the squared distance on numeric columns plus `gamma` for each category that differs.

    With no numeric column this is k-modes. `centers_table()` shows the centres with their categories as
    text. A category that the fit never saw differs from that of every centre.

    Parameters
    ----------
    n_clusters : int
    categorical : list of column numbers or names, or None
        Columns to compare for equality only, besides those of text, booleans or pandas categories.
    gamma : float or None
        None means half the mean variance of the numeric columns, or 1 if they have none. See `gamma_`.
    init : "k-means++", "random" or array of shape (n_clusters, n_columns)
        An array holds categories as codes, like `cluster_centers_`.
    n_init : int or "auto"
        Runs from different starts, of which the best is kept: by default 10, and fewer above 50 clusters.
        On large data they run on a summary.
    max_iter : int
    tol : float
        A run stops when no centre moves, or an iteration gains less than `tol` of the cost for each value
        in the centres.
    random_state : int, Generator, RandomState or None
    """

    _takes_categories = True
    _parameter_constraints = {
        "n_clusters": COUNT,
        "categorical": ["array-like", str, None],
        "gamma": [*POSITIVE, None],
        "init": INIT,
        "n_init": [*COUNT, StrOptions({"auto"})],
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        categorical: Any = None,
        gamma: float | None = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.categorical = categorical
        self.gamma = gamma
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _check_parameters(self, data: Dataset) -> None:
        super()._check_parameters(data)
        check_init(self.init, self.n_clusters, data)

    def _fit(self, data: Dataset, stage: Stage, seed: int) -> Labeller:
        require_distinct(data, self.n_clusters)
        self.categorical_columns_ = np.array(self._categorical_columns(data), np.int64)
        self.gamma_ = float(self.gamma or _mean_variance(data, self._numeric_columns()) / 2 or 1)
        n_runs = count_runs(
            self.init, usual_runs(self.n_clusters) if self.n_init == "auto" else int(self.n_init)
        )
        adopt_run(self, self._variant().fit(data, stage, self.init, n_runs, seed))
        return self._labeller(data)

    def _numeric_columns(self) -> Array:
        return np.delete(np.arange(self.n_features_in_), self.categorical_columns_)

    def _variant(self) -> Variant:
        mixed = functools.partial(Prototypes, self._mixture())
        geometry = mixed if len(self.categorical_columns_) else Geometry
        return Variant(geometry, self.n_clusters, self.max_iter, self.tol)

    def _mixture(self) -> Mixture:
        return Mixture(self._numeric_columns(), self.categorical_columns_, self.gamma_)

    def _scored_space(self, data: Dataset) -> Dataset:
        """Collective. Rows whose squared Euclidean distances are this model's costs, for silhouettes."""
        numeric, categorical, gamma = mixture = self._mixture()
        if not len(categorical):
            return data
        offsets, levels = Prototypes(mixture, data, 1).levels
        sizes = np.minimum(np.diff(offsets), MAX_INDICATORS)

        def indicators(block: Block) -> Array:
            parts = [block.rows[:, numeric]]
            for column, values, size in zip(categorical, np.split(levels, offsets[1:-1]), sizes, strict=True):
                parts.append(
                    np.sqrt(gamma / 2) * np.eye(size)[values.searchsorted(block.rows[:, column]) % size]
                )
            return np.hstack(parts)

        return data.derived(indicators, len(numeric) + int(sizes.sum()))

    def _labeller(self, data: Dataset) -> Labeller:
        return self._variant().assign(data, at_centers(self.cluster_centers_)).labels

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of the fitted centres over all rows of X."""
        data = self._fitted_dataset(X, sample_weight)
        return -self._variant().assign(data, at_centers(self.cluster_centers_)).objective()


def _mean_variance(data: Dataset, columns: Array) -> float:
    """Collective. 0 if there are no columns."""
    if not len(columns):
        return 0.0
    origin = data.survey.origin[columns]

    def moments(group: Block) -> Array:
        gaps, weights = group.rows.take(columns, axis=1) - origin, group.row_weights()
        weighted = gaps * weights[:, None]
        return np.append(weighted.sum(axis=0), [(weighted * gaps).sum(), weights.sum()])

    *sums, squares, mass = grouped_sums(data, moments)
    return max(0.0, squares / mass - np.square(sums / mass).sum()) / len(columns)
