"""`numactl -H`: the CPUs and the memory of each NUMA node.

available: 2 nodes (0-1)
node 0 cpus: 0 1 2 3
node 0 size: 773676 MB
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from topology.sources import values
from topology.sources.facts import Facts
from topology.sources.text import Line, Text

OWN_LINES = r"^\s*(?:available: |node\s+(?:[0-9]|distances)|[0-9]+:?(?:\s+[0-9]+)+$)"

_AVAILABLE = re.compile(r"available:\s+([0-9]{1,4}) nodes")
_CPUS = r"node\s+([0-9]{1,4})\s+cpus:"
_SIZE = re.compile(r"node\s+([0-9]{1,4})\s+size:\s+([0-9]{1,12}) MB")
_ONLY_NUMBERS = re.compile(r"[0-9\s]*")


def read_numactl(text: Text) -> Iterator[Facts]:
    """The facts of the output in a text. Nodes without CPUs, such as a GPU's memory, are left out as in sysfs."""
    sections = list(text.sections(_CPUS)) if "cpus:" in text.whole else []
    if not sections:
        return
    cpus_by_node: dict[int, tuple[int, ...]] = {}
    for lines in sections:
        node = int(re.findall(_CPUS, lines[0].text)[0])
        cpus = _cpus(text, lines)
        if cpus_by_node.setdefault(node, cpus) != cpus:
            raise text.error(lines[0], f"node {node} is listed twice with other CPUs: is this output of two hosts?")
    sizes_mib = {int(node): int(size) for node, size in _SIZE.findall(text.whole)}
    _check_whole(text, sections[-1][0], len(cpus_by_node), len(sizes_mib))

    facts = Facts("numactl", text.at(sections[0][0]))
    facts.numa_cpus = {node: cpus for node, cpus in sorted(cpus_by_node.items()) if cpus}
    threads = {cpu for cpus in facts.numa_cpus.values() for cpu in cpus}
    facts.cpu = {"numa_nodes": len(facts.numa_cpus) or None, "threads": len(threads) or None}
    if facts.numa_cpus.keys() <= sizes_mib.keys():
        facts.host["memory_bytes"] = values.size_bytes(sum(sizes_mib[node] for node in facts.numa_cpus), "MB")
    yield facts


def _cpus(text: Text, lines: list[Line]) -> tuple[int, ...]:
    """The CPUs in a node's first line, and in those onto which a mail program wrapped it."""
    wrapped = takewhile(lambda line: _ONLY_NUMBERS.fullmatch(line.text), lines[1:])
    words = lines[0].text.partition(":")[2].split()
    for line in wrapped:
        words += line.text.split()
    cpus = values.cpu_list(",".join(words))
    if words and not cpus:
        raise text.error(lines[0], "numactl's list of CPUs is shortened or damaged")
    return cpus or ()


def _check_whole(text: Text, last_cpus: Line, listed: int, with_size: int) -> None:
    available = _AVAILABLE.search(text.whole)
    if available and listed < int(available[1]):
        raise text.error(last_cpus, f"numactl's output is cut off after {listed} of its {available[1]} nodes")
    if 0 < with_size < listed and text.ends_with(last_cpus):
        raise text.error(last_cpus, "numactl's output is cut off in its last node")
