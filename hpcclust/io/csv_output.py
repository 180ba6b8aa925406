"""CSV in which text stays text when a spreadsheet opens it."""

import csv
import gzip
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hpcclust.arrays import Array
from hpcclust.io.labels import LabelShare
from hpcclust.io.output import HDF5, PathLike, check_ending, draft_of
from hpcclust.parallel.team import Team

SEPARATORS = {".csv": ",", ".tsv": "\t"}
TABLE_ENDINGS = (".csv", ".txt")
FORMULA_START = r"^(\s*[=+\-@]|[\t\r\n])"
PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(cell, str) and re.match(FORMULA_START, cell) and not re.match(PLAIN_NUMBER, cell):
        return f"'{cell}"
    return cell


def write_csv(
    path: PathLike,
    header: Sequence[str],
    rows: Iterable[Iterable[object]],
    team: Team | None = None,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Collective if given a team. Rank 0 writes a small table, which gets its name only when whole."""
    team = team or Team()
    check_ending(path, TABLE_ENDINGS, "a table")
    with draft_of(path, team, inputs) as draft, team.together():
        if team.rank == 0:
            with draft.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(map(inert, row) for row in itertools.chain([header], rows))


def text_separator(path: PathLike) -> str | None:
    """The separator that an output's name asks for, or None for HDF5."""
    check_ending(path, (*HDF5, ".csv", ".tsv", ".csv.gz", ".tsv.gz"), "a result")
    return SEPARATORS.get(Path(Path(path).name.lower().removesuffix(".gz")).suffix)


def write_label_text(path: PathLike, labels: Array, share: LabelShare, inputs: list[str]) -> None:
    """Collective. The ranks add their lines in turn."""
    team, separator, id_name = share.team, text_separator(path) or ",", share.id_name
    opened: Any = gzip.open if str(path).lower().endswith(".gz") else open

    def append(file: Any) -> None:
        if team.rank == 0:
            names = ["cluster" if id_name == "label" else "label"]
            file.write(_lines(np.array([id_name], object) if id_name else None, names, separator))
        for first, piece in share.in_place(labels):
            ids = share.source.ids(first, first + len(piece)) if id_name else None
            file.write(_lines(ids, piece, separator))

    with draft_of(path, team, inputs, 2 * share.n_input_rows) as draft:
        for rank in range(team.size):
            with team.together():
                if rank == team.rank:
                    with opened(draft, "ab") as file:
                        append(file)


def _lines(ids: Array | None, labels: Any, separator: str) -> Any:
    """As bytes. Arrow's own writer would quote every id, and Python's is too slow for millions of rows."""
    import pyarrow as pa
    import pyarrow.compute as pc

    join, matches = pc.binary_join_element_wise, pc.match_substring_regex
    lines = join(pc.cast(pa.array(labels), pa.string()), "\n", "")
    if ids is not None:
        names = pc.fill_null(pc.cast(pa.array(ids, from_pandas=True), pa.string()), "")
        if ids.dtype.kind == "O":
            is_formula = pc.and_not(matches(names, FORMULA_START), matches(names, PLAIN_NUMBER))
            names = pc.if_else(is_formula, join("'", names, ""), names)
            quoted = join('"', pc.replace_substring(names, '"', '""'), '"', "")
            names = pc.if_else(matches(names, '[",;\t\r\n]'), quoted, names)
        lines = join(names, lines, separator)
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
