"""The five methods that find k themselves."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator
from support import blobs, squared_distances, write_hdf5

import hpcclust as hc
from hpcclust.ants.lumer_faieta import piles
from hpcclust.cli.main import main
from hpcclust.registry import method_name
from hpcclust.studies.ant_plots import plot_grid, plot_tree

each_method = pytest.mark.parametrize(
    "method", [hc.LumerFaieta, hc.AntClass, hc.AntTree, hc.AntClust, hc.AntForaging]
)


def separate_blobs(n_rows, n_columns, n_blobs, seed=0):
    """Unit Gaussians about the points of a lattice of step 9 in the first two columns."""
    random = np.random.default_rng(seed)
    truth = random.integers(n_blobs, size=n_rows)
    rows = random.normal(size=(n_rows, n_columns))
    rows[:, :2] += 9 * np.column_stack(np.divmod(truth, 3))
    return rows, truth


def assert_found(model, truth):
    assert model.n_clusters_ == len(set(truth))
    assert adjusted_rand_score(truth, model.labels_) > 0.95


@each_method
@pytest.mark.parametrize(("n_columns", "n_blobs"), [(2, 8), (10, 3)])
def test_defaults_find_the_blobs(method, n_columns, n_blobs):
    rows, truth = separate_blobs(500, n_columns, n_blobs)
    model = method(random_state=0).fit(rows)
    assert_found(model, truth)
    assert not model.used_summary_ and not model.notes_


@each_method
def test_the_ants_do_the_work(method):
    rows, truth = separate_blobs(500, 3, 5)
    alone = method(n_colonies=1, random_state=0).fit(rows)
    assert_found(alone, truth)
    assert adjusted_rand_score(truth, alone.item_labels_) > 0.9  # as the ants left them
    assert adjusted_rand_score(truth, method(max_iter=0, random_state=0).fit(rows).labels_) < 0.05


@each_method
def test_a_summary_gives_results_for_all_rows(method, tmp_path):
    rows, truth = separate_blobs(20_000, 3, 4)
    weights = np.random.default_rng(0).uniform(0, 2, len(rows))
    model = method(n_colonies=4, summary_size=400, random_state=0).fit(rows, sample_weight=weights)
    assert_found(model, truth)
    assert model.used_summary_ and "summary" in model.notes_[0]
    members = [model.labels_ == cluster for cluster in range(4)]
    means = np.array([np.average(rows[member], axis=0, weights=weights[member]) for member in members])
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-10)
    assert model.inertia_ == pytest.approx(weights @ ((rows - means[model.labels_]) ** 2).sum(axis=1))
    model.save(tmp_path / "result.h5")
    np.testing.assert_array_equal(hc.load_model(tmp_path / "result.h5").predict(rows), model.labels_)


@each_method
def test_scikit_learn_conventions(method):
    reason = "repeating a row changes what the ants meet"
    check_estimator(
        method(n_colonies=1),
        expected_failed_checks={"check_sample_weight_equivalence_on_dense_data": reason},
        on_skip=None,
    )


@each_method
@settings(max_examples=15)
@given(
    rows=arrays(
        float,
        st.tuples(st.integers(1, 30), st.integers(1, 3)),
        elements=st.sampled_from([0, 1, 2, 7, -1e-200, 1e-9, 1e36, -1e110]),
    )
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_small_table_gets_a_consistent_answer(method, rows):
    rows[0, 0] = 1
    model = method(n_colonies=2, random_state=0).fit(rows)
    assert sorted(set(model.labels_)) == list(range(model.n_clusters_))
    assert np.isfinite(model.history_["score"]).all()
    np.testing.assert_array_equal(model.predict(rows), model.labels_)


@each_method
def test_repeated_rows(method):
    truth = np.repeat([0, 1, 2], 50)
    model = method(n_colonies=3, random_state=0).fit(np.array([[0.0, 7], [1, 7], [5, 7]])[truth])
    assert_found(model, truth)
    assert model.inertia_ == 0
    same = method(n_colonies=1).fit(np.full((20, 2), 7.0))
    assert same.cluster_centers_.tolist() == [[7, 7]] and "one cluster" in same.notes_[0]


def test_columns_in_different_units():
    rows, truth = separate_blobs(600, 4, 6)
    rows = rows * [1e-3, 1, 1e4, 30] + 1e5
    assert_found(hc.AntTree(random_state=0).fit(rows), truth)
    assert adjusted_rand_score(truth, hc.AntTree(adapt_units=False, random_state=0).fit_predict(rows)) < 0.1


def test_columns_of_noise_are_not_blown_up():
    rows, truth = blobs(600, 10, 1), np.arange(600) % 7
    rows[:, 0] += 8 * truth
    assert_found(hc.AntTree(random_state=0).fit(rows), truth)


def test_a_far_group_does_not_merge_the_near_ones():
    rows, truth = separate_blobs(600, 2, 4)
    rows[truth == 0] -= 1000
    model = hc.AntTree(random_state=0).fit(rows)
    assert_found(model, truth)
    assert 2 in model.history_["n_clusters"]  # the silhouette's favourite was on offer


@pytest.mark.parametrize("method", [hc.AntClass, hc.AntForaging])
def test_far_outliers_take_no_centre(method):
    rows, truth = separate_blobs(400, 2, 4)
    model = method(n_colonies=4, random_state=0).fit(np.vstack([rows, [[1e9, 0], [0, -1e6]]]))
    assert model.n_clusters_ == 4 and adjusted_rand_score(truth, model.labels_[:400]) > 0.95


def test_a_rare_far_group_survives_the_summary():
    rows, truth = separate_blobs(100_000, 2, 3)
    rows[:100], truth[:100] = 500 + blobs(100, 2, 1), 3
    assert_found(hc.AntTree(random_state=0).fit(rows), truth)


def test_one_blob_is_one_cluster():
    assert hc.AntForaging(random_state=0).fit(blobs(500, 3, 1)).n_clusters_ == 1


def test_rows_without_weight_form_no_cluster():
    rows, truth = separate_blobs(400, 2, 4)
    assert hc.AntTree(random_state=0).fit(rows, sample_weight=truth < 3).n_clusters_ == 3


@pytest.mark.parametrize("rule", ["adaptive", "classic", "deneubourg"])
def test_every_rule_sorts_the_grid_and_loses_no_item(rule):
    rows, truth = separate_blobs(300, 2, 4)
    grid = hc.LumerFaieta(rule=rule, n_colonies=1, random_state=0).fit(rows).grid_
    assert sorted(grid[grid >= 0]) == list(range(300))
    left, right = grid, np.roll(grid, 1, axis=1)
    touch = (left >= 0) & (right >= 0)
    # Scattered at random, 31 pairs would touch, and a quarter of them be alike.
    assert touch.sum() > 100 and (truth[left[touch]] == truth[right[touch]]).mean() > 0.6


def test_piles_wrap_around_the_edges():
    first, across_the_corner, apart = piles(np.array([0, 9 * 10 + 8, 3]), side=10)
    assert first == across_the_corner != apart


@pytest.mark.parametrize("refine", ["kmeans", "fuzzy"])
def test_antclass_splits_too_much_and_then_merges(refine):
    rows, truth = separate_blobs(500, 2, 5)
    model = hc.AntClass(refine=refine, n_colonies=1, random_state=0).fit(rows)
    assert_found(model, truth)
    first, tidied, merged, final = model.n_heaps_
    assert first >= tidied > 2 * merged and merged == final == 5


def test_clusters_are_the_subtrees():
    rows, _ = separate_blobs(400, 2, 4)
    model = hc.AntTree(max_children=3, random_state=0).fit(rows)
    parents, roots = model.parents_, np.arange(400)
    assert model.converged_ and np.bincount(parents[parents >= 0]).max() == 3
    for _ in range(400):
        roots = np.where(parents[roots] >= 0, parents[roots], roots)
    is_member = model.item_labels_ >= 0
    assert (parents[roots] == -1).all()
    assert adjusted_rand_score(roots[is_member], model.item_labels_[is_member]) == 1


def test_new_rows_go_to_the_nearest_member():
    rows, _ = separate_blobs(300, 2, 4)
    model = hc.AntClust(n_colonies=2, adapt_units=False, random_state=0).fit(rows)
    is_member, new = model.item_labels_ >= 0, np.random.default_rng(0).uniform(-5, 25, (500, 2))
    nearest = squared_distances(new, rows[is_member]).argmin(axis=1)
    np.testing.assert_array_equal(model.predict(new), model.item_labels_[is_member][nearest])


def test_a_summary_past_the_limit_is_refused():
    with pytest.raises(hc.InputError, match="summary_size.*10000"):
        hc.AntClust(summary_size=10_001).fit(blobs(10, 2, 1))
    with pytest.raises(hc.InputError, match="1,000 items x 20,000 columns"):
        hc.AntClust().fit(np.zeros((1000, 20_000), np.float32))


@each_method
def test_the_command_line_needs_no_k(method, tmp_path, capsys):
    path = write_hdf5(tmp_path / "in.h5", points=separate_blobs(300, 2, 3)[0])
    options = ["--method", method_name(method()), "--set", "n_colonies=2", "--seed", "0", "--json"]
    main(["fit", str(path), *options])
    assert json.loads(capsys.readouterr().out)["n_clusters"] == 3


def test_plots_show_every_item(tmp_path):
    rows, truth = separate_blobs(200, 2, 3)
    hc.LumerFaieta(n_colonies=1, random_state=0).fit(rows).save(tmp_path / "grid.h5")
    model = hc.load_model(tmp_path / "grid.h5")
    pixels = np.asarray(plot_grid(model, truth).axes[0].images[0].get_array()).reshape(-1, 3)
    counts = np.unique(pixels, axis=0, return_counts=True)[1]
    assert sorted(counts) == sorted([*np.bincount(truth), len(pixels) - 200])

    tree = hc.AntTree(random_state=0).fit(rows)
    edges = np.array(plot_tree(tree).axes[0].collections[0].get_segments())
    assert len(np.unique(edges[:, 1], axis=0)) == 200 and (edges[:, 1, 1] == edges[:, 0, 1] + 1).all()
    with pytest.raises(hc.InputError, match="fitted LumerFaieta"):
        plot_grid(tree)
    with pytest.raises(hc.InputError, match="one entry for each row"):
        plot_tree(tree, truth[:5])
