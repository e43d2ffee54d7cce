"""The table that `amd-smi` prints when it is given no options. Each GPU or partition has a row of two lines.

| 0000:05:00.0    AMD Instinct MI355X | 0 %      54 °C   0          234/1400 W |
|   0       1       6        SPX/NPS1 | 0 %        N/A           283/294896 MB |
"""

import re
from collections.abc import Iterator

from topology.model.counters import error_counts
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text

OWN_LINES = rf"AMD-SMI|VBIOS|Platform:|BDF|HIP-ID|{pci.ADDRESS}| [MG]B|N/A|[Pp]rocess"

# The table's bars are gone by the time that these are matched, and a tab parts its halves.
_TITLE = r"AMD-SMI\s+[0-9]+\.|BDF\s+GPU-Name"
_FIRST_LINE = rf"({pci.ADDRESS})\s+([^\t]{{1,60}})\t"
# The column UEC, which stands between the temperature and the power.
_UNCORRECTABLE = re.compile(r"\t.*(?:C|N/A)\s+([0-9]{1,12})\s+(?:\S+ W|N/A)\s*$")
# Its number, HIP's number, its socket, and its modes.
_SECOND_LINE = re.compile(r"\s*([0-9]{1,4})\s+\S+\s+\S+\s+(?:([A-Z]PX)/(NPS[0-9])|\S+)\t.*(?:/([0-9]{1,9}) MB|N/A)")


def read_overviews(text: Text) -> Iterator[Facts]:
    """The facts of each such table in a text."""
    for lines in text.sections(_TITLE) if "GPU-Name" in text.whole else ():
        gpus = [_gpu(text, row) for row in Text(text.origin, lines).sections(_FIRST_LINE)]
        facts = Facts("amd-smi table", text.at(lines[0]), gpus, lists_all=False)
        for field, label in (("driver", "amdgpu"), ("rocm", "ROCm")):
            # A version that does not fit its eight columns is cut, so only a plain one is taken.
            if version := re.search(rf"{label} version: ([0-9.]+)(?:\s|$)", lines[0].text):
                facts.software[field] = version[1]
        yield facts


def _gpu(text: Text, row: list[Line]) -> GpuFacts:
    address, name = re.findall(_FIRST_LINE, row[0].text)[0]
    second = next(filter(None, (_SECOND_LINE.fullmatch(line.text) for line in row[1:])), None)
    if not second:
        raise text.error(row[0], "this GPU's row of amd-smi's table lacks its second line: is it cut off?")
    number, compute_mode, memory_mode, memory_mib = second.groups()
    uncorrectable = _UNCORRECTABLE.search(row[0].text)
    # The first partition of a GPU shows the memory of all.
    is_partition = compute_mode not in (None, "SPX") or not address.endswith(".0")
    return GpuFacts(
        index=int(number),
        vendor="amd",
        pci=pci.address(address),
        model=values.text(" ".join(name.removeprefix("...").split())),
        memory_bytes=None if is_partition else values.size_bytes(memory_mib, "MB"),
        internals={"compute_partition": compute_mode, "memory_partition": memory_mode},
        errors=error_counts({"ecc_uncorrectable": int(uncorrectable[1])}) if uncorrectable else None,
    )
