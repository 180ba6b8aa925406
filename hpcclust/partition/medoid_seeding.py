"""Starting medoids that leave few swaps to be made on all rows."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import random_rows
from hpcclust.engine.driver import unwatched
from hpcclust.engine.metrics import Points, prepared
from hpcclust.engine.plus_plus import plus_plus
from hpcclust.engine.summary import summarize
from hpcclust.parallel.streams import stream_key
from hpcclust.partition.gains import medoid_objective
from hpcclust.partition.refining import refine
from hpcclust.partition.replicated_swaps import FEW_CLUSTERS, FEW_ROWS, suits_lists
from hpcclust.partition.sampled_swaps import SMALL_ROWS, sample_size, spread_out
from hpcclust.partition.swaps import positive_rows

SAMPLES, CHEAP_ROWS = 4, 5000
MATRIX_SAMPLE_ROWS = 4096  # at most


def spread_medoids(data: Dataset, metric: str, n_clusters: int, seed: int) -> Array:
    """Collective. The medoids of a sample an eighth the size, found in the same way, down to k-means++."""
    if metric == "precomputed":
        return _in_matrix(data, n_clusters, seed)
    smallest = max(FEW_ROWS, 16 * n_clusters)
    if data.n_rows <= smallest:
        rows, weights, indices = summarize(data, max(SMALL_ROWS, 3 * n_clusters), seed)
        # Repeats stand in for distinct rows that a sample missed: they cost nothing to swap away.
        return np.resize(indices[plus_plus(prepared(rows, metric), weights, n_clusters, seed)], n_clusters)
    size = min(sample_size(n_clusters), max(smallest // 2, data.n_rows // 8))
    # Small samples are cheap to solve, and differ in which clusters they leave without a medoid.
    n_samples = SAMPLES if size <= CHEAP_ROWS < data.n_rows and n_clusters <= FEW_CLUSTERS else 1
    seeds = [stream_key(seed, "sample", number) for number in range(n_samples)]
    starts = [_of_sample(data, metric, n_clusters, size, each) for each in seeds]
    if n_samples == 1:
        return starts[0]
    return min(starts, key=lambda start: medoid_objective(data, Points.of(data, metric, start)))


def _of_sample(data: Dataset, metric: str, n_clusters: int, size: int, seed: int) -> Array:
    summary = summarize(data, size, seed)
    sample = spread_out(summary, data)
    start = spread_medoids(sample, metric, n_clusters, seed)
    exact_rows = sample.n_rows if suits_lists(sample, metric, n_clusters) else SMALL_ROWS
    found = refine(sample, metric, start, unwatched(sample.team), seed, max_exact_rows=exact_rows)
    return summary.indices[found.indices]


def _in_matrix(data: Dataset, n_clusters: int, seed: int) -> Array:
    """The medoids of a random submatrix, from a random start."""
    size = min(max(data.n_rows // 8, 16 * n_clusters), MATRIX_SAMPLE_ROWS)
    if data.n_rows <= max(FEW_ROWS, 64 * n_clusters) or size < 8 * n_clusters:
        return random_rows(data, n_clusters, seed)
    seed = stream_key(seed, "sample")
    drawn = positive_rows(data, np.sort(random_rows(data, size, seed)))

    def cut_out(block: Block) -> Array:
        mine = drawn[slice(*drawn.searchsorted((block.start, block.stop)))]
        return block.rows[mine - block.start].take(drawn, axis=1)

    rows = np.concatenate([np.empty((0, len(drawn)), data.dtype), *data.map(cut_out)])
    sample = Dataset.from_local(rows, data.team)
    start = random_rows(sample, n_clusters, seed)
    return drawn[refine(sample, "precomputed", start, unwatched(sample.team), seed).indices]
