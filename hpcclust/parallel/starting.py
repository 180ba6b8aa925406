"""The command that starts ranks, for a process that is not one itself."""

import math
import os
import shlex
import shutil
import sys

from hpcclust.errors import InputError
from hpcclust.parallel.world import library_name

# Open MPI refuses more ranks than cores unless told otherwise; versions 4 and 5 are told differently.
OVERSUBSCRIBE = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def launch_command(ranks: int, threads: int, launcher: str | None = None) -> list[str]:
    """`launcher` is a command with options; by default srun in a Slurm job, and mpiexec elsewhere."""
    name, *options = shlex.split(launcher or "") or ["srun" if "SLURM_JOB_ID" in os.environ else "mpiexec"]
    # The mpich wheel puts its launcher beside Python, which need not be on PATH.
    path = shutil.which(name, path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]))
    if path is None:
        raise InputError(f"{name} was not found: load your site's MPI module, or install the 'mpich' extra")
    defaults = _srun_options(ranks, threads) if os.path.basename(name) == "srun" else []
    return [path, *defaults, *options, "-n", str(ranks)]


def _srun_options(ranks: int, threads: int) -> list[str]:
    interface = os.environ.get("SLURM_MPI_TYPE") or ("pmix" if "Open MPI" in library_name() else "pmi2")
    options = [f"--mpi={interface}", "--kill-on-bad-exit", f"--cpus-per-task={threads}"]
    if nodes := int(os.environ.get("SLURM_JOB_NUM_NODES", 0)):
        # Fill one node before the next, where srun would spread the ranks over all.
        per_node = max(1, int(os.environ.get("SLURM_CPUS_ON_NODE", 1)) // threads)
        options.append(f"--nodes={min(nodes, math.ceil(ranks / per_node))}")
    return options
