"""AntClass: ants on a torus whose cells hold heaps of items.

A heap is a linked list: `grid[cell]` is its first item, and `below[item]` the next. Its weighted mean, mass
and radius are kept in the rows of `means`, `masses` and `radii` that belong to its first item.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.ants.dice import chance, one_of
from hpcclust.kernels.ants.torus import EMPTY, ahead, around, free_cell_near, towards
from hpcclust.kernels.exact import squared_distance
from hpcclust.kernels.jit import inlined, kernel

LOCK_SWEEPS = 50  # how long a whole heap stays where it was put down, for others to find it


class Yard(NamedTuple):
    points: Array
    weights: Array
    side: int
    grid: Array
    below: Array
    means: Array
    masses: Array
    radii: Array  # squared distance from the mean to the farthest member; infinite until it is measured
    locked_until: Array  # by cell


class Ants(NamedTuple):
    """One entry an ant. The first five are its state, the rest its nature."""

    places: Array
    headings: Array
    loads: Array  # the first item of the heap that it carries
    carried_for: Array
    sites: Array  # cells on which it saw heaps
    speeds: Array
    patience: Array  # moves after which it surely drops its load
    keeps_heading: Array
    lifts: Array
    drops: Array
    destroys: Array  # the chance of breaking up a pair
    joins_within: Array  # squared distance from a heap's mean
    removes_beyond: Array  # likewise


@inlined
def _add_to_mean(yard: Yard, heap: int, rows: Array, row: int, mass: float) -> None:
    yard.masses[heap], yard.radii[heap] = yard.masses[heap] + mass, np.inf
    share, mean, point = mass / yard.masses[heap], yard.means[heap], rows[row]
    for column in range(len(mean)):
        mean[column] += share * (point[column] - mean[column])


@inlined
def _recount(yard: Yard, heap: int) -> None:
    yard.masses[heap] = 0
    item = heap
    while item != EMPTY:
        _add_to_mean(yard, heap, yard.points, item, yard.weights[item])
        item = yard.below[item]


@inlined
def _merge(yard: Yard, heap: int, load: int) -> None:
    _add_to_mean(yard, heap, yard.means, load, yard.masses[load])
    last = load
    while yard.below[last] != EMPTY:
        last = yard.below[last]
    yard.below[last], yard.below[heap] = yard.below[heap], load


@inlined
def _take_misfit(yard: Yard, ants: Ants, ant: int, cell: int, dice: Array) -> int:
    """The member farthest from the mean of a heap of several, if the ant removes it, otherwise EMPTY."""
    heap = yard.grid[cell]
    is_pair = yard.below[yard.below[heap]] == EMPTY
    if chance(dice) >= ants.destroys[ant] if is_pair else yard.radii[heap] <= ants.removes_beyond[ant]:
        return EMPTY
    misfit, before_misfit, radius = heap, EMPTY, -1.0
    item, before = heap, EMPTY
    while item != EMPTY:
        distance = squared_distance(yard.points, item, yard.means, heap)
        if distance > radius:
            misfit, before_misfit, radius = item, before, distance
        item, before = yard.below[item], item
    yard.radii[heap] = radius
    if not is_pair and radius <= ants.removes_beyond[ant]:
        return EMPTY
    if before_misfit == EMPTY:
        yard.grid[cell] = yard.below[misfit]
    else:
        yard.below[before_misfit] = yard.below[misfit]
    yard.below[misfit] = EMPTY
    for changed in (misfit, yard.grid[cell]):
        _recount(yard, changed)
    return misfit


@inlined
def _walk(yard: Yard, ants: Ants, ant: int, dice: Array) -> None:
    """A loaded ant makes for the remembered heap that suits its load best; others keep roughly straight."""
    load, goal, least = ants.loads[ant], EMPTY, ants.joins_within[ant]
    for slot in range(ants.sites.shape[1] if load != EMPTY else 0):
        heap = yard.grid[ants.sites[ant, slot]]
        if heap != EMPTY:
            distance = squared_distance(yard.means, load, yard.means, heap)
            if distance < least:
                goal, least = ants.sites[ant, slot], distance
    if goal != EMPTY:
        ants.places[ant] = towards(ants.places[ant], goal, ants.speeds[ant], yard.side)
        return
    if chance(dice) > ants.keeps_heading[ant]:
        ants.headings[ant] = one_of(dice, 8)
    ants.places[ant] = ahead(ants.places[ant], ants.headings[ant], ants.speeds[ant], yard.side)


@inlined
def _try_to_lift(yard: Yard, ants: Ants, ant: int, cell: int, sweep: int, whole: bool, dice: Array) -> bool:
    heap = yard.grid[cell]
    if heap == EMPTY or sweep < yard.locked_until[cell]:
        return False
    if not whole and yard.below[heap] != EMPTY:
        ants.loads[ant] = _take_misfit(yard, ants, ant, cell, dice)
    elif chance(dice) < ants.lifts[ant]:
        ants.loads[ant], yard.grid[cell] = heap, EMPTY
    ants.carried_for[ant] = 0
    return ants.loads[ant] != EMPTY


@inlined
def _try_to_drop(yard: Yard, ants: Ants, ant: int, cell: int, sweep: int, whole: bool, dice: Array) -> bool:
    heap, load = yard.grid[cell], ants.loads[ant]
    if heap == EMPTY:
        if chance(dice) * ants.patience[ant] > ants.drops[ant] and ants.carried_for[ant] < ants.patience[ant]:
            return False
        yard.grid[cell], yard.locked_until[cell] = load, sweep + whole * LOCK_SWEEPS
    elif squared_distance(yard.means, load, yard.means, heap) < ants.joins_within[ant]:
        _merge(yard, heap, load)
        ants.sites[ant, one_of(dice, ants.sites.shape[1])] = cell
    else:
        return False
    ants.loads[ant] = EMPTY
    return True


@kernel
def build_heaps(yard: Yard, ants: Ants, whole: bool, n_sweeps: int, dice: Array, labels: Array) -> None:
    """Ants carry single items, or `whole` heaps. labels[item] becomes the cell on which it ends."""
    for sweep in range(n_sweeps):
        for ant in range(len(ants.places)):
            _walk(yard, ants, ant, dice)
            ants.carried_for[ant] += 1
            first, here = one_of(dice, 9), ants.places[ant]
            for place in range(first, first + 9):
                cell = around(here, place, yard.side)
                if ants.loads[ant] == EMPTY:
                    if _try_to_lift(yard, ants, ant, cell, sweep, whole, dice):
                        break
                elif _try_to_drop(yard, ants, ant, cell, sweep, whole, dice):
                    break
    for ant in range(len(ants.places)):
        if ants.loads[ant] != EMPTY:
            yard.grid[free_cell_near(yard.grid, ants.places[ant], yard.side, dice)] = ants.loads[ant]
    for cell in range(len(yard.grid)):
        item = np.int64(yard.grid[cell])
        while item != EMPTY:
            labels[item], item = cell, yard.below[item]
