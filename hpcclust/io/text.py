"""CSV, TSV and spreadsheets. Arrow splits the text into cells; numbers are parsed when they are needed."""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hpcclust.arrays import Array
from hpcclust.data.options import Options
from hpcclust.data.table import Column, Table, distinct_names
from hpcclust.errors import InputError
from hpcclust.io.numbers import PROBED_CELLS, is_blank, is_numeric
from hpcclust.io.text_layout import MAX_LINE_LENGTH, TextLayout, find_layout
from hpcclust.io.text_source import Record, Text, records, text_of_file, text_of_sheet

MAX_TEXT_BYTES = 1 << 28  # without `convert`
MAX_NODE_BYTES = 1 << 32  # of the copies that the ranks of one node hold
TOTAL = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt)\W*", re.IGNORECASE)
AVERAGE = re.compile(r"(average|avg|mean|mittelwert|durchschnitt|moyenne|promedio)\W*", re.IGNORECASE)


class TextTable(Table):
    """Cells of text: a whole file, or the piece of it that starts at `first_row` and follows `first`."""

    def __init__(
        self, text: Text, layout: TextLayout, rows: pa.Table, first_row: int = 0, first: Table | None = None
    ) -> None:
        self.text, self.layout, self._rows, self._first_row = text, layout, rows, first_row
        header = list(layout.header or [""] * layout.width)
        has_index = not header[0] and all(header[1:]) and len(header) > 1  # as pandas and R write it
        names = distinct_names(["index", *header[1:]] if has_index else header)
        kinds: list[Any] = [column.kind for column in first.columns] if first else ["empty"] * len(names)
        columns = [
            Column(name, _kind(cells) if kind == "empty" else kind, is_spelt=True)
            for name, kind, cells in zip(names, kinds, rows.columns, strict=True)
        ]
        # Separators at the ends of the lines make columns that nobody meant.
        columns = [
            column._replace(is_extra=not name and column.kind == "empty")
            for column, name in zip(columns, header, strict=True)
        ]
        super().__init__(text.title, len(rows), columns, layout.header is not None)
        if has_index:
            self.index, columns[0] = names[0], columns[0]._replace(is_extra=True)
        self._require_closed_quotes()

    def cells(self, column: int, start: int, stop: int) -> Array:
        return self.strings(column, start, stop).to_numpy()

    def strings(self, column: int, start: int, stop: int) -> pa.ChunkedArray:
        """Like `cells`, without making a Python object of each."""
        return pc.utf8_trim_whitespace(self._rows.column(column)[start:stop])

    def numbers(self, columns: Sequence[int], start: int, out: Array) -> None:
        by_column = np.empty(out.shape[::-1], out.dtype)
        for values, column in zip(by_column, columns, strict=True):
            values[:] = self.layout.notation.parse(self._rows.column(column).slice(start, len(out)))
        out[:] = by_column.T

    def place(self, row: int) -> str:
        with _data_records(self.text, self.layout) as found:
            record = next(itertools.islice(found, self._first_row + row, None), None)
        return self.text.line(record.line) if record else super().place(self._first_row + row)

    def _require_closed_quotes(self) -> None:
        """A stray quote makes one cell of the rows below it, and yet the fields may add up."""
        mark = f"\\x{ord(self.layout.separator):02x}"
        a_row = rf"[\r\n]([^{mark}\r\n]*{mark}){{{min(self.layout.width - 1, 100)}}}"
        for column, cells in zip(self.columns, self._rows.columns, strict=True):
            if any(_has_line_break(chunk) for chunk in cells.chunks):
                if (row := pc.index(pc.match_substring_regex(cells, a_row), True).as_py()) >= 0:
                    raise InputError(
                        f"{self.place(row)}, column {column.name!r}: a quote opens here and takes in the "
                        "rows below"
                    )


def _has_line_break(cells: pa.Array) -> bool:
    letters = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
    return bool(letters.min(initial=255) <= ord("\r"))


def _kind(cells: pa.ChunkedArray) -> Any:
    probes = [cell.strip() for cell in cells[:PROBED_CELLS].to_pylist()]
    if all(map(is_blank, probes)):
        probes = [cell.strip() for cell in pc.unique(cells)[:PROBED_CELLS].to_pylist()]
    return "number" if is_numeric(probes) else "text" if any(probes) else "empty"


@contextlib.contextmanager
def _data_records(text: Text, layout: TextLayout) -> Iterator[Iterator[Record]]:
    with text.lines() as lines:
        below = itertools.islice(lines, layout.n_skipped, None)
        yield records(below, layout.separator, layout.n_skipped + 1, with_blanks=layout.width == 1)


