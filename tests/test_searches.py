"""The hybrid searches as estimators."""

import itertools
import json
from unittest import mock

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import check_estimator
from support import assert_nearest, blobs, squared_distances

import hpcclust as hc
from hpcclust.cli.main import main
from hpcclust.partition.lloyd import Lloyd
from hpcclust.swarm.hybrid.ants import FAINTEST, STRONGEST, Ants
from hpcclust.swarm.hybrid.centers import matched
from hpcclust.swarm.means import patchwork
from hpcclust.swarm.means import problem as kmeans_problem
from hpcclust.swarm.means.objective import KMeansObjective
from hpcclust.swarm.search import Found

SEARCHES = [hc.AntColony, hc.CuckooSearch, hc.GravitationalSearch]
each_search = pytest.mark.parametrize("search", SEARCHES)
IRIS = load_iris().data


def assert_consistent(model, rows, weights=1.0):
    assert_nearest(rows, model.cluster_centers_, model.labels_)
    costs = squared_distances(rows, model.cluster_centers_).min(axis=1)
    assert model.inertia_ == pytest.approx((weights * costs).sum(), rel=1e-9, abs=0)
    assert len(set(model.labels_)) == model.n_clusters


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    ("search", "objective"), [*zip(SEARCHES, ["kmeans", "kmeans", "kmedoids"], strict=True)]
)
def test_scikit_learn_conventions(search, objective):
    checks = check_estimator(search(2, objective=objective, n_islands=1, max_iter=3), on_fail=None)
    failed = {check["check_name"] for check in checks if check["status"] == "failed"}
    assert failed <= {"check_sample_weight_equivalence_on_dense_data"}


@each_search
def test_it_stops_by_itself_at_a_proven_optimum(search):
    model = search(9, random_state=0).fit(IRIS)
    assert model.inertia_ == pytest.approx(27.7860924173081, rel=1e-12)  # du Merle et al. 2000
    assert (model.stopped_by_, model.converged_) == ("patience", True)
    assert_consistent(model, IRIS)
    np.testing.assert_array_equal(model.history_["islands"].min(axis=1), model.history_["objective"])
    assert (np.diff(model.history_["islands"], axis=0) <= 0).all()


@each_search
def test_medoids_against_enumeration(search):
    rows = blobs(18, 3, 1)
    distances = np.abs(rows[:, None] - rows).sum(axis=2)
    best = min(distances[:, list(some)].min(axis=1).sum() for some in itertools.combinations(range(18), 4))
    for metric, data in ("manhattan", rows), ("precomputed", distances):
        model = search(4, objective="kmedoids", metric=metric, max_iter=3, random_state=0).fit(data)
        assert model.inertia_ == pytest.approx(best) == -model.score(data)
        np.testing.assert_allclose(model.transform(data), distances[:, model.medoid_indices_])
        np.testing.assert_array_equal(model.predict(data), model.labels_)


@each_search
def test_its_own_operator_makes_it_better(search):
    rows = np.random.default_rng(0).random((1500, 2))
    with_it, without = (
        sum(search(160, max_iter=5, ablate=ablate, random_state=seed).fit(rows).inertia_ for seed in (0, 1))
        for ablate in (False, True)
    )
    assert with_it < min(without, 2 * hc.KMeans(160, n_init=10, random_state=0).fit(rows).inertia_)


def test_trails_mark_new_sites_and_stay_within_their_limits():
    ants = Ants(KMeansObjective(IRIS, np.ones(150), 3), population_size=2)
    before = np.arange(24.0).reshape(2, 3, 4)
    island = {"solutions": before, "values": np.array([1.0, 2.0]), "trails": np.array([[1, 0.5, 0.05]] * 2)}
    after = before.copy()
    after[:, 0] += 1
    found = [Found(after[[ant]], np.array([1.0 + ant]), 1) for ant in range(2)]
    trails = ants.absorb(island, [], found, 1, None)["trails"]
    np.testing.assert_allclose(trails, [[STRONGEST, 0.5, 0.185], [STRONGEST, 0.425, 0.11]])
    ants.evaporation = 0.01
    assert ants.absorb(island, [], found, 1, None)["trails"].min() >= FAINTEST


def test_matching_undoes_a_shuffle():
    objective = KMeansObjective(IRIS, np.ones(150), 5)
    np.testing.assert_array_equal(
        matched(objective, IRIS[::30], IRIS[::30][[3, 0, 4, 2, 1]] + 0.1), IRIS[::30] + 0.1
    )


