"""What each row of a search set would cost with any other as its medoid, in whole numbers and sorted."""

import math
from collections.abc import Callable

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.sites.service import MAX_COST, SCAN, UNSERVED, Table
from hpcclust.parallel.threads import thread_map

Distances = Callable[[slice, slice], Array]  # from some points (rows) to some sites (columns)

STRIP_POINTS = 64
SITE_BITS = 16
# Trying all sites for a medoid takes (n / k)^2 steps and trying a few takes n, so n / k^2 decides.
LARGE_CLUSTERS = 3
SMALL_SET = 1024
ALL = slice(None)


def cost_table(distances: Distances, weights: Array, n_clusters: int) -> tuple[Table, float]:
    """The table, at 10 bytes a pair, and what one unit of its costs is worth.

    Costs are cut off above the value of a quick solution. No better one can use them, and outliers then
    take no precision from the rest. The unit is a power of two, so whole-number distances stay exact.
    """
    n_points = len(weights)
    unit = math.ldexp(1 / MAX_COST, math.frexp(_ceiling(distances, weights, n_clusters))[1])
    table = Table(
        np.zeros((n_points, n_points + -n_points % SCAN), np.int32),
        np.empty((n_points, n_points), np.uint16),
        np.full((n_points, n_points + 1), UNSERVED, np.int32),
        np.empty(n_points, np.int32),
        bool(n_points > max(SMALL_SET, LARGE_CLUSTERS * n_clusters**2)),
    )

    def fill(start: int) -> None:
        points = slice(start, min(start + STRIP_POINTS, n_points))
        costs = np.minimum(distances(points, ALL) * weights[points, None], MAX_COST * unit)
        costs /= unit
        keys = np.rint(costs, out=costs).astype(np.int64)
        table.costs[:, points] = keys.T
        keys <<= SITE_BITS
        keys |= np.arange(n_points)
        keys.sort()
        table.near_sites[points] = keys
        table.near_costs[points, :-1] = keys >> SITE_BITS

    thread_map(fill, range(0, n_points, STRIP_POINTS))
    table.own_costs[:] = table.costs.diagonal()
    return table, unit


def _ceiling(distances: Distances, weights: Array, n_clusters: int) -> float:
    """The value of making the costliest point a medoid, again and again; the last positive one."""
    costs, ceiling = np.full(len(weights), np.inf), 0.0
    for _ in range(n_clusters):
        site = int(costs.argmax())
        np.minimum(costs, distances(ALL, slice(site, site + 1))[:, 0] * weights, out=costs)
        ceiling = float(costs.sum()) or ceiling
    return ceiling
