"""Each centre's nearest others. With few columns, only those can take its rows.

A centre at distance D from the row's own is at least D - (the distance to the own) from the row. A panel
whose rows share their centre therefore meets its neighbours in order, and stops early.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.screen import REACH, SHRINK, screened_length
from hpcclust.kernels.simd import fma, lane_bits, load, lowest_bit, splat, store
from hpcclust.kernels.tiles import HALF, HEIGHT, LANES

MOST_NEIGHBOURS = 64
FILLER = -1  # the former label of a row that is listed again only to fill a panel


class Neighbours(NamedTuple):
    """For each centre: itself, then others in order of distance."""

    terms: Array  # [centre, tile, line, place], from the screen's terms
    numbers: Array  # [centre, neighbour]
    beyond: Array  # [centre, tile]: a lower bound on the distance to any centre after this tile


@inlined
def _sort_nearest(squares: Array, limit: float, least: Array, numbers: Array) -> int:
    """The `least` of the squares below `limit`, in order, and their `numbers`. Returns how many it met."""
    count, one = 0, np.uint64(1)
    for first in range(0, len(squares), HALF):
        within = lane_bits(load(squares, first, HALF) < limit)
        while within:
            other, place = first + lowest_bit(within), np.uint64(min(count, len(least) - 1))
            within &= within - 1
            square = squares[np.uint64(other)]
            if square < limit:
                while place and least[place - one] > square:
                    least[place], numbers[place] = least[place - one], numbers[place - one]
                    place -= one
                least[place], numbers[place], count = square, other, count + 1
                limit = least[-1] if count >= len(least) else limit
    return count


@kernel
def find_neighbours(
    columns: Array, terms: Array, scale: float, start: int, stop: int, scratch: tuple, found: Neighbours
) -> None:
    """For centres `start` to `stop` of columns[column, centre], which is padded with infinity.

    The scratch arrays are for all centres' squared distances, and for the neighbours and one more.
    """
    squares, least, numbers = scratch
    for center in range(start, stop):
        for first in range(0, len(squares), HALF):
            sums = splat(0.0, HALF)
            for column in range(len(columns)):
                gap = load(columns, column * len(squares) + first, HALF) - columns[column, center]
                sums = fma(gap, gap, sums)
            store(squares, first, sums)
        squares[center], least[-1] = -1, np.inf
        # Sorting is quick if few more than the neighbours are let in, and their reach changes slowly.
        if _sort_nearest(squares, (1.08 * found.beyond[center, -1] / scale) ** 2, least, numbers) < len(
            least
        ):
            _sort_nearest(squares, np.inf, least, numbers)
        for tile in range(found.terms.shape[1]):
            distance = screened_length(least[(tile + 1) * HEIGHT], scale)
            found.beyond[center, tile] = min(distance, np.float32(REACH)) * SHRINK
            for place in range(HEIGHT):
                found.numbers[center, tile * HEIGHT + place] = other = numbers[tile * HEIGHT + place]
                source, lane = np.uint64(other // HEIGHT), np.uint64(other % HEIGHT)
                for line in range(terms.shape[1]):
                    found.terms[center, tile, line, place] = terms[source, line, lane]


@kernel
def group_by_label(rows: Array, labels: Array, ends: Array, grouped: Array, grouped_labels: Array) -> int:
    """Sort rows by label, and fill each label's last panel. Pass `ends` of zero. Returns the new count."""
    for label in labels:
        ends[np.uint32(label)] += 1
    count = 0
    for label in range(len(ends)):
        ends[label], count = count, count + (ends[label] + LANES - 1 & -LANES)
    for place in range(len(rows)):
        label = np.uint32(labels[place])
        end = np.uint32(ends[label])
        grouped[end], grouped_labels[end], ends[label] = rows[place], label, end + np.uint32(1)
    for end in ends:
        for place in range(end, end + LANES - 1 & -LANES):
            grouped[place], grouped_labels[place] = grouped[end - 1], FILLER
    return count
