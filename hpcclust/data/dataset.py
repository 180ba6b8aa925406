"""A table whose rows are spread, in order, over the ranks of a team."""

import contextlib
import copy
import logging
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import MAX_BLOCK_ROWS, UNWEIGHTED, Block, block_size, read_only
from hpcclust.data.derived import DerivedSource
from hpcclust.data.digest import combine_digests, digest_block
from hpcclust.data.direct import uncacheable_streams
from hpcclust.data.memory import (
    CODE_BYTES,
    format_size,
    free_share,
    memory_limit,
    resident_bytes,
    spare_memory,
)
from hpcclust.data.source import Source, as_rows, check_shape
from hpcclust.data.spill import PIECE_BYTES, Spill
from hpcclust.data.stream import Stream
from hpcclust.data.survey import Survey, check_weights, survey
from hpcclust.errors import InputError
from hpcclust.parallel.team import Team, split_rows
from hpcclust.parallel.threads import thread_map
from hpcclust.parallel.world import team_for

T = TypeVar("T")
log = logging.getLogger("hpcclust")

MIN_SHARED_CYCLES = 800_000
FEW_VALUES = 1 << 19  # so few are not worth the millisecond that asking for the free memory takes
STATE_BYTES = 32  # for a row's labels and costs; its bounds take up to half the row's size more


