"""CSV, TSV and spreadsheets. Arrow splits the text into cells; numbers are parsed when they are needed."""

import codecs
import contextlib
import csv
import functools
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hpcclust.arrays import Array
from hpcclust.data.options import Options
from hpcclust.data.table import Column, Table, as_text, distinct_names
from hpcclust.errors import InputError
from hpcclust.io.arrow import texts_of
from hpcclust.io.numbers import is_blank, is_number, is_numeric
from hpcclust.io.text_layout import MAX_LINE_LENGTH, Record, Text, TextLayout, find_layout, records

MAX_TEXT_BYTES = 1 << 28  # without `convert`
MAX_NODE_BYTES = 1 << 32  # of the copies that the ranks of one node hold
MAX_WORKBOOK_BYTES = 1 << 30  # unpacked
PROBED_CELLS = 200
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
            Column(name, _kind(cells) if kind == "empty" else kind)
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
        return texts_of(self.strings(column, start, stop))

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
        yield records(itertools.islice(lines, layout.n_skipped, None), layout.separator, layout.n_skipped + 1)


@contextlib.contextmanager
def _reading(text: Text) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, UnicodeError, OSError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(
                f"{text.title} is not all {text.encoding} text; name its --encoding, such as cp1252"
            ) from None
        raise InputError(f"cannot read {text.title}: {error}") from None


