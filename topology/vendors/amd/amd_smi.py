"""`amd-smi static`, `topology` and `xgmi`, as text or JSON."""

import re
from collections.abc import Iterator
from typing import Any

from topology.model.errors import TopologyError
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text, key_and_value
from topology.vendors.amd import fields, tables

_TABLES = {"ACCESS": "access", "WEIGHT": "weight", "LINK TYPE": "type", "NUMA BW": "bandwidth"}
_JSON_TABLES = {"access": "link_status", "weight": "weight", "type": "link_type", "bandwidth": "bandwidth"}
_LINK_METRIC = re.compile(rf"\s*GPU([0-9]{{1,3}})\s+({pci.ADDRESS})\s+[0-9]+ Gb/s\s*([0-9]+) Gb/s\s*(\S+)")
_LINK_STATUS = re.compile(rf"\s*GPU([0-9]{{1,3}})\s+({pci.ADDRESS})((?:\s+(?:[UDX]|SELF|N/A))+)")

Readings = list[tuple[str, str]]
"""In order, each value under its "heading/key"."""


def read_amd_smi(text: Text) -> Iterator[Facts]:
    yield from _topology_tables(text)
    yield from _link_metrics(text)
    yield from _link_states(text)
    blocks = [lines for lines in text.sections(r"[GC]PU: +[0-9]{1,3}$") if "GPU" in lines[0].text]
    if blocks:
        described = [(values.index(lines[0].text), _text_readings(lines)) for lines in blocks]
        yield _static(text.at(blocks[0][0]), described)
    for origin, document in text.json("gpu"):
        entries = document.get("gpu_data", [document]) if isinstance(document, dict) else document
        try:
            if any("links" in entry for entry in entries):
                yield _json_topology(origin, entries)
            else:
                yield _static(origin, [(values.index(entry["gpu"]), list(_flatten(entry))) for entry in entries])
        except (KeyError, TypeError, AttributeError, IndexError, RecursionError):
            raise TopologyError(f"{origin}: JSON that is not shaped like amd-smi's") from None


def _topology_tables(text: Text) -> Iterator[Facts]:
    found: dict[str, tables.Table] = {}
    labels, first = None, None
    for lines in text.sections(r"[A-Z][A-Z -]* TABLE:$"):
        if name := _TABLES.get(" ".join(lines[0].text.split()[:-1])):
            columns, table = tables.read_table(text, lines, pci.ADDRESS)
            if (labels or columns) != columns or found.setdefault(name, table) != table:
                raise text.error(lines[0], "a second, different table: is this output of two hosts?")
            labels, first = columns, first or lines[0]
    if labels and first:
        gpus = [GpuFacts(index=n, vendor="amd", pci=pci.address(label)) for n, label in enumerate(labels)]
        yield Facts("amd-smi", text.at(first), gpus, pairs=list(tables.pairs(gpus, found)))


def _json_topology(origin: str, entries: list[dict[str, Any]]) -> Facts:
    gpus = [GpuFacts(index=values.index(e["gpu"]), vendor="amd", pci=pci.address(e.get("bdf"))) for e in entries]
    found = {
        name: [[str(entry["links"][n][key]) for n in range(len(entries))] for entry in entries]
        for name, key in _JSON_TABLES.items()
        if key in entries[0]["links"][0]
    }
    return Facts("amd-smi", origin, gpus, pairs=list(tables.pairs(gpus, found)))


def _link_metrics(text: Text) -> Iterator[Facts]:
    """The real rate of a link, where older kernels report 50 GB/s for every generation."""
    rows = [(line, found) for line in text.lines if (found := _LINK_METRIC.match(line.text))]
    if rows:
        gpus = [
            GpuFacts(
                index=int(row[1]),
                vendor="amd",
                pci=pci.address(row[2]),
                link_gbyte_s=int(row[3][:12]) / 8 or None if row[4] == "XGMI" else None,
            )
            for _, row in rows
        ]
        yield Facts("amd-smi xgmi", text.at(rows[0][0]), gpus)


