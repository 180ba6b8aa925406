"""Starting centres for k-means, from a fixed number of passes and collectives whatever k is."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import unwatched
from hpcclust.engine.plus_plus import plus_plus
from hpcclust.engine.summary import summarize
from hpcclust.kernels.seeding import merge_cheapest
from hpcclust.parallel.streams import stream_key
from hpcclust.partition.lloyd import Lloyd

SURPLUS_STEPS = 4
SETTLING_STEPS = 20


def spread_centers(data: Dataset, n_clusters: int, seed: int) -> Array:
    """Collective. Seed twice too many centres on a summary, let them settle, and merge the surplus away.

    k-means++ alone leaves some clusters without a centre and others with two, which Lloyd cannot undo.
    """
    summary = summarize(data, max(16384, 64 * n_clusters), seed)
    sample = summary.dataset()
    few = summarize(sample, max(4096, 8 * n_clusters), stream_key(seed, "seeds"))
    centers = few.rows[plus_plus(few.rows, few.weights, 2 * n_clusters + 4, seed)].astype(np.float64)
    if len(centers) > n_clusters:
        lloyd = Lloyd(sample, centers)
        lloyd.nearest.move_to(lloyd.run(unwatched(sample.team), SURPLUS_STEPS, 0).centers)
        centers = merged(*lloyd.nearest.means(), n_clusters)
    # If the summary had too few distinct rows, repeats stand in until Lloyd refills their clusters.
    centers = np.resize(centers, (n_clusters, data.n_columns))
    if 4 * sample.n_rows > data.n_rows:
        return centers
    return Lloyd(sample, centers).run(unwatched(sample.team), SETTLING_STEPS, 1e-3).centers


def merged(centers: Array, masses: Array, count: int) -> Array:
    """At most `count` centres, left by Ward merges of the given ones."""
    centers, masses = centers[masses > 0], masses[masses > 0]
    surplus = max(0, len(centers) - count)
    merge_cheapest(centers, masses, surplus, np.full(len(centers), -1), np.zeros(len(centers)))
    return centers[masses > 0]
