"""Which open site serves each point, kept up to date as sites open and close.

All sums are integers, so a Service depends only on the sites that are open, never on how it got there.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import lane_bits, load, lowest_bit

SCAN = 32  # points compared at once; arrays over points are padded to a multiple
MAX_COST = 1 << 30
UNSERVED = MAX_COST + 1


class Table(NamedTuple):
    costs: Array  # [site, point], int32
    near_sites: Array  # [point, rank], uint16: all sites by rising cost, the lowest first on a tie
    near_costs: Array  # [point, rank], int32, ended by UNSERVED
    own_costs: Array  # per point, at its own site
    # In large clusters, walking the lists is dear. Medoids then try a few sites on whole rows of `costs`.
    has_large_clusters: bool


class Service(NamedTuple):
    is_open: Array  # per site
    nearest: Array  # per point, int16; -1 in the padding
    first: Array  # per point, its cost at the nearest open site
    second: Array  # and at the next; -1 in the padding
    gain: Array  # per site, what opening it would save; with large clusters, on its own point alone
    loss: Array  # per open site, what closing it would cost
    listed: Array  # scratch for `list_open`


class Agenda(NamedTuple):
    """The open sites whose surroundings changed, first in, first out."""

    ring: Array
    is_listed: Array
    ends: Array  # how many sites were taken, and how many were added
    scratch: Array  # int32, padded


@inlined
def enlist(agenda: Agenda, site: int) -> None:
    if not agenda.is_listed[site]:
        agenda.is_listed[site] = True
        agenda.ring[agenda.ends[1] % agenda.ring.size] = site
        agenda.ends[1] += 1


@inlined
def next_listed(agenda: Agenda) -> int:
    site = agenda.ring[agenda.ends[0] % agenda.ring.size]
    agenda.ends[0] += 1
    agenda.is_listed[site] = False
    return site


@kernel
def list_open(service: Service, sites: Array) -> int:
    count = 0
    for site in range(service.is_open.size):
        if service.is_open[site]:
            sites[count] = site
            count += 1
    return count


@inlined
def _two_nearest(table: Table, service: Service, n_listed: int, point: int) -> tuple[int, int, int]:
    """The nearest open site and the two least costs. With large clusters, the open sites are `listed`."""
    if table.has_large_clusters:
        nearest, first, second = 0, UNSERVED, UNSERVED
        for site in service.listed[:n_listed]:
            cost = np.int64(table.costs[site, point])
            nearest = np.int64(site) if cost < first else nearest
            first, second = min(first, cost), min(second, max(first, cost))
        return nearest, first, second
    is_open, sites, costs = service.is_open, table.near_sites[point], table.near_costs[point]
    rank = np.uint64(0)
    while not is_open[sites[rank]]:
        rank += np.uint64(1)
    runner_up = rank + np.uint64(1)
    while runner_up < np.uint64(sites.size) and not is_open[sites[runner_up]]:
        runner_up += np.uint64(1)
    return np.int64(sites[rank]), np.int64(costs[rank]), np.int64(costs[runner_up])


@inlined
def _shift_gains(table: Table, gain: Array, point: int, before: int, after: int) -> None:
    """Account for a change in the point's cost. Only the sites nearer than that can gain from it."""
    if table.has_large_clusters:
        gain[point] = max(after - table.own_costs[point], 0)
        return
    sites, costs = table.near_sites[point], table.near_costs[point]
    rank = np.uint64(0)
    while costs[rank] < max(before, after):
        gain[sites[rank]] += max(after, costs[rank]) - max(before, costs[rank])
        rank += np.uint64(1)


@kernel
def serve(table: Table, service: Service, sites: Array) -> None:
    """Fill `service` from nothing, with `sites` open."""
    for site in range(service.is_open.size):
        service.is_open[site], service.gain[site], service.loss[site] = False, 0, 0
    for site in sites:
        service.is_open[site] = True
    n_listed = list_open(service, service.listed)
    for point in range(service.is_open.size):
        nearest, first, second = _two_nearest(table, service, n_listed, point)
        service.nearest[point], service.first[point], service.second[point] = nearest, first, second
        service.loss[nearest] += second - first
        _shift_gains(table, service.gain, point, 0, first)


@kernel
def toggle(table: Table, service: Service, agenda: Agenda, site: int) -> None:
    """Open a closed site or close an open one, and list the open sites whose points notice."""
    opens = not service.is_open[site]
    service.is_open[site] = opens
    n_listed = list_open(service, service.listed) if table.has_large_clusters and not opens else 0
    costs = table.costs[site]
    for start in range(0, costs.size, SCAN):
        noticing = lane_bits(load(costs, start, SCAN) <= load(service.second, start, SCAN))
        while noticing:
            point = start + lowest_bit(noticing)
            noticing &= noticing - 1
            former, cost = np.int64(service.nearest[point]), np.int64(costs[point])
            before, spare = np.int64(service.first[point]), np.int64(service.second[point])
            if not opens:
                nearest, first, second = _two_nearest(table, service, n_listed, point)
            elif cost < before or (cost == before and site < former):
                nearest, first, second = site, cost, before
            else:
                nearest, first, second = former, before, cost
            service.nearest[point], service.first[point], service.second[point] = nearest, first, second
            service.loss[former] -= spare - before
            service.loss[nearest] += second - first
            if first != before:
                _shift_gains(table, service.gain, point, before, first)
            if first != before or second != spare:
                enlist(agenda, former if opens else nearest)


@kernel
def change_to(table: Table, service: Service, agenda: Agenda, wanted: Array) -> None:
    """Open exactly the `wanted` sites, given an empty agenda.

    The new sites are listed last, so that their neighbours adapt before a descent can simply undo them.
    """
    n_changed = 0
    for site in range(wanted.size):
        if wanted[site] != service.is_open[site]:
            agenda.is_listed[site] = True
            agenda.scratch[n_changed] = site
            n_changed += 1
    for turn in range(2):
        for site in agenda.scratch[:n_changed]:
            if wanted[site] == (turn == 0):
                toggle(table, service, agenda, np.int64(site))
    for site in agenda.scratch[:n_changed]:
        agenda.is_listed[site] = False
        if wanted[site]:
            enlist(agenda, site)
