#!/bin/bash
# A weak scaling study: rows, or a search's islands, grow with 1, 2, 4, ... ranks, up to the job's tasks.
#
#   sbatch --nodes=4 --ntasks-per-node=32 --exclusive slurm/weak-scaling.sbatch -k 100 --rows 5M
#
# Submit it from a shell in which `hpcclust` runs. The arguments are those of `hpcclust scale weak`.
#SBATCH --job-name=hpcclust-weak
#SBATCH --output=%x-%j.out
#SBATCH --time=01:00:00

exec hpcclust scale weak --threads "${SLURM_CPUS_PER_TASK:-1}" -o "weak-$SLURM_JOB_ID" "$@"
