"""Agglomerative clustering."""

from typing import Any, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.data.memory import format_size, spare_memory
from hpcclust.data.queries import require_distinct
from hpcclust.engine.driver import Stage, State
from hpcclust.engine.estimator import COUNT, POSITIVE, RANDOM_STATE, Clusterer, Labeller
from hpcclust.engine.labelled import label_means, stored_labels, sum_of_squares
from hpcclust.engine.linkage.merges import Merges, cut, linkage_matrix
from hpcclust.engine.linkage.neighbours import Neighbours
from hpcclust.engine.linkage.ward import ward_linkage
from hpcclust.engine.summary import Summary, summarize
from hpcclust.errors import InputError
from hpcclust.hierarchy.matrix import matrix_linkage
from hpcclust.hierarchy.single import single_linkage

MATRIX_ROWS = 30_000  # complete and average linkage are exact up to here
WARD_ROWS = 200_000  # and Ward, unless the columns are few enough for its tree to prune well
WARD_TREE_COLUMNS = 6
REPLICATED_VALUES = 1 << 27  # rows x columns that every rank may hold for single and Ward linkage
# Wide rows defeat the tree and the cache, so up to these sizes all their distances are computed at once.
DENSE_COLUMNS, DENSE_ROWS = 128, {"single": 8192, "ward": 8192, "complete": 16_384, "average": 16_384}
SMALL_WARD_ROWS = 2048  # up to here the matrix is cheap, and breaks ties as SciPy does


