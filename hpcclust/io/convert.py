"""Any input as an HDF5 file that ranks read quickly, written a piece at a time."""

import dataclasses
import functools
import itertools
import json
import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcclust.arrays import Array
from hpcclust.data.options import Options
from hpcclust.data.selection import listed, select
from hpcclust.data.table import Table, as_texts, piece_rows, pieces
from hpcclust.errors import InputError
from hpcclust.io import plain_text
from hpcclust.io.conventions import CONVERTED
from hpcclust.io.load import format_of, open_table
from hpcclust.io.numbers import Notation
from hpcclust.io.output import PathLike, draft_of
from hpcclust.io.parts import expand_paths
from hpcclust.io.results import stamp_format
from hpcclust.io.text import PROBED_CELLS, TextReader, TextTable
from hpcclust.kernels.delimited import EMPTY, IGNORED, TEXT
from hpcclust.parallel.threads import thread_count
from hpcclust.parallel.world import team_for

log = logging.getLogger("hpcclust")

CHUNK_BYTES = 1 << 20
LARGE_BYTES = 1 << 24  # of text that is worth loading a kernel for
FLUSHED_PIECES = 16
MAX_THREADS = 4  # one thread splits the text, and cannot keep more than these busy
CODE = re.compile(r"0[0-9]+|[0-9]{16,}")  # digits that a float would not give back
MAX_PROBED_COLUMNS = 1000
Piece = Callable[[], tuple[Table, int, int]]  # makes a table, and gives the range of its rows to take


def convert(
    path: PathLike | Iterable[PathLike],
    output: PathLike,
    dataset: str | None = None,
    comm: Any = None,
    **options: Any,
) -> tuple[int, int]:
    """Collective; rank 0 does the work. Returns the numbers of rows and of columns of numbers.

    The keywords are those of `load`. Loading `output` then gives what loading `path` with them would.
    """
    team = team_for(comm)
    with team.together():
        given = Options(dataset, **options)
    paths = team.on_root(lambda: expand_paths(path))
    with draft_of(output, team, paths) as draft:
        return team.on_root(lambda: _convert(paths, draft, given))


def _convert(paths: list[Path], draft: Path, options: Options) -> tuple[int, int]:
    parts = (piece for path in paths for piece in _pieces(path, options))
    if (piece := next(parts, None)) is None:
        raise InputError("the data is empty: 0 rows")
    first = piece()
    table = first[0]
    with h5py.File(draft, "w", locking=False) as file:
        writer = _Writer(file, table, options)
        is_large = len(paths) == 1 and paths[0].stat().st_size >= LARGE_BYTES
        if (
            is_large
            and isinstance(table, TextTable)
            and table.text.encoding == "utf-8"
            and not options.skip_footer
        ):
            try:
                _pump(writer, writer.plain_parser(table), plain_text.blocks(table.text, table.layout), draft)
                return writer.n_rows, writer.n_numeric
            except (plain_text.Irregular, OSError):
                writer.start_over()
        _pump(writer, writer.parse, itertools.chain([lambda: first], parts), draft)
        return writer.n_rows, writer.n_numeric


def _pieces(path: Path, options: Options) -> Iterator[Piece]:
    if format_of(path, options) != "text":
        table = open_table(path, options)
        for first, last in pieces(0, table.n_rows, piece_rows(len(table.columns), table.chunk_rows)):
            yield functools.partial(lambda *span: (table, *span), first, last)
        return
    for make in TextReader(path, options, is_workbook=False).pieces():
        yield functools.partial(lambda make: (piece := make(), 0, piece.n_rows), make)


def _pump(writer: "_Writer", parse: Callable[[Any], list[Any]], parts: Iterable[Any], draft: Path) -> None:
    """Threads parse the parts side by side, and append them in order."""

    def handle(part: Any, former: list[Future[None]]) -> None:
        parsed = parse(part)
        for task in former:
            task.result()
        writer.append(parsed)

    n_threads = min(thread_count(), MAX_THREADS)
    pending: list[Future[None]] = []
    flushes = []
    with (
        draft.open("rb") as same_file,
        ThreadPoolExecutor(1) as flusher,
        ThreadPoolExecutor(n_threads) as pool,
    ):
        for count, part in enumerate(parts, 1):
            pending.append(pool.submit(handle, part, pending[-1:]))
            if len(pending) > 2 * n_threads:
                pending.pop(0).result()
            if count % FLUSHED_PIECES == 0:  # the disk works meanwhile, and not only at the end
                flushes.append(flusher.submit(os.fsync, same_file.fileno()))
        for task in pending + flushes:
            task.result()


