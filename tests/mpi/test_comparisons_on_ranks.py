import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support import assert_same_bits, blobs

import hpcclust as hc
from hpcclust.studies.agreement import agreement

pytestmark = pytest.mark.mpi


@pytest.mark.parametrize("n_rows", [3, 200])
def test_agreement_ignores_which_rank_sees_which_class(n_rows):
    truth = np.array(["a", "bb", "ccc"])[np.arange(n_rows) * 3 // n_rows]
    labels = np.random.default_rng(0).integers(-1, 4, n_rows)
    data = hc.scatter(np.zeros((n_rows, 1)))
    mine = slice(data.start, data.stop)
    assert agreement(truth[mine].tolist(), labels[mine], data.team)[:4] == agreement(truth, labels)[:4]


@pytest.mark.parametrize("copied_bytes", [0, 1 << 20])
def test_a_comparison_is_the_same_whether_ranks_share_runs_or_rows(monkeypatch, copied_bytes):
    rows, truth, weights = blobs(120, 2, 4), np.arange(120) % 3, 1 + np.arange(120) % 2
    settings = {"n_seeds": 3, "max_evals": 10, "random_state": 0}
    methods = ["cuckoo", "fuzzy"]
    alone = hc.compare(rows, methods, 6, truth=truth, sample_weight=weights, **settings)
    monkeypatch.setattr("hpcclust.studies.compare.MAX_COPIED_BYTES", copied_bytes)
    data = hc.scatter(rows)
    mine = slice(data.start, data.stop)
    shared = hc.compare(data, methods, 6, truth=truth[mine], sample_weight=weights[mine], **settings)
    assert [run | {"seconds": 0} for run in shared.runs] == [run | {"seconds": 0} for run in alone.runs]


@pytest.mark.parametrize("most_points", [100, 1000])
@pytest.mark.parametrize(
    ("kind", "metric"), [(hc.AntColony, "manhattan"), (hc.GravitationalSearch, "precomputed")]
)
def test_searches_for_medoids_give_the_same_bits(monkeypatch, kind, metric, most_points):
    monkeypatch.setattr("hpcclust.swarm.medoids.problem.MAX_POINTS", most_points)
    rows = blobs(301, 3, 8)
    rows = cdist(rows, rows) if metric == "precomputed" else rows
    data = hc.scatter(rows)
    shared, alone = (
        kind(25, objective="kmedoids", metric=metric, n_islands=2, max_iter=3, random_state=0).fit(X)
        for X in (data, rows)
    )
    assert_same_bits(shared, alone, data)
    assert shared.n_evals_ == alone.n_evals_
