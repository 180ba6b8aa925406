#!/bin/bash
# A strong scaling study: the same problem on 1, 2, 4, ... ranks, up to the job's tasks.
#
#   sbatch --nodes=4 --ntasks-per-node=32 --exclusive slurm/strong-scaling.sbatch big.h5 -k 100
#
# Submit it from a shell in which `hpcclust` runs. The arguments are those of `hpcclust scale strong`.
#SBATCH --job-name=hpcclust-strong
#SBATCH --output=%x-%j.out
#SBATCH --time=01:00:00

exec hpcclust scale strong --threads "${SLURM_CPUS_PER_TASK:-1}" -o "strong-$SLURM_JOB_ID" "$@"
