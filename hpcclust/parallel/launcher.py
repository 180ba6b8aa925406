"""What mpirun or srun says about this process, read without starting MPI."""

import os
import re
import time
from typing import NamedTuple


class Launch(NamedTuple):
    size: int
    rank: int
    variable: str  # where the size came from


# Slurm comes last: under MPICH's mpiexec its step counts nodes, not ranks. SLURM_NTASKS is no use,
# because a plain command in a batch script has it too.
_SIZE_AND_RANK = (
    ("PMI_SIZE", "PMI_RANK"),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


def launch() -> Launch:
    for size, rank in _SIZE_AND_RANK:
        if size in os.environ:
            return Launch(int(os.environ[size]), int(os.environ.get(rank, 0)), size)
    return Launch(1, 0, "")


def tasks_on_node() -> int:
    for name in ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"):
        if name in os.environ:
            return int(os.environ[name])
    # Slurm writes the counts of its nodes like "4(x2),3".
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", "1"))
    counts = [int(count) for count, repeats in runs for _ in range(int(repeats or 1))]
    return counts[min(int(os.environ.get("SLURM_NODEID", 0)), len(counts) - 1)]


def launch_identity() -> tuple[str, float]:
    """A name that the tasks of this launch share on all nodes, and the time from which no other has it."""
    if "SLURM_STEP_ID" in os.environ:
        parts = ("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID")
        return ".".join(os.environ.get(name, "0") for name in parts), 0
    if job_key := os.environ.get("OMPI_MCA_orte_precondition_transports"):
        return job_key, 0
    import psutil  # late, because --help imports this module

    starter, name = psutil.Process(os.getppid()), os.environ.get("PMIX_NAMESPACE", "")
    for parent in psutil.Process().parents():
        # On each node MPICH has a proxy, which is told where mpiexec listens.
        if "--control-port" in (words := parent.as_dict(["cmdline"])["cmdline"] or []):
            starter, name = parent, words[words.index("--control-port") + 1]
            break
    # The time of booting is known only to the second, so go by the process's age.
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - (starter.create_time() - psutil.boot_time())
    return name, time.time() - age
