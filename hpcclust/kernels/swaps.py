"""What each swap of a candidate for a medoid would change, for a batch of candidates at once.

Every cost is first rounded to one grid. Sums on a grid are exact, so no order of rows can change them.

table[medoid, candidate] is what the medoid's rows would recover from the candidate once the medoid is
gone, table[-1, candidate] what all rows gain from the candidate anyway, and removal[medoid] what the
medoid's rows lose by going to their second nearest. The three add up to the change in the objective.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import mix
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.metrics import (
    COSINE,
    EUCLIDEAN,
    MARGIN,
    SQEUCLIDEAN,
    WIDTH,
    finished,
    raw_bar,
    raw_tile,
)
from hpcclust.kernels.screen import SHRINK, TRUSTED, UNDERFLOW
from hpcclust.kernels.simd import (
    Vec,
    convert,
    fma,
    lane_bits,
    lane_min,
    lane_sum,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
    where,
)
from hpcclust.kernels.tiles import HEIGHT, LANES, product_tile

CHUNK = 256  # rows that stay in the cache while all panels pass
SLACK = 2e-3  # a bound stands in for a squared distance only if it errs by less than this share
ALL_LANES = (1 << LANES) - 1
LEVEL_BITS = 3


class Screen(NamedTuple):
    """Candidates in float32, whose dot products bound squared distances from below. Empty if not used."""

    origin: Array  # padded with zeros to whole vectors
    scale: float
    error: float  # of a squared distance, as a share of the two squared lengths
    panels: Array  # [group, column, lane], times -2
    norms: Array  # squared lengths less their error; NaN for a candidate too far out
    slack: float  # SLACK if lower bounds on the changes will do, otherwise 0


class Scratch(NamedTuple):
    """For one chunk of rows."""

    picks: Array  # rows that a group of candidates may reach
    hits: Array  # those that one panel of it may
    reaches: Array
    bars: Array  # the second distance, as a tile gives it
    costs: Array
    singles: Array  # the rows in the screen's units
    limits: Array
    norms: Array  # squared lengths less their error; NaN for a row that needs exact distances
    lanes: Array  # for each pick, the bits of the candidates that passed the screen
    partials: Array  # and their squared distances, but for the pick's norm


@inlined
def _row_costs(row: int, weights: Array, nearest: tuple, grid: tuple, removal: Array) -> tuple:
    """The row's weight and its costs at its two nearest medoids, whose difference goes to `removal`."""
    labels, first, second = nearest
    cap, rounder = grid
    weight = weights[row] if weights.size else 1.0
    if weight == 0:
        return 0.0, 0.0, 0.0
    now = (weight * first[row] + rounder) - rounder
    fallback = (min(weight * second[row], cap) + rounder) - rounder
    removal[np.uint32(labels[row])] += fallback - now
    return weight, now, fallback


@inlined
def _add_terms(distances: Vec, costs: tuple, grid: tuple, table: Array, candidate: int, label: int) -> None:
    weight, now, fallback = costs
    offered = (minimum(distances * weight, fallback) + grid[1]) - grid[1]
    own, shared = label * table.shape[1] + candidate, table.size - table.shape[1] + candidate
    store(table, own, load(table, own, WIDTH) + (maximum(offered, now) - fallback))
    store(table, shared, load(table, shared, WIDTH) + minimum(offered - now, 0.0))


@inlined
def _reach(metric: int, first: float, second: float) -> float:
    """By the triangle inequality, a candidate this far from a row's medoid is no nearer than its second."""
    if metric == SQEUCLIDEAN or metric == COSINE:
        return (np.sqrt(first) + np.sqrt(second)) ** 2 * MARGIN
    return (first + second) * MARGIN


@inlined
def _pack_row(rows: Array, row: int, bars: tuple, screen: Screen, scratch: Scratch, slot: int) -> None:
    """Put a row into the screen's units, with the value that a product must stay below to matter.

    `bars` are its two least distances, as a tile gives them.
    """
    depth, squares = rows.shape[1], splat(0.0, 8)
    for column in range(0, depth, 8):
        values = load_first(rows, row * depth + column, depth - column, 8) - load(screen.origin, column, 8)
        values *= screen.scale
        store(scratch.singles, slot * depth + column, convert(values, np.float32))
        squares = fma(values, values, squares)
    norm, unit = lane_sum(squares), screen.scale * screen.scale
    least_norm = norm * (1 - screen.error) - UNDERFLOW
    scratch.limits[slot] = bars[1] * unit * (1 + screen.error) - least_norm if norm < TRUSTED else np.nan
    is_close = norm * screen.error + UNDERFLOW < bars[0] * unit * screen.slack and norm < TRUSTED
    scratch.norms[slot] = least_norm if is_close else np.nan


