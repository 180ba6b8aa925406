"""The stamp by which hpcclust knows the HDF5 files that it wrote."""

import functools
import importlib.metadata
import json
import platform

import h5py

from hpcclust.errors import InputError
from hpcclust.version import __version__

FORMAT_VERSION = 1
RESULT = "hpcclust result"
LABELS = "hpcclust labels"
CHECKPOINT = "hpcclust checkpoint"
CONVERTED = "hpcclust table"
GENERATED = "hpcclust generated data"


@functools.cache
def _versions() -> str:
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "numba", "h5py")}
    return json.dumps({"hpcclust": __version__, "python": platform.python_version(), **libraries})


def stamp_format(file: h5py.File, kind: str) -> None:
    file.attrs.update(format=kind, format_version=FORMAT_VERSION, versions=_versions())


def stamp_of(file: h5py.File) -> str:
    return str(file.attrs.get("format"))


def require_format(file: h5py.File, kind: str) -> None:
    if stamp_of(file) != kind:
        raise InputError(f"{file.filename} is not an {kind} file")
    if (version := file.attrs["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{file.filename} has format version {version}; reading it needs a newer hpcclust")
