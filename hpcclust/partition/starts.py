"""The `init` and `n_init` settings, for all methods that descend from centres."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils._param_validation import StrOptions

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import random_rows
from hpcclust.data.survey import LARGEST_VALUE
from hpcclust.engine.driver import Stage, State, Step
from hpcclust.errors import InputError
from hpcclust.parallel.streams import stream_key
from hpcclust.partition.seeding import spread_centers

INIT = [StrOptions({"k-means++", "random"}), "array-like"]


def check_init(init: Any, n_clusters: int, data: Dataset) -> None:
    if isinstance(init, str):
        return
    centers, expected = np.asarray(init, dtype=np.float64), (n_clusters, data.n_columns)
    if centers.shape != expected:
        raise InputError(f"init has shape {centers.shape}, but (n_clusters, columns) is {expected}")
    if not (np.abs(centers) <= LARGEST_VALUE).all():
        raise InputError(f"init holds NaN, infinity or a magnitude above {LARGEST_VALUE:g}")


def first_centers(init: Any, n_clusters: int, data: Dataset, seed: int) -> Array:
    """Collective. The float64 centres that `init` stands for."""
    if not isinstance(init, str):
        return np.array(init, dtype=np.float64, order="C")
    if init == "random":
        return data.take(random_rows(data, n_clusters, seed)).astype(np.float64)
    return spread_centers(data, n_clusters, seed)


def count_runs(init: Any, n_init: int) -> int:
    """Given centres leave nothing to vary between runs."""
    return n_init if isinstance(init, str) else 1


def best_of_runs(
    stage: Stage, name: str, n_runs: int, seed: int, run: Callable[[Stage, int], State]
) -> State:
    """The result of least "objective" among those of `run(stage, seed)`; the first, on a tie."""

    def run_once(best: State) -> Step:
        number = best["runs"]
        found = run(stage.child(f"run {number + 1}" if n_runs > 1 else name), stream_key(seed, number))
        best = found if found["objective"] < best["objective"] else best
        return Step({**best, "runs": number + 1}, {"objective": best["objective"]})

    return stage.iterate(lambda: {"runs": 0, "objective": np.inf}, run_once, n_runs).state


def adopt_run(model: Any, run: State) -> None:
    """Make a run's result the model's."""
    model.cluster_centers_, model.inertia_ = run["centers"], run["objective"]
    model.n_iter_, model.converged_, model.history_ = run["n_iter"], run["converged"], run["history"]
