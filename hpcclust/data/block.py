"""The unit of work: consecutive rows, and whatever methods remember about them."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from hpcclust.arrays import Array
from hpcclust.parallel.threads import thread_count

T = TypeVar("T")

MAX_BLOCK_BYTES = 1 << 23
MAX_BLOCK_ROWS = 1 << 17
MIN_BLOCK_VALUES = 1 << 14  # below this, handing a block to a thread costs more than it saves
AMPLE_BLOCK_VALUES = 1 << 18  # from here on, the Python around a block no longer counts


def block_size(n_rows: int, n_columns: int, dtype: np.dtype) -> int:
    """Equal blocks, the same number for each thread, leave none idle at the end of a pass."""
    threads, largest = thread_count(), min(MAX_BLOCK_ROWS, MAX_BLOCK_BYTES // (n_columns * dtype.itemsize))
    # Several blocks to a thread even out rows of unequal cost.
    wanted = min(4, n_rows * n_columns // (threads * AMPLE_BLOCK_VALUES)) if threads > 1 else 1
    per_thread = max(-(-n_rows // max(1, largest * threads)), wanted, 1)
    return max(1, min(largest, max(-(-n_rows // (per_thread * threads)), MIN_BLOCK_VALUES // n_columns)))


def read_only(values: Array) -> Array:
    """A view that protects the caller's data. Kernels compile once if all their rows come like this."""
    view = values.view()
    view.flags.writeable = False
    return view


UNWEIGHTED = read_only(np.empty(0))


class Block:
    """`start` numbers the first row within the whole input. Empty `weights` mean that all are 1.

    Results never depend on where blocks begin and end, or on whether a block `remembers`. A streamed
    block is made anew for each visit, and only its state lasts.
    """

    def __init__(
        self,
        start: int,
        rows: Array,
        weights: Array = UNWEIGHTED,
        remembers: bool = True,
        state: WeakKeyDictionary[object, Any] | None = None,
    ) -> None:
        self.start = start
        self.rows = read_only(rows)
        self.weights = read_only(weights)
        self.remembers = remembers
        self._state = WeakKeyDictionary() if state is None else state

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def stop(self) -> int:
        return self.start + len(self.rows)

    def row_weights(self) -> Array:
        return self.weights if self.weights.size else np.ones(len(self))

    def state(self, owner: object, create: Callable[["Block"], T]) -> T:
        """Per-row state, kept while `owner` lives. A block that does not remember creates it every time."""
        if not self.remembers:
            return create(self)
        if owner not in self._state:
            self._state[owner] = create(self)
        return self._state[owner]
