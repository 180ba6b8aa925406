import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.cluster.hierarchy import cophenet, fcluster, is_valid_linkage, linkage
from sklearn.datasets import load_iris, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from support import blobs, squared_distances

import hpcclust as hc
from hpcclust.hierarchy import agglomerative
from hpcclust.studies.dendrogram import dendrogram

LINKAGES = ["single", "complete", "average", "ward"]
SHAPES = {
    "flat": blobs(2500, 2, 5),
    "wide": blobs(2100, 17, 4, dtype=np.float32),
    "very wide": blobs(700, 130, 4),
    "widening gaps": np.cumsum(np.arange(1, 2200.0) ** 1.1)[:, None],
    "far from the origin": blobs(2100, 3, 3) + 1e9,
}


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_tree_is_scipys(shape, method):
    rows = SHAPES[shape]
    model, expected = hc.Agglomerative(6, linkage=method).fit(rows), linkage(rows, method)
    np.testing.assert_allclose(model.linkage_matrix_, expected, rtol=1e-9)
    assert adjusted_rand_score(fcluster(expected, 6, "maxclust"), model.labels_) == 1
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    assert model.exact_
    assert not model.notes_


@pytest.mark.parametrize("method", LINKAGES)
def test_ties_fall_as_in_scipy(method):
    for rows in load_iris().data, np.random.default_rng(0).integers(0, 4, (600, 3)):
        matrix, expected = hc.Agglomerative(linkage=method).fit(rows).linkage_matrix_, linkage(rows, method)
        np.testing.assert_allclose(cophenet(matrix), cophenet(expected), rtol=1e-12)


@settings(max_examples=40)
@given(arrays(float, st.tuples(st.integers(2, 90), st.integers(1, 3)), elements=st.integers(-3, 3)))
def test_every_ward_merge_is_a_cheapest_one_despite_ties(rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(agglomerative, "SMALL_WARD_ROWS", 0)
        matrix = hc.Agglomerative(1).fit(rows).linkage_matrix_
    assert is_valid_linkage(matrix)
    members = {leaf: [leaf] for leaf in range(len(rows))}
    for number, (one, other, height, _) in enumerate(matrix, len(rows)):
        centers = [rows[each].mean(axis=0) for each in members.values()]
        lightness = np.array([1 / len(each) for each in members.values()])
        heights = np.sqrt(2 * squared_distances(centers, centers) / np.add.outer(lightness, lightness))
        np.fill_diagonal(heights, np.inf)
        merged = heights[list(members).index(one), list(members).index(other)]
        assert (merged, heights.min()) == pytest.approx((height, height), abs=1e-9)
        members[number] = members.pop(one) + members.pop(other)


@pytest.mark.parametrize("method", ["single", "ward"])
def test_heaps_of_equal_rows_and_grids(method):
    heaps = np.repeat([[0.0, 0], [1, 0], [9, 0]], 20_000, axis=0)
    assert np.bincount(hc.Agglomerative(2, linkage=method).fit(heaps).labels_).tolist() == [40_000, 20_000]
    grid = np.indices((150, 150)).reshape(2, -1).T
    assert (hc.Agglomerative(linkage=method).fit(grid).linkage_matrix_[:5000, 2] == 1).all()


@pytest.mark.parametrize(
    ("method", "shape"),
    [*((method, (200, 3)) for method in LINKAGES), ("ward", (2800, 3)), ("ward", (200, 130))],
)
def test_weights_count_as_repeated_rows(method, shape):
    rows, counts = blobs(*shape, 4), np.arange(shape[0]) % 4
    model = hc.Agglomerative(4, linkage=method).fit(rows, sample_weight=counts)
    repeated = hc.Agglomerative(4, linkage=method).fit(np.repeat(rows, counts, axis=0))
    heights = model.linkage_matrix_[:, 2]
    np.testing.assert_allclose(heights, repeated.linkage_matrix_[-len(heights) :, 2], rtol=1e-9)
    np.testing.assert_allclose(model.cluster_centers_, repeated.cluster_centers_)
    np.testing.assert_array_equal(model.leaf_indices_, np.flatnonzero(counts))


def test_a_cut_by_distance_by_hand():
    rows = np.array([[10.0], [0], [1], [13], [3]])
    model = hc.Agglomerative(linkage="single", distance_threshold=3).fit(rows)
    assert (model.labels_.tolist(), model.n_clusters_) == ([0, 1, 1, 2, 1], 3)
    assert model.inertia_ == pytest.approx(14 / 3)
    assert hc.Agglomerative(distance_threshold=1).fit(rows[:1]).labels_.tolist() == [0]


@pytest.mark.parametrize("make", [make_moons, lambda **given: make_circles(factor=0.5, **given)])
def test_single_linkage_follows_shapes_also_for_new_rows(make):
    (rows, truth), (new, new_truth) = (make(n_samples=1500, noise=0.04, random_state=seed) for seed in (0, 1))
    model = hc.Agglomerative(2, linkage="single").fit(rows)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert adjusted_rand_score(new_truth, model.predict(new)) == 1
    np.testing.assert_array_equal(
        model.predict(new), model.labels_[squared_distances(new, rows).argmin(axis=1)]
    )


@pytest.mark.parametrize("method", ["complete", "average"])
def test_large_data_is_summarised_and_says_so(method):
    truth = np.repeat([0, 1, 2], [30_000, 9_990, 10])
    rows = 30.0 * truth[:, None] + np.random.default_rng(0).normal(size=(len(truth), 3))
    model = hc.Agglomerative(3, linkage=method, summary_size=500, random_state=0).fit(rows)
    assert "summary" in model.notes_[0]
    assert not model.exact_
    np.testing.assert_array_equal(model.labels_, truth)


def test_refusals():
    rows = blobs(50, 2, 2)
    with pytest.raises(hc.InputError, match="not both"):
        hc.Agglomerative(3, distance_threshold=1).fit(rows)
    with pytest.raises(hc.InputError, match="only 3 distinct"):
        hc.Agglomerative(5).fit(np.repeat(rows[:3], 100, axis=0))
    with pytest.raises(hc.InputError, match="2,000,000 rows needs about"):
        hc.Agglomerative(linkage="average", max_exact_rows=10**7).fit(np.arange(2e6)[:, None])


def test_the_dendrogram_draws_the_last_merges():
    model = hc.Agglomerative(3).fit(blobs(300, 2, 3))
    axes = dendrogram(model, branches=12).axes[0]
    tops = sorted(line[1, 1] for line in axes.collections[0].get_segments())
    np.testing.assert_array_equal(tops[::2], model.linkage_matrix_[-11:, 2])
    assert tops[-5] < axes.lines[0].get_ydata()[0] < tops[-4]
    assert sum(int(name.get_text().strip("()")) for name in axes.get_xticklabels()) == 300
