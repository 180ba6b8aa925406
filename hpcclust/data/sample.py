"""A few rows of every cluster, which a result keeps so that it can be shown without its input."""

from typing import Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data import spill
from hpcclust.data.columns import source_of
from hpcclust.data.dataset import Dataset
from hpcclust.data.table import as_text
from hpcclust.parallel.streams import row_uniforms, stream_key
from hpcclust.parallel.team import Team

MAX_ROWS = 4000
MAX_VALUES = 1 << 20
ROWS_A_CLUSTER = 20
PIECE_ROWS = 1 << 16
TYPICAL_ROWS = 3


class Sample(NamedTuple):
    rows: Array  # as the method saw them
    labels: Array
    numbers: Array  # of the rows within the input, ascending
    stands_for: Array  # how many rows of the input each represents
    typical: Array  # positions in the sample: for each cluster the rows nearest its centre, nearest first
    ids: Array  # of the typical rows; empty without an id column
    sizes: Array  # of the clusters, over all rows


def label_counts(labels: Array, n_clusters: int, team: Team) -> Array:
    """Collective. The rows in each cluster, given each rank's labels. Those labelled -1 count in none."""
    counts = np.zeros(n_clusters + 1, np.int64)
    for _, piece in spill.pieces(labels, max(PIECE_ROWS, n_clusters)):
        counts += np.bincount(piece + 1, minlength=len(counts))
    return team.allreduce(counts[1:])


def draw_sample(
    data: Dataset, labels: Array, centers: Array, categorical: Any = (), medoids: Any = ()
) -> Sample:
    """Collective. Clusters appear in proportion to their sizes, but small ones more often."""
    team, source = data.team, source_of(data)
    sizes = label_counts(labels, len(centers), team)
    sizes = np.append(sizes, data.n_rows - sizes.sum())  # so that the label -1 finds its own
    budget = min(MAX_ROWS, MAX_VALUES // data.n_columns)
    odds = np.maximum(budget / data.n_rows, min(ROWS_A_CLUSTER, budget / len(sizes)) / np.maximum(sizes, 1))
    key = stream_key(0, "sample")

    medoids, drawn = np.asarray(medoids[:budget], np.int64), []
    for offset, piece in spill.pieces(labels, PIECE_ROWS):
        draws = row_uniforms(key, data.start + offset, len(piece))
        drawn.append(data.start + offset + np.flatnonzero(draws < odds[piece]))
    mine = np.unique(np.concatenate([medoids[(medoids >= data.start) & (medoids < data.stop)], *drawn]))
    with team.together():
        in_input = source.input_numbers(mine) if source else mine
    numbers, drawn_labels = team.concatenate(in_input), team.concatenate(labels[mine - data.start])
    rows = data.take(team.concatenate(mine))
    groups = drawn_labels % len(sizes)
    stands_for = sizes[groups] / np.bincount(groups)[groups]
    typical = _typical(rows, drawn_labels, centers, list(categorical))
    ids = np.empty(0, object)
    if source and source.id_name:
        ids = team.on_root(lambda: _ids(source, numbers[typical]))
    return Sample(rows, drawn_labels, numbers, stands_for, typical, ids, sizes[:-1])


def _typical(rows: Array, labels: Array, centers: Array, categorical: list[int]) -> Array:
    gaps = rows - centers[labels].astype(np.float64)
    if categorical:
        spread = np.delete(rows, categorical, axis=1).std(axis=0)
        gaps[:, categorical] = (gaps[:, categorical] != 0) * (spread.mean() if spread.any() else 1)
    order = np.lexsort(((gaps**2).sum(axis=1), labels))
    ranks = np.arange(len(order)) - labels[order].searchsorted(labels[order])
    return order[(ranks < TYPICAL_ROWS) & (labels[order] >= 0)]


def _ids(source: Any, numbers: Array) -> Array:
    """Read in the order of the file, which is what readers with a cache need."""
    found = {row: as_text(source.ids(row, row + 1)[0]) for row in sorted(numbers.tolist())}
    return np.array([found[row] for row in numbers.tolist()], object)