@inlined
def _screen_picks(screen: Screen, group: int, count: int, scratch: Scratch) -> int:
    """Keep the picks that may be near a candidate of the group, and note which. NaN rules nothing out."""
    picks, kept = scratch.picks, 0
    norms, start = load(screen.norms, group * LANES, LANES), group * scratch.singles.shape[1] * LANES
    for done in range(0, count, HEIGHT):
        tile = product_tile(screen.panels, start, scratch.singles, picks, done)
        for place in range(HEIGHT):
            pick, partial = np.uint32(picks[np.uint64(done + place)]), tile[place] + norms
            near = lane_bits(partial >= scratch.limits[pick]) ^ ALL_LANES
            picks[np.uint64(kept)], scratch.lanes[np.uint64(kept)] = pick, near
            store(scratch.partials, kept * LANES, partial)
            kept += (near != 0) & (done + place < count)
    return kept


@inlined
def _add_bounds(
    metric: int,
    screen: Screen,
    group: int,
    count: int,
    scratch: Scratch,
    homes: Array,
    grid: tuple,
    table: Array,
) -> int:
    """Add the terms of the picks whose bounds are close enough, and keep the others."""
    unit = (1 / screen.scale if metric == EUCLIDEAN else 1 / (screen.scale * screen.scale)) * SHRINK
    kept, costs = 0, scratch.costs
    for i in range(count):
        pick = np.uint32(scratch.picks[i])
        if np.isnan(scratch.norms[pick]):
            scratch.picks[kept], scratch.lanes[kept], kept = pick, scratch.lanes[i], kept + 1
            continue
        of_row = costs[pick, 0], costs[pick, 1], costs[pick, 2]
        for lane in range(0, LANES, WIDTH):
            squares = maximum(load(scratch.partials, i * LANES + lane, WIDTH) + scratch.norms[pick], 0)
            bounds = convert(finished(metric, squares, 1), np.float64) * unit
            _add_terms(bounds, of_row, grid, table, group * LANES + lane, homes[pick])
    return kept


@inlined
def _pad(picks: Array, count: int) -> None:
    store(picks, count, splat(np.int32(0), HEIGHT))


@kernel
def add_swap_terms(
    metric: int,
    rows: Array,
    weights: Array,
    nearest: tuple,
    grid: tuple,
    candidates: tuple,
    screen: Screen,
    scratch: Scratch,
    table: Array,
    removal: Array,
) -> None:
    """Only a candidate nearer than a row's second medoid counts, so few pairs need their exact distance.

    Candidates come in groups of LANES, and gaps[group, medoid] is their least distance to the medoid.
    """
    labels, first, second = nearest
    panels, gaps = candidates
    picks, hits, reaches, bars, costs = scratch[:5]
    depth, is_screened = rows.shape[1], screen.norms.size > 0
    for start in range(0, len(rows), CHUNK):
        chunk, homes = rows[start : start + CHUNK], labels[start : start + CHUNK]
        for i in range(len(chunk)):
            row = start + i
            costs[i, 0], costs[i, 1], costs[i, 2] = _row_costs(row, weights, nearest, grid, removal)
            reaches[i] = _reach(metric, first[row], second[row]) if costs[i, 0] else -1.0
            bars[i] = raw_bar(metric, second[row], depth)
            if is_screened:
                _pack_row(rows, row, (raw_bar(metric, first[row], depth), bars[i]), screen, scratch, i)
        for group in range(len(gaps)):
            count, gap = 0, gaps[group]
            for i in range(len(chunk)):
                picks[np.uint64(count)] = i
                count += gap[np.uint32(homes[i])] < reaches[i]
            _pad(picks, count)
            if is_screened:
                count = _screen_picks(screen, group, count, scratch)
            if screen.slack:
                count = _add_bounds(metric, screen, group, count, scratch, homes, grid, table)
            for lane in range(0, LANES, WIDTH):
                panel, chosen, n_chosen = (group * LANES + lane) // WIDTH, picks, count
                if is_screened:
                    chosen, n_chosen = hits, 0
                    for i in range(count):
                        hits[np.uint64(n_chosen)] = picks[i]
                        n_chosen += ((scratch.lanes[i] >> lane) & ((1 << WIDTH) - 1)) != 0
                    _pad(hits, n_chosen)
                for done in range(0, n_chosen, HEIGHT):
                    tile = raw_tile(metric, panels, panel * depth * WIDTH, chunk, chosen, done)
                    for place in range(HEIGHT):
                        pick = np.uint32(chosen[np.uint64(done + place)])
                        if lane_bits(tile[place] < bars[pick]) and done + place < n_chosen:
                            distances = finished(metric, tile[place], depth)
                            of_row = costs[pick, 0], costs[pick, 1], costs[pick, 2]
                            _add_terms(distances, of_row, grid, table, panel * WIDTH, homes[pick])


