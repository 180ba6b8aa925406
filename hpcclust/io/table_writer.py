"""The file that `convert` writes. docs/files.md describes it, and conventions/converted.py reads it."""

import dataclasses
import json
import logging
import math
from typing import Any, NamedTuple

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcclust.arrays import Array
from hpcclust.data.options import Options
from hpcclust.data.selection import listed, select
from hpcclust.data.table import Table
from hpcclust.errors import InputError
from hpcclust.io.formats import CONVERTED, stamp_format

log = logging.getLogger("hpcclust")

CHUNK_BYTES = 1 << 20
CODE = r"^\s*(0[0-9]+|[0-9]{16,})\s*$"  # digits that a float would not give back


class Plan:
    """Which columns of `table` go to /points, and which are kept beside them."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table, self.options = table, Options(**(table.defaults | options.given()))
        columns = table.columns
        # Text is kept, since a later fit may want it as categories, classes or ids.
        self.features, categorical, self.roles, _ = select(
            table, dataclasses.replace(self.options, keep_text=True)
        )
        self.categorical = select(table, self.options).categorical if self.options.categorical else set()
        self.points = [at for at in self.features if at not in categorical]
        self.others = sorted({*categorical, *self.roles.values()} - set(self.points))
        self.weights = self.roles.get("weights")
        self.dtype = max({columns[at].dtype for at in self.points}, default=np.dtype(np.float64))
        self.allows_gaps = self.options.missing in ("drop", "mean")
        # Those that would have been among the points, had their first rows held numbers.
        self.passed_over = [
            at
            for at, column in enumerate(columns)
            if column.kind != "number"
            and not (self.options.columns or at in self.others or column.name in self.options.drop)
        ]
        if unasked := [columns[at].name for at in sorted(categorical - self.categorical)]:
            log.info("kept as text, beside the numbers: %s", listed(unasked))

    def positions_in(self, later: Table) -> list[int]:
        """Where a later piece or file has the columns of the first."""
        positions = later.positions_of(self.table)
        for at in self.passed_over:
            if (column := later.columns[positions[at]]).kind == "number":
                raise InputError(
                    f"column {column.name!r} of {later.title} has no numbers in its first rows, but has some "
                    "later. Name it in --columns or in --drop"
                )
        return positions


class Spellings(NamedTuple):
    """Numbers such as postcodes or long ids, which a later fit may need digit for digit."""

    cells: Array  # positions in the flattened points
    texts: pa.Array


def spellings_among(texts: Any, cells: Array) -> Spellings:
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    is_code = pc.match_substring_regex(texts, CODE)
    return Spellings(cells[is_code.to_numpy(False)], pc.utf8_trim_whitespace(texts.filter(is_code)))


class Piece(NamedTuple):
    points: Array
    others: list[Any]  # for each of the plan's, a NumPy array of numbers or an Arrow array of text
    spellings: list[Spellings]


class TableWriter:
    def __init__(self, file: h5py.File, plan: Plan) -> None:
        self._file, self._plan, self.n_rows = file, plan, 0
        self._datasets: dict[str, h5py.Dataset] = {}
        self._types: dict[int, np.dtype] = {}
        self._is_spelt = np.zeros(len(plan.points), bool)
        names, options = [column.name for column in plan.table.columns], plan.options.given()
        defaults = {name: options[name] for name in options.keys() & {"scale", "missing", "keep_text"}}
        defaults |= {role: names[at] for role, at in plan.roles.items()}
        defaults["categorical"] = [names[at] for at in sorted(plan.categorical)]
        stamp_format(file, CONVERTED)
        file.attrs.update(options=json.dumps(defaults, sort_keys=True), named=plan.table.is_named)
        for name, positions in (("columns", plan.points), ("order", plan.features)):
            file.create_dataset(name, data=[names[at] for at in positions], dtype=h5py.string_dtype())
        file.create_group("other columns")

    def append(self, piece: Piece) -> None:
        self._extend("points", piece.points)
        for at, values in zip(self._plan.others, piece.others, strict=True):
            self._extend_other(at, values)
        if any(len(each.cells) for each in piece.spellings):
            self._extend_spellings(piece.spellings)
        self.n_rows += len(piece.points)

    def _extend_other(self, at: int, values: Any) -> None:
        path, column = f"other columns/{at}", self._plan.table.columns[at]
        dtype = values.dtype if isinstance(values, np.ndarray) else np.dtype(object)
        if not np.can_cast(dtype, first := self._types.setdefault(at, dtype), "equiv"):
            raise InputError(
                f"column {column.name!r} is {first} in places and {dtype} in others; name it in --drop"
            )
        (self._extend if isinstance(values, np.ndarray) else self._extend_texts)(path, values)
        if not self.n_rows:
            role = [column.kind, at not in self._plan.features]
            self._file[path].attrs.update(name=column.name, role=json.dumps(role))

    def _extend_spellings(self, found: list[Spellings]) -> None:
        cells, width = np.concatenate([each.cells for each in found]), len(self._is_spelt)
        order = cells.argsort(kind="stable")
        self._extend("spellings/cells", cells[order].astype(np.int64) + self.n_rows * width)
        self._extend_texts("spellings", pa.concat_arrays([each.texts for each in found]).take(order))
        self._is_spelt[cells % width] = True
        self._file.require_dataset("spellings/columns", (width,), bool)[:] = self._is_spelt

    def _extend_texts(self, path: str, texts: Any) -> None:
        """As bytes and where each cell ends, which is many times faster to write than HDF5's strings."""
        joined = pa.concat_arrays(texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts])
        ends = pc.binary_length(joined).to_numpy().cumsum(dtype=np.int64)
        utf8 = np.frombuffer(joined.buffers()[2] or b"", np.uint8, ends[-1] if len(ends) else 0)
        self._extend(f"{path}/ends", ends + self._extend(f"{path}/utf8", utf8))

    def _extend(self, name: str, values: Array) -> int:
        """Returns the dataset's former length."""
        if name not in self._datasets:
            shape = tuple(max(1, length) for length in values.shape[1:])
            row_bytes = values.itemsize * math.prod(shape)
            chunk_rows = max(1, min(max(values.nbytes, 4096), CHUNK_BYTES) // row_bytes)
            self._datasets[name] = self._file.create_dataset(
                name,
                (0, *values.shape[1:]),
                values.dtype,
                maxshape=(None, *shape),
                chunks=(chunk_rows, *shape),
                fill_time="never",
                rdcc_nbytes=1,  # no cache, so no copy
            )
        dataset = self._datasets[name]
        start = len(dataset)
        dataset.resize(start + len(values), axis=0)
        if values.size:
            dataset[start:] = values
        return start
