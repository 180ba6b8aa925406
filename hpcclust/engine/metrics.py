"""Distances under any metric, in float64, with bits that depend on nothing but the two rows."""

import functools
from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.data.block import Block, read_only
from hpcclust.data.dataset import Dataset
from hpcclust.errors import InputError
from hpcclust.kernels import metrics
from hpcclust.kernels.metrics import WIDTH
from hpcclust.kernels.tiles import HEIGHT
from hpcclust.parallel.threads import thread_map

METRICS = {
    "euclidean": metrics.EUCLIDEAN,
    "sqeuclidean": metrics.SQEUCLIDEAN,
    "manhattan": metrics.MANHATTAN,
    "cosine": metrics.COSINE,
    "chebyshev": metrics.CHEBYSHEV,
    "hamming": metrics.HAMMING,
    "precomputed": metrics.PRECOMPUTED,
}
SQUARED_METRICS = ("euclidean", "sqeuclidean", "cosine")  # which dot products can give
TASK_TERMS = 1 << 22  # pairs x columns that are worth handing to a thread


def check_metric(data: Dataset, metric: str, square: bool = True) -> None:
    """Collective. Refuse rows that the metric has no meaning for."""
    if metric not in METRICS:
        raise InputError(f"the metric must be one of {', '.join(METRICS)}, not {metric!r}")
    data.survey  # noqa: B018  (refuses NaN)
    if metric == "precomputed" and square and data.n_rows != data.n_columns:
        raise InputError(
            f"a precomputed matrix must be square, but this one has {data.n_rows} rows "
            f"and {data.n_columns} columns"
        )
    if check := {"precomputed": _refuse_negative, "cosine": _refuse_zero_row}.get(metric):
        with data.team.together():
            data.map(check)


def _refuse_negative(block: Block) -> None:
    if block.rows.min() < 0:
        row, column = np.argwhere(block.rows < 0)[0]
        raise InputError(
            f"Negative values in data: row {block.start + row}, column {column} (counting from 0) of the "
            f"precomputed matrix is {block.rows[row, column]:g}, and a distance cannot be negative"
        )


def _refuse_zero_row(block: Block) -> None:
    if not (filled := block.rows.any(axis=1)).all():
        raise InputError(
            f"row {block.start + filled.argmin()} (counting from 0) is all zeros and has no cosine distance"
        )


def prepared(rows: Array, metric: str) -> Array:
    """Rows as the tiles take them: read-only float64, of unit length under cosine."""
    rows = np.array(rows, np.float64, order="C", copy=True if metric == "cosine" else None)
    if metric == "cosine":
        metrics.scale_to_unit_length(rows)
    return read_only(rows)


def as_panels(rows: Array, lanes: int = WIDTH) -> Array:
    """Prepared rows as panels[panel, column, lane]. The last row fills the spare lanes."""
    panels = aligned_zeros((round_up(len(rows), lanes) // lanes, rows.shape[1], lanes), rows.dtype)
    padded = rows[in_order(len(rows), lanes)]
    panels[:] = padded.reshape(len(panels), lanes, rows.shape[1]).transpose(0, 2, 1)
    return panels


def in_order(count: int, multiple: int = HEIGHT) -> Array:
    """The picks 0 to count - 1, with the last repeated to fill a tile."""
    return np.minimum(np.arange(round_up(count, multiple), dtype=np.int32), count - 1)


def distance_table(data: Dataset, points: "Points") -> Array:
    """Collective. From each of this rank's rows to each point, in the data's type."""
    check_metric(data, points.metric, square=False)
    return data.table(points.distances, data.dtype, len(points))


def pairwise_distances(rows: Array, others: Array, metric: str = "euclidean") -> Array:
    """The float64 distance from each of `rows` to each of `others`, on all threads. Does not communicate."""
    return Points.anywhere(metric, others).distances(rows)


class NearestTwo(NamedTuple):
    labels: Array  # the first, on a tie
    first: Array
    second: Array  # infinite if there is one point


class Points:
    """A few rows of the input that every rank holds, such as medoids, and the distances to them.

    Under "precomputed" only `indices` count: the distances are those columns of the matrix.
    """

    def __init__(self, metric: str, rows: Array, indices: Array) -> None:
        self.metric, self.code = metric, METRICS[metric]
        self.rows, self.indices = rows, indices

    @functools.cached_property
    def prepared(self) -> Array:
        return prepared(self.rows, self.metric)

    @functools.cached_property
    def panels(self) -> Array:
        return as_panels(self.prepared)

    @classmethod
    def anywhere(cls, metric: str, rows: Array) -> "Points":
        """Points that need not be rows of the input, such as means."""
        return cls(metric, rows, np.arange(len(rows)))

    @classmethod
    def of(cls, data: Dataset, metric: str, indices: Array) -> "Points":
        """Collective. The given rows of the whole input."""
        return cls(
            metric, np.empty((len(indices), 0)) if metric == "precomputed" else data.take(indices), indices
        )

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, chosen: Array) -> "Points":
        return Points(self.metric, self.rows[chosen], self.indices[chosen])

    def joined(self, other: "Points") -> "Points":
        return Points(self.metric, np.vstack([self.rows, other.rows]), np.append(self.indices, other.indices))

    @property
    def cycles_per_row(self) -> float:
        """Roughly what a row's distances to all these points cost."""
        return 30 + (len(self) + 4) * (1 + self.rows.shape[1] / 4 if self.rows.shape[1] else 20)

    def facing(self, rows: Array) -> Array:
        """`rows` as kernels take them beside these points: prepared, or just these points' columns."""
        return prepared(
            rows.take(self.indices, axis=1) if self.metric == "precomputed" else rows, self.metric
        )

    def distances(self, rows: Array, out: Array | None = None) -> Array:
        """From each of `rows` to each point, on all threads."""
        table = np.empty((len(rows), len(self))) if out is None else out
        if self.metric == "precomputed":
            table[:] = self.facing(rows)
            return table
        panels = self.panels
        step = round_up(max(1, TASK_TERMS // max(1, panels.size)), 4 * HEIGHT)

        def fill(start: int) -> None:
            part = self.facing(rows[start : start + step])
            metrics.fill_distances(self.code, part, in_order(len(part)), panels, table[start : start + step])

        thread_map(fill, range(0, len(rows), step))
        return table

    def nearest_two(self, rows: Array) -> NearestTwo:
        rows = self.facing(rows) if self.metric in ("cosine", "precomputed") else read_only(rows)
        found = np.empty((3, round_up(len(rows), WIDTH)))
        panel = np.empty(rows.shape[1] * WIDTH)
        metrics.find_nearest_two(self.code, rows, self.prepared, in_order(len(self)), panel, found)
        return NearestTwo(found[0, : len(rows)].astype(np.int32), *found[1:, : len(rows)].copy())
