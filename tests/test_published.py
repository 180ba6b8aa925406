import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import check_estimator
from support import blobs, plain_lloyd, squared_distances

import hpcclust as hc
from hpcclust.swarm.published.centers import MeanCenters
from hpcclust.swarm.published.colony import Labellings, PublishedColony

IRIS = load_iris().data
SEARCHES = {
    "ant": (hc.AntColony, {}),
    "cuckoo": (hc.CuckooSearch, {}),
    "gsa": (hc.GravitationalSearch, {"adaptive": False}),
    "a2f-gsa": (hc.GravitationalSearch, {}),
}
OBJECTIVES = ["kmeans", "kmedoids"]


def published(name, n_clusters=3, **options):
    kind, own = SEARCHES[name]
    return kind(n_clusters, variant="published", **{"random_state": 0, "n_islands": 2} | own | options)


def unsquared_cost(rows, labels, weights):
    members = (labels == cluster for cluster in np.unique(labels))
    return sum(weights[m] @ cdist(rows[m], [np.average(rows[m], 0, weights[m])])[:, 0] for m in members)


def recomputed(model, rows, weights):
    if model.objective == "kmedoids":
        return weights @ cdist(rows, rows[model.medoid_indices_]).min(axis=1)
    if isinstance(model, hc.AntColony):
        return unsquared_cost(rows, model.labels_, weights)
    return weights @ squared_distances(rows, model.cluster_centers_).min(axis=1)


def test_the_colony_reaches_its_own_optimum_on_iris_and_keeps_its_rule(tmp_path):
    model = published("ant").fit(IRIS)
    assert model.inertia_ == pytest.approx(97.100777, abs=1e-6)
    assert model.history_["objective"][-1] < 100  # the ants came close by themselves
    assert (model.labels_ != squared_distances(IRIS, model.cluster_centers_).argmin(axis=1)).any()
    model.save(tmp_path / "ants.h5")
    np.testing.assert_array_equal(hc.load_model(tmp_path / "ants.h5").predict(IRIS), model.labels_)


@pytest.mark.parametrize(
    ("name", "n_clusters", "optimum"), [("cuckoo", 6, 39.0400), ("gsa", 3, 78.8514), ("a2f-gsa", 3, 78.8514)]
)
def test_swarms_reach_an_optimum_of_iris_before_their_descent(name, n_clusters, optimum):
    long_cycle = {} if name == "cuckoo" else {"cycle_length": 1000, "max_iter": 1000}
    model = published(name, n_clusters, n_islands=1, **long_cycle).fit(IRIS)
    first, *_, last = model.history_["objective"]
    assert first > 1.001 * optimum and [last, model.inertia_] == pytest.approx([optimum] * 2, rel=1e-4)


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("metric", ["cosine", "precomputed"])
def test_no_swap_improves_the_medoids(name, metric):
    rows = blobs(24, 3, 3)
    matrix = cdist(rows, rows, "cosine" if metric == "cosine" else "cityblock")
    model = published(name, objective="kmedoids", metric=metric, max_iter=30)
    medoids = set(model.fit(rows if metric == "cosine" else matrix).medoid_indices_)
    costs = {three: matrix[:, three].min(axis=1).sum() for three in itertools.combinations(range(24), 3)}
    assert model.inertia_ == pytest.approx(
        min(cost for it, cost in costs.items() if len(medoids & set(it)) > 1)
    )
    searched = model.history_["objective"][-1]
    assert np.isclose(list(costs.values()), searched, rtol=1e-6).any()
    assert "gsa" in name or searched == pytest.approx(min(costs.values()))


