"""Several methods over many seeds at one budget, beside restarts of k-means."""

import itertools
import logging
import numbers
import statistics
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from hpcclust.data.columns import classes_of
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import require_distinct
from hpcclust.engine.driver import Stage, State, Step, stage_for_fit
from hpcclust.engine.estimator import Clusterer
from hpcclust.engine.identity import plain
from hpcclust.errors import InputError
from hpcclust.parallel.team import Team
from hpcclust.partition.kmeans import KMeans
from hpcclust.partition.variants.supervision import known_checksum
from hpcclust.registry import METHODS, method_name, resolve
from hpcclust.studies.agreement import Classes, agreement
from hpcclust.studies.comparison import Comparison, Series
from hpcclust.studies.trials import SQUARES, Budget, Contest, Entry, run_trial

log = logging.getLogger("hpcclust")

SEARCHES = ("ant", "cuckoo", "gsa")
DEFAULT_SECONDS = 1.0
MAX_KS = 1000
MAX_RUNS = 100_000
MAX_COPIED_BYTES = 1 << 26  # up to this, every rank takes a copy of the data and runs of its own


def compare(
    X: Any,
    methods: Iterable[str | Clusterer] | Mapping[str, str | Clusterer] = SEARCHES,
    n_clusters: int | Iterable[int] | None = None,
    *,
    n_seeds: int = 10,
    time_limit: float | None = None,
    max_evals: int | None = None,
    truth: Any = None,
    sample_weight: Any = None,
    random_state: Any = None,
) -> Comparison:
    """Run each method with `n_seeds` seeds at an equal budget. Collective if X is a Dataset.

    Parameters
    ----------
    X : array, DataFrame or Dataset
    methods : names as for --method, or estimators, or a mapping from names of your own to either
        k-means restarts are always added, and k-medoids restarts if a method has that objective.
    n_clusters : int, several, or None
        With None, estimators keep their own. Methods that find k themselves ignore it.
    time_limit, max_evals : the budget of one run, as seconds or as evaluations; by default one second
        A search spends it by itself. Other iterative methods restart until it is gone; the rest run once.
    truth : the known class of each of this rank's rows; by default the truth that X was loaded with
        It is used for scoring only.
    random_state : int, Generator, RandomState or None
        The runs have the seeds `seed`, `seed + 1` and so on, where `seed` is kept in the result.
    """
    with (X.team if isinstance(X, Dataset) else Team()).together():
        budget, ks = _budget(time_limit, max_evals), _ks(n_clusters)
        _require_count("n_seeds", n_seeds)
        KMeans(random_state=random_state).check_settings()
        entries = _entries(methods, ks)
        if len(entries) * n_seeds > MAX_RUNS:
            raise InputError(f"that would be {len(entries) * n_seeds:,} runs; the limit is {MAX_RUNS:,}")
    data, has_points = _checked_data(X, sample_weight, entries)
    ks = ks or sorted({entry.k for entry in entries if entry.k})
    require_distinct(data, max(ks, default=1))
    classes = _classes(truth, data)
    settings = {
        "method": "compare",
        "methods": [_described(entry) for entry in entries],
        "n_seeds": n_seeds,
        "budget": str(budget),
        "the checksum of the true classes": classes and known_checksum(classes.codes, data),
    }
    data.team.require_same(settings, "the settings")
    with stage_for_fit(data.team) as stage:
        seed = stage.begin_fit(data, settings, random_state)
        arena = _Arena(Contest(data, (X, sample_weight), classes, budget), range(seed, seed + n_seeds))
        series = arena.run(entries, stage.child("methods"))
        ks = ks or sorted({statistics.median_low(each.values("n_clusters").tolist()) for each in series})
        series += arena.run(_missing_baselines(entries, ks, has_points), stage.child("restarts"))
    return Comparison(series, budget, seed, list(classes.names) if classes else [], data.team)


def _described(entry: Entry) -> str:
    settings = entry.estimator.get_params()
    settings.pop("random_state", None)  # each run has a seed of its own
    return f"{entry.name}: { {name: plain(value) for name, value in settings.items()} }"


def _require_count(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Integral) or value < 1:
        raise InputError(f"{name} must be a whole number from 1 up, not {value!r}")


def _budget(time_limit: float | None, max_evals: int | None) -> Budget:
    if max_evals is not None:
        if time_limit is not None:
            raise InputError("give one budget for all methods: a time limit or evaluations, not both")
        _require_count("max_evals", max_evals)
        return Budget(None, int(max_evals))
    if time_limit is not None and not (isinstance(time_limit, numbers.Real) and 0 < time_limit < np.inf):
        raise InputError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
    return Budget(time_limit or DEFAULT_SECONDS, None)


def _ks(n_clusters: Any) -> list[int]:
    if n_clusters is None:
        return []
    ks = list(itertools.islice(n_clusters, MAX_KS + 1)) if isinstance(n_clusters, Iterable) else [n_clusters]
    if not 1 <= len(ks) <= MAX_KS:
        raise InputError(f"the range of k must have from 1 to {MAX_KS:,} values")
    for k in ks:
        _require_count("the number of clusters", k)
    return sorted(set(map(int, ks)))


