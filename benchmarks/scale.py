"""Merge, save, load and path at 1,250 and 12,500 hosts of 8 GPUs, each with its own UUIDs and GUIDs."""

import itertools
import json
import random
import subprocess
import sys
import tempfile
import uuid
from functools import partial
from pathlib import Path
from typing import NamedTuple

import networkx

import topology
from benchmarks.timing import best_in_turns, seconds
from tests.support.machines import H100
from tests.support.sysfs import hgx
from topology.export import paddle
from topology.model.document import assemble
from topology.model.host import Process, Software

SIZES = (1250, 12500)
# Each step runs in a process of its own, so that its peak memory is its own. Imports are not timed.
CHILD = """
import glob, json, sys, time
from topology import load, merge, save
def kib(field):
    return int(open("/proc/self/status").read().split(field)[1].split()[0])
folder, step = sys.argv[1:]
files = sorted(glob.glob(folder + "/node*.json"))
save(merge([load(files[0])]), folder + "/warm.json")
base = kib("VmRSS:")
t = load(folder + "/cluster.json") if step == "save" else None
start = time.perf_counter()
if step == "json":
    for file in files:
        with open(file) as stream:
            json.load(stream)
elif step == "merge":
    t = merge(map(load, files))
elif step == "save":
    save(t, folder + "/again.json")
else:
    t = load(folder + "/cluster.json")
print(json.dumps([time.perf_counter() - start, (kib("VmHWM:") - base) / 1024, kib("VmHWM:") / 1024]))
"""


class Usage(NamedTuple):
    """What one step took: its time, the memory that it added, and its process's peak memory."""

    seconds: float
    added_mib: float
    peak_mib: float


def one_host(folder):
    """A document of one H100 host, with all the readings that a real one has."""
    for number, output in enumerate(H100.smi().values()):
        (folder / f"smi{number}").write_text(output)
    outputs = [file for file in folder.glob("smi*") if "OK" not in file.read_text()]
    t = topology.read(hgx(H100).save(folder / "root"), *outputs)
    (host,) = t.hosts
    readings = {"vbios": "96.00.99.00.01", "sm_mhz": 1980, "memory_mhz": 2619}
    software = Software(
        kernel="6.8.0-51-generic", distribution="Ubuntu 24.04.1 LTS", bios="AMI 2.1", driver="580.65.06"
    )
    states = {gpu: state.replace(**readings) for gpu, state in host.gpu_states.items()}
    return assemble([host.replace(gpu_states=states, software=software)])


def write_files(pattern, hosts, folder):
    """What `detect --solo` leaves on each host of a job, once its eight ranks are merged."""
    folder.mkdir()
    for number, host in enumerate(topology.multiply(pattern, hosts).hosts):
        ranks = tuple(Process(rank=8 * number + n, devices=(f"gpu{n}",)) for n in range(8))
        host = host.replace(processes=ranks, named=False, boot_id=str(uuid.uuid4()), address="10.100.100.100")
        topology.save(assemble([host], world_size=8 * hosts), folder / f"{host.name}.json")
    topology.save(topology.merge(map(topology.load, folder.glob("node*"))), folder / "cluster.json")


def measure(folder, step):
    """Run one step of CHILD on a folder of files, and return its usage."""
    printed = subprocess.check_output([sys.executable, "-c", CHILD, folder, step])
    return Usage(*json.loads(printed))


def growth(pattern, root):
    """Print how time, memory and the file's size grow from the small cluster to the large one."""
    folders = [root / str(hosts) for hosts in SIZES]
    for hosts, folder in zip(SIZES, folders):
        write_files(pattern, hosts, folder)
    cases = list(itertools.product(("merge", "save", "load", "json"), folders))
    measures = [partial(measure, folder, step) for step, folder in cases]
    usage = dict(zip(cases, best_in_turns(*measures)))

    for step in ("merge", "save", "load"):
        small, large = (usage[step, folder] for folder in folders)
        time = f"{small.seconds:.2f} s -> {large.seconds:.2f} s ({large.seconds / small.seconds:.1f}x)"
        memory = f"{small.added_mib:.0f} -> {large.added_mib:.0f} MiB ({large.added_mib / small.added_mib:.1f}x)"
        print(f"{step}: {time}; {memory}; peak {large.peak_mib:.0f} MiB")
    ratios = [usage["merge", folder].seconds / usage["json", folder].seconds for folder in folders]
    print(f"reading and merging the files takes {ratios[0]:.1f}x and {ratios[1]:.1f}x what json.load takes")
    small, large = ((folder / "cluster.json").stat().st_size for folder in folders)
    print(f"each further host adds {(large - small) / (SIZES[1] - SIZES[0]):.0f} bytes")


def paths(pattern):
    """Print the time of `path` between hosts, beside networkx's Dijkstra on the same graph."""
    for fabric in (None, "rail"):
        t = topology.multiply(pattern, 1024, fabric=fabric)
        graph = topology.to_networkx(t)
        generator = random.Random(0)
        pairs = []
        for _ in range(20):
            hosts = generator.sample(t.hosts, 2)
            pairs.append([f"{host.name}/gpu{generator.randrange(8)}" for host in hosts])

        def ours(t=t, pairs=pairs):
            return [topology.path(t, a, b) for a, b in pairs]

        def theirs(graph=graph, pairs=pairs):
            return [networkx.dijkstra_path(graph, a, b, weight="latency_us") for a, b in pairs]

        ours()
        warm, dijkstra = best_in_turns(lambda: seconds(ours, 50) / 20, lambda: seconds(theirs) / 20, rounds=3)
        print(f"path, fabric {fabric}: {warm * 1e6:.0f} us, {dijkstra / warm:,.0f} times faster than Dijkstra")


def against_paddle(pattern, root):
    """Print the time to load 512 GPUs from our document, beside Paddle's from its own file."""
    from paddle.distributed.auto_parallel.static.cluster import Cluster

    t = topology.multiply(pattern, 64)
    topology.save(t, root / "ours.json")
    paddle.write(t, root / "theirs.json")
    ours, theirs = best_in_turns(
        lambda: seconds(lambda: topology.load(root / "ours.json").ranks),
        lambda: seconds(lambda: Cluster().build_from_file(root / "theirs.json")),
        rounds=2,
    )
    print(f"512 GPUs: load takes {ours * 1000:.1f} ms, {theirs / ours:,.0f} times less than Paddle's build_from_file")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        host = one_host(Path(name))
        growth(host, Path(name))
        paths(host)
        against_paddle(host, Path(name))
