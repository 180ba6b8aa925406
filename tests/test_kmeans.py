import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator
from support import assert_nearest, blobs, squared_distances

import hpcclust as hc
from hpcclust.engine.merging import merged
from hpcclust.engine.plus_plus import plus_plus
from hpcclust.engine.summary import summarize
from hpcclust.parallel.sums import ExactSums
from hpcclust.parallel.team import Team, split_rows


def column(*values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_conventions():
    failed = {
        check["check_name"]
        for check in check_estimator(hc.KMeans(2), on_fail=None)
        if check["status"] == "failed"
    }
    assert failed <= {"check_sample_weight_equivalence_on_dense_data"}


def test_agrees_with_scikit_learn_from_the_same_start():
    rows = blobs(3000, 5, 8, spread=1)
    ours, theirs = (kind(8, init=rows[:8], n_init=1, tol=0).fit(rows) for kind in (hc.KMeans, cluster.KMeans))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.transform(rows), theirs.transform(rows), rtol=1e-9)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, True)
    assert ours.score(rows) == pytest.approx(theirs.score(rows))


def test_history_falls_to_the_objective():
    model = hc.KMeans(8, init="random", n_init=1, tol=0, random_state=0).fit(blobs(2000, 2, 8))
    objectives = model.history_["objective"]
    assert len(objectives) == model.n_iter_
    assert (np.diff(objectives) <= 0).all()
    assert objectives[-1] == pytest.approx(model.inertia_)


def test_close_rows_far_from_the_origin():
    model = hc.KMeans(2, random_state=0).fit(column(4096, 4096.5, 8192, 8192.5, dtype=np.float32))
    assert model.inertia_ == 0.25
    assert model.cluster_centers_.dtype == np.float32


