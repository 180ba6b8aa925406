"""Disjoint sets: the rounds of Boruvka's algorithm, and trees of merges."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel


@inlined
def _root(parents: Array, item: int) -> int:
    at = np.uint32(item)
    while np.uint32(parents[at]) != at:
        parents[at] = parents[np.uint32(parents[at])]
        at = np.uint32(parents[at])
    return np.int64(at)


@inlined
def _edge_rank(point: int, partner: int) -> int:
    """Orders edges of equal length, which makes the spanning tree unique."""
    return np.int64(min(point, partner)) << 32 | np.int64(max(point, partner))


@kernel
def join_components(
    groups: Array, partners: Array, prices: Array, caps: Array, scratch: Array, ends: Array, squares: Array
) -> int:
    """Add each component's shortest outgoing edge to `ends` and `squares`. Returns the number added.

    Components are numbered from 0 in `groups`, before and after. Partners that are now in the same
    component become -1, and `caps` gets the shortest edge that is still known for each new component.
    """
    n_points, n_groups = len(partners), len(caps)
    shortest, parents = scratch[0], scratch[1]
    for group in range(n_groups):
        caps[group], shortest[group], parents[group] = np.inf, 1 << 62, group
    for point in range(n_points):
        group = np.uint32(groups[point])
        caps[group] = min(caps[group], prices[point] if partners[point] >= 0 else np.inf)
    for point in range(n_points):
        group = np.uint32(groups[point])
        is_shortest = (partners[point] >= 0) & (prices[point] == caps[group])
        shortest[group] = min(shortest[group], _edge_rank(point, partners[point]) if is_shortest else 1 << 62)
    n_edges = 0
    for group in range(n_groups):
        first, second = shortest[group] >> 32, shortest[group] & 0xFFFFFFFF
        one, other = _root(parents, groups[first]), _root(parents, groups[second])
        if one != other:
            parents[max(one, other)] = min(one, other)
            ends[n_edges, 0], ends[n_edges, 1], squares[n_edges] = first, second, caps[group]
            n_edges += 1
    numbers, n_left = shortest, 0
    for group in range(n_groups):
        numbers[group] = n_left
        n_left += parents[group] == group
        numbers[group], caps[group] = numbers[parents[group]], np.inf  # a parent comes before its children
    for point in range(n_points):
        groups[point] = numbers[np.uint32(groups[point])]
    for point in range(n_points):
        group, partner = np.uint32(groups[point]), partners[point]
        is_foreign = (partner >= 0) & (groups[np.uint32(max(partner, 0))] != groups[point])
        partners[point] = partner if is_foreign else -1
        caps[group] = min(caps[group], prices[point] if is_foreign else np.inf)
    return n_edges


@kernel
def number_merges(ends: Array, order: Array, scratch: Array, matrix: Array) -> None:
    """The children and sizes in SciPy's linkage matrix, from one leaf on each side of each merge."""
    n_leaves = len(matrix) + 1
    parents, clusters, sizes = scratch[0], scratch[1], scratch[2]
    for leaf in range(n_leaves):
        parents[leaf], clusters[leaf], sizes[leaf] = leaf, leaf, 1
    for merge in range(len(matrix)):
        one, other = _root(parents, ends[order[merge], 0]), _root(parents, ends[order[merge], 1])
        size = sizes[one] + sizes[other]
        matrix[merge, 0] = min(clusters[one], clusters[other])
        matrix[merge, 1] = max(clusters[one], clusters[other])
        matrix[merge, 3] = size
        root = one if sizes[one] > sizes[other] else other
        parents[one] = parents[other] = root
        clusters[root], sizes[root] = n_leaves + merge, size


@kernel
def label_leaves(matrix: Array, n_merges: int, tops: Array, numbers: Array, labels: Array) -> None:
    """The clusters after `n_merges`, numbered in the order of their first leaves."""
    for cluster in range(len(labels) + n_merges):
        tops[cluster], numbers[cluster] = cluster, -1
    for merge in range(n_merges - 1, -1, -1):
        tops[np.uint32(matrix[merge, 0])] = tops[np.uint32(matrix[merge, 1])] = tops[len(labels) + merge]
    n_clusters = 0
    for leaf in range(len(labels)):
        if numbers[tops[leaf]] < 0:
            numbers[tops[leaf]] = n_clusters
            n_clusters += 1
        labels[leaf] = numbers[tops[leaf]]
