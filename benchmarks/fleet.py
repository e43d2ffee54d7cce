"""Reading pdsh's output for 1,000 and 10,000 hosts that ran the collector, each with its own name, UUIDs and GUIDs."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.fleet import Fleet

SIZES = (1000, 10000)
FANOUT = 32  # the hosts whose lines pdsh interleaves, by default
# Each size is read in a process of its own, so that its peak memory is its own. Imports are not timed.
CHILD = """
import json, sys, time
from topology import read_cluster
def kib(field):
    return int(open("/proc/self/status").read().split(field)[1].split()[0])
small, large = sys.argv[1:]
read_cluster(small)
base = kib("VmRSS:")
start = time.process_time()
t = read_cluster(large)
cpu_s = time.process_time() - start
assert not t.problems
uuids = {state.uuid for host in t.hosts for state in host.gpu_states.values()}
print(json.dumps([cpu_s, (kib("VmHWM:") - base) / 1024, len(t.hosts), len(uuids)]))
"""


class Cost(NamedTuple):
    """What reading one file took, and what was in it."""

    cpu_s: float
    memory_mib: float
    hosts: int
    gpus: int


def as_host(output, number):
    """The lines that pdsh prints for another host like the one that gave this output."""
    name = f"node{number:05}"
    output = output.replace("hostname=node00", f"hostname={name}")
    output = re.sub(r"(GPU-|boot_id=)[0-9a-f]{8}", rf"\g<1>{number:08x}", output)
    output = output.replace("c203:0000:", f"c203:{number:04x}:")
    return [f"{name}: {line}\n" for line in output.splitlines()]


def write_pdsh_output(output, count, path):
    with path.open("w") as file:
        for first in range(0, count, FANOUT):
            running = [as_host(output, number) for number in range(first, min(first + FANOUT, count))]
            for lines in zip(*running):
                file.writelines(lines)
    return path


def main():
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        output = Fleet(folder, 1).run("ssh node00 sh <collector.sh").read_text()
        warm_up = write_pdsh_output(output, 2, Path(folder) / "warm.txt")
        for count in SIZES:
            path = write_pdsh_output(output, count, Path(folder) / "pdsh.txt")
            cost = Cost(*json.loads(subprocess.check_output([sys.executable, "-c", CHILD, warm_up, path])))
            assert (cost.hosts, cost.gpus) == (count, 8 * count)
            print(
                f"{count:,} hosts in {path.stat().st_size / 2**20:.0f} MiB: {cost.cpu_s:.1f} s of CPU, "
                f"{1000 * cost.cpu_s / count:.1f} ms a host, {cost.memory_mib:.0f} MiB",
                flush=True,
            )
            costs.append(cost)
    small, large = costs
    print(f"growth: {large.cpu_s / small.cpu_s:.1f}x in time, {large.memory_mib / small.memory_mib:.1f}x in memory")


if __name__ == "__main__":
    main()
