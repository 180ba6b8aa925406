"""Tables that are stored as arrays: HDF5 datasets and .npy files."""

import bisect
import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.options import Options
from hpcclust.data.source import check_shape, working_dtype
from hpcclust.data.table import Column, Table, as_numbers, as_texts, distinct_names
from hpcclust.errors import InputError
from hpcclust.io.contiguous import Contiguous

NUMERIC = "fiub"


class Field(NamedTuple):
    """Columns that are stored together: an array, one member of its records, or a sparse matrix."""

    path: str
    columns: list[Column]
    member: str | None = None
    is_transposed: bool = False
    is_sparse: bool = False
    is_packed: bool = False  # text as the bytes of all cells, and where each ends
    decode: Callable[[Array], Array] | None = None


def columns_of(dtype: np.dtype, width: int, name: str | None = None) -> list[Column]:
    """Columns called by their numbers, by `name`, or by both."""
    check_shape(1, width)
    kind: Any = "number" if dtype.kind in NUMERIC else "text"
    if name is None:
        names = list(map(str, range(width)))
    else:
        names = [name] if width == 1 else [f"{name}[{i}]" for i in range(width)]
    computed = working_dtype(dtype)
    return [Column(each, kind, computed) for each in names]


def fields_of(array: Any, path: str, transpose: bool = False) -> tuple[int, list[Field]]:
    """The number of rows and the fields of an array or a dataset. All axes but one make up a row."""
    shape = array.shape[::-1] if transpose else array.shape
    if not array.dtype.names:
        width = math.prod(shape[1:] + array.dtype.shape)
        return shape[0], [Field(path, columns_of(array.dtype.base, width), is_transposed=transpose)]
    if transpose:
        raise InputError("a table of records cannot be transposed")
    fields = []
    for name in array.dtype.names:
        member = array.dtype[name]
        fields.append(Field(path, columns_of(member.base, math.prod(shape[1:] + member.shape), name), name))
    return shape[0], fields


class ArrayTable(Table):
    """`opened` gives a context in which the fields' paths lead to arrays. `order` arranges the columns."""

    def __init__(
        self,
        title: str,
        opened: Callable[[], contextlib.AbstractContextManager[Any]],
        n_rows: int,
        fields: list[Field],
        order: Sequence[str] = (),
    ) -> None:
        self._opened, self._fields = opened, fields
        columns = [column for field in fields for column in field.columns]
        widths = [len(field.columns) for field in fields]
        self._field_of = np.repeat(np.arange(len(fields)), widths)
        self._offset_of = np.concatenate([np.arange(width) for width in widths])
        is_named = any(column.name != str(at) for at, column in enumerate(columns) if not column.is_extra)
        if order:
            ranks = {name: rank for rank, name in enumerate(order)}
            arranged = np.argsort([ranks.get(column.name, len(ranks)) for column in columns], kind="stable")
            columns = [columns[at] for at in arranged]
            self._field_of, self._offset_of = self._field_of[arranged], self._offset_of[arranged]
        if is_named:
            names = distinct_names(column.name for column in columns)
            columns = [column._replace(name=name) for column, name in zip(columns, names, strict=True)]
        super().__init__(title, n_rows, columns, is_named)
        self.is_plain = not is_named and not any(field.decode for field in fields)

    def cells(self, column: int, start: int, stop: int) -> Array:
        field, offset = self._fields[self._field_of[column]], self._offset_of[column]
        with self._opened() as store:
            cells = _read(store, field, start, stop, {})[:, offset]
            if self.columns[column].is_spelt:
                return _as_spelt(store["spellings"], cells, start, offset)
        if field.is_packed:
            return cells
        return cells.astype(cells.dtype.newbyteorder("=")) if cells.dtype.kind in NUMERIC else as_texts(cells)

    def numbers(self, columns: Sequence[int], start: int, out: Array) -> None:
        owners, offsets = self._field_of[list(columns)], self._offset_of[list(columns)]
        records: dict[str, Array] = {}
        with self._opened() as store:
            for owner in np.unique(owners):
                field, places = self._fields[owner], np.flatnonzero(owners == owner)
                is_whole = len(places) == len(columns) and np.array_equal(
                    offsets, np.arange(len(field.columns))
                )
                if is_whole and _can_read_in_place(stored := store[field.path], field, out):
                    stored.read_direct(out, slice(start, start + len(out)))
                    continue
                values = _read(store, field, start, start + len(out), records)
                values = values if is_whole else values[:, offsets[places]]
                if values.dtype.kind not in NUMERIC:
                    values = as_numbers(as_texts(values.ravel())).reshape(values.shape)
                out[:, slice(None) if is_whole else places] = values


