"""The separator, header and title rows of delimited text: DuckDB's sniffer proposes, and a check decides."""

import csv
import io
import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from hpcclust.data.options import Options
from hpcclust.data.table import as_numbers
from hpcclust.errors import InputError
from hpcclust.io.numbers import Notation, is_blank, is_number, is_numeric, notation_of

MAX_TEXT_COLUMNS = 20_000
MAX_LINE_LENGTH = 1 << 22
MAX_TITLE_LINES = 30
PROBED_ROWS = 20
AXIS_STEPS = 7  # so many in one direction are hardly chance
HEAD_LINES, HEAD_LENGTH = 1000, 1 << 19
SNIFFED_LINES, SNIFFED_LENGTH = 100, 1 << 15
SNIFFING = """quote='"', comment='', ignore_errors=true, auto_type_candidates=['DOUBLE']"""


class Text(NamedTuple):
    """Delimited text that can be read more than once: a file, or the `content` of a sheet."""

    title: str
    path: Path
    content: bytes | None = None
    encoding: str = "utf-8"

    def raw(self) -> pa.NativeFile:
        if self.content is not None:
            return pa.BufferReader(self.content)
        return pa.input_stream(self.path, "gzip" if self.path.suffix.lower() == ".gz" else "detect")

    def lines(self) -> IO[str]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return io.TextIOWrapper(self.raw(), encoding, errors="replace")

    def line(self, number: int) -> str:
        return f"{self.title}, {'line' if self.content is None else 'row'} {number}"


class Record(NamedTuple):
    line: int
    cells: list[str]


class TextLayout(NamedTuple):
    separator: str
    n_skipped: int  # lines above the first row of data
    header: list[str] | None
    width: int
    notation: Notation = Notation()


