"""The files that `hpcclust convert` writes."""

import json

import h5py

from hpcclust.data.table import Column
from hpcclust.io.arrays import Field, fields_of
from hpcclust.io.conventions.layout import Layout, renamed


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
