"""Nested dicts of arrays and plain values as HDF5 groups, without pickles."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np


def to_json(value: Any) -> str:
    return json.dumps(value, default=lambda item: np.asarray(item).tolist())


def write_tree(group: h5py.Group, tree: Mapping[str, Any]) -> None:
    """Dicts become groups, arrays datasets, and anything else a dataset that holds JSON."""
    for key, value in tree.items():
        name = quote(key, safe=" ").replace(".", "%2E")
        if isinstance(value, Mapping):
            write_tree(group.create_group(name, track_order=True), value)
        elif not hasattr(value, "__array__") or isinstance(value, np.generic):
            group.create_dataset(name, data=to_json(value)).attrs["encoding"] = "json"
        elif (array := np.asarray(value)).dtype.kind in "OU":
            group.create_dataset(name, data=array.astype(str).astype(object), dtype=h5py.string_dtype())
        else:
            group.create_dataset(name, data=array)


def read_tree(group: h5py.Group) -> dict[str, Any]:
    return {unquote(name): _read_node(node) for name, node in group.items()}


def _read_node(node: h5py.Group | h5py.Dataset) -> Any:
    if isinstance(node, h5py.Group):
        return read_tree(node)
    if node.attrs.get("encoding") == "json":
        return json.loads(node[()])
    return node.asstr()[...] if h5py.check_string_dtype(node.dtype) else node[...]
