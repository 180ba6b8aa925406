"""Splitting lines of delimited text that hold no surprises."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel

TEXT, IGNORED, EMPTY = -1, -2, -3  # what a column is, if it has no place among the numbers
LINE_FEED, RETURN, QUOTE, MINUS, ZERO = b'\n\r"-0'
MAX_DIGITS = 15  # then digits and power of ten are exact in float64, and their quotient is rounded once
POWERS = 10.0 ** np.arange(MAX_DIGITS + 1)


@inlined
def _byte(text: Array, at: int) -> int:
    return np.int64(text[np.uint64(at)])


@inlined
def _digits(text: Array, at: int, whole: int) -> tuple[int, int]:
    digit = _byte(text, at) - ZERO
    while np.uint64(digit) < np.uint64(10):
        whole, at = 10 * whole + digit, at + 1
        digit = _byte(text, at) - ZERO
    return at, whole


@inlined
def _short_decimal(text: Array, start: int, decimal: int) -> tuple[int, float]:
    """Where a number like -12.5 ends, and its value. The end is -1 for none, too many digits or 007."""
    is_negative = np.int64(_byte(text, start) == MINUS)
    at, whole = _digits(text, start + is_negative, 0)
    n_whole, n_places = at - start - is_negative, 0
    if _byte(text, at) == decimal:
        point = at
        at, whole = _digits(text, point + 1, whole)
        n_places = at - point - 1
    if n_whole == 0 or n_whole + n_places > MAX_DIGITS or (n_whole > 1) & (_byte(text, start) == ZERO):
        return -1, 0.0
    return at, whole / POWERS[np.uint64(n_places)] * (1 - 2 * is_negative)


@inlined
def _ends_cell(byte: int, separator: int) -> bool:
    return byte == separator or byte == LINE_FEED or byte == RETURN


@inlined
def _cell(text: Array, start: int, separator: int) -> tuple[int, int, int]:
    """The start and end of a cell's content, and the end of the cell: -1 if a quote is left open."""
    at = start
    if _byte(text, start) != QUOTE:
        while not _ends_cell(_byte(text, at), separator):
            at += 1
        return start, at, at
    at += 1
    while not _ends_cell(_byte(text, at), QUOTE):
        at += 1
    return start + 1, at, at + 1 if _byte(text, at) == QUOTE else -1


@kernel
def split_lines(
    text: Array, separator: int, decimal: int, places: Array, numbers: Array, left: tuple[Array, Array, Array]
) -> tuple[int, int]:
    """Parse short decimals into numbers[row, places[column]]. `text` ends with a line feed.

    Other cells are left to the caller, as their bytes, the offsets of those, and row x width + column.
    Returns the counts of rows and of such cells; -1 rows if a line does not have exactly these columns.
    """
    utf8, offsets, cells = left
    at, row, n_left, width = 0, 0, 0, places.size
    offsets[0] = 0
    while at < text.size:
        if _byte(text, at) == LINE_FEED or _byte(text, at) == RETURN:
            at += 1
            continue
        for column in range(width):
            place, end = places[column], -1
            if place >= 0:
                end, value = _short_decimal(text, at, decimal)
                numbers[np.uint64(row), np.uint64(place)] = value
            if end < 0 or not _ends_cell(_byte(text, end), separator):
                first, last, end = _cell(text, at, separator)
                if (
                    end < 0
                    or not _ends_cell(_byte(text, end), separator)
                    or (place == EMPTY and last > first)
                ):
                    return -1, 0
                if place >= TEXT:
                    for offset in range(last - first):
                        utf8[np.uint64(offsets[n_left] + offset)] = _byte(text, first + offset)
                    cells[n_left], offsets[n_left + 1] = row * width + column, offsets[n_left] + last - first
                    n_left += 1
            if (_byte(text, end) == separator) != (column < width - 1):
                return -1, 0
            at = end + 1
        row += 1
    return row, n_left
