"""What the five methods share: a summary, independent colonies, and labels for all rows."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils._param_validation import Interval

from hpcclust.ants.habitat import LOOSE, Habitat
from hpcclust.ants.score import description_length
from hpcclust.ants.units import Units, find_units
from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import Stage, State, Step
from hpcclust.engine.estimator import RANDOM_STATE, Clusterer, Labeller
from hpcclust.engine.labelled import label_means, stored_labels, sum_of_squares
from hpcclust.engine.nearest import label_once
from hpcclust.engine.summary import summarize
from hpcclust.errors import InputError
from hpcclust.parallel.streams import generator
from hpcclust.parallel.team import Team
from hpcclust.parallel.threads import thread_count, thread_map

MAX_SUMMARY_SIZE = 10_000  # every rank holds the float32 distances of all pairs: 400 MB
MAX_ITEM_VALUES = 1 << 24  # items x columns
MAX_COLONIES = 100_000
COLONIES_PER_THREAD = 4  # between two chances to stop or to save a checkpoint


class Findings(NamedTuple):
    """What one colony made of the items."""

    labels: Array  # any integers, or LOOSE
    n_iter: int
    converged: bool
    attributes: Mapping[str, Array] = MappingProxyType({})  # for the estimator, if this colony wins


def new_dice(random: np.random.Generator) -> Array:
    """A stream for the kernels."""
    return np.array([random.integers(1 << 63), 0])


def nearest_prototypes(points: Array, prototypes: Array) -> Array:
    data = Dataset.private(points)
    return data.per_row(label_once(data, prototypes), np.int32)


@dataclass(kw_only=True, repr=False, eq=False)
class AntClusterer(Clusterer):
    """Independent colonies cluster the *items*: the rows, or a weighted summary of many. The best one wins.

    Parameters
    ----------
    n_colonies : int
        Each has its own random stream, and its own *reach*: the distance below which items are alike.
    min_cluster_share : float
        A group with less than this share of the weight is no cluster, unless it has this share of the items
        and lies apart.
    summary_size : int
        With more rows than this, the ants work on a summary of about this size.
    adapt_units : bool
        Measure each column by its spread among close rows, if the columns differ much in that.
    random_state : int, Generator, RandomState or None
        The seed that was used is kept in `seed_`.

    Attributes
    ----------
    n_clusters_ : int
    used_summary_ : bool
    column_scales_ : array of one float a column
        What the ants multiplied it by.
    reach_ : float
        That of the best colony, between rows so scaled.
    item_indices_, item_labels_ : arrays of one int an item
        Its row in the whole input, and the cluster in which the ants left it, or -1.
    history_ : dict
        Each colony's "score" (lower is better), "n_clusters" and "reach".
    """

    _parameter_constraints = {
        "n_colonies": [Interval(numbers.Integral, 1, MAX_COLONIES, closed="both")],
        "max_iter": [Interval(numbers.Integral, 0, 1 << 31, closed="left")],
        "min_cluster_share": [Interval(numbers.Real, 0, 1, closed="both")],
        "summary_size": [Interval(numbers.Integral, 100, MAX_SUMMARY_SIZE, closed="both")],
        "adapt_units": ["boolean"],
        "random_state": RANDOM_STATE,
    }
    _has_round_clusters = False  # if so, a row goes to the nearest mean instead of the nearest member

    max_iter: int
    n_colonies: int = 16
    min_cluster_share: float = 0.01
    summary_size: int = 1000
    adapt_units: bool = True
    random_state: Any = None

    def _run_colony(self, habitat: Habitat, reach: float, random: np.random.Generator) -> Findings:
        """Runs beside other colonies, on any rank and thread."""
        raise NotImplementedError

    def _check_parameters(self, data: Dataset) -> None:
        super()._check_parameters(data)
        if (n_items := min(data.n_rows, self.summary_size)) * data.n_columns > MAX_ITEM_VALUES:
            raise InputError(
                f"{n_items:,} items x {data.n_columns:,} columns is past the limit of {MAX_ITEM_VALUES:,} "
                "values that the ants hold: lower summary_size, or use fewer columns"
            )

    def _fit(self, data: Dataset, stage: Stage, seed: int) -> Labeller:
        summary = stage.once("summary", lambda _: summarize(data, self.summary_size, seed)._asdict())
        rows = summary["rows"].astype(np.float64)
        units = find_units(rows, self.adapt_units, generator(seed, "units"))
        habitat = Habitat(units.express(rows), summary["weights"], self.min_cluster_share)
        stage.budget_reached()  # with a larger max_iter, every colony runs again
        outcome = self._compete(habitat, data.team, stage.child("colonies"), seed)
        best = outcome["best"]

        self.history_ = outcome["history"]
        self.n_iter_, self.converged_, self.reach_ = best["n_iter"], best["converged"], best["reach"]
        self.used_summary_ = data.n_rows > self.summary_size
        self.item_indices_, self.item_labels_ = summary["indices"], best["members"]
        self.origin_, self.column_scales_ = units
        self.prototypes_, self.prototype_labels_ = self._prototypes(habitat, best["members"])
        self.n_clusters_ = int(best["members"].max()) + 1
        for name, value in best["attributes"].items():
            setattr(self, name, value)
        if self.used_summary_:
            self.notes_.append(
                f"the ants worked on a weighted summary of {habitat.size:,} of the {data.n_rows:,} rows; "
                "labels, centres and objective cover all rows"
            )
        if self.n_clusters_ == 1:
            self.notes_.append("the ants found no separate groups, so all rows are in one cluster")

        label = stored_labels(data, data.per_row(self._labeller(data), np.int32))
        self.cluster_centers_ = label_means(data, label, self.n_clusters_).astype(data.dtype)
        self.inertia_ = sum_of_squares(data, label, self.cluster_centers_)
        return label

    def _compete(self, habitat: Habitat, team: Team, stage: Stage, seed: int) -> State:
        """Collective. The best colony, the first on a tie, and a line of history for each."""
        reaches = habitat.reaches(self.n_colonies)
        batch = COLONIES_PER_THREAD * team.total(thread_count())

        def run(number: int) -> State:
            reach = float(reaches[number])
            findings = self._run_colony(habitat, reach, generator(seed, "colony", number))
            return {"number": number, "reach": reach, **self._judge(habitat, findings, reach)}

        def run_batch(state: State) -> Step:
            history = state["history"]
            due = range(len(history["score"]), self.n_colonies)[:batch]
            with team.together():
                mine = thread_map(run, due[team.rank :: team.size])
            colonies = [colony for of_rank in team.allgather(mine) for colony in of_rank]
            colonies.sort(key=lambda colony: colony["number"])
            history = {key: np.append(line, [one[key] for one in colonies]) for key, line in history.items()}
            best = min([state["best"], *colonies], key=lambda colony: colony["score"])
            return Step({"best": best, "history": history}, {}, due.stop >= self.n_colonies)

        history = {"score": np.empty(0), "n_clusters": np.empty(0, np.int64), "reach": np.empty(0)}
        return stage.iterate(lambda: {"best": {"score": np.inf}, "history": history}, run_batch).state

    def _judge(self, habitat: Habitat, findings: Findings, reach: float) -> State:
        members = habitat.without_small(findings.labels, reach)
        while True:
            if (members == LOOSE).all():
                members = np.zeros(habitat.size, np.int32)
            if self._has_round_clusters:
                labels = nearest_prototypes(habitat.points, habitat.means(members)[0])
            else:
                labels = habitat.nearest_members(members)
            # A cluster can lose all its items to others, when rows repeat or its mean lies outside it.
            is_deserted = (members != LOOSE) & ~np.isin(members, labels)
            if not is_deserted.any():
                break
            members = habitat.without_small(np.where(is_deserted, LOOSE, members), reach)
        return {
            "members": members,
            "n_clusters": int(members.max()) + 1,
            "score": description_length(habitat, members, labels),
            "n_iter": findings.n_iter,
            "converged": bool(findings.converged),
            "attributes": dict(findings.attributes),
        }

    def _prototypes(self, habitat: Habitat, members: Array) -> tuple[Array, Array]:
        if self._has_round_clusters:
            means = habitat.means(members)[0]
            return means, np.arange(len(means), dtype=np.int32)
        return habitat.points[members != LOOSE], members[members != LOOSE]

    def _labeller(self, data: Dataset) -> Labeller:
        units, labels = Units(self.origin_, self.column_scales_), self.prototype_labels_
        return lambda block: labels[nearest_prototypes(units.express(block.rows), self.prototypes_)]
