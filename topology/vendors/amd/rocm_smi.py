"""`rocm-smi`: its concise table, its topology tables, and its "GPU[n] : key: value" lines or their JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator

from topology.model.errors import warn
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text, first_values
from topology.vendors.amd import fields, tables

_TITLE = r"=+ *[A-Z%][^=]* =+"
_TABLES = {
    "Weight between two GPUs": "weight",
    "Link Type between two GPUs": "type",
    "Link accessibility between two GPUs": "access",
    "Bandwidth": "bandwidth",
}
_READING = re.compile(r"\s*GPU(?:\[([0-9]{1,3})\]\s*:| ([0-9]{1,3})\s*:(?=\s*\(Topology\)))\s*(.*)")
_CARD = "card[0-9]{1,3}"
_PARTITIONS = re.compile(r"(NPS[0-9]), *([A-Z]PX)(?:, *([0-9]+))?")


def read_rocm_smi(text: Text) -> Iterator[Facts]:
    found: list[tuple[Line, list[str], str, tables.Table]] = []
    for lines in text.sections(_TITLE):
        title = lines[0].text.strip("= \t")
        if title == "Concise Info":
            yield _concise(text, lines)
        elif title in _TABLES:
            labels, table = tables.read_table(text, lines, r"GPU[0-9]{1,3}")
            if found and (labels != found[0][1] or any(_TABLES[title] == name for *_, name, _ in found)):
                yield _topology(text, found)
                found = []
            found.append((lines[0], labels, _TABLES[title], table))
    if found:
        yield _topology(text, found)
    yield from _readings(text)
    yield from _json_readings(text)


def _topology(text: Text, found: list[tuple[Line, list[str], str, tables.Table]]) -> Facts:
    gpus = [GpuFacts(index=int(label[3:]), vendor="amd") for label in found[0][1]]
    pairs = tables.pairs(gpus, {name: table for *_, name, table in found})
    return Facts("rocm-smi", text.at(found[0][0]), gpus, pairs=list(pairs))


def _concise(text: Text, lines: list[Line]) -> Facts:
    """Columns move between releases and hold spaces, so the clocks are matched to their headings by unit."""
    facts = Facts("rocm-smi", text.at(lines[0]))
    clocks = next((found for line in lines if (found := re.findall(r"\b[SM]CLK\b", line.text))), [])
    for line in lines[1:]:
        if row := re.match(r"\s*([0-9]{1,3})\s.*%", line.text):
            gpu = GpuFacts(index=int(row[1]), vendor="amd")
            readings = re.findall(r"([0-9]{1,5})Mhz", line.text)
            if len(readings) == len(clocks):
                named = dict(zip(clocks, readings))
                gpu.sm_mhz, gpu.memory_mhz = values.count(named.get("SCLK")), values.count(named.get("MCLK"))
            if device := re.search(r"\b0x([0-9a-f]{4})\b", line.text):
                gpu.pci_id = f"1002:{device[1]}"
            if modes := _PARTITIONS.search(line.text):
                gpu.internals = {"memory_partition": modes[1], "compute_partition": modes[2]}
                gpu.partition_number = values.index(modes[3])
            facts.gpus.append(gpu)
            if text.ends_with(line):
                warn(f"{text.at(line)}: rocm-smi's table has no closing line, so GPUs may be cut off")
        elif re.match(r"\s*[0-9]{1,3}\s", line.text):
            raise text.error(line, "the row is cut off")
        elif facts.gpus and line.text.strip().startswith("AMD "):
            facts.gpus[-1].model = " ".join(line.text.split())
    return facts


def _readings(text: Text) -> Iterator[Facts]:
    by_gpu: dict[int, list[Line]] = defaultdict(list)
    for line in text.lines:
        if found := _READING.match(line.text):
            by_gpu[int(found[1] or found[2])].append(Line(line.number, found[3]))
    for lines in by_gpu.values():
        identities = {" ".join(line.text.split()) for line in lines if line.text.startswith(("PCI Bus", "Unique ID"))}
        if len(identities) > len({identity[:7] for identity in identities}):
            raise text.error(lines[-1], "a second, different GPU of this number: is this evidence of two hosts?")
    if by_gpu:
        gpus = [_gpu(index, lines) for index, lines in sorted(by_gpu.items())]
        facts = Facts("rocm-smi", text.at(by_gpu[min(by_gpu)][0]), gpus, lists_all=False)
        facts.software["driver"] = values.text(first_values(text.lines).get("Driver version"))
        yield facts


def _json_readings(text: Text) -> Iterator[Facts]:
    for origin, document in text.json(_CARD):
        cards = document.items() if isinstance(document, dict) else ()
        gpus = [
            _gpu(int(name[4:]), [Line(0, f"{key}: {value}") for key, value in card.items()])
            for name, card in cards
            if re.fullmatch(_CARD, name) and isinstance(card, dict)
        ]
        yield Facts("rocm-smi", origin, gpus, lists_all=False)


def _gpu(index: int, lines: list[Line]) -> GpuFacts:
    keys = {key.lower(): value for key, value in first_values(lines).items()}
    whole = "\n".join(line.text for line in lines)

    def clock(name: str) -> tuple[int | None, int | None]:
        levels = re.search(rf"Supported {name} frequencies.*((?:\n\w+: .*)+)", whole)
        current, top = fields.clock_levels(levels and levels[1])
        return fields.clock_levels(keys.get(f"{name} clock level"))[1] or current, top

    gpu = GpuFacts(
        index=index,
        vendor="amd",
        pci=pci.address(keys.get("pci bus")),
        pci_id=pci.device_id(0x1002, values.hexadecimal(keys.get("device id") or keys.get("card model"))),
        uuid=fields.uuid(values.hexadecimal(keys.get("unique id"))),
        model=values.text(keys.get("card series") or keys.get("device name")),
        arch=values.text(keys.get("gfx version")),
        vbios=values.text(keys.get("vbios version")),
        memory_bytes=values.count(keys.get("vram total memory (b)")),
        numa=values.numa_node(keys.get("(topology) numa node")),
        internals={f"{kind}_partition": values.text(keys.get(f"{kind} partition")) for kind in ("compute", "memory")},
    )
    (gpu.sm_mhz, gpu.max_sm_mhz), (gpu.memory_mhz, gpu.max_memory_mhz) = clock("sclk"), clock("mclk")
    return gpu
