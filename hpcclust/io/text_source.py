"""Where delimited text comes from: a file in some encoding, or a sheet of a workbook."""

import codecs
import contextlib
import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from hpcclust.data.options import Options
from hpcclust.data.table import as_text
from hpcclust.errors import InputError
from hpcclust.io.numbers import PROBED_CELLS, is_number

MAX_WORKBOOK_BYTES = 1 << 30  # unpacked
PROBED_BYTES = 1 << 18
ALIGNED = " "  # as a separator it stands for any run of blanks
_ALIGNED_FIELD = re.compile(rb'(?:"[^"]*"|\S)+')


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

    def utf8(self, separator: str) -> pa.NativeFile:
        """The same lines in UTF-8, with one separator between fields."""
        stream = pa.transcoding_input_stream(self.raw(), self.encoding, "utf-8")
        return pa.TransformInputStream(stream, _Squeezer()) if separator == ALIGNED else stream

    def lines(self) -> IO[str]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return io.TextIOWrapper(self.raw(), encoding, errors="replace")

    def line(self, number: int) -> str:
        return f"{self.title}, {'line' if self.content is None else 'row'} {number}"

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, UnicodeError, OSError) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise InputError(
                    f"{self.title} is not all {self.encoding} text; name its --encoding, such as cp1252"
                ) from None
            raise InputError(f"cannot read {self.title}: {error}") from None


def _squeezed(line: bytes) -> bytes:
    return b" ".join(_ALIGNED_FIELD.findall(line) if b'"' in line else line.split()) + b"\n"


class _Squeezer:
    """Arrow calls it with each block of a stream, and at the end with an empty one."""

    def __init__(self) -> None:
        self._unfinished = b""

    def __call__(self, block: pa.Buffer) -> bytes:
        lines = (self._unfinished + block.to_pybytes()).removeprefix(codecs.BOM_UTF8).splitlines(True)
        self._unfinished = lines.pop() if lines and len(block) else b""
        return b"".join(map(_squeezed, lines))


def separated(lines: Iterable[str], separator: str | None) -> Iterable[str]:
    """Lines with one separator between fields."""
    return (_squeezed(line.encode()).decode() for line in lines) if separator == ALIGNED else lines


class Record(NamedTuple):
    line: int
    cells: list[str]


def records(
    lines: Iterable[str], separator: str, first_line: int, with_blanks: bool = False
) -> Iterator[Record]:
    """The rows that hold anything, or all, with the numbers of the lines that they start on."""
    reader, line = csv.reader(separated(lines, separator), delimiter=separator), first_line
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Record(line, cells)
            elif with_blanks:
                yield Record(line, [""])
            line = first_line + reader.line_num
    except csv.Error:  # a field without end
        yield Record(line, ['"'])


def text_of_file(path: Path, options: Options) -> Text:
    text = Text(str(path), path)
    if options.encoding:
        try:
            return text._replace(encoding=codecs.lookup(options.encoding).name.removesuffix("-sig"))
        except LookupError:
            raise InputError(f"there is no encoding called {options.encoding!r}") from None
    import charset_normalizer

    with text.reading(), text.raw() as raw:
        head = raw.read(PROBED_BYTES)
    if len(head) == PROBED_BYTES:  # ends at a line, and so not within a character
        head = head[: head.rfind(b"\n") // 2 * 2 if b"\0" in head[:4] else head.rfind(b"\n")]
    found = charset_normalizer.from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    readings = {codecs.lookup(name).name for match in found for name in match.could_be_from_charset}
    preferred = ["utf-16"] * any(match.bom for match in found) + ["utf-8", "cp1252"]
    return text._replace(encoding=next((name for name in preferred if name in readings), "utf-8"))


def text_of_sheet(path: Path, options: Options) -> Text:
    """A sheet as CSV with a line for each row, so that titles and headers are found as in any text."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _require_small_workbook(path)
        with CalamineWorkbook.from_path(str(path)) as book:
            sheet = _data_sheet(book, path, options.dataset)
            content = io.StringIO()
            content.write("\n" * sheet.start[0])
            rows = ([" ".join(as_text(cell).splitlines()) for cell in row] for row in sheet.to_python())
            csv.writer(content).writerows(rows)
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(f"cannot read {path} as a workbook: {error}") from None
    return Text(f"{path}, sheet {sheet.name!r}", path, content.getvalue().encode())


def _require_small_workbook(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if (size := sum(member.file_size for member in archive.infolist())) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{path} unpacks to {size:,} bytes; the limit is {MAX_WORKBOOK_BYTES:,}. Save it as CSV"
                )


def _data_sheet(book: Any, path: Path, wanted: str | None) -> Any:
    def has_numbers(sheet: Any) -> bool:
        return any(is_number(as_text(cell)) for row in sheet.to_python(nrows=PROBED_CELLS) for cell in row)

    names = [name for name in book.sheet_names if wanted in (None, name)]
    sheets = [
        sheet for name in names if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).start
    ]
    if len(sheets) > 1:
        sheets = list(filter(has_numbers, sheets))
    if len(sheets) != 1:
        choices = ", ".join(map(repr, book.sheet_names))
        raise InputError(f"name one sheet of {path} that holds data (--dataset); it has {choices}")
    return sheets[0]
