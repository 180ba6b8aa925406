"""Ward's merges, on the centres and masses of the clusters."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.linkage.search import Packet, Rule, find_partners
from hpcclust.kernels.linkage.tree import LEFT, STOP, Tree


class Clusters(NamedTuple):
    """In tree order. An absorbed cluster has mass 0 and a centre at infinity."""

    masses: Array
    partners: Array
    prices: Array
    ends: Array  # per merge: the cluster kept and the one absorbed
    merge_prices: Array


@inlined
def _absorb(centers: Array, clusters: Clusters, merge: int, kept: int, absorbed: int, price: float) -> None:
    masses = clusters.masses
    share = masses[absorbed] / (masses[kept] + masses[absorbed])
    for column in range(centers.shape[1]):
        centers[kept, column] += share * (centers[absorbed, column] - centers[kept, column])
        centers[absorbed, column] = np.inf
    masses[kept], masses[absorbed] = masses[kept] + masses[absorbed], 0
    clusters.partners[kept] = clusters.partners[absorbed] = -1
    clusters.ends[merge, 0], clusters.ends[merge, 1], clusters.merge_prices[merge] = kept, absorbed, price


@kernel
def merge_mutual(centers: Array, clusters: Clusters) -> int:
    """Merge pairs in which neither has a cheaper partner; their partners become -1. Returns their number."""
    masses, partners, prices, _, _ = clusters
    n_merges = 0
    for cluster in range(len(masses)):
        partner, price = partners[cluster], prices[cluster]
        if partner < 0 or masses[partner] == 0 or prices[partner] < price:
            continue
        if partners[partner] >= 0 or price == 0:  # any number of equal rows can join at once
            _absorb(centers, clusters, n_merges, min(cluster, partner), max(cluster, partner), price)
            n_merges += 1
    return n_merges


@inlined
def _widen_boxes(tree: Tree, point: int) -> None:
    node = 0
    while True:
        for column in range(tree.points.shape[1]):
            tree.lows[node, column] = min(tree.lows[node, column], tree.points[point, column])
            tree.highs[node, column] = max(tree.highs[node, column], tree.points[point, column])
        left = tree.nodes[node, LEFT]
        if left == 0:
            return
        node = left + (point >= tree.nodes[left, STOP])


@kernel
def merge_along_chain(tree: Tree, rule: Rule, packet: Packet, clusters: Clusters, chain: Array) -> int:
    """Halve the clusters by following nearest neighbours. Only those on the chain have a partner."""
    masses, partners, prices, _, _ = clusters
    n_merges, length, first = 0, 0, 0
    while n_merges < len(masses) // 2:
        if length == 0:
            while masses[first] == 0:
                first += 1
            chain[0], length = first, 1
        top, previous = np.int64(chain[length - 1]), chain[max(length - 2, 0)]
        partners[top] = -1
        find_partners(tree, rule, packet, tree.points, top, top + 1, partners, prices)
        if length == 1 or (partners[partners[top]] < 0 and prices[top] < prices[previous]):
            chain[length] = partners[top]
            length += 1
            continue
        _absorb(tree.points, clusters, n_merges, previous, top, prices[previous])
        rule.lightness[previous] = 1 / masses[previous]
        _widen_boxes(tree, previous)
        n_merges, length = n_merges + 1, length - 2
    return n_merges
