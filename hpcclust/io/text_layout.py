"""The separator, header and title rows of delimited text: DuckDB's sniffer proposes, and a check decides."""

import dataclasses
import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hpcclust.data.options import Options
from hpcclust.errors import InputError
from hpcclust.io.numbers import PROBED_CELLS, Notation, is_blank, is_number, notation_of
from hpcclust.io.text_header import is_header, lacks_a_name_for_row_names
from hpcclust.io.text_source import ALIGNED, Record, Text, records, separated

MAX_TEXT_COLUMNS = 20_000
MAX_LINE_LENGTH = 1 << 22
MAX_TITLE_LINES = 30
PROBED_ROWS = 20
HEAD_LINES, HEAD_LENGTH = 1000, 1 << 19
SNIFFED_LINES, SNIFFED_LENGTH = 100, 1 << 15
SNIFFING = """quote='"', comment='', ignore_errors=true, auto_type_candidates=['DOUBLE']"""


class TextLayout(NamedTuple):
    separator: str
    n_skipped: int  # lines above the first row of data
    header: list[str] | None
    width: int
    notation: Notation = Notation()


def find_layout(text: Text, options: Options) -> TextLayout:
    """Asks the sniffer from ever lower lines on, until its answer accounts for the rows."""
    top = options.skip_rows or 0
    head = _head(text, top)
    starts = [at for at, line in enumerate(head) if line.strip(' \t\n,;|"')]
    if not starts:
        raise InputError(f"{text.title} is empty")
    if not options.separator and _is_one_column(text, [head[at].strip() for at in starts], options):
        options = dataclasses.replace(options, separator=";")
    fallback = None
    for start in starts[: 1 if options.skip_rows is not None else MAX_TITLE_LINES]:
        for separator, has_header in _proposals(head[start:], options):
            above = list(records(head[:start], separator, top + 1))
            rows = list(records(head[start:], separator, top + start + 1))
            if len(rows) > 1 and _has_row_names(rows, head[start].startswith('"'), options):
                rows[0].cells.insert(0, "")
                return _checked(text, separator, True, rows, above, dataclasses.replace(options, header=True))
            if rows and _is_table(rows, has_header, options):
                return _checked(text, separator, has_header, rows, above, options)
            fallback = fallback or (rows and (separator, has_header, rows))
    if not fallback:
        raise InputError(
            f"cannot find a table in {text.title}; name its --separator and the --skip-rows above it"
        )
    if _is_unsplit(fallback[2][:PROBED_ROWS]) and not (options.separator or fallback[1]):
        raise InputError(
            f"{text.title} could be split into fields in more than one way; name its --separator"
        )
    return _checked(text, *fallback, [], options)  # reading it names the first line that does not fit


def _is_one_column(text: Text, lines: list[str], options: Options) -> bool:
    """Whether lines like 1,25 are single numbers. Refuses if they may as well be fields."""
    numbers = list(itertools.dropwhile(lambda line: not is_number(line), lines))
    above, numbers = lines[: len(lines) - len(numbers)], [line for line in numbers if not is_blank(line)]
    marked = next((line for line in numbers if re.search(r"[, ]\d", line)), None)
    if text.content is not None or not marked or not all(map(is_number, numbers)):
        return False
    mark = "," if "," in marked else " "
    ends = [line.rpartition(mark)[2] for line in numbers if mark in line]
    if options.decimal == mark:
        return True
    # A header with the mark has several names, and only a fixed number of decimals ends in a needless 0.
    if (above and mark in above[-1]) or (len(set(map(len, ends))) > 1 and any(map(_has_needless_zero, ends))):
        return False
    if above and (len(ends) < len(numbers) or any(re.match(r"0\d", end) for end in ends)):
        return True
    raise InputError(
        f"{text.title} has lines like {marked!r}, which may be one number or several. Pass --separator "
        f"{',' if mark == ',' else 'space'} for several, or --separator ';' for one"
    )


