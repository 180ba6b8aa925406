"""The result file. docs/files.md describes it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import joblib
import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.schema import Schema
from hpcclust.errors import InputError
from hpcclust.io.claims import Claim
from hpcclust.io.csv_output import SEPARATORS, text_separator, write_label_text
from hpcclust.io.formats import LABELS, RESULT, require_format, stamp_format
from hpcclust.io.hdf5 import open_hdf5
from hpcclust.io.labels import LabelShare, StoredIds
from hpcclust.io.output import PathLike, draft_of
from hpcclust.io.parallel_hdf5 import parallel_hdf5
from hpcclust.io.tree import read_tree, to_json, write_tree
from hpcclust.parallel.launcher import launch


def write_labels(
    path: PathLike,
    labels: Array,
    share: LabelShare,
    inputs: list[str],
    attributes: Mapping[str, Any],
    tree: Mapping[str, Any],
    kind: str = LABELS,
) -> None:
    """Collective. Each rank writes its own labels; rank 0 adds `attributes` and `tree`."""
    if text_separator(path):
        return write_label_text(path, labels, share, inputs)
    team, n_rows = share.team, share.n_input_rows
    reserved: dict[str, Any] = {"labels": ((n_rows,), np.int32)}
    if share.id_name:
        with team.together():
            types = {ids.dtype for _, ids in share.ids_in_place(labels)}
        widest = np.result_type(*set().union(*team.allgather(types)))
        reserved["ids"] = (
            (n_rows,),
            h5py.string_dtype("utf-8", widest.itemsize) if widest.kind == "S" else widest,
        )
        attributes = {**attributes, "id_column": share.id_name}
    size = sum(n_rows * np.dtype(dtype).itemsize for _, dtype in reserved.values())
    claim = Claim(joblib.hash((labels, tree.get("centers")))) if team.size < launch().size else None

    def describe(file: h5py.File) -> None:
        stamp_format(file, kind)
        file.attrs.update(attributes)
        write_tree(file, tree)
        if claim:
            claim.stamp(file)

    with (
        draft_of(path, team, inputs, size, claim.publish if claim else os.replace) as draft,
        parallel_hdf5(draft, team, describe, reserved) as writer,
    ):
        for first, piece in share.in_place(labels):
            writer.write("labels", first, piece)
        for first, ids in share.ids_in_place(labels):
            writer.write("ids", first, ids.astype(widest))


def write_result(
    path: PathLike, method: str, parameters: Mapping[str, Any], fitted: Mapping[str, Any], share: LabelShare
) -> None:
    fitted = dict(fitted)
    labels, run = fitted.pop("labels_"), fitted["run_"]
    settings = {name: "array" if np.size(value) > 100 else value for name, value in parameters.items()}
    attributes = {
        "method": method,
        "n_rows": share.n_input_rows,
        "n_clusters": len(fitted["cluster_centers_"]),
        "objective": fitted["inertia_"],
        "settings": to_json(settings),
        **{name: fitted[f"{name}_"] for name in ("seed", "n_iter", "converged")},
        **{name: to_json(value) if isinstance(value, dict) else value for name, value in run.items()},
    }
    schema = Schema(**fitted["schema_"]) if fitted.get("schema_") else None
    tree = {
        "centers": schema.in_units(fitted["cluster_centers_"]) if schema else fitted["cluster_centers_"],
        **({"columns": np.array(schema.names, object)} if schema and schema.is_named else {}),
        "history": fitted.pop("history_"),
        "model": {"parameters": parameters, "fitted": fitted},
    }
    if schema and schema.categorical:
        readable = np.array(schema.readable(fitted["cluster_centers_"]), object)
        tree["center_categories"] = readable[:, schema.categorical]
    write_labels(path, labels, share, run["input"].get("files", []), attributes, tree, RESULT)


def read_result(path: PathLike) -> tuple[str, dict[str, Any], dict[str, Any], LabelShare]:
    """The method's name, its parameters, its fitted attributes, and the ids that go with its labels."""
    if Path(path).suffix.lower() in SEPARATORS:
        raise InputError(f"{path} holds no model: name the file that `fit -o result.h5` wrote")
    with open_hdf5(Path(path)) as file:
        require_format(file, RESULT)
        model, labels = read_tree(file["model"]), _mapped(path, file["labels"])
        fitted = {**model["fitted"], "history_": read_tree(file["history"]), "labels_": labels}
        ids = StoredIds(file.attrs["id_column"], _mapped(path, file["ids"])) if "ids" in file else None
        return file.attrs["method"], model["parameters"], fitted, LabelShare.whole(len(labels), ids)


def _mapped(path: PathLike, stored: h5py.Dataset) -> Array:
    """A private mapping costs no memory until it is used, and outlives a replacement of the file."""
    offset = stored.id.get_offset()
    return np.asarray(
        stored[...] if offset is None else np.memmap(path, stored.dtype, "c", offset, stored.shape)
    )
