"""One method with one seed under a budget, scored so that it can stand beside the others."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.sample import label_counts
from hpcclust.engine.driver import State, working_clock
from hpcclust.engine.estimator import Clusterer
from hpcclust.engine.labelled import LabelSums
from hpcclust.engine.nearest import NearestCenters, row_costs
from hpcclust.parallel.streams import stream_key
from hpcclust.parallel.sums import ExactSums
from hpcclust.registry import method_name
from hpcclust.studies.agreement import Classes, agreement

SQUARES = "kmeans"


class Budget(NamedTuple):
    """Exactly one of the two is set."""

    time_limit: float | None
    max_evals: int | None

    def __str__(self) -> str:
        if self.time_limit:
            return f"{self.time_limit:g} s"
        return f"{self.max_evals:,} evaluation{'' if self.max_evals == 1 else 's'}"


class Entry(NamedTuple):
    """A method at one k."""

    name: str
    estimator: Clusterer

    @property
    def k(self) -> int | None:
        """None if the method finds it."""
        settings = self.estimator.get_params()
        if "n_clusters" not in settings or settings.get("distance_threshold"):
            return None
        return settings["n_clusters"] or 2  # what None means to Agglomerative

    @property
    def medoid_metric(self) -> str | None:
        settings = self.estimator.get_params()
        has_medoids = "kmedoids" in (method_name(self.estimator), settings.get("objective"))
        return settings["metric"] if has_medoids else None

    @property
    def measure(self) -> str:
        """What its runs are judged by. Unless it has medoids or categories, that is the sum of squares."""
        if self.medoid_metric:
            return f"kmedoids {self.medoid_metric}"
        return "kprototypes" if method_name(self.estimator) == "kprototypes" else SQUARES

    @property
    def is_search(self) -> bool:
        """Whether it spends a budget by itself."""
        return "max_evals" in self.estimator.get_params()

    @property
    def is_baseline(self) -> bool:
        """Whether it is the plain method of its measure, as it comes."""
        settings, usual = self.estimator.get_params(), type(self.estimator)().get_params()
        free = {"n_clusters", "metric", "categorical", "random_state"}
        is_usual = all(np.array_equal(settings[name], usual[name]) for name in usual.keys() - free)
        return is_usual and self.minimises_measure and method_name(self.estimator) == self.measure.split()[0]

    @property
    def minimises_measure(self) -> bool:
        settings, method = self.estimator.get_params(), method_name(self.estimator)
        if self.measure != SQUARES:
            return True
        if self.is_search:
            return (method, settings["variant"]) != ("ant", "published")
        return method == "kmeans" and settings["metric"].endswith("euclidean") and not settings["trim"]


class Contest(NamedTuple):
    """What all runs share."""

    data: Dataset
    given: tuple[Any, Any]  # X and sample_weight for a method that reads column names or categories
    classes: Classes | None
    budget: Budget

    def fitted(self, estimator: Clusterer, **wishes: Any) -> Any:
        """A fitted copy, with those of the wishes that it has parameters for."""
        settings = {name: wishes[name] for name in wishes.keys() & estimator.get_params()}
        X, weights = self.given if estimator._compares_categories() else (self.data, None)
        return clone(estimator).set_params(**settings).fit(X, sample_weight=weights)


class _Spent(NamedTuple):
    model: Any
    n_starts: int
    curve: list[tuple[float, float, float]]  # seconds, evaluations, the best objective by then


def run_trial(entry: Entry, contest: Contest, seed: int) -> State:
    """Collective. The storable record of one run."""
    data, classes, settings = contest.data, contest.classes, entry.estimator.get_params()
    if entry.is_search:
        spent = _search(entry.estimator, contest, seed)
    else:
        # More clusters always fit better, so a method that finds k has no best of several starts.
        restarts = bool(entry.k) and {"max_iter", "random_state"} <= settings.keys()
        spent = _restart(entry.estimator, contest, seed, restarts)
    model, curve = spent.model, np.array(spent.curve)
    n_clusters = len(model.cluster_centers_)
    if not entry.minimises_measure:
        curve = np.array([[*curve[-1, :2], sum_of_squares(data, model.labels_, n_clusters)]])
    record = {
        "seed": seed,
        "n_clusters": n_clusters,
        "objective": float(curve[-1, 2]),
        "own_objective": float(model.inertia_),
        "seconds": float(curve[-1, 0]),
        "evaluations": int(curve[-1, 1]),
        "starts": spent.n_starts,
        "n_iter": int(model.n_iter_),
        "curve": curve[(np.diff(curve[:, 2], prepend=np.inf) != 0) | (curve[:, 0] == curve[-1, 0])],
    }
    if classes is not None:
        scores = agreement(classes, model.labels_, data.team)
        record |= {"accuracy": scores.accuracy, "ari": scores.ari, "nmi": scores.nmi}
        record["class_accuracy"] = np.array([scores.class_accuracy.get(c, np.nan) for c in classes.names])
    return record


def _search(estimator: Clusterer, contest: Contest, seed: int) -> _Spent:
    started = working_clock()
    model = contest.fitted(estimator, random_state=seed, **contest.budget._asdict())
    end = contest.data.team.broadcast(working_clock() - started), model.n_evals_, model.inertia_
    along = zip(*(model.history_[key] for key in ("seconds", "n_evals", "objective")), strict=True)
    return _Spent(model, 1, [*along, end])


def _restart(estimator: Clusterer, contest: Contest, seed: int, restarts: bool) -> _Spent:
    """The best of as many starts as begin within the budget. An iteration counts as an evaluation."""
    budget, started = contest.budget, working_clock()
    best: Any = None
    curve: list[tuple[float, float, float]] = []
    n_evals = 0
    while True:
        wishes: dict[str, Any] = {"random_state": stream_key(seed, len(curve)) if curve else seed}
        if budget.time_limit:
            wishes["time_limit"] = budget.time_limit
        elif restarts and budget.max_evals:
            left = budget.max_evals - n_evals
            wishes["max_iter"] = min(left, estimator.get_params()["max_iter"] or left)
        model = contest.fitted(estimator, **wishes)
        best = model if best is None or model.inertia_ < best.inertia_ else best
        n_evals += max(1, model.n_iter_)
        seconds = contest.data.team.broadcast(working_clock() - started)
        curve.append((seconds, n_evals, best.inertia_))
        if (
            not restarts
            or seconds >= (budget.time_limit or np.inf)
            or n_evals >= (budget.max_evals or np.inf)
        ):
            return _Spent(best, len(curve), curve)


def sum_of_squares(data: Dataset, labels: Array, n_clusters: int) -> float:
    """Collective. The k-means objective of any labels. A row labelled -1 counts at its nearest mean."""
    sums, total = LabelSums(data, n_clusters), ExactSums()
    data.map(lambda block: sums.add(block, labels[data.span(block)]))
    means, masses = sums.means()

    def measure(block: Block, fallback: Array) -> None:
        mine = labels[data.span(block)]
        total.add(row_costs(block, means, np.where(mine < 0, fallback, mine).astype(np.int32)))

    if label_counts(labels, n_clusters, data.team).sum() == data.n_rows:
        data.map(lambda block: measure(block, np.zeros(1)))
    else:
        filled = np.flatnonzero(masses) if masses.any() else np.arange(n_clusters)
        NearestCenters(data, means[filled]).visit(lambda block, nearest: measure(block, filled[nearest]))
    return float(total.over(data.team)[0])