def _link_states(text: Text) -> Iterator[Facts]:
    """By port or by peer, which give the same count. An unused port may be down, so only those up are counted."""
    for lines in text.sections("(?:GPU LINK PORT|XGMI LINK) STATUS:$"):
        rows = [found for line in lines if (found := _LINK_STATUS.fullmatch(line.text))]
        if len({len(row[3].split()) for row in rows}) > 1:
            raise text.error(lines[0], "the rows of this table differ in length: is it cut off?")
        if any({"U", "D"}.intersection(row[3].split()) for row in rows):
            gpus = [
                GpuFacts(index=int(row[1]), vendor="amd", pci=pci.address(row[2]), active_links=row[3].count("U"))
                for row in rows
            ]
            yield Facts("amd-smi xgmi", text.at(lines[0]), gpus, lists_all=False)


def _text_readings(lines: list[Line]) -> Readings:
    readings, heading = [], ""
    for key, value in map(key_and_value, lines[1:]):
        if value:
            readings.append((f"{heading}/{key.lower()}", value))
        elif value is not None and key != "FREQUENCY_LEVELS":
            heading = key.lower()
    return readings


def _flatten(entry: dict[str, Any], heading: str = "") -> Iterator[tuple[str, str]]:
    for key, value in entry.items():
        if isinstance(value, dict) and "value" in value:
            yield f"{heading}/{key}", f"{value['value']} {value.get('unit', '')}"
        elif isinstance(value, dict):
            yield from _flatten(value, heading if key == "frequency_levels" else key)
        elif key == "cache_info" and isinstance(value, list):
            for position, cache in enumerate(value):
                yield from _flatten(cache, f"cache_{position}")
        else:
            yield f"{heading}/{key.lower()}", str(value)


def _static(origin: str, described: list[tuple[int | None, Readings]]) -> Facts:
    facts = Facts("amd-smi", origin, lists_all=False)
    for index, readings in described:
        keys = dict(reversed(readings))
        facts.gpus.append(_gpu(index, keys))
        driver = values.text(keys.get("driver/version"))
        if driver and driver[0].isdigit():  # a driver built into the kernel gives the kernel's banner
            facts.software["driver"] = driver
    return facts


def _gpu(index: int | None, keys: dict[str, str]) -> GpuFacts:
    def clock(name: str) -> tuple[int | None, int | None]:
        levels = (value for key, value in keys.items() if key.startswith(f"{name}/level"))
        current = keys.get(f"{name}/level {keys.get(f'{name}/current level')}")
        return values.count(current), fields.clock_levels(" ".join(levels))[1]

    mode = keys.get("partition/compute_partition") or keys.get("partition/accelerator_partition")
    gpu = GpuFacts(
        index=index,
        vendor="amd",
        pci=pci.address(keys.get("bus/bdf") or keys.get("/bdf")),
        pci_id=pci.device_id(0x1002, values.hexadecimal(keys.get("asic/device_id"))),
        model=values.text(keys.get("asic/market_name")),
        arch=values.text(keys.get("asic/target_graphics_version")),
        sm_count=values.count(keys.get("asic/num_compute_units")),
        vbios=values.text(keys.get("vbios/part_number") or keys.get("ifwi/part_number")),
        memory_bytes=values.size_bytes(keys.get("vram/size"), "MB"),
        memory_bus_bits=values.count(keys.get("vram/bit_width")),
        numa=values.numa_node(keys.get("numa/node")),
        pcie_gen=pci.generation(keys.get("bus/max_pcie_speed")),
        pcie_max_width=values.count(keys.get("bus/max_pcie_width")),
        partition_number=values.index(keys.get("partition/partition_id")),
        internals={
            "compute_partition": values.text(mode),
            "memory_partition": values.text(keys.get("partition/memory_partition")),
            **_caches(keys),
        },
    )
    (gpu.sm_mhz, gpu.max_sm_mhz), (gpu.memory_mhz, gpu.max_memory_mhz) = clock("sys"), clock("mem")
    return gpu


def _caches(keys: dict[str, str]) -> dict[str, int | None]:
    found = {"l1_bytes": 0, "l2_bytes": 0, "sqc_count": 0}
    for cache in (key.partition("/")[0] for key in keys if key.endswith("/cache_level")):
        level = values.count(keys[f"{cache}/cache_level"])
        if "INST_CACHE" in keys.get(f"{cache}/cache_properties", ""):
            found["sqc_count"] += values.count(keys.get(f"{cache}/num_cache_instance")) or 0
        elif level in (1, 2):
            size = values.size_bytes(keys.get(f"{cache}/cache_size"), "KB") or 0
            found[f"l{level}_bytes"] = max(found[f"l{level}_bytes"], size)
    return {name: value or None for name, value in found.items()}
