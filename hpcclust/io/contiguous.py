"""Rows that lie one after the other in a file, read without a library in between."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.direct import read_bytes
from hpcclust.errors import InputError


class Contiguous(NamedTuple):
    """Stands in for an h5py dataset. Unlike one it takes no lock, so threads read side by side."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def read_direct(self, out: Array, rows: slice) -> None:
        position = self.offset + rows.start * out[:1].nbytes
        try:
            if not read_bytes(self.path, position, out.reshape(-1).view(np.uint8)):
                raise InputError(f"cannot read {self.path}: it is damaged or truncated")
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None

    def __getitem__(self, rows: slice) -> Array:  # type: ignore[override]
        out = np.empty((rows.stop - rows.start, *self.shape[1:]), self.dtype)
        self.read_direct(out, rows)
        return out
