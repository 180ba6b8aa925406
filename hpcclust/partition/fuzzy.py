"""Fuzzy c-means."""

import numbers
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.data.block import Block, read_only
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import require_distinct
from hpcclust.engine.driver import Stage, State, Step
from hpcclust.engine.estimator import COUNT, NON_NEGATIVE, RANDOM_STATE, Labeller
from hpcclust.engine.groups import grouped_sums
from hpcclust.engine.metrics import Points, in_order, pairwise_distances, prepared
from hpcclust.kernels.exact import spread_between
from hpcclust.kernels.fuzzy import BATCH, add_pulls
from hpcclust.kernels.metrics import WIDTH
from hpcclust.parallel.threads import PerThread
from hpcclust.partition.centroids import CentroidClusterer
from hpcclust.partition.lloyd import Descent
from hpcclust.partition.starts import INIT, adopt_run, best_of_runs, check_init, first_centers

GROUP_TERMS = 1 << 24  # about twice the rows x centres x columns in one call of the kernel
MIN_GROUP_ROWS = 2048
COINCIDENT = 1e-3  # of a typical row's squared distance to its centre


def fuzzy_means(data: Dataset, centers: Array, fuzziness: float) -> tuple[Array, Array, float]:
    """Collective. The next centres, the total pull on each, and the objective of the given ones."""
    n_centers, width = centers.shape
    centers, picks, origin = prepared(centers, "sqeuclidean"), in_order(n_centers), data.survey.origin
    size = n_centers * (width + 1)
    shapes = (width * WIDTH,), (len(picks), BATCH), (len(picks), round_up(width, WIDTH) + WIDTH)
    scratch = PerThread(lambda: [aligned_zeros(shape, np.float64) for shape in shapes])

    def pull(group: Block) -> Array:
        rows, weights = prepared(group.rows, "sqeuclidean"), read_only(group.row_weights())
        panel, pulls, sums = scratch.get()
        sums.fill(0)
        objective = add_pulls(rows, weights, centers, picks, origin, float(fuzziness), panel, pulls, sums)
        sums[:, width] = sums[:, -1]
        return np.append(sums[:n_centers, : width + 1], objective)

    # Groups of equal size, in a number that 2, 4, 8, ... threads share evenly.
    n_groups = 2 << (data.n_rows * (size + 16 * n_centers) // GROUP_TERMS).bit_length()
    totals = grouped_sums(data, pull, size + 1, max(-(-data.n_rows // n_groups), MIN_GROUP_ROWS))
    sums = totals[:size].reshape(n_centers, width + 1)
    pulls, means = sums[:, width].copy(), centers.copy()
    means[pulls > 0] = origin + sums[pulls > 0, :width] / pulls[pulls > 0, None]
    return means, pulls, float(totals[size])


def fuzzy_descent(
    data: Dataset,
    centers: Array,
    stage: Stage,
    fuzziness: float = 2.0,
    max_iter: int = 300,
    tol: float = 1e-8,
) -> Descent:
    """Collective. Stops when moving the centres gains at most `tol` of the objective."""

    def step(state: State) -> Step:
        means, pulls, objective = fuzzy_means(data, state["centers"], fuzziness)
        gain = spread_between(state["centers"], means, pulls)
        return Step({"centers": means}, {"objective": objective}, gain <= tol * objective)

    outcome = stage.iterate(lambda: {"centers": np.array(centers, np.float64, order="C")}, step, max_iter)
    return Descent(outcome.state["centers"], outcome.n_steps, outcome.converged, outcome.history)


class FuzzyCMeans(CentroidClusterer):
    """Minimises the sum of weight x membership^fuzziness x squared distance over all rows and centres.

    `predict_proba` gives the memberships. A row's label is its largest one, which is its nearest centre.

    Parameters
    ----------
    n_clusters : int
    fuzziness : float
        The exponent m, above 1. Near 1 the method is k-means; data of many columns needs less than 2.
    init : "k-means++", "random" or array of shape (n_clusters, n_columns)
    n_init : int
        Runs from different starts, of which the best is kept.
    max_iter : int
    tol : float
        A run stops when moving the centres lowers the objective by at most this share.
    random_state : int, Generator, RandomState or None
    """

    _parameter_constraints = {
        "n_clusters": COUNT,
        "fuzziness": [Interval(numbers.Real, 1, 100, closed="right")],
        "init": INIT,
        "n_init": COUNT,
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        fuzziness: float = 2.0,
        init: Any = "k-means++",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-8,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.fuzziness = fuzziness
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _check_parameters(self, data: Dataset) -> None:
        super()._check_parameters(data)
        check_init(self.init, self.n_clusters, data)

    def _fit(self, data: Dataset, stage: Stage, seed: int) -> Labeller:
        require_distinct(data, self.n_clusters)

        def descend(run: Stage, run_seed: int) -> State:
            start = run.once("seeding", lambda _: first_centers(self.init, self.n_clusters, data, run_seed))
            found = fuzzy_descent(data, start, run, self.fuzziness, self.max_iter, self.tol)
            centers = found.centers.astype(data.dtype)
            _, pulls, objective = fuzzy_means(data, centers, self.fuzziness)
            return {**found._asdict(), "centers": centers, "objective": objective, "pull": float(pulls.sum())}

        n_runs = self.n_init if isinstance(self.init, str) else 1
        best = best_of_runs(stage, "fuzzy c-means", n_runs, seed, descend)
        adopt_run(self, best)
        centers = self.cluster_centers_
        gaps = Points("sqeuclidean", centers, np.arange(len(centers))).nearest_two(centers).second
        if len(centers) > 1 and (n_close := np.sum(gaps * best["pull"] < COINCIDENT * self.inertia_)):
            self.notes_.append(
                f"{n_close} centres nearly coincide with others: lower fuzziness, or ask for fewer clusters"
            )
        return self._labeller(data)

    def predict_proba(self, X: Any) -> Array:
        """The membership of each row in each cluster. A row's memberships sum to 1."""

        def memberships(block: Block) -> Array:
            squared = pairwise_distances(block.rows, self.cluster_centers_, "sqeuclidean")
            least = squared.min(axis=1, keepdims=True)
            shares = np.divide(least, squared, out=np.ones_like(squared), where=squared > least)
            shares **= 1 / (self.fuzziness - 1)
            return shares / shares.sum(axis=1, keepdims=True)

        return self._fitted_dataset(X).per_row(memberships, np.float64, len(self.cluster_centers_))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the fuzzy objective of the fitted centres over all rows of X."""
        return -fuzzy_means(self._fitted_dataset(X, sample_weight), self.cluster_centers_, self.fuzziness)[2]