class _Strings(NamedTuple):
    """Text as it is stored, which is many times faster to write than HDF5's own strings."""

    lengths: Array
    utf8: Array

    @classmethod
    def of(cls, strings: Any) -> "_Strings":
        chunks = [chunk for chunk in pa.chunked_array(strings).chunks if len(chunk)]
        joined = pa.concat_arrays([pa.array([], chunks[0].type if chunks else pa.string()), *chunks])
        lengths = pc.binary_length(joined).to_numpy()
        return cls(lengths, np.frombuffer(joined.buffers()[2] or b"", np.uint8, lengths.sum()))


def _codes_among(table: Table, numeric: list[int]) -> set[int]:
    """Columns such as postcodes or long ids, which a later fit may need digit for digit."""
    if table.is_plain or len(numeric) > MAX_PROBED_COLUMNS:
        return set()
    if isinstance(table, TextTable) and table.layout.notation == Notation(",", is_grouped=True):
        return set()  # kept as text, a later 1.234 would lose its thousands
    count = min(table.n_rows, PROBED_CELLS)
    probes = {at: list(filter(None, as_texts(table.cells(at, 0, count)))) for at in numeric}
    return {
        at
        for at, cells in probes.items()
        if any(map(CODE.fullmatch, cells)) and all(map(str.isdecimal, cells))
    }


