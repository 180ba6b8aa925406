"""Named columns of numbers or text, whatever holds them."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.source import working_dtype
from hpcclust.errors import InputError

PIECE_VALUES = 1 << 19


class Column(NamedTuple):
    name: str
    kind: Literal["number", "text", "empty"] = "number"
    dtype: np.dtype = np.dtype(np.float64)
    is_extra: bool = False  # beside the data, like an index: used only when asked for
    is_spelt: bool = False  # its numbers come from text, whose leading zeros may matter


class Table:
    """Any rank and any thread may read any rows."""

    chunk_rows = 1  # reads are cheapest between multiples of this
    index: str | None = None  # the column that the file itself names its rows by
    is_plain = False  # a bare matrix, in which row and column numbers are all there is to say

    def __init__(self, title: str, n_rows: int, columns: list[Column], is_named: bool) -> None:
        self.title, self.n_rows, self.columns, self.is_named = title, n_rows, columns, is_named
        self.description: dict[str, Any] = {}
        self.defaults: dict[str, Any] = {}  # options that were stored with the data
        self.notes: list[str] = []

    @property
    def width(self) -> int:
        return sum(not column.is_extra for column in self.columns)

    def cells(self, column: int, start: int, stop: int) -> Array:
        """Values as they are stored: an array of numbers, or of str objects with "" for a blank."""
        raise NotImplementedError

    def numbers(self, columns: Sequence[int], start: int, out: Array) -> None:
        """Fill `out` with these columns from row `start` on, with NaN where there is no number."""
        for place, column in enumerate(columns):
            out[:, place] = as_numbers(self.cells(column, start, start + len(out)))

    def positions_of(self, other: "Table") -> list[int]:
        """Where the columns of `other` are in this table, which must have the same ones."""
        mine = {column.name: position for position, column in enumerate(self.columns)}
        names = [column.name for column in other.columns]
        if differing := mine.keys() ^ set(names):
            raise InputError(
                f"{self.title} ({len(mine)} columns) and {other.title} ({len(names)} columns) differ: "
                f"only one of them has column {min(differing)!r}"
            )
        return [mine[name] for name in names]

    def place(self, row: int) -> str:
        """Where a user finds a row."""
        return f"{self.title}, row {row} (counting from 0)"

    def unusable(self, row: int, column: int, is_category: bool = False) -> InputError:
        """The error for a cell that should hold a number or a category, and does not."""
        cell, where = as_text(self.cells(column, row, row + 1)[0]), self.place(row)
        problem = f"{cell[:40]!r} is not a finite number" if cell else "the value is missing (blank or NaN)"
        cures = "--missing drop, mean or category" if is_category else "--missing drop or --missing mean"
        other = " or --categorical" if cell else ""
        return InputError(
            f"{where}, column {self.columns[column].name!r}: {problem}. "
            f"Correct it, pass {cures}, or name the column in --drop{other}"
        )


def as_numbers(cells: Array) -> Array:
    if cells.dtype.kind != "O":
        return cells
    return np.fromiter(map(_number, cells), np.float64, len(cells))


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def as_text(cell: Any) -> str:
    """One spelling for each value, so that 3, 3.0 and " 3" are the same name or category."""
    if isinstance(cell, float | np.floating):
        return "" if cell != cell else str(int(cell)) if float(cell).is_integer() else str(cell)
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else "" if cell is None else str(cell)
    return unicodedata.normalize("NFC", text.replace("\0", "").replace("\xa0", " ")).strip()


def as_texts(cells: Iterable[Any]) -> Array:
    return np.array([as_text(cell) for cell in cells], object)


def distinct_names(names: Iterable[Any]) -> list[str]:
    """A blank name becomes the column's position, and a repeated one gets a number."""
    seen: Counter[str] = Counter()
    result = []
    for position, given in enumerate(names):
        name = base = " ".join(as_text(given).split()) or str(position)
        while seen[name]:
            seen[base] += 1
            name = f"{base}.{seen[base] - 1}"
        seen[name] += 1
        result.append(name)
    return result


