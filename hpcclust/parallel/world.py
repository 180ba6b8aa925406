"""Finding the team that a call should use, and starting MPI only when there is one."""

import os
import sys
from typing import Any

from hpcclust.errors import InputError
from hpcclust.parallel import failure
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


def launcher_mismatch(symptom: str) -> InputError:
    """The tasks cannot reach each other, so only the first will show this."""
    failure.report_from_first_task_only()
    return InputError(
        f"the launcher started {launch().size} tasks ({launch().variable}), but {library_name()} {symptom}. "
        "Use the mpirun that belongs to this library; with srun, pass --mpi=pmi2 for MPICH "
        "or --mpi=pmix for Open MPI"
    )


def _load_library() -> Any:
    import mpi4py

    is_new, is_launched = "mpi4py.MPI" not in sys.modules, launch().size > 1
    speaks_pmix_only = "PMIX_RANK" in os.environ and "PMI_RANK" not in os.environ
    if is_new and (speaks_pmix_only or not is_launched):
        mpi4py.rc.initialize, mpi4py.rc.finalize = False, is_launched or None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        if is_launched:
            failure.report_from_first_task_only()
        cause = "; ".join(str(error).splitlines()[:2])
        raise InputError(
            "no MPI library was found: load your site's MPI module, or install hpcclust's 'mpich' extra "
            f"(mpi4py says: {cause})"
        ) from error
    if is_new and is_launched and speaks_pmix_only:
        build = MPI.Get_library_version()  # MPICH lists its configure options here
        if build.startswith("MPICH") and "pmix" not in build.lower():  # it would abort while starting
            raise launcher_mismatch("cannot join them")
        MPI.Init_thread()
    return MPI
