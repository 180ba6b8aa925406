"""Finding the table in an HDF5 file."""

import functools
import json
import math
from pathlib import Path
from typing import Any

import h5py

from hpcclust.data.options import Options
from hpcclust.data.table import Table
from hpcclust.errors import InputError
from hpcclust.io.arrays import NUMERIC, ArrayTable, Field, columns_of, contiguous_store, fields_of
from hpcclust.io.contiguous import Contiguous
from hpcclust.io.conventions import anndata, pandas
from hpcclust.io.conventions.converted import converted_layout
from hpcclust.io.conventions.layout import Layout, attribute, renamed
from hpcclust.io.conventions.plain import plain_layout
from hpcclust.io.formats import CONVERTED, stamp_of
from hpcclust.io.hdf5 import open_hdf5, require_virtual_sources


def open_hdf5_table(path: Path, options: Options) -> Table:
    with open_hdf5(path) as file:
        is_converted = stamp_of(file) == CONVERTED and not options.transpose
        if is_converted and (options.dataset or "points").strip("/") == "points":
            name, layout = "/points", converted_layout(file)
        else:
            is_converted, name = False, "/" + (options.dataset or _only_table(file, path)).strip("/")
            layout = _layout(file, path, name, options.transpose)
        fields = layout.fields + _extras(file, name, layout, options)
        stored = [node for field in fields if isinstance(node := file[field.path], h5py.Dataset)]
        for dataset in stored:
            require_virtual_sources(dataset, path)
        opened: Any = functools.partial(open_hdf5, path)
        if (
            len(fields) == len(stored) == 1
            and not fields[0].is_transposed
            and (rows := _contiguous(stored[0]))
        ):
            opened = contiguous_store(fields[0].path, rows)
        table = ArrayTable(str(path), opened, layout.n_rows, fields, layout.order)
        if stored and stored[0].chunks:
            table.chunk_rows = stored[0].chunks[-1 if fields[0].is_transposed else 0]
        table.index = layout.row_names.columns[0].name if layout.row_names else None
        if is_converted:
            table.defaults, table.is_named = json.loads(file.attrs["options"]), bool(file.attrs["named"])
    table.description, table.notes = {"dataset": name}, list(layout.notes)
    return table


def _contiguous(dataset: h5py.Dataset) -> Contiguous | None:
    """The dataset as plain bytes, if it has been written and its type is exactly NumPy's."""
    if dataset.dtype.kind not in "fiu" or dataset.external or dataset.id.get_storage_size() != dataset.nbytes:
        return None
    offset = dataset.id.get_offset()
    if offset is None or dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype):
        return None
    return Contiguous(Path(dataset.file.filename).absolute(), offset, dataset.shape, dataset.dtype)


def _has_numbers(dtype: Any) -> bool:
    if dtype.names:
        return set(dtype.names) != {"real", "imag"} and any(_has_numbers(dtype[name]) for name in dtype.names)
    return dtype.base.kind in NUMERIC


def _is_data(node: Any) -> bool:
    if isinstance(node, h5py.Group):
        return attribute(node, "pandas_type") in pandas.LAYOUTS or bool(anndata.sparse_format(node))
    is_array = isinstance(node, h5py.Dataset) and bool(node.shape) and _has_numbers(node.dtype)
    return is_array and attribute(node, "MATLAB_class") not in ("char", "string")


def _candidates(file: h5py.File) -> list[Any]:
    """The tables of a file, or if it has none, its other arrays. Coordinates and their bounds are neither."""
    found: dict[str, Any] = {}
    bounds = set()

    def visit(name: str, node: Any) -> None:
        bounds.add(attribute(node, "bounds"))
        is_inside = any(str(parent) in found for parent in Path(name).parents)
        if (
            not (is_inside or name.startswith("#"))
            and _is_data(node)
            and not getattr(node, "is_scale", False)
        ):
            found[name] = node

    file.visititems(visit)
    nodes = [node for name, node in found.items() if name.rpartition("/")[2] not in bounds]
    tables = [node for node in nodes if isinstance(node, h5py.Group) or node.dtype.names or node.ndim > 1]
    return tables or nodes


def _choices(nodes: list[Any]) -> str:
    def described(node: Any) -> str:
        if isinstance(node, h5py.Group):
            return node.name
        shape = node.shape[::-1] if "MATLAB_class" in node.attrs else node.shape
        return f"{node.name} ({' x '.join(map(str, shape))})"

    return (
        f"the choices are {', '.join(map(described, nodes[:50]))}" if nodes else "it has no numeric dataset"
    )


def _only_table(file: h5py.File, path: Path) -> str:
    if anndata.is_anndata(file):
        return "X"
    nodes = _candidates(file)
    if len(nodes) == 1:
        return nodes[0].name
    raise InputError(
        (f"name the dataset to use in {path} (--dataset); " if nodes else f"{path}: ") + _choices(nodes)
    )


def _layout(file: h5py.File, path: Path, name: str, transpose: bool) -> Layout:
    above, _, member = name.rpartition("/")
    parent = file.get(above or "/")
    is_member = isinstance(parent, h5py.Dataset) and member in (parent.dtype.names or ())
    node = None if isinstance(parent, h5py.Dataset) else file.get(name)
    if member == "table" and parent is not None and attribute(parent, "pandas_type") in pandas.LAYOUTS:
        node = parent
    if not is_member and not _is_data(node):
        problem = "does not exist" if node is None else "is not a numeric dataset"
        raise InputError(f"{name[1:]!r} {problem} in {path}; {_choices(_candidates(file))}")
    if transpose and (is_member or attribute(node, "pandas_type") in pandas.LAYOUTS):
        raise InputError("a table of records cannot be transposed")
    if is_member:
        dtype = parent.dtype[member]
        layout = Layout(len(parent), [Field(above, columns_of(dtype.base, math.prod(dtype.shape)), member)])
    elif isinstance(node, h5py.Dataset):
        layout = plain_layout(node, transpose)
    elif anndata.sparse_format(node):
        layout = anndata.sparse_layout(node, transpose)
    else:
        return pandas.LAYOUTS[attribute(node, "pandas_type")](node)
    return anndata.annotated(file, layout, name, transpose) if anndata.is_anndata(file) else layout


def _extras(file: h5py.File, name: str, layout: Layout, options: Options) -> list[Field]:
    """The index, and the options' columns that are stored outside the table, with one value a row."""
    index = layout.row_names
    extras = [renamed(index, [index.columns[0].name], is_extra=True)] if index else []
    present = {column.name for field in layout.fields + extras for column in field.columns}
    for wanted in dict.fromkeys(options.mentioned()):
        if isinstance(wanted, str) and wanted and wanted not in present:
            if field := _beside(file, name, wanted, layout.n_rows):
                extras.append(renamed(field, [wanted], is_extra=True))
    return extras


def _beside(file: h5py.File, name: str, wanted: str, n_rows: int) -> Field | None:
    if anndata.is_anndata(file) and (field := anndata.annotation(file, "obs", wanted)):
        return field if len(file[field.path]) == n_rows else None
    for place in (f"{name.rpartition('/')[0]}/{wanted}", wanted):
        if isinstance(node := file.get(place), h5py.Dataset) and node.shape and not node.dtype.names:
            if node.size != n_rows or max(node.shape) != n_rows:
                raise InputError(f"{node.name} has shape {node.shape}, but {name} has {n_rows:,} rows")
            return fields_of(node, node.name, transpose=node.shape[0] != n_rows)[1][0]
    return None