class Agglomerative(Clusterer):
    """Merges the two nearest clusters until one is left, then cuts that tree. Distances are Euclidean.

    `linkage_matrix_` is the tree in SciPy's form. Its leaves are the rows `leaf_indices_` of the input:
    all rows of positive weight if `exact_`, otherwise a weighted sample. Any other row, also in
    `predict`, takes the label of its nearest leaf.

    Parameters
    ----------
    n_clusters : int or None
        None means 2, unless `distance_threshold` is given.
    linkage : "ward", "single", "complete" or "average"
    distance_threshold : float or None
        Cut by height instead: only merges below this are made.
    max_exact_rows : int or "auto"
        Larger data is summarised. docs/linkage.md gives the automatic limits.
    summary_size : int
        About how many rows stand in for larger data, unless `max_exact_rows` is less.
    random_state : int, Generator, RandomState or None
        Used only to draw the summary.
    """

    _parameter_constraints = {
        "n_clusters": [*COUNT, None],
        "linkage": [StrOptions({"ward", "single", "complete", "average"})],
        "distance_threshold": [*POSITIVE, None],
        "max_exact_rows": [*COUNT, StrOptions({"auto"})],
        "summary_size": COUNT,
        "random_state": RANDOM_STATE,
    }
    _shared: dict[str, Any] | None = None

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        linkage: str = "ward",
        distance_threshold: float | None = None,
        max_exact_rows: int | str = "auto",
        summary_size: int = 15_000,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.max_exact_rows = max_exact_rows
        self.summary_size = summary_size
        self.random_state = random_state

    def check_settings(self) -> Self:
        if self.n_clusters is not None and self.distance_threshold is not None:
            raise InputError("give n_clusters or distance_threshold, not both")
        return super().check_settings()

    def _fit_sharing(self, data: Dataset, shared: dict[str, Any]) -> Self:
        """`fit`, for one of several cuts of the same tree."""
        self._shared = shared
        try:
            return self.fit(data)
        finally:
            del self._shared

    def _fit(self, data: Dataset, stage: Stage, seed: int) -> Labeller:
        n_clusters = self.n_clusters or (1 if self.distance_threshold else 2)
        require_distinct(data, n_clusters)
        limit = self._exact_limit(data.n_columns)
        self.exact_ = data.n_rows <= limit
        shared, key = {} if self._shared is None else self._shared, f"tree {0 if self.exact_ else seed}"
        if key not in shared:
            shared[key] = self._grow(data, min(self.summary_size, limit), stage, seed)
        leaves, matrix = shared[key]
        heights = matrix[:, 2]
        if self.distance_threshold:
            n_clusters += int(np.sum(heights >= self.distance_threshold))
        elif n_clusters > (distinct := np.count_nonzero(heights) + 1):
            raise InputError(
                f"{n_clusters} clusters were asked for, but the tree has only {distinct} distinct leaves"
                + ("" if self.exact_ else ": raise summary_size or max_exact_rows")
            )
        if not self.exact_:
            self.notes_.append(
                f"{self.linkage} linkage ran on a weighted summary of {len(leaves.rows):,} rows, and the "
                f"others follow their nearest one; it is exact up to {limit:,} rows (max_exact_rows)"
            )
        self.linkage_matrix_, self.n_clusters_ = matrix, n_clusters
        self.leaves_, self.leaf_indices_, self.leaf_weights_ = leaves.rows, leaves.indices, leaves.weights
        self.leaf_labels_ = cut(matrix, n_clusters)
        if len(leaves.rows) == data.n_rows:
            labeller = stored_labels(data, self.leaf_labels_[data.start : data.stop])
        else:
            labeller = stored_labels(data, data.per_row(self._labeller(data), np.int32))
        self.cluster_centers_ = label_means(data, labeller, n_clusters).astype(data.dtype)
        self.inertia_ = sum_of_squares(data, labeller, self.cluster_centers_)
        self.n_iter_, self.converged_ = len(matrix), True
        self.history_: dict[str, Array] = {}
        return labeller

    def _exact_limit(self, n_columns: int) -> int:
        if self.max_exact_rows != "auto":
            return int(self.max_exact_rows)
        if self.linkage in ("complete", "average"):
            return MATRIX_ROWS
        replicable = REPLICATED_VALUES // max(n_columns, 8)
        if self.linkage == "ward" and n_columns > WARD_TREE_COLUMNS:
            return min(replicable, WARD_ROWS)
        return replicable

    def _grow(self, data: Dataset, summary_size: int, stage: Stage, seed: int) -> tuple[Summary, Array]:
        with data.team.together():
            self._require_memory(data, data.n_rows if self.exact_ else summary_size)
        leaves = _all_rows(data) if self.exact_ else summarize(data, summary_size, seed)
        if len(leaves.rows) < 2:
            return leaves, np.empty((0, 4))

        def merge(merging: Stage) -> State:
            rows, weights = leaves.rows.astype(np.float64, copy=False), leaves.weights
            is_dense = self._is_dense(*rows.shape)
            if self.linkage == "single" and not is_dense:
                return single_linkage(rows, merging)._asdict()
            if self.linkage == "ward" and len(rows) > SMALL_WARD_ROWS and not is_dense:
                # Centres keep their digits near the origin.
                return ward_linkage(rows - data.survey.origin, weights, merging)._asdict()
            return data.team.on_root(
                lambda: matrix_linkage(rows, weights, self.linkage, is_dense, data.team)
            )._asdict()

        return leaves, linkage_matrix(Merges(**stage.once(f"{self.linkage} linkage", merge)))

    def _is_dense(self, n_leaves: int, n_columns: int) -> bool:
        return n_columns >= DENSE_COLUMNS and n_leaves <= DENSE_ROWS[self.linkage]

    def _require_memory(self, data: Dataset, n_leaves: int) -> None:
        need = n_leaves * (32 * data.n_columns + 160)
        if self._is_dense(n_leaves, data.n_columns) and data.team.rank == 0:
            need += 8 * n_leaves**2
        elif self.linkage in ("complete", "average") and data.team.rank == 0:
            need += 2 * n_leaves**2  # about a quarter of the matrix's rows are in use at once
        if need > 1 << 24 and need > (spare := spare_memory(data.team)):
            raise InputError(
                f"{self.linkage} linkage of {n_leaves:,} rows needs about {format_size(need)} in one "
                f"process, but only {format_size(spare)} is free: lower max_exact_rows"
            )

    def _labeller(self, data: Dataset) -> Labeller:
        neighbours = Neighbours(self.leaves_)
        rule = neighbours.rule()
        return lambda block: self.leaf_labels_[neighbours.nearest(block.rows, rule)]


def _all_rows(data: Dataset) -> Summary:
    """Collective. The rows of positive weight, on every rank."""
    rows, indices = data.team.concatenate(data.local_rows()), np.arange(data.n_rows)
    if not data.is_weighted:
        return Summary(rows, np.ones(len(rows)), indices)
    weights = data.team.concatenate(data.per_row(lambda block: block.weights, np.float64))
    return Summary(rows[weights > 0], weights[weights > 0], indices[weights > 0])