def test_twenty_million_float32_terms():
    model = hc.KMeans(1, init=[[0]]).fit(np.tile(column(0, 2, dtype=np.float32), (10_000_000, 1)))
    assert (model.cluster_centers_.item(), model.inertia_) == (1, 2e7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_extreme_outlier_does_not_erase_the_other_rows(dtype):
    rows = blobs(3000, 2, 3, spread=30, dtype=dtype)
    plain = hc.KMeans(3, random_state=0).fit(rows)
    model = hc.KMeans(4, random_state=0).fit(np.vstack([rows, np.full((1, 2), 1e36, dtype)]))
    assert model.inertia_ == pytest.approx(plain.inertia_, rel=1e-12)
    assert model.history_["objective"][-1] == pytest.approx(plain.inertia_)


@pytest.mark.parametrize("cap", range(1, 6))
def test_labels_and_cost_belong_to_the_returned_centres(cap):
    rows = column(0, 1, 2, 10, 11, 12)
    model = hc.KMeans(3, init=column(0, 1, 1000), max_iter=cap).fit(rows)
    np.testing.assert_array_equal(model.labels_, model.predict(rows))
    assert model.inertia_ == pytest.approx(squared_distances(rows, model.cluster_centers_).min(axis=1).sum())
    assert cap < 3 or len(set(model.labels_)) == 3


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("value", [7, 0.1, 0, -1e-7 / 3])
def test_a_constant_column_keeps_its_value(value, weighted):
    rows = np.hstack([blobs(777, 1, 3), np.full((777, 1), value)])
    weights = np.random.default_rng(0).random(777) if weighted else None
    assert (
        hc.KMeans(3, random_state=0).fit(rows, sample_weight=weights).cluster_centers_[:, 1] == value
    ).all()
    assert hc.KMeans(1).fit(rows[:, 1:], sample_weight=weights).inertia_ == 0


def test_weights_count_like_repeats():
    rows, counts = blobs(300, 3, 4), np.random.default_rng(1).integers(4, size=300)
    weighted = hc.KMeans(4, init=rows[:4]).fit(rows, sample_weight=counts)
    repeated = hc.KMeans(4, init=rows[:4]).fit(np.repeat(rows, counts, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, rtol=1e-15)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_, rel=1e-14)


@pytest.mark.parametrize("init", ["k-means++", "random", column(0, 1, 500)])
def test_rows_of_no_weight_attract_no_centre(init):
    rows, weights = column(0, 1, 2, 500, 1000), [1, 1, 1, 0, 0]
    model = hc.KMeans(3, init=init, random_state=0).fit(rows, sample_weight=weights)
    assert sorted(model.cluster_centers_.ravel()) == [0, 1, 2]


@pytest.mark.parametrize("factor", [2.0**-60, 2.0**60])
def test_units_do_not_matter(factor):
    rows = blobs(30_000, 3, 7, spread=1)
    model, scaled = (hc.KMeans(7, random_state=0).fit(table) for table in (rows, rows * factor))
    np.testing.assert_array_equal(scaled.cluster_centers_, model.cluster_centers_ * factor)
    assert scaled.n_iter_ == model.n_iter_


def test_empty_clusters_are_not_refilled_with_copies_of_one_row():
    rows = np.repeat(np.random.default_rng(0).normal(size=(60, 2)), 70, axis=0)
    model = hc.KMeans(60, init=np.zeros((60, 2)), max_iter=10).fit(rows)
    assert model.converged_ and len(set(model.labels_)) == 60


def test_as_many_clusters_as_distinct_rows():
    rows = np.vstack([np.zeros((50_000, 2)), blobs(39, 2, 3)])
    for init in ("k-means++", "random"):
        assert hc.KMeans(40, init=init, n_init=1, random_state=0).fit(rows).inertia_ == 0


@pytest.mark.parametrize("outlier", [0, 1e30])
def test_a_few_far_rows_get_their_own_cluster(outlier):
    rows = blobs(1_000_000, 2, 5, spread=20, dtype=np.float32)
    rows[500_000:500_020] += 3000
    rows[7] += outlier
    labels = hc.KMeans(6 + bool(outlier), random_state=0).fit(rows).labels_
    np.testing.assert_array_equal(np.flatnonzero(labels == labels[500_000]), np.arange(500_000, 500_020))


def test_default_seeding_beats_k_means_plus_plus():
    rows = blobs(6000, 2, 40, spread=30)
    ours, theirs = (
        [kind(40, random_state=seed).fit(rows).inertia_ for seed in range(5)]
        for kind in (hc.KMeans, cluster.KMeans)
    )
    assert np.mean(ours) < np.mean(theirs)


@pytest.mark.parametrize(("width", "k"), [(600, 12), (200, 150), (20, 1100), (140, 1100)])
def test_seeding_of_many_columns_or_centres_finds_every_blob(width, k):
    edge = 2 if width > 100 else 5  # far enough apart for each row to be nearest its own blob
    rows, classes = make_blobs(20 * k, width, centers=k, center_box=(-edge, edge), random_state=0)
    assert adjusted_rand_score(classes, hc.KMeans(k, random_state=0).fit(rows).labels_) > 0.98


@pytest.mark.parametrize(("width", "k"), [(30, 1200), (200, 300)])
def test_a_heavy_cluster_of_fill_values_leaves_the_others_apart(width, k):
    rows, classes = make_blobs(10 * k, width, centers=k, random_state=0)
    model = hc.KMeans(k + 1, random_state=0).fit(np.vstack([rows, np.full((200, width), 9.97e36)]))
    assert adjusted_rand_score(classes, model.labels_[: len(rows)]) > 0.98


def test_transform_follows_the_metric():
    rows = blobs(100, 3, 4)
    plain, squared = (hc.KMeans(4, metric=name, random_state=0) for name in ("euclidean", "sqeuclidean"))
    np.testing.assert_allclose(squared.fit_transform(rows), plain.fit_transform(rows) ** 2)


def test_thousands_of_seeds_among_repeated_rows_are_distinct():
    rows = np.tile(blobs(1500, 3, 4), (3, 1))
    seeds = plus_plus(rows, np.ones(len(rows)), 2000, seed=0)
    assert sorted(seeds % 1500) == list(range(1500))


@pytest.mark.parametrize(("n_rows", "count"), [(61, 1), (61, 7), (61, 30), (2100, 900)])
def test_merges_are_wards(n_rows, count):
    rows = blobs(n_rows, 3, 4)
    classes = cluster.AgglomerativeClustering(count).fit(rows).labels_
    expected = np.array([rows[classes == label].mean(axis=0) for label in range(count)])
    found = merged(rows, np.ones(n_rows), count)
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0))


