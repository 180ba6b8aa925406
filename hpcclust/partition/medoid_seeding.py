"""Starting medoids that leave few swaps to be made on all rows."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import random_rows
from hpcclust.engine.driver import unwatched
from hpcclust.engine.metrics import Points, prepared
from hpcclust.engine.plus_plus import plus_plus
from hpcclust.engine.summary import summarize
from hpcclust.parallel.streams import stream_key
from hpcclust.partition.swaps import SMALL_ROWS, refine, sample_size, spread_out

LANDMARKS = 32


def spread_medoids(data: Dataset, metric: str, n_clusters: int, seed: int) -> Array:
    """Collective. The medoids of a sample an eighth the size, found in the same way, down to k-means++."""
    if metric == "precomputed":
        # Rows that are alike are at like distances from a few landmarks, which can serve as coordinates.
        landmarks = Points.of(data, metric, random_rows(data, LANDMARKS, seed))
        places = data.derived(lambda block: landmarks.distances(block.rows), len(landmarks))
        return spread_medoids(places, "euclidean", n_clusters, seed)
    smallest = max(SMALL_ROWS, 16 * n_clusters)
    if data.n_rows <= smallest:
        rows, weights, indices = summarize(data, smallest, seed)
        # Repeats stand in for distinct rows that a sample missed: they cost nothing to swap away.
        return np.resize(indices[plus_plus(prepared(rows, metric), weights, n_clusters, seed)], n_clusters)
    seed = stream_key(seed, "sample")
    summary = summarize(data, min(sample_size(n_clusters), max(smallest // 2, data.n_rows // 8)), seed)
    sample = spread_out(summary, data)
    start = spread_medoids(sample, metric, n_clusters, seed)
    found = refine(sample, metric, start, unwatched(sample.team), seed, max_exact_rows=SMALL_ROWS)
    return summary.indices[found.indices]
