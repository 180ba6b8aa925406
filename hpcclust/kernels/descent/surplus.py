"""Offering a partition more centres than it has room for."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.descent.layout import EFFORT, PASSES, STRIPE, Partition, Points, Scratch
from hpcclust.kernels.descent.rows import cheapest, measure
from hpcclust.kernels.jit import kernel


@kernel
def take_census(
    points: Points, partition: Partition, scratch: Scratch, table: Array, pool: Array, masses: Array
) -> None:
    """Let newcomers take the rows that are nearer to them, and all rows of clusters with a mass of 0.

    `pool` and `masses` list the partition's clusters and then the newcomers, whose coarse centres are in
    `table`. They end as the means and masses after the takeover. The partition does not change.
    """
    n_own, (n_stripes, width, _) = len(partition.means), table.shape
    for cluster in range(n_own):
        scratch.marked[cluster] = masses[cluster] == 0
    for row in range(len(partition.labels)):
        measure(points.coarse, np.uint32(row), table, scratch.distances)
        newcomer = cheapest(
            scratch, partition.lightness[: n_stripes * STRIPE], 0.0, np.uint32(n_stripes * STRIPE)
        )
        own, weight = np.int64(partition.labels[row]), points.weights[row]
        if scratch.marked[own] or scratch.distances[newcomer] < partition.near[row]:
            for cluster, change in ((own, -weight), (n_own + np.int64(newcomer), weight)):
                if masses[cluster] + change <= 1e-9 * masses[cluster]:
                    masses[cluster] = 0
                    continue
                masses[cluster] += change
                share = change / masses[cluster]
                for column in range(width):
                    pool[cluster, column] += share * (points.rows[row, column] - pool[cluster, column])
    for cluster in range(n_own):
        scratch.marked[cluster] = False
    scratch.spent[PASSES] += 1
    scratch.spent[EFFORT] += len(partition.labels) * (50 + n_stripes * (8 + 2 * width))
