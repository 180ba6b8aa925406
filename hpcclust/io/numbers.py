"""Numbers as people write them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from hpcclust.arrays import Array
from hpcclust.errors import InputError

PROBED_CELLS = 200  # that decide what a column holds
# What stands where a number should be.
BLANKS = frozenset(("", *"- ? . na n/a nan null none inf -inf #n/a #div/0! #value! #num!".split()))
# Amounts such as $5, 12 %, (3.5) and 7 kg, which are no categories. Dates with points are no amounts.
AMOUNT = re.compile(
    r"(?!\d+\.\d\d?\.\d)[-+(−]?[$€£¥]? ?[-+]?\d[\d.,' \xa0\u202f]*( ?[%$€£¥]| [^\W\d]{1,3})?[)-]?"
)
SPACES = " '’\xa0\u202f"


class Notation(NamedTuple):
    decimal: str = "."
    is_grouped: bool = False  # whether thousands may be set apart, by the other mark or by spaces

    @property
    def _grouping(self) -> str:
        return f"[{',' if self.decimal == '.' else '.'}{SPACES}]"

    @property
    def pattern(self) -> str:
        whole = rf"([0-9]+|[1-9][0-9]{{0,2}}({self._grouping}[0-9]{{3}})+)" if self.is_grouped else "[0-9]+"
        return rf"^[-+−]?({whole}([{self.decimal}][0-9]*)?|[{self.decimal}][0-9]+)([eE][-+]?[0-9]+)?$"

    def parse(self, texts: pa.Array) -> Array:
        """float64, with NaN for whatever is not a number in this notation."""
        try:
            if self.decimal == ".":
                return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            pass
        texts = pc.utf8_trim_whitespace(texts)
        texts = pc.if_else(pc.match_substring_regex(texts, self.pattern), texts, None)
        if self.is_grouped:
            texts = pc.replace_substring_regex(texts, self._grouping, "")
        texts = pc.replace_substring(pc.replace_substring(texts, ",", "."), "−", "-")
        return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)


_POINT, _COMMA = (re.compile(Notation(mark, True).pattern) for mark in ".,")


def is_number(cell: str) -> bool:
    """In any notation."""
    return bool(_POINT.match(cell) or _COMMA.match(cell))


def is_blank(cell: str) -> bool:
    return cell.lower() in BLANKS


def is_numeric(cells: Iterable[str]) -> bool:
    """Whether a column is meant to hold numbers. One in ten is enough: the rest are then pointed out."""
    filled = [cell for cell in cells if not is_blank(cell)]
    return bool(filled) and 10 * sum(
        bool(AMOUNT.fullmatch(cell)) or is_number(cell) for cell in filled
    ) >= len(filled)


def notation_of(cells: Iterable[tuple[str, str]], separator: str) -> Notation:
    """The notation that (place, cell) pairs prove. Refuses if a number could be read in two ways."""
    proofs, doubtful = {".": 0, ",": 0}, None
    for place, cell in cells:
        with_point, with_comma = _POINT.match(cell), _COMMA.match(cell)
        if with_point and with_comma:
            if "," in cell or ("." in cell and separator == ";"):
                doubtful = doubtful or (place, cell)
        elif (mark := "." if with_point else "," if with_comma else None) and mark in cell:
            proofs[mark] += 1
    if any(proofs.values()):
        return Notation(max(proofs, key=proofs.__getitem__), is_grouped=not all(proofs.values()))
    if doubtful:
        raise InputError(
            f"{doubtful[0]}: {doubtful[1]!r} may have decimals or thousands. "
            "Name the decimal mark: --decimal , or --decimal ."
        )
    return Notation()
