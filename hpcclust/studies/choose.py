"""Choosing the number of clusters: fit each k, score them all, keep the best."""

import itertools
import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import require_distinct
from hpcclust.engine.driver import State, Step, stage_for_fit
from hpcclust.engine.estimator import Clusterer
from hpcclust.engine.metrics import check_metric
from hpcclust.errors import InputError
from hpcclust.studies.choose_fits import Fits
from hpcclust.studies.labelling import Labelling
from hpcclust.studies.scores import Spread
from hpcclust.studies.silhouette import planned_sample, silhouettes

# criterion: 1 if higher is better, -1 if lower
CRITERIA = {"silhouette": 1, "cluster_silhouette": 1, "calinski_harabasz": 1, "davies_bouldin": -1}
SILHOUETTES = ("silhouette", "silhouette_error", "cluster_silhouette", "cluster_silhouette_error")
COLUMNS = ("k", "objective", *SILHOUETTES, "calinski_harabasz", "davies_bouldin")
MAX_KS = 10_000
SAMPLE_ROWS = 10_000  # for each k, where exact silhouettes would take too long
SCORED_TOGETHER = 32  # clusterings whose exact silhouettes share one set of distances


class Choice(NamedTuple):
    best_k: int
    scores: dict[int, float]  # the criterion for each k
    model: Any  # fitted with `best_k`
    table: dict[str, Array]  # "k", "objective" and every score, one entry for each k
    criterion: str
    notes: list[str]


