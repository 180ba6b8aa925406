"""Finding the team that a call should use, and starting MPI only when there is one."""

import sys
from typing import Any

from hpcclust.errors import InputError
from hpcclust.parallel.launcher import launch
from hpcclust.parallel.team import Team


def team_for(comm: Any = None) -> Team:
    """The team of an mpi4py communicator; by default all ranks that the launcher started."""
    if isinstance(comm, Team):
        return comm
    if comm is None and launch().size == 1 and "mpi4py.MPI" not in sys.modules:
        return Team()
    _load_library()
    from hpcclust.parallel.mpi import team_of

    return team_of(comm)


def library_name() -> str:
    """The MPI library that mpi4py loads. Does not initialise it."""
    return " ".join(_load_library().Get_library_version().splitlines()[0].split(",")[0].split()).strip("\0")


def _load_library() -> Any:
    import mpi4py

    if "mpi4py.MPI" not in sys.modules and launch().size == 1:
        mpi4py.rc.initialize = False
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "no MPI library was found: load your site's MPI module, or install hpcclust's 'mpich' extra"
        ) from error
    return MPI
