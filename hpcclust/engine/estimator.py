"""What all methods share: checking, seeding, timing, predicting, saving and loading."""

import numbers
import os
from collections.abc import Callable
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils._param_validation import Interval, InvalidParameterError
from sklearn.utils.validation import check_is_fitted, validate_data

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import Stage, stage_for_fit
from hpcclust.engine.stopwatch import Stopwatch
from hpcclust.errors import InputError
from hpcclust.io.results import LabelShare, read_result, write_result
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

MAX_CENTER_VALUES = 1 << 27  # clusters x columns


class Clusterer(ClusterMixin, BaseEstimator):
    """A method implements `_fit` and `_labeller`. What it leaves in attributes that end in "_" is saved.

    An array is clustered by this process alone. With a Dataset every call is collective, and `labels_`,
    `predict` and `sample_weight` cover the rank's own rows.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {}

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
            self.labels_ = data.per_row(self._fit(data, stage, self.seed_), np.int32)
        self._share: LabelShare | None = LabelShare(team, data.start, data.n_rows)
        self.run_ = {
            "input": {"n_rows": data.n_rows, "n_columns": data.n_columns, "dtype": data.dtype.name}
            | dict(data.description),
            "ranks": team.size,
            "threads": thread_count(),
            "timings": stopwatch.read(reading=data.read_seconds),
        }
        return self

    def predict(self, X: Any) -> Array:
        """The cluster of each row."""
        data = self._fitted_dataset(X)
        return data.per_row(self._labeller(data), np.int32)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the labels and the model as HDF5. Collective after a fit of a Dataset."""
        self._require_fit()
        if self._share is None:
            raise InputError("this copy of the model holds one rank's labels only; save the original")
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        parameters = self.get_params(deep=False)
        if not isinstance(parameters.get("random_state"), numbers.Integral | None):
            parameters["random_state"] = self.seed_
        write_result(path, method_name(self), parameters, fitted, self._share)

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
        n_clusters = getattr(self, "n_clusters", None) or 1
        if n_clusters <= data.n_rows and n_clusters * data.n_columns > MAX_CENTER_VALUES:
            raise InputError(
                f"{n_clusters:,} clusters x {data.n_columns:,} columns is past the limit of "
                f"{MAX_CENTER_VALUES:,} values in all centres"
            )

    def _dataset(self, X: Any, sample_weight: Any = None, reset: bool = False) -> Dataset:
        if not isinstance(X, Dataset):
            rows = validate_data(self, X, reset=reset, dtype="numeric", ensure_all_finite=False)
            return Dataset.private(rows, sample_weight)
        if reset:
            self.n_features_in_ = X.n_columns
        elif X.n_columns != self.n_features_in_:
            raise InputError(
                f"the data has {X.n_columns} columns, but the model was fitted on {self.n_features_in_}"
            )
        return X.with_weights(sample_weight)

    def _fitted_dataset(self, X: Any, sample_weight: Any = None) -> Dataset:
        self._require_fit()
        data = self._dataset(X, sample_weight)
        data.survey  # noqa: B018  (refuses bad values)
        return data

    def _require_fit(self) -> None:
        check_is_fitted(self, "run_")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.get("_share") and state["_share"].team.size > 1:
            state["_share"] = None  # a communicator cannot be pickled
        return state


def _brief(value: Any) -> Any:
    return value if isinstance(value, str | numbers.Number | None) else joblib.hash(value)


def load_model(path: str | os.PathLike[str]) -> Clusterer:
    """The estimator that `save` wrote. Its `labels_` cover all rows, and are read from the file on demand."""
    method, parameters, fitted = read_result(path)
    if method not in METHODS:
        raise InputError(f"{path} holds the method {method!r}, which this version of hpcclust does not have")
    model = resolve(METHODS[method])(**parameters)
    vars(model).update(fitted, _share=LabelShare.whole(len(fitted["labels_"])))
    return model
