"""A rank's share of a Source that does not fit in memory: keep what fits, and read the rest on every pass."""

import itertools
import mmap
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.direct import new_buffer
from hpcclust.data.source import Source
from hpcclust.data.spill import Spill, release_pages
from hpcclust.errors import InputError
from hpcclust.parallel.threads import thread_count, thread_map

T = TypeVar("T")

READERS = 4  # reads in flight
IDLE_SECONDS, IDLE_SHARE = 0.005, 0.03  # of a pass, that may go on waiting before reads run ahead
SKIP_BYTES = 1 << 18  # `take` reads through gaps shorter than this
# Shares of the budget. Rows fill whatever is left, and give way when the others grow.
STATE_SHARE = 0.4  # a method may come to hold twice its first state
RESULT_SHARE = 0.15


class ReadClock:
    """Seconds that the computation has waited for streamed rows, averaged over the threads."""

    seconds = 0.0


class Extent:
    """The rows of one read: whole chunks of one file."""

    def __init__(self, start: int, stop: int) -> None:
        self.start, self.stop = start, stop
        self.rows: Array | None = None


def plan_extents(source: Source, share: range, n_rows: int) -> Iterator[range]:
    """The share, cut at the start of each file and at multiples of `n_rows` within it."""
    for file in _file_ranges(source):
        start, stop = max(file.start, share.start), min(file.stop, share.stop)
        for aligned in range(start - (start - file.start) % n_rows, stop, n_rows) if start < stop else ():
            yield range(max(aligned, start), min(aligned + n_rows, stop))


def _file_ranges(source: Source) -> list[range]:
    ends = itertools.accumulate(source.description.get("file_rows", [source.n_rows]), initial=0)
    return list(itertools.starmap(range, itertools.pairwise(ends)))


class _Reads:
    """The reads of one pass. They run ahead only once the disk has kept the pass waiting.

    A read from the page cache is a copy, best made by the core that will use it, just before it does.
    """

    def __init__(
        self, read: Callable[[Extent], Array], extents: list[Extent], readers: ThreadPoolExecutor, window: int
    ) -> None:
        self._read, self._readers, self._window = read, readers, window
        self._unread = (extent for extent in extents if extent.rows is None)
        self._running: dict[Extent, Future[Array]] = {}
        self._reached = -1  # the first row of the last extent that a thread has come to
        self._started, self._idle, self._runs_ahead = time.perf_counter(), 0.0, False
        self._lock = threading.Lock()

    def rows_of(self, extent: Extent) -> Array:
        with self._lock:
            self._reached = max(self._reached, extent.start)
            while (
                self._runs_ahead
                and len(self._running) < self._window
                and (coming := next(self._unread, None))
            ):
                if coming.start > self._reached:
                    self._running[coming] = self._readers.submit(self._read, coming)
            rows, running = extent.rows, self._running.pop(extent, None)
        if rows is None:
            started, computed = time.perf_counter(), time.thread_time()
            rows = running.result() if running else self._read(extent)
            seconds = time.perf_counter() - started
            ReadClock.seconds += seconds / thread_count()
            self._idle += (seconds - time.thread_time() + computed) / thread_count()
            self._runs_ahead |= self._idle > IDLE_SECONDS + IDLE_SHARE * (started - self._started)
        return rows


