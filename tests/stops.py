"""Stopping fits at chosen moments, and the iterative methods that must survive it."""

import contextlib
import itertools
import signal
from unittest import mock

import numpy as np
import pytest

import hpcclust as hc
from hpcclust.parallel import stopping
from hpcclust.registry import METHODS, resolve

SEARCH = {"n_clusters": 5, "n_islands": 2, "population_size": 4, "max_iter": 4, "migration_interval": 2}
COLONIES = {"n_colonies": 2, "summary_size": 150}
SETTINGS = {
    "kmeans": ("kmeans", {"n_clusters": 5, "init": "random", "n_init": 2, "max_iter": 6}),
    "kmedoids": ("kmedoids", {"n_clusters": 5, "init": "random", "n_init": 2, "max_iter": 6}),
    "kmedoids-sampled": ("kmedoids", {"n_clusters": 5, "max_exact_rows": 100, "max_iter": 4}),
    "pam": ("kmedoids", {"n_clusters": 5, "algorithm": "pam", "max_iter": 4}),
    "fuzzy": ("fuzzy", {"n_clusters": 5, "n_init": 2, "max_iter": 6}),
    "trimmed": ("kmeans", {"n_clusters": 5, "trim": 0.05, "n_init": 2, "max_iter": 6}),
    "medians": ("kmeans", {"n_clusters": 5, "metric": "manhattan", "max_iter": 6}),
    "kprototypes": ("kprototypes", {"n_clusters": 5, "n_init": 2, "max_iter": 6}),
    "kernel": ("kernel", {"n_clusters": 5, "max_iter": 6}),
    **{name: ("agglomerative", {"n_clusters": 5, "linkage": name}) for name in ("single", "ward", "average")},
    **{
        f"{method}-{objective}-{variant}": (method, {**SEARCH, "objective": objective, "variant": variant})
        for method in ("ant", "cuckoo", "gsa")
        for objective in ("kmeans", "kmedoids")
        for variant in ("hybrid", "published")
    },
    **{
        method: (method, {**COLONIES, "max_iter": 6})
        for method in ("lumer-faieta", "antclass", "anttree", "antclust", "foraging")
    },
}


def build(name, **changes):
    method, settings = SETTINGS[name]
    estimator = resolve(METHODS[method])(**settings)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=1)
    return estimator.set_params(**changes)


@contextlib.contextmanager
def signal_at_poll(number, which=signal.SIGUSR1):
    """Raise a real signal when a fit looks for one for the `number`th time. Yields the count of looks."""
    polls = itertools.count(1)

    def poll():
        if next(polls) == number:
            signal.raise_signal(which)
        stopping.stop_if_requested()

    with mock.patch("hpcclust.parallel.team.stop_if_requested", poll):
        yield polls


def count_polls(work):
    with signal_at_poll(None) as polls:
        work()
    return next(polls) - 1


def stop_fit(estimator, data, path, poll, **options):
    with pytest.raises(hc.Stopped), signal_at_poll(poll), hc.checkpointed(path, **options):
        estimator.fit(data)


def resumed_fit(estimator, data, path, **options):
    with hc.checkpointed(path, **options):
        return estimator.fit(data)


def assert_same_fit(model, reference, rows=slice(None)):
    np.testing.assert_array_equal(model.cluster_centers_, reference.cluster_centers_, strict=True)
    np.testing.assert_array_equal(model.labels_, reference.labels_[rows], strict=True)
    for name in ("inertia_", "n_iter_", "converged_", "n_evals_"):
        assert getattr(model, name, None) == getattr(reference, name, None), name
    assert model.history_.keys() == reference.history_.keys()
    for key in model.history_.keys() - {"seconds"}:
        np.testing.assert_array_equal(model.history_[key], reference.history_[key], strict=True)