class Dataset:
    """This rank's rows of a distributed table. Make one with `load`, `scatter` or `Dataset.from_local`.

    `n_rows` and `shape` describe the whole table; this rank holds rows `start` to `stop`. Methods reach
    the rows only through `map`, block by block, so they need not know whether the data `is_streamed`.
    """

    def __init__(self, rows: Array, team: Team, start: int, n_rows: int) -> None:
        self._lay_out(team, range(start, start + len(rows)), (n_rows, rows.shape[1]), rows.dtype)
        self._hold(rows)

    def _lay_out(self, team: Team, share: range, shape: tuple[int, int], dtype: np.dtype) -> None:
        check_shape(*shape)
        self.team = team
        self.start, self.stop = share.start, share.stop
        self.n_rows, self.n_columns = shape
        self.dtype = dtype
        self.description: Mapping[str, Any] = {}
        self.source: Source | None = None
        self.read_seconds = 0.0
        self.is_weighted = False
        self.is_streamed = False  # on any rank
        self.block_rows = block_size(self.n_local, self.n_columns, dtype)
        self._weights = UNWEIGHTED
        self._stream: Stream | None = None
        self._survey: Survey | None = None
        self._digest: str | None = None

    def _hold(self, rows: Array) -> None:
        self._rows = rows
        self._blocks = [
            Block(
                self.start + first, rows[first:][: self.block_rows], self._weights[first:][: self.block_rows]
            )
            for first in range(0, len(rows), self.block_rows)
        ]

    @classmethod
    def from_local(cls, rows: Any, comm: Any = None) -> "Dataset":
        """Collective. The rows that the ranks already hold, in rank order. Any rank may have none."""
        team = team_for(comm)
        with team.together():
            rows = as_rows(rows)
        layouts = team.allgather((*rows.shape, rows.dtype))
        filled = [layout for layout in layouts if layout[0]] or layouts
        if len(widths := {width for _, width, _ in filled}) > 1:
            raise InputError(f"the ranks' rows differ in their number of columns: {sorted(widths)}")
        dtype = np.result_type(*(dtype for _, _, dtype in filled))
        counts = [count for count, _, _ in layouts]
        rows = rows.astype(dtype, copy=False).reshape(len(rows), widths.pop())
        return cls(rows, team, sum(counts[: team.rank]), sum(counts))

    @classmethod
    def from_source(cls, source: Source, team: Team) -> "Dataset":
        """Collective. Each rank reads its own share, or streams it if it does not fit in memory."""
        started = time.perf_counter()
        share = split_rows(source.n_rows, team.size, team.rank)
        data = cls._of_share(source, team, share, lambda rows: source.read(share.start, rows))
        data.source, data.description = source, source.description
        if data.is_streamed:
            data.description = {**source.description, "streamed": True}
            _note_streaming(data)
        data.read_seconds = time.perf_counter() - started
        return data

    @classmethod
    def _of_share(
        cls, source: Source, team: Team, share: range, fill: Callable[[Array], object]
    ) -> "Dataset":
        data = cls.__new__(cls)
        data._lay_out(team, share, (source.n_rows, source.n_columns), source.dtype)
        budget, row_bytes = spare_memory(team), source.n_columns * source.dtype.itemsize
        fits = len(share) * (row_bytes * 3 // 2 + STATE_BYTES) <= budget
        data.is_streamed = team.any(not fits)  # also: no rank allocates before all have seen what is free
        with team.together():
            if fits:
                rows = np.empty((len(share), source.n_columns), source.dtype)
                fill(rows)
                data._hold(rows)
            else:
                data.block_rows = min(data.block_rows, max(budget // 4 // row_bytes, len(share) // 256, 64))
                data._stream = Stream(
                    source, share, data.block_rows, budget, not isinstance(source, DerivedSource)
                )
                if len(share) * row_bytes > free_share(team):
                    uncacheable_streams.add(data._stream)
        return data

    def derived(
        self, function: Callable[[Block], Array], n_columns: int, dtype: Any = np.float64
    ) -> "Dataset":
        """Collective. A Dataset with the same split and weights whose rows are `function(block)`.

        They are kept if they fit, and otherwise computed on every pass. `function` must not communicate.
        """

        def fill(rows: Array) -> None:
            self.map(lambda block: np.copyto(rows[self.span(block)], function(block), casting="same_kind"))

        if self.is_streamed or self.n_rows * n_columns > FEW_VALUES:
            source = DerivedSource(self, function, n_columns, np.dtype(dtype))
            data = self._of_share(source, self.team, range(self.start, self.stop), fill)
        else:
            with self.team.together():
                fill(rows := np.empty((self.n_local, n_columns), dtype))
            data = Dataset(rows, self.team, self.start, self.n_rows)
        return data.with_trusted_weights(self._weights) if self.is_weighted else data

    def read_beside(self, source: Source, dtype: Any) -> Array:
        """Collective. This rank's rows of another column of the same table, such as weights or classes."""

        def read(first: int) -> Array:
            column = np.empty((min(MAX_BLOCK_ROWS, self.n_local - first), 1), source.dtype)
            source.read(self.start + first, column)
            return column[:, 0].astype(dtype)

        firsts = range(0, self.n_local, MAX_BLOCK_ROWS)
        with self.team.together():
            return self._collect(lambda put: thread_map(lambda first: put(first, read(first)), firsts), dtype)

    @classmethod
    def private(cls, rows: Any, weights: Any = None) -> "Dataset":
        """Rows that this process works on alone, whatever launcher it runs under. Weights are trusted."""
        rows = as_rows(rows)
        data = cls(rows, Team(), 0, len(rows))
        return data if weights is None else data.with_trusted_weights(np.ascontiguousarray(weights, float))

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_columns

    @property
    def n_local(self) -> int:
        return self.stop - self.start

    def __repr__(self) -> str:
        return (
            f"<Dataset {self.n_rows} x {self.n_columns} {self.dtype}: rows {self.start} to {self.stop} "
            f"on rank {self.team.rank} of {self.team.size}>"
        )

    def map(self, work: Callable[[Block], T], cost: float = math.inf) -> list[T]:
        """`work` on each of this rank's blocks, on all threads. `work` must not communicate.

        A stop signal, or a failure on another rank, ends the pass between two blocks. `cost` is roughly
        the CPU cycles for a row; a pass too short to be worth waking other threads runs in this one.
        """

        def visit(block: Block) -> T:
            self.team.poll()
            if self._stream and self.is_weighted:
                block.weights = self._weights[self.span(block)]
            return work(block)

        if self._stream:
            return self._stream.map(visit)
        if cost * self.n_local < MIN_SHARED_CYCLES:
            return [visit(block) for block in self._blocks]
        return thread_map(visit, self._blocks)

    def per_row(
        self, work: Callable[[Block], Array], dtype: Any, *shape: int, cost: float = math.inf
    ) -> Array:
        """One array for this rank's rows, from `work`'s array for each block.

        For streamed data it may be mapped from a scratch file; `spill.pieces` walks it within the limit.
        """
        return self._collect(
            lambda put: self.map(lambda block: put(block.start - self.start, work(block)), cost),
            dtype,
            *shape,
        )

    def table(self, fill: Callable[[Array, Array], object], dtype: Any, n_columns: int) -> Array:
        """As `per_row`, for results that may be far wider than the rows. `fill(rows, out)` writes them."""
        joined, step = self._new_result(dtype, n_columns), PIECE_BYTES // (8 * n_columns) + 1

        def fill_block(block: Block) -> None:
            for start in range(0, len(block), step):
                self.team.poll()
                rows, first = block.rows[start : start + step], block.start - self.start + start
                if isinstance(joined, Spill):
                    fill(rows, piece := np.empty((len(rows), n_columns), dtype))
                    joined.write(first, piece)
                else:
                    fill(rows, joined[first : first + len(rows)])

        self.map(fill_block)
        return joined.finish() if isinstance(joined, Spill) else joined

    def _new_result(self, dtype: Any, *shape: int) -> Array | Spill:
        return (self._stream.new_result if self._stream else np.empty)((self.n_local, *shape), dtype)

    def _collect(
        self, fill: Callable[[Callable[[int, Array], None]], object], dtype: Any, *shape: int
    ) -> Array:
        joined = self._new_result(dtype, *shape)
        if isinstance(joined, Spill):
            fill(joined.write)
            return joined.finish()
        array = joined
        fill(lambda first, part: np.copyto(array[first : first + len(part)], part, casting="same_kind"))
        return array

    def make_room(self, n_bytes: int) -> int:
        """Drop kept rows for the sake of a method's own table. Returns the bytes that the table may take."""
        if self._stream:
            self._stream.set_aside(n_bytes)
        return max(memory_limit(self.team) - resident_bytes(), CODE_BYTES)  # small tables are never refused

    def span(self, block: Block) -> slice:
        """Where a block's rows lie among this rank's."""
        return slice(block.start - self.start, block.stop - self.start)

    def local_rows(self) -> Array:
        """A copy of this rank's rows."""
        return self.per_row(lambda block: block.rows, self.dtype, self.n_columns)

    def with_weights(self, weights: Any) -> "Dataset":
        """Collective. The same rows with one weight for each of this rank's; None changes nothing."""
        if not self.team.any(weights is not None):
            return self
        with self.team.together():
            weights = check_weights(weights, self.start, self.n_local)
        return self.with_trusted_weights(weights)

    def with_trusted_weights(self, weights: Array) -> "Dataset":
        """Unchecked float64 weights. Those of a sample may exceed the limit for a user's."""
        weighted = copy.copy(self)
        weighted._survey = weighted._digest = None
        weighted.is_weighted, weighted._weights = True, read_only(weights)
        if not self._stream:
            weighted._hold(self._rows)
        return weighted

    @property  # a cached_property would hold one lock for all Datasets in Python 3.11
    def survey(self) -> Survey:
        """Collective on first use, when it also refuses values that cannot be clustered."""
        self._survey = self._survey or survey(self)
        return self._survey

    @property
    def digest(self) -> str:
        """Collective on first use. A checksum of all rows and weights, the same at any rank count."""
        self._digest = (
            self._digest or self.survey.digest or combine_digests(self.map(digest_block), self.team)
        )
        return self._digest

    def take(self, indices: Array) -> Array:
        """Collective. The given rows of the whole input, on every rank."""
        return self.take_weighted(indices)[0]

    def take_weighted(self, indices: Array) -> tuple[Array, Array]:
        """Collective. The given rows of the whole input and their weights, on every rank."""
        if self.team.size == 1 and not self._stream:
            indices = np.asarray(indices, np.int64)
            return self._rows[indices], self._weights[indices] if self.is_weighted else np.ones(len(indices))
        wanted, order = np.unique(indices, return_inverse=True)
        mine = wanted[slice(*wanted.searchsorted((self.start, self.stop)))].astype(np.int64)
        with self.team.together() if self.is_streamed else contextlib.nullcontext():
            rows = self._stream.take(mine) if self._stream else self._rows[mine - self.start]
        weights = self._weights[mine - self.start] if self.is_weighted else np.ones(len(mine))
        all_rows, all_weights = zip(*self.team.allgather((rows, weights)), strict=True)
        return np.concatenate(all_rows)[order], np.concatenate(all_weights)[order]

    def block_at(self, start: int, stop: int) -> Block:
        """Some of this rank's rows, by their numbers in the whole input, as a block without state."""
        span = slice(start - self.start, stop - self.start)
        rows = self._stream.read(start, stop) if self._stream else self._rows[span]
        return Block(start, rows, self._weights[span], remembers=False)


def _note_streaming(data: Dataset) -> None:
    if data.team.rank == 0:
        share, limit = data.n_local * data.n_columns * data.dtype.itemsize, memory_limit(data.team)
        log.info("streaming %s of rows per rank, to stay within %s", format_size(share), format_size(limit))
        if (used := resident_bytes()) > limit:
            log.warning("the program itself already takes %s, more than the memory limit", format_size(used))


def scatter(array: Any, root: int = 0, comm: Any = None) -> Dataset:
    """Collective. Share out the rows of the array that rank `root` holds; the others may pass None."""
    team = team_for(comm)
    with team.together():
        if not 0 <= root < team.size:
            raise InputError(f"root is {root}, but the ranks are 0 to {team.size - 1}")
        rows = as_rows(array) if team.rank == root else None
    return Dataset.from_local(team.scatter_rows(rows, root), team)
