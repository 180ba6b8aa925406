import numpy as np
import pytest
from stops import assert_same_fit
from support import blobs

import hpcclust as hc
from hpcclust.swarm.means import problem as kmeans_problem

pytestmark = pytest.mark.mpi
ROWS = blobs(701, 3, 30, spread=2)


def assert_like_one_process(model, rows, threads=1, **changes):
    """Fit on the ranks, then alone with `changes`, which are functions of the fitted model."""
    hc.set_threads(threads)
    data = hc.scatter(rows)
    model.fit(data)
    hc.set_threads(1)
    settings = model.get_params() | {name: change(model) for name, change in changes.items()}
    assert_same_fit(model, type(model)(**settings).fit(rows), slice(data.start, data.stop))


@pytest.mark.parametrize(
    ("search", "settings"),
    [
        (hc.AntColony, {"max_iter": 4, "topology": "torus"}),
        (hc.CuckooSearch, {"max_evals": 3000, "topology": "full"}),
        (hc.GravitationalSearch, {"max_evals": 2}),
        (hc.GravitationalSearch, {"max_iter": 4}),
        (hc.AntColony, {"max_iter": 3, "objective": "kmedoids"}),
    ],
)
def test_same_bits_as_one_process(search, settings):
    model = search(25, n_islands=3, population_size=3, migration_interval=2, random_state=1, **settings)
    assert_like_one_process(model, ROWS, threads=2)


def test_same_bits_through_a_sample(monkeypatch):
    monkeypatch.setattr(kmeans_problem, "search_size", lambda *shape: 400)
    model = hc.CuckooSearch(12, population_size=1, max_iter=9, migration_interval=99, random_state=1)
    assert_like_one_process(model, blobs(5003, 4, 30, spread=1, dtype=np.float32))


@pytest.mark.parametrize(("n_clusters", "n_generations"), [(4, 5), (260, 2)])
def test_same_bits_through_a_sketch_and_in_patches(n_clusters, n_generations):
    model = hc.GravitationalSearch(n_clusters, n_islands=2, max_iter=n_generations, random_state=1)
    assert_like_one_process(model, blobs(1201, 3, 30, spread=1, dtype=np.float32), threads=2)


def test_a_timed_run_is_repeated_from_its_generations():
    model = hc.AntColony(25, time_limit=0.1, random_state=2)
    assert_like_one_process(model, ROWS, time_limit=lambda _: None, max_iter=lambda timed: timed.n_iter_)
    assert model.stopped_by_ == "time_limit"


def test_idle_ranks_are_reported_with_the_setting_that_uses_them(comm):
    model = hc.CuckooSearch(2, n_islands=1, population_size=2, max_iter=2).fit(hc.scatter(ROWS[:3]))
    assert ["--islands 2" in note for note in model.notes_] == [True] * (comm.size > 2)
