"""Every row's silhouette, for one clustering or for many at the price of little more than one."""

import functools
from collections.abc import Sequence

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.distance_matrix import distance_matrix, suits_matrix
from hpcclust.engine.metrics import Points
from hpcclust.studies.distance_sums import DistanceSums, widths
from hpcclust.studies.labelling import Labelling

CHUNK_VALUES = 1 << 20  # of the rows that visit all ranks at once
SUM_VALUES = 1 << 24  # rows x clusters whose sums are held at once
MIN_CLUSTERS = 16
MIN_CHUNK_ROWS = 2048  # each chunk repacks all rows
SINGLE_FROM_ROWS, SINGLE_COLUMNS = 4096, range(6, 4097)  # where float32 is worth having and stays accurate
MAX_REACH = 16


def exact_widths(data: Dataset, labellings: Sequence[Labelling], metric: str) -> Array:
    """Collective. [labelling, row] for this rank's rows; NaN for a row that is in no cluster."""
    return _widths(*_mean_distances(data, labellings, metric, None))


def widths_to_average(data: Dataset, labellings: Sequence[Labelling], metric: str) -> Array:
    """The same to about seven digits, from float32 distances where those can be trusted.

    Rounding moves a row by a share of its distance from the origin. That distance must not dwarf the
    mean distances that its silhouette is made of.
    """
    if suits_matrix(data, metric):
        return exact_widths(distance_matrix(data, metric), labellings, "precomputed")
    is_large = data.n_rows >= SINGLE_FROM_ROWS and data.n_columns in SINGLE_COLUMNS
    cannot_overflow = data.survey.value_bits.highest <= 50
    if is_large and cannot_overflow and metric not in ("hamming", "precomputed"):
        origin = Points(metric, data.survey.origin[None], np.zeros(1))
        within, between = _mean_distances(data, labellings, metric, origin.prepared)
        reach = data.per_row(lambda block: origin.nearest_two(block.rows).first, np.float64)
        trusted = np.fmax(within, between) > np.maximum(reach / MAX_REACH, 1e-12)
        if not data.team.any(not (trusted | np.isposinf(between)).all()):
            return _widths(within, between)
    return exact_widths(data, labellings, metric)


def _widths(within: Array, between: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.where(np.isposinf(between), np.nan, widths(within, between))


def _mean_distances(
    data: Dataset, labellings: Sequence[Labelling], metric: str, origin: Array | None
) -> tuple[Array, Array]:
    """To each row's own cluster and to the nearest other, which is infinite for a row in no cluster."""
    # The clusters of all labellings are numbered in one sequence.
    firsts = np.cumsum([0, *map(len, labellings)])
    numbers = np.stack([labelling.numbers(slice(None)) for labelling in labellings], axis=1)
    clusters = np.where(numbers >= 0, numbers + firsts[:-1], -1)
    sizes = np.concatenate([labelling.sizes for labelling in labellings])
    owners = np.repeat(np.arange(len(labellings)), np.diff(firsts))
    within, between = np.full(clusters.T.shape, np.nan), np.full(clusters.T.shape, np.inf)
    step = max(MIN_CLUSTERS, SUM_VALUES // data.n_rows)
    for low in range(0, len(sizes), step):
        chosen = range(low, min(low + step, len(sizes)))
        for cluster, sums in zip(chosen, _sums_to(data, metric, clusters, chosen, origin), strict=True):
            owner, size = owners[cluster], sizes[cluster]
            inside = clusters[:, owner] == cluster
            if size > 1:
                np.divide(sums, size - 1, out=within[owner], where=inside)
            np.minimum(between[owner], sums / size, out=between[owner], where=~inside)
    return within, np.where(clusters.T >= 0, between, np.inf)


def _sums_to(data: Dataset, metric: str, clusters: Array, chosen: range, origin: Array | None) -> Array:
    """[cluster, row]: from this rank's rows to the chosen clusters, whose rows come by in fixed chunks."""
    sums = np.zeros((len(chosen), data.n_local))

    def add(to_chunk: DistanceSums, block: Block) -> None:
        mine, n_rows = sums[:, data.span(block)], to_chunk.rows_at_once
        for first in range(0, len(block), n_rows):
            mine[:, first : first + n_rows] += to_chunk.of(
                block.rows[first : first + n_rows], block.start + first
            )

    step = max(
        MIN_CHUNK_ROWS,
        CHUNK_VALUES // (clusters.shape[1] + (0 if metric == "precomputed" else data.n_columns)),
    )
    for start in range(0, data.n_rows, step):
        groups = data.team.concatenate(
            clusters[max(0, start - data.start) : max(0, start + step - data.start)]
        )
        groups = np.where((chosen.start <= groups) & (groups < chosen.stop), groups - chosen.start, -1)
        members = np.flatnonzero((groups >= 0).any(axis=1))
        if len(members):
            members = members[np.lexsort(groups[members].T)]
            to_chunk = DistanceSums(
                Points.of(data, metric, start + members), groups[members], len(chosen), origin
            )
            data.map(functools.partial(add, to_chunk))
    return sums
