"""Bringing new rows into the form that a model was fitted on: the same columns, codes and scale."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from hpcclust.arrays import Array
from hpcclust.data.columns import ColumnSource, source_of
from hpcclust.data.dataset import Dataset
from hpcclust.data.options import Options
from hpcclust.data.schema import Schema
from hpcclust.data.table import MemoryTable
from hpcclust.errors import InputError
from hpcclust.parallel.team import Team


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
