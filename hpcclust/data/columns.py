"""The Source that turns a table's columns into rows for a method, and what travels beside those rows."""

import dataclasses
import logging
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.data.kept_rows import KeptRows
from hpcclust.data.levels import count_levels, encode, lookalikes
from hpcclust.data.moments import Moments
from hpcclust.data.options import Options
from hpcclust.data.schema import Schema
from hpcclust.data.selection import listed, select
from hpcclust.data.source import check_shape
from hpcclust.data.survey import WEIGHT_LIMIT
from hpcclust.data.table import Table, piece_rows, pieces
from hpcclust.errors import InputError
from hpcclust.parallel.team import Team, split_rows
from hpcclust.parallel.threads import thread_map

log = logging.getLogger("hpcclust")


class ColumnSource:
    """The chosen columns, encoded, filled and scaled. Rows that --missing drops are not among its rows.

    Making one is collective. It can be read once it has had to `learn` its schema, or to apply a fitted one.
    """

    def __init__(self, table: Table, options: Options, team: Team, fitted: Schema | None = None) -> None:
        self.table, self.options, self._fitted = table, options, fitted
        with team.together():
            check_shape(table.n_rows, table.width)
            self._features, self._categorical, self.roles, left_out = select(table, options, fitted)
        self.n_rows, self.n_columns = table.n_rows, len(self._features)
        self.dtype = max({table.columns[column].dtype for column in self._features})
        self.chunk_rows = table.chunk_rows
        self._missing = options.missing or (fitted.missing if fitted else None)
        self._step = piece_rows(self.n_columns)  # depends on the shape alone, and so do sums over pieces
        self.kept: KeptRows | None = None  # if any rows were dropped
        self.notes = list(table.notes)
        if names := [table.columns[at].name for at in left_out if table.columns[at].kind == "text"]:
            self.notes.append(f"left out the text in {listed(names)}")
        if names := [table.columns[at].name for at in left_out if table.columns[at].kind == "empty"]:
            self.notes.append(f"left out {listed(names)}, where there are no values")

    def learn(self, team: Team) -> "ColumnSource":
        """Collective. The passes over the table that its options call for, if any."""
        table, options, fitted = self.table, self.options, self._fitted
        self.schema, modes = (fitted, []) if fitted else self._new_schema(team)
        self._codes = {
            place: {level: code for code, level in enumerate(levels)}
            for place, levels in zip(self.schema.categorical, self.schema.levels, strict=True)
        }
        if fitted and self._missing == "mean" and fitted.fill is None:
            raise InputError(
                "the model has no means to fill in: fit it with --missing mean, or pass --missing drop"
            )
        if self._missing == "drop" or (not fitted and (options.scale or self._missing == "mean")):
            self._profile(team, None if fitted else modes)
        self.description: dict[str, Any] = table.description | {"options": options.given()}
        if self.n_dropped:
            self.description["dropped"] = self.n_dropped
            self.description.pop("file_rows", None)
        return self

    @property
    def n_dropped(self) -> int:
        return self.table.n_rows - self.n_rows

    def _new_schema(self, team: Team) -> tuple[Schema, list[int]]:
        """Collective. A schema that neither fills nor scales yet, and its most frequent categories."""
        columns = self.table.columns
        schema = Schema([columns[at].name for at in self._features], self.table.is_named, self.table.width)
        schema.missing, schema.id = self._missing, self.id_name
        modes = []
        for place, column in enumerate(self._features):
            if column in self._categorical:
                counts = count_levels(self.table, column, team)
                if self._missing != "category":
                    counts.pop("", None)
                if pair := lookalikes(counts):
                    self.notes.append(
                        f"column {columns[column].name!r} has {listed(pair)} as different categories"
                    )
                schema.categorical.append(place)
                schema.levels.append(list(counts))
                modes.append(int(np.argmax([*counts.values(), 0])))
        return schema, modes

    def _profile(self, team: Team, modes: list[int] | None) -> None:
        """Collective. One pass that counts the rows to drop and, given `modes`, learns to fill and scale."""
        spans = list(pieces(0, self.table.n_rows, self._step))
        counts = np.zeros((3, len(spans)), np.int64)
        bits: dict[int, Array] = {}
        learns = modes is not None and bool(self.options.scale or self._missing == "mean")

        def look(piece: int) -> tuple[Moments | None, float]:
            first, last = spans[piece]
            values, weights = self._values(first, last), self._weights(first, last)
            gaps = ~np.isfinite(values).all(axis=1) | np.isnan(weights)
            if self._missing == "drop":
                bits[piece] = np.packbits(~gaps)
                values, weights = values[~gaps], weights[~gaps]
            elif self._missing != "mean":
                self._require_finite(values, first)
            counts[:, piece] = len(values), gaps.sum(), first + gaps.argmax()
            return Moments.of(values, weights) if learns else None, weights.sum()

        with team.together():
            parts = thread_map(look, split_rows(len(spans), team.size, team.rank))
        kept, gaps, first_gaps = team.allreduce(counts)
        if gaps.any():
            row = int(first_gaps[gaps > 0][0])
            if not kept.any():
                raise InputError(f"every row has a missing value, so none is left. {self._first_gap(row)}")
            action = "dropped" if self._missing == "drop" else "filled in"
            where = team.on_root(lambda: self.table.place(row))
            self.notes.append(f"{action} {gaps.sum():,} row(s) with missing values; the first is {where}")
        if kept.sum() < self.n_rows:
            self.kept = KeptRows(self.table.n_rows, self._step, kept, bits, self._are_whole)
            self.n_rows = int(kept.sum())
        if learns and modes is not None:
            moments = Moments.combined([part for part, _ in parts if part], self.n_columns, team)
            mass = float(team.concatenate(np.array([mass for _, mass in parts])).sum())
            moments.teach(self.schema, mass, modes, self.options.scale)

    def _first_gap(self, row: int) -> InputError:
        gaps = ~np.isfinite(self._values(row, row + 1)[0])
        return self.table.unusable(
            row, self._features[gaps.argmax()] if gaps.any() else self.roles["weights"]
        )

    def _values(self, first: int, last: int) -> Array:
        """Input rows as numbers and codes, with NaN for what is missing."""
        values = np.empty((last - first, self.n_columns))
        if not self._codes:
            self.table.numbers(self._features, first, values)
            return values
        places = [place for place in range(self.n_columns) if place not in self._codes]
        numbers = np.empty((last - first, len(places)))
        self.table.numbers([self._features[place] for place in places], first, numbers)
        values[:, places] = numbers
        for place, codes in self._codes.items():
            values[:, place] = encode(self.table.cells(self._features[place], first, last), codes)
            if self._missing == "category":
                np.nan_to_num(values[:, place], copy=False, nan=-1)
        return values

    def _weights(self, first: int, last: int) -> Array:
        weights = np.ones(last - first)
        if (column := self.roles.get("weights")) is not None:
            self.table.numbers([column], first, weights[:, None])
            wrong = ~((weights >= 0) & (weights <= WEIGHT_LIMIT))
            if self._missing == "drop":
                wrong &= ~np.isnan(weights)
            if wrong.any():
                row = int(wrong.argmax())
                raise InputError(
                    f"{self.table.place(first + row)}, column {self.table.columns[column].name!r}: "
                    f"a weight must be a number from 0 to {WEIGHT_LIMIT:g}, not {weights[row]:g}"
                )
        return weights

    def _require_finite(self, values: Array, first: int) -> None:
        if not np.isfinite(values).all():
            row, place = np.argwhere(~np.isfinite(values))[0].tolist()
            raise self.table.unusable(first + row, self._features[place], place in self._codes)

    def _are_whole(self, first: int, last: int) -> Array:
        return np.isfinite(self._values(first, last)).all(axis=1) & ~np.isnan(self._weights(first, last))

    def _spans(self, start: int, stop: int) -> list[tuple[int, int, Any, slice]]:
        """As `KeptRows.spans`, also if all rows were kept."""
        if self.kept:
            return list(self.kept.spans(start, stop))
        step = piece_rows(self.n_columns, self.chunk_rows)
        if self.table.is_plain and not self.schema.converts and self.chunk_rows == 1:
            step *= 8  # such rows are read straight into place
        parts = pieces(start, stop, step)
        return [(first, last, slice(None), slice(first - start, last - start)) for first, last in parts]

    def read(self, start: int, out: Array) -> None:
        thread_map(lambda span: self._read(*span[:3], out[span[3]]), self._spans(start, start + len(out)))

    def _read(self, first: int, last: int, kept: Array | slice, out: Array) -> None:
        schema = self.schema
        if not schema.converts and not self.n_dropped:
            self.table.numbers(self._features, first, out)
            if not self.table.is_plain:  # there the survey of every fit says as much, at no cost
                self._require_finite(out, first)
            return
        values = self._values(first, last)[kept]
        if self._missing == "mean":
            np.copyto(values, schema.fill, where=~np.isfinite(values))
        elif self._missing != "drop":
            self._require_finite(values, first)
        if schema.scale:
            values -= schema.shift
            values /= schema.unit
        out[:] = values

    def _beside(self, read: Callable[[int, int], Array], data: Dataset, dtype: Any) -> Array:
        """Collective. One value for each of this rank's rows, from a function of input rows."""

        def fill(start: int, out: Array) -> None:
            for first, last, kept, span in self._spans(start, start + len(out)):
                out[span, 0] = read(first, last)[kept]

        column: Any = SimpleNamespace(read=fill, dtype=np.dtype(np.float64))
        return data.read_beside(column, dtype)

    def input_numbers(self, rows: Array) -> Array:
        """The numbers that these rows have in the input, where dropped rows count too."""
        return self.kept.input_numbers(rows) if self.kept else rows

    def classes(self, role: str, data: Dataset) -> tuple[Array, list[str]]:
        """Collective. A code for each of this rank's rows, -1 for a blank, and the names of the codes."""
        column, blanks = self.roles[role], ("", "-1") if role == "known" else ("",)
        names = [name for name in count_levels(self.table, column, data.team) if name not in blanks]
        codes = {"": -1} | {name: code for code, name in enumerate(names)}

        def read(first: int, last: int) -> Array:
            return encode(self.table.cells(column, first, last), codes)

        return self._beside(read, data, np.int32), names

    @property
    def id_name(self) -> str | None:
        return self.table.columns[self.roles["id"]].name if "id" in self.roles else None

    def ids(self, first: int, last: int) -> Array:
        """The id column's cells in these input rows."""
        return self.table.cells(self.roles["id"], first, last)

    def dataset(self, team: Team) -> Dataset:
        """Collective."""
        for note in self.notes if team.rank == 0 else ():
            log.warning("%s", note)
        data = Dataset.from_source(self, team)
        if "weights" not in self.roles:
            return data
        return data.with_weights(self._beside(self._weights, data, np.float64))

    def refitted(self, schema: Schema, team: Team) -> "ColumnSource":
        """Collective. The same table as a model with this schema needs it."""
        missing = self.options.missing if schema.fill is not None or self._missing != "mean" else None
        source = ColumnSource(
            self.table, dataclasses.replace(self.options, missing=missing), team, schema
        ).learn(team)
        if source.n_rows != self.n_rows:
            raise InputError(
                "the model's columns lack values in other rows than the data's: pass like=model to load"
            )
        source.notes.clear()
        return source


def source_of(data: Any) -> ColumnSource | None:
    source = getattr(data, "source", None) if isinstance(data, Dataset) else None
    return source if isinstance(source, ColumnSource) else None


def classes_of(data: Dataset, role: str) -> tuple[Array, list[str]] | None:
    """Collective. The "truth" or "known" column, if the data has one, as `ColumnSource.classes` gives it."""
    source = source_of(data)
    return source.classes(role, data) if source and role in source.roles else None


def known_labels_of(data: Dataset) -> Array | None:
    """Collective. The known class of each of this rank's rows as a code, -1 where it is blank or -1."""
    return (classes_of(data, "known") or [None])[0]
