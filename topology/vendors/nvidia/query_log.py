"""`nvidia-smi -q`: the log of all readings, as text. Its XML form holds the same, and shares the last steps."""

import re
from collections.abc import Iterator

from topology.model.devices import Partition
from topology.model.errors import warn
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text, first_values, key_and_value
from topology.vendors.nvidia.query_errors import errors_in
from topology.vendors.nvidia.query_readings import READINGS, gpu_from_readings

# "==============NVSMI LOG=============="
_TITLE = r"=+NVSMI LOG"
# "GPU 00000000:13:00.0"
_GPU_HEADING = rf"GPU\s+{pci.ADDRESS}$"
# "FB Memory Usage", but no sentence
_HEADING = re.compile(r"[A-Z][\w ()/-]*")
# The ECC errors of older GPUs have each of the second headings below each of the first.
_ECC_PERIODS = ("Volatile", "Aggregate")
_ECC_KINDS = ("Single Bit", "Double Bit")


def read_text_logs(text: Text) -> Iterator[Facts]:
    """The facts of each log in a text. A paste may have lost the log's title."""
    logs = list(text.sections(_TITLE)) or [text.lines]
    for lines in logs:
        gpu_sections = list(Text(text.origin, lines).sections(_GPU_HEADING))
        if not gpu_sections:
            continue
        first_heading = gpu_sections[0][0]
        preamble = first_values(lines[: lines.index(first_heading)])
        yield log_facts(
            text.at(first_heading),
            [_gpu(section) for section in gpu_sections],
            attached_gpus=preamble.get("Attached GPUs"),
            driver=preamble.get("KMD Version") or preamble.get("Driver Version"),
            cuda=preamble.get("CUDA UMD Version") or preamble.get("CUDA Version"),
        )


def _gpu(lines: list[Line]) -> GpuFacts:
    """One GPU's part of the log. Pasting loses indentation, so a key is known by the last heading above it."""
    of_gpu: dict[str, str] = {}
    of_slices: list[dict[str, str]] = []
    heading = period = ""
    for line in _own_lines(lines):
        key, value = key_and_value(line)
        if value is None:
            heading = key if _HEADING.fullmatch(key) else heading
            if key in _ECC_PERIODS:
                period = key
            elif key in _ECC_KINDS:
                heading = f"{period}/{key}"
            if key == "MIG Device":
                of_slices.append({})
            continue
        # The MIG slices come before the GPU's UUID, and have keys that the GPU has too.
        past_slices = key == "GPU UUID" or "GPU UUID" in of_gpu
        if of_slices and not past_slices:
            of_slices[-1].setdefault("memory" if heading.endswith("FB Memory Usage") else key, value)
        else:
            of_gpu.setdefault(key, value)
            of_gpu.setdefault(f"{heading}/{key}", value)

    gpu = gpu_from_readings(None, {reading: of_gpu.get(names.text) for reading, names in READINGS.items()})
    gpu.pci = pci.address(lines[0].text.split()[1])
    gpu.errors = errors_in(lambda place: of_gpu.get(place.text))
    slices = [
        mig_slice(position, printed.get("Multiprocessor count"), printed.get("memory"))
        for position, printed in enumerate(of_slices)
    ]
    gpu.partitions = tuple(slices) or None
    return gpu


def _own_lines(lines: list[Line]) -> list[Line]:
    """The lines below a GPU's heading. Where most are indented, the others were printed by something else."""
    heading, *below = lines
    margin = len(heading.text) - len(heading.text.lstrip())
    indented = [line for line in below if line.text[: margin + 1].isspace()]
    return indented if 2 * len(indented) > len(below) else below


def mig_slice(position: int, sm_count: str | None, memory: str | None) -> Partition:
    """A MIG slice from the two figures that a log prints for it."""
    memory_bytes = values.size_bytes(memory, "MiB")
    return Partition(id=f"mig{position}", sm_count=values.count(sm_count), memory_bytes=memory_bytes)


def log_facts(
    origin: str, gpus: list[GpuFacts], attached_gpus: str | None, driver: str | None, cuda: str | None
) -> Facts:
    """The facts of a log, from its GPUs and the values that it prints above them.

    A log prints no indices, so the GPUs are numbered by position, and only if all of them are there.
    """
    lists_all = len(gpus) >= (values.count(attached_gpus) or 0)
    if lists_all:
        for position, gpu in enumerate(gpus):
            gpu.index = position
    else:
        warn(f"{origin}: describes {len(gpus)} of {attached_gpus} GPUs; it is cut off, or was asked about some only")
    software = {"driver": _version(driver), "cuda": _version(cuda)}
    return Facts("nvidia-smi -q", origin, gpus, software=software, lists_all=lists_all)


def _version(printed: str | None) -> str | None:
    """A version without the notice that driver 610 appends, as in "610.1 [Deprecated; ...]"."""
    return values.text((printed or "").partition("[")[0])
