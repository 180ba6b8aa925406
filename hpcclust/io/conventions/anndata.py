"""AnnData's matrices, dense or sparse, and the names of their cells and genes."""

from typing import Any

import h5py

from hpcclust.errors import InputError
from hpcclust.io.arrays import Field, columns_of, fields_of
from hpcclust.io.conventions.layout import Layout, as_categories, attribute, renamed


def sparse_format(node: Any) -> str:
    """For a sparse matrix "csr" or "csc", and otherwise empty."""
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
    return as_categories(field, levels) if field and levels is not None else field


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
