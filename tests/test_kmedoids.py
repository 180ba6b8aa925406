import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator
from stops import assert_same_fit, count_polls, resumed_fit, stop_fit
from support import assert_same_bits, blobs, write_hdf5
from test_metrics import COMPUTED, scipy_distances

import hpcclust as hc
from hpcclust.cli.main import main
from hpcclust.data.dataset import Dataset
from hpcclust.engine.metrics import Points
from hpcclust.partition import replicated_swaps
from hpcclust.partition.gains import Assignment


def cost(matrix, medoids, weights=1.0):
    return (matrix[:, list(medoids)].min(axis=1) * weights).sum()


def swapped_costs(matrix, medoids, weights=None):
    """[candidate, slot]: the objective after each swap, by a plain recount."""
    weights = np.ones(len(matrix)) if weights is None else weights
    others = [matrix[:, np.delete(medoids, slot)].min(axis=1, initial=np.inf) for slot in range(len(medoids))]
    return np.stack(
        [(np.minimum(matrix, rest[:, None]) * weights[:, None]).sum(axis=0) for rest in others], 1
    )


def assert_swap_optimum(model, matrix, weights=None):
    weights = np.ones(len(matrix)) if weights is None else weights
    medoids = model.medoid_indices_
    assert model.is_swap_optimum_ and len(set(medoids)) == model.n_clusters and weights[medoids].all()
    assert model.inertia_ == pytest.approx(cost(matrix, medoids, weights), rel=1e-12, abs=1e-14)
    assert swapped_costs(matrix, medoids, weights)[weights > 0].min() >= model.inertia_ * (1 - 1e-11) - 1e-14
    served = matrix[np.arange(len(matrix)), medoids[model.labels_]]
    np.testing.assert_allclose(served, matrix[:, medoids].min(axis=1), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("metric", COMPUTED)
@pytest.mark.parametrize("width", [2, 21])
def test_gains_match_a_recount(metric, width):
    rows = blobs(700, width, 9, spread=6).round(metric != "hamming") + 0.01
    weights = np.random.default_rng(0).integers(0, 4, len(rows)).astype(float)
    data, medoids = Dataset.private(rows, weights), np.arange(0, 77, 7)
    assignment = Assignment(data, Points.of(data, metric, medoids))
    gains = assignment.gains(Points.of(data, metric, np.arange(3, 700)))
    expected = swapped_costs(scipy_distances(rows, rows, metric), medoids, weights)[3:]
    np.testing.assert_allclose(
        assignment.objective + np.array([gains.swapping(row) for row in range(697)]), expected, rtol=1e-11
    )
    bounds = assignment.bounds(Points.of(data, metric, np.arange(3, 700)))
    assert (bounds.best <= gains.best + 1e-9).all()
    np.testing.assert_allclose(bounds.best, gains.best, atol=1e-3 * assignment.objective)


def test_an_updated_assignment_equals_a_new_one():
    data, medoids = Dataset.private(blobs(900, 2, 3).round()), np.arange(40)  # with many ties
    former = Assignment(data, Points.of(data, "manhattan", medoids.copy()))
    medoids[[3, 30]] = 500, 600
    updated, new = (
        Assignment(data, Points.of(data, "manhattan", medoids), given) for given in (former, None)
    )
    np.testing.assert_equal(data.map(updated.nearest), data.map(new.nearest))


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "precomputed"])
@pytest.mark.parametrize("n_rows_per_medoid", [2, 9])
def test_many_small_clusters_reach_a_swap_optimum(metric, n_rows_per_medoid, monkeypatch):
    monkeypatch.setattr(replicated_swaps, "FEW_ROWS", 0)
    rows, weights = np.exp(blobs(450, 3, 4)), np.arange(450) % 7
    matrix = scipy_distances(rows, rows, metric.replace("precomputed", "euclidean"))
    model = hc.KMedoids(450 // n_rows_per_medoid, metric=metric, init="random", random_state=0)
    model.fit(matrix if metric == "precomputed" else rows, sample_weight=weights)
    assert_swap_optimum(model, matrix, weights)
    assert (np.diff(model.history_["objective"]) <= 0).all()


def test_lists_without_a_radius_hold_only_real_rows(monkeypatch):
    monkeypatch.setattr(replicated_swaps, "FEW_ROWS", 0)
    rows = blobs(61, 9, 2).round()
    model = hc.KMedoids(2, metric="hamming", init="random", random_state=0).fit(rows)
    assert_swap_optimum(model, scipy_distances(rows, rows, "hamming"))


def test_sweeps_take_over_when_lists_grow_too_long(monkeypatch):
    monkeypatch.setattr(replicated_swaps, "FEW_ROWS", 0)
    monkeypatch.setattr(replicated_swaps, "MAX_PAIRS", 25_000)
    rows = np.r_[blobs(400, 2, 1), 1000 * blobs(100, 2, 1, seed=1)]  # few medoids for many rows
    assert replicated_swaps.suits_lists(Dataset.private(rows), "euclidean", 60)
    assert_swap_optimum(hc.KMedoids(60, random_state=0).fit(rows), scipy_distances(rows, rows, "euclidean"))


@pytest.mark.parametrize(
    ("metric", "init", "k"), [("euclidean", "auto", 4), ("cosine", "random", 4), ("sqeuclidean", "auto", 40)]
)
def test_wide_rows_reach_an_exact_swap_optimum(metric, init, k):
    rows = blobs(600, 130, 5, spread=0.3, dtype=np.float32)
    model = hc.KMedoids(k, metric=metric, init=init, random_state=0).fit(rows)
    assert_swap_optimum(model, scipy_distances(rows, rows, metric))


@pytest.mark.parametrize("metric", COMPUTED)
@pytest.mark.parametrize("n_replicated", [0, 1 << 22])
def test_no_single_swap_improves_the_result(metric, n_replicated, monkeypatch):
    monkeypatch.setattr(replicated_swaps, "MAX_VALUES", n_replicated)
    rows = blobs(400, 5, 6, spread=1.5, dtype=np.float32).round(metric != "hamming") + np.float32(0.01)
    model = hc.KMedoids(7, metric=metric, random_state=0).fit(rows)
    matrix = scipy_distances(rows, rows, metric)
    assert_swap_optimum(model, matrix)
    np.testing.assert_array_equal(model.cluster_centers_, rows[model.medoid_indices_], strict=True)
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    np.testing.assert_allclose(model.transform(rows), matrix[:, model.medoid_indices_], rtol=1e-6, atol=1e-15)
    assert model.score(rows) == -model.inertia_


@pytest.mark.parametrize("init", ["auto", "random"])
def test_a_swap_optimum_over_several_batches(init):
    rows = blobs(4300, 3, 4, spread=1)
    model = hc.KMedoids(5, init=init, random_state=1).fit(rows)
    assert_swap_optimum(model, scipy_distances(rows, rows, "euclidean"))
    assert (np.diff(model.history_["objective"]) <= 0).all()


@given(st.integers(0, 10**6), st.integers(4, 9), st.integers(1, 3), st.sampled_from(["fasterpam", "pam"]))
def test_tiny_matrices_against_exhaustive_search(seed, n_rows, k, algorithm):
    random = np.random.default_rng(seed)
    matrix = random.integers(1, 9, (n_rows, n_rows)) * (1 - np.eye(n_rows))  # not symmetric, many ties
    weights = np.r_[random.random(3) + 0.1, random.integers(0, 3, n_rows - 3)]
    settings = {"metric": "precomputed", "algorithm": algorithm}
    model = hc.KMedoids(k, random_state=seed, **settings).fit(matrix, sample_weight=weights)
    assert_swap_optimum(model, matrix, weights)
    best = min(
        cost(matrix, medoids, weights) for medoids in itertools.combinations(np.flatnonzero(weights), k)
    )
    assert model.inertia_ >= best * (1 - 1e-12)
    if k == 1:
        assert model.inertia_ == pytest.approx(best)


@pytest.mark.parametrize("seed", range(6))
def test_restarts_reach_the_exhaustive_optimum(seed):
    rows = np.random.default_rng(seed).random((13, 2))
    matrix = scipy_distances(rows, rows, "manhattan")
    model = hc.KMedoids(3, metric="manhattan", n_init=10, random_state=0).fit(rows)
    assert model.inertia_ == pytest.approx(min(cost(matrix, c) for c in itertools.combinations(range(13), 3)))


def test_pam_takes_the_textbook_steps():
    rows = np.random.default_rng(3).random((150, 3))
    matrix = scipy_distances(rows, rows, "euclidean")
    medoids = []
    for _ in range(6):
        medoids.append(min(range(150), key=lambda row: cost(matrix, [*medoids, row])))
    costs = []
    while (after := swapped_costs(matrix, medoids)).min() < cost(matrix, medoids) - 1e-9:
        row, slot = np.unravel_index(after.argmin(), after.shape)
        medoids[slot] = row
        costs.append(after.min())
    model = hc.KMedoids(6, algorithm="pam").fit(rows)
    assert len(costs) > 1 and model.medoid_indices_.tolist() == medoids
    np.testing.assert_allclose(model.history_["objective"][:-1], costs)


def test_a_large_matrix_starts_from_a_submatrix():
    rows, weights = blobs(1600, 2, 6), np.arange(1600) % 3
    matrix = scipy_distances(rows, rows, "euclidean")
    model = hc.KMedoids(4, metric="precomputed", random_state=0).fit(matrix, sample_weight=weights)
    assert_swap_optimum(model, matrix, weights)


def test_precomputed_predicts_from_distances_to_the_fitted_rows(tmp_path):
    rows, new = np.split(blobs(330, 3, 4), [300])
    matrix = scipy_distances(rows, rows, "chebyshev").astype(np.float32)
    model = hc.KMedoids(4, metric="precomputed", random_state=0).fit(matrix)
    assert_swap_optimum(model, matrix.astype(float))
    model.save(tmp_path / "model.h5")
    distances = scipy_distances(new, rows, "chebyshev")
    expected = distances[:, model.medoid_indices_].argmin(axis=1)
    np.testing.assert_array_equal(hc.load_model(tmp_path / "model.h5").predict(distances), expected)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize("outlier", [1e4, 1e36])
@pytest.mark.parametrize(("limit", "value"), [("FEW_ROWS", 300), ("FEW_ROWS", 0), ("MAX_VALUES", 0)])
def test_an_outlier_and_a_far_origin_do_not_blur_the_other_rows(metric, outlier, limit, value, monkeypatch):
    monkeypatch.setattr(replicated_swaps, limit, value)  # all pairs, lists, sweeps
    rows = blobs(300, 12, 3, dtype=np.float32) + np.float32(4096)
    rows[17] = outlier
    model = hc.KMedoids(5, metric=metric, init="random", random_state=0).fit(rows)
    assert 17 in model.medoid_indices_
    assert_swap_optimum(model, scipy_distances(rows, rows, metric))


def test_sampled_candidates_come_close_and_say_so():
    random = np.random.default_rng(0)
    rows = random.normal(size=(6003, 4)) + np.repeat([0, 30, 60, 5000], [2000, 2000, 2000, 3])[:, None]
    exact = hc.KMedoids(4, random_state=0).fit(rows)
    model = hc.KMedoids(4, max_exact_rows=1000, random_state=0).fit(rows)
    assert sorted(model.medoid_indices_ // 2000) == [0, 1, 2, 3]
    assert model.inertia_ == pytest.approx(
        scipy_distances(rows, model.cluster_centers_, "euclidean").min(1).sum()
    )
    assert model.inertia_ <= exact.inertia_ * 1.001
    assert model.converged_ and not model.is_swap_optimum_ and "sampled" in model.notes_[0]
    assert exact.is_swap_optimum_ and not exact.notes_


@pytest.mark.parametrize("n_rows", [3, 8, 40])
def test_sampling_copes_with_few_rows(n_rows):
    rows = blobs(n_rows, 2, 2)
    model = hc.KMedoids(2, max_exact_rows=1, random_state=0).fit(rows)
    assert model.inertia_ == pytest.approx(
        cost(scipy_distances(rows, rows, "euclidean"), model.medoid_indices_)
    )


@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"time_limit": 1e-9}])
def test_a_fit_cut_short_claims_no_optimum(limit):
    rows = blobs(1600, 2, 9)
    model = hc.KMedoids(9, init=np.arange(9), **limit).fit(rows)
    assert not model.converged_ and not model.is_swap_optimum_
    assert model.inertia_ == pytest.approx(
        cost(scipy_distances(rows, rows, "euclidean"), model.medoid_indices_)
    )


