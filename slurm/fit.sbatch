#!/bin/bash
# A fit that saves its state before the time limit, requeues itself and resumes.
#
#   sbatch --ntasks=64 slurm/fit.sbatch big.h5 -k 100 -o result.h5                     # pure MPI
#   sbatch --ntasks=4 --cpus-per-task=16 slurm/fit.sbatch big.h5 -k 100 -o result.h5   # ranks x threads
#
# Submit it from a shell in which `hpcclust` runs. The arguments are those of `hpcclust fit`.
#SBATCH --job-name=hpcclust-fit
#SBATCH --output=%x-%j.out
#SBATCH --open-mode=append
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --signal=USR1@180

if [[ -z $SLURM_MPI_TYPE ]]; then
    hpcclust doctor | grep -q "Open MPI" && SLURM_MPI_TYPE=pmix || SLURM_MPI_TYPE=pmi2
fi

# A requeued job keeps its number. A --checkpoint among the arguments comes later, and so wins.
srun --mpi="$SLURM_MPI_TYPE" --kill-on-bad-exit --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
    hpcclust fit --checkpoint "hpcclust-$SLURM_JOB_ID.ckpt" "$@"
status=$?

# The cap ends a job whose time limit is too short for a single step.
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < ${HPCCLUST_MAX_REQUEUES:-50})); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
