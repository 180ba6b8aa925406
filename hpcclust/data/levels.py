"""Columns of categories as codes, with one encoding for all ranks."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.schema import UNSEEN
from hpcclust.data.table import Table, as_numbers, as_text, piece_rows, pieces
from hpcclust.errors import InputError
from hpcclust.parallel.team import Team, split_rows

MAX_LEVELS = 100_000


def _factorize(cells: Array) -> tuple[list[str], Array]:
    """Spellings, which may repeat, and the position among them of each cell."""
    if cells.dtype.kind != "O":
        distinct, positions = np.unique(cells, return_inverse=True)
        return [as_text(cell) for cell in distinct], positions
    numbered = {cell: position for position, cell in enumerate(dict.fromkeys(cells))}
    return [as_text(cell) for cell in numbered], np.fromiter(map(numbered.get, cells), np.intp, len(cells))


def count_levels(table: Table, column: int, team: Team) -> dict[str, int]:
    """Collective. How often each category occurs, "" included, sorted by number and then by name."""

    def require_few(counts: Counter[str]) -> None:
        if len(counts) > MAX_LEVELS:
            raise InputError(
                f"column {table.columns[column].name!r} has over {MAX_LEVELS:,} different values, too many "
                "for categories; name it in --id or --drop"
            )

    mine: Counter[str] = Counter()
    share = split_rows(table.n_rows, team.size, team.rank)
    with team.together():
        for first, last in pieces(share.start, share.stop, piece_rows(8, table.chunk_rows)):
            spellings, positions = _factorize(table.cells(column, first, last))
            for spelling, count in zip(spellings, np.bincount(positions).tolist(), strict=True):
                mine[spelling] += count
            require_few(mine)
    counts = sum(team.allgather(mine), Counter())
    require_few(counts)
    names = sorted(counts)
    return {names[at]: counts[names[at]] for at in as_numbers(np.array(names, object)).argsort(kind="stable")}


def lookalikes(names: Iterable[str]) -> list[str]:
    """Two names that differ only in letter case, width or a final period, if there are any."""
    seen: dict[str, str] = {}
    for name in names:
        if (
            other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        ) != name:
            return [other, name]
    return []


def encode(cells: Array, codes: Mapping[str, int]) -> Array:
    """Each cell's code. A blank is NaN unless it has a code."""
    spellings, positions = _factorize(cells)
    if unseen := [name for name in spellings if name and name not in codes and _plain(name)]:
        # Another format may spell the same number otherwise: 1234, 01234 or 1234.0.
        by_number = {_plain(name): code for name, code in codes.items()}
        codes = {**codes, **{name: by_number.get(_plain(name), UNSEEN) for name in unseen}}
    return np.array([codes.get(name, UNSEEN if name else np.nan) for name in spellings], float)[positions]


def _plain(name: str) -> str | None:
    """The digits of a whole number, without padding."""
    match = re.fullmatch(r"0*([1-9][0-9]*|0)(\.0+)?", name)
    return match[1] if match else None
