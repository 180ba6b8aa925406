"""What all methods share: checking their settings, the course of a fit, and predicting."""

import functools
import numbers
import os
from collections.abc import Callable
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils._param_validation import Interval, InvalidParameterError

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.columns import source_of
from hpcclust.data.dataset import Dataset
from hpcclust.data.source import check_center_size
from hpcclust.engine.driver import Stage, stage_for_fit
from hpcclust.engine.outputs import GivesOutputs
from hpcclust.engine.stopwatch import Stopwatch
from hpcclust.errors import InputError
from hpcclust.io.results import read_result
from hpcclust.parallel.threads import thread_count
from hpcclust.registry import METHODS, method_name, resolve

Labeller = Callable[[Block], Array]

# Constraints on parameters, in scikit-learn's notation.
COUNT = [Interval(numbers.Integral, 1, None, closed="left")]
NON_NEGATIVE = [Interval(numbers.Real, 0, None, closed="left")]
POSITIVE = [Interval(numbers.Real, 0, None, closed="neither")]
RANDOM_STATE = [
    Interval(numbers.Integral, 0, 2**63, closed="left"),
    np.random.RandomState,
    np.random.Generator,
    None,
]


class Clusterer(ClusterMixin, GivesOutputs):
    """A method implements `_fit` and `_labeller`. What it leaves in attributes that end in "_" is saved.

    An array is clustered by this process alone. With a Dataset every call is collective, and `labels_`,
    `predict` and `sample_weight` cover the rank's own rows.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {}
    _takes_known_labels = False

    def _fit(self, data: Dataset, stage: Stage, seed: int) -> Labeller:
        """Set `cluster_centers_`, `inertia_`, `n_iter_`, `converged_` and `history_`.

        Returns where the labels come from. Sentences appended to `notes_` reach the user's summary.
        """
        raise NotImplementedError

    def _labeller(self, data: Dataset) -> Labeller:
        """Collective. The fitted rule, as a function from a block of `data` to its labels."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, an array, DataFrame or Dataset. `y` is ignored."""
        parameters = self.get_params(deep=False)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        data = self._dataset(X, sample_weight, reset=True)
        team = data.team
        with team.together():
            self._check_parameters(data)
        random_state = parameters.pop("random_state", 0)
        if team.size > 1:
            team.require_same({name: _brief(value) for name, value in parameters.items()}, "the settings")
        stopwatch = Stopwatch(team)
        with stage_for_fit(team) as stage:
            data.survey  # noqa: B018  (refuses bad values before any work)
            self.seed_ = stage.begin_fit(data, {"method": method_name(self), **parameters}, random_state)
            self.notes_: list[str] = []
            self.labels_ = self._label_rows(data, self._fit(data, stage, self.seed_))
        self.run_: dict[str, Any] = {
            "input": {"n_rows": data.n_rows, "n_columns": data.n_columns, "dtype": data.dtype.name}
            | dict(data.description)
            | ({"weighted": True} if data.is_weighted else {}),
            "ranks": team.size,
            "threads": thread_count(),
            "timings": stopwatch.read(reading=data.read_seconds),
        }
        self._tie_to_input(X, data)
        return self

    def predict(self, X: Any) -> Array:
        """The cluster of each row."""
        data = self._fitted_dataset(X)
        labeller = self._labeller(data)
        with data.team.together():
            return self._label_rows(data, labeller)

    def _label_rows(self, data: Dataset, labeller: Labeller) -> Array:
        return data.per_row(labeller, np.int32, cost=10 + np.size(self.cluster_centers_) / 4)

    def check_settings(self) -> Self:
        """Refuse settings that are wrong for any data. `fit` does too, but only once the data is read."""
        try:
            self._validate_params()
        except InvalidParameterError as error:
            raise InputError(str(error)) from None
        return self

    def _check_parameters(self, data: Dataset) -> None:
        """Refuse settings that are wrong for this data. Must not communicate."""
        self.check_settings()
        check_center_size(getattr(self, "n_clusters", None) or 1, *data.shape)
        source, method = source_of(data), type(self).__name__
        if source and source.schema.categorical and not self._compares_categories():
            raise InputError(
                f"{method} measures numbers, but {source.schema.names[source.schema.categorical[0]]!r} holds "
                "categories: use --method kprototypes, or name the column in --drop"
            )
        if source and "known" in source.roles and not self._takes_known_labels:
            raise InputError(f"{method} cannot use known labels (--known); k-means can")

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn would inspect the signature anew several times in each fit."""
        return super()._get_param_names()


def _brief(value: Any) -> Any:
    return value if isinstance(value, str | numbers.Number | None) else joblib.hash(value)


def load_model(path: str | os.PathLike[str]) -> Clusterer:
    """The estimator that `save` wrote. Its `labels_` cover all rows, and are read from the file on demand."""
    method, parameters, fitted, share = read_result(path)
    if method not in METHODS:
        raise InputError(f"{path} holds the method {method!r}, which this version of hpcclust does not have")
    model = resolve(METHODS[method])(**parameters)
    vars(model).update(fitted, _share=share)
    return model
