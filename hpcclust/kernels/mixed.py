"""Rows of numbers and categories: nearest prototypes, and seeds for them.

A panel holds the numeric columns, then the categorical ones. Either kind may be missing.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.metrics import HAMMING, WIDTH, finished, raw_tile
from hpcclust.kernels.plus_plus import draw_row
from hpcclust.kernels.simd import fma, lane_sum, load, minimum, splat, store, where
from hpcclust.kernels.tiles import HEIGHT

TRIALS = 8  # candidates for each seed; a multiple of HEIGHT


class Mixed(NamedTuple):
    """Points that cost `metric` on the numbers, plus `gamma` for each category that differs."""

    numbers: Array
    categories: Array
    metric: int
    gamma: float


@inlined
def _fill_costs(panel: Array, points: Mixed, picks: Array, first: int, costs: Array, at: int) -> None:
    """The panel's costs at HEIGHT picked points, as consecutive vectors from flat index `at`."""
    n_numbers = points.numbers.shape[1]
    distances = raw_tile(points.metric, panel, 0, points.numbers, picks, first)
    mismatches = raw_tile(HAMMING, panel, n_numbers * WIDTH, points.categories, picks, first)
    for place in range(HEIGHT):
        distance = finished(points.metric, distances[place], n_numbers)
        store(costs, at + place * WIDTH, fma(mismatches[place], points.gamma, distance))


@kernel
def find_prototypes(
    rows: Array, columns: Array, prototypes: Mixed, picks: Array, scratch: Array, found: Array
) -> None:
    """found[:, row] = the cheapest prototype (the first, on a tie) and its cost, padded to whole panels.

    `columns` are in a panel's order. `scratch` has a line of WIDTH for each of them, and HEIGHT more.
    """
    costs, panel = scratch[:HEIGHT], scratch[HEIGHT:]
    for start in range(0, len(rows), WIDTH):
        for lane in range(WIDTH):
            row = rows[min(start + lane, len(rows) - 1)]
            for place in range(len(columns)):
                panel[place, lane] = row[np.uint64(columns[place])]
        label, best = splat(0.0, WIDTH), splat(np.inf, WIDTH)
        for first in range(0, len(picks), HEIGHT):
            _fill_costs(panel, prototypes, picks, first, costs, 0)
            for place in range(HEIGHT):
                cost = load(costs, place * WIDTH, WIDTH)
                label, best = where(cost < best, first + place, label), minimum(cost, best)
        store(found, start, label)
        store(found, found.shape[1] + start, best)


@inlined
def _draw_trials(weights: Array, nearest: Array, cap: float, key: int, running: Array, trials: Array) -> None:
    """Rows at odds of weight x capped cost."""
    total = 0.0
    for panel in range(len(running)):
        total += lane_sum(
            load(weights, panel * WIDTH, WIDTH) * minimum(load(nearest, panel * WIDTH, WIDTH), cap)
        )
        running[panel] = total
    for trial in range(TRIALS):
        trials[trial] = draw_row(weights, nearest, cap, running, uniform(key, trial))


@kernel
def lower_costs(panels: Array, points: Mixed, picks: Array, costs: Array, nearest: Array) -> None:
    """nearest[row] = its least cost at `points`, unless it is less already. `costs` is scratch space."""
    for panel in range(len(panels)):
        least = load(nearest, panel * WIDTH, WIDTH)
        for first in range(0, len(picks), HEIGHT):
            _fill_costs(panels[panel], points, picks, first, costs, 0)
            for place in range(HEIGHT):
                least = minimum(load(costs, place * WIDTH, WIDTH), least)
        store(nearest, panel * WIDTH, least)


@kernel
def add_seeds(
    sample: Mixed,
    panels: Array,
    weights: Array,
    cap: float,
    key: int,
    scratch: tuple,
    nearest: Array,
    seeds: Array,
) -> None:
    """Greedy k-means++: each of `seeds` is the row, of a few drawn, that leaves the least capped cost.

    `nearest` is each row's cost so far, and is kept up to date. Rows past the end have weight 0.
    """
    running, trials, costs = scratch  # costs[panel, trial, lane]
    for seed in range(len(seeds)):
        _draw_trials(weights, nearest, cap, key + seed, running, trials)
        for panel in range(len(panels)):
            for first in range(0, TRIALS, HEIGHT):
                _fill_costs(panels[panel], sample, trials, first, costs[panel], first * WIDTH)
        best, least = 0, np.inf
        for trial in range(TRIALS):
            total = splat(0.0, WIDTH)
            for panel in range(len(panels)):
                capped = minimum(load(nearest, panel * WIDTH, WIDTH), cap)
                left = minimum(load(costs[panel], trial * WIDTH, WIDTH), capped)
                total = fma(left, load(weights, panel * WIDTH, WIDTH), total)
            if lane_sum(total) < least:
                best, least = trial, lane_sum(total)
        seeds[seed] = trials[best]
        for panel in range(len(panels)):
            before = load(nearest, panel * WIDTH, WIDTH)
            store(nearest, panel * WIDTH, minimum(load(costs[panel], best * WIDTH, WIDTH), before))
