"""`lscpu` and `ibstat`."""

import re
from collections.abc import Iterator
from typing import Any

from topology.sources import values
from topology.sources.facts import Facts, NicFacts
from topology.sources.linux.cpu import nominal_mhz, peak_rates
from topology.sources.linux.nics import LINK_LAYERS
from topology.sources.text import Line, Text, first_values, key_and_value

_NUMA_CPUS = re.compile(r"NUMA node([0-9]{1,4}) CPU\(s\)")


def read_lscpu(text: Text) -> Iterator[Facts]:
    """People often paste a few lines of it, so any of its keys will do."""
    for lines in list(text.sections(r"Architecture:\s+\w+$")) or [text.lines]:
        keys = first_values(lines)
        if keys.keys() & {"Model name", "Socket(s)", "Core(s) per socket", "NUMA node(s)"}:
            yield _lscpu(text, lines, keys)


def _lscpu(text: Text, lines: list[Line], keys: dict[str, str]) -> Facts:
    facts = Facts("lscpu", text.at(lines[0]))
    kinds: list[dict[str, str]] = [{}]  # a processor with two kinds of core has a block for each
    for key, value in map(key_and_value, lines):
        if key == "Model name" and key in kinds[-1]:
            if value == kinds[0][key]:
                break
            if not (value or "").startswith(("Cortex", "Neoverse")):
                raise text.error(lines[0], "lscpu names two different processors: is this evidence of two hosts?")
            kinds.append({})
        if value:
            kinds[-1].setdefault(key, value)
        if (node := _NUMA_CPUS.fullmatch(key)) and (cpus := values.cpu_list(value)):
            facts.numa_cpus[int(node[1])] = cpus
    sockets = values.count(keys.get("Socket(s)"))
    cores = [(values.count(kind.get("Core(s) per socket")) or 0) * (sockets or 0) for kind in kinds]
    names = [" ".join(kind.get("Model name", "").split()) for kind in kinds]
    online = values.cpu_list(keys.get("On-line CPU(s) list"))  # "CPU(s)" counts offline ones too
    cpu: dict[str, Any] = {
        "model": " + ".join(sorted(filter(None, names))) or None,
        "arch": keys.get("Architecture"),
        "vendor": keys.get("Vendor ID"),
        "family": values.index(keys.get("CPU family")),
        "model_number": values.index(keys.get("Model")) if "CPU family" in keys else None,
        "sockets": sockets,
        "cores": sum(cores) if all(cores) else None,
        "threads": len(online) if online else values.count(keys.get("CPU(s)")),
        "numa_nodes": len(facts.numa_cpus) or values.count(keys.get("NUMA node(s)")),
    }
    bogomips = keys.get("BogoMIPS") if "CPU family" in keys else None
    clocks = [values.positive(k.get("CPU max MHz")) or nominal_mhz(n, bogomips) for k, n in zip(kinds, names)]
    facts.cpu = cpu | peak_rates(cpu, zip(names, cores, clocks), keys.get("Flags", "").split())
    facts.host["virtual_machine"] = "Hypervisor vendor" in keys or None
    return facts


def read_ibstat(text: Text) -> Iterator[Facts]:
    adapters = text.sections(r"CA\s+['‘][^'’]+['’]")  # noqa: RUF001
    for lines in adapters:
        yield Facts("ibstat", text.at(lines[0]), nics=[_adapter(text, lines)])


def _adapter(text: Text, lines: list[Line]) -> NicFacts:
    keys = first_values(lines)
    ports = [first_values(port) for port in Text(text.origin, lines).sections(r"Port\s+[0-9]+:")]
    port = max(ports, key=lambda p: (p.get("State") == "Active", values.positive(p.get("Rate")) or 0), default={})
    return NicFacts(
        name=lines[0].text.split()[1][1:-1],
        rdma=True,
        network=LINK_LAYERS.get(port.get("Link layer")),
        active=port["State"] == "Active" if "State" in port else None,
        rate_gbit_s=values.positive(port.get("Rate")),
        guids=values.guids(keys.get("Node GUID"), port.get("Port GUID")),
        firmware=values.text(keys.get("Firmware version")),
    )
