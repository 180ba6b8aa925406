"""Searching large clusters by the means of small groups of their rows first.

A partition of the groups is one of the rows, whose cost is higher by the scatter within the groups. So
values on the sketch are true values, and compare with those on all rows.
"""

from dataclasses import dataclass, replace

from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import State
from hpcclust.engine.means import NearestMeans
from hpcclust.engine.summary import summarize
from hpcclust.swarm.hybrid.population import Population, Turn, outcome, starts_afresh
from hpcclust.swarm.means.objective import KMeansObjective
from hpcclust.swarm.search import PATIENCE, Found, Relay

GROUPS_PER_CLUSTER = 64
FEWEST_GROUPS, MOST_GROUPS = 256, 8192
LEAST_SAVING = 4  # rows a group
OPENING, LEAST_PATIENCE = 4, 6  # generations


@dataclass
class Sketched(Relay):
    """The opening generations, and every fresh start, work on the sketch."""

    search: Population
    on_sketch: Population
    scatter: float

    def work(self, island: State, task: Turn, allowance: int, random: Generator) -> Found:
        if task.generation >= OPENING and not starts_afresh(island, task):
            return self.search.work(island, task, allowance, random)
        draft = self.on_sketch.work(island, task, allowance, random)
        if task.generation < OPENING or draft.n_evals == allowance:
            return draft._replace(values=draft.values + self.scatter)
        found = outcome(self.search.objective.walk(draft.solutions[0], allowance - draft.n_evals))
        return found._replace(n_evals=draft.n_evals + found.n_evals)


def sketched(search: Population, rows: Array, weights: Array, seed: int) -> Sketched | None:
    """The search with a sketch of its rows, if that would be much smaller."""
    k, data = search.objective.n_clusters, Dataset.private(rows, weights)
    n_groups = min(max(GROUPS_PER_CLUSTER * k, FEWEST_GROUPS), MOST_GROUPS)
    if data.n_rows < LEAST_SAVING * n_groups:
        return None
    groups = NearestMeans(data, summarize(data, n_groups, seed).rows)
    means, masses = groups.means()
    if len(means) < n_groups // 4:  # a few rows have nearly all the weight
        return None
    sketch = KMeansObjective(means[masses > 0], masses[masses > 0], k)
    opened = Sketched(search, replace(search, objective=sketch), groups.objective(means))
    # The more rows a cluster has, the dearer a generation and the fewer the optima that the sketch hides.
    opened.usual_stops = None, max(LEAST_PATIENCE, PATIENCE * LEAST_SAVING * n_groups // data.n_rows)
    return opened
