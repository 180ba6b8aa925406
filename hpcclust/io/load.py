"""From a path to a Dataset."""

import os
from pathlib import Path
from typing import Any

from hpcclust.data.dataset import Dataset
from hpcclust.io.hdf5 import Hdf5Source
from hpcclust.parallel.world import team_for


def load(path: str | os.PathLike[str], dataset: str | None = None, comm: Any = None) -> Dataset:
    """Collective. Each rank reads its own rows of a 2-D HDF5 dataset.

    `dataset` may be left out if the file has only one. `comm` is an mpi4py communicator; by default the
    ranks are all those that mpirun or srun started.
    """
    team = team_for(comm)
    with team.together():
        source = Hdf5Source(Path(path), dataset)
    team.require_same((source.n_rows, source.n_columns, source.dtype.name), f"the shape and type of {path}")
    return Dataset.from_source(source, team)
