"""Checking the sniffer's answer to whether the first row of a table names its columns."""

from collections.abc import Sequence

import numpy as np

from hpcclust.data.table import as_numbers
from hpcclust.io.numbers import PROBED_CELLS, is_blank, is_number, is_numeric

PROBED_ROWS = 50
AXIS_STEPS = 7  # so many in one direction are hardly chance
YEARS = range(1900, 2101)


def is_header(rows: Sequence[list[str]], proposed: bool) -> bool | None:
    """None if the first row could be names as well as data, so that the user must say."""
    first, below = rows[0], [cells for cells in rows[1:PROBED_ROWS] if len(cells) == len(rows[0])]
    numeric = [at for at in range(min(len(first), PROBED_CELLS)) if is_numeric(cells[at] for cells in below)]
    if not numeric:
        n_recurring = sum(any(cells[at] == name for cells in below) for at, name in enumerate(first) if name)
        if proposed and 2 * n_recurring >= len(first):
            return None
        return proposed and not all(map(is_number, first))
    numeric = [at for at in numeric if not is_blank(first[at])]
    tops = [first[at] for at in numeric]
    if not tops:  # a row whose numbers are all missing, or names such as Na
        return None
    if not any(map(is_number, tops)):
        return not all(is_numeric([top]) for top in tops)
    wholes = [int(top) for top in tops if top.isdecimal()]
    are_ordered = wholes == sorted(set(wholes))
    if not all(is_numeric([top]) for top in tops):  # words, and among them perhaps years or a count
        name_columns = all(whole in YEARS for whole in wholes) or set(np.diff(wholes)) == {1}
        return True if are_ordered and name_columns and len(wholes) == sum(map(is_number, tops)) else None
    columns = [[cells[at] for cells in below] for at in numeric]
    if _is_axis(tops) and 10 * sum(map(_is_axis, zip(*columns, strict=True))) < len(below):
        return None
    if are_ordered and len(wholes) == len(tops) > 1:
        are_years = all(map(_is_year, tops)) and not _is_year(columns[0][0])
        has_wholes_below = any(cell.lstrip("-").isdecimal() for column in columns for cell in column)
        has_corner = not first[0] and wholes == list(range(len(first) - 1))  # as pandas writes an array
        if are_years or has_corner or (len(below) > 1 and not has_wholes_below):
            return None
    return False


def lacks_a_name_for_row_names(header: list[str], rows: Sequence[list[str]], is_quoted: bool) -> bool:
    """Whether a line that is one field short is a header as R's write.table makes it, and not a title."""
    names = [cells[0] for cells in rows]
    if len(header) != len(rows[0]) - 1 or header[0].startswith("#") or not all(header):
        return False
    if any(map(is_number, header)) or len(set(names)) < len(names) or not any(cells[-1] for cells in rows):
        return False
    return is_quoted or not is_numeric(names) or names == [str(row + 1) for row in range(len(rows))]


def _is_year(cell: str) -> bool:
    return cell.isdecimal() and int(cell) in YEARS


def _is_axis(cells: Sequence[str]) -> bool:
    """Whether numbers run like wavelengths or column numbers: in even steps, or many in one direction."""
    steps = np.diff(as_numbers(np.array([cell.replace(",", ".") for cell in cells], object)))
    if len(steps) < 2 or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return len(steps) >= AXIS_STEPS or np.allclose(steps, steps[0], atol=0)