@pytest.mark.parametrize("name", SEARCHES)
@settings(max_examples=12)
@given(
    st.sampled_from(OBJECTIVES),
    st.sampled_from([1, 9, 10, 70, 900]),
    st.integers(1, 6),
    st.sampled_from([12, 400]),
)
def test_any_budget_is_kept_and_gives_a_true_objective(name, objective, budget, n_clusters, n_rows):
    rows, weights = blobs(n_rows, 3, 4) + 1e6, np.random.default_rng(0).uniform(0.5, 2, n_rows)
    rows[:, 1] = 7
    model = published(name, n_clusters, objective=objective, max_evals=budget, migration_interval=2)
    model.fit(rows, sample_weight=weights)
    assert 0.9 * budget <= model.n_evals_ <= budget
    assert model.inertia_ == pytest.approx(recomputed(model, rows, weights), rel=1e-7)
    assert (model.cluster_centers_[:, 1] == pytest.approx(7)) and (model.predict(rows) == model.labels_).all()


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_repeated_rows_cost_nothing(name, objective):
    assert published(name, 1, objective=objective).fit(np.full((9, 2), 7.0)).inertia_ == 0
    assert published(name, objective=objective).fit(np.repeat(np.eye(3), 100, axis=0)).inertia_ < 1e-12


@pytest.mark.parametrize(("n_clusters", "budget"), [(3, {"max_iter": 3}), (12, {"max_evals": 1})])
def test_a_short_colony_leaves_no_cluster_empty(n_clusters, budget):
    rows = np.repeat(np.random.default_rng(0).normal(size=(n_clusters, 3)), 40, axis=0)
    model = published("ant", n_clusters, n_islands=4, **budget).fit(rows)
    assert len(set(model.labels_)) == n_clusters
    assert model.inertia_ == pytest.approx(0, abs=1e-9)
    np.testing.assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize("name", SEARCHES)
def test_units_do_not_steer_a_search(name):
    small, large = (published(name, max_iter=12).fit(IRIS * unit) for unit in (2.0**-20, 2.0**20))
    ratios = large.history_["islands"] / small.history_["islands"]
    np.testing.assert_allclose(ratios, 2.0 ** (40 if name == "ant" else 80))


def test_the_colony_labels_rows_beyond_its_sample():
    rows = blobs(6000, 2, 3, spread=30)
    model, reference = published("ant", max_iter=150).fit(rows), hc.KMeans(3, random_state=0).fit(rows)
    assert model.inertia_ == pytest.approx(unsquared_cost(rows, reference.labels_, np.ones(6000)))
    assert "sample" in model.notes_[0]


def test_the_colony_refills_empty_clusters_and_renumbers_migrants():
    rows = np.array([[0.0], [1], [2], [11]])
    objective, ants = Labellings(rows, np.ones(4), 2, has_medoids=False), np.zeros((1, 4), np.int32)
    assert (objective.score(ants)[0], ants.tolist()) == (2, [[0, 0, 0, 1]])
    home = {"solutions": np.array([[1, 1, 0, 0]]), "values": np.array([10.0])}
    assert PublishedColony(objective).welcome(home, ants[0], 2.0)["solutions"].tolist() == [[1, 1, 1, 0]]


def test_centres_take_one_lloyd_step_and_are_matched():
    rows, weights = blobs(61, 5, 3), np.arange(1.0, 62)
    landscape, point = MeanCenters(rows, weights, 3), rows[:3].reshape(1, -1)
    assert landscape.values(point) == pytest.approx(weights @ squared_distances(rows, rows[:3]).min(axis=1))
    np.testing.assert_allclose(
        landscape.settled(point)[0].reshape(3, 5), plain_lloyd(rows, rows[:3], 1, weights)
    )
    shuffled = rows[[1, 2, 0]].reshape(1, -1)
    np.testing.assert_array_equal(landscape.aligned(point[0], shuffled, -shuffled), [point, -point])


@pytest.mark.parametrize("name", ["ant", "cuckoo", "a2f-gsa"])
def test_follows_scikit_learn(name):
    model = published(name, 2, n_islands=1, population_size=5, max_iter=3)
    failed = [
        it["check_name"]
        for it in check_estimator(model, on_fail=None, on_skip=None)
        if it["status"] == "failed"
    ]
    assert [name for name in failed if "sample_weight_equivalence" not in name] == []
