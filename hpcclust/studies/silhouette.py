"""The silhouette: how much nearer rows are to their own cluster than to the next, from -1 to 1."""

import logging
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.engine.metrics import check_metric
from hpcclust.errors import InputError
from hpcclust.parallel.streams import agree_on_seed
from hpcclust.parallel.sums import ExactSums
from hpcclust.studies.labelling import Labelling, scored_rows
from hpcclust.studies.silhouette_exact import exact_widths, widths_to_average
from hpcclust.studies.silhouette_sampled import jackknife, sampled_widths

log = logging.getLogger("hpcclust")

EXACT_WORK = 1.2e11  # pairs x (columns + 8), a few seconds on two cores
SAMPLE_ROWS = 20_000


class Silhouette(NamedTuple):
    """Errors are standard errors, and 0 unless `estimated`. Arrays have one entry for each of `clusters`."""

    value: float  # the mean over all rows
    error: float
    cluster_average: float  # the mean of `per_cluster`, in which a small cluster counts fully
    cluster_average_error: float
    per_cluster: Array
    per_cluster_error: Array
    clusters: Array  # the labels, sorted
    sizes: Array
    estimated: bool
    n_rows_used: int
    seed: int | None  # of the sample

    def __float__(self) -> float:
        return self.value


def silhouette(
    X: Any,
    labels: Any,
    sample_size: int | None = None,
    random_state: Any = None,
    *,
    metric: str = "euclidean",
    ignore: Any = None,
) -> Silhouette:
    """The silhouette of a clustering, over all rows and by cluster. Collective for a Dataset.

    By default it is exact where that takes seconds, and otherwise estimated from a sample of every
    cluster. `sample_size` asks for a sample of about that many rows; all rows or more make it exact, as
    does a precomputed matrix. Rows labelled `ignore`, such as -1 for outliers, are left out.
    """
    data, labelling = _checked(X, labels, metric, ignore)
    size = planned_sample(data, metric, sample_size)
    seed = 0 if size is None else agree_on_seed(random_state, data.team)
    return silhouettes(data, [labelling], metric, size, seed)[0]


def silhouette_score(
    X: Any,
    labels: Any,
    sample_size: int | None = None,
    random_state: Any = None,
    *,
    metric: str = "euclidean",
    ignore: Any = None,
) -> float:
    """The `value` of `silhouette`. If that is an estimate and none was asked for, a warning is logged."""
    result = silhouette(X, labels, sample_size, random_state, metric=metric, ignore=ignore)
    if result.estimated and sample_size is None and not (isinstance(X, Dataset) and X.team.rank):
        log.warning(
            "the silhouette %.4f is an estimate from %d rows (seed %d), with a standard error of %.2g",
            *(result.value, result.n_rows_used, result.seed, result.error),
        )
    return result.value


def silhouette_samples(X: Any, labels: Any, *, metric: str = "euclidean", ignore: Any = None) -> Array:
    """The exact silhouette of each of the caller's rows, NaN where ignored. Takes time for all pairs."""
    data, labelling = _checked(X, labels, metric, ignore)
    return exact_widths(data, [labelling], metric)[0]


def _checked(X: Any, labels: Any, metric: str, ignore: Any) -> tuple[Dataset, Labelling]:
    data = scored_rows(X, metric)
    data.team.require_same((metric, ignore), "the metric and the ignored label")
    check_metric(data, metric)
    return data, Labelling(data, labels, ignore).require_two("the silhouette")


def planned_sample(
    data: Dataset, metric: str, sample_size: int | None, usual: int = SAMPLE_ROWS
) -> int | None:
    """Collective. How many rows to sample, or None for the exact value. Ranks and threads have no say."""
    data.team.require_same(sample_size, "sample_size")
    if sample_size is None:
        affordable = math.isqrt(int(EXACT_WORK / (data.n_columns + 8)))
        sample_size = data.n_rows if data.n_rows <= affordable else min(usual, affordable // 2)
    elif not isinstance(sample_size, numbers.Integral) or sample_size < 1:
        raise InputError(f"sample_size must be a positive whole number, not {sample_size!r}")
    return None if metric == "precomputed" or sample_size >= data.n_rows else sample_size


def silhouettes(
    data: Dataset, labellings: Sequence[Labelling], metric: str, sample_size: int | None, seed: int
) -> list[Silhouette]:
    """Collective. Exact silhouettes of several clusterings share their distances."""
    if sample_size is not None:
        return [_estimated(data, labelling, metric, sample_size, seed) for labelling in labellings]
    return list(map(_averaged, labellings, widths_to_average(data, labellings, metric))) if labellings else []


def _averaged(labelling: Labelling, values: Array) -> Silhouette:
    sums, clusters, sizes = ExactSums(len(labelling)), labelling.numbers(slice(None)), labelling.sizes
    sums.add(values[clusters >= 0], clusters[clusters >= 0])
    totals = sums.over(labelling.data.team)
    return Silhouette(
        value=float(totals.sum() / sizes.sum()),
        error=0.0,
        cluster_average=float((totals / sizes).mean()),
        cluster_average_error=0.0,
        per_cluster=totals / sizes,
        per_cluster_error=np.zeros(len(sizes)),
        clusters=labelling.names,
        sizes=sizes,
        estimated=False,
        n_rows_used=int(sizes.sum()),
        seed=None,
    )


def _estimated(data: Dataset, labelling: Labelling, metric: str, size: int, seed: int) -> Silhouette:
    replicates, n_used = sampled_widths(data, labelling, metric, size, seed)
    value, error = jackknife(np.average(replicates, axis=0, weights=labelling.sizes))
    average, average_error = jackknife(replicates.mean(axis=0))
    per_cluster, per_cluster_error = jackknife(replicates)
    return Silhouette(
        value=float(value),
        error=float(error),
        cluster_average=float(average),
        cluster_average_error=float(average_error),
        per_cluster=per_cluster,
        per_cluster_error=per_cluster_error,
        clusters=labelling.names,
        sizes=labelling.sizes,
        estimated=bool(n_used < labelling.sizes.sum()),
        n_rows_used=n_used,
        seed=seed,
    )