def test_more_runs_are_never_worse():
    rows = blobs(500, 2, 12)
    objectives = [
        hc.KMeans(12, init="random", n_init=runs, random_state=0).fit(rows).inertia_ for runs in (1, 3, 12)
    ]
    assert objectives == sorted(objectives, reverse=True)
    assert objectives[-1] < objectives[0]


def test_a_summary_estimates_sums_over_all_rows():
    rows = np.random.default_rng(0).lognormal(0, 2, (200_000, 2))
    summary = summarize(hc.Dataset.private(rows), 5000, seed=0)
    assert 3500 < len(summary.rows) < 5500
    np.testing.assert_array_equal(summary.rows, rows[summary.indices])
    assert summary.weights.sum() == pytest.approx(len(rows), rel=0.15)
    np.testing.assert_allclose(summary.weights @ summary.rows**2, (rows**2).sum(axis=0), rtol=0.05)


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, np.ndarray.tolist, lambda rows: rows.astype(">f8"), np.int16]
)
def test_layouts_and_types_give_one_result(convert):
    rows = np.round(blobs(400, 3, 3) * 10)
    model = hc.KMeans(3, random_state=0).fit(convert(rows))
    assert model.inertia_ == hc.KMeans(3, random_state=0).fit(rows).inertia_
    assert_nearest(rows, model.cluster_centers_, pickle.loads(pickle.dumps(model)).predict(convert(rows)))


@pytest.mark.parametrize(
    ("rows", "settings", "weights", "message"),
    [
        ([[0, 1], [2, np.nan]], {}, None, "row 1, column 1 .* NaN"),
        ([[0, 1], [-np.inf, 3]], {}, None, "row 1, column 0 .* infinity"),
        (np.ma.masked_equal([[0, 1], [-9, 3]], -9), {}, None, r"\(1, 0\) is masked"),
        ([[0, 1], [1e200, 3]], {}, None, "largest magnitude"),
        (np.tile(np.eye(3), (100, 1)), {"n_clusters": 5}, None, "5 clusters .* only 3 distinct"),
        ([[0.0], [-0.0]], {}, None, "only 1 distinct"),
        (np.eye(3), {"n_clusters": 0}, None, "n_clusters"),
        (np.eye(3), {"init": np.eye(3)}, None, "init has shape"),
        (np.eye(3), {}, [1, -1, 1], "weight of row 1"),
        (np.eye(3), {}, [0, 0, 0], "weights are zero"),
        (np.eye(3), {}, [1, 0, 0], "1 distinct rows of positive weight"),
    ],
)
def test_bad_input_names_its_cause(rows, settings, weights, message):
    with pytest.raises(hc.InputError, match=message):
        hc.KMeans(**{"n_clusters": 2, **settings}).fit(rows, sample_weight=weights)


@given(st.integers(0, 10_000), st.sampled_from([0, 1, 8, 300]))
def test_exact_sums(seed, decades):
    random = np.random.default_rng(seed)
    values = random.normal(size=1500) * 10.0 ** random.uniform(-decades, decades, 1500)
    total = ExactSums()
    total.add(values)
    total.add(-random.permutation(values[3:]))
    assert total.over(Team())[0] == pytest.approx(math.fsum(values[:3]), rel=1e-15, abs=0)


def test_three_billion_rows_are_shared_out_whole():
    shares = [split_rows(3_000_000_001, 7, rank) for rank in range(7)]
    assert [share.start for share in shares] + [3_000_000_001] == [0] + [share.stop for share in shares]
    assert max(map(len, shares)) - min(map(len, shares)) == 1
