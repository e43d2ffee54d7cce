"""Try gputopo on this machine's real GPUs, and write what a bug report needs into a folder.

It compares what NVML and nvidia-smi say, measures, sets the readings beside the predictions, and writes an
anonymized capture. The exit status is 1 if the two sources differ or a step fails, and 2 if there is no GPU.
Arguments after the folder, such as --budget, are passed on to `detect`.
"""

import shutil
import subprocess
import sys
import tempfile
from itertools import permutations
from pathlib import Path

import topology
from topology.cost.collectives.groups import labels_alone
from topology.cost.collectives.sweeps import standing_sweeps

SMI_CALLS = (("-q",), ("topo", "-m"), ("nvlink", "-s"))
COMPARED_FIELDS = ("uuid", "model", "product", "pci", "memory_bytes", "nvlinks", "pcie_gen", "pcie_width")


def from_smi():
    """This host by nvidia-smi's output alone, or None where there is no such tool."""
    if not shutil.which("nvidia-smi"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        for number, call in enumerate(SMI_CALLS):
            printed = subprocess.run(["nvidia-smi", *call], capture_output=True, text=True, timeout=120, check=False)
            if printed.returncode == 0 and printed.stdout.strip():
                Path(folder, f"{number}.txt").write_text(printed.stdout)
        return topology.read(folder)


def differences(live, printed):
    """Each figure that both sources give, and give differently."""
    ours, theirs = ({gpu.id: gpu for gpu in t.hosts[0].gpus if not gpu.hidden} for t in (live, printed))
    if ours.keys() != theirs.keys():
        return [f"the GPUs: {sorted(ours)} against {sorted(theirs)}"]
    figures = []
    for name in ours:
        figures += [
            (f"{name}'s {field}", getattr(ours[name], field), getattr(theirs[name], field)) for field in COMPARED_FIELDS
        ]
    for a, b in permutations(ours, 2):
        figures.append((f"{a} to {b}", topology.path(live, a, b).kind, topology.path(printed, a, b).kind))
    return [
        f"{what}: {one} against {other}" for what, one, other in figures if None not in (one, other) and one != other
    ]


def predicted(cost, *arguments, **options):
    """A cost, or None where the labels do not give one."""
    try:
        return cost(*arguments, **options)
    except topology.TopologyError:
        return None


def beside(what, measured, expected, unit):
    """One line: a reading, what the labels alone predict, and their ratio."""
    comparison = f"predicted {expected:10.4g}   {measured / expected:5.2f}x" if expected else "no prediction"
    return f"{what:44} measured {measured:10.4g} {unit:5} {comparison}"


def readings_beside_predictions(t):
    """A line for each reading of a measured host."""
    plain = labels_alone(t)
    (host,) = t.hosts
    for gpu in host.gpus:
        if not gpu.readings:
            continue
        label = host.layout.gpu_by_id[gpu.id]
        slot = host.layout.slot(gpu.id)
        for *shape, time_us in gpu.readings.matmuls:
            what = f"{gpu.id} matmul {'x'.join(map(str, shape))}"
            yield beside(what, time_us, predicted(topology.matmul_time_us, label, *shape, gpu.readings.dtype), "us")
        yield beside(
            f"{gpu.id} memory", gpu.readings.memory_gbyte_s, label.peaks and label.peaks.memory_gbyte_s, "GB/s"
        )
        for what, gbyte_s in (("from", gpu.readings.from_host_gbyte_s), ("to", gpu.readings.to_host_gbyte_s)):
            if gbyte_s:
                yield beside(f"{gpu.id} {what} the host", gbyte_s, slot and slot.bandwidth_gbyte_s, "GB/s")
    for a, b in permutations(host.layout.gpu_by_id, 2):
        found = topology.path(t, a, b)
        if found.measured_gbyte_s and a < b:
            yield beside(f"{a} to {b}, {found.kind}", found.measured_gbyte_s, found.bandwidth_gbyte_s, "GB/s")
    for sweep, groups in standing_sweeps(t):
        for size, time_us in sweep.times:
            what = f"{sweep.op} of {size:,} bytes"
            yield beside(
                what, time_us, predicted(topology.collective_time_us, plain, sweep.op, size, groups=groups), "us"
            )


def gputopo(*arguments):
    """Run a command, and say whether it succeeded."""
    return subprocess.run([sys.executable, "-m", "topology", *map(str, arguments)], check=False).returncode == 0


def main(folder, options):
    """Run every step, whatever becomes of the others."""
    folder.mkdir(parents=True, exist_ok=True)
    capture, document = folder / "capture.tar.gz", folder / "measured.json"
    print("== An anonymized capture", flush=True)
    is_sound = gputopo("capture", "--anonymize", "--out", capture)
    live = topology.discover()
    if not live.hosts[0].gpus:
        print("This machine shows no GPU, so there is nothing to check.")
        return 2

    print("== NVML against nvidia-smi")
    printed = from_smi()
    found = differences(live, printed) if printed else []
    print("\n".join(found) or ("They agree." if printed else "There is no nvidia-smi here."))

    print("== Readings beside predictions", flush=True)
    if gputopo("detect", "--measure", "--out", document, *options):
        t = topology.load(document)
        report = list(readings_beside_predictions(t))
        (folder / "readings.txt").write_text("".join(f"{line}\n" for line in report))
        print("\n".join([*report, *(finding.message for finding in topology.check(t))]))
        is_sound = is_sound and bool(report)
    else:
        is_sound = False
    print(f"{capture} and readings.txt name no host or GPU of yours, and can be shared. {document.name} does.")
    return 0 if is_sound and not found else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
