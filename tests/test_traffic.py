"""Communication stays flat in ranks and rows. Threads stand in for ranks, so that 32 are affordable."""

import contextlib
import functools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hpcclust as hc
from hpcclust.parallel.team import Team
from hpcclust.studies.traffic import count_traffic

SEARCH = {"n_islands": 2, "population_size": 4, "max_iter": 2}
BYTES_PER_RANK = 1000  # for wrapping one rank's part of a gather, even an empty part


class ThreadTeam(Team):
    def __init__(self, rank, slots, barrier):
        super().__init__()
        self.rank, self.size, self._slots, self._barrier = rank, len(slots), slots, barrier

    def _exchange(self, item, n_bytes):
        self._slots[self.rank] = item
        self._barrier.wait()
        items = list(self._slots)
        self._barrier.wait()
        self.traffic.collectives += 1
        self.traffic.bytes += n_bytes(items)
        return items

    def allreduce(self, values, reduction="sum"):
        return getattr(np, reduction)(self._exchange(values.copy(), lambda _: values.nbytes), axis=0)

    def allgather(self, item):
        return list(map(pickle.loads, self._exchange(pickle.dumps(item), lambda items: sum(map(len, items)))))

    def combine(self, item, merge):
        return merge(self._exchange(item, lambda items: max(len(pickle.dumps(it)) for it in items)))

    def broadcast(self, item, root=0):
        return self._exchange(item, lambda items: len(pickle.dumps(items[root])))[root]


def counts(make, n_ranks, n_rows):
    rows = np.random.default_rng(0).random((n_rows, 2), np.float32)
    slots, barrier = [None] * n_ranks, threading.Barrier(n_ranks, timeout=120)

    def rank(number):
        team = ThreadTeam(number, slots, barrier)
        try:
            return count_traffic(make(), hc.Dataset.from_local(np.array_split(rows, n_ranks)[number], team))
        except Exception:
            barrier.abort()
            raise

    with ThreadPoolExecutor(n_ranks) as pool:
        of_ranks = list(pool.map(rank, range(n_ranks)))
    assert len(set(of_ranks)) == 1  # rank 0 is no hub
    return of_ranks[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: hc.KMeans(4, max_iter=3, tol=0, random_state=0),
        lambda: hc.KMedoids(4, init=np.arange(4), max_iter=2, tol=0, random_state=0),
        lambda: hc.AntColony(4, **SEARCH, random_state=0),
        lambda: hc.CuckooSearch(4, **SEARCH, random_state=0),
        lambda: hc.GravitationalSearch(4, **SEARCH, random_state=0),
    ],
    ids=["kmeans", "kmedoids", "ant", "cuckoo", "gsa"],
)
def test_traffic_is_flat_in_ranks_and_rows(make, monkeypatch):
    # In Python 3.11 all instances share a cached property's lock, which a rank would hold in a collective.
    no_lock = property(lambda _: contextlib.nullcontext(), lambda _, lock: None)
    monkeypatch.setattr(functools.cached_property, "lock", no_lock, raising=False)
    hc.set_threads(1)
    base, more_ranks, more_rows = (
        counts(make, 2, 270_000),
        counts(make, 32, 270_000),
        counts(make, 2, 1_080_000),
    )
    assert (more_ranks.step_collectives, more_ranks.fit_collectives) == (
        base.step_collectives,
        base.fit_collectives,
    )
    assert more_ranks.step_bytes <= base.step_bytes + 30 * BYTES_PER_RANK * base.step_collectives
    assert more_rows.step_bytes <= 1.25 * base.step_bytes
    assert more_rows.fit_bytes <= 1.25 * base.fit_bytes
