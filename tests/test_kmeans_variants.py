import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from support import blobs, squared_distances

import hpcclust as hc


def plain_iterations(rows, centers, n_iter, metric="sqeuclidean", n_trimmed=0, pins=None):
    """The centres, labels and objective after textbook iterations."""
    for step in range(n_iter + 1):
        table = cdist(rows, centers, metric)
        labels = table.argmin(axis=1) if pins is None else np.where(pins < 0, table.argmin(axis=1), pins)
        costs = table[np.arange(len(rows)), labels]
        labels[np.argsort(costs)[len(rows) - n_trimmed :]] = -1
        if step == n_iter:
            return centers, labels, costs[labels >= 0].sum()
        members = [rows[labels == cluster] for cluster in range(len(centers))]
        if metric == "cosine":
            centers = unit(np.array([unit(each).sum(axis=0) for each in members]))
        else:
            centers = np.array(
                [(np.median if metric == "cityblock" else np.mean)(each, 0) for each in members]
            )


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("trim", [0, 0.29])
@pytest.mark.parametrize(
    ("metric", "scipys"), [("euclidean", "sqeuclidean"), ("manhattan", "cityblock"), ("cosine", "cosine")]
)
def test_iterations_are_the_textbook_ones(metric, scipys, trim):
    rows = blobs(1100, 5, 4, spread=1.5)
    model = hc.KMeans(4, init=rows[:4], max_iter=4, tol=0, metric=metric, trim=trim).fit(rows)
    centers, labels, objective = plain_iterations(rows, rows[:4], 4, scipys, round(trim * len(rows)))
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.predict(rows), labels)
    assert (model.inertia_, -model.score(rows)) == pytest.approx((objective, objective))
    distances = cdist(rows, centers, "euclidean" if metric == "euclidean" else scipys)
    np.testing.assert_allclose(model.transform(rows), distances, atol=1e-12)


@settings(max_examples=40)
@given(
    arrays(float, (40, 2), elements=st.floats(-1e100, 1e100) | st.integers(-2, 2)),
    arrays(int, 40, elements=st.integers(0, 3)),
)
def test_weighted_medians_are_exact_for_any_values(rows, counts):
    rows[0], counts[0] = 1, 1
    model = hc.KMeans(1, metric="manhattan", init=rows[:1]).fit(rows, sample_weight=counts)
    np.testing.assert_array_equal(
        model.cluster_centers_[0], np.median(np.repeat(rows, counts, axis=0), axis=0)
    )


def test_cosine_ignores_lengths():
    rows = blobs(600, 4, 3)
    stretched = rows * 2.0 ** np.random.default_rng(0).integers(-200, 200, (len(rows), 1))
    first, second = (hc.KMeans(3, metric="cosine", random_state=0).fit(each) for each in (rows, stretched))
    np.testing.assert_array_equal(first.labels_, second.labels_)
    with pytest.raises(hc.InputError, match="row 600 .* all zeros"):
        hc.KMeans(3, metric="cosine").fit(np.vstack([rows, np.zeros(4)]))


@pytest.mark.parametrize(("n_rows", "scatter", "offset"), [(2000, 1e3, 0), (2000, 1, 1e4), (40_000, 1e6, 0)])
def test_trimming_recovers_the_centres_under_far_outliers(n_rows, scatter, offset):
    random = np.random.default_rng(0)
    centers = 12.0 * np.indices((3, 2)).reshape(2, -1).T
    rows = centers[np.arange(n_rows) % 6] + random.normal(size=(n_rows, 2))
    n_far = n_rows // 20
    rows[:n_far] = offset + scatter * unit(random.normal(size=(n_far, 2))) * random.uniform(1, 2, (n_far, 1))
    model = hc.KMeans(6, trim=0.05, random_state=0).fit(rows)
    assert squared_distances(centers, model.cluster_centers_).min(axis=1).max() < 0.2**2
    np.testing.assert_array_equal(np.flatnonzero(model.labels_ < 0), np.arange(n_far))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_an_empty_cluster_is_refilled(metric):
    rows = np.array([[0.0], [1], [2], [10], [11], [12], [500]])
    model = hc.KMeans(3, init=[[0], [1], [-1e4]], metric=metric, trim=0.15).fit(rows)
    assert sorted(set(model.labels_[:6])) == [0, 1, 2]
    assert model.labels_[6] == -1


@pytest.mark.parametrize("supervision", ["seeded", "constrained"])
def test_known_labels_seed_and_pin(supervision):
    rows = blobs(500, 3, 3, spread=1)
    known = np.full(len(rows), -1)
    known[:30] = np.arange(30) % 3
    seeds = np.array([rows[known == label].mean(axis=0) for label in range(3)])
    pins = known if supervision == "constrained" else None
    _, labels, objective = plain_iterations(rows, seeds, 5, pins=pins)
    model = hc.KMeans(3, supervision=supervision, max_iter=5, tol=0)
    np.testing.assert_array_equal(model.fit_predict(rows, known), labels)
    assert model.inertia_ == pytest.approx(objective)
    plain = hc.KMeans(3, random_state=0)
    np.testing.assert_array_equal(plain.fit_predict(rows, known), plain.fit_predict(rows))


