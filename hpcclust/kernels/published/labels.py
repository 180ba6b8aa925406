"""Solutions that are one label a row, valued by unsquared distances to their clusters' means or medoids."""

import math

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.exact import squared_distance
from hpcclust.kernels.jit import inlined, kernel

WORTH_TRYING = 1.05  # how far the estimate of a move may be from a gain
ROUNDING = 1e-12


@kernel
def draw_labels(trail_sums: Array, favourites: Array, exploitation: float, key: int, ants: Array) -> None:
    """A row's favourite with probability `exploitation`, otherwise a label in proportion to its trail."""
    n_rows, n_clusters = trail_sums.shape
    for ant in range(len(ants)):
        for row in range(n_rows):
            draw, label = uniform(key, ant * n_rows + row), favourites[row]
            if draw >= exploitation:
                threshold, label = (draw - exploitation) / (1 - exploitation) * trail_sums[row, -1], 0
                for cluster in range(n_clusters - 1):
                    label += trail_sums[row, cluster] <= threshold
            ants[ant, row] = label


@inlined
def _cost_to_means(
    rows: Array, weights: Array, labels: Array, means: Array, masses: Array, costs: Array
) -> None:
    means[:], masses[:] = 0, 0
    for row in range(len(rows)):
        label = np.uint32(labels[row])
        masses[label] += weights[row]
        for column in range(rows.shape[1]):
            means[label, column] += weights[row] * rows[row, column]
    for cluster in range(len(means)):
        for column in range(rows.shape[1]):
            means[cluster, column] /= masses[cluster]
    for row in range(len(rows)):
        costs[row] = weights[row] * math.sqrt(squared_distance(rows, row, means, labels[row]))


@inlined
def _cost_to_medoids(
    gaps: Array, weights: Array, labels: Array, totals: Array, medoids: Array, costs: Array
) -> None:
    totals[:], medoids[:] = 0, -1
    for row in range(len(gaps)):
        label, weight = np.uint32(labels[row]), weights[row]
        for site in range(len(gaps)):
            totals[label, site] += weight * gaps[row, site]
    for site in range(len(gaps)):
        label = labels[site]
        if medoids[label] < 0 or totals[label, site] < totals[label, medoids[label]]:
            medoids[label] = site
    for row in range(len(gaps)):
        costs[row] = weights[row] * gaps[row, medoids[labels[row]]]


@inlined
def _refill(labels: Array, costs: Array, counts: Array) -> bool:
    """Give each empty cluster the costliest row that another can spare. Returns whether any was empty."""
    counts[:] = 0
    for label in labels:
        counts[label] += 1
    was_empty = False
    for cluster in range(len(counts)):
        if counts[cluster] == 0:
            worst = -1
            for row in range(len(labels)):
                if counts[labels[row]] > 1 and (worst < 0 or costs[row] > costs[worst]):
                    worst = row
            counts[labels[worst]] -= 1
            labels[worst], counts[cluster], was_empty = cluster, 1, True
    return was_empty


@kernel
def score_labels(
    table: Array, weights: Array, ants: Array, scratch: tuple[Array, ...], medoids: Array, values: Array
) -> None:
    """Refill each ant's empty clusters, and value it.

    `table` holds the rows if `medoids` is empty. Otherwise it holds their dissimilarities, and `medoids`
    receives each ant's.
    """
    sums, masses, costs = scratch
    for ant in range(len(ants)):
        while True:
            if medoids.size:
                _cost_to_medoids(table, weights, ants[ant], sums, medoids[ant], costs)
            else:
                _cost_to_means(table, weights, ants[ant], sums, masses, costs)
            if not _refill(ants[ant], costs, masses):
                break
        total = 0.0
        for cost in costs:
            total += cost
        values[ant] = total


@inlined
def _joining_cost(rows: Array, row: int, means: Array, tilts: Array, cluster: int) -> float:
    """What a light row adds to a cluster: its own distance, and the others' loss as it moves the mean."""
    cost = math.sqrt(squared_distance(rows, row, means, cluster))
    for column in range(rows.shape[1]):
        cost += tilts[cluster, column] * (rows[row, column] - means[cluster, column])
    return cost


@kernel
def label_by_joining_cost(rows: Array, means: Array, tilts: Array, labels: Array) -> None:
    for row in range(len(rows)):
        least = np.inf
        for cluster in range(len(means)):
            cost = _joining_cost(rows, row, means, tilts, cluster)
            if cost < least:
                labels[row], least = cluster, cost


@kernel
def _measure(rows: Array, weights: Array, labels: Array, cluster: int, clusters: tuple[Array, ...]) -> float:
    """Bring a cluster's mean, tilt, mass and cost up to date. Returns the cost, infinite if empty."""
    means, tilts, masses, costs = clusters
    mean, tilt, mass, cost = means[cluster], tilts[cluster], 0.0, 0.0
    mean[:], tilt[:] = 0, 0
    for row in range(len(rows)):
        if labels[row] == cluster:
            mass += weights[row]
            for column in range(len(mean)):
                mean[column] += weights[row] * rows[row, column]
    for column in range(len(mean)):
        mean[column] /= mass
    for row in range(len(rows)):
        if labels[row] == cluster:
            distance = math.sqrt(squared_distance(rows, row, means, cluster))
            cost += weights[row] * distance
            pull = weights[row] / mass / distance if distance else 0.0
            for column in range(len(mean)):
                tilt[column] += pull * (mean[column] - rows[row, column])
    masses[cluster], costs[cluster] = mass, cost if mass else np.inf
    return costs[cluster]


@kernel
def move_single_rows(
    rows: Array, weights: Array, labels: Array, allowance: int, clusters: tuple[Array, ...]
) -> int:
    """Move rows while the summed distance to the means falls, and return the number of trials.

    A row tries only its most promising cluster. `clusters` receive the means, tilts, masses and costs.
    """
    means, tilts, masses, costs = clusters
    for cluster in range(len(means)):
        _measure(rows, weights, labels, cluster, clusters)
    n_trials, has_moved = 0, True
    while has_moved:
        has_moved = False
        for row in range(len(rows)):
            home, weight = np.int64(labels[row]), weights[row]
            target = home
            least = (
                WORTH_TRYING
                * _joining_cost(rows, row, means, tilts, home)
                * masses[home]
                / (masses[home] - weight)
            )
            for cluster in range(len(means)):
                cost = (
                    _joining_cost(rows, row, means, tilts, cluster)
                    * masses[cluster]
                    / (masses[cluster] + weight)
                )
                if cluster != home and cost < least:
                    target, least = cluster, cost
            if target == home:
                continue
            if n_trials == allowance:
                return n_trials
            n_trials += 1
            before = costs[home] + costs[target]
            for label in (target, home):  # the second round takes a bad move back
                labels[row] = label
                after = _measure(rows, weights, labels, home, clusters) + _measure(
                    rows, weights, labels, target, clusters
                )
                if label == target and after < before * (1 - ROUNDING):
                    has_moved = True
                    break
    return n_trials
