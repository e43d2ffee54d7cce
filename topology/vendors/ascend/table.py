"""The table of `npu-smi info`. Each chip has two lines: that of its card, and its own.

| NPU   Name      | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|
| Chip  Phy-ID    | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
| 2     Ascend910 | OK            | 176.3       36                0    / 0             |
| 1     5         | 0000:97:00.0  | 0           0    / 0          3411 / 65536         |

The column after Chip is missing where a card has one chip, and is called Device on inference cards. The 950 heads
the first column "NPU ID", and gives its chip no number.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product, takewhile

from topology.model.errors import warn
from topology.sources import pci, values
from topology.sources.facts import DeviceFacts, Facts, GpuFacts
from topology.sources.text import Line, Text, without_repeats

SOURCE = "npu-smi info"
OWN_LINES = r"npu-smi|NPU|Chip|Bus-Id|^\s*[0-9]+\s|[0-9]\s*/\s*[0-9]"

# The table's bars are gone by the time that these are matched, and tabs part its cells.
_HEADER = r"NPU(?: ID)?\s+Name\s+Health"
_PROCESSES = re.compile(r"\s*NPU(?: ID)?\s+(?:Chip|Process)\s")
_READING = r"(?:[0-9.]+|-+|N/?A)"
_CARD = re.compile(
    r"\s*(?P<number>[0-9]{1,5})\s+(?P<name>\S[^\t]{0,40}?)\s+(?P<health>[A-Za-z][A-Za-z/]+)"
    rf"\s+{_READING}\s+{_READING}(?:\s|$)"  # power and temperature
)
_CHIP = re.compile(rf"\s*(?:[0-9]{{1,2}}\s+(?:(?P<number>[0-9]{{1,3}})\s+)?)?(?P<address>{pci.ADDRESS}|NA)(?:\s|$)")
_SIZE = re.compile(r"(?:[0-9]|NA)\s*/\s*([0-9]{1,9}|NA)")
_RELEASES_WITHOUT_PROCESSES = ("1.", "20.", "21.", "22.")
_IN_ORDER = ("OK", "WARNING")
_OUT_OF_ORDER = ("CRITICAL", "UNKNOWN")  # the second is a device that has not started


def read_tables(text: Text) -> Iterator[Facts]:
    """The facts of each such table in a text."""
    for lines in text.sections(_HEADER):
        rows = list(takewhile(lambda line: not _PROCESSES.match(line.text), without_repeats(lines)))
        facts = Facts(SOURCE, text.at(lines[0]), list(_chips(text, rows)))
        version = re.search(r"npu-smi \S+\s+Version: *([0-9]\S*)", text.whole)
        facts.software["driver"] = version[1] if version else None
        if _may_be_cut_off(facts, lines):
            facts.lists_all = False
            warn(f"{facts.origin}: npu-smi's table ends before its list of processes, so NPUs may be cut off")
        if len({gpu.index for gpu in facts.gpus}) < len(facts.gpus):
            raise text.error(lines[0], "two of this table's chips have one number: is it output of two hosts?")
        yield facts


def _may_be_cut_off(facts: Facts, lines: list[Line]) -> bool:
    """Whether the list of processes is missing. Older releases print none, nor do the modules that are on no bus."""
    is_old = (facts.software["driver"] or "").startswith(_RELEASES_WITHOUT_PROCESSES)
    is_on_a_bus = any(gpu.pci for gpu in facts.gpus)
    return is_on_a_bus and not is_old and not any(_PROCESSES.match(line.text) for line in lines)


def _chips(text: Text, rows: list[Line]) -> Iterator[GpuFacts]:
    sizes_in_a_row = 2 if any("HBM-Usage" in line.text for line in rows[:3]) else 1
    addresses = set()
    card, waiting = None, None
    for line in rows:
        chip = _CHIP.match(line.text)
        if chip and (waiting or _SIZE.search(line.text)):  # and not a line of lspci, pasted below the table
            sizes = _SIZE.findall(line.text)
            if not card or len(sizes) < sizes_in_a_row:
                raise text.error(line, "this chip's row of npu-smi's table is cut off")
            gpu = _gpu(card, chip, sizes[-1])
            if line == text.lines[-1]:  # not even a newline follows, so the size may have lost digits
                gpu.memory_bytes = None
            if gpu.pci in addresses:  # both chips of an Atlas 300I Duo are behind one PCI function
                gpu.pci = None
            if card["health"].upper() not in (*_IN_ORDER, *_OUT_OF_ORDER):
                health = f"the health of NPU {card['number']} is {card['health']!r}"
                warn(f"{text.at(line)}: {health}; `npu-smi info -t health` gives its code")
            addresses.add(gpu.pci)
            waiting = None
            yield gpu
        elif found := _CARD.match(line.text):
            if waiting:
                raise text.error(waiting, "this card's line is not followed by its chip's")
            card, waiting = found, line
    if waiting:
        raise text.error(waiting, "npu-smi's table is cut off")


def _gpu(card: re.Match[str], chip: re.Match[str], memory_mib: str) -> GpuFacts:
    name = card["name"]
    return GpuFacts(
        index=int(chip["number"] or card["number"]),
        card=int(card["number"]),
        vendor="ascend",
        model=name if name.startswith("Ascend") else f"Ascend {name}",
        pci=pci.address(chip["address"]),
        memory_bytes=values.size_bytes(memory_mib, "MiB"),
        failure=card["health"] if card["health"].upper() in _OUT_OF_ORDER else None,
    )


def fit_matrices_to_table(sources: Sequence[Facts]) -> None:
    """Make a matrix one of the table's chips. It may be one of cards, or have chips that a container lacks."""
    table = next((facts for facts in sources if facts.source == SOURCE), None)
    if not table:
        return
    chips = table.gpus
    cards = {chip.card for chip in chips}
    for matrix in sources:
        if not matrix.source.startswith("npu-smi topo"):
            continue
        labels = {gpu.index for gpu in matrix.gpus}
        if labels != cards and not table.lists_all:
            continue  # the chips that the table lacks may have been cut off
        has_all_chips = labels >= {chip.index for chip in chips}
        if not has_all_chips and not labels >= cards:
            continue  # they are of two hosts, which is said where they are joined
        is_of_cards = labels == cards or not has_all_chips
        becomes: dict[DeviceFacts, list[GpuFacts]] = {}
        for gpu in matrix.gpus:
            own = [chip for chip in chips if (chip.card if is_of_cards else chip.index) == gpu.index]
            becomes[gpu] = [replace(gpu, index=chip.index, card=chip.card) for chip in own]
        matrix.gpus = [chip for gpu in matrix.gpus for chip in becomes[gpu]]
        matrix.pairs = [
            pair._replace(a=a, b=b)
            for pair in matrix.pairs
            for a, b in product(becomes.get(pair.a, [pair.a]), becomes.get(pair.b, [pair.b]))
        ]
