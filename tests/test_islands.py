"""The island driver, with a search simple enough to follow by hand."""

import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcclust.engine.driver import unwatched
from hpcclust.parallel.team import Team
from hpcclust.swarm.islands import Islands, Stops
from hpcclust.swarm.search import Found, Search
from hpcclust.swarm.topology import senders


class Sampler(Search):
    """Each task draws up to `appetite` numbers, which are their own values, until generation `last`."""

    def __init__(self, n_tasks=3, appetite=5, last=np.inf):
        self.n_tasks, self.appetite, self.last, self.drawn = n_tasks, appetite, last, []

    def start(self, random):
        return {"solutions": np.full(2, np.inf), "values": np.full(2, np.inf)}

    def plan(self, island, generation, random):
        return [generation] * self.n_tasks

    def work(self, island, task, allowance, random):
        values = random.random(min(self.appetite, allowance)) + (task > self.last)
        self.drawn.extend(values)
        return Found(values, values, len(values))

    def absorb(self, island, tasks, found, generation, random):
        values = np.sort(np.concatenate([island["values"], *(result.values for result in found)]))[:2]
        return {"solutions": values, "values": values}


def voyage(search, stops, **settings):
    return Islands(search, 0, **{"n_islands": 4, **settings}).run(unwatched(Team()), stops)


def test_topologies():
    assert [senders("ring", island, 3) for island in range(3)] == [[2], [0], [1]]
    assert senders("torus", 0, 12) == [1, 3, 4, 8]
    assert senders("torus", 0, 5) == [1, 4]
    assert senders("full", 1, 4) == [0, 2, 3]
    assert not any(senders(topology, 0, 1) for topology in ("ring", "torus", "full"))


@pytest.mark.parametrize(("topology", "hops"), [("ring", 5), ("torus", 2), ("full", 1)])
def test_the_best_spreads_one_hop_at_each_migration(topology, hops):
    class Watched(Sampler):
        def absorb(self, island, tasks, found, generation, random):
            held.setdefault(generation, set()).add(island["values"].min())
            return super().absorb(island, tasks, found, generation, random)

    held = {}
    found = voyage(Watched(last=0), Stops(max_iter=20), n_islands=6, topology=topology, migration_interval=3)
    assert min(generation for generation in held if held[generation] == {found.values[0]}) == 3 * hops


@given(st.integers(1, 300), st.integers(1, 5), st.integers(1, 6))
def test_a_budget_of_evaluations_is_spent_exactly(budget, n_islands, n_tasks):
    search = Sampler(n_tasks)
    found = voyage(search, Stops(max_evals=budget), n_islands=n_islands)
    assert found.n_evals == len(search.drawn) == found.history["n_evals"][-1] == budget
    assert (found.values[0], found.stopped_by) == (min(search.drawn), "max_evals")
    assert found.history["islands"].shape == (found.n_iter, n_islands)


def test_a_budget_only_cuts_a_run_short():
    long = voyage(Sampler(), Stops(max_iter=12)).history["islands"]
    np.testing.assert_array_equal(voyage(Sampler(), Stops(max_iter=5)).history["islands"], long[:5])
    np.testing.assert_array_equal(voyage(Sampler(), Stops(max_evals=7 * 60)).history["islands"], long[:7])


def test_target_and_patience():
    found = voyage(Sampler(), Stops(target=1e-3))
    assert found.history["objective"][-2] > 1e-3 >= found.values[0]
    assert (found.stopped_by, found.converged) == ("target", True)
    found = voyage(Sampler(last=0), Stops(patience=6))
    assert (found.n_iter, found.stopped_by, found.converged) == (7, "patience", True)
    assert voyage(Sampler(), Stops(patience=3, tol=1e9)).n_iter == 4


@pytest.mark.parametrize(("limit", "reserve", "n_iter"), [(1, 0, 1), (100, 0, 4), (100, 50, 2)])
def test_a_generation_that_time_cuts_is_given_up(limit, reserve, n_iter):
    ticks = itertools.count()  # 25 a generation: two for each task, and one for the history
    with mock.patch("hpcclust.swarm.islands.working_clock", lambda: next(ticks)):
        timed = voyage(Sampler(), Stops(time_limit=limit, reserve=lambda n_generations: reserve))
    assert (timed.n_iter, timed.stopped_by, timed.converged) == (n_iter, "time_limit", False)
    repeated = voyage(Sampler(), Stops(max_iter=timed.n_iter))
    assert (list(timed.values), timed.n_evals) == (list(repeated.values), repeated.n_evals)