def choose_k(
    estimator: Any,
    X: Any,
    ks: Iterable[int],
    *,
    criterion: str = "silhouette",
    metric: str | None = None,
    sample_size: int | None = None,
    sample_weight: Any = None,
) -> Choice:
    """Fit copies of `estimator` with each of `ks` clusters, and keep the best. Collective for a Dataset.

    `criterion` is "silhouette", "cluster_silhouette" (averaged within each cluster, then over clusters),
    "calinski_harabasz" or "davies_bouldin"; the lowest k wins a tie. Silhouettes use the estimator's
    metric unless `metric` is given, and `sample_size` as `silhouette` does. `sample_weight` goes to the
    fits; scores count each row once. The table is also left on the model, as `k_scores_`.
    """
    fits = Fits(estimator, X, sample_weight)
    team = fits.data.team
    with team.together():
        wanted = checked_ks(ks, fits.data.n_rows)
    metric = metric or fits.settings.get("metric") or "euclidean"
    team.require_same((wanted, criterion, metric), "the range of k, the criterion and the metric")
    if criterion not in CRITERIA:
        raise InputError(f"the criterion must be one of {', '.join(CRITERIA)}, not {criterion!r}")
    if metric == "precomputed" and criterion not in SILHOUETTES:
        raise InputError(f"{criterion} needs the clusters' means, which a precomputed matrix does not give")
    check_metric(fits.data, metric)
    size = planned_sample(fits.data, metric, sample_size, SAMPLE_ROWS)
    together = SCORED_TOGETHER if size is None else 1

    def step(state: State) -> Step:
        batch = wanted[len(state["table"]["k"]) :][:together]
        models = {k: fits.model(k, stage, seed) for k in batch}
        table = _scored(fits.scored_space(models[batch[0]]), models, metric, size, seed)
        table = {name: np.concatenate([state["table"][name], table[name]]) for name in COLUMNS}
        best_k = _best_k(table, criterion)
        best = fits.keep(models[best_k]) if best_k in models else state["best"]
        return Step({"table": table, "best": best}, {}, batch[-1] == wanted[-1])

    weighted = fits.data.with_weights(sample_weight)
    if isinstance(estimator, Clusterer):
        require_distinct(weighted, wanted[-1])  # now, and not after all the smaller k
    with stage_for_fit(team) as stage:
        asked = {"ks": wanted, "criterion": criterion, "scoring metric": metric, "sample_size": size}
        seed = stage.begin_fit(weighted, fits.settings | asked, fits.random_state)
        start = {"table": {name: np.empty(0, int if name == "k" else float) for name in COLUMNS}, "best": {}}
        state = stage.iterate(lambda: start, step, -(-len(wanted) // together)).state
        table = {name: state["table"][name] for name in COLUMNS}
        if (best_k := _best_k(table, criterion)) is None:
            raise InputError(
                "every fit put all rows together or each row alone, so there is nothing to score"
            )
        model = fits.kept or fits.restored(best_k, seed, state["best"])
        if isinstance(model, Clusterer) and not hasattr(model, "sample_"):
            model.sample_ = model._draw_sample(fits.data, model.labels_, with_medoids=True)._asdict()
    notes = _notes(table, criterion, best_k)
    if weighted.is_weighted:
        notes.append("the fits use the weights, but the scores count every row once")
    model.k_scores_, model.k_criterion_ = table, criterion
    model.notes_ = [*getattr(model, "notes_", ()), *notes]
    scores = dict(zip(wanted, table[criterion].tolist(), strict=True))
    return Choice(best_k, scores, model, table, criterion, notes)


def checked_ks(ks: Iterable[int], n_rows: float = np.inf) -> list[int]:
    """The different ks in ascending order."""
    if not isinstance(ks, Iterable):
        raise InputError(f"ks must be the numbers of clusters to try, such as range(2, 21), not {ks!r}")
    listed = list(itertools.islice(ks, MAX_KS + 1))
    if not listed:
        raise InputError("the range of k is empty")
    if len(listed) > MAX_KS:
        raise InputError(f"the range of k is past the limit of {MAX_KS:,} values")
    for k in listed:
        if not isinstance(k, numbers.Integral) or k < 1:
            raise InputError(f"every k must be a positive whole number, not {k!r}")
    if max(listed) < 2:
        raise InputError("one cluster has no silhouette or other score: the range of k must reach 2")
    if max(listed) > n_rows:
        raise InputError(f"the range of k reaches {max(listed)}, but there are only {n_rows} rows")
    return sorted(set(map(int, listed)))


def _scored(
    data: Dataset, models: dict[int, Any], metric: str, size: int | None, seed: int
) -> dict[str, Array]:
    """Rows labelled -1 are left out. A fit with one cluster has NaN for its scores."""
    labellings = [Labelling(data, model.labels_, ignore=-1) for model in models.values()]
    places = [place for place, labelling in enumerate(labellings) if len(labelling) > 1]
    table = {name: np.full(len(models), np.nan) for name in COLUMNS}
    table["k"] = np.array(list(models))
    table["objective"][:] = [getattr(model, "inertia_", np.nan) for model in models.values()]
    for place, found in zip(
        places, silhouettes(data, [labellings[i] for i in places], metric, size, seed), strict=True
    ):
        scores = dict(zip(SILHOUETTES, found[:4], strict=True))
        if metric != "precomputed":
            spread = Spread(labellings[place])
            # Clusters of copies are a perfect fit, unless every row is merely alone.
            has_copies = labellings[place].sizes.max() > 1
            scores["calinski_harabasz"] = spread.calinski_harabasz(np.inf if has_copies else np.nan)
            scores["davies_bouldin"] = spread.davies_bouldin()
        for name, score in scores.items():
            table[name][place] = score
    return table


def _best_k(table: dict[str, Array], criterion: str) -> int | None:
    merits = CRITERIA[criterion] * table[criterion]
    return None if np.isnan(merits).all() else int(table["k"][np.nanargmax(merits)])


def _notes(table: dict[str, Array], criterion: str, best_k: int) -> list[str]:
    scored = table["k"][~np.isnan(table[criterion])]
    notes = []
    if best_k in (scored[0], scored[-1]):
        advice = "a better one may lie outside it"
        if best_k == 2 < scored[-1]:
            advice = "no score can tell whether the rows form clusters at all"
        notes.append(
            f"the best k, {best_k}, is at the edge of the range {scored[0]} to {scored[-1]}; {advice}"
        )
    if (table["silhouette_error"] > 0).any():
        notes.append(
            "the silhouettes are estimates from a sample of every cluster, given with their standard errors"
        )
        if criterion in SILHOUETTES:
            values, errors, best = table[criterion], table[f"{criterion}_error"], table["k"] == best_k
            close = table["k"][~best & (values[best] - values < 2 * np.hypot(errors[best], errors))]
            if len(close):
                notes.append(
                    f"k = {', '.join(map(str, close))} came within two standard errors of k = {best_k}"
                )
    return notes
