"""CSV in which text stays text when a spreadsheet opens it."""

import csv
import itertools
import re
from collections.abc import Iterable, Sequence

from hpcclust.io.output import PathLike, draft_of
from hpcclust.parallel.team import Team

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
    with draft_of(path, team, inputs) as draft, team.together():
        if team.rank == 0:
            with draft.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(map(inert, row) for row in itertools.chain([header], rows))