def _text_of(path: Path, options: Options) -> Text:
    text = Text(str(path), path)
    if options.encoding:
        try:
            return text._replace(encoding=codecs.lookup(options.encoding).name.removesuffix("-sig"))
        except LookupError:
            raise InputError(f"there is no encoding called {options.encoding!r}") from None
    import charset_normalizer

    with _reading(text), text.raw() as raw:
        head = raw.read(1 << 18)
    if len(head) == 1 << 18:  # ends at a line, and so not within a character
        head = head[: head.rfind(b"\n") // 2 * 2 if b"\0" in head[:4] else head.rfind(b"\n")]
    found = charset_normalizer.from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    readings = {codecs.lookup(name).name for match in found for name in match.could_be_from_charset}
    preferred = ["utf-16"] * any(match.bom for match in found) + ["utf-8", "cp1252"]
    return text._replace(encoding=next((name for name in preferred if name in readings), "utf-8"))


def _has_numbers(sheet: Any) -> bool:
    return any(is_number(as_text(cell)) for row in sheet.to_python(nrows=PROBED_CELLS) for cell in row)


def _sheet_of(path: Path, options: Options) -> Text:
    """A sheet as CSV with a line for each row, so that titles and headers are found as in any text."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if (size := sum(member.file_size for member in archive.infolist())) > MAX_WORKBOOK_BYTES:
                    raise InputError(
                        f"{path} unpacks to {size:,} bytes; the limit is {MAX_WORKBOOK_BYTES:,}. Save it "
                        "as CSV"
                    )
        with CalamineWorkbook.from_path(path) as book:
            names = [name for name in book.sheet_names if options.dataset in (None, name)]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
            sheets = [sheet for sheet in sheets if sheet.start]
            if len(sheets) > 1:
                sheets = [sheet for sheet in sheets if _has_numbers(sheet)]
            if len(sheets) != 1:
                choices = ", ".join(map(repr, book.sheet_names))
                raise InputError(f"name one sheet of {path} that holds data (--dataset); it has {choices}")
            content = io.StringIO("\n" * sheets[0].start[0])  # type: ignore[index]
            content.seek(0, io.SEEK_END)
            rows = ([" ".join(as_text(cell).splitlines()) for cell in row] for row in sheets[0].to_python())
            csv.writer(content).writerows(rows)
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(f"cannot read {path} as a workbook: {error}") from None
    return Text(f"{path}, sheet {sheets[0].name!r}", path, content.getvalue().encode())


class TextReader:
    """A text file or a sheet, to be read whole or in pieces."""

    def __init__(self, path: Path, options: Options, is_workbook: bool) -> None:
        self._footer, self._n_empty = options.skip_footer, 0
        if is_workbook:
            self.text = _sheet_of(path, options)
            options = Options(**{**vars(options), "separator": ","})
        else:
            self.text = _text_of(path, options)
        with _reading(self.text):
            self.layout = find_layout(self.text, options)
        self.notes = []
        if self.text.encoding == "cp1252" and not options.encoding:
            self.notes.append(
                f"read {path} as Windows-1252; if its letters come out wrong, name the --encoding"
            )

    def whole(self, ranks_on_node: int) -> TextTable:
        limit = min(MAX_TEXT_BYTES, MAX_NODE_BYTES // ranks_on_node)
        with _reading(self.text), self.text.raw() as raw:
            # The size of compressed text shows only when it is unpacked.
            sizes = [raw.size()] if raw.seekable() else map(len, iter(lambda: raw.read(1 << 22), b""))
            if any(size > limit for size in itertools.accumulate(sizes)):
                raise InputError(
                    f"{self.text.title} holds over {limit >> 20} MiB of text, the limit for reading it "
                    "directly. "
                    "Run `hpcclust convert INPUT OUT.h5` once, and use OUT.h5"
                )
        table = TextTable(self.text, self.layout, pa.concat_tables(self._rows()))
        table.notes += self.notes
        if self._n_empty:
            table.notes.append(
                f"skipped {self._n_empty:,} row(s) of {table.title} in which every field is blank"
            )
        self._require_no_totals(table, is_whole=True)
        return table

    def pieces(self) -> Iterator[Callable[[], TextTable]]:
        """Functions that make the pieces, so that other threads can do it."""

        tables: list[TextTable] = []

        def make(rows: pa.Table, first_row: int, is_last: bool) -> TextTable:
            table = TextTable(self.text, self.layout, rows, first_row, tables[0] if tables else None)
            if first_row == 0:
                tables.append(table)
            table.notes += self.notes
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
        """The rows in pieces, without empty rows and the footer."""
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
                encoding=self.text.encoding,
            ),
            "parse_options": pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_misfit
            ),
            "convert_options": pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        }
        held, n_rows = None, 0
        with _reading(self.text), self.text.raw() as raw:
            try:
                for batch in pyarrow.csv.open_csv(raw, **settings):
                    rows = _without_empty_rows(pa.Table.from_batches([batch]))
                    self._n_empty += len(batch) - len(rows)
                    held = rows if held is None or not len(held) else pa.concat_tables([held, rows])
                    if (count := len(held) - footer) > 0:
                        yield held[:count]
                        held, n_rows = held[count:], n_rows + count
            except pa.ArrowInvalid:
                self._require_even_rows()
                raise
        if misfits:  # only footnotes may be of another width
            self._require_even_rows()
            if held is not None and (count := len(held) - footer + len(misfits)) > 0:
                yield held[:count]
                n_rows += count
        if not n_rows:
            raise InputError(f"{self.text.title} has no rows of data")

    def _require_even_rows(self) -> None:
        with _data_records(self.text, self.layout) as found:
            for record in found:
                if len(record.cells) != self.layout.width:
                    if sum(1 for _ in itertools.islice(found, self._footer or 0)) < (self._footer or 0):
                        return
                    raise InputError(
                        f"{self.text.line(record.line)} has {len(record.cells)} field(s) where the table "
                        "has "
                        f"{self.layout.width}, separated by {self.layout.separator!r}. Correct it, or pass "
                        "--separator, --skip-rows or --skip-footer"
                    )


def _without_empty_rows(rows: pa.Table) -> pa.Table:
    is_empty = None
    for cells in rows.columns:
        is_blank_cell = pc.equal(pc.utf8_trim_whitespace(cells), "")
        is_empty = is_blank_cell if is_empty is None else pc.and_(is_empty, is_blank_cell)
        if not pc.any(is_empty).as_py():
            return rows
    return rows.filter(pc.invert(is_empty))
