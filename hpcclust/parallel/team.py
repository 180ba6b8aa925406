"""The ranks that work on one problem. A single process is a team of one and needs no MPI."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from hpcclust.arrays import Array
from hpcclust.errors import InputError
from hpcclust.parallel.stopping import stop_if_requested

T = TypeVar("T")
Reduction = Literal["sum", "min", "max"]


def split_rows(n_rows: int, n_parts: int, part: int) -> range:
    """The rows of one part, when all are shared out in order and as evenly as possible."""
    return range(n_rows * part // n_parts, n_rows * (part + 1) // n_parts)


@dataclass
class Traffic:
    """What this rank has spent on collectives so far."""

    collectives: int = 0
    bytes: int = 0
    seconds: float = 0.0


class Team:
    """A team of one. Every method is collective: all ranks call it, in the same order, from one thread."""

    rank = 0
    size = 1
    ranks_on_node = 1

    def __init__(self) -> None:
        self.traffic = Traffic()

    def allreduce(self, values: Array, reduction: Reduction = "sum") -> Array:
        """Combine arrays over the ranks; the result may be `values` itself.

        A sum gives the same bits at every rank count only if it is exact: integers, limbs or digits.
        """
        return values

    def allgather(self, item: T) -> list[T]:
        return [item]

    def combine(self, item: T, merge: Callable[[list[T]], T]) -> T:
        """`merge(allgather(item))` for an associative `merge`, without any rank receiving all the items."""
        return merge([item])

    def broadcast(self, item: T, root: int = 0) -> T:
        return item

    def scatter_rows(self, rows: Array | None, root: int) -> Array:
        """This rank's share, by `split_rows`, of the C-contiguous rows that `root` holds."""
        assert rows is not None
        return rows

    def total(self, count: int) -> int:
        return int(self.allreduce(np.array([count], dtype=np.int64))[0])

    def any(self, condition: bool) -> bool:
        return self.total(condition) > 0

    def concatenate(self, rows: Array) -> Array:
        """The arrays of all ranks, joined in rank order."""
        return np.concatenate(self.allgather(rows))

    def together(self) -> contextlib.AbstractContextManager[None]:
        """If the body fails on any rank, raise the first such rank's error on all.

        The body itself must not communicate.
        """
        return contextlib.nullcontext()

    def failing_together(self) -> contextlib.AbstractContextManager[None]:
        """Like `together`, for a body that communicates. Each collective in it costs a small one more."""
        return contextlib.nullcontext()

    def poll(self) -> None:
        """Not collective. Long work calls this now and then, from any thread, to end early on a stop signal
        or when another rank has failed.
        """
        stop_if_requested()

    def on_root(self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0 alone. All ranks get its result or its error."""
        with self.together():
            result: Any = work() if self.rank == 0 else None
        return self.broadcast(result)

    def require_same(self, value: object, what: str) -> None:
        expected = self.broadcast(value)
        with self.together():
            if value != expected:
                raise InputError(f"{what} must be the same on all ranks: {value} differs from {expected}")
