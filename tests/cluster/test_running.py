"""One call inside a program that already has a process group."""

import os
import sys

import pytest

import topology
from tests.support.jobs import free_port
from tests.support.machines import H100

SAVE = "\nimport topology; topology.save(topology.gather(), f'rank{rank}.json')"
PROGRAMS = {
    "paddle": "import paddle.distributed as d; d.init_parallel_env(); rank = d.get_rank()",
    "torch": "import torch.distributed as d; d.init_process_group('gloo'); rank = d.get_rank()",
    "mpi": "from mpi4py import MPI; rank = MPI.COMM_WORLD.rank",
}


def launcher(library):
    if library == "mpi":
        return ["mpirun", "--oversubscribe", *["--allow-run-as-root"] * (os.geteuid() == 0), "-n", 2, sys.executable]
    if library == "torch":
        address = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
        return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, *address]
    return [sys.executable, "-m", "paddle.distributed.launch", "--nproc_per_node", 2]


@pytest.mark.parametrize(
    "library", ["paddle", *(pytest.param(name, marks=pytest.mark.full) for name in ("torch", "mpi"))]
)
def test_every_rank_gets_the_merged_topology(jobs, fakes, tmp_path, library):
    (tmp_path / "train.py").write_text(PROGRAMS[library] + SAVE)
    env = fakes.environment(H100, POD_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo", PADDLE_DISTRI_BACKEND="gloo")
    (ended,) = jobs.wait(jobs.start([*launcher(library), "train.py"], env, tmp_path))
    assert ended.status == 0, ended.output
    first, second = (topology.load(tmp_path / f"rank{rank}.json") for rank in (0, 1))
    assert first == second
    assert [(rank.launcher_rank, rank.gpu) for rank in first.ranks] == [(0, "gpu0"), (1, "gpu1")]


def test_without_a_group_it_says_so():
    with pytest.raises(topology.TopologyError, match="needs a running group"):
        topology.gather("world")
