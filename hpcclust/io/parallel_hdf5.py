"""HDF5 files in which each rank writes its own rows, with the ordinary serial h5py."""

import contextlib
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.spill import pieces
from hpcclust.io.hdf5 import Sink
from hpcclust.io.output import flush
from hpcclust.parallel.team import Team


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
        flush(draft)
    with team.together():
        writer.verify()
