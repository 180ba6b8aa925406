"""Sums of the distances from each row to groups of other rows.

The others come in runs that belong to the same groups. `closes[other]` marks the end of a run, whose sum
is then added to each of the groups[other, :] that is not -1. So one distance serves many clusterings.
Each row's sums grow in the order of the others, whichever lane, block or rank holds the row.
"""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import kernel
from hpcclust.kernels.metrics import SINGLE_HEIGHT, WIDTH, finished, raw_tile
from hpcclust.kernels.simd import convert, lane_bits, load, splat, store
from hpcclust.kernels.tiles import HEIGHT


@kernel
def add_distance_sums(
    metric: int, panels: Array, others: Array, picks: Array, runs: tuple, stretch: int, sums: Array
) -> None:
    """sums[group, row]. All panels meet `stretch` others at a time; a run closes where those end."""
    closes, groups = runs
    depth, height = others.shape[1], SINGLE_HEIGHT if others.itemsize == 4 else HEIGHT
    for start in range(0, len(others), stretch):
        for panel in range(len(panels)):
            total = splat(0.0, WIDTH)
            for first in range(start, min(start + stretch, len(others)), height):
                tile = raw_tile(metric, panels, panel * depth * WIDTH, others, picks, first)
                if not lane_bits(load(closes, first, SINGLE_HEIGHT) != 0):
                    part = finished(metric, tile[0], depth)
                    for place in range(1, len(tile)):
                        part += finished(metric, tile[place], depth)
                    total += convert(part, np.float64)
                    continue
                for place in range(len(tile)):
                    total += convert(finished(metric, tile[place], depth), np.float64)
                    if closes[first + place]:
                        for group in groups[first + place]:
                            if group >= 0:
                                at = group * sums.shape[1] + panel * WIDTH
                                store(sums, at, load(sums, at, WIDTH) + total)
                        total = splat(0.0, WIDTH)


@kernel
def add_matrix_sums(rows: Array, first_row: int, columns: Array, runs: tuple, sums: Array) -> None:
    """sums[group, row] from rows of a distance matrix, without its diagonal."""
    closes, groups = runs
    for row in range(len(rows)):
        total = 0.0
        for other in range(len(columns)):
            if columns[other] != first_row + row:
                total += rows[row, np.uint64(columns[other])]
            if closes[other]:
                for group in groups[other]:
                    if group >= 0:
                        sums[group, row] += total
                total = 0.0
