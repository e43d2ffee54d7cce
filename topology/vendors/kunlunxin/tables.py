"""The P800's `xpu-smi`, which copies nvidia-smi's table and list, and the table of the R200's and R300's `xpu_smi`."""

import re
from collections.abc import Iterator
from itertools import takewhile

from topology.model.errors import warn
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text, first_values, without_repeats

TABLE, LIST, OLD_TABLE = "xpu-smi table", "xpu-smi -L", "xpu_smi"
OWN_LINES = {
    TABLE: r"XPU|MiB|N/A|Usage|[Pp]rocess|PID",
    LIST: r"XPU",
    OLD_TABLE: r"Version:|DEVICES|VIDEO|PROCESSES|DevID|^\s*(?:---|[0-9]+\s)",
}

# The tables' bars are gone by the time that these are matched, and tabs part their cells.
_TITLE = r"XPU-SMI\s.*Driver Version"
# "0  P800 OAM    N/A    00000000:52:00.0 N/A"
_ROW = rf"([0-9]{{1,3}})\s+(\S.{{0,60}}?)\s+(?:On|Off|N/A)\s+({pci.ADDRESS})"
_READINGS = re.compile(r"\s*(?:N/A|ERR!|[0-9]+%)\s")
_MEMORY = re.compile(r"MiB\s*/\s*([0-9]{1,9})MiB")
# "XPU 0: P800 OAM  GPU-0a1b..."
_LISTED = re.compile(r"\s*XPU ([0-9]{1,3}): (.{1,60}?)\s+(?:\(UUID: )?(GPU-[0-9a-f-]{36})\)?")
_OLD_HEADER = r"DevID\s+PCI Addr\s+Model"
# "0  0000:53:00.0  R300  02K...  /dev/xpu0  0 %  0 / 63 MB  0 / 32768 MB"
_OLD_ROW = re.compile(rf"\s*([0-9]{{1,3}})\s+({pci.ADDRESS})\s+(\S+)")
_OLD_SIZE = re.compile(r"[0-9]\s*/\s*([0-9]{1,9}) MB")


def read_tables(text: Text) -> Iterator[Facts]:
    """The facts of each of the P800's tables in a text."""
    for lines in text.sections(_TITLE):
        facts = Facts(TABLE, text.at(lines[0]))
        driver = re.search(r"Driver Version: *([0-9]\S*)", lines[0].text)
        facts.software["driver"] = driver[1] if driver else None
        facts.gpus = [_gpu(text, row) for row in Text(text.origin, lines).sections(_ROW)]
        if not any("Processes:" in line.text for line in lines):
            facts.lists_all = False
            warn(f"{facts.origin}: xpu-smi's table ends before its list of processes, so XPUs may be cut off")
        yield facts


def _gpu(text: Text, row: list[Line]) -> GpuFacts:
    number, name, address = re.findall(_ROW, row[0].text)[0]
    # The line of the memory starts with the fan. The one below it has the L3 cache in the same column.
    readings = next((line.text for line in row[1:] if _READINGS.match(line.text)), "")
    memory = _MEMORY.search(readings)
    has_failed = not memory and "ERR" in readings
    if not memory and not has_failed:
        raise text.error(row[0], "this row of xpu-smi's table is cut off")
    return GpuFacts(
        index=int(number),
        vendor="kunlunxin",
        model=" ".join(name.split()),
        pci=pci.address(address),
        memory_bytes=values.size_bytes(memory[1], "MiB") if memory else None,
        failure="ERR!" if has_failed else None,
    )


def read_list(text: Text) -> Iterator[Facts]:
    """The facts of `xpu-smi -L`."""
    listed = [(line, found) for line in without_repeats(text.lines) if (found := _LISTED.match(line.text))]
    gpus = [GpuFacts(index=int(found[1]), vendor="kunlunxin", model=found[2], uuid=found[3]) for _, found in listed]
    if len({gpu.index for gpu in gpus}) < len(gpus):
        raise text.error(listed[0][0], "an XPU is listed twice: is this output of two hosts?")
    if gpus:
        yield Facts(LIST, text.at(listed[0][0]), gpus)


def read_old_tables(text: Text) -> Iterator[Facts]:
    """The facts of each table of `xpu_smi`. Its later tables list the devices again, but without addresses."""
    for lines in text.sections(_OLD_HEADER):
        facts = Facts(OLD_TABLE, text.at(lines[0]))
        facts.software["driver"] = values.text(first_values(text.lines).get("Driver Version"))
        for line in takewhile(lambda line: "DevID" not in line.text, without_repeats(lines)[1:]):
            if row := _OLD_ROW.match(line.text):
                sizes = _OLD_SIZE.findall(line.text)
                if len(sizes) < 2:
                    raise text.error(line, "this row of xpu_smi's table is cut off")
                gpu = GpuFacts(index=int(row[1]), vendor="kunlunxin", pci=pci.address(row[2]), model=row[3])
                gpu.memory_bytes = values.size_bytes(sizes[-1], "MiB")
                facts.gpus.append(gpu)
                if text.ends_with(line):
                    facts.lists_all = False
                    warn(f"{text.at(line)}: xpu_smi's table has no closing line, so XPUs may be cut off")
        yield facts
