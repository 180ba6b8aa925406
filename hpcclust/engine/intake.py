"""Turning what an estimator is given into a Dataset with the fitted columns, codes and scale."""

import numbers
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from hpcclust.arrays import Array
from hpcclust.data.columns import ColumnSource, source_of
from hpcclust.data.dataset import Dataset
from hpcclust.data.options import Options
from hpcclust.data.schema import Schema
from hpcclust.data.source import refuse_masked
from hpcclust.data.table import MemoryTable
from hpcclust.errors import InputError
from hpcclust.parallel.team import Team


class TakesTables(BaseEstimator):
    """An estimator that is given arrays, DataFrames or Datasets, and remembers their columns."""

    _takes_categories = False

    def input_schema(self) -> Schema:
        """The names of the fitted columns, their categories and their scaling."""
        self._require_fit()
        if schema := getattr(self, "schema_", None):
            return Schema(**schema)
        if hasattr(self, "feature_names_in_"):
            return Schema(list(self.feature_names_in_))
        return Schema.unnamed(self.n_features_in_)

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
        elif self._is_bare_table(X, reset):
            rows, self.n_features_in_ = X, X.shape[1]
        else:
            rows = validate_data(self, X, reset=reset, dtype="numeric", ensure_all_finite=False)
        return Dataset.private(rows).with_weights(sample_weight)

    def _fitted_dataset(self, X: Any, sample_weight: Any = None) -> Dataset:
        self._require_fit()
        data = self._dataset(X, sample_weight)
        data.survey  # noqa: B018  (refuses bad values)
        return data

    def _is_bare_table(self, X: Any, reset: bool) -> bool:
        """Whether scikit-learn's checks, which take longer than a small `predict`, have nothing to find."""
        if type(X) is not np.ndarray or X.ndim != 2 or not X.size or X.dtype.kind not in "fiu":
            return False
        return not hasattr(self, "feature_names_in_") and (reset or X.shape[1] == self.n_features_in_)

    def _require_fit(self) -> None:
        if not hasattr(self, "run_"):
            check_is_fitted(self, "run_")


def has_text(X: Any) -> bool:
    """Whether a DataFrame or an array has columns that are not numbers."""
    if hasattr(X, "columns"):
        return any(getattr(dtype, "kind", "f") not in "fiu" for dtype in X.dtypes)
    if issparse(X) or (cells := np.asarray(X)).ndim != 2:
        return False
    return cells.dtype.kind in "US" or (
        cells.dtype.kind == "O" and any(isinstance(c, str) for c in cells.flat)
    )


def encoded(X: Any, fitted: Schema | None = None) -> tuple[Array, Schema]:
    """An array or a DataFrame as rows. Without a `fitted` schema, text and blanks become categories."""
    table, team = MemoryTable(X), Team()
    if fitted:
        # Every row needs a label, so none can be dropped.
        options = Options(missing="category" if fitted.missing == "drop" else None)
    else:
        texts = [position for position, column in enumerate(table.columns) if column.kind == "text"]
        options = Options(categorical=texts, missing="category")
    source = ColumnSource(table, options, team, fitted).learn(team)
    source.read(0, rows := np.empty((source.n_rows, source.n_columns), source.dtype))
    return rows, source.schema


def matched(data: Dataset, fitted: Schema) -> Dataset:
    """Collective. The Dataset itself if it already fits the model."""
    if source := source_of(data):
        return (
            data
            if source.schema.encodes_like(fitted)
            else source.refitted(fitted, data.team).dataset(data.team)
        )
    if data.n_columns != len(fitted.names):
        raise InputError(
            f"the data has {data.n_columns} columns, but the model was fitted on {len(fitted.names)}"
        )
    if not fitted.converts:
        return data
    return data.derived(lambda block: encoded(block.rows, fitted)[0], data.n_columns, data.dtype)
