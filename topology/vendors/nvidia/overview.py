"""The table that `nvidia-smi` prints when it is given no options."""

import re
from collections.abc import Iterator

from topology.model.errors import warn
from topology.model.host import lost_gpu
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text

_TITLE = r"NVIDIA-SMI\s+[0-9]+\.[0-9]"
_GPU = rf"([0-9]{{1,3}})\s+(\S.{{0,60}}?)\s+(?:On|Off|N/A|TCC|WDDM|MCDM)\s+({pci.ADDRESS})"
_MEMORY = re.compile(r"MiB\s*/\s*([0-9]+)MiB")


def read_overviews(text: Text) -> Iterator[Facts]:
    for lines in text.sections(_TITLE):
        rows = list(Text(text.origin, lines).sections(_GPU))
        facts = Facts("nvidia-smi table", text.at(lines[0]))
        for row, gpu in zip(rows, map(_gpu, rows)):
            if gpu.model == "ERR!":
                facts.problems.append(lost_gpu(f"gpu{gpu.index}", gpu.pci, "nvidia-smi shows ERR! for its name"))
            else:
                facts.gpus.append(gpu)
            if any(line.text.endswith("Enabled") for line in row[2:3]):
                warn(f"{facts.origin}: MIG is on, and slices are read only from `nvidia-smi -L` or `-q`")
        for field, label in (("driver", "Driver"), ("cuda", "CUDA")):
            version = re.search(rf"{label} Version: *([0-9.]+)", lines[0].text)
            facts.software[field] = version and version[1]
        if rows and not any("Processes:" in line.text for line in rows[-1]):
            facts.lists_all = False
            warn(f"{facts.origin}: nvidia-smi's table ends before its list of processes, so GPUs may be cut off")
        yield facts


def _gpu(lines: list[Line]) -> GpuFacts:
    """A name that does not fit its column ends in dots, and could be that of several products."""
    index, name, address = re.findall(_GPU, lines[0].text)[0][:3]
    memory = _MEMORY.search(" ".join(line.text for line in lines[1:2]))
    return GpuFacts(
        index=int(index),
        vendor="nvidia",
        model=None if name.endswith("...") else " ".join(name.split()),
        pci=pci.address(address),
        memory_bytes=values.size_bytes(memory[1], "MiB") if memory else None,
    )
