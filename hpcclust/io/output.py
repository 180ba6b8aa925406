"""Files that all ranks write together, and that get their name only when they are whole."""

import contextlib
import os
import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import psutil

from hpcclust.arrays import Array
from hpcclust.data.spill import pieces
from hpcclust.errors import InputError, OutputError
from hpcclust.io.formats import stamp_of
from hpcclust.io.hdf5 import Sink
from hpcclust.parallel.team import Team

PathLike = str | os.PathLike[str]
ABANDONED_SECONDS = 24 * 3600


def check_output(path: PathLike, team: Team, inputs: Iterable[PathLike] = (), size: int = 0) -> None:
    """Collective. Refuse, before any work, a path that `size` bytes could not safely be written to."""
    with draft_of(path, team, inputs, size, publish=None):
        pass


def _new_draft(path: PathLike, inputs: Iterable[PathLike], size: int) -> tuple[Path, Path]:
    target = Path(os.path.realpath(path))
    try:
        if target.exists():
            if not target.is_file():
                raise InputError(
                    f"cannot write {path}: it is a {'directory' if target.is_dir() else 'special file'}"
                )
            if any(os.path.exists(name) and target.samefile(name) for name in inputs):
                raise InputError(f"the output {path} is also an input; choose another name")
            if not os.access(target, os.W_OK):
                raise InputError(f"cannot write {path}: it is read-only")
            if _is_foreign_hdf5(target):
                raise InputError(
                    f"{path} is not a checkpoint or result, but an HDF5 file that hpcclust did not write; "
                    "choose another name"
                )
        _remove_abandoned_drafts(target)
        if size > (free := shutil.disk_usage(target.parent).free):
            raise InputError(f"cannot write {path}: it needs {size:,} bytes, but the disk has {free:,} free")
        draft = target.with_name(f".{target.name[:50]}.{_host()}-{os.getpid()}-{uuid.uuid4().hex[:8]}.part")
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return draft, target


def _is_foreign_hdf5(path: Path) -> bool:
    """Somebody's data, which a slip in a command must not replace."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return len(file) > 0 and not stamp_of(file).startswith("hpcclust")
    except (OSError, RuntimeError, KeyError):  # not HDF5, or damaged
        return False


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _remove_abandoned_drafts(target: Path) -> None:
    """Those that a killed job left behind. Only time can show that for a job on another host."""
    pattern = re.compile(re.escape(f".{target.name[:50]}.") + r"([0-9a-f]{8})-(\d+)-[0-9a-f]{8}\.part")
    with contextlib.suppress(OSError):
        for match in filter(None, map(pattern.fullmatch, os.listdir(target.parent))):
            draft = target.with_name(match[0])
            has_died = match[1] == _host() and not psutil.pid_exists(int(match[2]))
            if has_died or time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
                draft.unlink()


@contextlib.contextmanager
def draft_of(
    path: PathLike,
    team: Team,
    inputs: Iterable[PathLike] = (),
    size: int = 0,
    publish: Callable[[Path, Path], object] | None = os.replace,
) -> Iterator[Path]:
    """Collective. An empty file that all ranks see. If the body succeeds, it takes the place of `path`."""
    draft, target = team.on_root(lambda: _new_draft(path, inputs, size))
    try:
        with team.together():
            try:
                os.listdir(draft.parent) if team.rank else None  # refreshes NFS's view of the directory
                draft.open("r+b").close()
            except OSError:
                raise InputError(
                    f"rank {team.rank} cannot see {path}: it must be on a shared file system"
                ) from None
        yield draft
        if publish:
            team.on_root(lambda: publish(_flush(draft), target))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OutputError(f"cannot write {path}: {cause}") from error
    finally:
        if team.rank == 0:
            draft.unlink(missing_ok=True)


def _flush(path: Path) -> Path:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
    return path


class RowWriter:
    """Writes rows of reserved datasets straight to their bytes, which serial HDF5 cannot do in parallel."""

    def __init__(self, draft: Path, offsets: Mapping[str, int]) -> None:
        self._draft, self._offsets = draft, offsets
        self._written: list[tuple[int, int, int]] = []

    def write(self, name: str, first_row: int, rows: Array) -> None:
        """Any thread may call this. `rows` must have the reserved type."""
        if not rows.size:
            return
        with self._draft.open("r+b") as file:
            file.seek(self._offsets[name] + first_row * rows[:1].nbytes)
            for _, piece in pieces(rows):
                data = np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data
                self._written.append((file.tell(), len(data), zlib.crc32(data)))
                file.write(data)

    def verify(self) -> None:
        """A lost write would otherwise read as zeros, which are valid labels."""
        with self._draft.open("rb") as file:
            for offset, size, checksum in self._written:
                file.seek(offset)
                if zlib.crc32(file.read(size)) != checksum:
                    raise OSError(f"the bytes from {offset} on did not read back as they were written")


@contextlib.contextmanager
def parallel_hdf5(
    draft: Path,
    team: Team,
    describe: Callable[[h5py.File], None],
    reserved: Mapping[str, tuple[tuple[int, ...], Any]],
) -> Iterator[RowWriter]:
    """Collective. Rank 0 lets `describe` fill the draft and reserves datasets by (shape, type).

    The body, which must not communicate, then writes each rank's rows of them.
    """

    def lay_out() -> dict[str, int]:
        at_once = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        at_once.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        with Sink(draft) as sink, h5py.File(sink, "w") as file:
            describe(file)
            return {
                name: file.create_dataset(name, shape, dtype, dcpl=at_once, fill_time="never").id.get_offset()
                for name, (shape, dtype) in reserved.items()
            }

    writer = RowWriter(draft, team.on_root(lay_out))
    with team.together():
        yield writer
        _flush(draft)
    with team.together():
        writer.verify()
