"""Files that get their name only when they are whole."""

import contextlib
import os
import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import h5py
import psutil

from hpcclust.errors import InputError, OutputError
from hpcclust.io.formats import stamp_of
from hpcclust.parallel.team import Team

PathLike = str | os.PathLike[str]
ABANDONED_SECONDS = 24 * 3600
HDF5 = (".h5", ".hdf5")
ENDINGS = {*HDF5, *".csv .tsv .txt .gz .xlsx .xls .ods .parquet .npy .npz .json .html .htm .pdf .png".split()}


def check_ending(path: PathLike, endings: tuple[str, ...], what: str) -> None:
    """Refuse a name that promises another format. It may well be that of an input, by a slip."""
    name = Path(path).name.lower()
    if Path(name).suffix in ENDINGS and not name.endswith(endings):
        raise InputError(f"cannot write {path}: the name of {what} should end in {' or '.join(endings)}")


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
            team.on_root(lambda: publish(flush(draft), target))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OutputError(f"cannot write {path}: {cause}") from error
    finally:
        if team.rank == 0:
            draft.unlink(missing_ok=True)


def flush(path: Path) -> Path:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
    return path
