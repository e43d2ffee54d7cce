"""The table that `mx-smi` prints when it is given no options. Each GPU has a row of two lines.

    | 0     MetaX C500 | 0           Off | 0000:0e:00.0        | 0%          Disabled |
    | 57W / 350W       | 35C          P0 | 826/65536 MiB       | Available            |

Before release 2.2, the GPU's number stands where the board's does now, and the second cell is missing.
"""

import re
from collections.abc import Iterator

from topology.model.errors import warn
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text, first_values

SOURCE = "mx-smi table"
OWN_LINES = rf"-SMI|-smi|Version|System Management|Timestamp|Attached|Bus-id|Usage|MiB|[Pp]rocess|End of|{pci.ADDRESS}"

_TITLE = r"(?:MX|HT)-SMI\s+[0-9]+\.[0-9]"
_ROW = (
    r"(?P<board>[0-9]{1,3})\s+(?P<name>[A-Z]\S*(?: \S+)*?)\s+(?:(?P<gpu>[0-9]{1,3})\s+)?(?:(?:On|Off|N/A)\s+)?"
    rf"(?P<address>{pci.ADDRESS})"
)
# A board's further GPUs have neither its number nor its name.
_FURTHER_ROW = rf"(?P<gpu>[0-9]{{1,3}})\s+(?:On|Off|N/A)\s+(?P<address>{pci.ADDRESS})"
_MEMORY = re.compile(r"[0-9]\s*/\s*([0-9]+)\s*MiB")
_UNAVAILABLE = re.compile(r"\b(?:Not Available|Unavailable)\b")


def read_tables(text: Text) -> Iterator[Facts]:
    """The facts of each such table in a text."""
    for lines in text.sections(_TITLE):
        facts = Facts(SOURCE, text.at(lines[0]))
        driver = re.search(r"Driver Version: *(\S+)", lines[0].text)
        facts.software["driver"] = driver[1] if driver else None
        for row in Text(text.origin, lines).sections(_FURTHER_ROW, _ROW):
            facts.gpus.append(_gpu(text, row, facts.gpus[-1].model if facts.gpus else None))
        attached = values.count(first_values(text.lines).get("Attached GPUs"))
        if not any("Process" in line.text for line in lines) and attached != len(facts.gpus):
            facts.lists_all = False
            warn(f"{facts.origin}: mx-smi's table ends before its list of processes, so GPUs may be cut off")
        elif attached and attached > len(facts.gpus):
            facts.lists_all = False
            warn(f"{facts.origin}: mx-smi says that {attached} GPUs are attached, but its table has {len(facts.gpus)}")
        yield facts


def _gpu(text: Text, row: list[Line], model_above: str | None) -> GpuFacts:
    first = row[0].text.strip()
    found = re.match(_FURTHER_ROW, first) or re.match(_ROW, first)
    assert found
    readings = next((line.text for line in row[1:] if line.text.strip()), None)
    if readings is None:
        raise text.error(row[0], "the row is cut off")
    cells = found.groupdict()
    memory = _MEMORY.search(readings)
    failure = _UNAVAILABLE.search(readings)
    return GpuFacts(
        index=int(cells["gpu"] or cells["board"]),
        vendor="metax",
        model=cells.get("name", model_above),
        pci=pci.address(cells["address"]),
        memory_bytes=values.size_bytes(memory[1], "MiB") if memory else None,
        failure=failure[0] if failure else None,
    )