def _checked_data(X: Any, sample_weight: Any, entries: list[Entry]) -> tuple[Dataset, bool]:
    """Collective. X as a Dataset that suits all entries, and whether its rows are points for k-means."""
    has_points = all(entry.medoid_metric != "precomputed" for entry in entries)
    for entry in {entry.name: entry for entry in entries}.values():  # each method at its largest k
        estimator = clone(entry.estimator)
        data = estimator._dataset(X, sample_weight, reset=True)
        with data.team.together():
            estimator._check_parameters(data)
            has_points &= not getattr(estimator, "schema_", {}).get("categorical")
    if classes_of(data, "known"):
        raise InputError("a comparison takes no known labels, since they would steer only k-means")
    data.survey  # noqa: B018  (refuses bad values before any work)
    return data, has_points


def _entries(methods: Any, ks: list[int]) -> list[Entry]:
    entries = []
    for name, method in _named(methods).items():
        entry = Entry(name, _estimator(method))
        if entry.k and not ks and isinstance(method, str):
            raise InputError(f"{name} needs the number of clusters")
        if entry.k and ks:
            entries += [Entry(name, clone(entry.estimator).set_params(n_clusters=k)) for k in ks]
        else:
            entries.append(entry)
    if not entries:
        raise InputError("there are no methods to compare")
    return entries


def _named(methods: Any) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        return {str(name): method for name, method in methods.items()}
    named: dict[str, Any] = {}
    for method in [methods] if isinstance(methods, str | Clusterer) else methods:
        name = method_name(_estimator(method))
        named[f"{name} #{len(named) + 1}" if name in named else name] = method
    return named


def _estimator(method: Any) -> Clusterer:
    if isinstance(method, Clusterer):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"{method!r} is no hpcclust estimator, nor one of {', '.join(METHODS)}")
    return resolve(METHODS[method])()


def _missing_baselines(entries: list[Entry], ks: list[int], has_points: bool) -> list[Entry]:
    metrics = sorted({entry.medoid_metric for entry in entries if entry.medoid_metric})
    usual = {SQUARES: KMeans()} if has_points else {}
    for metric in metrics:
        name = "kmedoids" if len(metrics) == 1 else f"kmedoids {metric}"
        usual[name] = resolve(METHODS["kmedoids"])(metric=metric)
    present = {(entry.measure, entry.k) for entry in entries if entry.is_baseline}
    taken = {entry.name for entry in entries}
    baselines = [
        Entry(f"{name} (default)" if name in taken else name, clone(estimator).set_params(n_clusters=k))
        for name, estimator in usual.items()
        for k in ks
    ]
    return [entry for entry in baselines if (entry.measure, entry.k) not in present]


def _classes(truth: Any, data: Dataset) -> Classes | None:
    if data.team.any(truth is not None):
        classes = Classes.of(() if truth is None else truth, data.team)
    elif loaded := classes_of(data, "truth"):
        classes = Classes(*loaded)
    else:
        return None
    agreement(classes, np.zeros(data.n_local, np.int32), data.team)  # refuses unusable classes at once
    return classes


class _Arena:
    """Where runs take place: each on one rank if the data is small, otherwise each on all ranks."""

    def __init__(self, contest: Contest, seeds: range) -> None:
        data, classes = contest.data, contest.classes
        self._team, self._seeds, self._together = data.team, seeds, contest
        self._alone: Contest | None = None
        is_small = data.n_rows * data.n_columns * data.dtype.itemsize <= MAX_COPIED_BYTES
        if is_small and not data.is_streamed and len(seeds) > 1:
            rows, weights = data.take_weighted(np.arange(data.n_rows))
            self._alone = contest._replace(
                data=Dataset.private(rows, weights if data.is_weighted else None),
                classes=classes and classes._replace(codes=data.team.concatenate(classes.codes)),
            )

    def run(self, entries: list[Entry], stage: Stage) -> list[Series]:
        trials = [(entry, seed) for entry in entries for seed in self._seeds]
        if trials and self._team.rank == 0:
            log.info("%s: %d run(s), with %s for each", stage.name, len(trials), self._together.budget)
        if self._alone and self._alone.budget.time_limit:
            self._warm_up(entries, self._alone._replace(budget=Budget(None, 1)))

        def one_more(state: State) -> Step:
            """A step is one run at any rank count, so it may find its record made by an earlier step."""
            place, done = state["place"], state["done"]
            if place == len(done):
                records = self._next_records(trials[place : place + self._team.size])
                done = done | {str(number): record for number, record in enumerate(records, place)}
            return Step({"place": place + 1, "done": done}, {}, place + 1 == len(trials))

        done = stage.iterate(lambda: {"place": 0, "done": {}}, one_more, len(trials)).state["done"]
        records = iter([done[str(place)] for place in range(len(trials))])
        return [Series(entry, [next(records) for _ in self._seeds]) for entry in entries]

    def _warm_up(self, entries: list[Entry], briefly: Contest) -> None:
        """Otherwise a method's first run would spend its time on imports and on loading kernels."""
        with self._team.together():
            for entry in {entry.name: entry for entry in reversed(entries)}.values():
                if not entry.estimator._compares_categories():
                    run_trial(entry, briefly, self._seeds[0])

    def _next_records(self, trials: list[tuple[Entry, int]]) -> list[State]:
        # A copy of the rows lacks the columns' names and categories.
        if not self._alone or any(entry.estimator._compares_categories() for entry, _ in trials):
            return [run_trial(trials[0][0], self._together, trials[0][1])]
        with self._team.together():
            mine = [run_trial(entry, self._alone, seed) for entry, seed in trials[self._team.rank :][:1]]
        return [record for records in self._team.allgather(mine) for record in records]
