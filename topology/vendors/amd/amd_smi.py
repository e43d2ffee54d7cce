"""`amd-smi static`, `topology` and `xgmi`, as text or JSON."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from topology.model.errors import TopologyError
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text, key_and_value, without_repeats
from topology.vendors.amd import fields, tables

_TABLES = {"ACCESS": "access", "WEIGHT": "weight", "LINK TYPE": "type", "NUMA BW": "bandwidth"}
_JSON_TABLES = {"access": "link_status", "weight": "weight", "type": "link_type", "bandwidth": "bandwidth"}

# "LINK TYPE TABLE:"
_TABLE_TITLE = r"[A-Z][A-Z -]* TABLE:$"
# "GPU: 0", or "CPU: 0", which ends the GPU's block before it
_DEVICE_TITLE = r"[GC]PU: +[0-9]{1,3}$"
_LINK_STATUS_TITLE = "(?:GPU LINK PORT|XGMI LINK) STATUS:$"
_ROW_START = rf"\s*GPU(?P<index>[0-9]{{1,3}})\s+(?P<address>{pci.ADDRESS})"
# "GPU0  0000:0c:00.0  32 Gb/s  512 Gb/s  XGMI": a lane's rate, then the link's
_LINK_METRIC = re.compile(_ROW_START + r"\s+[0-9]+ Gb/s\s*(?P<gbit_s>[0-9]+) Gb/s\s*(?P<link_type>\S+)")
# "GPU0  0000:0c:00.0  U  U  D  X": up, down or disabled
_LINK_STATUS = re.compile(_ROW_START + r"(?P<states>(?:\s+(?:[UDX]|SELF|N/A))+)")


class _StaticBlock(NamedTuple):
    """What `amd-smi static` says of one GPU, with each value under its "heading/key"."""

    gpu_index: int | None
    readings: dict[str, str]


def read_amd_smi(text: Text) -> Iterator[Facts]:
    """The facts of each amd-smi output in a text."""
    yield from _topology_tables(text)
    yield from _link_metrics(text)
    yield from _link_states(text)
    yield from _static_text(text)
    for origin, document in text.json("gpu"):
        yield _json_output(origin, document)


def _static_text(text: Text) -> Iterator[Facts]:
    sections = [lines for lines in text.sections(_DEVICE_TITLE) if "GPU" in lines[0].text]
    if sections:
        blocks = [_static_block(lines[0].text, _text_readings(lines)) for lines in sections]
        yield _static(text.at(sections[0][0]), blocks)


def _json_output(origin: str, document: Any) -> Facts:
    """`topology --json` or `static --json`: a list of GPUs, that list under "gpu_data", or one GPU alone."""
    entries = document.get("gpu_data", [document]) if isinstance(document, dict) else document
    try:
        if any("links" in entry for entry in entries):
            return _json_topology(origin, entries)
        return _static(origin, [_static_block(entry["gpu"], list(_json_readings(entry))) for entry in entries])
    except (KeyError, TypeError, AttributeError, IndexError, RecursionError):
        raise TopologyError(f"{origin}: JSON that is not shaped like amd-smi's") from None


def _topology_tables(text: Text) -> Iterator[Facts]:
    """The GPU-by-GPU tables of `amd-smi topology`, which label each GPU with its PCI address."""
    by_name: dict[str, tables.Table] = {}
    addresses: list[str] = []
    first_title = None
    for lines in text.sections(_TABLE_TITLE):
        title = lines[0]
        name = _TABLES.get(" ".join(title.text.split()[:-1]))
        if not name:
            continue
        labels, table = tables.read_table(text, lines, pci.ADDRESS)
        other_gpus = bool(addresses) and labels != addresses
        other_cells = name in by_name and by_name[name] != table
        if other_gpus or other_cells:
            raise text.error(title, "a second, different table: is this output of two hosts?")
        by_name[name] = table
        addresses = labels
        first_title = first_title or title
    if addresses and first_title:
        gpus = [GpuFacts(index=index, vendor="amd", pci=pci.address(label)) for index, label in enumerate(addresses)]
        yield Facts("amd-smi", text.at(first_title), gpus, pairs=list(tables.pairs(gpus, by_name)))


def _json_topology(origin: str, entries: list[dict[str, Any]]) -> Facts:
    """The same tables from JSON, where each GPU has a list of its links to all GPUs."""
    gpus = []
    for entry in entries:
        gpus.append(GpuFacts(index=values.index(entry["gpu"]), vendor="amd", pci=pci.address(entry.get("bdf"))))
    by_name = {}
    for name, key in _JSON_TABLES.items():
        if key in entries[0]["links"][0]:
            by_name[name] = [_json_row(entry, key, len(entries)) for entry in entries]
    return Facts("amd-smi", origin, gpus, pairs=list(tables.pairs(gpus, by_name)))


def _json_row(entry: dict[str, Any], key: str, gpu_count: int) -> list[str]:
    return [str(entry["links"][peer][key]) for peer in range(gpu_count)]


def _gpu_of_row(row: re.Match[str]) -> GpuFacts:
    return GpuFacts(index=int(row["index"]), vendor="amd", pci=pci.address(row["address"]))


def _link_metrics(text: Text) -> Iterator[Facts]:
    """The real rate of a link, where older kernels report 50 GB/s for every generation."""
    gpus = []
    first_line = None
    for line in without_repeats(text.lines):
        row = _LINK_METRIC.match(line.text)
        if not row:
            continue
        gpu = _gpu_of_row(row)
        if row["link_type"] == "XGMI":
            gbit_s = int(row["gbit_s"][:12])  # a damaged file may hold more digits than a float does
            gpu.link_gbyte_s = gbit_s / 8 or None
        gpus.append(gpu)
        first_line = first_line or line
    if first_line:
        yield Facts("amd-smi xgmi", text.at(first_line), gpus)


def _link_states(text: Text) -> Iterator[Facts]:
    """Each GPU's count of links that are up, from a table by port or by peer. An unused port may be down."""
    for lines in text.sections(_LINK_STATUS_TITLE):
        gpus = []
        row_lengths = set()
        states_seen: set[str] = set()
        for line in without_repeats(lines):
            row = _LINK_STATUS.fullmatch(line.text)
            if not row:
                continue
            states = row["states"].split()
            row_lengths.add(len(states))
            states_seen.update(states)
            gpu = _gpu_of_row(row)
            gpu.active_links = states.count("U")
            gpus.append(gpu)
        if len(row_lengths) > 1:
            raise text.error(lines[0], "the rows of this table differ in length: is it cut off?")
        if "U" in states_seen or "D" in states_seen:
            yield Facts("amd-smi xgmi", text.at(lines[0]), gpus, lists_all=False)