class _Writer:
    """The numbers to cluster go to /points, and each other column that is kept to a dataset of its own."""

    def __init__(self, file: h5py.File, table: Table, options: Options) -> None:
        options = Options(**(table.defaults | options.given()))
        self._file, self._options, self._first, self.n_rows = file, options, table, 0
        # Text is kept, since a later fit may want it as categories, classes or ids.
        features, categorical, roles, _ = select(table, dataclasses.replace(options, keep_text=True))
        columns, texts = table.columns, {at for at in categorical if table.columns[at].kind == "text"}
        asked = select(table, options).categorical if options.categorical else set()
        numeric = [at for at in features if at not in categorical]
        self.n_numeric, codes = len(numeric), _codes_among(table, numeric)
        self.points = [at for at in numeric if at not in codes]
        self._others = sorted({*categorical, *codes, *roles.values()} - set(self.points))
        self._weights = roles.get("weights")
        self._unwritten = (
            [] if options.columns else [at for at, each in enumerate(columns) if each.kind != "number"]
        )
        self._dtype = max({columns[at].dtype for at in self.points}, default=np.dtype(np.float64))
        self._datasets: dict[str, h5py.Dataset] = {}
        self._types: dict[int, np.dtype] = {}
        for note in table.notes:
            log.warning("%s", note)
        if unasked := [columns[at].name for at in sorted(texts - asked)]:
            log.info("kept as text, beside the numbers: %s", listed(unasked))

        stamp_format(file, CONVERTED)
        defaults = {
            name: value for name in ("scale", "missing", "keep_text") if (value := getattr(options, name))
        }
        defaults |= {role: columns[at].name for role, at in roles.items()}
        defaults["categorical"] = [columns[at].name for at in sorted(asked)]
        file.attrs.update(options=json.dumps(defaults), named=table.is_named)
        for name, positions in (("columns", self.points), ("order", features)):
            file.create_dataset(name, data=[columns[at].name for at in positions], dtype=h5py.string_dtype())
        file.create_group("other columns")
        self._kinds = {at: [columns[at].kind, at not in features] for at in self._others}

    def parse(self, piece: Piece) -> list[Any]:
        """Any thread may call this."""
        table, start, stop = piece()
        positions = self._positions(table)
        points = np.empty((stop - start, len(self.points)), self._dtype)
        table.numbers([positions[at] for at in self.points], start, points)
        if self._options.missing not in ("drop", "mean") and not np.isfinite(points).all():
            row, place = np.argwhere(~np.isfinite(points))[0].tolist()
            raise table.unusable(start + row, positions[self.points[place]])
        parsed: list[Any] = [points]
        for at in self._others:
            if at == self._weights:
                table.numbers([positions[at]], start, weights := np.empty((stop - start, 1)))
                parsed.append(weights[:, 0])
            elif isinstance(table, TextTable):
                parsed.append(_Strings.of(table.strings(positions[at], start, stop)))
            elif (cells := table.cells(positions[at], start, stop)).dtype.kind == "O":
                parsed.append(_Strings.of([pa.array(cells, pa.large_string())]))
            else:
                parsed.append(cells)
        return parsed

    def plain_parser(self, table: TextTable) -> Callable[[Array], list[Any]]:
        """Like `parse`, for blocks of the text that `table` is the start of."""
        if not self.points:
            raise plain_text.Irregular
        places = np.full(len(table.columns), IGNORED)
        places[[at for at in self._unwritten if table.columns[at].kind == "empty"]] = EMPTY
        places[self._others], places[self.points] = TEXT, range(len(self.points))
        splitter = plain_text.Splitter(table.layout, places)

        def parse(block: Array) -> list[Any]:
            points, texts = splitter.split(block)
            if not (finite := np.isfinite(points)).all():
                if self._options.missing not in ("drop", "mean") or not finite.any(axis=1).all():
                    raise plain_text.Irregular  # a cell to name, or perhaps an empty row
            others = [
                table.layout.notation.parse(texts[at])
                if at == self._weights
                else _Strings.of([pc.utf8_trim_whitespace(texts[at])])
                for at in self._others
            ]
            return [points, *others]

        return parse

    def start_over(self) -> None:
        self.n_rows = 0
        for dataset in self._datasets.values():
            dataset.resize(0, axis=0)

    def _positions(self, table: Table) -> list[int]:
        """Where a later piece or file has the columns of the first."""
        positions = table.positions_of(self._first)
        for at in self._unwritten:
            column = table.columns[positions[at]]
            if column.kind == "number" and at not in self._others and column.name not in self._options.drop:
                raise InputError(
                    f"column {column.name!r} of {table.title} has no numbers in its first rows, but has some "
                    "later. Name it in --columns or in --drop"
                )
        return positions

    def append(self, parsed: list[Any]) -> None:
        points, *others = parsed
        self._extend("points", points)
        for at, values in zip(self._others, others, strict=True):
            path, name = f"other columns/{at}", self._first.columns[at].name
            kind = np.dtype(object) if isinstance(values, _Strings) else values.dtype
            if not np.can_cast(kind, first := self._types.setdefault(at, kind), "equiv"):
                raise InputError(
                    f"column {name!r} is {first} in places and {kind} in others; name it in --drop"
                )
            if isinstance(values, _Strings):
                self._extend(
                    f"{path}/ends",
                    values.lengths.cumsum(dtype=np.int64) + self._extend(f"{path}/utf8", values.utf8),
                )
            else:
                self._extend(path, values)
            if not self.n_rows:
                self._file[path].attrs.update(name=name, role=json.dumps(self._kinds[at]))
        self.n_rows += len(points)

    def _extend(self, name: str, values: Array) -> int:
        """Returns the dataset's former length."""
        if name not in self._datasets:
            shape = tuple(max(1, length) for length in values.shape[1:])
            row_bytes = values.itemsize * math.prod(shape)
            chunk_rows = max(1, min(max(values.nbytes, 4096), CHUNK_BYTES) // row_bytes)
            self._datasets[name] = self._file.create_dataset(
                name,
                (0, *values.shape[1:]),
                values.dtype,
                maxshape=(None, *shape),
                chunks=(chunk_rows, *shape),
                fill_time="never",
                rdcc_nbytes=1,  # no cache, so no copy
            )
        dataset = self._datasets[name]
        start = len(dataset)
        dataset.resize(start + len(values), axis=0)
        if values.size:
            dataset[start:] = values
        return start
