"""`hy-smi`, which DTK also installs as `rocm-smi`: its plain table, its readings as lines or JSON, and its links.

The tables of `--showtopo` are rocm-smi's. No public output has the cells HSL and HSW, which are as users report them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations, takewhile

from topology.model.errors import warn
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts, Pair
from topology.sources.text import Line, Text, first_values, without_repeats
from topology.vendors.amd import tables
from topology.vendors.hygon import HSL, HSW, HYGON

SOURCE = "hy-smi"
MARKS = (
    r"hy-smi|^=+ *System Management Interface|\b[DH]CU(?:\[[0-9]|[0-9]+\s+[DH]CU[0-9]|\s+Temp| use)"
    r"|Card [Vv]endor.*(?:Haiguang|C-3000)|vram Total Memory \(MiB\)|--> (?:SN|OAM ID):"
)
"""What tells its output from that of AMD's rocm-smi."""
OWN_LINES = r"^\s*(?:===|[DHG][CP]U|Driver [Vv]ersion|Link )|%|N/A"

_DEVICE = "(?:DCU|HCU|GPU)"
_LABEL = rf"{_DEVICE}\[?[0-9]{{1,3}}\]?"
_TABLE_HEADER = rf"{_DEVICE}\s+Temp\s"
# "0    30.0c  38.0W   0.0%  auto  280.0W    0%   0%"
_ROW = re.compile(r"\s*([0-9]{1,3})\s")
# "HCU[0]  : PCI Bus: 0000:09:00.0 --> SN: 01-000206 --> OAM ID: 1"
_READING = re.compile(rf"\s*{_DEVICE}\[([0-9]{{1,3}})\]\s*:\s*(.*)")
_CARD = "card[0-9]{1,3}"
_NOT_A_TYPE = re.compile(r"[0-9.-]+|TRUE|FALSE|N/A", re.IGNORECASE)  # hops, weights, rates and access
_PAIR_KINDS = {"HSL": HSL.kind, "XGMI": HSL.kind, "HSW": HSW.kind, "PCIE": "PCIE"}


def read_hy_smi(text: Text) -> Iterator[Facts]:
    """The facts of each hy-smi output in a text."""
    for lines in text.sections(_TABLE_HEADER):
        yield _plain_table(text, lines)
    for lines in text.sections(rf"{_LABEL}(?:\s+{_LABEL})+\s*$"):
        yield from _links(text, lines)
    yield from _readings(text)
    for origin, document in text.json(_CARD):
        gpus = []
        for name, card in document.items() if isinstance(document, dict) else ():
            if re.fullmatch(_CARD, name) and isinstance(card, dict):
                gpus.append(_gpu(int(name.removeprefix("card")), card))
        yield Facts(SOURCE, origin, gpus, lists_all=False)


def _plain_table(text: Text, lines: list[Line]) -> Facts:
    """It has no model, address or memory size, so it gives the GPUs' numbers alone."""
    facts = Facts(SOURCE, text.at(lines[0]))
    for line in takewhile(lambda line: not line.text.lstrip().startswith("="), without_repeats(lines[1:])):
        row = _ROW.match(line.text)
        has_readings = "%" in line.text or "N/A" in line.text
        if row and has_readings:
            facts.gpus.append(GpuFacts(index=int(row[1]), vendor=HYGON.name))
        if row and text.ends_with(line):
            if not has_readings:
                raise text.error(line, "the row is cut off")
            warn(f"{text.at(line)}: hy-smi's table has no closing line, so GPUs may be cut off")
    return facts


def _links(text: Text, lines: list[Line]) -> Iterator[Facts]:
    """A square table, if it is that of the link types. Those of hops and weights add nothing."""
    labels, cells = tables.read_table(text, [Line(lines[0].number, ""), *lines], _LABEL)
    gpus = [GpuFacts(index=values.index(label.strip("DHGCPU[]")), vendor=HYGON.name) for label in labels]
    positions = list(combinations(range(len(gpus)), 2))
    if all(_NOT_A_TYPE.fullmatch(cells[a][b]) for a, b in positions):
        return
    pairs = []
    for a, b in positions:
        if cells[a][b].upper() not in _PAIR_KINDS:
            raise text.error(lines[0], f"{cells[a][b][:20]!r}, from {labels[a]} to {labels[b]}, is no type of link")
        if cells[a][b] != cells[b][a]:
            raise text.error(lines[0], f"{labels[a]} to {labels[b]} is {cells[a][b]}, but {cells[b][a]} the other way")
        pairs.append(Pair(gpus[a], gpus[b], _PAIR_KINDS[cells[a][b].upper()]))
    for gpu in gpus:
        gpu.peers_known = True
    yield Facts(SOURCE, text.at(lines[0]), gpus, pairs=pairs, shows_best_links=True)


def _readings(text: Text) -> Iterator[Facts]:
    """The "HCU[n] : key: value" lines that the `--show...` options print."""
    by_gpu: dict[int, list[Line]] = defaultdict(list)
    for line in text.lines:
        if found := _READING.match(line.text):
            by_gpu[int(found[1])].append(Line(line.number, found[2]))
    if by_gpu:
        gpus = [_gpu(index, first_values(lines)) for index, lines in sorted(by_gpu.items())]
        facts = Facts(SOURCE, text.at(by_gpu[min(by_gpu)][0]), gpus, lists_all=False)
        facts.software["driver"] = values.text(first_values(text.lines).get("Driver Version"))
        yield facts


def _gpu(index: int, readings: Mapping[str, object]) -> GpuFacts:
    keys = {key.lower(): str(value) for key, value in readings.items()}
    address, _, _ = keys.get("pci bus", "").partition("-->")
    return GpuFacts(
        index=index,
        vendor=HYGON.name,
        pci=pci.address(address),
        pci_id=pci.device_id(HYGON.pci_vendor, values.hexadecimal(keys.get("device id"))),
        model=values.text(keys.get("card series")),
        vbios=values.text(keys.get("vbios version")),
        memory_bytes=values.size_bytes(keys.get("vram total memory (mib)"), "MiB")
        or values.count(keys.get("vram total memory (b)")),
        numa=values.numa_node(keys.get("numa node") or keys.get("(topology) numa node")),
    )
