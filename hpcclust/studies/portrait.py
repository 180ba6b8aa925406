"""What a fitted model and its sample of rows say about the clusters."""

import functools
from typing import Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.sample import Sample, label_counts
from hpcclust.errors import InputError
from hpcclust.studies.style import cluster_colors

LEVELS_A_COLUMN = 20


class Profile(NamedTuple):
    """A feature is a column of numbers, or the share of one category."""

    names: list[str]
    is_share: Array
    values: Array  # for each cluster and feature, in the user's units
    overall: Array
    scores: Array  # how far `values` are from `overall`, in standard deviations


class Features(NamedTuple):
    """The sample's columns of numbers, followed by an indicator for each frequent category."""

    names: list[str]
    columns: list[int]  # that each feature comes from
    numeric: Array  # the columns of numbers
    values: Array


class Portrait:
    """Making one is collective for a model that was fitted on a Dataset."""

    def __init__(self, model: Any, X: Any = None) -> None:
        self.model, self.schema = model, model.input_schema()
        self.n_clusters = len(model.cluster_centers_)
        self.colors = cluster_colors(self.n_clusters)
        self.metric = getattr(model, "metric", None) or "euclidean"
        sample = model.sample(X)
        self.sizes = (
            label_counts(model.labels_, self.n_clusters, model._team) if sample is None else sample.sizes
        )
        self._sample = sample if sample is not None and len(sample.rows) > 1 else None

    @property
    def has_rows(self) -> bool:
        return self._sample is not None

    @property
    def sample(self) -> Sample:
        if self._sample is None:
            raise InputError("the model has no sample of its rows to show: pass the data as X")
        return self._sample

    @property
    def is_complete(self) -> bool:
        """Whether the sample is all of the data."""
        return bool((self.sample.stands_for == 1).all())

    def largest(self, most: int) -> Array:
        """All clusters in order if there are at most so many, and otherwise the largest."""
        return np.sort(np.argsort(-self.sizes, kind="stable")[:most])

    def name(self, column: int) -> str:
        name = self.schema.names[column]
        return name if self.schema.is_named else f"column {name}"

    @functools.cached_property
    def _features(self) -> Features:
        rows, categorical = self.sample.rows, self.model._categorical_columns()
        levels = dict(zip(self.schema.categorical, self.schema.levels, strict=True))
        numeric = np.delete(np.arange(rows.shape[1]), categorical)
        names, parts = list(map(self.name, numeric.tolist())), [rows[:, numeric].astype(np.float64)]
        columns = numeric.tolist()
        for column in categorical:
            codes, counts = np.unique(rows[:, column], return_counts=True)
            for code in codes[np.argsort(-counts, kind="stable")[:LEVELS_A_COLUMN]]:
                level = f"{code:g}" if column not in levels else [*levels[column], "(new)"][int(code)]
                names.append(f"{self.name(column)} = {level or '(blank)'}")
                columns.append(column)
                parts.append(rows[:, [column]] == code)
        return Features(names, columns, numeric, np.hstack(parts))

    def points(self) -> Array:
        """The sample as coordinates, in which a category that differs counts as the method counts it."""
        *_, numeric, values = self._features
        points = values.copy()
        points[:, len(numeric) :] *= np.sqrt(getattr(self.model, "gamma_", 1.0) / 2)
        if self.metric == "cosine":
            points /= np.linalg.norm(points, axis=1, keepdims=True)
        return points

    @functools.cached_property
    def profile(self) -> Profile:
        (names, _, numeric, values), sample = self._features, self.sample
        overall = np.average(values, axis=0, weights=sample.stands_for)
        spread = np.sqrt(np.average((values - overall) ** 2, axis=0, weights=sample.stands_for))
        spread[np.ptp(values, axis=0) == 0] = np.inf
        groups = sample.labels % (self.n_clusters + 1)
        shares = np.zeros((self.n_clusters + 1, len(names) - len(numeric)))
        np.add.at(shares, groups, values[:, len(numeric) :] / np.bincount(groups)[groups, None])
        centers = np.hstack([self.model.cluster_centers_[:, numeric], shares[:-1]])
        scores = (centers - overall) / spread
        shown = np.vstack([centers, overall])
        if self.schema.scale:
            shown[:, : len(numeric)] *= self.schema.unit[numeric]
            shown[:, : len(numeric)] += self.schema.shift[numeric]
        return Profile(names, np.arange(len(names)) >= len(numeric), shown[:-1], shown[-1], scores)

    def column_strengths(self, cluster: int) -> Array:
        """For each column, how much a cluster stands out in it."""
        strengths = np.zeros(len(self.schema.names))
        np.maximum.at(strengths, self._features.columns, np.abs(self.profile.scores[cluster]))
        return strengths

    @functools.cached_property
    def silhouettes(self) -> Array | None:
        """Of the sample's rows among themselves, NaN for the label -1. None with fewer than two clusters."""
        from hpcclust.studies.silhouette import silhouette_samples

        rows, labels = self.sample.rows, self.sample.labels
        if len(np.unique(labels[labels >= 0])) < 2:
            return None
        if self.metric == "precomputed":
            rows = rows[:, self.sample.numbers]
        elif self.metric != "hamming" and len(self._features.numeric) < rows.shape[1]:
            rows = self.points()
        return silhouette_samples(rows, labels, metric=self.metric, ignore=-1)

    def mean_silhouettes(self) -> tuple[float, Array]:
        """Over all rows, and for each cluster; NaN for one without rows in the sample."""
        assert self.silhouettes is not None
        counted = self.sample.labels >= 0
        widths, labels = self.silhouettes[counted], self.sample.labels[counted]
        with np.errstate(invalid="ignore"):
            means = np.bincount(labels, widths, self.n_clusters) / np.bincount(
                labels, minlength=self.n_clusters
            )
        return float(np.average(widths, weights=self.sample.stands_for[counted])), means
