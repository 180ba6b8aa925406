import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics
from support import blobs
from test_metrics import COMPUTED, scipy_distances

import hpcclust as hc
from hpcclust.studies import silhouette, silhouette_exact


def clustered(sizes, width=3, spread=2.0, seed=0):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return random.normal(0, spread, (len(sizes), width))[labels] + random.normal(
        size=(len(labels), width)
    ), labels


def reference(rows, labels, metric="euclidean"):
    matrix = scipy_distances(rows, rows, metric)
    np.fill_diagonal(matrix, 0)
    return metrics.silhouette_samples(matrix, labels, metric="precomputed")


@pytest.mark.parametrize("metric", COMPUTED)
def test_silhouettes_match_scikit_learn(metric):
    rows, labels = clustered([300, 1, 2, 110], width=90)
    rows = (rows.round() + 0.5).astype(np.float32)
    expected = reference(rows, labels, metric)
    np.testing.assert_allclose(hc.silhouette_samples(rows, labels, metric=metric), expected, atol=1e-12)
    result = hc.silhouette(rows, labels, metric=metric)
    per_cluster = np.bincount(labels, expected) / np.bincount(labels)
    np.testing.assert_allclose(result.per_cluster, per_cluster, atol=1e-12)
    assert (result.value, result.cluster_average) == pytest.approx((expected.mean(), per_cluster.mean()))
    assert not result.estimated and result.error == 0 and result.sizes.tolist() == [300, 1, 2, 110]


@given(st.integers(0, 10**6), st.integers(4, 60), st.integers(2, 25))
def test_all_scores_on_rows_with_many_ties(seed, n_rows, k):
    random = np.random.default_rng(seed)
    rows = random.integers(0, 4, (n_rows, 2)).astype(float)
    labels = np.r_[-1, -1, 7, random.integers(0, k, n_rows - 3)]
    assert hc.silhouette_score(rows, labels) == pytest.approx(reference(rows, labels).mean(), abs=1e-12)
    assert hc.calinski_harabasz_score(rows, labels) == pytest.approx(
        metrics.calinski_harabasz_score(rows, labels)
    )
    rows += random.random(rows.shape)
    expected = metrics.davies_bouldin_score(rows, labels)
    assert hc.davies_bouldin_score(rows, labels) == pytest.approx(expected, rel=1e-5)


def test_many_chunks_and_clusters_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(silhouette_exact, "CHUNK_VALUES", 1)
    monkeypatch.setattr(silhouette_exact, "MIN_CHUNK_ROWS", 64)
    monkeypatch.setattr(silhouette_exact, "SUM_VALUES", 1)
    rows, labels = clustered([9] * 40)
    expected, matrix = reference(rows, labels), scipy_distances(rows, rows, "euclidean") + np.eye(len(rows))
    np.testing.assert_allclose(hc.silhouette_samples(rows, labels), expected, atol=1e-12)
    np.testing.assert_allclose(
        hc.silhouette_samples(matrix, labels, metric="precomputed"), expected, atol=1e-12
    )


@pytest.mark.parametrize("score", ["silhouette_score", "davies_bouldin_score", "calinski_harabasz_score"])
def test_names_ignored_rows_and_a_far_origin(score):
    rows, labels = clustered([50, 60, 70, 5])
    names = np.array(["b", "a", "c", "noise"], object)[labels]
    rows = (rows * 64).round() / 64
    expected = getattr(metrics, score)(rows[labels < 3], labels[labels < 3])
    assert getattr(hc, score)((rows + 65536).astype(np.float32), names, ignore="noise") == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("metric", "gap"), [("euclidean", 0), ("cosine", 0), ("euclidean", 1e7), ("euclidean", 1e36)]
)
def test_averages_of_many_rows_keep_their_digits(metric, gap):
    rows, labels = clustered([2500, 1590, 3, 3, 5], width=7)
    rows[labels >= 2, 0] += gap
    each = hc.silhouette_samples(rows, labels, metric=metric, ignore=4)
    result = hc.silhouette(rows, labels, metric=metric, ignore=4)
    assert result.value == pytest.approx(np.nanmean(each), abs=1e-8)
    np.testing.assert_allclose(result.per_cluster, [each[labels == c].mean() for c in range(4)], atol=2e-7)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_averages_of_wide_rows_keep_their_digits(metric):
    rows, labels = clustered([400, 200, 3], width=200)
    result, each = hc.silhouette(rows + 1000, labels, metric=metric), reference(rows + 1000, labels, metric)
    np.testing.assert_allclose(result.per_cluster, np.bincount(labels, each) / result.sizes, atol=2e-7)


@pytest.mark.parametrize("outlier", [0, -1e36])
def test_one_column_is_sorted_and_loses_no_digits(outlier):
    rows, labels = clustered([300, 200, 1, 100], width=1)
    rows = rows.round(1) + 1e9
    rows[labels.argmax()] += outlier
    np.testing.assert_allclose(hc.silhouette_samples(rows, labels), reference(rows, labels), atol=1e-12)


def test_estimates_keep_tiny_clusters_and_their_errors_are_honest():
    rows, labels = clustered([4000, 1500, 300, 3, 1])
    exact = hc.silhouette(rows, labels)
    results = [hc.silhouette(rows, labels, sample_size=500, random_state=seed) for seed in range(60)]
    assert all(result.estimated and result.n_rows_used < 600 for result in results)
    for value, error in (("value", "error"), ("cluster_average", "cluster_average_error")):
        misses = np.array([getattr(result, value) - getattr(exact, value) for result in results])
        stated = np.mean([getattr(result, error) for result in results])
        assert 0.7 < misses.std() / stated < 1.4 and abs(misses.mean()) < stated / 2
    np.testing.assert_allclose(
        np.mean([result.per_cluster for result in results], 0), exact.per_cluster, atol=0.02
    )
    assert hc.silhouette_score(rows, labels, 500, 7) == results[7].value
    assert hc.silhouette(rows, labels, sample_size=len(rows)).value == exact.value


def test_an_estimate_that_was_not_asked_for_is_announced(monkeypatch, caplog):
    rows, labels = clustered([1000, 1000])
    hc.silhouette_score(rows, labels)
    assert not caplog.records
    monkeypatch.setattr(silhouette, "EXACT_WORK", 1e7)
    hc.silhouette_score(rows, labels)
    assert "is an estimate" in caplog.text and "standard error" in caplog.text


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([4] * 6, {}, "at least 2 clusters, but the labels hold 1"),
        ([0, 0, 0, -1, -1, -1], {"ignore": -1}, "at least 2 clusters"),
        ([0, 1], {}, "shape .* 6 rows"),
        ([0, 1, 0, 1, 0, np.nan], {}, "NaN"),
        (["a", "b", None, "a", "b", "a"], {}, "missing"),
        ([0, 1] * 3, {"sample_size": 0}, "sample_size"),
        ([0, 1] * 3, {"metric": "precomputed"}, "square"),
        ([0, 1] * 3, {"metric": "taxicab"}, "taxicab"),
    ],
)
def test_bad_input(labels, options, message):
    with pytest.raises(hc.InputError, match=message):
        hc.silhouette_score(blobs(6, 2, 2), labels, **options)


def test_a_sparse_matrix_is_refused_by_name():
    with pytest.raises(hc.InputError, match="sparse"):
        hc.silhouette_score(sparse.csr_array(np.eye(4)), [0, 0, 1, 1])