def _can_read_in_place(stored: Any, field: Field, out: Array) -> bool:
    return (
        hasattr(stored, "read_direct")
        and not (field.is_transposed or field.decode)
        and (stored.dtype, stored.shape[1:]) == (out.dtype, out.shape[1:])
        and out.flags.c_contiguous
    )


def _read(store: Any, field: Field, start: int, stop: int, records: dict[str, Array]) -> Array:
    """A field's rows as a 2-D array. `records` saves reading the same rows again for each member."""
    stored = store[field.path]
    if field.is_sparse:
        from scipy.sparse import csr_array

        ends = stored["indptr"][start : stop + 1]
        parts = (stored["data"][ends[0] : ends[-1]], stored["indices"][ends[0] : ends[-1]], ends - ends[0])
        matrix = csr_array(parts, (stop - start, len(field.columns)))
        try:
            matrix.check_format()
        except ValueError as error:
            raise InputError(f"the sparse matrix {field.path} is damaged: {error}") from None
        values = matrix.toarray()
    elif field.is_packed:
        values = _unpacked(stored, start, stop)
    elif field.member:
        if field.path not in records:
            records[field.path] = stored[start:stop]
        values = records[field.path][field.member]
    else:
        values = stored[..., start:stop].T if field.is_transposed else stored[start:stop]
    values = values.reshape(stop - start, len(field.columns))
    return field.decode(values) if field.decode else values


def _unpacked(texts: Any, start: int, stop: int) -> Array:
    ends = [0] * (start == 0) + texts["ends"][max(start - 1, 0) : stop].tolist()
    utf8 = texts["utf8"][ends[0] : ends[-1]].tobytes()
    return np.array([utf8[a - ends[0] : b - ends[0]].decode() for a, b in itertools.pairwise(ends)], object)


def _as_spelt(spellings: Any, numbers: Array, start: int, column: int) -> Array:
    """A column of a converted file's numbers as text, with the digits that its input had."""
    cells, width = spellings["cells"], len(spellings["columns"])
    first, last = (bisect.bisect_left(cells, row * width) for row in (start, start + len(numbers)))
    rows, columns = np.divmod(cells[first:last], width)
    texts = as_texts(numbers.tolist())
    texts[rows[columns == column] - start] = _unpacked(spellings, first, last)[columns == column]
    return texts


def open_npy(path: Path, options: Options) -> Table:
    @contextlib.contextmanager
    def opened() -> Iterator[dict[str, Any]]:
        try:
            # Mapped for each read, so that its pages do not pile up.
            array = np.lib.format.open_memmap(path, "r")
        except (ValueError, OSError) as error:
            raise InputError(f"cannot read {path} as a .npy array of numbers: {error}") from None
        yield {"": array}

    with opened() as store:
        array = store[""]
        if array.ndim == 0 or array.dtype.kind not in NUMERIC + "VUS":
            raise InputError(
                f"{path} holds {array.dtype} of shape {array.shape}, not a table of real numbers"
            )
        layout = fields_of(array, "", options.transpose)
        if options.transpose or not array.flags.c_contiguous:
            return ArrayTable(str(path), opened, *layout)
        return ArrayTable(
            str(path), contiguous_store("", Contiguous(path, array.offset, array.shape, array.dtype)), *layout
        )


def contiguous_store(name: str, rows: Contiguous) -> Callable[[], contextlib.AbstractContextManager[Any]]:
    return lambda: contextlib.nullcontext({name: rows})
