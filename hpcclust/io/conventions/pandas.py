"""DataFrames, in pandas' table and fixed formats."""

import io
import pickle
from typing import Any

import h5py
import numpy as np

from hpcclust.data.table import as_text
from hpcclust.errors import InputError
from hpcclust.io.arrays import Field, fields_of
from hpcclust.io.conventions.layout import Layout, as_categories, attribute, renamed

TIMES = ("datetime64", "timedelta64")


class _ListsOnly(pickle.Unpickler):
    """pandas pickles its column names. Lists and strings load; whatever could run code does not."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(name)


def _unpickled(node: Any, name: str) -> Any:
    try:
        return _ListsOnly(io.BytesIO(node.attrs[name])).load()
    except (pickle.UnpicklingError, KeyError, EOFError, TypeError, ValueError):
        return []


def _names(labels: list[Any]) -> list[str]:
    """Names of several levels are joined, without the levels that all columns share."""
    if not labels or not isinstance(labels[0], tuple):
        return [as_text(label) for label in labels]
    levels = [level for level in zip(*labels, strict=True) if len(set(level)) > 1] or [tuple(labels)]
    return [" ".join(map(as_text, parts)).strip() for parts in zip(*levels, strict=True)]


def _as_dates(field: Field, unit: str) -> Field:
    """pandas stores times as integers, which must not pass for measurements."""
    dtype = np.dtype(unit.split(",")[0].removesuffix("]") + "]" if "[" in unit else f"{unit}[ns]")
    columns = [column._replace(kind="text") for column in field.columns]
    return field._replace(columns=columns, decode=lambda values: values.astype(dtype).astype(str))


def table_layout(group: h5py.Group) -> Layout:
    table = group["table"]
    n_rows, members = fields_of(table, table.name)
    labels = [label for _, labels in _unpickled(group, "non_index_axes") for label in labels]
    names = dict(zip(labels, _names(labels), strict=True))
    fields, index = [], None
    for field in members:
        stored_as = attribute(table, f"{field.member}_dtype") or attribute(table, f"{field.member}_kind")
        if stored_as.startswith(TIMES):
            field = _as_dates(field, stored_as)
        elif (levels := group.get(f"meta/{field.member}/meta/table")) is not None:
            field = as_categories(field, levels["values"])
        if field.member == "index":
            index = field
        else:
            own = _unpickled(table, f"{field.member}_kind")
            fields.append(renamed(field, [names.get(label, label) for label in own]))
    return Layout(n_rows, fields, list(names.values()), index)


def fixed_layout(group: h5py.Group) -> Layout:
    def labels(prefix: str) -> list[Any]:
        if prefix in group:
            return list(group[prefix][...])
        depth = range(group.attrs[f"{prefix}_nlevels"])
        levels = (group[f"{prefix}_level{i}"][...][group[f"{prefix}_label{i}"][...]] for i in depth)
        return list(zip(*levels, strict=True))

    def field_of(dataset: h5py.Dataset, stored_as: str) -> Field:
        field = fields_of(dataset, dataset.name)[1][0]
        return _as_dates(field, stored_as) if stored_as.startswith(TIMES) else field

    names = dict(zip(labels("axis0"), _names(labels("axis0")), strict=True))
    n_rows, fields, notes = 0, [], []
    for block in range(group.attrs["nblocks"]):
        values, own = group[f"block{block}_values"], [names[label] for label in labels(f"block{block}_items")]
        if values.dtype.kind == "O":
            notes.append(
                f"left out {', '.join(map(repr, own))}, which pandas pickled; its format='table' would not"
            )
        else:
            n_rows = len(values)
            fields.append(renamed(field_of(values, attribute(values, "value_type")), own))
    if not fields:
        raise InputError(f"{group.name} in {group.file.filename} has no column of numbers")
    rows = group.get("axis1")
    index = field_of(rows, attribute(rows, "kind")) if rows is not None and rows.dtype.kind != "O" else None
    return Layout(n_rows, fields, list(names.values()), index and renamed(index, ["index"]), notes)


LAYOUTS = {"frame": fixed_layout, "frame_table": table_layout}  # by the attribute "pandas_type"
