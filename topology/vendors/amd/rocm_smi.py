"""`rocm-smi`: its concise table, its topology tables, and its "GPU[n] : key: value" lines or their JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from topology.model.errors import warn
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text, first_values, without_repeats
from topology.vendors.amd import fields, tables

# "======= Weight between two GPUs ======="
_TITLE = r"=+ *[A-Z%][^=]* =+"
_TABLES = {
    "Weight between two GPUs": "weight",
    "Link Type between two GPUs": "type",
    "Link accessibility between two GPUs": "access",
    "Bandwidth": "bandwidth",
}
_GPU_LABEL = r"GPU[0-9]{1,3}"
_CARD = "card[0-9]{1,3}"  # a GPU's key in the JSON
# "GPU[0] : PCI Bus: 0000:0C:00.0", or "GPU 0 : (Topology) Numa Node: 0"
_READING = re.compile(
    r"\s*GPU(?:\[(?P<index>[0-9]{1,3})\]\s*:| (?P<bare_index>[0-9]{1,3})\s*:(?=\s*\(Topology\)))\s*(?P<reading>.*)"
)

# A row of the concise table: "0  2  0x74a1, 28851  41.0°C  139.0W  NPS1, SPX, 0  132Mhz  900Mhz  0%  auto"
_ROW_START = re.compile(r"\s*(?P<index>[0-9]{1,3})\s")
_WHOLE_ROW = re.compile(_ROW_START.pattern + ".*%")
_DEVICE_ID = re.compile(r"\b0x([0-9a-f]{4})\b")
_PARTITIONS = re.compile(r"(?P<memory>NPS[0-9]), *(?P<compute>[A-Z]PX)(?:, *(?P<number>[0-9]+))?")
_CLOCK_MHZ = re.compile(r"([0-9]{1,5})Mhz")
_CLOCK_HEADING = re.compile(r"\b[SM]CLK\b")


class _TopologyTable(NamedTuple):
    """One GPU-by-GPU table. `name` is the one that `tables.pairs` knows it by."""

    title: Line
    name: str
    labels: list[str]
    cells: tables.Table


def read_rocm_smi(text: Text) -> Iterator[Facts]:
    """The facts of each rocm-smi output in a text."""
    run: list[_TopologyTable] = []  # the tables of one run of the tool
    for lines in text.sections(_TITLE):
        title = lines[0].text.strip("= \t")
        if title == "Concise Info":
            yield _concise(text, lines)
        elif title in _TABLES:
            labels, cells = tables.read_table(text, lines, _GPU_LABEL)
            table = _TopologyTable(lines[0], _TABLES[title], labels, cells)
            if run and _starts_another_run(table, run):
                yield _topology(text, run)
                run = []
            run.append(table)
    if run:
        yield _topology(text, run)
    yield from _readings(text)
    yield from _json_readings(text)


def _starts_another_run(table: _TopologyTable, run: list[_TopologyTable]) -> bool:
    """One run prints each table once, and all for the same GPUs."""
    return table.labels != run[0].labels or any(table.name == earlier.name for earlier in run)


def _topology(text: Text, run: list[_TopologyTable]) -> Facts:
    gpus = [GpuFacts(index=int(label.removeprefix("GPU")), vendor="amd") for label in run[0].labels]
    pairs = tables.pairs(gpus, {table.name: table.cells for table in run})
    return Facts("rocm-smi", text.at(run[0].title), gpus, pairs=list(pairs))


def _concise(text: Text, lines: list[Line]) -> Facts:
    """The table that rocm-smi prints without arguments. A GPU's model may follow its row on a line of its own."""
    facts = Facts("rocm-smi", text.at(lines[0]))
    clock_headings = _clock_headings(lines)
    for line in without_repeats(lines[1:]):
        row = _WHOLE_ROW.match(line.text)
        if row:
            facts.gpus.append(_concise_gpu(int(row["index"]), line.text, clock_headings))
            if text.ends_with(line):
                warn(f"{text.at(line)}: rocm-smi's table has no closing line, so GPUs may be cut off")
        elif _ROW_START.match(line.text):
            raise text.error(line, "the row is cut off")
        elif facts.gpus and line.text.strip().startswith("AMD "):
            facts.gpus[-1].model = " ".join(line.text.split())
    return facts


def _clock_headings(lines: list[Line]) -> list[str]:
    """The headings SCLK and MCLK, in the order of their columns."""
    for line in lines:
        headings = _CLOCK_HEADING.findall(line.text)
        if headings:
            return headings
    return []


