import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import hpcclust as hc
from hpcclust.kernels.published.gravity import accelerate
from hpcclust.optimize import FUNCTIONS, minimize
from hpcclust.swarm.operators import levy_steps, masses

METHODS = ["gsa", "a2f-gsa", "cuckoo"]
BOX = [(-5, 5)] * 3


def bowl(x):
    return ((x - [1, -2, 3]) ** 2).sum(-1) - 7


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_each_function_is_least_where_it_says(function):
    points = np.random.default_rng(0).uniform(-function.half_width, function.half_width, (500, 4))
    noise = function is FUNCTIONS["F7"]
    for form in (function, function.shifted(3)):
        assert -1e-9 <= form(form.argmin(4)) - form.minimum(4) <= 1e-9 + noise
        assert form(points).min() > form.minimum(4)
        np.testing.assert_allclose(form(points[:5]), [form(point) for point in points[:5]], rtol=1e-13)
    assert not np.allclose(function.shifted().argmin(), function.argmin())


def test_functions_agree_with_values_worked_by_hand():
    expected = {
        "F1": 145,
        "F2": 25,
        "F3": 122,
        "F4": 12,
        "F5": optimize.rosen([1.0, -12.0]),
        "F6": 145,
        "F8": 12 * math.sin(math.sqrt(12)) - math.sin(1),
        "F9": 145,
        "F10": 20 - 20 * math.exp(-0.2 * math.sqrt(72.5)),
        "F11": 1 + 145 / 4000 - math.cos(1) * math.cos(12 / math.sqrt(2)),
        "F12": math.pi / 2 * (10 + 0.25 * 6 + 2.75**2) + 1600,
        "F13": 16.9 + 100 * 7**4,
    }
    assert {name: FUNCTIONS[name]([1, -12]) for name in expected} == pytest.approx(expected)
    assert 0 < FUNCTIONS["F7"]([1, -12]) - (1 + 2 * 12**4) < 1


def test_attraction_follows_the_law_on_average():
    agents, pulls, total = np.array([[0.0, 0], [3, 4], [0, -10]]), np.array([2.0, 1.0]), np.zeros((3, 2))
    for key in range(2000):
        velocities = np.ones((3, 2))
        accelerate(agents, np.ones(2), np.array([1, 2]), pulls, key, velocities)
        total += velocities
    # Each uniform factor averages a half, and the pull does not fade with distance.
    np.testing.assert_allclose(total[0] / 2000, (1 + 2 * np.array([0.6, 0.8]) + [0, -1]) / 2, atol=0.05)


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=6))
def test_masses_are_shares_that_favour_low_values(values):
    shares = masses(np.sort(values))
    assert shares.sum() == pytest.approx(1)
    assert (np.diff(shares) <= 0).all() and shares[-1] >= 0


def test_masses_and_flights_have_the_papers_scale():
    np.testing.assert_allclose(masses(np.array([1.0, 3, 5])), [2 / 3, 1 / 3, 0])
    u, v = np.random.default_rng(0).standard_normal((2, 9))
    steps = levy_steps(np.random.default_rng(0), 9, 1.5)
    np.testing.assert_allclose(steps, 0.696575 * u / np.abs(v) ** (2 / 3), rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_finds_the_minimum_in_any_units(method, unit):
    result = minimize(lambda x: bowl(x / unit), np.array(BOX) * unit, method, 8000, 0, batched=True)
    np.testing.assert_allclose(result.x / unit, [1, -2, 3], atol=1e-3)
    assert result.fun == bowl(result.x / unit)


def test_a_small_budget_is_not_wasted_on_many_agents():
    assert minimize(bowl, BOX, "gsa", 2000, 0, batched=True).fun == pytest.approx(-7, abs=1e-9)


def test_clones_escape_what_traps_plain_gsa():
    f = FUNCTIONS["F8"]
    plain, adaptive = (minimize(f, f.bounds(10), method, 15_000, 0, batched=True) for method in METHODS[:2])
    assert adaptive.fun < plain.fun - 500


@settings(max_examples=40)
@given(st.sampled_from(METHODS), st.integers(1, 400), st.integers(1, 4), st.integers(1, 30))
def test_the_budget_is_met_exactly_and_the_best_point_is_returned(method, budget, n_islands, size):
    seen = []
    layout = {"n_islands": n_islands, "population_size": size, "migration_interval": 2, "cycle_length": 3}
    box = [(-5, 5), (2, 2), (0, 1)]
    result = minimize(lambda x: seen.append(x.copy()) or bowl(x), box, method, budget, 1, **layout)
    assert result.nfev == len(seen) == budget
    assert result.fun == bowl(np.array(seen)).min() == bowl(result.x)
    assert (np.clip(seen, *np.transpose(box)) == seen).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_timed_run_is_repeated_from_its_record(method):
    timed = minimize(bowl, optimize.Bounds([-5] * 3, [5] * 3), method, time_limit=0.03)
    again = minimize(bowl, BOX, method, None, timed.seed, max_iter=timed.nit, cycle_length=timed.cycle_length)
    assert (timed.x.tobytes(), timed.nfev) == (again.x.tobytes(), again.nfev)


@pytest.mark.parametrize("method", METHODS)
def test_flat_partial_and_careless_functions(method):
    flat = minimize(lambda x: 3, BOX, method, random_state=0, patience=4)
    assert (flat.fun, flat.nit) == (3, 5) and np.isfinite(flat.x).all()
    partial = minimize(lambda x: np.nan if x[0] < 0 else bowl(x), BOX, method, 20_000, 0, target=-6.9)
    assert partial.success and partial.fun <= -6.9 and partial.nfev < 20_000
    careless = minimize(lambda x: np.add(x, 9, out=x).sum(), BOX, method, 200, 0)
    assert careless.fun == (careless.x + 9).sum()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "pso"}, "'method'"),
        ({"max_evals": 0}, "'max_evals'"),
        ({"bounds": (0, 1)}, "pair"),
        ({"bounds": []}, "pair"),
        ({"bounds": [(0, 1), (2, 1)]}, "coordinate 1"),
        ({"bounds": [(0, None)]}, "coordinate 0"),
        ({"f": lambda x: x}, "one real number"),
        ({"f": lambda x: None}, "one real number"),
        ({"f": lambda x: np.nan}, "at all 100 points"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(hc.InputError, match=message):
        minimize(**{"f": bowl, "bounds": BOX, "max_evals": 100} | change)