@pytest.mark.parametrize("shape", [(4000, 8), (600, 100)])
def test_streaming_changes_no_bit(tmp_path, shape):
    rows = blobs(*shape, 5, dtype=np.float32)
    reference = hc.KMedoids(5, max_exact_rows=1000, random_state=0).fit(rows)
    hc.set_memory_limit("1M")
    data = hc.load(write_hdf5(tmp_path / "in.h5", points=rows))
    model = hc.KMedoids(5, max_exact_rows=1000, random_state=0).fit(data)
    score = hc.silhouette_score(data, model.labels_)
    assert data.is_streamed and score == hc.silhouette_score(rows, model.labels_)
    assert_same_bits(model, reference, data)


@pytest.mark.parametrize(
    ("shape", "k"), [((1600, 3), 100), ((3100, 7), 5), ((300, 100), 5)], ids=["lists", "sweeps", "wide"]
)
def test_every_kind_of_step_resumes_to_the_same_bits(tmp_path, shape, k):
    rows, reference = blobs(*shape, 7, spread=1), hc.KMedoids(k, random_state=0)
    polls = count_polls(lambda: reference.fit(rows))
    for poll in (polls // 2, polls * 3 // 4):
        stop_fit(clone(reference), rows, tmp_path / f"{poll}.h5", poll)
        assert_same_fit(resumed_fit(clone(reference), rows, tmp_path / f"{poll}.h5"), reference)


def test_as_many_clusters_as_distinct_rows():
    rows = np.repeat(np.eye(4), [5000, 1, 1, 300], axis=0)
    model = hc.KMedoids(4, init="random", random_state=0).fit(rows)
    assert model.inertia_ == 0 and sorted(np.bincount(model.labels_)) == [1, 1, 300, 5000]


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"metric": "precomputed"}, np.ones((4, 3)), "must be square.* 4 rows and 3 columns"),
        ({"metric": "precomputed"}, [[0, 1], [-2, 0]], "row 1, column 0 .* -2, .* negative"),
        ({"metric": "precomputed"}, [[0, np.nan], [1, 0]], "row 0, column 1 .* NaN"),
        ({"metric": "cosine"}, [[1, 2], [0, 0], [3, 1]], "row 1 .* all zeros"),
        ({"metric": "cosine"}, [[1, 2], [2, 4], [4, 8]], "only 1 distinct rows under the metric cosine"),
        ({"metric": "taxicab"}, np.eye(3), "metric"),
        ({}, np.ones((5, 2)), "2 clusters .* only 1 distinct"),
        ({"init": [0, 0]}, np.eye(3), "different row numbers from 0 to 2"),
        ({"init": np.eye(2)}, np.eye(2), "2 row numbers"),
        ({"algorithm": "pam", "max_exact_rows": 2}, np.eye(3), "3 rows are past max_exact_rows=2"),
    ],
)
def test_bad_input(settings, rows, message):
    with pytest.raises(hc.InputError, match=message):
        hc.KMedoids(2, **settings).fit(np.array(rows, float))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_conventions():
    failed = [r for r in check_estimator(hc.KMedoids(2), on_fail=None) if r["status"] == "failed"]
    assert {r["check_name"] for r in failed} <= {"check_sample_weight_equivalence_on_dense_data"}, failed


def test_command_line(tmp_path, capsys):
    rows = blobs(200, 3, 3)
    path, result = write_hdf5(tmp_path / "in.h5", points=rows), tmp_path / "out.h5"
    options = f"-k 3 --method kmedoids --metric manhattan --seed 2 --json -o {result}"
    assert main(["fit", str(path), *options.split()]) == 0
    model = hc.KMedoids(3, metric="manhattan", random_state=2).fit(rows)
    assert json.loads(capsys.readouterr().out)["objective"] == model.inertia_
    np.testing.assert_array_equal(hc.load_model(result).medoid_indices_, model.medoid_indices_)


def test_build_takes_no_row_twice_when_nothing_is_gained():
    costs = np.add.outer(np.arange(9.0), np.arange(9.0))
    model = hc.KMedoids(3, metric="precomputed", algorithm="pam").fit(costs)
    assert model.medoid_indices_.tolist() == [0, 1, 2]
