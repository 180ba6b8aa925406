"""Which files make up one data set, and in what order."""

import contextlib
import glob
import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path

import h5py

from hpcclust.errors import InputError
from hpcclust.io.output import PathLike

log = logging.getLogger("hpcclust")

_OUTPUT_FORMATS = ("hpcclust result", "hpcclust labels", "hpcclust checkpoint")


def expand_paths(patterns: PathLike | Iterable[PathLike]) -> list[Path]:
    """The files that paths or globs name: each once, in natural order, without hpcclust's own outputs.

    A shell expands a glob in alphabetical order before we see it, so listed files are sorted too.
    """
    names = [
        os.fspath(name) for name in ([patterns] if isinstance(patterns, str | os.PathLike) else patterns)
    ]
    if not names:
        raise InputError("no input file was given")
    if len(names) == 1 and not _is_glob(names[0]):
        return [Path(names[0])]
    found = sorted((path for name in names for path in _matches(name)), key=_natural_key)
    paths = []
    for path in {os.path.realpath(path): path for path in found}.values():
        if _is_own_output(path):
            log.info("%s is an output of hpcclust, so it is not read as data", path)
        else:
            paths.append(path)
    if not paths:
        raise InputError(f"{' '.join(names)} holds only outputs of hpcclust, and no data")
    return paths


def _is_glob(name: str) -> bool:
    return glob.escape(name) != name and not os.path.exists(name)


def _matches(name: str) -> list[Path]:
    if not _is_glob(name):
        return [Path(name)]
    if not (paths := [Path(match) for match in glob.glob(name, recursive=True) if os.path.isfile(match)]):
        raise InputError(f"no file matches {name}")
    return paths


def _natural_key(path: Path) -> tuple[list[str | int], str]:
    """Runs of digits compare as numbers, so part2 comes before part10."""
    name = os.path.abspath(path)
    return [int(run) if place % 2 else run for place, run in enumerate(re.split(r"([0-9]+)", name))], name


def _is_own_output(path: Path) -> bool:
    with contextlib.suppress(OSError), h5py.File(path, "r", locking=False) as file:
        return str(file.attrs.get("format")) in _OUTPUT_FORMATS
    return False
