"""Two hosts of two ranks under each real launcher. `hosts` has each host's folder and environment."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.jobs import free_port

# Without a hostfile, DeepSpeed asks torch for the number of GPUs, and torch's CPU build sees no made-up ones.
TWO_CPU_SLOTS = {"DS_ACCELERATOR": "cpu", "LOCAL_SIZE": "2"}


def paddle(jobs, hosts, command):
    launch = [sys.executable, "-m", "paddle.distributed.launch", "--master", f"127.0.0.1:{free_port()}"]
    launch += ["--nnodes", 2, "--nproc_per_node", 2, "--max_restart", 0]
    return [jobs.start([*launch, "--rank", n, *command], env, folder) for n, (folder, env) in enumerate(hosts.items())]


def torchrun(jobs, hosts, command):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes", 2, "--nproc-per-node", 2, "--no-python"]
    launch += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    return [jobs.start([*launch, "--node-rank", n, *command], env, cwd) for n, (cwd, env) in enumerate(hosts.items())]


def mpirun(jobs, hosts, command):
    """One daemon serves both hosts, and would number their local ranks 0 to 3."""
    launch = ["mpirun", "--oversubscribe", *["--allow-run-as-root"] * (os.geteuid() == 0)]
    launch += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    for folder, env in hosts.items():
        launch += [
            "-n",
            2,
            "-wdir",
            folder,
            "env",
            *(f"{name}={env[name]}" for name in ("FAKE_NVML", "GPUTOPO_HOSTNAME")),
        ]
        launch += ["sh", "-c", 'OMPI_COMM_WORLD_LOCAL_RANK=$((OMPI_COMM_WORLD_RANK % 2)) exec "$@"', "-", *command, ":"]
    return [jobs.start(launch[:-1], env)]


def mpich(jobs, hosts, command, *options):
    """Hydra forks a proxy for each of two loopback addresses, and so numbers each host's local ranks itself."""
    launch = ["mpirun.mpich", *options, "-launcher", "fork", "-localhost", "127.0.0.1"]
    launch += ["-hosts", "127.0.0.2:2,127.0.0.3:2"]
    for folder, env in hosts.items():
        launch += [
            "-n",
            2,
            "-wdir",
            folder,
            "env",
            *(f"{name}={env[name]}" for name in ("FAKE_NVML", "GPUTOPO_HOSTNAME")),
        ]
        launch += [*command, "--gather-dir", folder.parent, ":"]
    return [jobs.start(launch[:-1], env)]


def deepspeed(jobs, hosts, arguments):
    """Started on each host, without ssh. The `arguments` are DeepSpeed's, from the program on."""
    hostfile = next(iter(hosts)).parent / "hostfile"
    hostfile.write_text("127.0.0.2 slots=2\n127.0.0.3 slots=2\n")
    launch = [Path(sys.executable).with_name("deepspeed"), "--hostfile", hostfile, "--no_ssh"]
    launch += ["--master_addr", "127.0.0.1", "--master_port", free_port()]
    return [
        jobs.start([*launch, "--node_rank", n, *arguments], env | {"DS_ACCELERATOR": "cpu"}, folder)
        for n, (folder, env) in enumerate(hosts.items())
    ]


def plain(jobs, hosts, command, **variables):
    ranks = [host for host in hosts.items() for _ in range(2)]
    job = {"WORLD_SIZE": "4", **variables}
    return [jobs.start(command, env | job | {"RANK": str(n)}, folder) for n, (folder, env) in enumerate(ranks)]


def plain_in_a_directory(jobs, hosts, command):
    return plain(jobs, hosts, [*command, "--gather-dir", next(iter(hosts)).parent])


def plain_with_a_master(jobs, hosts, command):
    return plain(jobs, hosts, command, MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))


LAUNCHERS = [
    paddle,
    plain_in_a_directory,
    *(pytest.param(launcher, marks=pytest.mark.full) for launcher in (torchrun, mpirun, plain_with_a_master)),
]


def said(ended, hosts):
    """Paddle's launcher keeps its ranks' output in files."""
    logs = [log.read_text() for folder in hosts for log in folder.glob("log/workerlog.*")]
    return "".join((*logs, *(end.output for end in ended)))
