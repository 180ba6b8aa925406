"""Swap descents on a replicated set of rows, each warm-started from its parent."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.sites.descent import descend
from hpcclust.kernels.sites.regions import keep_best_regions
from hpcclust.kernels.sites.service import (
    MAX_COST,
    SCAN,
    UNSERVED,
    Agenda,
    Service,
    Table,
    change_to,
    serve,
)
from hpcclust.parallel.threads import PerThread, thread_map

STRIP_ROWS = 32
SITE_BITS = 16
REMEMBERED_PARENTS = 256
UNLIMITED = 1 << 40


class Descended(NamedTuple):
    medoids: Array  # ascending
    value: float
    n_passes: int  # the medoids examined, in units of k, rounded up


def cost_table(costs_of: Callable[[slice], Array], n_points: int, ceiling: float) -> tuple[Table, float]:
    """The table of whole-number costs, and what one unit of them is worth.

    `costs_of(points)` has a row for each of the points and a column for each site. Costs are cut off above
    `ceiling`, the value of some solution: no better one can use them, and outliers then cost no precision.
    """
    unit = math.ldexp(1 / MAX_COST, math.frexp(ceiling)[1])
    table = Table(
        np.zeros((n_points, _padded(n_points)), np.int32),
        np.empty((n_points, n_points), np.uint16),
        np.empty((n_points, n_points + 1), np.int32),
    )
    table.near_costs[:, -1] = UNSERVED

    def fill(start: int) -> None:
        points = slice(start, min(start + STRIP_ROWS, n_points))
        keys = np.rint(np.minimum(costs_of(points), MAX_COST * unit) / unit).astype(np.int64)
        table.costs[:, points] = keys.T
        keys <<= SITE_BITS
        keys |= np.arange(n_points)
        keys.sort()
        table.near_sites[points] = keys
        table.near_costs[points, :-1] = keys >> SITE_BITS

    thread_map(fill, range(0, n_points, STRIP_ROWS))
    return table, unit


def _padded(n_points: int) -> int:
    return n_points + -n_points % SCAN


def _new_service(n_points: int) -> Service:
    per_point = (np.full(_padded(n_points), -1, dtype) for dtype in (np.int16, np.int32, np.int32))
    return Service(np.empty(n_points, bool), *per_point, *np.empty((2, n_points), np.int64))


class _Workspace:
    def __init__(self, table: Table) -> None:
        n_points = len(table.costs)
        self.table = table
        self.service = _new_service(n_points)
        ring, changed = np.empty((2, n_points), np.int32)
        self.agenda = Agenda(ring, np.zeros(n_points, bool), np.zeros(2, np.int64), changed)
        self.wanted = np.empty(n_points, bool)
        self._scratch = np.zeros(n_points, np.int64), np.empty(n_points + 1, np.uint16)

    def start_from(self, medoids: Array) -> None:
        serve(self.table, self.service, medoids)
        self.agenda.ring[: len(medoids)] = medoids
        self.agenda.is_listed[medoids] = True
        self.agenda.ends[:] = 0, len(medoids)

    def depart_from(self, parent: Service) -> None:
        """Become `parent`, and then change to the `wanted` sites."""
        for mine, theirs in zip(self.service, parent, strict=True):
            mine[:] = theirs
        change_to(self.table, self.service, self.agenda, self.wanted)

    def descend(self, relocates: bool, limit: int) -> int:
        return descend(self.table, self.service, self.agenda, *self._scratch, relocates, limit)


class SwapDescent:
    """Any thread may descend. A result depends on the arguments alone, not on what is remembered."""

    def __init__(self, table: Table, unit: float) -> None:
        self.table, self.unit = table, unit
        self.n_points = len(table.costs)
        self._workspaces = PerThread(lambda: _Workspace(table))
        self._served = functools.lru_cache(REMEMBERED_PARENTS)(functools.partial(_serve_anew, table))

    def service(self, medoids: Array) -> Service:
        """How the given medoids serve the points. It is shared, and must not be changed."""
        return self._served(medoids.astype(np.int32, copy=False).tobytes())

    def value(self, service: Service) -> float:
        return self.unit * int(service.first[: self.n_points].sum())

    def cold(self, medoids: Array, max_passes: int = UNLIMITED) -> Descended:
        """Descend from distinct medoids, examining them all. If none moves, no swap at all would help."""
        space = self._workspaces.get()
        space.start_from(medoids.astype(np.int32))
        return self._result(space, space.descend(True, max_passes * len(medoids)))

    def warm(self, medoids: Array, parent: Array, max_passes: int = UNLIMITED) -> Descended:
        """Descend where `medoids` differ from `parent`, a local optimum, and keep the regions that gain.

        If none does, the result is the child's own local optimum, which may be worse than the parent.
        """
        space, served = self._workspaces.get(), self.service(parent)
        limit = max_passes * len(medoids)
        space.wanted[:] = False
        space.wanted[medoids] = True
        space.depart_from(served)
        # Relocating comes later: it would only send back the medoids that have just jumped.
        n_examined = space.descend(False, limit)
        change = keep_best_regions(served, space.service, space.wanted)
        is_best = self.value(served) + self.unit * change <= self.value(space.service)
        if is_best and (space.wanted != served.is_open).any():
            space.depart_from(served)
        return self._result(space, n_examined + space.descend(True, limit - n_examined))

    def _result(self, space: _Workspace, n_examined: int) -> Descended:
        medoids = np.flatnonzero(space.service.is_open).astype(np.int32)
        return Descended(medoids, self.value(space.service), max(1, -(-n_examined // len(medoids))))


def _serve_anew(table: Table, medoids: bytes) -> Service:
    service = _new_service(len(table.costs))
    serve(table, service, np.frombuffer(medoids, np.int32).copy())
    return service
