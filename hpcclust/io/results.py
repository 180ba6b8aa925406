"""The result file. docs/files.md describes it."""

import os
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import joblib
import numba
import numpy as np

from hpcclust.arrays import Array
from hpcclust.errors import InputError
from hpcclust.io.claims import Claim
from hpcclust.io.hdf5 import open_hdf5
from hpcclust.io.output import PathLike, draft_of, parallel_hdf5
from hpcclust.io.tree import read_tree, to_json, write_tree
from hpcclust.parallel.launcher import launch
from hpcclust.parallel.team import Team
from hpcclust.version import __version__

FORMAT_VERSION = 1
RESULT = "hpcclust result"
LABELS = "hpcclust labels"


class LabelShare(NamedTuple):
    """Where a rank's labels belong among those of the whole input."""

    team: Team
    start: int
    n_rows: int

    @classmethod
    def whole(cls, n_rows: int) -> "LabelShare":
        return cls(Team(), 0, n_rows)


def stamp_format(file: h5py.File, kind: str) -> None:
    versions = {
        "hpcclust": __version__,
        "python": platform.python_version(),
        **{module.__name__: module.__version__ for module in (np, numba, h5py)},
    }
    file.attrs.update(format=kind, format_version=FORMAT_VERSION, versions=to_json(versions))


def require_format(file: h5py.File, kind: str) -> None:
    if str(file.attrs.get("format")) != kind:
        raise InputError(f"{file.filename} is not an {kind} file")
    if (version := file.attrs["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{file.filename} has format version {version}; reading it needs a newer hpcclust")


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
    team = share.team
    claim = Claim(joblib.hash((labels, tree.get("centers")))) if team.size < launch().size else None

    def describe(file: h5py.File) -> None:
        stamp_format(file, kind)
        file.attrs.update(attributes)
        write_tree(file, tree)
        if claim:
            claim.stamp(file)

    with (
        draft_of(path, team, inputs, 4 * share.n_rows, claim.publish if claim else os.replace) as draft,
        parallel_hdf5(draft, team, describe, {"labels": ((share.n_rows,), np.int32)}) as writer,
    ):
        writer.write("labels", share.start, labels.astype(np.int32, copy=False))


def write_result(
    path: PathLike, method: str, parameters: Mapping[str, Any], fitted: Mapping[str, Any], share: LabelShare
) -> None:
    fitted = dict(fitted)
    labels, run = fitted.pop("labels_"), fitted["run_"]
    settings = {name: "array" if np.size(value) > 100 else value for name, value in parameters.items()}
    attributes = {
        "method": method,
        "n_rows": share.n_rows,
        "n_clusters": len(fitted["cluster_centers_"]),
        "objective": fitted["inertia_"],
        "settings": to_json(settings),
        **{name: fitted[f"{name}_"] for name in ("seed", "n_iter", "converged")},
        **{name: to_json(value) if isinstance(value, dict) else value for name, value in run.items()},
    }
    tree = {
        "centers": fitted["cluster_centers_"],
        "history": fitted.pop("history_"),
        "model": {"parameters": parameters, "fitted": fitted},
    }
    write_labels(path, labels, share, run["input"].get("files", []), attributes, tree, RESULT)


def read_result(path: PathLike) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The method's name, its parameters and its fitted attributes."""
    with open_hdf5(Path(path)) as file:
        require_format(file, RESULT)
        model, stored = read_tree(file["model"]), file["labels"]
        # A private mapping costs no memory until it is used, and outlives a replacement of the file.
        offset = stored.id.get_offset()
        labels = stored[...] if offset is None else np.memmap(path, stored.dtype, "c", offset, stored.shape)
        fitted = {**model["fitted"], "history_": read_tree(file["history"]), "labels_": np.asarray(labels)}
        return file.attrs["method"], model["parameters"], fitted
