"""The nearest-neighbour chain on a distance matrix of which only the rows in use exist.

A cluster gets its row when it first joins the chain. Columns are never written: a row that is behind
fetches its distances to younger clusters from their rows. Formulas and ties are those of SciPy.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.metrics import WIDTH
from hpcclust.kernels.simd import (
    lane_bits,
    lane_min,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
)

SINGLE, COMPLETE, AVERAGE, WARD = range(4)
STEP = 2 * WIDTH  # rows of the table are padded to a multiple of this


class Chain(NamedTuple):
    """A cluster goes by the number of its last point."""

    panels: Array  # the points
    masses: Array
    barred: Array  # 0 for a cluster that exists, otherwise infinity
    table: Array  # only as many columns as `barred` has are in use
    slots: Array  # per cluster: its row of the table, or -1
    free: Array  # a stack of unused slots
    births: Array  # per cluster: the number of merges when it was made
    stamps: Array  # per cluster: the number of merges that its row knows of
    compounds: Array  # the clusters of several points, oldest first
    links: Array  # the chain itself
    counts: Array  # the lengths of `free`, `compounds` and `links`


@inlined
def _measure_row(chain: Chain, linkage: int, point: int, row: Array) -> None:
    panels, masses = chain.panels, chain.masses
    size, width = len(masses), panels.shape[1]
    panel, lane = np.uint64(point // WIDTH), np.uint64(point % WIDTH)
    for first in range(0, size, STEP):
        low = high = splat(0.0, WIDTH)
        for column in range(width):
            gap = load(panels, first * width + column * WIDTH, WIDTH) - panels[panel, column, lane]
            low += gap * gap
            gap = load(panels, (first + WIDTH) * width + column * WIDTH, WIDTH) - panels[panel, column, lane]
            high += gap * gap
        store(row, first, sqrt(low))
        store(row, first + WIDTH, sqrt(high))
    if linkage == WARD:
        for first in range(0, size, STEP):
            others = load(masses, first, STEP)
            factor = sqrt(others * (2 * masses[point]) / (others + masses[point]))
            store(row, first, load(row, first, STEP) * factor)
    row[point] = np.inf


@inlined
def _catch_up(chain: Chain, cluster: int, n_compounds: int, n_merges: int) -> None:
    table, slot, stamp = chain.table, np.uint32(chain.slots[cluster]), chain.stamps[cluster]
    for place in range(n_compounds - 1, -1, -1):
        other = np.uint32(chain.compounds[np.uint64(place)])
        if chain.births[other] <= stamp:
            break
        ahead = chain.slots[np.uint32(chain.compounds[np.uint64(max(place - 32, 0))])]
        prefetch(table, ahead * table.shape[1] + cluster)
        table[slot, other] = table[np.uint32(chain.slots[other]), np.uint64(cluster)]
    chain.stamps[cluster] = n_merges


@inlined
def _nearest(row: Array, barred: Array) -> int:
    lows = splat(np.inf, STEP)
    for first in range(0, len(barred), STEP):
        lows = minimum(load(row, first, STEP) + load(barred, first, STEP), lows)
    least = lane_min(lows)
    for first in range(0, len(barred), STEP):
        hits = lane_bits(load(row, first, STEP) + load(barred, first, STEP) == least)
        if hits:
            return first + lowest_bit(hits)
    return 0


@inlined
def _combine_rows(chain: Chain, linkage: int, lost: int, kept: int, height: float) -> None:
    """Lance and Williams' update."""
    lost_row, kept_row = chain.table[chain.slots[lost]], chain.table[chain.slots[kept]]
    lost_mass, kept_mass = chain.masses[lost], chain.masses[kept]
    for first in range(0, len(chain.masses), WIDTH):
        one, other = load(lost_row, first, WIDTH), load(kept_row, first, WIDTH)
        if linkage == SINGLE:
            merged = minimum(one, other)
        elif linkage == COMPLETE:
            merged = maximum(one, other)
        elif linkage == AVERAGE:
            merged = (one * lost_mass + other * kept_mass) / (lost_mass + kept_mass)
        else:
            masses = load(chain.masses, first, WIDTH)
            share = splat(1.0, WIDTH) / (masses + (lost_mass + kept_mass))
            merged = (masses + lost_mass) * share * one * one + (masses + kept_mass) * share * other * other
            merged = sqrt(maximum(merged - masses * share * height * height, 0.0))
        store(kept_row, first, merged)
    kept_row[kept] = np.inf


@kernel
def follow_chain(chain: Chain, linkage: int, n_merges: int, until: int, ends: Array, heights: Array) -> None:
    """Make the merges from number `n_merges` up to `until`."""
    slots, links, compounds = chain.slots, chain.links, chain.compounds
    n_free, n_compounds, length = chain.counts[0], chain.counts[1], chain.counts[2]
    while n_merges < until:
        if length == 0:
            links[0], length = _nearest(chain.barred, chain.barred), 1
        top, previous = np.int64(links[length - 1]), np.int64(links[max(length - 2, 0)])
        if slots[top] < 0:
            n_free -= 1
            slots[top] = chain.free[n_free]
            _measure_row(chain, linkage, top, chain.table[slots[top]])
        _catch_up(chain, top, n_compounds, n_merges)
        row = chain.table[slots[top]]
        nearest = _nearest(row, chain.barred)
        if row[nearest] < row[previous] and not _is_linked(links, length, nearest):
            links[length] = nearest
            length += 1
            continue
        _catch_up(chain, previous, n_compounds, n_merges)
        lost, kept, height = min(top, previous), max(top, previous), row[previous]
        _combine_rows(chain, linkage, lost, kept, height)
        ends[n_merges, 0], ends[n_merges, 1], heights[n_merges] = lost, kept, height
        n_merges, length = n_merges + 1, length - 2
        chain.masses[kept] += chain.masses[lost]
        chain.barred[lost], chain.free[n_free] = np.inf, slots[lost]
        chain.births[kept] = chain.stamps[kept] = n_merges
        n_others = np.uint64(0)
        for place in range(n_compounds):
            other = compounds[n_others] = compounds[place]
            n_others += np.uint64((other != lost) & (other != kept))
        compounds[n_others] = kept
        n_free, n_compounds = n_free + 1, np.int64(n_others) + 1
    chain.counts[0], chain.counts[1], chain.counts[2] = n_free, n_compounds, length


@inlined
def _is_linked(links: Array, length: int, cluster: int) -> bool:
    """Only rounding can lead the chain back into itself."""
    found = False
    for place in range(length):
        found |= links[place] == cluster
    return found


@kernel
def keep_columns(table: Array, slots: Array, columns: Array) -> None:
    """Move the ascending `columns` to the front, in the rows `slots`."""
    for slot in slots:
        for place in range(len(columns)):
            table[np.uint32(slot), place] = table[np.uint32(slot), np.uint32(columns[place])]
