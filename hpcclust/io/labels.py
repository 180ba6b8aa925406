"""Labels on their way out: in the input's order, with its ids, and -1 for the rows that were dropped."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data import spill
from hpcclust.data.table import as_texts, pieces
from hpcclust.errors import InputError
from hpcclust.io.csv_output import FORMULA_START, PLAIN_NUMBER
from hpcclust.io.output import PathLike, draft_of
from hpcclust.parallel.team import Team

PIECE_ROWS = 1 << 18
SEPARATORS = {".csv": ",", ".tsv": "\t"}
UNWRITTEN = (".xlsx", ".xls", ".ods", ".parquet", ".npy", ".npz", ".json", ".txt", ".gz", ".html")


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
        for offset, piece in spill.pieces(labels):
            for first, last in pieces(0, len(piece), PIECE_ROWS):
                start, part = self.start + offset + first, piece[first:last].astype(np.int32, copy=False)
                yield self.source.spread(part, start) if self.n_input_rows > self.n_rows else (start, part)

    def ids_in_place(self, labels: Array) -> Iterator[tuple[int, Array]]:
        """The ids of the same pieces, as numbers or as UTF-8 of a fixed width."""
        for first, piece in self.in_place(labels) if self.id_name else ():
            cells = self.source.ids(first, first + len(piece))
            yield first, np.array([cell.encode() for cell in cells]) if cells.dtype.kind == "O" else cells


def text_separator(path: PathLike) -> str | None:
    """The separator that an output's name asks for, or None for HDF5."""
    name = Path(Path(path).name.lower())
    if separator := SEPARATORS.get(Path(name.name.removesuffix(".gz")).suffix):
        return separator
    if name.suffix in UNWRITTEN:
        raise InputError(
            f"cannot write {path}: labels are saved as HDF5 (.h5), or as .csv or .tsv, also with .gz"
        )
    return None


def write_label_text(path: PathLike, labels: Array, share: LabelShare, inputs: list[str]) -> None:
    """Collective. The ranks add their lines in turn."""
    import pyarrow as pa
    import pyarrow.compute as pc

    team, separator = share.team, text_separator(path) or ","
    opened: Any = gzip.open if str(path).lower().endswith(".gz") else open

    def lines(ids: Any, labels: Any) -> Any:
        cells = [pc.cast(pa.array(labels), pa.string())]
        if share.id_name:
            names = pc.fill_null(pc.cast(pa.array(ids, from_pandas=True), pa.string()), "")
            if ids.dtype.kind == "O":
                is_formula = pc.and_not(
                    pc.match_substring_regex(names, FORMULA_START),
                    pc.match_substring_regex(names, PLAIN_NUMBER),
                )
                names = pc.if_else(is_formula, pc.binary_join_element_wise("'", names, ""), names)
                quoted = pc.binary_join_element_wise('"', pc.replace_substring(names, '"', '""'), '"', "")
                names = pc.if_else(pc.match_substring_regex(names, '[",;\t\r\n]'), quoted, names)
            cells.insert(0, names)
        joined = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, separator), "\n", "")
        return joined.buffers()[2][: pc.sum(pc.binary_length(joined)).as_py()]

    with draft_of(path, team, inputs, 2 * share.n_input_rows) as draft:
        for rank in range(team.size):
            with team.together():
                if rank == team.rank:
                    with opened(draft, "ab") as file:
                        if rank == 0:
                            name = "cluster" if share.id_name == "label" else "label"
                            file.write(lines(np.array([share.id_name], object), [name]))
                        for first, piece in share.in_place(labels):
                            file.write(
                                lines(share.id_name and share.source.ids(first, first + len(piece)), piece)
                            )
