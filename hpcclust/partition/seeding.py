"""Starting centres for k-means, from two passes and a bounded number of collectives whatever k is."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import unwatched
from hpcclust.engine.means import NearestMeans
from hpcclust.engine.merging import merged, swapped
from hpcclust.engine.plus_plus import rough_plus_plus
from hpcclust.engine.summary import spread_summary, summarize
from hpcclust.kernels.folding import FOLDED_WIDTH
from hpcclust.parallel.streams import stream_key
from hpcclust.partition.lloyd import Lloyd

FEWEST_ROWS = 3072
SAMPLE_ROWS = 16384
SUMMARY_TERMS = 8_000_000  # seeds x rows x columns that take as long as drawing a small summary
SURPLUS_STEPS = 4
SETTLING_STEPS = 40
MOST_SWAPPED = 1024  # centres; swapping holds all their distances


def spread_centers(data: Dataset, n_clusters: int, seed: int) -> Array:
    """Collective. Seed too many centres on a summary, and merge the surplus away as they settle.

    k-means++ alone leaves some clusters without a centre and others with two, which Lloyd cannot undo.
    """
    sample = _sample(data, n_clusters, seed)
    surplus = max(n_clusters, min(24, sample.n_rows // 16))
    centers = _seeds(sample, n_clusters + surplus, max(2048, 12 * n_clusters), seed).astype(np.float64)
    sample_is_cheap = 4 * sample.n_rows <= data.n_rows
    in_two_stages = sample_is_cheap and n_clusters >= 32
    counts = [n_clusters + n_clusters // 8, n_clusters] if in_two_stages else [n_clusters]
    for count in counts:
        if len(centers) > count:
            centers = _reduced(*_settled(sample, centers), count, sample.n_rows, seed)
    # If the summary had too few distinct rows, repeats stand in until Lloyd refills their clusters.
    centers = np.resize(centers, (n_clusters, data.n_columns))
    if not sample_is_cheap:
        return centers
    return Lloyd(sample, centers).run(unwatched(sample.team), SETTLING_STEPS, 1e-3).centers


def _seeds(sample: Dataset, count: int, n_rows: int, seed: int) -> Array:
    """k-means++ among about `n_rows` rows, or among all if a summary would cost more than it saves."""
    is_dear = count * sample.n_rows * min(sample.n_columns, FOLDED_WIDTH) > SUMMARY_TERMS
    size = n_rows if is_dear and sample.n_rows > 3 * n_rows else sample.n_rows
    if size == sample.n_rows and sample.team.size == 1 and not sample.is_weighted:
        rows, weights = sample.block_at(0, size).rows, np.ones(size)  # spares a copy
    else:
        rows, weights, _ = summarize(sample, size, stream_key(seed, "seeds"))
    return rows[rough_plus_plus(rows, weights, sample.survey, count, seed)]


def _sample(data: Dataset, n_clusters: int, seed: int) -> Dataset:
    size = max(FEWEST_ROWS, min(data.n_rows // 16, SAMPLE_ROWS), 64 * n_clusters)
    if data.n_rows // 16 > SAMPLE_ROWS:  # so much work that no rank should repeat another's
        size = max(size, min(data.n_rows // 16, 1024 * n_clusters))
        return spread_summary(data, size, seed) if size < data.n_rows else data
    if data.n_rows > 2 * size + 2 * FEWEST_ROWS:
        return summarize(data, size, seed).dataset()
    if data.team.size == 1 and not data.is_weighted:
        return data
    return summarize(data, data.n_rows, seed).dataset()


def _reduced(means: Array, masses: Array, count: int, n_rows: int, seed: int) -> Array:
    """Ward merges, then swaps to undo their greed, for about the price of a few passes over `n_rows`."""
    centers = merged(means, masses, count)
    n_swaps = min(12 * count, 8 * (n_rows + 1000) // (count * len(means)))
    if n_swaps < 2 or len(means) > MOST_SWAPPED:
        return centers
    return swapped(means[masses > 0], masses[masses > 0], centers, n_swaps, seed)


def _settled(sample: Dataset, centers: Array) -> tuple[Array, Array]:
    """The means and masses after a few of Lloyd's steps. A cluster that falls empty is simply surplus."""
    nearest = NearestMeans(sample, centers)
    for _ in range(SURPLUS_STEPS):
        means, masses = nearest.means()
        nearest.move_to(np.where(masses[:, None] > 0, means, nearest.centers))
    return means, masses
