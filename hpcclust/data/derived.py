"""Rows that are a function of another Dataset's."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block

if TYPE_CHECKING:
    from hpcclust.data.dataset import Dataset


class DerivedSource:
    """The Source of a derived Dataset. It serves only the rank's own rows."""

    def __init__(
        self, data: Dataset, function: Callable[[Block], Array], n_columns: int, dtype: np.dtype
    ) -> None:
        self._data, self._function = data, function
        self.n_rows, self.n_columns, self.dtype = data.n_rows, n_columns, dtype
        self.chunk_rows = 1
        self.description: dict[str, Any] = {}

    def read(self, start: int, out: Array) -> None:
        for first in range(0, len(out), self._data.block_rows):
            part = out[first : first + self._data.block_rows]
            part[:] = self._function(self._data.block_at(start + first, start + first + len(part)))
