"""How other programs lay a table out in HDF5: netCDF-4, pandas, AnnData, and `hpcclust convert`."""

import io
import json
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import h5py
import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.table import Column, as_text, as_texts
from hpcclust.errors import InputError
from hpcclust.io.arrays import NUMERIC, Field, columns_of, fields_of

PACKING = (
    "_FillValue",
    "missing_value",
    "scale_factor",
    "add_offset",
    "valid_range",
    "valid_min",
    "valid_max",
)


class Layout(NamedTuple):
    n_rows: int
    fields: list[Field]
    order: list[str] = []
    row_names: Field | None = None
    notes: list[str] = []


def attribute(node: Any, name: str) -> str:
    return as_text(node.attrs.get(name))


def renamed(field: Field, names: Any, **changes: Any) -> Field:
    if len(names) != len(field.columns):
        return field
    pairs = zip(field.columns, names, strict=True)
    return field._replace(columns=[column._replace(name=as_text(name), **changes) for column, name in pairs])


def _categories(field: Field, levels: Any) -> Field:
    """A field of codes as the text that they stand for; -1 is a blank."""
    texts = np.append(as_texts(levels[...]), "")
    return field._replace(columns=[each._replace(kind="text") for each in field.columns], decode=texts.take)


def plain_layout(dataset: h5py.Dataset, transpose: bool) -> Layout:
    """Any dataset. MATLAB's are turned as MATLAB shows them, and netCDF's unpacked."""
    n_rows, fields = fields_of(dataset, dataset.name, transpose != ("MATLAB_class" in dataset.attrs))
    if dataset.dtype.kind in "fiu" and (unpack := _unpacker(dataset)):
        fields = [fields[0]._replace(decode=unpack)]
    return Layout(n_rows, fields)


def _unpacker(dataset: h5py.Dataset) -> Callable[[Array], Array] | None:
    """The CF conventions: what marks a missing value is compared before scale and offset are applied."""
    given = {name: np.ravel(dataset.attrs[name]) for name in PACKING if name in dataset.attrs}
    given = {name: values for name, values in given.items() if values.dtype.kind in NUMERIC}
    is_netcdf = "_NCProperties" in dataset.file.attrs or "_Netcdf4Coordinates" in dataset.attrs
    if is_netcdf and dataset.dtype.itemsize > 1 and dataset.fillvalue:
        given.setdefault("_FillValue", np.ravel(dataset.fillvalue))  # netCDF's default for the type
    stored = meant = dataset.dtype
    if attribute(dataset, "_Unsigned") == "true":
        meant = np.dtype(stored.str.replace("i", "u"))
    if not given and stored == meant:
        return None

    def marks(name: str, default: Any = ()) -> Any:
        return given[name].astype(stored).view(meant) if name in given else default

    low, high = marks("valid_range", (marks("valid_min", -np.inf), marks("valid_max", np.inf)))
    blanks = [*marks("_FillValue"), *marks("missing_value")]
    scale, offset = float(given.get("scale_factor", [1])[0]), float(given.get("add_offset", [0])[0])

    def unpack(values: Array) -> Array:
        values = values.view(meant)
        is_missing = np.isin(values, blanks) | (values < low) | (values > high)
        return np.where(is_missing, np.nan, values.astype(np.float64) * scale + offset)

    return unpack