@kernel
def add_matrix_terms(
    rows: Array,
    weights: Array,
    nearest: tuple,
    grid: tuple,
    columns: Array,
    n_consecutive: int,
    factor: float,
    line: Array,
    table: Array,
    removal: Array,
) -> None:
    """The same from rows of a distance matrix, times `factor`, in which the candidates are `columns`.

    The first `n_consecutive` of them, a whole number of panels, are read in place.
    """
    for row in range(len(rows)):
        costs, label = _row_costs(row, weights, nearest, grid, removal), nearest[0][row]
        if costs[0] == 0:
            continue
        costs = costs[0] * factor, costs[1], costs[2]
        for i in range(n_consecutive, len(columns)):
            line[np.uint64(i)] = rows[row, np.uint64(columns[np.uint64(i)])]
        start = row * rows.shape[1] + columns[0]
        for i in range(0, n_consecutive, WIDTH):
            prefetch(rows, start + i + rows.shape[1])
            _add_terms(convert(load(rows, start + i, WIDTH), np.float64), costs, grid, table, i, label)
        for i in range(n_consecutive, len(columns), WIDTH):
            _add_terms(load(line, i, WIDTH), costs, grid, table, i, label)


@kernel
def measure_gaps(metric: int, panels: Array, medoids: Array, picks: Array, gaps: Array) -> None:
    """Lower gaps[group, medoid] to the least distance from the group's candidates to the medoid."""
    depth = medoids.shape[1]
    for panel in range(len(panels)):
        gap = gaps[panel * WIDTH // LANES]
        for first in range(0, len(medoids), HEIGHT):
            tile = raw_tile(metric, panels, panel * depth * WIDTH, medoids, picks, first)
            for place in range(HEIGHT):
                medoid = picks[first + place]
                gap[medoid] = min(gap[medoid], lane_min(finished(metric, tile[place], depth)))


@kernel
def read_table(table: Array, removal: Array, best: Array, homes: Array) -> None:
    """Each candidate's least change, and the medoid whose rows it would serve most."""
    for start in range(0, len(best), LANES):
        least, most, home = splat(np.inf, LANES), splat(np.inf, LANES), splat(0, LANES)
        for medoid in range(len(removal)):
            recovered = load(table, medoid * table.shape[1] + start, LANES)
            least = minimum(recovered + removal[medoid], least)
            home, most = where(recovered < most, medoid, home), minimum(recovered, most)
        store(best, start, least + load(table, len(removal) * table.shape[1] + start, LANES))
        store(homes, start, home)


@kernel
def pair_up(
    table: Array, removal: Array, columns: Array, homes: Array, bar: float, taken: Array, pairs: Array
) -> int:
    """Swaps below `bar` that touch different clusters, as pairs[i] = (place, medoid). Returns how many.

    The candidates in the table's `columns` choose in turn. Each touches its home and the medoid it replaces.
    """
    count = 0
    for place in range(len(columns)):
        if taken[homes[place]]:
            continue
        chosen, least, column = -1, bar, columns[place]
        for medoid in range(len(removal)):
            change = table[medoid, column] + removal[medoid] + table[-1, column]
            if change < least and not taken[medoid]:
                chosen, least = medoid, change
        if chosen >= 0:
            taken[chosen] = taken[homes[place]] = True
            pairs[count, 0], pairs[count, 1] = place, chosen
            count += 1
    return count


@kernel
def keep_neighbours(
    nearest: tuple, weights: Array, key: int, start: int, distances: Array, rows: Array
) -> None:
    """Keep in [medoid, level, :] the rows of a random level that are nearest their medoid, in order.

    Each level has an eighth of the rows of the one below, so its neighbours lie further out.
    """
    labels, first, _ = nearest
    _, n_levels, size = distances.shape
    for i in range(len(labels)):
        level = min(lowest_bit(np.int64(mix(key, start + i))) // LEVEL_BITS, n_levels - 1)
        kept, numbers = distances[labels[i], level], rows[labels[i], level]
        if first[i] > kept[-1] or (weights.size and weights[i] == 0):
            continue
        place = size
        while place and (first[i], start + i) < (kept[place - 1], numbers[place - 1]):
            place -= 1
            if place + 1 < size:
                kept[place + 1], numbers[place + 1] = kept[place], numbers[place]
        if place < size:
            kept[place], numbers[place] = first[i], start + i
