"""Ants that build tours. `trails[city, slot]` lies on the edge from the city to `near[city, slot]`."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.jit import inlined, kernel


@kernel
def weigh_edges(trails: Array, alpha: float, visibility: Array, odds: Array) -> None:
    """odds = trail ** alpha x visibility. Trails count against a city's strongest, so no power overflows."""
    for city in range(trails.shape[0]):
        if alpha == 1:
            for slot in range(trails.shape[1]):
                odds[city, slot] = trails[city, slot] * visibility[city, slot]
        else:
            strongest = 0.0
            for trail in trails[city]:
                strongest = max(strongest, trail)
            for slot in range(trails.shape[1]):
                odds[city, slot] = (trails[city, slot] / strongest) ** alpha * visibility[city, slot]


@inlined
def _draw_unvisited(
    near: Array, odds: Array, city: int, places: Array, step: int, draw: float, sums: Array
) -> int:
    total = 0.0
    for slot in range(near.shape[1]):
        total += odds[city, slot] * (places[np.uint32(near[city, slot])] >= step)
        sums[slot] = total
    chosen, threshold = 0, draw * total
    for slot in range(near.shape[1]):
        chosen += sums[slot] <= threshold
    return near[city, chosen] if chosen < near.shape[1] else -1


@inlined
def _way_out(distances: Array, settled: Array, city: int, tour: Array, places: Array, step: int) -> int:
    """With no candidate left: where the best tour goes from here, or else the nearest unvisited city."""
    if settled[city, 0] >= 0:
        for side in range(2):
            if places[settled[city, side]] >= step:
                return settled[city, side]
    nearest, least = tour[step], np.inf
    for place in range(step, tour.size):
        if distances[city, tour[place]] < least:
            nearest, least = tour[place], distances[city, tour[place]]
    return nearest


@kernel
def walk(
    distances: Array,
    near: Array,
    odds: Array,
    settled: Array,
    key: int,
    steps: tuple[int, int],
    tours: Array,
    all_places: Array,
    sums: Array,
) -> None:
    """Fill the places from steps[0] up to steps[1] of every tour.

    A tour is always a permutation, whose cities beyond the current step are the unvisited ones.
    """
    n_cities = tours.shape[1]
    for ant in range(tours.shape[0]):
        tour, places = tours[ant], all_places[ant]
        for step in range(*steps):
            draw = uniform(key, ant * n_cities + step)
            if step == 0:
                for city in range(n_cities):
                    tour[city] = places[city] = city
                chosen = int(draw * n_cities)
            else:
                chosen = _draw_unvisited(near, odds, tour[step - 1], places, step, draw, sums)
                if chosen < 0:
                    chosen = _way_out(distances, settled, tour[step - 1], tour, places, step)
            displaced, vacated = tour[step], places[chosen]
            tour[vacated], places[displaced] = displaced, vacated
            tour[step], places[chosen] = chosen, step


@inlined
def _lay(trails: Array, near: Array, start: int, end: int, amount: float) -> None:
    for slot in range(near.shape[1]):
        if near[start, slot] == end:
            trails[start, slot] += amount
            return


@kernel
def lay_trails(
    trails: Array, near: Array, tours: Array, steps: tuple[int, int], amounts: Array, both_ways: bool
) -> None:
    """Each ant adds its amount to the edges by which it reached the places from steps[0] up to steps[1]."""
    for ant in range(tours.shape[0]):
        for step in range(*steps):
            start, end = tours[ant, step - 1], tours[ant, step]
            _lay(trails, near, start, end, amounts[ant])
            if both_ways:
                _lay(trails, near, end, start, amounts[ant])