class _ListsOnly(pickle.Unpickler):
    """pandas pickles its column names. Lists and strings load; whatever could run code does not."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(name)


def _unpickled(node: Any, name: str) -> Any:
    try:
        return _ListsOnly(io.BytesIO(node.attrs[name])).load()
    except (pickle.UnpicklingError, KeyError, EOFError, TypeError, ValueError):
        return []


def _pandas_names(labels: list[Any]) -> list[str]:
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


def pandas_table(group: h5py.Group) -> Layout:
    table = group["table"]
    n_rows, members = fields_of(table, table.name)
    labels = [label for _, labels in _unpickled(group, "non_index_axes") for label in labels]
    names = dict(zip(labels, _pandas_names(labels), strict=True))
    fields, index = [], None
    for field in members:
        stored_as = attribute(table, f"{field.member}_dtype") or attribute(table, f"{field.member}_kind")
        if stored_as.startswith(("datetime64", "timedelta64")):
            field = _as_dates(field, stored_as)
        elif (levels := group.get(f"meta/{field.member}/meta/table")) is not None:
            field = _categories(field, levels["values"])
        if field.member == "index":
            index = field
        else:
            own = _unpickled(table, f"{field.member}_kind")
            fields.append(renamed(field, [names.get(label, label) for label in own]))
    return Layout(n_rows, fields, list(names.values()), index)


def pandas_fixed(group: h5py.Group) -> Layout:
    def labels(prefix: str) -> list[Any]:
        if prefix in group:
            return list(group[prefix][...])
        depth = range(group.attrs[f"{prefix}_nlevels"])
        levels = (group[f"{prefix}_level{i}"][...][group[f"{prefix}_label{i}"][...]] for i in depth)
        return list(zip(*levels, strict=True))

    def field_of(dataset: h5py.Dataset, stored_as: str) -> Field:
        field = fields_of(dataset, dataset.name)[1][0]
        return _as_dates(field, stored_as) if stored_as.startswith(("datetime64", "timedelta64")) else field

    names = dict(zip(labels("axis0"), _pandas_names(labels("axis0")), strict=True))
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


def sparse_format(node: Any) -> str:
    """ "csr" or "csc" for a sparse matrix as AnnData stores it."""
    found = attribute(node, "h5sparse_format") or attribute(node, "encoding-type").removesuffix("_matrix")
    return found if found in ("csr", "csc") else ""


def sparse_layout(group: h5py.Group, transpose: bool) -> Layout:
    shape = group.attrs.get("shape", group.attrs.get("h5sparse_shape"))
    if (sparse_format(group) == "csc") != transpose:
        raise InputError(
            f"the rows asked for are not those that {group.name} is compressed by: store it as CSR"
        )
    n_rows, width = map(int, shape[::-1] if transpose else shape)
    return Layout(n_rows, [Field(group.name, columns_of(group["data"].dtype, width), is_sparse=True)])


def is_anndata(file: h5py.File) -> bool:
    return all(name in file for name in ("X", "obs", "var"))


def annotation(file: h5py.File, axis: str, name: str | None = None) -> Field | None:
    """A column of AnnData's obs or var, or its index, in the present layout or the one before 0.7."""
    frame = file.get(axis)
    if isinstance(frame, h5py.Dataset):
        name = name or "index"
        field = next((each for each in fields_of(frame, frame.name)[1] if each.member == name), None)
        levels = file.get(f"uns/{name}_categories")
    elif (
        frame is not None
        and (node := frame.get(name := name or attribute(frame, "_index") or "_index")) is not None
    ):
        levels = frame.get(f"__categories/{name}")
        if isinstance(node, h5py.Group):
            node, levels = node.get("codes", node.get("values")), node.get("categories")
            levels = levels["values"] if isinstance(levels, h5py.Group) else levels
        field = renamed(fields_of(node, node.name)[1][0], [str(name).lstrip("_")])
    else:
        return None
    return _categories(field, levels) if field and levels is not None else field


def annotated(file: h5py.File, layout: Layout, name: str, transpose: bool) -> Layout:
    """One of AnnData's matrices, with the names of its cells and genes."""
    rows, columns = ("var", "obs") if transpose or name.startswith("/varm") else ("obs", "var")
    fields = layout.fields
    if (name == "/X" or name.startswith("/layers/")) and (names := annotation(file, columns)):
        stored = file[names.path]
        fields = [renamed(fields[0], stored[names.member] if names.member else stored[...])]
    index = annotation(file, rows)
    return layout._replace(
        fields=fields, row_names=index if index and len(file[index.path]) == layout.n_rows else None
    )


def converted_layout(file: h5py.File) -> Layout:
    n_rows, (points,) = fields_of(file["points"], "/points") if file["points"].size else (0, [None])
    fields = [renamed(points, file["columns"].asstr()[...])] if points else []
    if "spellings" in file:
        pairs = zip(fields[0].columns, file["spellings/columns"][...].tolist(), strict=True)
        fields[0] = fields[0]._replace(columns=[column._replace(is_spelt=flag) for column, flag in pairs])
    for node in file["other columns"].values():
        kind, is_extra = json.loads(node.attrs["role"])
        is_packed = isinstance(node, h5py.Group)
        n_rows = len(node["ends"] if is_packed else node)
        fields.append(
            Field(node.name, [Column(node.attrs["name"], kind, is_extra=is_extra)], is_packed=is_packed)
        )
    return Layout(n_rows, fields, list(file["order"].asstr()[...]))
