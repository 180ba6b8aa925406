import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from support import blobs

from hpcclust.kernels.sites.regions import keep_best_regions
from hpcclust.swarm.medoids.objective import MedoidObjective

PLENTY = 10**9


def objective_of(matrix, k, weights=None):
    weights = np.ones(len(matrix)) if weights is None else weights
    return MedoidObjective(lambda points, sites: matrix[points, sites], weights, k)


def cost(matrix, medoids, weights=1):
    return (weights * matrix[:, medoids].min(axis=1)).sum()


@st.composite
def instances(draw):
    """Whole numbers, so that sums are exact: asymmetric, weighted and full of ties."""
    n_points = draw(st.integers(1, 40))
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    matrix = random.integers(0, draw(st.sampled_from([1, 3, 50])), (n_points, n_points)) * (
        1 - np.eye(n_points)
    )
    return matrix, random.integers(1, 4, n_points).astype(float), draw(st.integers(1, n_points)), random


@given(instances(), st.booleans())
def test_a_walk_keeps_true_books_and_never_gets_worse(instance, has_large_clusters):
    matrix, weights, k, random = instance
    objective = objective_of(matrix, k, weights)
    objective.table = objective.table._replace(has_large_clusters=has_large_clusters)
    walk = objective.start(PLENTY, random)
    for _ in range(5):
        before, medoids = walk.value, walk.solution
        dropped = random.permutation(k)[: random.integers(k + 1)]
        added = random.integers(len(matrix), size=len(dropped) + random.integers(k + 1))
        assert walk.attempt(dropped, added) == (walk.value < before)
        stayed = np.isin(medoids, walk.solution)
        np.testing.assert_array_equal(walk.solution[stayed], medoids[stayed])
        walk.jump(random.integers(1, 4, 2), random)
        assert len(set(walk.solution)) == k
        assert walk.value == cost(matrix, walk.solution, weights) <= before


@given(instances())
def test_no_swap_improves_medoids_that_a_descent_leaves_alone(instance):
    matrix, weights, k, random = instance
    objective = objective_of(matrix, k, weights)
    before, medoids = None, random.integers(len(matrix), size=k)
    while not np.array_equal(before, medoids):
        before, medoids = medoids, objective.walk(medoids, PLENTY).solution
    for place, site in itertools.product(range(k), range(len(matrix))):
        swapped = np.where(np.arange(k) == place, site, medoids)
        assert cost(matrix, swapped, weights) >= cost(matrix, medoids, weights)


def test_the_good_regions_of_a_worse_child_are_kept():
    line = np.array([0, 1, 2, 100, 101, 102, 103, 104, 200, 201, 202.0])[:, None]
    objective = objective_of(cdist(line, line), 3)
    parent, child = (objective.walk(np.array(sites), 0) for sites in ([0, 5, 9], [1, 3, 8]))
    assert child.value > parent.value
    wanted = np.empty(len(line), bool)
    assert (
        keep_best_regions(parent._current, child._current, wanted, parent._walker.scratch) * objective.unit
        == -1
    )
    assert np.flatnonzero(wanted).tolist() == [1, 5, 9]


@pytest.mark.parametrize("scale", [1e-100, 1.0, 1e70])
def test_an_outlier_takes_no_precision_from_the_other_rows(scale):
    rows = np.vstack([blobs(60, 2, 3), [1e30, 0]]) * scale
    matrix, random = cdist(rows, rows), np.random.default_rng(0)
    walk = objective_of(matrix, 3).start(PLENTY, random)
    walk.jump(np.full(20, 2), random)
    best = min(cost(matrix, [*pair, 60]) for pair in itertools.combinations(range(60), 2))
    assert cost(matrix, walk.solution) == pytest.approx(best, rel=1e-12, abs=0)
    assert walk.value == pytest.approx(best, rel=1e-7, abs=0)


@pytest.mark.parametrize("allowance", [1, 2, 7])
def test_the_allowance_is_never_exceeded(allowance):
    rows, random = blobs(300, 2, 5), np.random.default_rng(0)
    walk = objective_of(cdist(rows, rows), 30).start(allowance, random)
    for _ in range(10):
        walk.attempt(np.arange(5), random.integers(300, size=5))
    assert walk.tired and walk.n_evals == allowance


def test_a_blend_is_the_row_in_between():
    line = np.arange(21.0)[:, None]
    objective = objective_of(cdist(line, line), 2)
    blended = objective.blend(np.array([4, 4, 4]), np.array([12, 12, 12]), np.array([0, 0.25, 1]))
    assert blended.tolist() == [4, 6, 12]
    assert objective.gaps(np.array([4, 6]), np.array([4, 12])).tolist() == [[0, 8], [2, 6]]
