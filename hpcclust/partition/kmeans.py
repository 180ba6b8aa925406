"""k-means."""

from typing import Any

import numpy as np
from sklearn.utils._param_validation import StrOptions

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import random_rows, require_distinct
from hpcclust.data.survey import LARGEST_VALUE
from hpcclust.engine.driver import Stage, State, Step
from hpcclust.engine.estimator import COUNT, NON_NEGATIVE, RANDOM_STATE, Labeller
from hpcclust.engine.nearest import NearestCenters
from hpcclust.errors import InputError
from hpcclust.parallel.streams import stream_key
from hpcclust.partition.centroids import CentroidClusterer
from hpcclust.partition.lloyd import Lloyd
from hpcclust.partition.seeding import spread_centers


class KMeans(CentroidClusterer):
    """Minimises the weighted sum of squared Euclidean distances from rows to their nearest centres.

    Parameters
    ----------
    n_clusters : int
    init : "k-means++", "random" or array of shape (n_clusters, n_columns)
        "k-means++" seeds surplus centres on an importance sample and merges them down. "random" takes
        rows at random. From an array, the fit is exactly Lloyd's iterations.
    n_init : int or "auto"
        Runs from different starts, of which the best is kept. "auto" is 10 for "random", otherwise 1.
    max_iter : int
        The most iterations over all rows in one run.
    tol : float
        A run stops when the centres' squared shifts sum to at most `tol` times the variance per column
        within the clusters. With 0 it stops when no centre moves.
    random_state : int, Generator, RandomState or None
        The seed that was used is kept in `seed_`.
    """

    _parameter_constraints = {
        "n_clusters": COUNT,
        "init": [StrOptions({"k-means++", "random"}), "array-like"],
        "n_init": [*COUNT, StrOptions({"auto"})],
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _check_parameters(self, data: Dataset) -> None:
        super()._check_parameters(data)
        if not isinstance(self.init, str):
            centers, expected = np.asarray(self.init, dtype=np.float64), (self.n_clusters, data.n_columns)
            if centers.shape != expected:
                raise InputError(f"init has shape {centers.shape}, but (n_clusters, columns) is {expected}")
            if not (np.abs(centers) <= LARGEST_VALUE).all():
                raise InputError(f"init holds NaN, infinity or a magnitude above {LARGEST_VALUE:g}")

    def _n_runs(self) -> int:
        if not isinstance(self.init, str):
            return 1
        return (10 if self.init == "random" else 1) if self.n_init == "auto" else int(self.n_init)

    def _start(self, data: Dataset, seed: int) -> Array:
        if not isinstance(self.init, str):
            return np.asarray(self.init, dtype=np.float64)
        if self.init == "random":
            return data.take(random_rows(data, self.n_clusters, seed))
        return spread_centers(data, self.n_clusters, seed)

    def _fit(self, data: Dataset, stage: Stage, seed: int) -> Labeller:
        require_distinct(data, self.n_clusters)
        engines: list[NearestCenters] = []  # of the latest run only, whose bounds make labelling cheap

        def run_once(best: State) -> Step:
            engines.clear()
            number = best["runs"]
            run = stage.child(f"run {number + 1}" if self._n_runs() > 1 else "k-means")
            lloyd = Lloyd(data, run.once("seeding", lambda _: self._start(data, stream_key(seed, number))))
            found = lloyd.run(run, self.max_iter, self.tol)._asdict()
            # Labels and objective belong to the centres as they are returned, in the data's type.
            found["centers"] = found["centers"].astype(data.dtype)
            lloyd.nearest.move_to(found["centers"])
            found["objective"] = lloyd.nearest.objective()
            engines.append(lloyd.nearest)
            best = found if found["objective"] < best["objective"] else best
            return Step({**best, "runs": number + 1}, {"objective": best["objective"]})

        best = stage.iterate(lambda: {"runs": 0, "objective": np.inf}, run_once, self._n_runs()).state
        self.cluster_centers_, self.inertia_ = best["centers"], best["objective"]
        self.n_iter_, self.converged_, self.history_ = best["n_iter"], best["converged"], best["history"]
        if engines and np.array_equal(engines[0].centers, self.cluster_centers_):
            return lambda block: engines[0].assign(block).labels
        return self._labeller(data)
