"""A table whose rows are spread, in order, over the ranks of a team."""

import copy
import functools
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import UNWEIGHTED, Block
from hpcclust.data.source import Source, as_rows, check_shape
from hpcclust.data.survey import Survey, check_weights, survey
from hpcclust.errors import InputError
from hpcclust.parallel.team import Team, split_rows
from hpcclust.parallel.threads import thread_count, thread_map
from hpcclust.parallel.world import team_for

T = TypeVar("T")

MAX_BLOCK_BYTES = 1 << 23
MAX_BLOCK_ROWS = 1 << 17
MIN_BLOCK_VALUES = 1 << 14  # below this, handing a block to a thread costs more than it saves


class Dataset:
    """This rank's rows of a distributed table. Make one with `load`, `scatter` or `Dataset.from_local`.

    `n_rows` and `shape` describe the whole table; this rank holds rows `start` to `stop`. Methods reach
    the rows only through `map`, block by block.
    """

    def __init__(self, rows: Array, team: Team, start: int, n_rows: int) -> None:
        check_shape(n_rows, rows.shape[1])
        self.team = team
        self.start, self.stop = start, start + len(rows)
        self.n_rows, self.n_columns = n_rows, rows.shape[1]
        self.dtype = rows.dtype
        self.description: Mapping[str, Any] = {}
        self.source: Source | None = None
        self.read_seconds = 0.0
        self.is_weighted = False
        self.block_rows = self._block_size()
        self._blocks = [
            Block(start + first, rows[first : first + self.block_rows])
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
        """Collective. Each rank reads its own share."""
        started = time.perf_counter()
        check_shape(source.n_rows, source.n_columns)
        share = split_rows(source.n_rows, team.size, team.rank)
        with team.together():
            rows = np.empty((len(share), source.n_columns), source.dtype)
            source.read(share.start, rows)
        data = cls(rows, team, share.start, source.n_rows)
        data.source, data.description = source, source.description
        data.read_seconds = time.perf_counter() - started
        return data

    @classmethod
    def private(cls, rows: Any, weights: Any = None) -> "Dataset":
        """Rows that this process works on alone, whatever launcher it runs under."""
        rows = as_rows(rows)
        return cls(rows, Team(), 0, len(rows)).with_weights(weights)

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

    def _block_size(self) -> int:
        largest = min(MAX_BLOCK_ROWS, MAX_BLOCK_BYTES // (self.n_columns * self.dtype.itemsize))
        balanced = -(-self.n_local // (1 if thread_count() == 1 else 4 * thread_count()))
        return max(1, min(largest, max(balanced, MIN_BLOCK_VALUES // self.n_columns)))

    def map(self, work: Callable[[Block], T]) -> list[T]:
        """`work` on each of this rank's blocks, on all threads. `work` must not communicate."""
        return thread_map(work, self._blocks)

    def per_row(self, work: Callable[[Block], Array], dtype: Any, *shape: int) -> Array:
        """One array for this rank's rows, from `work`'s array for each block."""
        joined = np.empty((self.n_local, *shape), dtype)
        self.map(lambda block: np.copyto(joined[self.span(block)], work(block), casting="same_kind"))
        return joined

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
        weighted = copy.copy(self)
        weighted.__dict__.pop("survey", None)
        weighted.is_weighted = True
        weighted._blocks = [
            Block(block.start, block.rows, weights[self.span(block)]) for block in self._blocks
        ]
        return weighted

    @functools.cached_property
    def survey(self) -> Survey:
        """Collective on first use, when it also refuses values that cannot be clustered."""
        return survey(self)

    def take(self, indices: Array) -> Array:
        """Collective. The given rows of the whole input, on every rank."""
        return self.take_weighted(indices)[0]

    def take_weighted(self, indices: Array) -> tuple[Array, Array]:
        """Collective. The given rows of the whole input and their weights, on every rank."""
        wanted, order = np.unique(indices, return_inverse=True)
        rows, weights = [np.empty((0, self.n_columns), self.dtype)], [UNWEIGHTED]
        for block in self._blocks:
            first, last = wanted.searchsorted((block.start, block.stop))
            mine = wanted[first:last] - block.start
            rows.append(block.rows[mine])
            weights.append(block.weights[mine] if self.is_weighted else np.ones(len(mine)))
        parts = self.team.allgather((np.concatenate(rows), np.concatenate(weights)))
        return np.concatenate([part[0] for part in parts])[order], np.concatenate([p[1] for p in parts])[
            order
        ]


def scatter(array: Any, root: int = 0, comm: Any = None) -> Dataset:
    """Collective. Share out the rows of the array that rank `root` holds; the others may pass None."""
    team = team_for(comm)
    with team.together():
        if not 0 <= root < team.size:
            raise InputError(f"root is {root}, but the ranks are 0 to {team.size - 1}")
        rows = as_rows(array) if team.rank == root else None
    return Dataset.from_local(team.scatter_rows(rows, root), team)
