"""Per-row results too large for memory, as arrays mapped from nameless scratch files."""

import contextlib
import math
import mmap
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcclust.arrays import Array
from hpcclust.errors import OutputError

PIECE_BYTES = 1 << 23

_mappings: list[weakref.ref[mmap.mmap]] = []


class Spill:
    """An array that any thread fills through a file, so that a full disk is an error and not a crash."""

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self._shape, self._dtype = shape, np.dtype(dtype)
        self._row_bytes = math.prod(shape[1:]) * self._dtype.itemsize
        self._lock = threading.Lock()
        with _scratch_errors():
            self._file = tempfile.TemporaryFile(prefix="hpcclust")

    def write(self, first_row: int, rows: Array) -> None:
        values = np.ascontiguousarray(rows.astype(self._dtype, casting="same_kind", copy=False))
        with self._lock, _scratch_errors():
            self._file.seek(first_row * self._row_bytes)
            self._file.write(values.data)
            self._file.flush()

    def finish(self) -> Array:
        with self._file:
            mapping = mmap.mmap(self._file.fileno(), self._shape[0] * self._row_bytes)
        _mappings.append(weakref.ref(mapping, _mappings.remove))
        return np.frombuffer(mapping, self._dtype).reshape(self._shape)


@contextlib.contextmanager
def _scratch_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"cannot write a scratch file in {tempfile.gettempdir()}: {error.strerror}; "
            "set TMPDIR to a disk with room"
        ) from error


def release_pages() -> None:
    """Pages of a mapped file count as resident from their first use until they are handed back."""
    for reference in _mappings.copy():
        if (mapping := reference()) is not None:
            mapping.madvise(mmap.MADV_DONTNEED)


def pieces(values: Array, most_rows: int = PIECE_BYTES) -> Iterator[tuple[int, Array]]:
    """(first row, rows) for consecutive parts of a per-row array, without making all of it resident."""
    step = max(1, min(most_rows, PIECE_BYTES // max(1, values[:1].nbytes)))
    for first in range(0, len(values), step):
        yield first, values[first : first + step]
        release_pages()
