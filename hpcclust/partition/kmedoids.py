"""k-medoids."""

import functools
from typing import Any

import numpy as np
from sklearn.utils._param_validation import StrOptions

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import random_rows, require_distinct
from hpcclust.engine.distance_matrix import distance_matrix, suits_matrix
from hpcclust.engine.driver import Stage, State, Step
from hpcclust.engine.estimator import COUNT, NON_NEGATIVE, POSITIVE, RANDOM_STATE, Labeller
from hpcclust.engine.metrics import METRICS, check_metric
from hpcclust.errors import InputError
from hpcclust.parallel.streams import stream_key
from hpcclust.partition.medoid_seeding import spread_medoids
from hpcclust.partition.medoids import MedoidRule, require_apart
from hpcclust.partition.pam import best_swaps, build
from hpcclust.partition.refining import MAX_EXACT_ROWS, TOLERANCE, refine
from hpcclust.partition.swaps import Refined, positive_rows


class KMedoids(MedoidRule):
    """Minimises the weighted sum of distances from rows to their nearest medoids, which are rows too.

    Parameters
    ----------
    n_clusters : int
    metric : "euclidean", "sqeuclidean", "manhattan", "cosine", "chebyshev", "hamming" or "precomputed"
        With "precomputed", X[i, j] is the cost of serving row i from row j. It need not be symmetric.
    algorithm : "fasterpam" or "pam"
        "fasterpam" swaps as soon as a batch of candidates holds a gain. "pam" tries every candidate
        and then makes the one best swap.
    init : "auto", "k-medoids++", "build", "random" or array of n_clusters row numbers
        "k-medoids++" solves a sample first. "build" is PAM's greedy start. "auto" is "build" for
        "pam", otherwise "k-medoids++".
    n_init : int
        Runs from different starts, of which the best is kept.
    max_iter : int
        The most sweeps over the candidates, or rounds of sampled ones, in one run.
    max_exact_rows : int
        Up to this many rows, and with any precomputed matrix, all rows are candidates and the fit ends
        where no single swap helps; `is_swap_optimum_` says whether it did. Above, candidates are sampled.
    tol : float
        Sampling stops when a round lowers the objective by less than this share.
    time_limit : float or None
        Seconds after which no more swaps are sought.
    random_state : int, Generator, RandomState or None
        The seed that was used is kept in `seed_`.
    """

    _parameter_constraints = {
        "n_clusters": COUNT,
        "metric": [StrOptions(set(METRICS))],
        "algorithm": [StrOptions({"fasterpam", "pam"})],
        "init": [StrOptions({"auto", "k-medoids++", "build", "random"}), "array-like"],
        "n_init": COUNT,
        "max_iter": COUNT,
        "max_exact_rows": COUNT,
        "tol": NON_NEGATIVE,
        "time_limit": [*POSITIVE, None],
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        algorithm: str = "fasterpam",
        init: Any = "auto",
        n_init: int = 1,
        max_iter: int = 300,
        max_exact_rows: int = MAX_EXACT_ROWS,
        tol: float = TOLERANCE,
        time_limit: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.algorithm = algorithm
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.max_exact_rows = max_exact_rows
        self.tol = tol
        self.time_limit = time_limit
        self.random_state = random_state

    def _start_name(self) -> str:
        if not isinstance(self.init, str):
            return "given"
        if self.init == "auto":
            return "build" if self.algorithm == "pam" else "k-medoids++"
        return self.init

    def _samples(self, data: Dataset) -> bool:
        return data.n_rows > self.max_exact_rows and self.metric != "precomputed"

    def _check_parameters(self, data: Dataset) -> None:
        super()._check_parameters(data)
        if self._samples(data) and (self.algorithm == "pam" or self._start_name() == "build"):
            raise InputError(
                f"PAM and its BUILD compare all pairs of rows for every step, and {data.n_rows:,} rows are "
                f"past max_exact_rows={self.max_exact_rows:,}: raise it, or keep the default algorithm"
            )
        if self._start_name() == "given":
            indices = np.asarray(self.init)
            if indices.shape != (self.n_clusters,) or indices.dtype.kind not in "iu":
                raise InputError(
                    f"init must be {self.n_clusters} row numbers, but has shape {indices.shape} "
                    f"and type {indices.dtype}"
                )
            if indices.min() < 0 or indices.max() >= data.n_rows or len(set(indices)) < len(indices):
                raise InputError(f"init must hold different row numbers from 0 to {data.n_rows - 1}")

    def _start(self, data: Dataset, matrix: Dataset | None, stage: Stage, seed: int) -> Array:
        match self._start_name():
            case "build":
                return build(data, self.metric, self.n_clusters, stage)
            case "random":
                return random_rows(data, self.n_clusters, seed)
            case "k-medoids++" if matrix:
                start = spread_medoids(matrix, "precomputed", self.n_clusters, seed)
                return refine(matrix, "precomputed", start, stage, seed).indices
            case "k-medoids++":
                return spread_medoids(data, self.metric, self.n_clusters, seed)
        if len(indices := positive_rows(data, np.asarray(self.init, np.int64))) < self.n_clusters:
            raise InputError("init holds a row of weight 0, which cannot be a medoid")
        return indices

    def _descend(
        self,
        data: Dataset,
        matrix: Dataset | None,
        indices: Array,
        stage: Stage,
        seed: int,
        seconds: float | None,
    ) -> Refined:
        if self.algorithm == "pam":
            return best_swaps(data, self.metric, indices, stage, self.max_iter, seconds)
        return refine(
            data,
            self.metric,
            indices,
            stage,
            seed,
            self.max_iter,
            seconds,
            self.tol,
            self.max_exact_rows,
            matrix,
        )

    def _fit(self, data: Dataset, stage: Stage, seed: int) -> Labeller:
        check_metric(data, self.metric)
        require_distinct(data, self.n_clusters)
        n_runs = 1 if self._start_name() in ("given", "build") else self.n_init
        has_matrix = self.algorithm != "pam" and not self._samples(data) and suits_matrix(data, self.metric)
        matrix = functools.cache(lambda: distance_matrix(data, self.metric) if has_matrix else None)

        def run_once(best: State) -> Step:
            number = best["runs"]
            run, run_seed = (
                stage.child(f"run {number + 1}" if n_runs > 1 else "k-medoids"),
                stream_key(seed, number),
            )
            start = run.once("seeding", lambda seeding: self._start(data, matrix(), seeding, run_seed))
            # The clock of `run` includes its seeding, but not the runs before it.
            seconds = self.time_limit and self.time_limit - best["seconds"]
            found = self._descend(data, matrix(), start, run, run_seed, seconds)._asdict()
            spent = best["seconds"] + run.seconds() if self.time_limit else 0.0
            best = found if found["objective"] < best["objective"] else best
            state = {**best, "runs": number + 1, "seconds": spent}
            return Step(state, {"objective": best["objective"]}, spent >= (self.time_limit or np.inf))

        best = stage.iterate(lambda: {"runs": 0, "seconds": 0.0, "objective": np.inf}, run_once, n_runs).state
        self._set_medoids(data, best["indices"])
        self.inertia_, self.is_swap_optimum_ = best["objective"], best["is_swap_optimum"]
        self.n_iter_, self.converged_, self.history_ = best["n_iter"], best["converged"], best["history"]
        if self.inertia_ == 0:
            require_apart(self._medoids())
        if self._samples(data):
            self.notes_.append(
                f"above {self.max_exact_rows:,} rows the candidate medoids are sampled, so a single swap may "
                "still help a little; the objective is over all rows"
            )
        return self._labeller(data)
