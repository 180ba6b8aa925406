"""Which files make up one data set, and in what order."""

import contextlib
import glob
import gzip
import logging
import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py

from hpcclust.errors import InputError
from hpcclust.io.formats import CHECKPOINT, LABELS, RESULT, stamp_of
from hpcclust.io.output import PathLike

log = logging.getLogger("hpcclust")

_TEXT_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_HEAD_BYTES = 1 << 20
# The first two lines of labels, perhaps beside ids, or of centres. The group names the telling column.
_TEXT_OUTPUT = re.compile(rb"(?:[^,\t\n]*[,\t])?(label|cluster)\n(?:.*[,\t])?-?\d+\n|(cluster),.*\r\n0,")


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
    found = list({os.path.realpath(path): path for path in found}.values())
    paths, text_outputs = [], _text_outputs(found)
    for path in found:
        if path in text_outputs or _is_own_output(path):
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
        return stamp_of(file) in (RESULT, LABELS, CHECKPOINT)
    return False


def _text_outputs(paths: list[Path]) -> set[Path]:
    """Text has no stamp, so an output is known by its form, and by data beside it that lacks its column."""
    columns, headers = {}, []
    for path in paths:
        head = _head(path)
        if match := _TEXT_OUTPUT.match(head):
            columns[path] = match[1] or match[2]
        elif head:
            headers.append(head.partition(b"\n")[0])
    # Labels have at most two columns, so data of that width with the same column may be their like.
    rivals = {b"label": [header for header in headers if len(re.findall(rb"[,\t]", header)) < 2]}
    return {
        path
        for path, column in columns.items()
        if headers and not any(column in header for header in rivals.get(column, headers))
    }


def _head(path: Path) -> bytes:
    name = path.name.lower()
    opened: Any = gzip.open if name.endswith(".gz") else open
    if name.endswith(_TEXT_SUFFIXES) and path.is_file():
        with contextlib.suppress(OSError, EOFError, zlib.error), opened(path, "rb") as file:
            return file.readline(_HEAD_BYTES) + file.readline(_HEAD_BYTES)
    return b""
