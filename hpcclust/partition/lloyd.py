"""Lloyd's iterations: one pass over the rows in doubt and one collective each."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import top_distinct_rows
from hpcclust.engine.driver import Stage, State, Step
from hpcclust.engine.means import NearestMeans
from hpcclust.engine.nearest import row_costs
from hpcclust.kernels.exact import spread_between
from hpcclust.parallel.sums import ExactSums

# Below this share of the total scatter, "total minus between clusters" has too few digits left.
CANCELLATION = 1e-9


class Descent(NamedTuple):
    centers: Array
    n_iter: int
    converged: bool
    history: dict[str, Array]


class Lloyd:
    """Descends from `centers`. Its engine `nearest` keeps its bounds for labelling afterwards."""

    def __init__(self, data: Dataset, centers: Array) -> None:
        self.data = data
        self.nearest = NearestMeans(data, centers)
        self._origins = np.tile(data.survey.origin, (len(centers), 1))
        self._scatter = -1.0  # of all rows about the origin, once the first pass has measured it

    def run(self, stage: Stage, max_iter: int, tol: float) -> Descent:
        """Stops when the centres' squared shifts sum to at most `tol` times the variance within clusters."""
        outcome = stage.iterate(
            lambda: {"centers": self.nearest.centers}, lambda state: self._step(state, tol), max_iter
        )
        return Descent(outcome.state["centers"], outcome.n_steps, outcome.converged, outcome.history)

    def _step(self, state: State, tol: float) -> Step:
        centers = state["centers"]
        self.nearest.move_to(centers)
        means, masses = self.nearest.means() if self._scatter >= 0 else self._first_means()
        objective = self._objective(means, masses)
        if not masses.all():
            return Step({"centers": self._refilled(means, masses == 0)}, {"objective": objective})
        # Shifts count by mass, so that a cluster of two rows does not hold up one of a million.
        gain = spread_between(centers, means, masses)
        return Step({"centers": means}, {"objective": objective}, gain * means.size <= tol * objective)

    def _first_means(self) -> tuple[Array, Array]:
        total = ExactSums()
        found = self.nearest.means(
            lambda block: total.add(row_costs(block, self._origins, np.zeros(len(block), np.int32)))
        )
        self._scatter = float(total.over(self.data.team)[0])
        return found

    def _objective(self, means: Array, masses: Array) -> float:
        """The objective of the current clusters about their means, nearly always without a pass."""
        within = self._scatter - spread_between(self._origins, means, masses)
        return within if within > CANCELLATION * self._scatter else self.nearest.objective(means)

    def _refilled(self, means: Array, empty: Array) -> Array:
        """The means, with the centres of empty clusters put on the distinct rows that cost most."""

        def costs(block: Block) -> Array:
            return row_costs(block, means, self.nearest.assign(block).labels)

        # A seeding sample may have fewer distinct rows than there are empty clusters.
        rows = top_distinct_rows(self.data, int(empty.sum()), costs)
        means[empty] = np.resize(rows, means[empty].shape)
        return means