@each_search
@pytest.mark.parametrize("budget", [1, 3, 50, 1000])
def test_a_small_budget_is_kept_and_gives_an_answer(search, budget):
    model = search(5, n_islands=4, population_size=30, max_evals=budget, random_state=0).fit(IRIS)
    assert (model.n_evals_, model.stopped_by_) == (budget, "max_evals")
    assert_consistent(model, IRIS)


@each_search
def test_degenerate_rows(search):
    sevens = np.column_stack([IRIS, np.full(150, 7.0)])
    assert (search(3, max_iter=3, random_state=0).fit(sevens).cluster_centers_[:, -1] == 7).all()
    assert search(1, time_limit=1000).fit(np.full((20, 2), 0.1)).inertia_ == 0
    np.testing.assert_allclose(search(1, time_limit=1000).fit(IRIS).cluster_centers_, [IRIS.mean(axis=0)])
    three = np.tile(np.eye(3), (100, 1))
    assert search(3, time_limit=1000).fit(three).inertia_ == 0
    assert search(2, max_iter=6, random_state=0).fit(three).inertia_ == pytest.approx(100)  # all equally fit
    with pytest.raises(hc.InputError, match=r"5 clusters .* only 3 distinct"):
        search(5).fit(three)
    with pytest.raises(hc.InputError, match="only 1 distinct rows under the metric cosine"):
        search(2, objective="kmedoids", metric="cosine").fit(np.array([[1.0, 0], [2, 0], [4, 0]]))


@pytest.mark.parametrize(
    "disguise",
    [
        lambda rows: rows + 1e7,
        lambda rows: rows * 2.0**-300,
        lambda rows: np.vstack([rows, np.full(4, 1e36)]),
        lambda rows: np.vstack([rows, rows + 1e8]),
    ],
)
def test_far_and_tiny_values(disguise):
    rows = disguise(IRIS)
    n_copies, n_outliers = divmod(len(rows), len(IRIS))
    model = hc.CuckooSearch(5 * n_copies + n_outliers, max_iter=5, random_state=0).fit(rows)
    unit = np.ptp(rows[:150, 0]) / np.ptp(IRIS[:, 0])
    assert model.inertia_ / unit**2 == pytest.approx(n_copies * 46.4461820512821, rel=1e-6)


def test_weights_count_like_repeats():
    weights = np.arange(150) % 4
    weighted = hc.AntColony(6, max_iter=5, random_state=0).fit(IRIS, sample_weight=weights)
    repeated = hc.AntColony(6, max_iter=5, random_state=0).fit(np.repeat(IRIS, weights, axis=0))
    assert_consistent(weighted, IRIS, weights)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_, rel=1e-12)


def test_large_data_is_searched_by_a_sample_and_scored_in_full(monkeypatch):
    monkeypatch.setattr(kmeans_problem, "search_size", lambda *shape: 1000)
    rows = blobs(30_000, 3, 12, dtype=np.float32)
    rows[:3] += 500  # too few for a uniform sample to find
    model = hc.AntColony(13, max_iter=16, random_state=0).fit(rows)
    assert_consistent(model, rows)
    assert "weighted sample" in model.notes_[0]
    assert (model.labels_ == model.labels_[0]).sum() == 3
    assert model.inertia_ < 1.001 * hc.KMeans(13, n_init=5, random_state=0).fit(rows).inertia_


@pytest.mark.parametrize("budget", [1, 30, 400])
def test_refining_on_all_rows_is_within_the_budget(monkeypatch, budget):
    monkeypatch.setattr(kmeans_problem, "search_size", lambda *shape: 300)
    rows, steps = blobs(3000, 3, 1), mock.patch.object(Lloyd, "_step", autospec=True, side_effect=Lloyd._step)
    with steps as step:
        model = hc.CuckooSearch(6, max_evals=budget, random_state=0).fit(rows)
    assert model.history_["n_evals"][-1] + step.call_count == model.n_evals_ <= budget
    assert step.called == (budget > 1)
    assert_consistent(model, rows)


def test_a_time_limit_cuts_all_but_one_descent():
    timed = hc.AntColony(9, n_islands=500, time_limit=1e-9, random_state=0).fit(IRIS)
    assert np.isfinite(timed.history_["islands"]).sum() == timed.n_iter_ == 1
    repeated = hc.AntColony(9, n_islands=500, max_iter=1, random_state=0).fit(IRIS)
    np.testing.assert_array_equal(timed.cluster_centers_, repeated.cluster_centers_)


