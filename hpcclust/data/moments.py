"""Column statistics with the same bits at any rank count: floats within fixed pieces, exact across them."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.schema import Schema
from hpcclust.errors import InputError
from hpcclust.parallel.sums import ExactSums
from hpcclust.parallel.team import Team


class Moments(NamedTuple):
    """For each column, of its finite values."""

    mass: Array
    mean: Array
    squares: Array  # the weighted sum of squared deviations from the mean
    least: Array
    greatest: Array

    @classmethod
    def of(cls, rows: Array, weights: Array) -> "Moments":
        finite = np.isfinite(rows)
        masses, values = finite * weights[:, None], np.where(finite, rows, 0)
        mass = masses.sum(axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = (masses * values).sum(axis=0) / np.where(mass > 0, mass, 1)
            squares = (masses * (values - mean) ** 2).sum(axis=0)
        if not np.isfinite(squares).all():
            raise InputError(f"a value of {np.abs(values).max():g} is too large to square: rescale the data")
        counted = masses > 0
        least = values.min(axis=0, where=counted, initial=np.inf)
        return cls(mass, mean, squares, least, values.max(axis=0, where=counted, initial=-np.inf))

    @classmethod
    def combined(cls, parts: list["Moments"], n_columns: int, team: Team) -> "Moments":
        """Collective. From each rank's pieces."""

        def total(terms: list[Array]) -> Array:
            sums = ExactSums(n_columns)
            for term in terms:
                sums.add(term, np.arange(n_columns))
            return sums.over(team)

        far = np.full(n_columns, np.inf)
        least = team.allreduce(np.min([far, *(part.least for part in parts)], axis=0), "min")
        greatest = team.allreduce(np.max([-far, *(part.greatest for part in parts)], axis=0), "max")
        mass = total([part.mass for part in parts])
        mean = total([part.mass * part.mean for part in parts]) / np.where(mass > 0, mass, 1)
        mean = np.where(least == greatest, least, mean)  # rounding must not move a constant column
        squares = total([part.squares + part.mass * (part.mean - mean) ** 2 for part in parts])
        return cls(mass, mean, squares, least, greatest)

    def teach(self, schema: Schema, total_mass: float, modes: list[int], scale: str | None) -> None:
        """Give `schema` what it fills gaps with and scales by. `modes` are its most frequent categories."""
        if not total_mass:
            raise InputError("all sample weights are zero")
        if not self.mass.all():
            raise InputError(f"column {schema.names[self.mass.argmin()]!r} has no values; name it in --drop")
        if schema.missing == "mean":
            schema.fill = self.mean.copy()
            schema.fill[schema.categorical] = modes
        if scale:
            span, deviation = self.greatest - self.least, np.sqrt(self.squares / total_mass)
            shift, unit = (self.least, span) if scale == "minmax" else (self.mean, deviation)
            schema.scale, schema.shift = scale, shift
            schema.unit = np.where((span > 0) & (unit > 0), unit, 1.0)
            schema.shift[schema.categorical], schema.unit[schema.categorical] = 0, 1
