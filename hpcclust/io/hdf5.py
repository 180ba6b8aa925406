"""Reading rows from HDF5, with the ordinary serial h5py on every rank."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import h5py

from hpcclust.arrays import Array
from hpcclust.data.source import working_dtype
from hpcclust.errors import InputError

READ_BYTES = 1 << 25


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


class Hdf5Source:
    def __init__(self, path: Path, name: str | None) -> None:
        self._path = path
        with open_hdf5(path) as file:
            dataset = _choose(file, path, name)
            _require_virtual_sources(dataset, path)
            self._name = dataset.name
            self.n_rows, self.n_columns = dataset.shape
            self.dtype = working_dtype(dataset.dtype)
            self.chunk_rows = dataset.chunks[0] if dataset.chunks else 1
        self.description = {"files": [str(path.absolute())], "dataset": self._name}

    def read(self, start: int, out: Array) -> None:
        stop = start + len(out)
        step = max(1, READ_BYTES // (self.n_columns * out.itemsize * self.chunk_rows)) * self.chunk_rows
        with open_hdf5(self._path) as file:
            dataset = file[self._name]
            for aligned in range(start - start % step, stop, step):
                first, last = max(aligned, start), min(aligned + step, stop)
                if dataset.dtype == out.dtype and first < last:
                    dataset.read_direct(out[first - start : last - start], slice(first, last))
                else:
                    out[first - start : last - start] = dataset[first:last]


def _is_table(node: object) -> bool:
    return isinstance(node, h5py.Dataset) and node.ndim == 2 and node.dtype.kind in "fiub"


def _choose(file: h5py.File, path: Path, name: str | None) -> h5py.Dataset:
    if name and _is_table(file.get(name)):
        return file[name]
    tables: list[h5py.Dataset] = []
    file.visititems(lambda _, node: tables.append(node) if _is_table(node) else None)
    if not name and len(tables) == 1:
        return tables[0]
    listed = ", ".join(f"{table.name} ({table.shape[0]} x {table.shape[1]})" for table in tables[:50])
    choices = f"the choices are {listed}" if tables else "it has no 2-D numeric dataset"
    if name:
        problem = "is not a 2-D numeric dataset" if file.get(name) is not None else "does not exist"
        raise InputError(f"{name!r} {problem} in {path}; {choices}")
    raise InputError(
        f"name the dataset to use in {path} (--dataset); {choices}" if tables else f"{path}: {choices}"
    )


def _require_virtual_sources(dataset: h5py.Dataset, path: Path) -> None:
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
                _require_virtual_sources(file[source.dset_name], found)
