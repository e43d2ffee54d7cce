"""`lscpu` and `ibstat`."""

import re
from collections.abc import Iterator
from typing import Any

from topology.sources import values
from topology.sources.facts import Facts, NicFacts
from topology.sources.linux.cpu_rates import CoreKind, model_name, nominal_mhz, peak_rates
from topology.sources.linux.nics import LINK_LAYERS
from topology.sources.text import Line, Text, first_values, key_and_value

_NUMA_CPUS = re.compile(r"NUMA node([0-9]{1,4}) CPU\(s\)")
_LSCPU_KEYS = {"Model name", "Socket(s)", "Core(s) per socket", "NUMA node(s)"}
_MIXED_CORES = ("Cortex", "Neoverse")  # Arm's, of which one processor may have two kinds


def read_lscpu(text: Text) -> Iterator[Facts]:
    """The facts in each `lscpu` output. People often paste a few lines of it, so any of its main keys will do."""
    outputs = list(text.sections(r"Architecture:\s+\w+$")) or [text.lines]
    for lines in outputs:
        keys = first_values(lines)
        if keys.keys() & _LSCPU_KEYS:
            yield _lscpu_facts(text, lines, keys)


def _lscpu_facts(text: Text, lines: list[Line], keys: dict[str, str]) -> Facts:
    facts = Facts("lscpu", text.at(lines[0]))
    blocks, facts.numa_cpus = _core_blocks_and_numa_cpus(text, lines)
    sockets = values.count(keys.get("Socket(s)"))
    is_x86 = "CPU family" in keys
    kinds = [_core_kind(block, sockets, keys.get("BogoMIPS") if is_x86 else None) for block in blocks]
    core_counts = [kind.cores for kind in kinds]
    online = values.cpu_list(keys.get("On-line CPU(s) list"))  # "CPU(s)" counts offline ones too
    cpu: dict[str, Any] = {
        "model": model_name(kind.name for kind in kinds),
        "arch": keys.get("Architecture"),
        "vendor": keys.get("Vendor ID"),
        "family": values.index(keys.get("CPU family")),
        "model_number": values.index(keys.get("Model")) if is_x86 else None,
        "sockets": sockets,
        "cores": sum(core_counts) if all(core_counts) else None,
        "threads": len(online) if online else values.count(keys.get("CPU(s)")),
        "numa_nodes": len(facts.numa_cpus) or values.count(keys.get("NUMA node(s)")),
    }
    facts.cpu = cpu | peak_rates(cpu, kinds, keys.get("Flags", "").split())
    facts.host["virtual_machine"] = True if "Hypervisor vendor" in keys else None
    return facts


def _core_blocks_and_numa_cpus(
    text: Text, lines: list[Line]
) -> tuple[list[dict[str, str]], dict[int, tuple[int, ...]]]:
    """The keys of each kind of core, for which lscpu prints a block each; and the CPUs of each NUMA node."""
    blocks: list[dict[str, str]] = [{}]
    numa_cpus: dict[int, tuple[int, ...]] = {}
    for line in lines:
        key, value = key_and_value(line)
        if key == "Model name" and blocks[-1].get(key, value) != value:
            if value == blocks[0][key]:  # the same output, pasted again
                break
            if not (value or "").startswith(_MIXED_CORES):
                raise text.error(lines[0], "lscpu names two different processors: is this evidence of two hosts?")
            blocks.append({})
        if value:
            blocks[-1].setdefault(key, value)
        node = _NUMA_CPUS.fullmatch(key)
        if node and (cpus := values.cpu_list(value)):
            numa_cpus.setdefault(int(node[1]), cpus)
    return blocks, numa_cpus


def _core_kind(block: dict[str, str], sockets: int | None, x86_bogomips: str | None) -> CoreKind:
    name = " ".join(block.get("Model name", "").split())
    per_socket = values.count(block.get("Core(s) per socket"))
    cores = per_socket * sockets if per_socket and sockets else 0
    mhz = values.positive(block.get("CPU max MHz")) or nominal_mhz(name, x86_bogomips)
    return CoreKind(name, cores, mhz)


def read_ibstat(text: Text) -> Iterator[Facts]:
    """The facts of each adapter that `ibstat` lists. Editors may have curled the quotes around its name."""
    adapters = text.sections(r"CA\s+['‘][^'’]+['’]")  # noqa: RUF001
    for lines in adapters:
        yield Facts("ibstat", text.at(lines[0]), nics=[_adapter(text, lines)])


def _adapter(text: Text, lines: list[Line]) -> NicFacts:
    """With several ports, the best one speaks for the adapter."""
    keys = first_values(lines)
    ports = [first_values(port) for port in Text(text.origin, lines).sections(r"Port\s+[0-9]+:")]
    port = max(ports, key=_active_then_fast, default={})
    quoted_name = lines[0].text.split()[1]
    return NicFacts(
        name=quoted_name[1:-1],
        rdma=True,
        network=LINK_LAYERS.get(port.get("Link layer")),
        active=port["State"] == "Active" if "State" in port else None,
        rate_gbit_s=values.positive(port.get("Rate")),
        guids=values.guids(keys.get("Node GUID"), port.get("Port GUID")),
        firmware=values.text(keys.get("Firmware version")),
    )


def _active_then_fast(port: dict[str, str]) -> tuple[bool, float]:
    return port.get("State") == "Active", values.positive(port.get("Rate")) or 0
