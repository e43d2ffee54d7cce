#!/bin/sh
# One line for each launcher. Each starts two ranks on this machine, and leaves machine.json in the current folder.
# For more hosts, add the launcher's usual options: detect needs none of its own.
set -eu
case "${1:-}" in
  paddle) python -m paddle.distributed.launch --nproc_per_node 2 python -m topology.detect --out machine.json ;;
  torchrun) torchrun --nproc-per-node 2 --master-addr 127.0.0.1 -m topology.detect --out machine.json ;;
  mpirun) mpirun -n 2 python -m topology.detect --out machine.json ;;
  mpich) mpirun.mpich -n 2 python -m topology.detect --out machine.json ;;
  deepspeed) deepspeed --include localhost:0,1 --module topology.detect --out machine.json ;;
  srun) srun -n 2 python -m topology.detect --out machine.json ;;
  measure)
    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 -m topology.detect --measure --budget 20 --out machine.json
    ;;
  plain)
    RANK=1 WORLD_SIZE=2 python -m topology.detect --out machine.json &
    RANK=0 WORLD_SIZE=2 python -m topology.detect --out machine.json
    wait $!
    ;;
  *) echo "usage: $0 paddle|torchrun|mpirun|mpich|deepspeed|srun|plain|measure" >&2; exit 2 ;;
esac