def _concise_gpu(index: int, row: str, clock_headings: list[str]) -> GpuFacts:
    """A row's GPU. Columns move between releases and hold spaces, so each cell is known by its form."""
    gpu = GpuFacts(index=index, vendor="amd")
    clocks_mhz = _CLOCK_MHZ.findall(row)
    if len(clocks_mhz) == len(clock_headings):
        by_heading = dict(zip(clock_headings, clocks_mhz))
        gpu.sm_mhz = values.count(by_heading.get("SCLK"))
        gpu.memory_mhz = values.count(by_heading.get("MCLK"))
    if device_id := _DEVICE_ID.search(row):
        gpu.pci_id = f"{fields.PCI_VENDOR:04x}:{device_id[1]}"
    if modes := _PARTITIONS.search(row):
        gpu.internals = {"memory_partition": modes["memory"], "compute_partition": modes["compute"]}
        gpu.partition_number = values.index(modes["number"])
    return gpu


def _readings(text: Text) -> Iterator[Facts]:
    """The "GPU[n] : key: value" lines that the `--show...` options print."""
    by_gpu: dict[int, list[Line]] = defaultdict(list)
    for line in text.lines:
        if found := _READING.match(line.text):
            index = int(found["index"] or found["bare_index"])
            by_gpu[index].append(Line(line.number, found["reading"]))
    if not by_gpu:
        return
    for lines in by_gpu.values():
        _check_is_one_gpu(text, lines)
    gpus = [_gpu(index, lines) for index, lines in sorted(by_gpu.items())]
    _mark_further_partitions(gpus, [first_values(by_gpu[gpu.index or 0]) for gpu in gpus])
    first_line = by_gpu[min(by_gpu)][0]
    facts = Facts("rocm-smi", text.at(first_line), gpus, lists_all=False)
    facts.software["driver"] = values.text(first_values(text.lines).get("Driver version"))
    yield facts


def _mark_further_partitions(gpus: list[GpuFacts], readings: list[dict[str, str]]) -> None:
    """Since ROCm 6.4.1, only a GPU's first partition has its ids, and those after it say N/A."""
    number = None
    for gpu, keys in zip(gpus, readings):
        if gpu.pci_id:
            number = 0
        elif number is not None and keys.get("Device ID") == "N/A":
            number += 1
            gpu.partition_number = number


def _check_is_one_gpu(text: Text, lines: list[Line]) -> None:
    """Refuse lines of one GPU number that give two addresses or two ids."""
    for key in ("PCI Bus", "Unique ID"):
        distinct = {" ".join(line.text.split()) for line in lines if line.text.startswith(key)}
        if len(distinct) > 1:
            raise text.error(lines[-1], "a second, different GPU of this number: is this evidence of two hosts?")


def _json_readings(text: Text) -> Iterator[Facts]:
    """The same readings as `--json` prints them."""
    for origin, document in text.json(_CARD):
        cards = document if isinstance(document, dict) else {}
        gpus = []
        readings = []
        for name, card in cards.items():
            if re.fullmatch(_CARD, name) and isinstance(card, dict):
                lines = [Line(0, f"{key}: {value}") for key, value in card.items()]
                gpus.append(_gpu(int(name.removeprefix("card")), lines))
                readings.append(first_values(lines))
        _mark_further_partitions(gpus, readings)
        yield Facts("rocm-smi", origin, gpus, lists_all=False)


def _clock(name: str, keys: dict[str, str], lines: list[Line]) -> fields.Clock:
    """The clock "sclk" or "mclk", from its own reading and from the list of its levels."""
    # "Supported sclk frequencies on GPU0", then a line such as "1: 1700Mhz *" for each level
    listing = re.search(rf"Supported {name} frequencies.*((?:\n\w+: .*)+)", "\n".join(line.text for line in lines))
    levels = fields.clock_levels(listing[1] if listing else None)
    reading_mhz = fields.clock_levels(keys.get(f"{name} clock level")).max_mhz  # "1: (1700Mhz)", without a star
    return fields.Clock(reading_mhz or levels.current_mhz, levels.max_mhz)


def _gpu(index: int, lines: list[Line]) -> GpuFacts:
    keys = {key.lower(): value for key, value in first_values(lines).items()}
    gpu = GpuFacts(
        index=index,
        vendor="amd",
        pci=pci.address(keys.get("pci bus")),
        pci_id=pci.device_id(fields.PCI_VENDOR, values.hexadecimal(keys.get("device id") or keys.get("card model"))),
        uuid=fields.uuid(values.hexadecimal(keys.get("unique id"))),
        model=values.text(keys.get("card series") or keys.get("device name")),
        arch=values.text(keys.get("gfx version")),
        vbios=values.text(keys.get("vbios version")),
        memory_bytes=values.count(keys.get("vram total memory (b)")),
        numa=values.numa_node(keys.get("(topology) numa node")),
        internals={
            "compute_partition": values.text(keys.get("compute partition")),
            "memory_partition": values.text(keys.get("memory partition")),
        },
    )
    gpu.sm_mhz, gpu.max_sm_mhz = _clock("sclk", keys, lines)
    gpu.memory_mhz, gpu.max_memory_mhz = _clock("mclk", keys, lines)
    return gpu
