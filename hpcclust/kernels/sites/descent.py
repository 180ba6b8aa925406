"""Swap descent that looks only where something changed, and only at sites near enough to matter.

Swapping site `c` for medoid `m` saves gain[c] - loss[m] + extra[c], where extra[c] is non-zero only if
`c` is nearer to some point of `m` than that point's second medoid (Resende and Werneck's decomposition).
Working `extra` out on demand for one medoid takes about 2 (n / k)^2 steps and no k x n table.
"""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import lane_bits, load, lowest_bit
from hpcclust.kernels.sites.service import SCAN, Agenda, Service, Table, enlist, next_listed, toggle


@inlined
def _best_replacement(table: Table, service: Service, medoid: int, extra: Array, touched: Array) -> int:
    """The nearby site that saves most in the place of `medoid`, or -1. `extra` is zero before and after."""
    n_touched = np.uint64(0)
    for start in range(0, service.nearest.size, SCAN):
        members = lane_bits(load(service.nearest, start, SCAN) == medoid)
        while members:
            point = start + lowest_bit(members)
            members &= members - 1
            sites, costs = table.near_sites[point], table.near_costs[point]
            first, second = service.first[point], service.second[point]
            rank = np.uint64(0)
            while costs[rank] < second and first < second:
                site = sites[rank]
                so_far = extra[site]
                touched[n_touched] = site
                n_touched += np.uint64(so_far == 0)
                extra[site] = so_far + second - max(first, costs[rank])
                rank += np.uint64(1)
    best, most = -1, service.loss[medoid]
    for site in touched[:n_touched]:
        if service.gain[site] + extra[site] > most:
            best, most = np.int64(site), service.gain[site] + extra[site]
        extra[site] = 0
    return best


@inlined
def _best_relocation(service: Service) -> tuple[int, int]:
    """The site of most gain and the medoid of least loss, or -1 for the site if that swap does not pay."""
    site, medoid, most, least = 0, 0, 0, np.iinfo(np.int64).max
    for other in range(service.is_open.size):
        if service.gain[other] > most:
            site, most = other, service.gain[other]
        if service.is_open[other] and service.loss[other] < least:
            medoid, least = other, service.loss[other]
    return site if most > least else -1, medoid


@kernel
def descend(
    table: Table, service: Service, agenda: Agenda, extra: Array, touched: Array, relocates: bool, limit: int
) -> int:
    """Swap until the agenda is empty or `limit` medoids were examined. Returns how many were.

    Unless it `relocates`, medoids move only within their surroundings.
    """
    n_examined = 0
    while True:
        site, medoid = -1, -1
        if agenda.ends[0] < agenda.ends[1]:
            medoid = np.int64(next_listed(agenda))
            if service.is_open[medoid] and n_examined < limit:
                site = _best_replacement(table, service, medoid, extra, touched)
                n_examined += 1
        else:
            if relocates and n_examined < limit:
                site, medoid = _best_relocation(service)
            if site < 0:
                return n_examined
        if site >= 0:
            toggle(table, service, agenda, site)
            toggle(table, service, agenda, medoid)
            enlist(agenda, site)
