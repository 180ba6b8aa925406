import numpy as np
import pytest
from scipy.spatial.distance import pdist
from support import assert_same_bits, blobs

import hpcclust as hc
from hpcclust.optimize import FUNCTIONS, ant_system, minimize

pytestmark = pytest.mark.mpi
ISLANDS = {"n_islands": 3, "migration_interval": 2, "random_state": 5}


@pytest.mark.parametrize("method", ["gsa", "a2f-gsa", "cuckoo"])
def test_minimize_shares_its_evaluations_and_keeps_its_bits(comm, method):
    f, calls = FUNCTIONS["F7"], []
    alone = minimize(f, f.bounds(4), method, 1001, batched=True, **ISLANDS)
    shared = minimize(
        lambda x: calls.append(len(x)) or f(x), f.bounds(4), method, 1001, batched=True, comm=comm, **ISLANDS
    )
    assert (shared.x.tobytes(), shared.fun) == (alone.x.tobytes(), alone.fun)
    assert comm.allreduce(sum(calls)) == shared.nfev == 1001


def test_tours_keep_their_bits(comm):
    distances = pdist(np.random.default_rng(0).random((80, 2)))
    alone, shared = (ant_system(distances, max_evals=400, comm=it, **ISLANDS) for it in (None, comm))
    np.testing.assert_array_equal(shared.tour, alone.tour)
    np.testing.assert_array_equal(shared.history["islands"], alone.history["islands"])


def test_what_fails_on_one_rank_fails_on_all(comm):
    is_last = comm.rank == comm.size - 1
    with pytest.raises(ZeroDivisionError):
        minimize(lambda x: 1 / (not is_last), [(0, 1)], n_islands=4, comm=comm)
    with pytest.raises(hc.InputError, match="city 0 to 1"):
        ant_system([[0, -1 if is_last else 1], [1, 0]], comm=comm)
    if comm.size > 1:
        with pytest.raises(hc.InputError, match="same on all ranks"):
            ant_system([1 + is_last], comm=comm)


@pytest.mark.parametrize("objective", ["kmeans", "kmedoids"])
@pytest.mark.parametrize("search", ["AntColony", "CuckooSearch", "GravitationalSearch"])
def test_published_variants_keep_their_bits(comm, search, objective):
    rows = blobs(2500 if (search, objective) == ("AntColony", "kmeans") else 301, 3, 4, dtype=np.float32)
    data, options = hc.scatter(rows, comm=comm), {"variant": "published", "max_evals": 900, **ISLANDS}
    shared, alone = (getattr(hc, search)(4, objective=objective, **options).fit(it) for it in (data, rows))
    assert_same_bits(shared, alone, data)
