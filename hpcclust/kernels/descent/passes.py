"""A descent: one Lloyd step from centres that were put somewhere new, then Hartigan's single-row moves.

A pass scans only the rows that are due. That is a guess, not a bound: a row watches two centres, and hears
of others only when they have drifted far. A row that is overlooked costs a little gain, never a wrong value.
"""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.descent.layout import EFFORT, PASSES, STRIPE, Partition, Points, Scratch
from hpcclust.kernels.descent.rows import arm, cheapest, enter, measure, publish, shift
from hpcclust.kernels.exact import squared_distance
from hpcclust.kernels.jit import inlined
from hpcclust.kernels.simd import fma, lane_bits, load, lowest_bit, splat

ANNOUNCE_AT = 0.3  # drift, in radii of the cluster, at which all rows are compared with a centre


@inlined
def value_of(partition: Partition) -> float:
    total = 0.0
    for cost in partition.costs:
        total += cost
    return total


@inlined
def _queue_due_rows(partition: Partition, scratch: Scratch) -> int:
    labels, rivals, clocks, due = partition.labels, partition.rivals, partition.clocks, partition.due
    count = np.uint64(0)
    for row in range(len(labels)):
        scratch.queue[count] = row
        count += np.uint64(clocks[labels[row]] + clocks[rivals[row]] > due[row])
    scratch.spent[PASSES] += 1
    scratch.spent[EFFORT] += 2 * len(labels) + np.int64(count) * _scan_effort(partition)
    return np.int64(count)


@inlined
def _scan_effort(partition: Partition) -> int:
    n_stripes, width, _ = partition.table.shape
    return 70 + n_stripes * (8 + 2 * width)


