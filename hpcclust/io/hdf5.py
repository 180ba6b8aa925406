"""Opening HDF5 files, with the ordinary serial h5py on every rank."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py

from hpcclust.errors import InputError


@contextlib.contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open for reading. Whatever HDF5 cannot read, now or in the body, becomes an InputError."""
    try:
        with open(path, "rb") as raw:
            if not raw.read(1):
                raise InputError(f"{path} is empty")
        if not h5py.is_hdf5(path):
            raise InputError(f"{path} is not an HDF5 file")
        with _open_with_lock_if_possible(path) as file:
            yield file
    except BlockingIOError:
        raise InputError(f"{path} is open for writing in another program") from None
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else f"it is damaged or truncated: {error}"
        raise InputError(f"cannot read {path}: {cause}") from None


def _open_with_lock_if_possible(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if "unable to lock" not in str(error).lower() or isinstance(error, BlockingIOError):
            raise
    return h5py.File(path, "r", locking=False)  # some parallel file systems have no locks


class Sink(io.FileIO):
    """What h5py writes a new file through. It keeps errors for `check` and for its own closing, because
    HDF5 may crash after a write has failed.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self._error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        with self._keeping_error():
            while rest and not self._error:
                rest = rest[super().write(rest) :]
        return len(data)

    def readinto(self, buffer: Any) -> int:
        """HDF5 expects zeros past the end, and h5py would leave whatever was in the buffer."""
        view = memoryview(buffer).cast("B")
        count = super().readinto(view) or 0
        view[count:] = bytes(len(view) - count)
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        with self._keeping_error():
            return super().truncate(size)
        return 0

    @contextlib.contextmanager
    def _keeping_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._error = self._error or error

    def check(self) -> None:
        if self._error:
            raise self._error

    def __exit__(self, *_: object) -> None:
        self.close()
        self.check()


def require_virtual_sources(dataset: h5py.Dataset, path: Path) -> None:
    """HDF5 itself reads the rows of a lost source as fill values, without a word."""
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        name = Path(dataset.file.filename if source.file_name == "." else source.file_name)
        folder = Path(dataset.file.filename).parent
        places = [name, folder / name.name] if name.is_absolute() else [folder / name, name]
        found = next((place for place in places if place.exists()), None)
        if found is None:
            raise InputError(f"{path} is a virtual dataset whose source file {name} is missing")
        with open_hdf5(found) as file:
            if source.dset_name not in file:
                raise InputError(
                    f"{path} is a virtual dataset whose source {source.dset_name} is missing in {name}"
                )
            if found.resolve() != Path(dataset.file.filename).resolve():
                require_virtual_sources(file[source.dset_name], found)
