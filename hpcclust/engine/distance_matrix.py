"""All distances between a few thousand wide rows, in float32, for much less than one exact pass costs."""

import numpy as np

from hpcclust.arrays import Array, aligned_zeros
from hpcclust.data.block import read_only
from hpcclust.data.dataset import Dataset
from hpcclust.data.memory import spare_memory
from hpcclust.data.survey import middle_of, probe_numbers
from hpcclust.engine.metrics import METRICS, SQUARED_METRICS, as_panels, in_order, prepared
from hpcclust.kernels.products import (
    BAND,
    CANCELLATION,
    SLAB_COLUMNS,
    Centered,
    Strip,
    center_rows,
    fill_strip,
)
from hpcclust.kernels.screen import ROUNDOFF
from hpcclust.kernels.tiles import LANES
from hpcclust.parallel.team import Team
from hpcclust.parallel.threads import thread_map

MATRIX_ROWS = range(200, 12_001)  # up to 576 MB, shared by the ranks
MIN_COLUMNS, MAX_VALUES = 96, 1 << 25  # every rank holds all rows for a moment
STRIP = 192  # columns of the matrix in one task


def suits_matrix(data: Dataset, metric: str) -> bool:
    """Collective. Whether the matrix pays, and its squares fit float32. Memory and ranks have no say."""
    return (
        metric in SQUARED_METRICS
        and data.n_rows in MATRIX_ROWS
        and MIN_COLUMNS <= data.n_columns <= MAX_VALUES // data.n_rows
        and data.survey.value_bits.highest <= 50
        and data.survey.spread > 1e-9
    )


def relative_error(n_columns: int) -> float:
    """The most that an entry of the matrix is off. Most are a thousand times closer."""
    return 1.1 * CANCELLATION * (SLAB_COLUMNS + n_columns / SLAB_COLUMNS + 16) * ROUNDOFF


def distance_matrix(data: Dataset, metric: str) -> Dataset:
    """Collective. The matrix with `data`'s split and weights. If it does not fit, each pass computes it."""
    centered = _centered(data.team.concatenate(data.local_rows()), metric)

    def rows_between(start: int, stop: int) -> Array:
        return _matrix_rows(centered, metric, start, stop, data.team)

    if data.team.any(4 * data.n_local * data.n_rows > spare_memory(data.team) // 2):
        return data.derived(lambda block: rows_between(block.start, block.stop), data.n_rows, np.float32)
    matrix = Dataset(rows_between(data.start, data.stop), data.team, data.start, data.n_rows)
    if data.is_weighted:
        return matrix.with_trusted_weights(data.per_row(lambda block: block.weights, float))
    return matrix


def _centered(rows: Array, metric: str) -> Centered:
    rows = prepared(rows, metric) if metric == "cosine" else read_only(rows)
    n_rows, width = rows.shape
    origin = middle_of(rows[probe_numbers(n_rows)], 1.0).origin[None]
    n_slabs = -(-width // SLAB_COLUMNS)
    slabs = aligned_zeros((n_slabs, n_rows, -(-width // n_slabs)), np.float32)
    norms = np.zeros(n_rows + LANES, np.float32)
    thread_map(
        lambda start: center_rows(rows, origin, start, min(start + STRIP, n_rows), slabs, norms),
        range(0, n_rows, STRIP),
    )
    return Centered(rows, slabs, norms, in_order(n_rows + LANES).clip(max=n_rows - 1))


def _matrix_rows(centered: Centered, metric: str, start: int, stop: int, team: Team) -> Array:
    """Pairs within these rows are computed once."""
    n_rows = len(centered.rows)
    out = np.empty((stop - start, n_rows), np.float32)

    def fill(columns: slice) -> None:
        team.poll()
        panels = np.stack([as_panels(slab[columns], LANES) for slab in centered.slabs])
        sums = aligned_zeros((BAND, STRIP + LANES), np.float32)
        strip = Strip(columns.start, centered.rows[columns].astype(np.float64), panels, sums)
        first = columns.start if start <= columns.start < stop else start
        fill_strip(METRICS[metric], centered, strip, first, stop, out, start)

    spans = (0, start), (stop, n_rows), (start, stop)
    thread_map(fill, [slice(j, min(j + STRIP, high)) for low, high in spans for j in range(low, high, STRIP)])
    return out
