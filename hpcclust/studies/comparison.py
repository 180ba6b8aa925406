"""What a comparison found: its runs, their summary and the rank test."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.engine.driver import State
from hpcclust.io.csv_output import write_csv
from hpcclust.parallel.team import Team
from hpcclust.studies.trials import Budget, Entry

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]
PathLike = str | os.PathLike[str]

LEVEL = 0.05
SAME_OBJECTIVE = 1e-9  # relative; one optimum reached by two routes differs in its last digits
OVERRUN = 1.5
START_UP = 3  # generations
SCORES = ("accuracy", "ari", "nmi")


class Series(NamedTuple):
    """The runs of one method at one k."""

    entry: Entry
    records: list[State]

    def values(self, key: str) -> Array:
        return np.array([record[key] for record in self.records])

    @property
    def heading(self) -> Row:
        return {"method": self.entry.name, "k": self.entry.k, "measure": self.entry.measure}


class Comparison:
    """The same on all ranks. `pandas.DataFrame` takes both `table` and `runs`.

    Attributes
    ----------
    table : a dict for each method and k, ordered by k, measure and mean objective
    runs : a dict for each run
    curves : for each of `runs`, an array whose rows are seconds, evaluations and the objective by then
    notes : sentences for whoever reads the table
    """

    def __init__(
        self, series: list[Series], budget: Budget, seed: int, classes: list[Any], team: Team
    ) -> None:
        self.budget, self.seed, self.classes, self._team = budget, seed, classes, team
        self.series = sorted(
            series, key=lambda it: (it.entry.k or np.inf, it.entry.measure, it.values("objective").mean())
        )
        self.table = [self._summary(each) for each in self.series]
        self._add_rank_tests()
        self.runs = [self._run(each, record) for each in self.series for record in each.records]
        self.curves = [record["curve"] for each in self.series for record in each.records]
        self.notes = self._notes()

    def to_csv(self, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
        """Write `table`. Like the other writers, collective after a comparison on a Dataset."""
        self._write(path, self.table, inputs)

    def runs_to_csv(self, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
        self._write(path, self.runs, inputs)

    def curves_to_csv(self, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
        points = [
            {key: run[key] for key in ("method", "k", "measure", "seed")}
            | {"seconds": seconds, "evaluations": int(evaluations), "objective": objective}
            for run, curve in zip(self.runs, self.curves, strict=True)
            for seconds, evaluations, objective in curve.tolist()
        ]
        self._write(path, points, inputs)

    def plot(self) -> "Figure":
        from hpcclust.studies.comparison_plot import plot_comparison

        return plot_comparison(self)

    def _write(self, path: PathLike, rows: list[Row], inputs: Iterable[PathLike]) -> None:
        write_csv(path, list(rows[0]), (row.values() for row in rows), self._team, inputs)

    def _per_class(self, accuracies: Array) -> Row:
        pairs = zip(self.classes, accuracies.tolist(), strict=True)
        return {f"accuracy {name}": share for name, share in pairs if not np.isnan(share)}

    def _run(self, series: Series, record: State) -> Row:
        keys = ("seed", "n_clusters", "objective", "own_objective", "seconds", "evaluations", "starts")
        row = series.heading | {key: record[key] for key in (*keys, "n_iter")}
        if self.classes:
            row |= {key: record[key] for key in SCORES} | self._per_class(record["class_accuracy"])
        return row

    def _summary(self, series: Series) -> Row:
        objectives = series.values("objective")
        best = float(objectives.min())
        # Relative to the largest, the squares cannot overflow, and equal values have a spread of exactly 0.
        above = (objectives - best) / (objectives.max() or 1)
        row = series.heading | {
            "n_clusters": float(series.values("n_clusters").mean()),
            "best": best,
            "mean": best + float(above.mean() * objectives.max()),
            "std": float(above.std(ddof=1) * objectives.max()) if len(above) > 1 else None,
            "worst": float(objectives.max()),
            **{key: float(series.values(key).mean()) for key in ("seconds", "evaluations", "starts")},
            "p_value": None,
            "verdict": None,
        }
        if self.classes:
            row |= {key: float(series.values(key).mean()) for key in SCORES}
            row |= self._per_class(series.values("class_accuracy").mean(axis=0))
        return row

    def _add_rank_tests(self) -> None:
        """Each method against the restarts of its k and measure, with Holm's correction among them."""
        groups: dict[Any, list[tuple[Series, Row]]] = {}
        for series, row in zip(self.series, self.table, strict=True):
            groups.setdefault((row["k"], row["measure"]), []).append((series, row))
        for group in groups.values():
            baseline = next((series for series, _ in group if series.entry.is_baseline), None)
            if baseline is None:
                continue
            tested = []
            for series, row in group:
                if series is baseline:
                    row["verdict"] = "baseline"
                else:
                    tested.append((*rank_test(series.values("objective"), baseline.values("objective")), row))
            corrected = 0.0
            for place, (p_value, tendency, row) in enumerate(sorted(tested, key=lambda test: test[0])):
                row["p_value"] = corrected = min(1.0, max(corrected, (len(tested) - place) * p_value))
                row["verdict"] = tendency if corrected < LEVEL or tendency == "same" else "unclear"

    def _notes(self) -> list[str]:
        notes = []
        limit = self.budget.time_limit or np.inf
        if slow := sorted({row["method"] for row in self.table if row["seconds"] > OVERRUN * limit}):
            notes.append(f"{', '.join(slow)} took longer than {self.budget}; an equal budget must be larger")
        searches = [each for each in self.series if each.entry.is_search and each.values("objective").any()]
        if young := sorted({each.entry.name for each in searches if each.values("n_iter").max() < START_UP}):
            notes.append(
                f"{', '.join(young)} hardly got past start-up; a larger budget would show the search"
            )
        if any(row["k"] is None for row in self.table):
            notes.append("more clusters always fit better, so methods that find k have no rank test")
        if len(self.series[0].records) < 5 and any(row["p_value"] for row in self.table):
            notes.append("with fewer than 5 seeds the rank test can hardly show a difference")
        return notes


def rank_test(values: Array, baseline: Array) -> tuple[float, str]:
    """The two-sided p-value of the Mann-Whitney U test, and which way `values` tend."""
    from scipy.stats import mannwhitneyu

    ordered, places = np.unique(np.concatenate([values, baseline]), return_inverse=True)
    levels = np.cumsum(np.diff(ordered, prepend=ordered[0]) > SAME_OBJECTIVE * ordered)[places]
    if not levels.any():
        return 1.0, "same"
    test = mannwhitneyu(levels[: len(values)], levels[len(values) :])
    return float(test.pvalue), "better" if 2 * test.statistic < len(values) * len(baseline) else "worse"
