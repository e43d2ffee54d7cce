"""The table that `nvidia-smi` prints when it is given no options. Each GPU has a row of two or three lines."""

import re
from collections.abc import Iterator
from itertools import takewhile

from topology.model.errors import warn
from topology.model.host import lost_gpu
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text
from topology.vendors.nvidia.query_readings import ERROR_CELL

# The table's bars are gone by the time that these are matched.
# "NVIDIA-SMI 550.54.15     Driver Version: 550.54.15      CUDA Version: 12.4"
_TITLE = r"NVIDIA-SMI\s+[0-9]+\.[0-9]"
# A row's first line: "0  NVIDIA H100 80GB HBM3      On     00000000:18:00.0 Off". A Jetson's GPU has no address.
_GPU = rf"([0-9]{{1,3}})\s+(\S.{{0,60}}?)\s+(?:On|Off|N/A|ERR!|TCC|WDDM|MCDM)\s+({pci.ADDRESS}|N/A\s+N/A\s+N/A$)"
# What follows the last GPU's row.
_END_OF_ROWS = re.compile(r"Processes:|MIG devices:")
_FEWEST_ERRORS = 3  # a sound GPU can show ERR! for its fan or its power alone
# In its second line: "12MiB /  81559MiB"
_MEMORY = re.compile(r"MiB\s*/\s*([0-9]+)MiB")


def read_overviews(text: Text) -> Iterator[Facts]:
    """The facts of each such table in a text."""
    for lines in text.sections(_TITLE):
        title = lines[0]
        facts = Facts("nvidia-smi table", text.at(title))
        facts.software = {"driver": _version(title, "Driver|KMD"), "cuda": _version(title, "CUDA|CUDA UMD")}
        rows = list(Text(text.origin, lines).sections(_GPU))
        for row in rows:
            readings = list(takewhile(lambda line: not _END_OF_ROWS.search(line.text), row[1:]))
            gpu = _gpu(row[0], readings)
            if gpu.model == ERROR_CELL:
                facts.problems.append(lost_gpu(f"gpu{gpu.index}", gpu.pci, "nvidia-smi shows ERR! for its name"))
            else:
                facts.gpus.append(gpu)
            if any(line.text.split() == ["Enabled"] for line in readings):  # the third line has the MIG mode
                warn(f"{facts.origin}: MIG is on, and slices are read only from `nvidia-smi -L` or `-q`")
        if rows and not any("Processes:" in line.text for line in rows[-1]):
            facts.lists_all = False
            warn(f"{facts.origin}: nvidia-smi's table ends before its list of processes, so GPUs may be cut off")
        yield facts


def _version(title: Line, label: str) -> str | None:
    found = re.search(rf"(?:{label}) Version: *([0-9.]+)", title.text)
    return found[1] if found else None


def _gpu(first_line: Line, readings: list[Line]) -> GpuFacts:
    index, name, address = re.findall(_GPU, first_line.text)[0]
    # A name that does not fit its column ends in dots, and could be that of several products.
    model = None if name.endswith("...") else " ".join(name.split())
    printed = "\n".join(line.text for line in readings)
    memory = _MEMORY.search(printed)
    return GpuFacts(
        index=int(index),
        vendor="nvidia",
        model=model,
        pci=pci.address(address),
        memory_bytes=values.size_bytes(memory[1], "MiB") if memory else None,
        failure=ERROR_CELL if printed.count(ERROR_CELL) >= _FEWEST_ERRORS else None,
    )
