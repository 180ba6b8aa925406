"""The silhouette of each cluster from a sample of every cluster, with replicates for a jackknife.

The sample stands both for the rows that are averaged and for those that they are measured against.
Leaving out one fold of it at a time shows the noise of both.
"""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.distance_matrix import distance_matrix, suits_matrix
from hpcclust.engine.metrics import Points
from hpcclust.parallel.streams import row_uniforms, stream_key
from hpcclust.parallel.team import split_rows
from hpcclust.studies.distance_sums import DistanceSums, widths
from hpcclust.studies.labelling import Labelling

FOLDS = 10
FEWEST_ROWS = 40  # of a cluster; smaller ones are taken whole


def _draw(data: Dataset, labelling: Labelling, size: int, seed: int) -> tuple[Array, Array]:
    """Row numbers and their clusters, by cluster and at random within it.

    Half the sample is shared by size and half equally, so it suits both kinds of average.
    """
    sizes = labelling.sizes
    quotas = np.maximum(FEWEST_ROWS, size / 2 * (sizes / sizes.sum() + 1 / len(sizes)))
    chances, key = np.append(quotas / sizes, 0), stream_key(seed, "silhouette")

    def draw(block: Block) -> tuple[Array, Array, Array]:
        draws, clusters = row_uniforms(key, block.start, len(block)), labelling.of(block)
        drawn = np.flatnonzero(draws < chances[clusters])
        return block.start + drawn, clusters[drawn], draws[drawn]

    parts = [part for of_rank in data.team.allgather(data.map(draw)) for part in of_rank]
    indices, clusters, draws = (np.concatenate(field) for field in zip(*parts, strict=True))
    order = np.lexsort((draws, clusters))
    return indices[order], clusters[order]


def sampled_widths(
    data: Dataset, labelling: Labelling, metric: str, size: int, seed: int
) -> tuple[Array, int]:
    """Collective. Mean silhouettes [cluster, replicate] and the sample's size. Replicate 0 has all folds."""
    indices, clusters = _draw(data, labelling, size, seed)
    k, counts = len(labelling), np.bincount(clusters)
    folds = (np.arange(len(clusters)) - (np.cumsum(counts) - counts)[clusters]) * FOLDS // counts[clusters]
    groups = clusters * FOLDS + folds
    # The more of a cluster is in the sample, the less of a fold is left out: a whole cluster has no noise.
    noise = np.sqrt(1 - counts / labelling.sizes)
    left_out = (FOLDS * noise / (FOLDS - 1 + noise))[:, None]

    def replicated(by_fold: Array) -> Array:
        """From sums [cluster, fold, row] to sums [cluster, replicate, row]."""
        whole = sum(by_fold[:, fold, None] for fold in range(FOLDS))  # in one order, for any number of rows
        return np.concatenate([whole, whole - left_out[:, None] * by_fold], axis=1)

    masses = replicated(np.bincount(groups, minlength=k * FOLDS).reshape(k, FOLDS, 1))[:, :, 0]
    weights = 1 - left_out[clusters] * (folds[:, None] == np.arange(-1, FOLDS))
    share = split_rows(len(indices), data.team.size, data.team.rank)
    others = Points.of(data, metric, indices)
    sample = Dataset.from_local(others.rows[share.start : share.stop], data.team)
    if suits_matrix(sample, metric):
        sample = distance_matrix(sample, metric)
        others = Points.of(sample, "precomputed", np.arange(len(indices)))
    to_sample = DistanceSums(others, groups[:, None], k * FOLDS)
    step = to_sample.rows_at_once

    def measure(rows: Array, start: int) -> Array:
        part = slice(start, start + len(rows))
        sums = replicated(to_sample.of(rows, start).reshape(k, FOLDS, -1))
        own = clusters[part], slice(None), np.arange(len(rows))
        with np.errstate(invalid="ignore"):
            within = sums[own] / (masses[clusters[part]] - weights[part])
        sums[own] = np.inf
        return widths(within, (sums / masses[:, :, None]).min(axis=0).T)

    def of_block(block: Block) -> Array:
        return np.concatenate(
            [measure(block.rows[i : i + step], block.start + i) for i in range(0, len(block), step)]
        )

    mine = sample.per_row(of_block, np.float64, FOLDS + 1)
    totals = np.add.reduceat(data.team.concatenate(mine) * weights, np.cumsum(counts) - counts)
    return totals / masses, len(indices)


def jackknife(replicates: Array) -> tuple[Array, Array]:
    """The estimate without its first-order bias, and its standard error, along the last axis."""
    whole, partial = replicates[..., 0], replicates[..., 1:]
    shifts = partial - whole[..., None]
    estimate = np.clip(whole - (FOLDS - 1) * shifts.mean(axis=-1), -1, 1)
    return estimate, np.sqrt((FOLDS - 1) * shifts.var(axis=-1))
