"""The whole `detect` process against a process that runs Paddle's own detector, on one fake of 8 A100s."""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.fakes import DETECT, ROOT, Fakes
from tests.support.machines import A100

RUNS = 41
PADDLE = "from paddle.distributed.launch.utils.topology import SingleNodeTopology as T; T().detect()"
# Paddle's detector crashes on a processor whose name has no clock, so it gets one that has.
LSCPU = "#!/bin/sh\nprintf 'Socket(s): 2\\nCore(s) per socket: 24\\nModel name: Xeon @ 2.50GHz\\nFlags: sse avx2\\n'\n"


class Run(NamedTuple):
    """One run of a detector: its time, and how often it called nvidia-smi."""

    seconds: float
    smi_calls: int


def paddles_questions(machine):
    """What the fake nvidia-smi answers to each call of Paddle's detector, by its arguments."""
    answers = {"nvlink -s -i 0": "\t Link 0: 25 GB/s\n", "topo -m": machine.smi()["topo -m"].split("\n\n")[0] + "\n"}
    for gpu in range(machine.gpus):
        fields = {"name": machine.name, "memory.free": "81000 MiB", "pcie.link.gen.max": 4, "pcie.link.width.max": 16}
        for field, value in fields.items():
            answers[f"--id={gpu} --query-gpu={field} --format=csv,noheader"] = f"{value}\n"
    return answers


def timed(command, environment):
    """Run a command once."""
    log = Path(environment["SMI_LOG"])
    log.write_text("")
    start = time.perf_counter()
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return Run(time.perf_counter() - start, len(log.read_text().splitlines()))


def main():
    """Run both detectors in turns, and print their median times."""
    compileall.compile_dir(ROOT / "topology", quiet=1)  # as installing does, and as Paddle's files are
    with tempfile.TemporaryDirectory() as folder:
        environment = Fakes(folder).environment(A100, smi=paddles_questions(A100), PADDLE_LOCAL_SIZE=8)
        lscpu = Path(environment["SMI_LOG"]).with_name("lscpu")
        lscpu.write_text(LSCPU)
        lscpu.chmod(0o755)
        commands = {"gputopo": [*DETECT, "--out", f"{folder}/machine.json"], "Paddle": [sys.executable, "-c", PADDLE]}
        for command in commands.values():
            timed(command, environment)  # to warm the caches
        runs = {name: [] for name in commands}
        for _ in range(RUNS):
            for name, command in commands.items():
                runs[name].append(timed(command, environment))

    medians = {}
    for name, own_runs in runs.items():
        medians[name] = statistics.median(run.seconds for run in own_runs)
        print(f"{name}: {medians[name]:.3f} s, {own_runs[0].smi_calls} nvidia-smi calls")
    print(f"gputopo is {medians['Paddle'] / medians['gputopo']:.2f} times faster (median of {RUNS} runs, in turns)")


if __name__ == "__main__":
    main()
