"""Fuzzy c-means."""

import math
import numbers
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import require_distinct
from hpcclust.engine.driver import Stage, State, unwatched
from hpcclust.engine.estimator import COUNT, NON_NEGATIVE, RANDOM_STATE, Labeller
from hpcclust.engine.groups import grouped_sums
from hpcclust.engine.metrics import Points, in_order, prepared
from hpcclust.engine.summary import spread_summary
from hpcclust.kernels.fuzzy import BATCH, add_pulls
from hpcclust.kernels.metrics import WIDTH
from hpcclust.parallel.threads import PerThread
from hpcclust.partition.centroids import CentroidClusterer
from hpcclust.partition.leaps import Update, carried_over, descent, starting_at
from hpcclust.partition.starts import INIT, adopt_run, best_of_runs, check_init, count_runs, first_centers

GROUP_TERMS = 1 << 25  # about twice the rows x centres x columns in one call of the kernel
MIN_GROUP_ROWS = 1024
SAMPLE_ROWS = 16384
SETTLING_STEPS = 100  # on a sample
SETTLING_TOLERANCE = 1e-7
COINCIDENT = 1e-3  # of a typical row's squared distance to its centre


class FuzzyMeans:
    """Bezdek's update on one Dataset."""

    def __init__(self, data: Dataset, n_centers: int, fuzziness: float) -> None:
        self._data, self._fuzziness, self._picks = data, float(fuzziness), in_order(n_centers)
        width = data.n_columns
        self._origin = np.full(round_up(width + 1, WIDTH), -1.0)
        self._origin[:width] = data.survey.origin
        shapes = (max(width, BATCH) * WIDTH,), (len(self._picks), BATCH)
        self._scratch = PerThread(lambda: [aligned_zeros(shape, np.float64) for shape in shapes])
        # Groups of equal size, in a number that 2, 4, 8, ... threads share evenly.
        n_groups = 2 << (data.n_rows * n_centers * (width + 16) // GROUP_TERMS).bit_length()
        self._group_rows = max(-(-data.n_rows // n_groups), MIN_GROUP_ROWS)

    def __call__(self, centers: Array) -> Update:
        """Collective."""
        centers, origin, (n_centers, width) = prepared(centers, "sqeuclidean"), self._origin, centers.shape
        picks, fuzziness, shape = (
            self._picks,
            self._fuzziness,
            (len(origin) // WIDTH, len(self._picks), WIDTH),
        )

        def pull(group: Block) -> Array:
            totals = aligned_zeros((math.prod(shape) + 1,), np.float64)
            buffers = *self._scratch.get(), totals[:-1].reshape(shape)
            totals[-1] = add_pulls(group.rows, group.weights, centers, picks, origin, fuzziness, buffers)
            return totals

        totals = grouped_sums(self._data, pull, self._group_rows)
        sums = totals[:-1].reshape(shape).transpose(1, 0, 2)[:n_centers].reshape(n_centers, -1)
        pulls, means = sums[:, width : width + 1], centers - origin[:width]
        np.divide(sums[:, :width], pulls, out=means, where=pulls > 0)
        return Update(means + origin[:width], pulls.flatten(), float(totals[-1]))


class FuzzyCMeans(CentroidClusterer):
    """Minimises the sum of weight x membership^fuzziness x squared distance over all rows and centres.

    `predict_proba` gives the memberships. A row's label is its largest one, which is its nearest centre.

    Parameters
    ----------
    n_clusters : int
    fuzziness : float
        The exponent m, above 1. Near 1 the method is k-means; data of many columns needs less than 2.
    init : "k-means++", "random" or array of shape (n_clusters, n_columns)
        From an array, the fit is exactly Bezdek's iterations. Otherwise they are extrapolated.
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

        update = FuzzyMeans(data, self.n_clusters, self.fuzziness)

        def descend(run: Stage, run_seed: int) -> State:
            start = run.once("seeding", lambda _: self._start(data, run_seed))
            found = descent(update, start, run, self.max_iter, self.tol)
            centers = found.state["centers"].astype(data.dtype)
            _, pulls, objective = update(centers)
            course = {"n_iter": found.n_steps, "converged": found.converged, "history": found.history}
            return course | {"centers": centers, "objective": objective, "pull": float(pulls.sum())}

        n_runs = count_runs(self.init, self.n_init)
        best = best_of_runs(stage, "fuzzy c-means", n_runs, seed, descend)
        adopt_run(self, best)
        centers = self.cluster_centers_
        gaps = Points("sqeuclidean", centers, np.arange(len(centers))).nearest_two(centers).second
        if len(centers) > 1 and (n_close := np.sum(gaps * best["pull"] < COINCIDENT * self.inertia_)):
            self.notes_.append(
                f"{n_close} centres nearly coincide with others: lower fuzziness, or ask for fewer clusters"
            )
        return self._labeller(data)

    def _start(self, data: Dataset, seed: int) -> State:
        """Collective. Large data starts where a descent on a sample ends, and with what that has learnt."""
        k, is_given = self.n_clusters, not isinstance(self.init, str)
        size = max(SAMPLE_ROWS, 64 * k, min(data.n_rows // 16, 1024 * k))
        if is_given or data.n_rows < 4 * size:
            return starting_at(first_centers(self.init, k, data, seed), leaps=not is_given)
        sample = spread_summary(data, size, seed)
        start = starting_at(first_centers(self.init, k, sample, seed), leaps=True)
        update = FuzzyMeans(sample, k, self.fuzziness)
        return carried_over(descent(update, start, unwatched(data.team), SETTLING_STEPS, SETTLING_TOLERANCE))

    def predict_proba(self, X: Any) -> Array:
        """The membership of each row in each cluster. A row's memberships sum to 1."""
        data, centers = self._fitted_dataset(X), Points.anywhere("sqeuclidean", self.cluster_centers_)

        def memberships(rows: Array, out: Array) -> None:
            squared = centers.distances(rows)
            least = squared.min(axis=1, keepdims=True)
            shares = np.divide(least, squared, out=np.ones_like(squared), where=squared > least)
            shares **= 1 / (self.fuzziness - 1)
            np.divide(shares, shares.sum(axis=1, keepdims=True), out=out)

        return data.table(memberships, np.float64, len(centers))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the fuzzy objective of the fitted centres over all rows of X."""
        data, centers = self._fitted_dataset(X, sample_weight), self.cluster_centers_
        return -FuzzyMeans(data, len(centers), self.fuzziness)(centers).objective