@inlined
def _announce(points: Points, partition: Partition, scratch: Scratch) -> None:
    """Make due the rows to which a marked centre is now nearer than their rival."""
    n_stripes, width, _ = points.stripes.shape
    n_marked = 0
    for flag in scratch.marked:
        n_marked += flag
    if 3 * n_marked > len(scratch.marked) + 16:
        for row in range(len(partition.due)):
            partition.due[row] = -np.inf
        return
    scratch.spent[EFFORT] += n_marked * n_stripes * (8 + 4 * width)
    for cluster in range(len(scratch.marked)):
        if not scratch.marked[cluster]:
            continue
        center = scratch.distances
        for column in range(width):
            center[column] = partition.table[cluster // STRIPE, column, cluster % STRIPE]
        for stripe in range(n_stripes):
            total = splat(center.dtype.type(0), STRIPE)
            for column in range(width):
                gap = load(points.stripes, (stripe * width + column) * STRIPE, STRIPE) - center[column]
                total = fma(gap, gap, total)
            nearer = lane_bits(total < load(partition.far, stripe * STRIPE, STRIPE))
            while nearer:
                row = stripe * STRIPE + lowest_bit(nearer)
                nearer &= nearer - 1
                if partition.labels[row] != cluster and partition.rivals[row] != cluster:
                    partition.due[row] = -np.inf


@inlined
def _advance_clocks(points: Points, partition: Partition, scratch: Scratch) -> None:
    """Ends a pass, in which the clusters that changed were marked."""
    for cluster in range(len(scratch.marked)):
        if scratch.marked[cluster]:
            drift = np.sqrt(squared_distance(partition.means, cluster, partition.clocked, cluster))
            for column in range(partition.means.shape[1]):
                partition.clocked[cluster, column] = partition.means[cluster, column]
            partition.clocks[cluster] += points.reach * drift
            drift += partition.unannounced[cluster]
            is_far = drift**2 * partition.masses[cluster] > ANNOUNCE_AT**2 * partition.costs[cluster]
            partition.unannounced[cluster] = 0 if is_far else drift
            scratch.marked[cluster] = is_far
    _announce(points, partition, scratch)
    for cluster in range(len(scratch.marked)):
        scratch.marked[cluster] = False


@inlined
def _refill(points: Points, partition: Partition, scratch: Scratch, cluster: int) -> None:
    """Give an empty cluster the costliest row that is not alone in its own."""
    chosen, most = np.uint32(0), -1.0
    for row in range(len(partition.labels)):
        cost = points.weights[row] * partition.near[row]
        if cost > most and partition.sizes[partition.labels[row]] > 1:
            chosen, most = np.uint32(row), cost
    scratch.marked[partition.labels[chosen]] = scratch.marked[cluster] = True
    enter(points, partition, chosen, partition.labels[chosen], -1.0)
    enter(points, partition, chosen, cluster, 1.0)
    partition.rivals[chosen], partition.far[chosen] = partition.labels[chosen], partition.near[chosen]
    partition.labels[chosen], partition.near[chosen] = cluster, 0


@inlined
def place(points: Points, partition: Partition, scratch: Scratch, places: Array, centers: Array) -> None:
    """Put centers[i] at places[i], and do one Lloyd step on the rows that this disturbs."""
    labels, rivals, marked = partition.labels, partition.rivals, scratch.marked
    for i in range(len(places)):
        cluster = np.uint32(places[i])
        for column in range(centers.shape[1]):
            partition.means[cluster, column] = partition.clocked[cluster, column] = centers[i, column]
        partition.masses[cluster] = partition.costs[cluster] = partition.unannounced[cluster] = 0
        partition.sizes[cluster] = 0
        publish(points, partition, cluster)
        marked[cluster] = True
    _announce(points, partition, scratch)
    nowhere = np.uint32(len(marked))
    for row in range(len(labels)):
        if marked[labels[row]] | marked[rivals[row]]:
            partition.due[row] = -np.inf
            if marked[labels[row]]:
                labels[row] = nowhere
    queue = scratch.queue[: _queue_due_rows(partition, scratch)]
    for row in queue:
        measure(points.coarse, row, partition.table, scratch.distances)
        nearest = cheapest(scratch, partition.lightness, 0.0, nowhere)
        rivals[row] = cheapest(scratch, partition.lightness, 0.0, nearest)
        partition.near[row], partition.far[row] = scratch.distances[nearest], scratch.distances[rivals[row]]
        if nearest != labels[row]:
            if labels[row] != nowhere:
                enter(points, partition, row, labels[row], -1.0)
                marked[labels[row]] = True
            enter(points, partition, row, nearest, 1.0)
            labels[row], marked[nearest] = nearest, True
    scratch.spent[EFFORT] += 2 * len(labels) + 60 * len(queue)
    for cluster in range(len(marked)):
        if partition.sizes[cluster] == 0:
            _refill(points, partition, scratch, np.uint32(cluster))
    for cluster in range(len(marked)):
        if marked[cluster]:
            publish(points, partition, np.uint32(cluster))
    for row in queue:
        arm(partition, row, points.weights[row])
    _advance_clocks(points, partition, scratch)


@inlined
def hartigan_pass(points: Points, partition: Partition, scratch: Scratch) -> None:
    """Move each due row to the cluster where it lowers the objective most, if there is one."""
    masses, lightness, distances = partition.masses, partition.lightness, scratch.distances
    n_moves = 0
    for row in scratch.queue[: _queue_due_rows(partition, scratch)]:
        own, weight = partition.labels[row], points.weights[row]
        measure(points.coarse, row, partition.table, distances)
        rival = cheapest(scratch, lightness, weight, own)
        joining = distances[rival] * (1 - weight * lightness[own])
        if joining < distances[own] * (1 + weight * lightness[rival]) and partition.sizes[own] > 1:
            here = squared_distance(points.rows, row, partition.means, own)
            there = squared_distance(points.rows, row, partition.means, rival)
            rest, joined = masses[own] - weight, masses[rival] + weight
            if rest > 0 and own != rival and there * (masses[rival] / joined) < here * (masses[own] / rest):
                for cluster, change, gap in ((own, -weight, here), (rival, weight, there)):
                    shift(points, partition, row, cluster, change, gap)
                    publish(points, partition, cluster)
                    scratch.marked[cluster] = True
                own, rival = rival, own
                partition.labels[row] = own
                n_moves += 1
        partition.rivals[row] = rival
        partition.near[row], partition.far[row] = distances[own], distances[rival]
        arm(partition, row, weight)
    scratch.spent[EFFORT] += n_moves * (150 + 8 * len(points.origin))
    _advance_clocks(points, partition, scratch)


@inlined
def recount(points: Points, partition: Partition, scratch: Scratch, former_costs: Array) -> float:
    """Add up the clusters whose cost has changed afresh, free of the rounding that removals leave."""
    for cluster in range(len(scratch.marked)):
        scratch.marked[cluster] = partition.costs[cluster] != former_costs[cluster]
        if scratch.marked[cluster]:
            scratch.spent[EFFORT] += partition.sizes[cluster] * (30 + len(points.origin))
            partition.masses[cluster] = partition.costs[cluster] = 0
            partition.sizes[cluster] = 0
    for row in range(len(partition.labels)):
        if scratch.marked[partition.labels[row]]:
            enter(points, partition, np.uint32(row), partition.labels[row], 1.0)
    for cluster in range(len(scratch.marked)):
        if scratch.marked[cluster]:
            publish(points, partition, np.uint32(cluster))
            scratch.marked[cluster] = False
    return value_of(partition)