@each_search
def test_values_on_a_sketch_are_true_ones(search):
    rows, weights = blobs(4000, 3, 9, spread=1), np.arange(4000) % 3 + 0.5
    for n_generations in 2, 6:  # within the opening, and past it
        model = search(5, n_islands=2, max_iter=n_generations, random_state=0).fit(
            rows, sample_weight=weights
        )
        assert_consistent(model, rows, weights)
        excess = model.history_["objective"][-1] / model.inertia_ - 1
        assert 1e-4 < excess < 0.1 if n_generations == 2 else abs(excess) < 1e-6
    assert model.inertia_ <= hc.KMeans(5, n_init=5, random_state=0).fit(rows, sample_weight=weights).inertia_


@each_search
def test_many_clusters_are_searched_in_patches(search, monkeypatch):
    monkeypatch.setattr(patchwork, "GROWTH", 1)
    rows, weights = blobs(1200, 2, 9), np.arange(1200) % 3 + 0.5
    model = search(300, n_islands=1, max_iter=4, random_state=0).fit(rows, sample_weight=weights)
    assert_consistent(model, rows, weights)
    assert model.history_["objective"][-1] == pytest.approx(model.inertia_, rel=1e-3)
    assert model.inertia_ < hc.KMeans(300, random_state=0).fit(rows, sample_weight=weights).inertia_


@pytest.mark.parametrize(("n_rows", "n_clusters"), [(4000, 5), (1200, 300), (300, 300)])
@pytest.mark.parametrize("budget", [1, 2, 7, 300])
def test_sketches_and_patches_keep_a_budget(n_rows, n_clusters, budget):
    rows = blobs(n_rows, 2, 9)
    model = hc.AntColony(n_clusters, max_evals=budget, random_state=0).fit(rows)
    assert model.n_evals_ <= budget
    assert_consistent(model, rows)


def test_groups_that_lie_far_apart_in_many_columns_are_joined_in_the_best_way():
    random = np.random.default_rng(3)
    sites, sizes = random.normal(0, 4, (8, 300)), random.integers(10, 40, 8)
    groups = np.repeat(np.arange(8), sizes)
    rows = sites[groups] + random.normal(size=(len(groups), 300))
    sums = np.array([rows[groups == group].sum(axis=0) for group in range(8)])
    members = np.array(list(itertools.product(range(3), repeat=8)))[:, None] == np.arange(3)[:, None]
    explained = ((members @ (sums @ sums.T)) * members).sum(axis=2) / np.maximum(members @ sizes, 1)
    best = np.square(rows).sum() - explained.sum(axis=1).max()
    assert hc.CuckooSearch(3, max_iter=2, random_state=0).fit(rows).inertia_ == pytest.approx(best)


def test_a_sample_with_fewer_distinct_rows_than_clusters(monkeypatch):
    monkeypatch.setattr(kmeans_problem, "search_size", lambda *shape: 4)
    rows = np.repeat(np.arange(200.0), 3)[:, None]
    assert_consistent(hc.CuckooSearch(60, max_iter=2, random_state=0).fit(rows), rows)


def test_a_target_ends_the_search():
    model = hc.GravitationalSearch(8, target=30.0, max_iter=500, random_state=0).fit(IRIS)
    assert (model.stopped_by_, model.inertia_ <= 30) == ("target", True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "cosine"}, "needs objective='kmedoids'"),
        ({"topology": "star"}, "'topology'"),
        ({"max_evals": 0}, "'max_evals'"),
        ({"time_limit": float("nan")}, "'time_limit'"),
        ({"n_islands": 10**9}, "past the limit"),
        ({"variant": "published", "ablate": True}, "hybrid"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(hc.InputError, match=message):
        hc.AntColony(3, **settings).fit(IRIS)


def test_the_command_line_saves_a_model_that_predicts(tmp_path, capsys):
    np.save(source := tmp_path / "iris.npy", IRIS)
    options = "-k 6 --method cuckoo --islands 2 --max-iter 5 --seed 0 --json --set topology=full".split()
    main(["fit", str(source), "-o", str(tmp_path / "fit.h5"), *options])
    assert json.loads(capsys.readouterr().out)["objective"] == pytest.approx(39.0399872460872)
    model = hc.load_model(tmp_path / "fit.h5")
    np.testing.assert_array_equal(model.predict(IRIS), model.labels_)
    assert model.history_["islands"].shape == (5, 2)