def test_classes_without_a_known_row_are_found():
    truth = np.arange(400) % 4
    rows = 20.0 * truth[:, None] + np.random.default_rng(0).normal(size=(400, 2))
    known = np.where((np.arange(400) < 8) & (truth % 2 == 1), truth, np.nan)
    labels = hc.KMeans(4, supervision="seeded", random_state=0).fit(rows, known).labels_
    assert adjusted_rand_score(truth, labels) == 1
    np.testing.assert_array_equal(labels[truth % 2 == 1], truth[truth % 2 == 1])


def is_kept(labels, must, cannot):
    return all(labels[a] == labels[b] for a, b in must) and all(labels[a] != labels[b] for a, b in cannot)


@pytest.mark.parametrize(("n_clusters", "n_pairs"), [(2, 150), (3, 100), (3, 600), (5, 2000)])
def test_pairs_drawn_from_the_truth_are_kept_and_help(n_clusters, n_pairs):
    random = np.random.default_rng(0)
    truth = np.arange(200) % n_clusters
    rows = 1.5 * np.eye(n_clusters)[truth] + random.normal(size=(200, n_clusters))
    pairs = random.integers(200, size=(n_pairs, 2))
    same = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    must, cannot = pairs[same][:30], pairs[~same]
    model = hc.KMeans(n_clusters, must_link=must, cannot_link=cannot, n_init=2, random_state=0).fit(rows)
    assert is_kept(model.labels_, must, cannot)
    assert model.inertia_ == pytest.approx(((rows - model.cluster_centers_[model.labels_]) ** 2).sum())
    assert (np.diff(model.history_["objective"]) <= 1e-9).all()
    plain = hc.KMeans(n_clusters, random_state=0).fit(rows)
    assert adjusted_rand_score(truth, model.labels_) > adjusted_rand_score(truth, plain.labels_)


PAIRS = st.sampled_from(list(itertools.combinations(range(6), 2)))


@given(st.integers(1, 3), st.lists(PAIRS, max_size=2), st.lists(PAIRS, max_size=9), st.integers(0, 3))
def test_pairs_are_refused_only_if_nothing_satisfies_them(n_clusters, must, cannot, n_known):
    rows, known = blobs(6, 2, 2), np.where(np.arange(6) < n_known, np.arange(6) % n_clusters, -1)
    options = [range(n_clusters) if label < 0 else [label] for label in known]
    model = hc.KMeans(
        n_clusters, supervision="constrained", must_link=must, cannot_link=cannot, random_state=0
    )
    if any(is_kept(labels, must, cannot) for labels in itertools.product(*options)):
        assert is_kept(model.fit(rows, known).labels_, must, cannot)
        np.testing.assert_array_equal(model.labels_[:n_known], known[:n_known])
    else:
        with pytest.raises(hc.InputError, match="rows? \\d|no feasible assignment"):
            model.fit(rows, known)


WHEEL = [(i, (i + 1) % 5) for i in range(5)] + [(i, 5) for i in range(5)]


@pytest.mark.parametrize(
    ("n_clusters", "given", "message"),
    [
        (3, {"must_link": [(1, 7), (7, 4)], "cannot_link": [(4, 1)]}, "rows 4 and 1 cannot .* rows 4, 7, 1"),
        (
            3,
            {"must_link": [(8, 2), (2, 9)], "supervision": "constrained"},
            "rows 8 and 9 have different known",
        ),
        (2, {"cannot_link": [(0, 1), (1, 3), (3, 5), (5, 1)]}, "rows 1, 3, 5 .* odd"),
        (
            3,
            {"cannot_link": list(itertools.combinations([2, 3, 5, 7], 2))},
            "rows 2, 3, 5, 7 need at least 4",
        ),
        (3, {"cannot_link": WHEEL}, "no feasible assignment to 3 clusters was found"),
        (3, {"cannot_link": [(2, 2)]}, "row 2 with itself"),
        (3, {"must_link": [(0, 10)]}, "names row 10"),
        (3, {"must_link": [0, 1]}, "pairs of row numbers"),
        (1, {"supervision": "seeded"}, "row 9 has the known label 1"),
    ],
)
def test_refusals_name_their_cause(n_clusters, given, message):
    with pytest.raises(hc.InputError, match=message):
        hc.KMeans(n_clusters, **given).fit(blobs(10, 2, 2), [-1] * 8 + [0, 1])
