"""How a user's columns become the numbers that a method sees, and back."""

import dataclasses
from typing import Any

import numpy as np

from hpcclust.arrays import Array

UNSEEN = -1  # the code of a category that the fitted data did not have


@dataclasses.dataclass(eq=False)
class Schema:
    """A model keeps `vars(schema)`. Blanks become `fill`, and then values (value - `shift`) / `unit`."""

    names: list[str]
    is_named: bool = True  # otherwise the names are positions in a table of `width` columns
    width: int = 0
    categorical: list[int] = dataclasses.field(default_factory=list)
    levels: list[list[str]] = dataclasses.field(default_factory=list)  # for each categorical column
    id: str | None = None
    missing: str | None = None
    fill: Any = None
    scale: str | None = None
    shift: Any = None
    unit: Any = None

    @classmethod
    def unnamed(cls, n_columns: int) -> "Schema":
        return cls(list(map(str, range(n_columns))), False, n_columns)

    @property
    def converts(self) -> bool:
        return bool(self.categorical or self.scale or self.fill is not None)

    def encodes_like(self, other: "Schema") -> bool:
        """Whether rows made by one are fit for a model of the other."""
        return (
            (self.names == other.names or not (self.is_named and other.is_named))
            and len(self.names) == len(other.names)
            and (self.categorical, self.levels) == (other.categorical, other.levels)
            and all(
                np.array_equal(getattr(self, name), getattr(other, name))
                for name in ("fill", "shift", "unit")
            )
        )

    def in_units(self, rows: Array) -> Array:
        """Rows or centres with the scaling undone."""
        return rows * self.unit + self.shift if self.scale else rows

    def readable(self, rows: Array) -> list[list[Any]]:
        """Rows or centres in the user's units, with categories by name."""
        table = [list(row) for row in self.in_units(rows)]
        for column, levels in zip(self.categorical, self.levels, strict=True):
            for row in table:
                row[column] = levels[round(row[column])] if row[column] >= 0 else ""
        return table