def records(lines: Iterator[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """The rows that hold anything, with the numbers of the lines that they start on."""
    reader, line = csv.reader(lines, delimiter=separator), first_line
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Record(line, cells)
            line = first_line + reader.line_num
    except csv.Error:  # a field without end
        yield Record(line, ['"'])


def find_layout(text: Text, options: Options) -> TextLayout:
    """Asks the sniffer from ever lower lines on, until its answer accounts for the rows."""
    top = options.skip_rows or 0
    head = _head(text, top)
    starts = [at for at, line in enumerate(head) if line.strip(' \t\n,;|"')]
    if not starts:
        raise InputError(f"{text.title} is empty")
    fallback = None
    for start in starts[: 1 if options.skip_rows is not None else MAX_TITLE_LINES]:
        for separator, has_header in _proposals(head[start:], options):
            rows = list(records(iter(head[start:]), separator, top + start + 1))
            if not rows:
                continue
            fallback = fallback or (separator, has_header, rows)
            if _is_table(rows, has_header, options):
                above = list(records(iter(head[:start]), separator, top + 1))
                return _checked(text, separator, has_header, rows, above, options)
    if not fallback:
        raise InputError(
            f"cannot find a table in {text.title}; name its --separator and the --skip-rows above it"
        )
    if _is_unsplit(fallback[2][:PROBED_ROWS]) and not (options.separator or fallback[1]):
        raise InputError(
            f"{text.title} could be split into fields in more than one way; name its --separator"
        )
    return _checked(text, *fallback, [], options)  # reading it names the first line that does not fit


def _head(text: Text, top: int) -> list[str]:
    head: list[str] = []
    length = 0
    with text.lines() as file:
        for line in itertools.islice(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), top, top + HEAD_LINES):
            if len(line) == MAX_LINE_LENGTH or max(map(line.count, ",;\t")) >= MAX_TEXT_COLUMNS:
                raise InputError(
                    f"{text.line(top + len(head) + 1)} is past the limit for text of {MAX_TEXT_COLUMNS:,} "
                    f"columns or {MAX_LINE_LENGTH:,} characters; use HDF5 or .npy"
                )
            head.append(line.replace("\0", ""))
            if (length := length + len(line)) > HEAD_LENGTH and len(head) >= 5:
                break
    if 20 * len(re.findall(r"[\x01-\x08\x0e-\x1a]", start := "".join(head)[:4096])) > len(start):
        raise InputError(
            f"{text.title} is not text, and its name does not end like a format that can be read"
        )
    return head


def _proposals(lines: list[str], options: Options) -> Iterator[tuple[str, bool]]:
    """The sniffer's own choice, then its answers for the separators that it is known to pass over."""
    import duckdb

    lines = [line for line in lines if line.strip()][:SNIFFED_LINES]
    lines = lines[: max(3, SNIFFED_LENGTH // max(map(len, lines)))]
    marks = [mark for mark in ";\t," if mark in lines[-1]] or [" "] * (" " in lines[-1].strip())
    hints = [options.separator] if options.separator else [None, *marks]
    settings = {"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as sample:
        sample.writelines(lines)
        sample.flush()
        with duckdb.connect(config=settings) as database:  # type: ignore[arg-type]
            for hint in hints:
                query = (
                    f"select Delimiter, HasHeader from sniff_csv(?, {'delim=?,' if hint else ''} {SNIFFING})"
                )
                try:
                    answer = database.execute(
                        query, [sample.name, hint] if hint else [sample.name]
                    ).fetchone()
                except duckdb.Error:  # a row that it cannot split, which reading will name
                    answer = (hint, True) if hint else None
                if answer:
                    yield answer


def _width(rows: list[Record]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _filled(row: Record) -> int:
    return sum(map(bool, row.cells))


def _has_number(row: Record) -> bool:
    return any(map(is_number, row.cells))


def _is_table(rows: list[Record], has_header: bool, options: Options) -> bool:
    """Whether the first row is as wide as most, numbers are split apart, and no title poses as the header."""
    if len(rows[0].cells) != _width(rows) or (not options.separator and _is_unsplit(rows[:PROBED_ROWS])):
        return False
    return not (has_header and len(rows) > 1 and options.skip_rows is None and _is_title(rows[:PROBED_ROWS]))


def _is_unsplit(rows: list[Record]) -> bool:
    """Whether most rows have a cell that another separator would split into numbers."""
    marks = "[;\t, ]" if _width(rows) == 1 else r"[;\t]|,(?=\S*,)"

    def hides_numbers(cell: str) -> bool:
        return not is_number(cell) and any(map(is_number, re.split(marks, cell)))

    return 2 * sum(any(map(hides_numbers, row.cells)) for row in rows) > len(rows)


def _is_title(rows: list[Record]) -> bool:
    """Whether the first row is a title that a spreadsheet has padded to the width of the table."""
    first, second = rows[:2]
    if _filled(first) == 1 and first.cells[0] and len(first.cells) > 2:
        return True
    names_more = not _has_number(second) and sum(not is_blank(cell) for cell in second.cells) > _filled(first)
    return names_more and (any(map(_has_number, rows[2:])) or 2 * _filled(first) <= len(first.cells))


def _checked(
    text: Text, separator: str, has_header: bool, rows: list[Record], above: list[Record], options: Options
) -> TextLayout:
    first, width = rows[0], len(rows[0].cells)
    has_header = _confirm_header(text, has_header, rows) if options.header is None else options.header
    for title in above:
        is_comment = title.cells[0].startswith(("#", "sep="))
        is_data = 2 * sum(map(is_number, title.cells)) > _filled(title)
        if not is_comment and (is_data or not has_header or _filled(title) >= max(2, _filled(first))):
            raise InputError(
                f"{text.line(title.line)} has {len(title.cells)} field(s) and does not fit the table of "
                f"{width} "
                f"that starts at {first.line}. Pass --skip-rows {first.line - 1} if it is a title, or "
                "name the "
                "--separator"
            )
    if len(rows) == has_header:
        raise InputError(
            f"{text.title} has a header but no rows; pass --header no if {first.cells[0][:40]!r} is data"
        )
    if options.decimal:
        notation = Notation(options.decimal, is_grouped=True)
    else:
        cells = ((text.line(row.line), cell) for row in rows[has_header:] for cell in row.cells[:200])
        notation = notation_of(cells, separator)
    if text.content is not None and notation.decimal == ",":
        notation = Notation(",")  # in a sheet's own numbers, a point never sets thousands apart
    return TextLayout(
        separator, rows[has_header].line - 1, first.cells if has_header else None, width, notation
    )


def _confirm_header(text: Text, has_header: bool, rows: list[Record]) -> bool:
    """A row of numbers is no header. The user must say if it may hold years or an axis, or if names recur."""
    first, below = rows[0].cells, [row.cells for row in rows[1:50] if len(row.cells) == len(rows[0].cells)]
    numeric = [at for at in range(min(len(first), 200)) if is_numeric(cells[at] for cells in below)]
    tops = [first[at] for at in numeric if not is_blank(first[at])]
    doubt = InputError(
        f"{text.line(rows[0].line)} may be column names or data: pass --header yes or --header no"
    )
    if not tops:
        n_recurring = sum(any(cells[at] == name for cells in below) for at, name in enumerate(first) if name)
        if has_header and not numeric and 2 * n_recurring >= len(first):
            raise doubt
        return has_header and (bool(numeric) or not all(map(is_number, first)))
    if not any(map(is_number, tops)):
        return not all(is_numeric([top]) for top in tops)
    numbers = [int(top) for top in tops if top.isdecimal()]
    if not all(is_numeric([top]) for top in tops):
        is_doubtful, has_header = (
            len(numbers) < sum(map(is_number, tops)) or numbers != sorted(set(numbers)),
            True,
        )
    else:
        ascend = len(numbers) == len(tops) > 1 and numbers == sorted(set(numbers))
        columns = [[cells[at] for cells in below] for at in numeric if not is_blank(first[at])]
        are_years = ascend and 1900 <= numbers[0] and numbers[-1] <= 2100
        are_years = are_years and not any(
            cell.isdecimal() and 1900 <= int(cell) <= 2100 for cell in columns[0][:1]
        )
        have_decimals = len(below) > 1 and not any(
            cell.lstrip("-").isdecimal() for each in columns for cell in each
        )
        has_corner = not first[0] and numbers == list(range(len(first) - 1))  # as pandas writes an array
        is_axis = _is_axis(tops) and 10 * sum(map(_is_axis, zip(*columns, strict=True))) < len(below)
        is_doubtful, has_header = is_axis or (ascend and (are_years or have_decimals or has_corner)), False
    if is_doubtful:
        raise doubt
    return has_header


def _is_axis(cells: Sequence[str]) -> bool:
    """Whether numbers run like wavelengths or column numbers: in even steps, or many in one direction."""
    steps = np.diff(as_numbers(np.array([cell.replace(",", ".") for cell in cells], object)))
    if len(steps) < 2 or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return len(steps) >= AXIS_STEPS or np.allclose(steps, steps[0], atol=0)
