"""The CPU time of `detect` on two hosts of eight ranks under torchrun, against that of an empty job."""

import compileall
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import topology
from tests.support.fakes import DETECT, ROOT, Fakes
from tests.support.jobs import free_port
from tests.support.machines import H100

RUNS = 5
RANKS_A_HOST = 8


def cpu_s(command, hosts):
    """The user and system time of both hosts' launchers, with all that they start."""
    launch = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--nnodes=2"]
    launch += [f"--nproc-per-node={RANKS_A_HOST}", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    launchers = [
        subprocess.Popen([*launch, f"--node-rank={node}", *command], env=env, cwd=folder, stderr=subprocess.DEVNULL)
        for node, (folder, env) in enumerate(hosts.items())
    ]
    assert [launcher.wait() for launcher in launchers] == [0, 0]
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    """Run both jobs in turns, and print their median times."""
    compileall.compile_dir(ROOT / "topology", quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as top:
        fakes = Fakes(top)
        hosts = {Path(top, name): fakes.environment(H100.but(serial=name), GPUTOPO_HOSTNAME=name) for name in "ab"}
        for folder in hosts:
            folder.mkdir()
        commands = {"an empty job": [sys.executable, "-c", "pass"], "detect": [*DETECT, "--out", "machine.json"]}
        runs = {name: [] for name in commands}
        for _ in range(RUNS):
            for name, command in commands.items():
                runs[name].append(cpu_s(command, hosts))
        assert [len(topology.load(folder / "machine.json").ranks) for folder in hosts] == [2 * RANKS_A_HOST] * 2

    empty, detect = (statistics.median(own) for own in runs.values())
    print(f"an empty job: {empty:.1f} s of CPU; detect: {detect:.1f} s, {detect / empty:.1f} times as much")


if __name__ == "__main__":
    main()