def _text_readings(lines: list[Line]) -> list[tuple[str, str]]:
    """Each value of a GPU's block with its "heading/key". A key without a value is a heading."""
    readings = []
    heading = ""
    for line in lines[1:]:
        key, value = key_and_value(line)
        if value:
            readings.append((f"{heading}/{key.lower()}", value))
        elif value is not None and key != "FREQUENCY_LEVELS":  # levels stay under their clock's heading
            heading = key.lower()
    return readings


def _json_readings(entry: dict[str, Any], heading: str = "") -> Iterator[tuple[str, str]]:
    """Each value of a GPU's JSON, named and spelled as in the text output."""
    for key, value in entry.items():
        if isinstance(value, dict) and "value" in value:
            yield f"{heading}/{key}", f"{value['value']} {value.get('unit', '')}"
        elif isinstance(value, dict):
            yield from _json_readings(value, heading if key == "frequency_levels" else key)
        elif key == "cache_info" and isinstance(value, list):
            for position, cache in enumerate(value):
                yield from _json_readings(cache, f"cache_{position}")
        else:
            yield f"{heading}/{key.lower()}", str(value)


def _static_block(label: object, readings: list[tuple[str, str]]) -> _StaticBlock:
    """A GPU's block from its number and its readings. Of a key that is repeated, the first value counts."""
    return _StaticBlock(values.index(label), dict(reversed(readings)))


def _static(origin: str, blocks: list[_StaticBlock]) -> Facts:
    facts = Facts("amd-smi", origin, lists_all=False)
    for block in blocks:
        facts.gpus.append(_gpu(block.gpu_index, block.readings))
        driver = values.text(block.readings.get("driver/version"))
        if driver and driver[0].isdigit():  # a driver built into the kernel gives the kernel's banner
            facts.software["driver"] = driver
    return facts


def _clock(keys: dict[str, str], name: str) -> fields.Clock:
    """The clock "sys" or "mem", which lists its levels and names the one in use."""
    levels = [value for key, value in keys.items() if key.startswith(f"{name}/level")]
    current_level = keys.get(f"{name}/current level")
    current_mhz = values.count(keys.get(f"{name}/level {current_level}"))
    return fields.Clock(current_mhz, fields.clock_levels(" ".join(levels)).max_mhz)


def _gpu(index: int | None, keys: dict[str, str]) -> GpuFacts:
    mode = keys.get("partition/compute_partition") or keys.get("partition/accelerator_partition")
    gpu = GpuFacts(
        index=index,
        vendor="amd",
        pci=pci.address(keys.get("bus/bdf") or keys.get("/bdf")),
        pci_id=pci.device_id(fields.PCI_VENDOR, values.hexadecimal(keys.get("asic/device_id"))),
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
    gpu.sm_mhz, gpu.max_sm_mhz = _clock(keys, "sys")
    gpu.memory_mhz, gpu.max_memory_mhz = _clock(keys, "mem")
    return gpu


def _caches(keys: dict[str, str]) -> dict[str, int | None]:
    """The largest data cache of levels 1 and 2, and the number of instruction caches (one for each SQC)."""
    headings = [key.partition("/")[0] for key in keys if key.endswith("/cache_level")]
    largest_bytes = {1: 0, 2: 0}
    sqc_count = 0
    for cache in headings:
        level = values.count(keys[f"{cache}/cache_level"])
        if "INST_CACHE" in keys.get(f"{cache}/cache_properties", ""):
            sqc_count += values.count(keys.get(f"{cache}/num_cache_instance")) or 0
        elif level in largest_bytes:
            size = values.size_bytes(keys.get(f"{cache}/cache_size"), "KB") or 0
            largest_bytes[level] = max(largest_bytes[level], size)
    return {"l1_bytes": largest_bytes[1] or None, "l2_bytes": largest_bytes[2] or None, "sqc_count": sqc_count or None}
