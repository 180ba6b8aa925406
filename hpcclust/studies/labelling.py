"""The rows and labels that a score is asked about."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.spill import pieces
from hpcclust.engine.intake import encoded, has_text
from hpcclust.errors import InputError


def scored_rows(X: Any, metric: str = "euclidean") -> Dataset:
    """Collective. An array or Dataset as checked rows."""
    if issparse(X):
        raise InputError("sparse matrices are not supported: pass X.toarray()")
    if metric == "hamming" and not isinstance(X, Dataset) and has_text(X):
        X = encoded(X)[0]
    data = X if isinstance(X, Dataset) else Dataset.private(X)
    data.survey  # noqa: B018  (refuses bad values)
    return data


class Labelling:
    """Labels of any sortable type for this rank's rows. Creating it is collective.

    Clusters are numbered in the order of their `names`. Rows labelled `ignore` get the number -1.
    """

    def __init__(self, data: Dataset, labels: Any, ignore: Any = None) -> None:
        self.data = data
        with data.team.together():
            self._labels = _checked(labels, data.n_local)
            counted = _merged([_counted(piece) for _, piece in pieces(self._labels)])
        self._seen, sizes = _merged(data.team.allgather(counted))
        kept = np.array([name != ignore for name in self._seen.tolist()])
        self._numbers = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
        self.names, self.sizes = self._seen[kept], sizes[kept]

    def __len__(self) -> int:
        return len(self.names)

    def numbers(self, span: slice) -> Array:
        """The cluster numbers of some of this rank's rows."""
        labels = self._labels[span]
        return self._numbers[self._seen.searchsorted(labels)] if len(labels) else np.empty(0, np.int32)

    def of(self, block: Block) -> Array:
        return self.numbers(self.data.span(block))

    def require_two(self, score: str) -> "Labelling":
        if len(self) < 2:
            raise InputError(f"{score} needs at least 2 clusters, but the labels hold {len(self)}")
        return self


def _checked(labels: Any, n_rows: int) -> Array:
    labels = np.asarray(labels)
    if labels.shape != (n_rows,):
        raise InputError(f"the labels have shape {labels.shape}, but this process has {n_rows} rows")
    return labels


def _counted(labels: Array) -> tuple[Array, Array]:
    try:
        names, counts = np.unique(labels, return_counts=True)
    except TypeError as error:
        raise InputError(f"the labels are missing in places or of mixed types: {error}") from None
    if (names != names).any():
        raise InputError("the labels hold NaN")
    return names, counts


def _merged(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    parts = [part for part in parts if len(part[0])]
    if not parts:
        return np.empty(0), np.empty(0, np.int64)
    names, places = np.unique(np.concatenate([part[0] for part in parts]), return_inverse=True)
    return names, np.bincount(places, np.concatenate([part[1] for part in parts])).astype(np.int64)