def _has_needless_zero(digits: str) -> bool:
    return len(digits) > 1 and digits.endswith("0")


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
    marks = [mark for mark in ";\t," if mark in lines[-1]] or [ALIGNED] * (" " in lines[-1].strip())
    hints = [options.separator] if options.separator else [None, *marks]
    settings: dict[str, Any] = {
        "threads": 1,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    with tempfile.NamedTemporaryFile(suffix=".csv") as sample, duckdb.connect(config=settings) as database:
        for hint in hints:
            Path(sample.name).write_text("".join(separated(lines, hint)), "utf-8")
            query = f"select Delimiter, HasHeader from sniff_csv(?, {'delim=?,' if hint else ''} {SNIFFING})"
            try:
                answer = database.execute(query, [sample.name, hint] if hint else [sample.name]).fetchone()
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


def _has_row_names(rows: list[Record], is_quoted: bool, options: Options) -> bool:
    header, *below = (row.cells for row in rows)
    if len(below[0]) != _width(rows[1:]) or not lacks_a_name_for_row_names(header, below, is_quoted):
        return False
    if _is_unsplit(rows[1:PROBED_ROWS]) and not options.separator:
        return False
    # Above a header it is a title.
    return is_quoted or options.header is False or is_header(below, True) is False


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

    return 2 * sum(any(map(hides_numbers, row.cells)) for row in rows) >= len(rows)


def _is_title(rows: list[Record]) -> bool:
    """Whether the first row is a title, though as wide as the table: a spreadsheet pads it."""
    first, second = rows[:2]
    if len(first.cells) == 1:  # the second line may as well be a spoilt value, unless it stands apart
        stands_apart = first.cells[0].startswith("#") or second.line > first.line + 1
        return stands_apart and not (_has_number(second) or is_blank(second.cells[0]))
    if _filled(first) == 1 and first.cells[0] and len(first.cells) > 2:
        return True
    names_more = not _has_number(second) and sum(not is_blank(cell) for cell in second.cells) > _filled(first)
    return names_more and (any(map(_has_number, rows[2:])) or 2 * _filled(first) <= len(first.cells))


def _checked(
    text: Text, separator: str, has_header: bool, rows: list[Record], above: list[Record], options: Options
) -> TextLayout:
    first, width = rows[0], len(rows[0].cells)
    found = is_header([row.cells for row in rows], has_header) if options.header is None else options.header
    if found is None:
        raise InputError(
            f"{text.line(first.line)} may be column names or data: pass --header yes or --header no"
        )
    has_header = found
    for title in above:
        is_comment = title.cells[0].startswith(("#", "sep="))
        is_data = 2 * sum(map(is_number, title.cells)) > _filled(title)
        if not is_comment and (is_data or not has_header or _filled(title) >= max(2, _filled(first))):
            raise InputError(
                f"{text.line(title.line)} has {len(title.cells)} field(s) and does not fit the table of "
                f"{width} that starts at {first.line}. Pass --skip-rows {first.line - 1} if it is a title, "
                "or name the --separator"
            )
    if len(rows) == has_header:
        raise InputError(
            f"{text.title} has a header but no rows; pass --header no if {first.cells[0][:40]!r} is data"
        )
    if options.decimal:
        notation = Notation(options.decimal, is_grouped=True)
    else:
        cells = (
            (text.line(row.line), cell) for row in rows[has_header:] for cell in row.cells[:PROBED_CELLS]
        )
        notation = notation_of(cells, separator)
    if text.content is not None and notation.decimal == ",":
        notation = Notation(",")  # in a sheet's own numbers, a point never sets thousands apart
    # In a single column, an empty line below the header is a missing value.
    n_skipped = first.line if has_header and width == 1 else rows[has_header].line - 1
    return TextLayout(separator, n_skipped, first.cells if has_header else None, width, notation)
