"""The unit of work: consecutive rows, and whatever methods remember about them."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from hpcclust.arrays import Array

T = TypeVar("T")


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
