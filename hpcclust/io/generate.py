"""Gaussian clusters with their true labels, of any size, for trials and scaling studies."""

from typing import Any

import h5py
import numpy as np

from hpcclust.data.source import check_shape
from hpcclust.errors import InputError
from hpcclust.io.formats import GENERATED, stamp_format
from hpcclust.io.output import HDF5, PathLike, check_ending, draft_of
from hpcclust.io.parallel_hdf5 import parallel_hdf5
from hpcclust.parallel.streams import generator
from hpcclust.parallel.team import split_rows
from hpcclust.parallel.threads import thread_map
from hpcclust.parallel.world import team_for

PIECE_VALUES = 1 << 20  # each piece has its own random stream, so ranks and threads do not change the file


def generate(
    path: PathLike,
    n_rows: int,
    n_columns: int,
    n_clusters: int,
    *,
    spread: float = 4.0,
    dtype: Any = "float32",
    seed: int = 0,
    comm: Any = None,
) -> None:
    """Collective. Write /points, /labels and /truth/centers (flattened, so /points is the only table).

    Rows scatter about their centre with standard deviation 1, and centres about 0 with `spread`.
    """
    team, dtype = team_for(comm), np.dtype(dtype)
    if min(n_rows, n_columns, n_clusters) < 1 or n_clusters > n_rows:
        raise InputError(f"cannot make {n_clusters} clusters of {n_rows} rows and {n_columns} columns")
    if not 0 <= spread < 1e30:
        raise InputError(f"the spread must be from 0 to 1e30, not {spread}")
    check_ending(path, HDF5, "generated data")
    check_shape(n_rows, n_columns)
    centers = generator(seed, "centers").normal(0, spread, (n_clusters, n_columns)).astype(dtype)
    piece_rows = max(1, PIECE_VALUES // n_columns)
    reserved = {"points": ((n_rows, n_columns), dtype), "labels": ((n_rows,), np.int32)}

    def describe(file: h5py.File) -> None:
        stamp_format(file, GENERATED)
        file.attrs.update(seed=seed, spread=spread, n_clusters=n_clusters)
        file["truth/centers"] = centers.ravel()

    with (
        draft_of(path, team, size=n_rows * (n_columns * dtype.itemsize + 4)) as draft,
        parallel_hdf5(draft, team, describe, reserved) as writer,
    ):

        def write(piece: int) -> None:
            first, random = piece * piece_rows, generator(seed, "piece", piece)
            labels = random.integers(n_clusters, size=min(piece_rows, n_rows - first), dtype=np.int32)
            points = random.standard_normal((len(labels), n_columns), dtype)
            points += centers[labels]
            writer.write("points", first, points)
            writer.write("labels", first, labels)

        thread_map(write, split_rows(-(-n_rows // piece_rows), team.size, team.rank))
