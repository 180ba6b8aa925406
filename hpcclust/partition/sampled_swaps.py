"""Swaps on data too large to try every row: a sample ranks the candidates, and all rows judge the best."""

import math

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.engine.summary import Summary, spread_summary, summarize
from hpcclust.kernels.swaps import LEVEL_BITS, keep_neighbours
from hpcclust.parallel.streams import stream_key
from hpcclust.parallel.team import split_rows
from hpcclust.parallel.threads import PerThread
from hpcclust.partition.gains import Assignment
from hpcclust.partition.swaps import Shortlist, Swaps

SMALL_ROWS = 3000  # up to here, sampling saves nothing
HEAT = 8  # a first ranking uses this many times fewer rows, and keeps as many times fewer candidates


def sample_size(n_clusters: int) -> int:
    """The most rows that stand in for all."""
    return max(32768, 64 * n_clusters)


def spread_out(summary: Summary, data: Dataset) -> Dataset:
    """Collective. The summary as a Dataset of `data`'s team, so that the ranks share the work on it."""
    share = split_rows(len(summary.rows), data.team.size, data.team.rank)
    mine = slice(share.start, share.stop)
    return Dataset.from_local(summary.rows[mine], data.team).with_trusted_weights(summary.weights[mine])


def sampled_round(swaps: Swaps, seed: int, tol: float) -> Array:
    """Collective. Rank a pool of rows by their gains on a sample, and try the best. Returns those."""
    data, k = swaps.data, len(swaps.indices)
    quarter = max(data.n_rows, SMALL_ROWS) // 4
    summary = summarize(data, min(sample_size(k), quarter), seed)
    sample, size = spread_out(summary, data), min(max(8192, 32 * k), 1024 * k, quarter)
    scattered = summary.indices[:: max(1, 4 * len(summary.indices) // size)]
    pool = np.union1d(_neighbours(swaps.current, size, stream_key(seed, "neighbours")), scattered)
    if sample.n_rows >= HEAT * max(64 * k, 256):
        heat = spread_summary(sample, sample.n_rows // HEAT, stream_key(seed, "heat"))
        pool = _best_on(heat, swaps, pool, max(swaps.n_finalists, len(pool) // (HEAT * k)))
    finalists = _best_on(sample, swaps, pool, swaps.n_finalists)
    for candidates in swaps.batches(finalists):
        swaps.descend(candidates, tol / 10)
    return finalists


def _best_on(sample: Dataset, swaps: Swaps, pool: Array, per_cluster: int) -> Array:
    assignment, shortlist = Assignment(sample, swaps.current.medoids), Shortlist(per_cluster)
    for candidates in swaps.batches(pool):
        shortlist.offer(candidates, assignment.bounds(candidates))
    return shortlist.indices


def _neighbours(assignment: Assignment, count: int, key: int) -> Array:
    """About `count` rows around the medoids: the very nearest, and ever sparser ones further out."""
    k = len(assignment.medoids)
    n_levels = max(1, math.ceil(math.log2(assignment.data.n_rows / count) / LEVEL_BITS))
    shape = (k, n_levels, -(-count // (k * n_levels)))

    def new_lists() -> tuple[Array, Array]:
        return np.full(shape, np.inf), np.full(shape, -1)

    def merged(lists: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        distances, rows = (np.concatenate(field, axis=2) for field in zip(*lists, strict=True))
        order = np.lexsort((rows, distances))[:, :, : shape[2]]
        return np.take_along_axis(distances, order, 2), np.take_along_axis(rows, order, 2)

    kept = PerThread(new_lists)
    assignment.data.map(
        lambda block: keep_neighbours(
            tuple(assignment.nearest(block)), block.weights, key, block.start, *kept.get()
        )
    )
    rows = assignment.data.team.combine(merged(list(kept) or [new_lists()]), merged)[1]
    return rows[rows >= 0]
