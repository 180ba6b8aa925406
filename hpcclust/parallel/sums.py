"""Totals over threads and ranks that have the same bits however the terms were shared out."""

import math
from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.sums import N_DIGITS, add_values, read_digits
from hpcclust.parallel.team import Team
from hpcclust.parallel.threads import PerThread

_FIRST_TOTAL = np.empty(0, dtype=np.int32)


class ExactSums:
    """`count` totals of finite float64 terms. Any thread may add to them."""

    def __init__(self, count: int = 1) -> None:
        self._shape = shape = (count, N_DIGITS)
        self.digits = PerThread(lambda: np.zeros(shape, dtype=np.int64))

    def add(self, values: Array, totals: Array = _FIRST_TOTAL) -> None:
        """Add values[i] to the total numbered totals[i], or all to the first."""
        add_values(
            np.require(values, np.float64, ["C", "W"]),
            np.require(totals, np.int32, ["C", "W"]),
            self.digits.get(),
        )

    def over(self, team: Team) -> Array:
        """The totals of all ranks, in one collective."""
        digits = team.allreduce(sum(self.digits, np.zeros(self._shape, dtype=np.int64)))
        values = np.empty(len(digits))
        read_digits(digits, values)
        return values


class BitRange(NamedTuple):
    """Values are multiples of 2^lowest, and less than 2^highest in magnitude."""

    lowest: int
    highest: int

    @classmethod
    def of(cls, least: float, greatest: float, dtype: np.dtype) -> "BitRange":
        """From the least non-zero and the greatest magnitude."""
        if greatest == 0:
            return cls(0, 1)
        return cls(math.frexp(least)[1] - np.finfo(dtype).nmant - 1, math.frexp(greatest)[1])

    def times(self, other: "BitRange") -> "BitRange":
        return BitRange(self.lowest + other.lowest, self.highest + other.highest)


def limb_grids(bits: BitRange, n_terms: int) -> Array:
    """For each limb, the number that rounds a value to its grid when added and taken off again."""
    width = 51 - n_terms.bit_length()
    # Stray values like 1e-300 would cost dozens of limbs. Dropping them is as repeatable as keeping them.
    lowest = max(bits.lowest, min(bits.highest, 0) - 256)
    n_limbs = max(1, math.ceil((bits.highest - lowest) / width))
    return np.array([math.ldexp(1.5, bits.highest + 52 - width * (limb + 1)) for limb in range(n_limbs)])
