#!/bin/bash
# A SLURM job for `fit` or `predict` that outlasts its time limit. See docs/slurm.md.
#
#     sbatch configs/slurm.sh fit --data.dataset molecules.csv
#
#SBATCH --job-name=lightning-gnn
#SBATCH --time=04:00:00
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --requeue
#SBATCH --signal=USR1@120
#SBATCH --open-mode=append

export OMP_NUM_THREADS="${SLURM_CPUS_PER_TASK:-1}"
exec srun --cpus-per-task="$OMP_NUM_THREADS" lightning-gnn "$@"
