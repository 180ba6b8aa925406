import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform

import hpcclust as hc
from hpcclust.kernels.tours.trails import walk
from hpcclust.optimize import ant_system
from hpcclust.swarm.tours.cities import Cities, Tours
from hpcclust.swarm.tours.colonies import AntSystem, MaxMin

DEPOSITS = ["max-min", "cycle", "density", "quantity"]


def length_of(tour, distances):
    return distances[tour, np.roll(tour, -1)].sum()


def plane(n_cities):
    return squareform(pdist(np.random.default_rng(0).random((n_cities, 2))))


def whole_distances(n_cities, symmetric, seed):
    distances = np.random.default_rng(seed).integers(0, 20, (n_cities, n_cities)) * (1 - np.eye(n_cities))
    return distances + distances.T if symmetric else distances


@settings(max_examples=30)
@given(st.integers(1, 7), st.booleans(), st.integers(0, 99))
def test_small_problems_are_solved_exactly(n_cities, symmetric, seed):
    distances = whole_distances(n_cities, symmetric, seed)
    result = ant_system(distances, random_state=seed, max_iter=5)
    orders = itertools.permutations(range(1, n_cities))
    assert sorted(result.tour) == list(range(n_cities)) and result.tour[0] == 0
    assert result.length == length_of(result.tour, distances)
    assert result.length == min(length_of([0, *order], distances) for order in orders)


def one_move_away(tour, three_edges, symmetric):
    for i, j, k in itertools.combinations(range(len(tour) + 1), 3):
        head, a, b, tail = tour[:i], tour[i:j], tour[j:k], tour[k:]
        middles = [a[::-1] + b] if symmetric else []
        if three_edges:
            middles += [b + a, b + a[::-1], b[::-1] + a, a[::-1] + b[::-1]] if symmetric else [b + a]
        yield from (head + middle + tail for middle in middles)


@settings(max_examples=25)
@given(st.integers(4, 11), st.sampled_from([(False, True), (True, True), (True, False)]), st.integers(0, 99))
def test_local_search_misses_no_move(n_cities, rules, seed):
    cities = Cities(whole_distances(n_cities, rules[1], seed), None)
    tours = Tours(*np.tile(np.arange(n_cities, dtype=np.int32), (2, 1, 1)))
    before = np.inf
    while (length := cities.measure(tours)[0]) < before:  # don't-look bits may hide a move for one round
        before = length
        cities.improve(tours, rules[0], cities.neighbours_in(None))
    assert length == before
    assert length <= min(length_of(t, cities.distances) for t in one_move_away(list(tours.cities[0]), *rules))


def test_ants_choose_in_proportion_to_the_odds():
    cities, tours = Cities(plane(4), None), Tours.empty(20_000, 4)
    odds = np.tile([1.0, 2, 5], (4, 1))
    walk(cities.distances, cities.near, odds, cities.neighbours_in(None), 1, (0, 4), *tours, np.empty(3))
    taken = cities.near[tours.cities[:, 0]] == tours.cities[:, 1:2]
    np.testing.assert_allclose(taken.mean(axis=0), odds[0] / 8, atol=0.015)


@pytest.mark.parametrize("deposit", DEPOSITS[1:])
def test_one_ant_leaves_the_trails_of_its_rule(deposit):
    cities = Cities(plane(6), None)
    colony = AntSystem(cities, 1, 1.0, 5.0, 0.1, None, deposit)
    island, _ = colony.advance({}, 1, np.random.default_rng(0))
    expected, greedy = np.ones((6, 6)) * (0.9 if deposit == "cycle" else 1), colony.greedy_length
    for a, b in zip(island["best"], np.roll(island["best"], -1), strict=True):
        expected *= 1 if deposit == "cycle" else 0.9
        amounts = {
            "cycle": greedy / island["cost"],
            "density": 1,
            "quantity": greedy / 6 / cities.distances[a, b],
        }
        expected[[a, b], [b, a]] += amounts[deposit]
    np.testing.assert_allclose(island["trails"], np.take_along_axis(expected, cities.near, axis=1))


def test_max_min_trails_settle_on_their_limits_and_then_restart():
    colony, island, random = (
        MaxMin(Cities(plane(12), None), 5, 1.0, 2.0, 0.2, "2-opt"),
        {},
        np.random.default_rng(0),
    )
    for _ in range(299):
        island, _ = colony.advance(island, 5, random)
    np.testing.assert_allclose(np.sort(island["trails"]), np.tile([1 / 24] * 9 + [1, 1], (12, 1)))
    restarted, _ = colony.advance(island, 5, random)
    assert (restarted["trails"] == 1).all() and restarted["cost"] == island["cost"]


@pytest.mark.parametrize("deposit", DEPOSITS)
def test_trails_beat_ants_that_ignore_them(deposit):
    plain = {"deposit": deposit, "local_search": None, "beta": 2, "n_islands": 1, "random_state": 0}
    plain["max_iter"] = 200 if deposit == "max-min" else 40
    assert ant_system(plane(40), **plain).length < 0.97 * ant_system(plane(40), alpha=0, **plain).length


def test_with_no_budget_it_stops_at_the_best_tour_of_a_grid():
    grid = np.random.default_rng(0).permutation(list(itertools.product(range(8), repeat=2)))
    assert ant_system(pdist(grid), random_state=0, n_islands=1).length == 64


@pytest.mark.parametrize("deposit", DEPOSITS)
def test_coincident_cities_and_tiny_budgets(deposit):
    assert ant_system(np.zeros((5, 5)), max_iter=3, deposit=deposit).length == 0
    doubled = pdist(np.repeat([[0, 0], [0, 1], [1, 1], [1, 0]], 2, axis=0))
    result = ant_system(doubled, random_state=0, max_evals=3, deposit=deposit)
    assert (result.length, result.nfev) == (4, 3)


def test_a_timed_run_is_repeated_on_any_number_of_threads():
    timed = ant_system(plane(150), 0.05, migration_interval=2)
    hc.set_threads(1)
    again = ant_system(plane(150), None, timed.seed, max_iter=timed.nit, migration_interval=2)
    np.testing.assert_array_equal(timed.history["islands"], again.history["islands"])
    np.testing.assert_array_equal(timed.tour, again.tour)


@pytest.mark.parametrize(
    ("distances", "options", "message"),
    [
        (np.ones((5, 2)), {}, "square"),
        ([], {}, "square"),
        ([[0, np.nan], [1, 0]], {}, "city 0 to 1"),
        ([[0, 1], [-1, 0]], {}, "city 1 to 0"),
        ([[0, 1], [2, 0]], {"local_search": "2-opt"}, "symmetric"),
        ([[0, 1], [1, 0]], {"deposit": "elitist"}, "'deposit'"),
    ],
)
def test_bad_input_is_named(distances, options, message):
    with pytest.raises(hc.InputError, match=message):
        ant_system(distances, **options)
