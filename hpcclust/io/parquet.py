"""Parquet files, read by Arrow."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hpcclust.arrays import Array
from hpcclust.data.source import check_shape
from hpcclust.data.table import Column, Table, distinct_names
from hpcclust.errors import InputError
from hpcclust.io.arrays import columns_of
from hpcclust.io.numbers import Notation
from hpcclust.parallel.threads import thread_count

_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)


def _is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _NUMERIC)


def _texts(values: Any) -> Array:
    return pc.fill_null(pc.cast(values, pa.large_string()), "").to_numpy(zero_copy_only=False)


def _floats(values: Any) -> Array:
    if not _is_numeric(values.type):
        return Notation().parse(pc.cast(values, pa.large_string()))
    return pc.cast(values, pa.float64(), safe=False).to_numpy(zero_copy_only=False)


class ParquetTable(Table):
    """Reads only the row groups that hold the rows asked for. A list of numbers counts as columns."""

    def __init__(self, path: Path) -> None:
        self.title = str(path)
        with self._reading():
            self._file = functools.partial(
                pq.ParquetFile, path, metadata=(metadata := pq.read_metadata(path))
            )
            schema = self._file().schema_arrow
        check_shape(metadata.num_rows, len(schema))
        sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        self._starts = np.array([0, *itertools.accumulate(sizes)])
        self._lock = threading.Lock()  # threads that need the same row group decode it once
        self._group = functools.lru_cache(maxsize=3)(self._read_group)
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        columns: list[Column] = []
        self._stored: list[tuple[str, int | None]] = []  # the column of the file, and the place in its lists
        self._widths: dict[str, int] = {}
        for field in schema:
            kind, places = field.type, [None]
            if any(test(kind) for test in _LISTS) and _is_numeric(kind.value_type):
                lengths = pc.list_value_length(next(self._slices((field.name,), 0, 1))[field.name])
                self._widths[field.name] = lengths[0].as_py() or 1
                kind, places = kind.value_type, list(range(self._widths[field.name]))  # type: ignore[arg-type]
            elif pa.types.is_nested(kind):
                continue
            dtype = np.dtype(
                "f4" if kind in (pa.float16(), pa.float32()) else "f8" if _is_numeric(kind) else "O"
            )
            name = "index" if field.name == "__index_level_0__" else field.name
            columns += [
                each._replace(is_extra=field.name in indexes) for each in columns_of(dtype, len(places), name)
            ]
            self._stored += [(field.name, place) for place in places]
        names = distinct_names(column.name for column in columns)
        columns = [column._replace(name=name) for column, name in zip(columns, names, strict=True)]
        super().__init__(str(path), metadata.num_rows, columns, True)
        self.index = next((column.name for column in columns if column.is_extra), None)
        if nested := sorted(set(schema.names) - {name for name, _ in self._stored}):
            self.notes.append(f"left out the nested values in {', '.join(map(repr, nested))}")

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"cannot read {self.title} as Parquet: {error}") from None

    def _read_group(self, group: int, names: tuple[str, ...]) -> pa.Table:
        with self._reading(), self._file() as file:
            return file.read_row_group(group, list(names), use_threads=thread_count() > 1)

    def _slices(self, names: tuple[str, ...], start: int, stop: int) -> Iterator[pa.Table]:
        starts = self._starts
        for group in range(starts.searchsorted(start, "right") - 1, starts.searchsorted(stop)):
            first, last = max(start, starts[group]), min(stop, starts[group + 1])
            with self._lock:
                rows = self._group(group, names)
            yield rows.slice(first - starts[group], last - first)

    def _matrix(self, name: str, lists: Any, start: int) -> Array:
        width = self._widths[name]
        lengths = pc.fill_null(pc.list_value_length(lists), 0).to_numpy()
        if (wrong := (lengths != width) & (lengths > 0)).any():
            row = int(wrong.argmax())
            raise InputError(
                f"{self.place(start + row)}, column {name!r}: {lengths[row]} values, not {width}"
            )
        matrix = np.full((len(lists), width), np.nan)
        matrix[lengths > 0] = _floats(pc.list_flatten(lists)).reshape(-1, width)
        return matrix

    def cells(self, column: int, start: int, stop: int) -> Array:
        name, place = self._stored[column]
        values = pa.concat_tables(self._slices((name,), start, stop))[name]
        if place is not None:
            return self._matrix(name, values, start)[:, place]
        with self._reading():
            is_exact = pa.types.is_floating(values.type) or (
                pa.types.is_integer(values.type) and not values.null_count
            )
            return values.to_numpy() if is_exact else _texts(values)

    def numbers(self, columns: Sequence[int], start: int, out: Array) -> None:
        if not columns:
            return
        names = tuple(dict.fromkeys(self._stored[column][0] for column in columns))
        rows = pa.concat_tables(self._slices(names, start, start + len(out)))
        matrices = {name: self._matrix(name, rows[name], start) for name in names if name in self._widths}
        by_column = np.empty(out.shape[::-1], out.dtype)
        for values, (name, place) in zip(by_column, map(self._stored.__getitem__, columns), strict=True):
            values[:] = _floats(rows[name]) if place is None else matrices[name][:, place]
        out[:] = by_column.T
