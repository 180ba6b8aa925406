"""Steps on a square grid whose edges wrap around. Cells are numbered row by row."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.ants.dice import one_of
from hpcclust.kernels.jit import inlined

EMPTY = -1
# The eight headings, as steps across and down.
ACROSS = (1, 1, 0, -1, -1, -1, 0, 1)
DOWN = (0, 1, 1, 1, 0, -1, -1, -1)


@inlined
def coordinates(cell: int, side: int) -> tuple[int, int]:
    """Across and down. Division is what a step costs, and this is its cheapest form."""
    down = np.int64(np.uint32(cell) // np.uint32(side))
    return cell - down * side, down


@inlined
def _wrapped(place: int, side: int) -> int:
    return place if 0 <= place < side else place % side


@inlined
def shifted(cell: int, across: int, down: int, side: int) -> int:
    column, row = coordinates(cell, side)
    return _wrapped(row + down, side) * side + _wrapped(column + across, side)


@inlined
def ahead(cell: int, heading: int, steps: int, side: int) -> int:
    return shifted(cell, steps * ACROSS[heading], steps * DOWN[heading], side)


@inlined
def around(cell: int, place: int, side: int) -> int:
    """Cell number `place`, modulo 9, of the 3 x 3 window about `cell`."""
    across, down = coordinates(np.uint32(place) % np.uint32(9), 3)
    return shifted(cell, across - 1, down - 1, side)


@inlined
def towards(cell: int, goal: int, speed: int, side: int) -> int:
    """At most `speed` cells along each axis, the short way round."""
    half = side // 2
    across = (goal - cell + half) % side - half
    down = (goal // side - cell // side + half) % side - half
    return shifted(cell, max(-speed, min(speed, across)), max(-speed, min(speed, down)), side)


@inlined
def free_cell_near(grid: Array, cell: int, side: int, dice: Array) -> int:
    """The first empty cell on a random walk from `cell`. The grid must have one."""
    while grid[cell] != EMPTY:
        cell = ahead(cell, one_of(dice, 8), 1, side)
    return cell
