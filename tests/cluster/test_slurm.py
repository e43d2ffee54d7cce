"""Real srun, on a Slurm of two nodes that lives in namespaces of its own. It needs root."""

import shlex
import subprocess
import sys

import pytest

import topology
from tests.support.fakes import DETECT
from tests.support.machines import H100
from tests.support.slurm_cluster import running_slurm

pytestmark = pytest.mark.full
COMMAND = shlex.join([*DETECT, "--out", "machine.json", "--timeout", "60"])
# Each node's ranks get that node's NVML and, in the "own" form, only the GPU at their local rank.
AS_NODE = 'FAKE_NVML=$PWD/$SLURMD_NODENAME{} exec "$@"'


@pytest.fixture(scope="module")
def slurm():
    with running_slurm() as cluster:
        yield cluster


@pytest.fixture
def cluster(slurm, fakes, tmp_path):
    prefix, configuration = slurm
    for node in ("nodeA", "nodeB"):
        machine = H100.but(serial=node)
        (tmp_path / node).write_bytes(machine.nvml())
        for gpu in range(2):
            alone = {"count": 1, "uuid 0": machine.uuid(gpu), "pci 0": f"{machine.pci(gpu)} 233010de"}
            (tmp_path / f"{node}.{gpu}").write_bytes(machine.but(answers=alone).nvml())
    env = fakes.environment(H100, SLURM_CONF=configuration)

    def run(script):
        command = [*prefix, "sh", "-c", script]
        result = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=150, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


def srun(options, command=COMMAND, view=""):
    return f"srun {options} sh -c {shlex.quote(AS_NODE.format(view))} - {command}"


def placement(folder):
    t = topology.load(folder / "machine.json")
    assert t.problems == ()
    return " ".join(f"{rank.host[-1]}{rank.gpu[3:]}" for rank in t.ranks)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-N2 -n4 --ntasks-per-node=2 --mpi=none", "A0 A1 B0 B1"),
        ("-N2 -n4 --ntasks-per-node=2 --mpi=pmi2", "A0 A1 B0 B1"),
        ("-N2 -n4 --ntasks-per-node=2 -m cyclic", "A0 B0 A1 B1"),
        ("-N2 -n4 -m plane=3", "A0 A1 A2 B0"),
        ("-N2 -n2", " ".join(f"{host}{gpu}" for host in "AB" for gpu in range(8))),
    ],
)
def test_placements(cluster, tmp_path, options, expected):
    cluster(srun(options))
    assert placement(tmp_path) == expected


def test_ranks_that_each_see_one_gpu(cluster, tmp_path):
    cluster(srun("-N2 -n4 --ntasks-per-node=2", view=".$SLURM_LOCALID"))
    assert placement(tmp_path) == "A0 A1 B0 B1"
    assert topology.path(topology.load(tmp_path / "machine.json"), 0, 1).kind == "NV18"


def test_torchrun_inside_srun(cluster, tmp_path):
    torchrun = f"{sys.executable} -m torch.distributed.run --nnodes 2 --nproc-per-node 2 --master-addr 127.0.0.1"
    cluster(srun("-N2 -n2", "sh -c " + shlex.quote(f"{torchrun} --node-rank $SLURM_NODEID --no-python {COMMAND}")))
    assert placement(tmp_path) == "A0 A1 B0 B1"


def test_a_requeued_job_does_not_use_its_first_attempt(cluster, tmp_path):
    """In the first attempt rank 3 stalls, and the ranks are placed in another way."""
    stall = "sh -c " + shlex.quote(f'[ "$SLURM_PROCID" = 3 ] || exec {COMMAND} --timeout 4')
    first, again = srun("-n4 -m cyclic", stall), srun("-n4 -m block")
    script = f'if [ -z "$SLURM_RESTART_COUNT" ]; then {first}; scontrol requeue $SLURM_JOB_ID; sleep 60; fi; {again}'
    (tmp_path / "job.sh").write_text(f"#!/bin/sh\n{script}\ntouch finished\n")
    job = cluster("sbatch --parsable --requeue -N2 --ntasks-per-node=2 --open-mode=append -o log job.sh").strip()
    # Slurm delays a requeued job, so that its nodes can forget the first attempt. One that starts too soon is held.
    hurry = f"sleep 3; scontrol release {job}; scontrol update JobId={job} StartTime=now"
    is_pending = f'[ -n "$(squeue -h -j {job} -t pending)" ]'
    cluster(f"until [ -e finished ]; do if {is_pending}; then {hurry}; fi; sleep 1; done")
    assert "missing ranks 3" in (tmp_path / "log").read_text()
    assert placement(tmp_path) == "A0 A1 B0 B1"
    assert not (tmp_path / "machine.json.partial").exists()


def test_slurm_accepts_our_tree_and_we_read_its_report(cluster, write):
    fabric = topology.read_fabric(write(cluster("scontrol show topology")))
    assert (fabric.hosts, len(fabric.switches)) == (("nodeA", "nodeB"), 3)
    assert not fabric.leaves("nodeA") & fabric.leaves("nodeB")
