"""Any input as an HDF5 file that ranks read quickly, written a piece at a time."""

import contextlib
import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcclust.arrays import Array
from hpcclust.data.options import Options
from hpcclust.data.table import Table, piece_rows, pieces
from hpcclust.errors import InputError
from hpcclust.io import plain_text
from hpcclust.io.hdf5 import Sink
from hpcclust.io.load import format_of, open_table
from hpcclust.io.output import HDF5, PathLike, check_ending, draft_of
from hpcclust.io.parts import expand_paths
from hpcclust.io.table_writer import Piece, Plan, TableWriter, spellings_among
from hpcclust.io.text import TextReader, TextTable
from hpcclust.parallel.threads import thread_count
from hpcclust.parallel.world import team_for

log = logging.getLogger("hpcclust")

LARGE_BYTES = 1 << 24  # of text that is worth loading a kernel for
FLUSHED_PIECES = 16
MAX_THREADS = 4  # one thread reads, and cannot keep more than these busy
Rows = Callable[[], tuple[Table, int, int]]  # makes a table, and gives the range of its rows to take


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
        check_ending(output, HDF5, "the converted file, which comes last,")
    paths = team.on_root(lambda: expand_paths(path))
    with draft_of(output, team, paths) as draft:
        return team.on_root(lambda: _convert(paths, draft, given))


def _convert(paths: list[Path], draft: Path, options: Options) -> tuple[int, int]:
    notes: list[list[str]] = []
    parts = (rows for path in paths for rows in _parts(path, options, notes))
    if (rows := next(parts, None)) is None:
        raise InputError("the data is empty: 0 rows")
    first = rows()
    table, n_rows = first[0], 0
    plan = Plan(table, options)
    if isinstance(table, TextTable) and len(paths) == 1 and paths[0].stat().st_size >= LARGE_BYTES:
        with contextlib.suppress(plain_text.Irregular):
            parser = plain_text.Parser(table, plan)
            n_rows = _write(draft, plan, parser.parse, parser.blocks())
    if not n_rows:
        n_rows = _write(draft, plan, functools.partial(_parse, plan), itertools.chain([lambda: first], parts))
    for note in itertools.chain(*notes):
        log.warning("%s", note)
    return n_rows, len(plan.points)


def _parts(path: Path, options: Options, notes: list[list[str]]) -> Iterator[Rows]:
    if format_of(path, options) == "text":
        reader = TextReader(path, options, is_workbook=False)
        notes.append(reader.notes)
        for make in reader.pieces():
            yield functools.partial(lambda make: (piece := make(), 0, piece.n_rows), make)
    else:
        table = open_table(path, options)
        notes.append(table.notes)
        for first, last in pieces(0, table.n_rows, piece_rows(len(table.columns), table.chunk_rows)):
            yield functools.partial(lambda *span: (table, *span), first, last)


def _write(draft: Path, plan: Plan, parse: Callable[[Any], Piece], parts: Iterable[Any]) -> int:
    """Threads parse the parts side by side, and append them in order. Returns the number of rows."""

    def handle(part: Any, former: list[Future[None]]) -> None:
        piece = parse(part)
        for task in former:
            task.result()
        writer.append(piece)
        sink.check()

    n_threads = min(thread_count(), MAX_THREADS)
    pending: list[Future[None]] = []
    flushes = []
    with (
        Sink(draft) as sink,
        h5py.File(sink, "w") as file,
        ThreadPoolExecutor(1) as flusher,
        ThreadPoolExecutor(n_threads) as pool,
    ):
        writer = TableWriter(file, plan)
        for count, part in enumerate(parts, 1):
            pending.append(pool.submit(handle, part, pending[-1:]))
            if len(pending) > 2 * n_threads:
                pending.pop(0).result()
            if count % FLUSHED_PIECES == 0:  # the disk works meanwhile, and not only at the end
                flushes.append(flusher.submit(os.fsync, sink.fileno()))
        for task in pending + flushes:
            task.result()
    return writer.n_rows


def _parse(plan: Plan, rows: Rows) -> Piece:
    table, start, stop = rows()
    positions = plan.positions_in(table)
    columns = [positions[at] for at in plan.points]
    table.numbers(columns, start, points := np.empty((stop - start, len(columns)), plan.dtype))
    if not plan.allows_gaps and not np.isfinite(points).all():
        row, place = np.argwhere(~np.isfinite(points))[0].tolist()
        raise table.unusable(start + row, columns[place])

    def beside(at: int) -> Array | pa.Array:
        if at == plan.weights:
            table.numbers([positions[at]], start, weights := np.empty((stop - start, 1)))
            return weights[:, 0]
        if isinstance(table, TextTable):
            return table.strings(positions[at], start, stop)
        cells = table.cells(positions[at], start, stop)
        return pa.array(cells, pa.large_string()) if cells.dtype.kind == "O" else cells

    spellings = []
    is_whole = np.asarray((points == np.floor(points)).any(axis=0))
    is_huge = np.abs(points).max(axis=0, where=np.isfinite(points), initial=0) >= 1e15
    for place, column in enumerate(columns):
        if is_huge[place] or (is_whole[place] and table.columns[column].is_spelt):
            read = table.strings if isinstance(table, TextTable) else table.cells
            texts = pc.cast(read(column, start, stop), pa.string())
            spellings.append(spellings_among(texts, np.arange(place, points.size, len(columns))))
    return Piece(points, list(map(beside, plan.others)), spellings)
