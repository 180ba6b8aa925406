"""Ants that sort items into piles on a torus, one item to a cell.

`grid[cell]` is the item on a cell, and `cells[item]` the cell on which an item lies or last lay.
"""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.ants.dice import chance, one_of
from hpcclust.kernels.ants.torus import EMPTY, ahead, around, coordinates, free_cell_near, shifted
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import absolute, lane_sum, load, maximum, minimum, splat, where

LANES = 8
OFF_GRID = np.nan  # a coordinate that lies in no window

SEARCH_STEPS = 8  # cells at which an adaptive ant tries to drop its load before it takes it back
ENOUGH_TO_SETTLE = 1.0  # likeness that is sure to start a pile
STRANGE = 1.2  # in alphas
ELBOW_ROOM = 3  # cells
DROP_ATTEMPTS = 4

PICK_THRESHOLD = 0.1
BASIC_DROP_THRESHOLD = 0.3
CLASSIC_DROP_THRESHOLD = 0.15
TOP_SPEED = 6


@inlined
def _likeness(distances: Array, item: int, alpha: float, spots: Array, cell: int, window: tuple) -> float:
    """The sum of max(-1, 1 - distance / alpha) over the items in the window about `cell`.

    Wide windows have more cells than there are items, so this runs over the items' coordinates, `spots`.
    """
    side, radius = window
    (column, row), stride = coordinates(cell, side), spots.shape[1]
    total = splat(np.float32(0), LANES)
    for first in range(0, stride, LANES):
        across = absolute(load(spots, first, LANES) - column)
        down = absolute(load(spots, stride + first, LANES) - row)
        across, down = minimum(across, absolute(across - side)), minimum(down, absolute(down - side))
        likeness = maximum(load(distances, item * stride + first, LANES) * (-1 / alpha) + 1, -1)
        total += where(maximum(across, down) <= radius, likeness, 0)
    return lane_sum(total)


@inlined
def _count_strangers(distances: Array, item: int, alpha: float, grid: Array, cell: int, side: int) -> int:
    count, corner = 0, shifted(cell, -ELBOW_ROOM, -ELBOW_ROOM, side)
    left, top = coordinates(corner, side)
    for row in range(top, top + 2 * ELBOW_ROOM + 1):
        start = (row - side * (row >= side)) * side
        for column in range(left, left + 2 * ELBOW_ROOM + 1):
            other = grid[start + column - side * (column >= side)]
            count += (other != EMPTY) & (distances[item, max(other, 0)] > STRANGE * alpha)
    return count


@inlined
def _cell_to_drop_on(
    distances: Array, item: int, alpha: float, grid: Array, goal: int, side: int, dice: Array
) -> int:
    """An empty cell near `goal` with few strangers about, so that different piles do not grow together."""
    best, fewest = goal, len(grid)
    for attempt in range(DROP_ATTEMPTS):
        cell = free_cell_near(grid, ahead(goal, one_of(dice, 8), attempt, side), side, dice)
        n_strangers = _count_strangers(distances, item, alpha, grid, cell, side)
        if n_strangers < fewest:
            best, fewest = cell, n_strangers
        if not n_strangers:
            break
    return best


