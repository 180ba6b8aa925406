"""What all methods share: checking, seeding, timing, predicting, saving and loading."""

import contextlib
import numbers
import os
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils._param_validation import Interval, InvalidParameterError
from sklearn.utils.validation import check_is_fitted, validate_data

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.columns import source_of
from hpcclust.data.dataset import Dataset
from hpcclust.data.sample import Sample, draw_sample
from hpcclust.data.schema import Schema
from hpcclust.data.source import check_center_size, refuse_masked
from hpcclust.engine.driver import Stage, stage_for_fit
from hpcclust.engine.intake import encoded, has_text, matched
from hpcclust.engine.stopwatch import Stopwatch
from hpcclust.errors import InputError
from hpcclust.io.csv_output import write_csv
from hpcclust.io.labels import LabelShare
from hpcclust.io.results import read_result, write_result
from hpcclust.parallel.team import Team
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

ROW_NUMBERS = (
    "medoid_indices_",
    "item_indices_",
    "leaf_indices_",
)  # fitted attributes that must count dropped rows too


class Clusterer(ClusterMixin, BaseEstimator):
    """A method implements `_fit` and `_labeller`. What it leaves in attributes that end in "_" is saved.

    An array is clustered by this process alone. With a Dataset every call is collective, and `labels_`,
    `predict` and `sample_weight` cover the rank's own rows.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {}
    _takes_categories = False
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
            self.labels_ = data.per_row(self._fit(data, stage, self.seed_), np.int32)
        self._share: LabelShare | None = LabelShare(team, data.start, data.n_rows, source_of(data))
        self.run_: dict[str, Any] = {
            "input": {"n_rows": data.n_rows, "n_columns": data.n_columns, "dtype": data.dtype.name}
            | dict(data.description)
            | ({"weighted": True} if data.is_weighted else {}),
            "ranks": team.size,
            "threads": thread_count(),
            "timings": stopwatch.read(reading=data.read_seconds),
        }
        self._fitted_on = None
        if source := source_of(data):
            self.sample_ = self._draw_sample(data, self.labels_, with_medoids=True)._asdict()
            for name in ROW_NUMBERS if source.n_dropped else ():
                if hasattr(self, name):
                    with team.together():
                        setattr(self, name, source.input_numbers(getattr(self, name)))
        else:
            # Sampling waits for a save or a plot, so that a small fit does not pay for it.
            with contextlib.suppress(TypeError):
                self._fitted_on = weakref.ref(X)
        return self

    def predict(self, X: Any) -> Array:
        """The cluster of each row."""
        data = self._fitted_dataset(X)
        labeller = self._labeller(data)
        with data.team.together():
            return data.per_row(labeller, np.int32)

    def input_schema(self) -> Schema:
        """The names of the fitted columns, their categories and their scaling."""
        self._require_fit()
        if schema := getattr(self, "schema_", None):
            return Schema(**schema)
        if hasattr(self, "feature_names_in_"):
            return Schema(list(self.feature_names_in_))
        return Schema.unnamed(self.n_features_in_)

    def centers_table(self) -> dict[str, list[Any]]:
        """The centres by column, in the user's names, units and categories. `pandas.DataFrame` takes it."""
        schema = self.input_schema()
        columns = zip(*schema.readable(self.cluster_centers_), strict=True)
        return dict(zip(schema.names, map(list, columns), strict=True))

    def save_centers(self, path: str | os.PathLike[str]) -> None:
        """Write `centers_table` as CSV, a line for each cluster. Collective after a fit of a Dataset."""
        table, team = self.centers_table(), self._team
        rows = ([cluster, *row] for cluster, row in enumerate(zip(*table.values(), strict=True)))
        write_csv(path, ["cluster", *table], rows, team, self.run_["input"].get("files", []))

    def sample(self, X: Any = None) -> Sample | None:
        """Some rows of every cluster: of X if given, else of the fitted data. Collective for a Dataset.

        A fit of a file keeps them. An array is sampled when first needed, and gives None if it is gone.
        """
        self._require_fit()
        if X is not None:
            data = self._fitted_dataset(X)
            return self._draw_sample(data, data.per_row(self._labeller(data), np.int32))
        if not hasattr(self, "sample_"):
            X = self._fitted_on() if getattr(self, "_fitted_on", None) else None  # type: ignore[misc]
            if not self._share or self._share.team.any(X is None):
                return None
            if (data := self._dataset(X)).n_local != len(self.labels_):
                return None
            self.sample_ = self._draw_sample(data, self.labels_, with_medoids=True)._asdict()
        return Sample(**self.sample_)

    def _draw_sample(self, data: Dataset, labels: Array, with_medoids: bool = False) -> Sample:
        medoids = getattr(self, "medoid_indices_", ()) if with_medoids else ()
        return draw_sample(data, labels, self.cluster_centers_, self._categorical_columns(data), medoids)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the labels and the model as HDF5, or the labels alone to a name that ends in .csv or .tsv.

        Collective after a fit of a Dataset.
        """
        self._require_fit()
        if self._share is None:
            raise InputError("this copy of the model cannot place its labels in the input; save the original")
        self.sample()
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
        check_center_size(getattr(self, "n_clusters", None) or 1, *data.shape)
        source, method = source_of(data), type(self).__name__
        if source and source.schema.categorical and not self._compares_categories():
            raise InputError(
                f"{method} measures numbers, but {source.schema.names[source.schema.categorical[0]]!r} holds "
                "categories: use --method kprototypes, or name the column in --drop"
            )
        if source and "known" in source.roles and not self._takes_known_labels:
            raise InputError(f"{method} cannot use known labels (--known); k-means can")

    def _compares_categories(self) -> bool:
        return self._takes_categories or getattr(self, "metric", None) == "hamming"

    def _categorical_columns(self, data: Dataset | None = None) -> list[int]:
        """Those that the data declares, and those that the `categorical` parameter names."""
        schema = getattr(self, "schema_", None) or {}
        names = schema.get("names") or list(getattr(self, "feature_names_in_", ()))
        columns, asked = set(schema.get("categorical", ())), getattr(self, "categorical", None)
        width = data.n_columns if data else self.n_features_in_
        for name in () if asked is None else [asked] if isinstance(asked, str) else asked:
            if isinstance(name, str) and name in names:
                column = names.index(name)
            elif isinstance(name, numbers.Integral) and -width <= int(name) < width:
                column = int(name) % width
            else:
                raise InputError(f"categorical names {name!r}, which is none of the {width} columns")
            columns.add(column)
        return sorted(columns)

    def _dataset(self, X: Any, sample_weight: Any = None, reset: bool = False) -> Dataset:
        """The rows as the method sees them. Unless `reset`, their columns must match the fitted ones."""
        if isinstance(X, Dataset):
            if not reset:
                return matched(X, self.input_schema()).with_weights(sample_weight)
            if source := source_of(X):
                self.schema_ = dict(vars(source.schema))
                if source.schema.is_named:
                    self.feature_names_in_ = np.array(source.schema.names, object)
            self.n_features_in_ = X.n_columns
            return X.with_weights(sample_weight)
        refuse_masked(X)
        if reset and self._compares_categories() and has_text(X):
            rows, schema = encoded(X)
            self.schema_, self.n_features_in_ = dict(vars(schema)), rows.shape[1]
            if schema.is_named:
                self.feature_names_in_ = np.array(schema.names, object)
        elif not reset and hasattr(self, "schema_"):
            rows, _ = encoded(X, self.input_schema())
        else:
            rows = validate_data(self, X, reset=reset, dtype="numeric", ensure_all_finite=False)
        return Dataset.private(rows, sample_weight)

    def _fitted_dataset(self, X: Any, sample_weight: Any = None) -> Dataset:
        self._require_fit()
        data = self._dataset(X, sample_weight)
        data.survey  # noqa: B018  (refuses bad values)
        return data

    @property
    def _team(self) -> Team:
        """The ranks that share the labels."""
        return self._share.team if self._share else Team()

    def _require_fit(self) -> None:
        check_is_fitted(self, "run_")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_fitted_on", None)
        if share := state.get("_share"):
            # Neither a communicator nor the input can be pickled.
            is_tied = share.team.size > 1 or share.id_name or share.n_input_rows > share.n_rows
            state["_share"] = None if is_tied else share._replace(source=None)
        return state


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
