import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support import blobs

import hpcclust as hc

SEARCHES = [hc.AntColony, hc.CuckooSearch, hc.GravitationalSearch]


def search(kind=hc.CuckooSearch, k=3, **settings):
    return kind(k, **{"objective": "kmedoids", "n_islands": 2, "max_iter": 3, "random_state": 0} | settings)


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr("hpcclust.swarm.medoids.problem.MAX_POINTS", 150)


@pytest.mark.parametrize("kind", SEARCHES)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "precomputed"])
def test_the_optimum_by_enumeration_is_found(kind, metric):
    random = np.random.default_rng(1)
    rows, weights = blobs(24, 3, 5), random.integers(0, 4, 24) / 3
    if metric == "precomputed":
        rows = matrix = random.random((24, 24)) * (1 - np.eye(24))
    else:
        matrix = cdist(rows, rows, metric.replace("manhattan", "cityblock"))
    model = search(kind, metric=metric).fit(rows, sample_weight=weights)
    triples = itertools.combinations(np.flatnonzero(weights), 3)
    assert model.inertia_ == pytest.approx(
        min(weights @ matrix[:, medoids].min(axis=1) for medoids in triples)
    )
    np.testing.assert_array_equal(model.cluster_centers_, rows[model.medoid_indices_])
    np.testing.assert_array_equal(model.labels_, matrix[:, model.medoid_indices_].argmin(axis=1))
    np.testing.assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize("kind", SEARCHES)
def test_a_search_beats_restarts_at_large_k(kind):
    rows = np.random.default_rng(0).random((600, 2))
    restarts = hc.KMedoids(60, n_init=5, random_state=0).fit(rows)
    assert search(kind, 60, max_iter=6).fit(rows).inertia_ < restarts.inertia_


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_medoids_of_a_sample_are_refined_and_scored_on_all_rows(small_samples, metric):
    rows = np.repeat([[0.0, 0], [20, 0], [0, 20]], 300, axis=0) + blobs(900, 2, 1)
    matrix = cdist(rows, rows)
    model = search(metric=metric, max_iter=8).fit(matrix if metric == "precomputed" else rows)
    best = [
        start + matrix[start : start + 300, start : start + 300].sum(0).argmin() for start in (0, 300, 600)
    ]
    assert sorted(model.medoid_indices_) == best
    assert model.inertia_ == pytest.approx(matrix[:, best].min(axis=1).sum())
    assert "sample" in model.notes_[0]


@pytest.mark.parametrize("max_evals", [1, 3, 100])
def test_repeated_rows_leave_no_cluster_empty_at_any_budget(max_evals):
    rows = np.repeat(blobs(12, 2, 3), 20, axis=0)
    model = search(k=10, max_iter=None, max_evals=max_evals).fit(rows)
    assert model.n_evals_ <= max_evals
    assert len(set(model.labels_)) == 10


def test_identical_rows_cost_nothing():
    assert search(k=1).fit(np.full((50, 3), 7.0)).inertia_ == 0


def test_rows_at_distance_zero_are_too_few():
    with pytest.raises(hc.InputError, match="only 2 distinct rows"):
        search(metric="cosine").fit(np.array([[1.0, 0], [2, 0], [4, 0], [0, 1], [0, 2]]))


def test_too_many_medoids_for_a_sample_are_refused():
    with pytest.raises(hc.InputError, match="at most 3,072 medoids"):
        search(k=4000).fit(blobs(7000, 2, 3))


def test_large_clusters_end_where_no_swap_helps():
    rows = blobs(1500, 4, 6)
    model = search(k=4).fit(rows)
    assert hc.KMedoids(4, init=model.medoid_indices_).fit(rows).inertia_ == pytest.approx(
        model.inertia_, rel=1e-12
    )
