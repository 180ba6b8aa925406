"""The searches' k-means descent, against plain recounts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import blobs, squared_distances

from hpcclust.swarm.means.objective import KMeansObjective

PLENTY = 10**9
NOTHING = np.empty(0, np.int64)


def assert_truthful(walk, rows, weights):
    """The solution is the means of a partition with no empty cluster, and the value is its cost."""
    labels, centers = walk._partition.labels, walk.solution
    members = [labels == cluster for cluster in range(len(centers))]
    means = np.array([np.average(rows[member], axis=0, weights=weights[member]) for member in members])
    np.testing.assert_allclose(centers, means, rtol=1e-9, atol=1e-9)
    assert walk.value == pytest.approx(
        weights @ np.square(rows - means[labels]).sum(axis=1), rel=1e-9, abs=1e-12
    )


@given(
    st.integers(1, 40),
    st.integers(0, 150),
    st.sampled_from([1, 2, 7, 20]),
    st.sampled_from([0, 2]),
    st.sampled_from([1, 2, 9, 30, PLENTY]),
    st.integers(0, 99),
)
def test_a_walk_stays_truthful_and_within_its_allowance(k, n_spare, width, skew, allowance, seed):
    random = np.random.default_rng(seed)
    rows = blobs(k + n_spare, width, 6, seed=seed)
    weights = random.lognormal(0, skew, len(rows))
    walk = KMeansObjective(rows, weights, k).start(allowance, random)
    some = random.permutation(k)[: 1 + k // 3]
    for move in (
        lambda: walk.attempt(some, random.choice(rows, len(some))),
        lambda: walk.attempt(some, np.repeat(walk.solution[:1], len(some), axis=0)),
        lambda: walk.attempt(NOTHING, random.choice(rows, k)),
        lambda: walk.attempt(some[:1], random.choice(rows, len(some))),
        lambda: walk.jump([1, 2, 1000, 1], random),
    ):
        before = walk.value
        move()
        assert_truthful(walk, rows, weights)
        assert walk.value <= before
        assert 1 <= walk.n_evals <= allowance


@pytest.mark.parametrize("width", [2, 12])
def test_a_settled_walk_leaves_no_single_move_that_gains(width):
    rows, random = blobs(600, width, 9, spread=1), np.random.default_rng(0)
    weights = random.integers(1, 4, len(rows)).astype(float)
    objective = KMeansObjective(rows, weights, 20)
    walk, former = objective.start(PLENTY, random), np.inf
    while walk.value < former:
        former, walk = walk.value, objective.walk(walk.solution, PLENTY)
    distances = squared_distances(rows, walk.solution)
    own = np.arange(len(rows)), distances.argmin(axis=1)
    masses = np.bincount(own[1], weights)
    joining = distances * masses / (masses + weights[:, None])
    joining[own] = np.inf
    assert (
        joining.min(axis=1) * (masses[own[1]] - weights) >= distances[own] * masses[own[1]] * 0.9999
    ).all()


def test_it_leaves_a_fixed_point_of_lloyds():
    rows = np.array([[0.0], [4.0], [7.0]])  # 4 is nearer to 2 than to 7, but better off with 7
    walk = KMeansObjective(rows, np.ones(3), 2).walk(np.array([[2.0], [7.0]]), PLENTY)
    assert (walk.solution.tolist(), walk.value) == ([[0.0], [5.5]], 4.5)


def test_a_surplus_centre_displaces_the_least_useful():
    rows = np.array([[0.0], [1.0], [50.0], [51.0], [70.0], [71.0]])
    walk = KMeansObjective(rows, np.ones(6), 3).walk(np.array([[0.0], [1.0], [60.0]]), PLENTY)
    assert walk.attempt(NOTHING, np.array([[70.0]]))
    assert sorted(walk.solution.ravel()) == [0.5, 50.5, 70.5]


def test_a_failed_attempt_and_earlier_walks_leave_no_trace():
    rows = blobs(500, 3, 12, spread=6)
    objective = KMeansObjective(rows, np.ones(len(rows)), 12)

    def outcome(detour):
        random = np.random.default_rng(0)
        walk = objective.start(PLENTY, random)
        if detour:
            assert not walk.attempt(np.arange(12), np.repeat(rows[:1], 12, axis=0))
        walk.jump([1, 2, 1], random)
        return walk.solution.tobytes(), walk.value

    first = outcome(False)
    objective.start(PLENTY, np.random.default_rng(5))
    assert outcome(False) == outcome(True) == first