def pieces(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    """The rows from `start` to `stop`, cut at the multiples of `step`."""
    for aligned in range(start - start % step, stop if start < stop else 0, step):
        yield max(aligned, start), min(aligned + step, stop)


def piece_rows(n_columns: int, chunk_rows: int = 1) -> int:
    """How many rows to handle at a time: whole chunks, and few enough to take little memory."""
    return max(1, PIECE_VALUES // (max(n_columns, 2) * chunk_rows)) * chunk_rows


class MemoryTable(Table):
    """A DataFrame, or an array that may hold text."""

    def __init__(self, values: Any) -> None:
        if hasattr(values, "columns"):
            names = list(values.columns)
            series = [
                values.iloc[:, i] if hasattr(values, "iloc") else values[name] for i, name in enumerate(names)
            ]
        else:
            rows = values if isinstance(values, np.ndarray) else np.array(values, object)
            if rows.ndim != 2:
                raise InputError(f"expected a 2-D table of rows and columns, but got shape {rows.shape}")
            names, series = list(range(rows.shape[1])), list(rows.T)
        self._cells = [_stored(each) for each in series]
        columns = [
            Column(name, "text" if _is_text(each, cells) else "number", working_dtype(cells.dtype))
            for name, each, cells in zip(distinct_names(names), series, self._cells, strict=True)
        ]
        super().__init__("the data", len(values), columns, all(isinstance(name, str) for name in names))

    def cells(self, column: int, start: int, stop: int) -> Array:
        return self._cells[column][start:stop]


def _stored(series: Any) -> Array:
    cells = np.asarray(series)
    if cells.dtype.kind in "fiub":
        return cells
    if hasattr(series, "isna"):
        cells = cells.astype(object)
        cells[np.asarray(series.isna())] = None
    texts = as_texts(cells)
    numbers = as_numbers(texts)
    is_numeric = cells.dtype.kind != "O" or not any(isinstance(cell, str) for cell in cells)
    return numbers if is_numeric and (np.isnan(numbers) == (texts == "")).all() else texts


def _is_text(series: Any, cells: Array) -> bool:
    return cells.dtype.kind in "Ob" or str(series.dtype) == "category"


class JoinedTable(Table):
    """Tables with the same columns, in any order, one below the other."""

    def __init__(self, tables: Sequence[Table]) -> None:
        first = tables[0]
        self._tables, self._positions = tables, [table.positions_of(first) for table in tables]
        self._starts = np.cumsum([0, *(table.n_rows for table in tables)]).tolist()
        title = f"{first.title} and {len(tables) - 1} more"
        super().__init__(
            title, self._starts[-1], list(map(self._joined, range(len(first.columns)))), first.is_named
        )
        self.index, self.defaults = first.index, first.defaults
        self.chunk_rows = first.chunk_rows
        self.notes = [note for table in tables for note in table.notes]
        files = [name for table in tables for name in table.description["files"]]
        self.description = first.description | {
            "files": files,
            "file_rows": [table.n_rows for table in tables],
        }

    def _joined(self, column: int) -> Column:
        each = [table.columns[at[column]] for table, at in zip(self._tables, self._positions, strict=True)]
        best = min(each, key=lambda one: ("number", "text", "empty").index(one.kind))
        return best._replace(dtype=max(one.dtype for one in each))

    def _parts(self, start: int, stop: int) -> Iterator[tuple[Table, list[int], int, slice]]:
        """The tables that hold these rows, their columns' positions, their first row, and where they go."""
        for table, positions, offset in zip(self._tables, self._positions, self._starts, strict=False):
            first, last = max(start, offset), min(stop, offset + table.n_rows)
            if first < last:
                yield table, positions, first - offset, slice(first - start, last - start)

    def cells(self, column: int, start: int, stop: int) -> Array:
        parts = [
            table.cells(positions[column], first, first + span.stop - span.start)
            for table, positions, first, span in self._parts(start, stop)
        ]
        if any(part.dtype.kind == "O" for part in parts):
            parts = [part if part.dtype.kind == "O" else as_texts(part) for part in parts]
        return np.concatenate(parts or [np.empty(0)])

    def numbers(self, columns: Sequence[int], start: int, out: Array) -> None:
        for table, positions, first, span in self._parts(start, start + len(out)):
            table.numbers([positions[column] for column in columns], first, out[span])

    def place(self, row: int) -> str:
        table, _, first, _ = next(self._parts(row, row + 1))
        return table.place(first)
