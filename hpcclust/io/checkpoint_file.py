"""The checkpoint file: HDF5 behind a header that holds its checksum. The one before it is kept too."""

import hashlib
import io
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py

from hpcclust.errors import InputError
from hpcclust.io.formats import CHECKPOINT, stamp_format
from hpcclust.io.output import PathLike, draft_of
from hpcclust.parallel.team import Team

log = logging.getLogger("hpcclust")

DATASET = "$dataset"
HEADER_BYTES = 512  # HDF5's user block, which its readers skip


def _header(body: bytes) -> bytes:
    return f"{CHECKPOINT} sha256 {hashlib.sha256(body).hexdigest()}\n".encode().ljust(HEADER_BYTES, b"\0")


def encode(tree: Mapping[str, Any]) -> bytes:
    """One JSON text, in which a NumPy value is the name of a dataset. That keeps every type, and is quick."""
    image = io.BytesIO()
    names: dict[int, str] = {}
    with h5py.File(image, "w", userblock_size=HEADER_BYTES) as file:

        def store(values: Any) -> dict[str, str]:
            if id(values) not in names:
                names[id(values)] = f"arrays/{len(names)}"
                file[names[id(values)]] = values
            return {DATASET: names[id(values)]}

        stamp_format(file, CHECKPOINT)
        file["state"] = json.dumps(tree, default=store)
    body = image.getvalue()[HEADER_BYTES:]
    return _header(body) + body


def decode(image: bytes) -> dict[str, Any]:
    with h5py.File(io.BytesIO(image), "r") as file:
        return json.loads(
            file["state"][()], object_hook=lambda node: file[node[DATASET]][()] if DATASET in node else node
        )


class CheckpointFile:
    """For one process. `path` always names a whole checkpoint once there has been one."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        self._previous = Path(f"{self.path}.previous")
        self._latest: bytes | None = None

    def load(self) -> bytes | None:
        """The latest whole checkpoint, or None to start afresh."""
        if not self.path.exists():
            if self._previous.exists() and _read_whole(self._previous) is None:
                raise InputError(
                    f"{self._previous} would be overwritten, and is no whole checkpoint; "
                    "choose another name, or delete it"
                )
            return None
        self._latest = _read_whole(self.path)
        if self._latest is None and not _is_other_hdf5(self.path):
            self._latest = _read_whole(self._previous)
            if self._latest is not None:
                log.warning("%s is damaged; falling back to the checkpoint before it", self.path)
        if self._latest is None and self.path.stat().st_size:
            raise InputError(
                f"{self.path} is not a checkpoint, or it is damaged and there is no whole earlier one; "
                "choose another name, or delete it to start again"
            )
        return self._latest

    def save(self, tree: Mapping[str, Any]) -> None:
        image = encode(tree)
        # The first save replaces an earlier run's fallback too.
        for path, content in ((self._previous, self._latest or image), (self.path, image)):
            with draft_of(path, Team()) as draft:
                draft.write_bytes(content)
        self._latest = image


def _read_whole(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            header = file.read(HEADER_BYTES)
            body = file.read() if header.startswith(CHECKPOINT.encode()) else b""
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"cannot read the checkpoint {path}: {error.strerror}") from None
    return header + body if header == _header(body) else None


def _is_other_hdf5(path: Path) -> bool:
    """Data or a result has taken the name, and must not be overwritten for the sake of an old fallback."""
    with path.open("rb") as file:
        return file.read(4) == b"\x89HDF"
