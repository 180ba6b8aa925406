"""Which columns of a table are clustered, and what the others are for."""

import difflib
from collections.abc import Sequence
from typing import NamedTuple

from hpcclust.data.options import ROLES, Name, Options
from hpcclust.data.schema import Schema
from hpcclust.data.table import Table, as_text, as_texts
from hpcclust.errors import InputError

ID_PROBE_ROWS = 1000


class Selection(NamedTuple):
    """Columns by their positions in the table."""

    features: list[int]
    categorical: set[int]
    roles: dict[str, int]
    left_out: list[int]  # those that nobody mentioned, and that hold no numbers


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


class _Finder:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._names = [column.name for column in table.columns]
        self._exact = {name: position for position, name in enumerate(self._names)}

    def named(self, name: str) -> int | None:
        name = " ".join(as_text(name).split())
        if name in self._exact:
            return self._exact[name]
        alike = [
            position for position, other in enumerate(self._names) if other.casefold() == name.casefold()
        ]
        return alike[0] if len(alike) == 1 else None

    def find(self, name: Name, option: str) -> int:
        if isinstance(name, str) and (position := self.named(name)) is not None:
            return position
        if str(name).removeprefix("-").isdecimal() and -len(self._names) <= int(name) < len(self._names):
            return int(name) % len(self._names)
        close = difflib.get_close_matches(str(name), self._names[:10_000], 1)
        raise InputError(
            f"--{option}: {self._table.title} has no column {name!r}"
            + (f" (is it {close[0]!r}?)" if close else "")
            + f"; it has {listed(self._names)}"
        )

    def all(self, names: Sequence[Name], option: str) -> list[int]:
        return list(dict.fromkeys(self.find(name, option) for name in names))


def select(table: Table, options: Options, schema: Schema | None = None) -> Selection:
    """The columns that the options ask for, or with a fitted `schema`, those that its model needs."""
    finder, columns = _Finder(table), table.columns
    given = {role: getattr(options, role) for role in ROLES}
    roles = {role: finder.find(name, role) for role, name in given.items() if name is not None}
    chosen, dropped = finder.all(options.columns, "columns"), set(finder.all(options.drop, "drop"))
    categorical = set(finder.all(options.categorical, "categorical"))
    for role, column in roles.items():
        if column in categorical or column in chosen and role != "id":
            raise InputError(f"column {columns[column].name!r} cannot be both clustered and --{role}")
    spare = [
        position
        for position, column in enumerate(columns)
        if position not in dropped
        and position not in roles.values()
        and (not column.is_extra or position in categorical)
    ]
    offered = [position for position in chosen if position not in dropped] if chosen else spare
    if schema:
        features = _match(table, finder, schema, offered)
        categorical = {features[position] for position in schema.categorical}
    if "id" not in roles:
        taken = {*chosen, *categorical}
        if (found := _default_id(table, finder, schema, [at for at in spare if at not in taken])) is not None:
            roles["id"] = found
    if schema:
        return Selection(features, categorical, roles, [])
    if not chosen:
        offered = [position for position in offered if position != roles.get("id")]
    if options.keep_text:
        categorical |= {position for position in offered if columns[position].kind == "text"}
    features = [at for at in offered if chosen or at in categorical or columns[at].kind == "number"]
    left_out = sorted(set(offered) - set(features))
    if not features:
        names = [columns[position].name for position in left_out]
        advice = f": {listed(names)} hold text. Categories need --method kprototypes" if names else ""
        raise InputError(f"{table.title} has no column of numbers left to cluster{advice}")
    return Selection(features, categorical & set(features), roles, left_out)


def _default_id(table: Table, finder: _Finder, schema: Schema | None, spare: list[int]) -> int | None:
    """The model's id column, the file's index, or the first text column that tells all rows apart."""
    for name in (schema and schema.is_named and schema.id, table.index):
        if name and (position := finder.named(name)) is not None:
            return position
    for position in spare:
        if table.columns[position].kind == "text":
            cells = set(as_texts(table.cells(position, 0, count := min(table.n_rows, ID_PROBE_ROWS))))
            if len(cells - {""}) == count:
                return position
    return None


def _match(table: Table, finder: _Finder, schema: Schema, offered: list[int]) -> list[int]:
    """By name where both sides have names, and otherwise in order."""
    if schema.is_named and table.is_named:
        found = {name: finder.named(name) for name in schema.names}
        if absent := [name for name, position in found.items() if position is None]:
            raise InputError(
                f"the model needs the columns {listed(absent)}, which {table.title} lacks; "
                f"it has {listed([column.name for column in table.columns])}"
            )
        return [position for position in found.values() if position is not None]
    if not schema.is_named and not table.is_named and table.width == schema.width:
        return finder.all(schema.names, "columns")
    if not schema.categorical:
        offered = [position for position in offered if table.columns[position].kind == "number"]
    if len(offered) != len(schema.names):
        raise InputError(
            f"the data has {len(offered)} columns, but the model was fitted on {len(schema.names)}"
        )
    return offered
