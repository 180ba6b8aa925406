"""Swap descent that looks only where something changed, and only at sites near enough to matter.

Swapping site `c` for medoid `m` saves gain[c] - loss[m] + extra[c], where extra[c] is non-zero only if
`c` is nearer to some point of `m` than that point's second medoid (Resende and Werneck's decomposition).
Working `extra` out on demand for one medoid takes about 2 (n / k)^2 steps and no k x n table.
Where even that is too many, a medoid tries only its nearest sites and a few at growing distances.
"""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import lane_bits, load, lowest_bit
from hpcclust.kernels.sites.service import (
    SCAN,
    Agenda,
    Service,
    Table,
    enlist,
    list_open,
    next_listed,
    toggle,
)

NEAREST_TRIED = 32


@inlined
def _total_with(costs: Array, without: Array) -> int:
    total = 0
    for point in range(costs.size):
        total += min(costs[point], without[point])
    return total


@inlined
def _best_of_a_few(table: Table, service: Service, medoid: int, without: Array) -> int:
    """The tried site that saves most in the place of `medoid`, or -1."""
    for point in range(without.size):
        first, second = service.first[point], service.second[point]
        without[point] = second if service.nearest[point] == medoid else first
    best, least = -1, _total_with(table.costs[medoid], without)
    rank = 0
    while rank < service.is_open.size:
        site = np.int64(table.near_sites[medoid, rank])
        total = _total_with(table.costs[site], without)
        if total < least:
            best, least = site, total
        rank += 1 if rank < NEAREST_TRIED else rank // 2
    return best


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


@kernel
def _most_gain(service: Service) -> int:
    best, most = -1, -1
    for site in range(service.is_open.size):
        if service.gain[site] > most and not service.is_open[site]:
            best, most = site, service.gain[site]
    return best


@kernel
def _least_loss(service: Service, sites: Array) -> int:
    best, least = -1, np.iinfo(np.int64).max
    for site in sites:
        if service.loss[site] < least and service.is_open[site]:
            best, least = np.int64(site), service.loss[site]
    return best


@kernel
def resize(table: Table, service: Service, agenda: Agenda, n_medoids: int) -> None:
    """Greedily close or open sites until `n_medoids` are open."""
    n_open = list_open(service, agenda.scratch)
    for _ in range(n_medoids, n_open):
        toggle(table, service, agenda, _least_loss(service, agenda.scratch[:n_open]))
    for _ in range(n_open, n_medoids):
        site = _most_gain(service)
        toggle(table, service, agenda, site)
        enlist(agenda, site)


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
                if table.has_large_clusters:
                    site = _best_of_a_few(table, service, medoid, agenda.scratch)
                else:
                    site = _best_replacement(table, service, medoid, extra, touched)
                n_examined += 1
        else:
            if not relocates:
                return n_examined
            site = _most_gain(service)
            medoid = _least_loss(service, agenda.scratch[: list_open(service, agenda.scratch)])
            # A medoid that serves nobody moves even past the limit, or its cluster could be empty.
            may_move = n_examined < limit or service.loss[medoid] == 0
            if site < 0 or not may_move or service.gain[site] <= service.loss[medoid]:
                return n_examined
        if site >= 0:
            toggle(table, service, agenda, site)
            toggle(table, service, agenda, medoid)
            enlist(agenda, site)
