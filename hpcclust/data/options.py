"""What a user may say about an input file."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from hpcclust.errors import InputError

Name = str | int  # a column's name, or its position counting from 0

CHOICES = {
    "scale": ("standard", "minmax"),
    "missing": ("drop", "mean", "category"),
    "decimal": (".", ","),
}
ROLES = ("id", "truth", "known", "weights")
LISTS = ("columns", "drop", "categorical")


@dataclasses.dataclass(frozen=True)
class Options:
    """The keywords of `load` and `convert`, and the command line's options. docs/input.md explains them."""

    dataset: str | None = None
    transpose: bool = False

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    encoding: str | None = None

    columns: Sequence[Name] = ()
    drop: Sequence[Name] = ()
    categorical: Sequence[Name] = ()
    keep_text: bool = False
    id: Name | None = None
    truth: Name | None = None
    known: Name | None = None
    weights: Name | None = None
    scale: str | None = None
    missing: str | None = None

    def __post_init__(self) -> None:
        for name in LISTS:
            value = getattr(self, name)
            listed = () if value is None else (value,) if isinstance(value, Name) else tuple(value)
            object.__setattr__(self, name, listed)
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError(f"the separator must be one character, not {self.separator!r}")
        if min(self.skip_rows or 0, self.skip_footer or 0) < 0:
            raise InputError("the number of rows to skip cannot be negative")

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        defaults = vars(Options())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def mentioned(self) -> list[Name]:
        """The columns that are asked for by name."""
        roles = [getattr(self, role) for role in ROLES]
        return [*self.columns, *self.categorical, *(name for name in roles if name is not None)]
