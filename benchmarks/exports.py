"""The exports at scale: the memory of each on 10,000 hosts, and the time of Paddle's against `json.dumps`."""

import json
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import topology
from benchmarks.timing import best_in_turns, seconds
from topology import export

HOSTS = 10_000
PADDLE_HOSTS = 128
OF_ALL_PAIRS = ("paddle", "paddle-config")
OF_ONE_HOST = ("nccl-xml", "paddle-machine")
# Each export is the command, in a process of its own, so that its peak memory includes the loaded document.
CHILD = """
import sys, time
from topology.cli import main
assert main(sys.argv[1:]) == 0
print(time.process_time(), int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024)
"""


def memory_of_each():
    with tempfile.TemporaryDirectory() as folder:
        rails = topology.synthesize("H100-SXM", hosts=HOSTS, fabric="rail")
        topology.save(rails, f"{folder}/rails.json")
        topology.save(topology.synthesize("GB200", hosts=HOSTS, nvlink_domain_hosts=16), f"{folder}/racks.json")
        # Galvatron takes only a power of two.
        topology.save(topology.synthesize("H100-SXM", hosts=1 << HOSTS.bit_length()), f"{folder}/doubled.json")
        for name in export.FORMATS:
            if name in OF_ALL_PAIRS:
                continue
            document = {"slurm-block": "racks", "galvatron": "doubled"}.get(name, "rails")
            command = ["export", f"{folder}/{document}.json", "--to", name, "--out", f"{folder}/{name}"]
            command += ["--host", rails.hosts[0].name] if name in OF_ONE_HOST else []
            ended = subprocess.run([sys.executable, "-c", CHILD, *command], capture_output=True, text=True)
            assert ended.returncode == 0, ended.stderr
            cpu_s, mib = map(float, ended.stdout.split()[-2:])
            print(f"{name}: {cpu_s:.1f} s, {mib:.0f} MiB", flush=True)


def paddle_against_json():
    for fabric in ("leaf-spine", "rail"):
        make = partial(topology.synthesize, "H100-SXM", hosts=PADDLE_HOSTS, fabric=fabric)
        data = json.loads(export.dumps(make(), "paddle"))
        ours_s, plain_s = best_in_turns(
            lambda make=make: seconds(partial(export.dumps, make(), "paddle")),
            lambda data=data: seconds(partial(json.dumps, data)),
            rounds=3,
        )
        print(f"paddle, {fabric}: {ours_s:.2f} s; json.dumps: {plain_s:.2f} s; {ours_s / plain_s:.1f} times as long")


if __name__ == "__main__":
    warnings.simplefilter("ignore", topology.TopologyWarning)
    paddle_against_json()
    memory_of_each()