class Stream:
    """Spends `budget` bytes first on what methods remember, which saves most computing, then on rows."""

    def __init__(
        self, source: Source, share: range, block_rows: int, budget: int, read_ahead: bool = True
    ) -> None:
        self._source, self._share, self._budget = source, share, budget
        self._row_bytes = source.n_columns * source.dtype.itemsize
        chunk_rows = source.chunk_rows
        if chunk_rows * self._row_bytes > budget // 8 and chunk_rows > block_rows:
            chunk_rows = 1  # decoding a huge chunk several times is slow, but it stays within the limit
        extent_rows = max(1, block_rows // chunk_rows) * chunk_rows
        self._block_rows, self._extent_bytes = block_rows, extent_rows * self._row_bytes
        self._extents = [Extent(part.start, part.stop) for part in plan_extents(source, share, extent_rows)]
        self._window = thread_count() + READERS if read_ahead else 0
        if extent_rows > block_rows:
            self._window = min(self._window, 2)
            self._budget = max(0, budget - (self._window + thread_count()) * self._extent_bytes)
        self._kept: list[Extent] = []
        self._states: dict[int, weakref.WeakKeyDictionary[object, Any]] = {}  # by a block's first row
        self._results: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
        self._state_bytes = self._most_state_bytes = self._result_bytes = self._set_aside = 0
        self._buffers: list[mmap.mmap] = []
        self._lock = threading.Lock()
        self._versions = self._file_versions()

    def map(self, work: Callable[[Block], T]) -> list[T]:
        self._recount()
        with ThreadPoolExecutor(READERS, thread_name_prefix="hpcclust-reader") as readers:
            reads = _Reads(self._read, self._extents, readers, self._window)
            results = thread_map(
                lambda extent: self._visit(extent, reads.rows_of(extent), work), self._extents
            )
        for path, version in self._file_versions().items():
            if version != self._versions[path]:
                raise InputError(f"{path} changed while it was being streamed")
        return list(itertools.chain.from_iterable(results))

    def _read(self, extent: Extent) -> Array:
        """The rows, in a buffer that is used again once no view of them is left."""
        with self._lock:
            buffer = self._buffers.pop() if self._buffers else new_buffer(self._extent_bytes)
        flat = np.frombuffer(
            buffer, self._source.dtype, (extent.stop - extent.start) * self._source.n_columns
        )
        weakref.finalize(flat, _recycle, buffer, self._buffers, self._window + thread_count())
        rows = flat.reshape(-1, self._source.n_columns)
        self._source.read(extent.start, rows)
        return rows

    def _visit(self, extent: Extent, rows: Array, work: Callable[[Block], T]) -> list[T]:
        results, growth = [], 0
        for start in range(extent.start, extent.stop, self._block_rows):
            # Only a block without state can change its mind, so no method sees one lose its memory.
            state = self._states.get(start) or weakref.WeakKeyDictionary()
            remembers = bool(state) or self._state_bytes + growth < STATE_SHARE * self._budget
            block_rows = rows[start - extent.start :][: self._block_rows]
            before = _bytes_in(list(state.values()))
            results.append(work(Block(start, block_rows, remembers=remembers, state=state)))
            growth += _bytes_in(list(state.values())) - before
            self._states[start] = state
        with self._lock:
            self._state_bytes += growth
            self._most_state_bytes = max(self._most_state_bytes, self._state_bytes)
            if extent.rows is None and self._room() >= self._extent_bytes:
                extent.rows = rows
                self._kept.append(extent)
            self._make_room()
        release_pages()
        return results

    def _room(self) -> int:
        # The allocator may hold on to the memory of state that has died, so rows never get that back.
        others = self._most_state_bytes + self._result_bytes + self._set_aside
        return self._budget - others - len(self._kept) * self._extent_bytes

    def _make_room(self) -> None:
        while self._kept and self._room() < 0:
            self._kept.pop().rows = None

    def _recount(self) -> None:
        """State dies with its owner, and a result with its last user."""
        self._state_bytes = sum(
            _bytes_in(list(state.values())) for state in self._states.copy().values() if state
        )
        self._result_bytes = sum(result.nbytes for result in self._results.values())

    def read(self, start: int, stop: int) -> Array:
        rows = np.empty((stop - start, self._source.n_columns), self._source.dtype)
        self._source.read(start, rows)
        return rows

    def set_aside(self, n_bytes: int) -> None:
        self._set_aside = max(self._set_aside, n_bytes)
        self._make_room()

    def new_result(self, shape: tuple[int, ...], dtype: Any) -> Array | Spill:
        """Room for an array with an entry for each row."""
        self._recount()
        n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if n_bytes and self._result_bytes + n_bytes > RESULT_SHARE * self._budget:
            return Spill(shape, dtype)
        self._result_bytes += n_bytes
        self._make_room()
        result = np.empty(shape, dtype)
        self._results[id(result)] = result
        return result

    def take(self, wanted: Array) -> Array:
        """The rows with these ascending numbers, which must lie in the share."""
        taken = np.empty((len(wanted), self._source.n_columns), self._source.dtype)
        bounds = wanted.searchsorted([*(extent.start for extent in self._extents), self._share.stop])
        gap = max(SKIP_BYTES // self._row_bytes, self._source.chunk_rows)

        def fetch(place: int) -> None:
            extent, first = self._extents[place], bounds[place]
            indices = wanted[first : bounds[place + 1]]
            if (rows := extent.rows) is not None:
                taken[first : first + len(indices)] = rows[indices - extent.start]
                return
            for run in np.split(indices, np.flatnonzero(np.diff(indices) > gap) + 1):
                rows = self.read(int(run[0]), int(run[-1]) + 1)
                taken[first : first + len(run)] = rows[run - run[0]]
                first += len(run)

        thread_map(fetch, np.flatnonzero(np.diff(bounds)).tolist())
        return taken

    def _file_versions(self) -> dict[str, tuple[int, int] | None]:
        paths, ranges = self._source.description.get("files", []), _file_ranges(self._source)
        if len(paths) == len(ranges):  # the other ranks watch the other files
            share = self._share
            paths = [
                p for p, r in zip(paths, ranges, strict=True) if r.start < share.stop and share.start < r.stop
            ]
        return {path: _version(path) for path in paths}


def _version(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _recycle(buffer: mmap.mmap, buffers: list[mmap.mmap], most: int) -> None:
    if len(buffers) < most:
        buffers.append(buffer)


def _bytes_in(state: Any, depth: int = 3) -> int:
    """The size of the arrays in a block's state, which may be nested in containers and objects."""
    if isinstance(state, np.ndarray):
        return state.nbytes
    if depth == 0:
        return 0
    if not isinstance(state, tuple | list):
        state = (state if isinstance(state, dict) else getattr(state, "__dict__", {})).values()
    return sum(_bytes_in(part, depth - 1) for part in state)
