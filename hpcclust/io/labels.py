"""Labels on their way out: in the input's order, with its ids, and -1 for the rows that were dropped."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data import spill
from hpcclust.data.table import as_texts
from hpcclust.parallel.team import Team

PIECE_ROWS = 1 << 18


class StoredIds(NamedTuple):
    """The ids of a result file, in the place of the source that they came from."""

    id_name: str
    values: Array
    n_dropped: int = 0

    def ids(self, first: int, last: int) -> Array:
        cells = self.values[first:last]
        return as_texts(cells) if cells.dtype.kind == "S" else cells


class LabelShare(NamedTuple):
    """Where a rank's labels belong. `source` is the ColumnSource or the StoredIds of their rows, if any."""

    team: Team
    start: int
    n_rows: int
    source: Any = None

    @classmethod
    def whole(cls, n_rows: int, source: Any = None) -> "LabelShare":
        return cls(Team(), 0, n_rows, source)

    @property
    def id_name(self) -> str | None:
        return self.source.id_name if self.source else None

    @property
    def n_input_rows(self) -> int:
        return self.n_rows + (self.source.n_dropped if self.source else 0)

    def in_place(self, labels: Array) -> Iterator[tuple[int, Array]]:
        """This rank's labels in pieces, each with the number of its first row in the input."""
        for offset, piece in spill.pieces(labels, PIECE_ROWS):
            start, piece = self.start + offset, piece.astype(np.int32, copy=False)
            yield self.source.kept.spread(piece, start) if self.n_input_rows > self.n_rows else (start, piece)

    def ids_in_place(self, labels: Array) -> Iterator[tuple[int, Array]]:
        """The ids of the same pieces, as numbers or as UTF-8 of a fixed width."""
        for first, piece in self.in_place(labels) if self.id_name else ():
            cells = self.source.ids(first, first + len(piece))
            yield first, np.array([cell.encode() for cell in cells]) if cells.dtype.kind == "O" else cells
