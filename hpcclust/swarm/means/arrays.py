"""Building the arrays that the k-means descent works in."""

import math
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.engine.plus_plus import plus_plus
from hpcclust.kernels.descent.layout import STRIPE, Partition, Points, Scratch
from hpcclust.kernels.descent.trials import Trials

CAUTION = 2.2  # how many typical cosines between a drift and a row are allowed for
PILOT_ROWS = 512
FLOAT32_SPAN = 1e4  # the extent of the data, in cluster radii, up to which float32 tells clusters apart well
FLOAT32_RANGE = 1e12  # within this factor of 1, squares and products of two stay normal numbers


def as_points(rows: Array, weights: Array, n_clusters: int, residuals: Array | None) -> Points:
    """`residuals` lead from the centres of some clustering to their rows, if one is known."""
    rows, weights = np.array(rows, np.float64, order="C"), np.array(weights, np.float64)
    pilot = rows[:: 1 + len(rows) // max(PILOT_ROWS, 3 * n_clusters)]
    residuals = _residuals(pilot, n_clusters) if residuals is None else residuals
    origin, residuals = np.median(pilot, axis=0), residuals[residuals.any(axis=1)]
    offsets = rows - origin
    coarse = offsets.astype(_coarse_type(offsets, weights, residuals))
    return Points(rows, weights, origin, coarse, as_stripes(coarse, coarse.dtype), _reach(residuals))


def as_stripes(rows: Array, dtype: Any) -> Array:
    """As [stripe, column, row], padded with rows that are infinitely far away."""
    padded = np.full((round_up(len(rows), STRIPE), rows.shape[1]), np.inf, dtype)
    padded[: len(rows)] = rows
    stripes = aligned_zeros((len(padded) // STRIPE, rows.shape[1], STRIPE), dtype)
    stripes[:] = padded.reshape(-1, STRIPE, rows.shape[1]).transpose(0, 2, 1)
    return stripes


def _residuals(pilot: Array, n_clusters: int) -> Array:
    """From the centres of a rough clustering to the other rows."""
    centers = pilot[plus_plus(pilot, np.ones(len(pilot)), max(1, min(n_clusters, len(pilot) // 2)), 0)]
    return pilot - centers[cdist(pilot, centers).argmin(axis=1)]


def _coarse_type(offsets: Array, weights: Array, residuals: Array) -> Any:
    extent = max(offsets.max(), -offsets.min()) or 1.0
    radius = math.sqrt(np.square(residuals).sum(axis=1).mean()) if len(residuals) else extent
    scales = np.array([extent, radius, weights.min(), weights.sum()])
    in_range = 1 / FLOAT32_RANGE < scales.min() and scales.max() < FLOAT32_RANGE
    return np.float32 if in_range and extent < FLOAT32_SPAN * radius else np.float64


def _reach(residuals: Array) -> float:
    """A centre's drift closes a row's margin only as far as it points at the row, so by a typical cosine."""
    residuals = residuals[:128]
    if len(residuals) < 16:
        return 1.0
    cosines = 1 - pdist(residuals / np.abs(residuals).max(axis=1, keepdims=True), "cosine")
    return min(1.0, CAUTION * math.sqrt(np.square(cosines).mean()))


def new_trials(points: Points, n_clusters: int) -> Trials:
    (n_rows, width), coarse = points.rows.shape, points.coarse.dtype
    padded = round_up(n_clusters, STRIPE)
    partition, kept = _new_partition(points, n_clusters), _new_partition(points, n_clusters)
    scratch = Scratch(
        queue=np.empty(n_rows + 1, np.uint32),
        distances=aligned_zeros((max(padded, width),), coarse),
        numbers=np.arange(padded, dtype=coarse),
        marked=np.zeros(n_clusters, np.bool_),
        spent=np.zeros(2, np.int64),
    )
    tallies, proposal = (np.empty(n_rows), np.empty(n_clusters)), (np.arange(n_clusters), kept.means.copy())
    return Trials(points, partition, scratch, kept.words, kept.costs, *tallies, *proposal)


def _new_partition(points: Points, n_clusters: int) -> Partition:
    (n_rows, width), coarse = points.rows.shape, points.coarse.dtype
    padded = round_up(n_clusters, STRIPE)
    fields: dict[str, tuple[Any, tuple[int, ...]]] = {
        **dict.fromkeys(("labels", "rivals"), (np.uint32, (n_rows,))),
        **dict.fromkeys(("near", "far", "due"), (coarse, (round_up(n_rows, STRIPE),))),
        **dict.fromkeys(("means", "clocked"), (np.float64, (n_clusters, width))),
        **dict.fromkeys(("masses", "costs", "unannounced"), (np.float64, (n_clusters,))),
        "sizes": (np.int64, (n_clusters,)),
        "table": (coarse, (padded // STRIPE, width, STRIPE)),
        "lightness": (coarse, (padded,)),
        "clocks": (coarse, (n_clusters + 1,)),  # the last is for rows that have lost their centre
    }
    n_words = [math.prod(shape) * np.dtype(dtype).itemsize // 4 for dtype, shape in fields.values()]
    ends = np.cumsum([round_up(count, STRIPE) for count in n_words])
    words = aligned_zeros((ends[-1],), np.int32)
    views = {
        name: part.view(dtype)[: math.prod(shape)].reshape(shape)
        for part, (name, (dtype, shape)) in zip(np.split(words, ends[:-1]), fields.items(), strict=True)
    }
    views["table"].fill(np.inf)
    return Partition(words, **views)
