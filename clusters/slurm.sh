#!/bin/bash
# Starts Ray on the allocation and runs one benchmark. From a checkout that every node sees, after `make install`:
#   sbatch clusters/slurm.sh BENCHMARK --out STORE
#SBATCH --job-name=idiomgrid
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=24:00:00
set -euo pipefail

# Slurm hands this environment to every node, with the AWS_*, MLFLOW_* and HF_TOKEN of the shell that ran sbatch.
export PATH="$PWD/.venv/bin:$PATH"
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
RAY_AUTH_TOKEN="${RAY_AUTH_TOKEN:-$(python -c 'import secrets; print(secrets.token_hex(32))')}"
export RAY_AUTH_TOKEN

# This script runs on the first node, which becomes the head.
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head="${nodes[0]}:6379"
jobs_api=http://127.0.0.1:8265

steps=()
trap 'kill "${steps[@]}" 2>/dev/null || true; wait' EXIT

start_ray() {
    srun --nodes=1 --ntasks=1 --nodelist="$1" --cpu-bind=none ray start --block "${@:2}" &
    steps+=($!)
}

wait_for() {
    local deadline=$((SECONDS + 600))
    until "${@:2}" >/dev/null 2>&1; do
        if ((SECONDS > deadline)) || ! kill -0 "${steps[0]}" 2>/dev/null; then
            echo "Gave up waiting for $1." >&2
            exit 1
        fi
        sleep 5
    done
}

all_nodes_joined() {
    python -c 'import ray, sys; ray.init(sys.argv[1]); sys.exit(len(ray.nodes()) < int(sys.argv[2]))' "$head" "${#nodes[@]}"
}

start_ray "${nodes[0]}" --head --port=6379
wait_for "Ray's head" ray job list --address "$jobs_api"
for node in "${nodes[@]:1}"; do
    start_ray "$node" --address="$head"
done
wait_for "all ${#nodes[@]} nodes" all_nodes_joined

ray job submit --address "$jobs_api" --working-dir . -- jobs/grid.py "$@"