@kernel
def sort_adaptively(
    distances: Array, board: tuple, ants: tuple, window: tuple, order: Array, dice: Array
) -> None:
    """The ants take turns to visit the items in `order`.

    An ant remembers good sites, each with the item that suited it. It lifts with chance 1 / f^2 and
    drops with chance f^4, where f is the likeness of a place relative to that of the alternative.
    """
    grid, cells, spots = board
    alphas, sites, keepsakes, failures = ants
    side = window[0]
    for turn in range(len(order)):
        item, ant = order[turn], turn % len(alphas)
        alpha, origin = alphas[ant], cells[item]
        spots[:, item] = OFF_GRID
        here = _likeness(distances, item, alpha, spots, origin, window)

        slot, there = one_of(dice, sites.shape[1]), 0.0
        for other in range(sites.shape[1]):
            if sites[ant, other] == EMPTY:
                slot = slot if there else other
            elif distances[item, keepsakes[ant, other]] < alpha:
                likeness = _likeness(distances, item, alpha, spots, sites[ant, other], window)
                if likeness > there:
                    slot, there = other, likeness
                elif likeness <= 0:
                    sites[ant, other] = EMPTY

        goal, best = origin, here
        if here <= 0 or chance(dice) * here**2 < max(there, ENOUGH_TO_SETTLE) ** 2:
            cell, likeness = sites[ant, slot], there
            for step in range(SEARCH_STEPS):
                if step or not there:
                    cell = one_of(dice, len(grid))
                    likeness = _likeness(distances, item, alpha, spots, cell, window)
                # Among strangers, any place with fewer of them will do.
                if (here < 0 and likeness >= 0) or (
                    likeness > 0 and chance(dice) * max(here, ENOUGH_TO_SETTLE) ** 4 < likeness**4
                ):
                    goal, best = cell, likeness
                    break
                if here >= ENOUGH_TO_SETTLE:
                    break
        if best > there:
            sites[ant, slot], keepsakes[ant, slot] = goal, item
        failures[ant] += best <= 0

        grid[origin] = EMPTY
        cell = cells[item] = _cell_to_drop_on(distances, item, alpha, grid, goal, side, dice)
        grid[cell] = item
        spots[0, item], spots[1, item] = coordinates(cell, side)


@inlined
def _density_around(distances: Array, item: int, alpha: float, grid: Array, cell: int, side: int) -> float:
    total = 0.0
    for place in range(9):
        other = grid[around(cell, place, side)]
        if other != EMPTY and other != item:
            total += 1 - distances[item, other] / alpha
    return max(0.0, total / 9)


@inlined
def _share_in_memory(distances: Array, item: int, alpha: float, seen: Array, ant: int) -> float:
    """Items count as being of one type if they are closer than `alpha`."""
    count = 0
    for slot in range(seen.shape[1]):
        other = seen[ant, slot]
        count += other != EMPTY and other != item and distances[item, other] < alpha
    return count / seen.shape[1]


@kernel
def sort_by_wandering(
    distances: Array, alpha: float, board: tuple, ants: tuple, is_basic: bool, n_steps: int, dice: Array
) -> None:
    """Random walkers with the rule of Deneubourg (`is_basic`) or of Lumer and Faieta."""
    grid, cells, side = board
    places, loads, seen = ants
    for step in range(n_steps):
        for ant in range(len(places)):
            speed = 1 if is_basic else 1 + ant % TOP_SPEED
            cell = places[ant] = ahead(places[ant], one_of(dice, 8), 1 + one_of(dice, speed), side)
            lying, carried = grid[cell], loads[ant]
            seen[ant, step % seen.shape[1]] = lying
            if (lying == EMPTY) == (carried == EMPTY):
                continue
            item = max(lying, carried)
            if is_basic:
                density = _share_in_memory(distances, item, alpha, seen, ant)
                drop = (density / (BASIC_DROP_THRESHOLD + density)) ** 2
            else:
                tolerance = alpha * (1 + (speed - 1) / TOP_SPEED)
                density = _density_around(distances, item, tolerance, grid, cell, side)
                drop = 2 * density if density < CLASSIC_DROP_THRESHOLD else 1.0
            pick = (PICK_THRESHOLD / (PICK_THRESHOLD + density)) ** 2
            if chance(dice) < (drop if lying == EMPTY else pick):
                grid[cell], loads[ant], cells[item] = carried, lying, cell


@kernel
def put_down(board: tuple, places: Array, loads: Array, dice: Array) -> None:
    grid, cells, side = board
    for ant in range(len(places)):
        if loads[ant] != EMPTY:
            cell = free_cell_near(grid, places[ant], side, dice)
            grid[cell], cells[loads[ant]] = loads[ant], cell
