"""A solution that only improves: each attempt descends in a copy, and only where that was disturbed."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.sites.descent import descend, resize
from hpcclust.kernels.sites.regions import keep_best_regions
from hpcclust.kernels.sites.service import Agenda, Service, Table, change_to, enlist, serve

TOTAL, EVALS_LEFT, WORK_LEFT, EXAMINING_WORK = range(4)  # places in the ledger
ATTEMPT_WORK = 30_000  # work is counted in steps of about a nanosecond


class Walker(NamedTuple):
    medoids: Array  # the open sites of `current`, each in its place
    ledger: Array
    wanted: Array  # per site; this and the rest is scratch
    extra: Array
    touched: Array
    scratch: Array


@inlined
def _copy(source: Array, target: Array) -> None:
    for place in range(source.size):
        target[place] = source[place]


@kernel
def _copy_service(source: Service, target: Service) -> None:
    _copy(source.is_open, target.is_open)
    _copy(source.nearest, target.nearest)
    _copy(source.first, target.first)
    _copy(source.second, target.second)
    _copy(source.gain, target.gain)
    _copy(source.loss, target.loss)


@kernel
def _total(service: Service) -> int:
    total = 0
    for point in range(service.is_open.size):
        total += service.first[point]
    return total


@kernel
def _descend(
    table: Table, service: Service, agenda: Agenda, walker: Walker, relocates: bool, done: int
) -> int:
    """Returns the medoids examined in this attempt, of which `done` were examined before."""
    limit = walker.ledger[EVALS_LEFT] * walker.medoids.size - done
    return done + descend(table, service, agenda, walker.extra, walker.touched, relocates, limit)


@inlined
def _charge(walker: Walker, n_examined: int) -> None:
    """Examining k medoids is one pass over the points."""
    walker.ledger[EVALS_LEFT] -= max(1, -(-n_examined // walker.medoids.size))
    walker.ledger[WORK_LEFT] -= ATTEMPT_WORK + n_examined * walker.ledger[EXAMINING_WORK]


@kernel
def _settle(current: Service, walker: Walker) -> None:
    """Record the current total, and give the places of medoids that left or repeat to the new ones."""
    walker.ledger[TOTAL] = _total(current)
    medoids, unplaced = walker.medoids, walker.wanted
    _copy(current.is_open, unplaced)
    for place in range(medoids.size):
        if unplaced[medoids[place]]:
            unplaced[medoids[place]] = False
        else:
            medoids[place] = -1
    site = 0
    for place in range(medoids.size):
        if medoids[place] < 0:
            while not unplaced[site]:
                site += 1
            medoids[place], unplaced[site] = site, False


@kernel
def begin(table: Table, current: Service, agenda: Agenda, walker: Walker) -> None:
    """Descend from `walker.medoids`, examining them all."""
    serve(table, current, walker.medoids)
    for site in walker.medoids:
        enlist(agenda, site)
    resize(table, current, agenda, walker.medoids.size)
    _charge(walker, _descend(table, current, agenda, walker, np.bool_(True), np.int64(0)))
    _settle(current, walker)


@kernel
def attempt(table: Table, current: Service, trial: Service, agenda: Agenda, walker: Walker) -> None:
    """Descend from the sites `walker.wanted`, however many, and keep the regions that are no worse."""
    _copy_service(current, trial)
    change_to(table, trial, agenda, walker.wanted)
    resize(table, trial, agenda, walker.medoids.size)
    # Relocating comes later: now it would only send back the medoids that have just jumped.
    n_examined = _descend(table, trial, agenda, walker, np.bool_(False), np.int64(0))
    best_mixture = walker.ledger[TOTAL] + keep_best_regions(current, trial, walker.wanted, walker.scratch)
    if _total(trial) < best_mixture:
        _copy(trial.is_open, walker.wanted)
    change_to(table, current, agenda, walker.wanted)
    if agenda.ends[0] < agenda.ends[1]:
        n_examined = _descend(table, current, agenda, walker, np.bool_(True), n_examined)
        _settle(current, walker)
    _charge(walker, n_examined)


@kernel
def jump(
    table: Table, current: Service, trial: Service, agenda: Agenda, walker: Walker, sizes: Array, key: int
) -> None:
    """For each size, attempt to move so many random medoids to points drawn by their cost, until tired."""
    n_points, n_drawn = walker.wanted.size, 0
    for size in sizes:
        if min(walker.ledger[EVALS_LEFT], walker.ledger[WORK_LEFT]) <= 0:
            return
        _copy(current.is_open, walker.wanted)
        cost_up_to, total = walker.scratch[0], 0
        for point in range(n_points):
            total += current.first[point]
            cost_up_to[point] = total
        for _ in range(size):
            walker.wanted[walker.medoids[int(uniform(key, n_drawn) * walker.medoids.size)]] = False
            lot, low, high = uniform(key, n_drawn + 1) * total, 0, n_points - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if cost_up_to[middle] < lot else (low, middle)
            walker.wanted[low] = True
            n_drawn += 2
        attempt(table, current, trial, agenda, walker)
