"""The ant colony's own objective on all rows: the sum of unsquared distances to the clusters' means.

Its best clusters are not those of the nearest means, because a row also pulls on the mean that it joins. So
rows are labelled by a *rule*: rule[0] holds the means of the search set and rule[1] their tilts, and a row x
joins the cluster with the least |x - mean| + tilt . (x - mean).
"""

from collections.abc import Callable

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import top_distinct_rows
from hpcclust.engine.driver import Stage
from hpcclust.engine.estimator import Labeller
from hpcclust.engine.labelled import LabelSums
from hpcclust.engine.nearest import row_costs
from hpcclust.engine.summary import summarize
from hpcclust.kernels.published.labels import label_by_joining_cost, move_single_rows
from hpcclust.parallel.streams import stream_key
from hpcclust.parallel.sums import ExactSums
from hpcclust.parallel.threads import thread_count
from hpcclust.swarm.objective import Refined

SEARCH_ROWS = 2048  # moving a row costs a pass over all of them
ROWS_PER_CLUSTER = 8
SECONDS_PER_TERM = 1e-9


def rule_labeller(rule: Array) -> Labeller:
    means, tilts = np.array(rule, np.float64)

    def label(block: Block) -> Array:
        labels = np.zeros(len(block), np.int32)
        label_by_joining_cost(block.rows, means, tilts, labels)
        return labels

    return label


class UnsquaredProblem:
    """`rows` and `weights` are the search set. A solution is a rule."""

    refining_evals = 0

    def __init__(self, data: Dataset, n_clusters: int, seed: int) -> None:
        self._data, self._k = data, n_clusters
        summary = summarize(data, max(SEARCH_ROWS, ROWS_PER_CLUSTER * n_clusters), stream_key(seed, "search"))
        self._origin = data.survey.origin  # plain sums of rows far from 0 would lose digits
        self.rows, self.weights = summary.rows.astype(np.float64) - self._origin, summary.weights
        self.notes = []
        if len(self.rows) < data.n_rows > SEARCH_ROWS:
            self.notes.append(f"the ants searched a weighted sample of {len(self.rows):,} rows")

    def descend(self, labels: Array, allowance: int) -> tuple[Array, int]:
        """The rule of the search set's labels after single moves, and how many were tried."""
        rule, (masses, costs) = np.empty((2, self._k, self.rows.shape[1])), np.empty((2, self._k))
        n_trials = move_single_rows(
            self.rows, self.weights, labels.astype(np.int32), int(allowance), (*rule, masses, costs)
        )
        rule[0] += self._origin
        return rule, n_trials

    def refining_seconds(self, n_generations: int) -> float:
        data = self._data
        n_terms = 3 * data.n_rows * self._k * (data.n_columns + 8)
        return SECONDS_PER_TERM * n_terms / (data.team.size * thread_count())

    def refine(self, elites: Array, n_generations: int, allowance: int, stage: Stage) -> Refined:
        data, rule = self._data, elites[0].copy()
        means, masses = self._means(rule)
        for _ in range(self._k):
            if masses.all():
                break
            # A row that is a cluster's untilted mean costs nothing there, so it stays for good.
            rule[0, masses == 0] = top_distinct_rows(
                data, int((masses == 0).sum()), _distances(rule, rule[0])
            )
            rule[1, masses == 0] = 0
            means, masses = self._means(rule)
        centers, total = means.astype(data.dtype), ExactSums()
        distances = _distances(rule, centers.astype(np.float64))
        data.map(lambda block: total.add(distances(block)))
        fitted = {"cluster_centers_": centers, "inertia_": float(total.over(data.team)[0]), "rule_": rule}
        return Refined(fitted, 0)

    def _means(self, rule: Array) -> tuple[Array, Array]:
        """Collective. The means and masses of all rows under a rule."""
        sums, label = LabelSums(self._data, self._k), rule_labeller(rule)
        self._data.map(lambda block: sums.add(block, label(block)))
        return sums.means()


def _distances(rule: Array, centers: Array) -> Callable[[Block], Array]:
    """From a block to its rows' weighted distances to the centres of their labels."""
    label = rule_labeller(rule)
    return lambda block: (
        np.sqrt(row_costs(Block(block.start, block.rows), centers, label(block))) * block.row_weights()
    )
