"""Inputs that defeat the sharing of work: the largest matrix, and 10,000 hosts of which no two are alike."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import topology
from benchmarks.timing import seconds
from tests.support.machines import matrix
from topology.model.document import with_hosts

DEVICES = 512
HOSTS = 10_000


def distance(a, b):
    for together, cell in ((2, "PIX"), (8, "PXB"), (DEVICES // 2, "NODE")):
        if a // together == b // together:
            return cell
    return "SYS"


def with_own_rate(host, number):
    first, *others = host.layout.links
    slower = first.replace(bandwidth_gbyte_s=400 + number / HOSTS)
    return host.replace(layout=host.layout.replace(links=(slower, *others)))


def main():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "matrix.txt")
        file.write_text(matrix([f"GPU{number}" for number in range(DEVICES)], distance))
        print(f"a matrix of {DEVICES} devices: {seconds(partial(topology.read, file)):.1f} s")
    alike = topology.synthesize("H100-SXM", hosts=HOSTS)
    unlike = with_hosts(alike, [with_own_rate(host, number) for number, host in enumerate(alike.hosts)])
    alike_s, unlike_s = (
        seconds(partial(topology.collective_time_us, t, "all_reduce", 1 << 30)) for t in (alike, unlike)
    )
    print(f"a first cost on {HOSTS:,} hosts: {alike_s:.1f} s if they are alike, and {unlike_s:.1f} s if all differ")


if __name__ == "__main__":
    warnings.simplefilter("ignore", topology.TopologyWarning)
    main()
