"""Where rows come from."""

from typing import Any, Protocol

import numpy as np

from hpcclust.arrays import Array
from hpcclust.errors import InputError

MAX_COLUMNS = 1_000_000
MAX_CENTER_VALUES = 1 << 27  # clusters x columns


class Source(Protocol):
    """A table that any rank can read any rows of."""

    n_rows: int
    n_columns: int
    dtype: np.dtype  # of the rows that `read` gives: float32 or float64
    chunk_rows: int  # reads are cheapest between multiples of this
    description: dict[str, Any]  # recorded in results as JSON; "files" lists the paths read

    def read(self, start: int, out: Array) -> None:
        """Fill `out` with the rows from `start` on."""


def working_dtype(stored: np.dtype) -> np.dtype:
    """float32 and narrower floats are computed on as float32, everything else as float64."""
    return np.dtype(np.float32 if stored.kind == "f" and stored.itemsize <= 4 else np.float64)


def refuse_masked(table: Any) -> None:
    """Converting a masked array drops the mask, and would cluster whatever lies beneath it."""
    if isinstance(table, np.ma.MaskedArray) and np.ma.is_masked(table):
        place = tuple(np.argwhere(table.mask)[0].tolist())
        raise InputError(f"the value at {place} is masked; fill or drop the missing values first")


def as_rows(table: Any) -> Array:
    """An array or DataFrame as C-contiguous rows of a working type; no copy if it already is that."""
    refuse_masked(table)
    rows = np.asarray(table)
    if rows.ndim != 2:
        raise InputError(f"expected a 2-D table of rows and columns, but got shape {rows.shape}")
    if rows.dtype.kind not in "fiubO":
        raise InputError(f"expected real numbers, but got values of type {rows.dtype}")
    return np.require(rows, working_dtype(rows.dtype), ["C", "A"])


def check_shape(n_rows: int, n_columns: int) -> None:
    if n_rows == 0 or n_columns == 0:
        raise InputError(f"the data is empty: {n_rows} rows and {n_columns} columns")
    if n_columns > MAX_COLUMNS:
        raise InputError(f"the data has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}")


def check_center_size(n_clusters: int, n_rows: int, n_columns: int) -> None:
    if n_clusters <= n_rows and n_clusters * n_columns > MAX_CENTER_VALUES:
        raise InputError(
            f"{n_clusters:,} clusters x {n_columns:,} columns is past the limit of "
            f"{MAX_CENTER_VALUES:,} values in all centres"
        )