class TextReader:
    """A text file or a sheet, to be read whole or in pieces."""

    def __init__(self, path: Path, options: Options, is_workbook: bool) -> None:
        self._footer = options.skip_footer
        self.text = (text_of_sheet if is_workbook else text_of_file)(path, options)
        if is_workbook:
            options = dataclasses.replace(options, separator=",")
        with self.text.reading():
            self.layout = find_layout(self.text, options)
        self.notes = []  # complete once all rows are read
        if self.text.encoding == "cp1252" and not options.encoding:
            self.notes.append(
                f"read {path} as Windows-1252; if its letters come out wrong, name the --encoding"
            )

    def whole(self, ranks_on_node: int) -> TextTable:
        limit = min(MAX_TEXT_BYTES, MAX_NODE_BYTES // ranks_on_node)
        with self.text.reading(), self.text.raw() as raw:
            # The size of compressed text shows only when it is unpacked.
            sizes = [raw.size()] if raw.seekable() else map(len, iter(lambda: raw.read(1 << 22), b""))
            if any(size > limit for size in itertools.accumulate(sizes)):
                raise InputError(
                    f"{self.text.title} holds over {limit >> 20} MiB of text, the limit for reading it "
                    "directly. Run `hpcclust convert INPUT OUT.h5` once, and use OUT.h5"
                )
        table = TextTable(self.text, self.layout, pa.concat_tables(self._rows()))
        table.notes += self.notes
        self._require_no_totals(table, is_whole=True)
        return table

    def pieces(self) -> Iterator[Callable[[], TextTable]]:
        """Functions that make the pieces, so that other threads can do it."""

        tables: list[TextTable] = []

        def make(rows: pa.Table, first_row: int, is_last: bool) -> TextTable:
            table = TextTable(self.text, self.layout, rows, first_row, tables[0] if tables else None)
            if first_row == 0:
                tables.append(table)
            if is_last:
                self._require_no_totals(table, is_whole=first_row == 0)
            return table

        first_row = 0
        for rows, following in itertools.pairwise(itertools.chain(self._rows(), [None])):
            assert rows is not None
            yield functools.partial(make, rows, first_row, following is None)
            first_row += len(rows)

    def _require_no_totals(self, last: TextTable, is_whole: bool) -> None:
        """Refuse a last row that is called a total or an average, or that adds up the others."""
        if self._footer is not None or (is_whole and last.n_rows < 4):
            return
        row, columns = last.n_rows - 1, range(len(last.columns))
        ends = [last.cells(column, max(0, row - PROBED_CELLS), row + 1) for column in columns[:3]]
        # Where other rows say "average" too, it is a rating.
        is_total = any(
            TOTAL.fullmatch(name) or (AVERAGE.fullmatch(name) and name not in above) for *above, name in ends
        )
        if not is_total and is_whole:
            numeric = [column for column in columns if last.columns[column].kind == "number"][:4]
            last.numbers(numeric, 0, values := np.empty((last.n_rows, len(numeric))))
            others, final = values[:-1].sum(axis=0, where=np.isfinite(values[:-1])), values[-1]
            adds_up = np.isclose(others, final, rtol=1e-6, atol=0) & (np.count_nonzero(values, axis=0) > 3)
            is_total = (adds_up & (final != 0)).sum() >= max(2, np.isfinite(final).sum() / 2)
        if is_total:
            raise InputError(
                f"{last.place(row)} looks like a row of totals. Pass --skip-footer 1 to leave it out, "
                "or --skip-footer 0 if it is data"
            )

    def _rows(self) -> Iterator[pa.Table]:
        """The rows in pieces, without the footer. Empty rows count only within a single column."""
        layout, footer = self.layout, self._footer or 0
        names = list(map(str, range(layout.width)))
        misfits: list[int] = []

        def on_misfit(row: Any) -> str:
            if row.text.replace(layout.separator, "").strip():
                misfits.append(row.actual_columns)
            return "skip" if len(misfits) <= footer else "error"

        settings = {
            "read_options": pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=MAX_LINE_LENGTH,
                skip_rows=layout.n_skipped,
                column_names=names,
            ),
            "parse_options": pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=layout.width > 1,
                invalid_row_handler=on_misfit,
            ),
            "convert_options": pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        }
        held, n_rows, n_empty = None, 0, 0
        with self.text.reading(), self.text.utf8(layout.separator) as stream:
            try:
                for batch in pyarrow.csv.open_csv(stream, **settings):
                    rows = pa.Table.from_batches([batch])
                    if layout.width > 1 and (is_empty := _are_empty(rows)).any():
                        rows, n_empty = rows.filter(~is_empty), n_empty + int(is_empty.sum())
                    held = rows if held is None or not len(held) else pa.concat_tables([held, rows])
                    if count := _count_above(held, footer):
                        yield held[:count]
                        held, n_rows = held[count:], n_rows + count
            except pa.ArrowInvalid:
                self._require_even_rows()
                raise
        if misfits:  # only footnotes may be of another width
            self._require_even_rows()
            if held is not None and (count := _count_above(held, footer - len(misfits))):
                yield held[:count]
                n_rows += count
        if not n_rows:
            raise InputError(f"{self.text.title} has no rows of data")
        if n_empty:
            self.notes.append(
                f"skipped {n_empty:,} row(s) of {self.text.title} in which every field is blank"
            )

    def _require_even_rows(self) -> None:
        with _data_records(self.text, self.layout) as found:
            for record in found:
                if len(record.cells) != self.layout.width:
                    if sum(1 for _ in itertools.islice(found, self._footer or 0)) < (self._footer or 0):
                        return
                    raise InputError(
                        f"{self.text.line(record.line)} has {len(record.cells)} field(s) where the table "
                        f"has {self.layout.width}, separated by {self.layout.separator!r}. Correct it, or "
                        "pass --separator, --skip-rows or --skip-footer"
                    )


def _are_empty(rows: pa.Table) -> Array:
    is_empty = np.ones(len(rows), bool)
    for cells in rows.columns:
        is_empty &= pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() == 0
        if not is_empty.any():
            break
    return is_empty


def _count_above(rows: pa.Table, n_footer: int) -> int:
    """The rows down to the last that holds anything and is not of the footer."""
    filled = np.flatnonzero(~_are_empty(rows)) if rows.num_columns == 1 else range(len(rows))
    return int(filled[-1 - n_footer]) + 1 if len(filled) > n_footer else 0
