"""How well clusters agree with known classes, from a contingency table that the ranks add up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

from hpcclust.arrays import Array
from hpcclust.errors import InputError
from hpcclust.parallel.team import Team

MAX_CLASSES = 10_000
MAX_CELLS = 1 << 25  # classes x clusters
PIECE_ROWS = 1 << 20


class Classes(NamedTuple):
    """The known class of each of this rank's rows, as a position in `names`; -1 where it is missing."""

    codes: Array
    names: Sequence[Any]

    @classmethod
    def of(cls, truth: Any, team: Team) -> "Classes":
        """Collective. From numbers or strings, among which NaN, None and "" are missing."""
        if isinstance(truth, Classes):
            return truth
        with team.together():
            values = np.asarray(truth)
            if values.ndim != 1:
                raise InputError(f"the true classes must be one value a row, but have shape {values.shape}")
            if values.dtype.kind == "O":
                values = np.array(["" if _is_missing(value) else str(value) for value in values], str)
            known = values != "" if values.dtype.kind == "U" else values == values
            mine, codes = np.unique(values[known], return_inverse=True)
            _require_few(len(mine))
        names = np.unique(np.concatenate([part for part in team.allgather(mine) if part.size] or [mine]))
        _require_few(len(names))
        all_codes = np.full(len(values), -1, np.int32)
        all_codes[known] = names.searchsorted(mine.astype(names.dtype))[codes]
        return cls(all_codes, names.tolist())


def _is_missing(value: Any) -> bool:
    # pandas' NA answers a comparison with itself, which is no truth value.
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def _require_few(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise InputError(f"the true classes have over {MAX_CLASSES:,} different values: are they row ids?")


class Agreement(NamedTuple):
    accuracy: float  # the share of rows in the cluster of their class, under the best one-to-one matching
    ari: float  # adjusted Rand index
    nmi: float  # mutual information over the arithmetic mean of the two entropies
    class_accuracy: dict[Any, float]  # the same share within each class
    table: Array  # rows counted by class and cluster; the last column is for the label -1


def agreement(truth: Any, labels: Array, team: Team | None = None) -> Agreement:
    """Score cluster labels against true classes. With a team it is collective, over each rank's own rows.

    Rows of missing class are left out. Rows labelled -1 are never right, and form one group in ARI and NMI.
    """
    team = team or Team()
    classes = Classes.of(truth, team)
    table = contingency_table(classes, np.asarray(labels), team)
    sizes = table.sum(axis=1)
    if not sizes.any():
        raise InputError("no row has a true class")
    matched = linear_sum_assignment(table[:, :-1], maximize=True)
    hits = np.zeros(len(table), np.int64)
    hits[matched[0]] = table[matched]
    per_class = {
        classes.names[code]: float(hits[code] / sizes[code]) for code in np.flatnonzero(sizes).tolist()
    }
    return Agreement(float(hits.sum() / sizes.sum()), _adjusted_rand(table), _nmi(table), per_class, table)


def contingency_table(classes: Classes, labels: Array, team: Team) -> Array:
    """Collective. Rows counted by class and cluster, with a last column for the label -1."""
    with team.together():
        if labels.shape != classes.codes.shape:
            raise InputError(f"there are {len(classes.codes):,} true classes for {labels.size:,} rows")
        if labels.size and (labels.dtype.kind not in "iu" or labels.min() < -1):
            raise InputError("cluster labels must be whole numbers from -1 up")
    width = int(team.allreduce(np.array([labels.max(initial=0)], np.int64), "max")[0]) + 2
    n_cells = len(classes.names) * width
    if n_cells > MAX_CELLS:
        raise InputError(
            f"{len(classes.names):,} classes x {width - 1:,} clusters is past the limit of {MAX_CELLS:,}"
        )
    counts = np.zeros(n_cells, np.int64)
    for start in range(0, len(labels), PIECE_ROWS):
        codes, clusters = (part[start : start + PIECE_ROWS].astype(int) for part in (classes.codes, labels))
        counts += np.bincount((codes * width + clusters % width)[codes >= 0], minlength=n_cells)
    return team.allreduce(counts).reshape(-1, width)


def _pairs(counts: Array) -> int:
    """In Python's integers, since the pairs of a few billion rows overflow int64."""
    return sum(count * (count - 1) // 2 for count in counts[counts > 1].tolist())


def _adjusted_rand(table: Array) -> float:
    both, in_class, in_cluster = _pairs(table), _pairs(table.sum(axis=1)), _pairs(table.sum(axis=0))
    total = _pairs(np.array([table.sum()]))
    if both == in_class == in_cluster:
        return 1.0
    by_chance = in_class * in_cluster
    return 2 * (both * total - by_chance) / ((in_class + in_cluster) * total - 2 * by_chance)


def _nmi(table: Array) -> float:
    joint, of_classes, of_clusters = (
        float(entr(counts / table.sum()).sum()) for counts in (table, table.sum(axis=1), table.sum(axis=0))
    )
    separate = of_classes + of_clusters
    return min(1.0, max(0.0, 2 * (separate - joint) / separate)) if separate else 1.0
