"""`nvidia-smi -q`, `-q -x` and `--query-gpu`: three spellings of the same readings."""

import csv
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from topology.model.devices import Partition
from topology.model.errors import warn
from topology.model.host import lost_gpu
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text, first_values, key_and_value
from topology.vendors.nvidia import fields


class _Names(NamedTuple):
    csv: str
    xml: str
    text: str


_PCIE = "pci/pci_gpu_link_info"
# A text key is "heading/key" where the key alone would be ambiguous.
_READINGS = {
    "model": _Names("name", "product_name", "Product Name"),
    "uuid": _Names("uuid", "uuid", "GPU UUID"),
    "vbios": _Names("vbios_version", "vbios_version", "VBIOS Version"),
    "pci": _Names("pci.bus_id", "pci/pci_bus_id", "PCI/Bus Id"),
    "pci_id": _Names("pci.device_id", "pci/pci_device_id", "PCI/Device Id"),
    "capability": _Names("compute_cap", "compute_cap", "Compute Capability"),
    "memory": _Names("memory.total", "fb_memory_usage/total", "FB Memory Usage/Total"),
    "gen": _Names("pcie.link.gen.max", f"{_PCIE}/pcie_gen/max_link_gen", "PCIe Generation/Max"),
    "width": _Names("pcie.link.width.current", f"{_PCIE}/link_widths/current_link_width", "Link Width/Current"),
    "max_width": _Names("pcie.link.width.max", f"{_PCIE}/link_widths/max_link_width", "Link Width/Max"),
    "sm_mhz": _Names("clocks.current.sm", "clocks/sm_clock", "Clocks/SM"),
    "memory_mhz": _Names("clocks.current.memory", "clocks/mem_clock", "Clocks/Memory"),
    "max_sm_mhz": _Names("clocks.max.sm", "max_clocks/sm_clock", "Max Clocks/SM"),
    "max_memory_mhz": _Names("clocks.max.memory", "max_clocks/mem_clock", "Max Clocks/Memory"),
    "c2c": _Names("c2c.mode", "c2c_mode", "GPU C2C Mode"),
    "state": _Names("fabric.state", "fabric/state", "Fabric/State"),
    "status": _Names("fabric.status", "fabric/status", "Fabric/Status"),
    "cluster": _Names("fabric.clusteruuid", "fabric/clusterUuid", "Fabric/ClusterUUID"),
    "clique": _Names("fabric.cliqueid", "fabric/cliqueId", "Fabric/CliqueId"),
}
_COLUMNS = {names.csv for names in _READINGS.values()} | {"index", "driver_version"}
_CELL_SHAPES = dict.fromkeys(("index", "memory.total", "driver_version", "pcie.link.gen.max"), "[0-9]") | {
    "name": r".*[0-9]|NVIDIA|Tesla|Quadro|GeForce|TITAN|GRID|Graphics",
    "uuid": "GPU-",
    "pci.bus_id": "[0-9A-Fa-f]+:",
}
_CSV_HEADING = re.compile(r"[a-z][\w.]*(?: \[[^\]]*\])?", re.IGNORECASE)
_CSV_NAME = re.compile(r"(?i)\b(?:name|uuid|pci\.bus_id|memory\.total)\b")
_BRACKETED = re.compile(r"\[[^]]*\]")
_PROMPT = re.compile(r"\w@[\w.-]+[: ].*[$#]")
_LOST = re.compile(r"\[(GPU is lost|GPU requires reset)\]")
_MOMENTARY = ("memory.used", "memory.free", "utilization.", "temperature.", "power.draw", "clocks.current.")
_NAMELESS_ROW = re.compile(r"\s*(?:[0-9]+, )?(?:NVIDIA|Tesla|Quadro|GeForce) [^,:]+, ")


def _gpu(index: int | None, reading: Mapping[str, str | None]) -> GpuFacts:
    gpu = GpuFacts(
        index=index,
        vendor="nvidia",
        model=values.text(reading["model"]),
        uuid=values.text(reading["uuid"]),
        vbios=values.text(reading["vbios"]),
        pci=pci.address(reading["pci"]),
        pci_id=fields.pci_id(values.hexadecimal(reading["pci_id"])),
        arch=fields.arch(reading["capability"]),
        memory_bytes=values.size_bytes(reading["memory"], "MiB"),
        pcie_gen=values.count(reading["gen"]),
        pcie_width=values.count(reading["width"]),
        pcie_max_width=values.count(reading["max_width"]),
        on_chip_link=reading["c2c"] == "Enabled" or None,
    )
    for clock in ("sm_mhz", "memory_mhz", "max_sm_mhz", "max_memory_mhz"):
        setattr(gpu, clock, values.count(reading[clock]))
    fields.set_printed_fabric(gpu, reading["state"], reading["status"], reading["cluster"], reading["clique"])
    return gpu


def _slice(position: int, sms: str | None, memory: str | None) -> Partition:
    memory_bytes = values.size_bytes(memory, "MiB")
    return Partition(id=f"mig{position}", sm_count=values.count(sms), memory_bytes=memory_bytes)


def _log(origin: str, gpus: list[GpuFacts], attached: str | None, driver: object, cuda: object) -> Facts:
    """A log of some of the GPUs does not say which indices they have."""
    facts = Facts("nvidia-smi -q", origin, gpus, lists_all=(values.count(attached) or 0) <= len(gpus))
    if not facts.lists_all:
        warn(f"{origin}: describes {len(gpus)} of {attached} GPUs; it is cut off, or was asked about some only")
    for name, version in (("driver", driver), ("cuda", cuda)):
        facts.software[name] = values.text(str(version or "").partition("[")[0])  # 610 appends a notice
    for position, gpu in enumerate(gpus):
        gpu.index = position if facts.lists_all else None
    return facts


def read_xml_logs(text: Text) -> Iterator[Facts]:
    for origin, log in text.xml("nvidia_smi_log"):
        gpus = []
        for element in log.findall("gpu"):
            gpu = _gpu(None, {reading: element.findtext(names.xml) for reading, names in _READINGS.items()})
            gpu.pci = gpu.pci or pci.address(element.get("id"))
            slices = (
                _slice(n, mig.findtext(".//multiprocessor_count"), mig.findtext("fb_memory_usage/total"))
                for n, mig in enumerate(element.findall("mig_devices/mig_device"))
            )
            gpu.partitions = tuple(slices) or None
            gpus.append(gpu)
        yield _log(origin, gpus, *map(log.findtext, ("attached_gpus", "driver_version", "cuda_version")))


def read_text_logs(text: Text) -> Iterator[Facts]:
    logs = list(text.sections(r"=+NVSMI LOG")) or [text.lines]
    for lines in logs:
        sections = list(Text(text.origin, lines).sections(rf"GPU\s+{pci.ADDRESS}$"))
        if sections:
            head = first_values(lines[: lines.index(sections[0][0])])
            gpus = [_text_gpu(section) for section in sections]
            origin = text.at(sections[0][0])
            yield _log(origin, gpus, *map(head.get, ("Attached GPUs", "Driver Version", "CUDA Version")))


def _text_gpu(lines: list[Line]) -> GpuFacts:
    """Pasting loses indentation, so a key is known by the last heading above it."""
    readings: dict[str, str] = {}
    slices: list[dict[str, str]] = []
    heading = ""
    for key, value in map(key_and_value, lines[1:]):
        if value is None:
            heading = key or heading
            if key == "MIG Device":
                slices.append({})
        elif slices and "GPU UUID" not in readings and key != "GPU UUID":  # slices come first
            slices[-1].setdefault("memory" if heading.endswith("FB Memory Usage") else key, value)
        else:
            readings.setdefault(key, value)
            readings.setdefault(f"{heading}/{key}", value)
    gpu = _gpu(None, {reading: readings.get(names.text) for reading, names in _READINGS.items()})
    gpu.pci = pci.address(lines[0].text.split()[1])
    parts = (_slice(n, mig.get("Multiprocessor count"), mig.get("memory")) for n, mig in enumerate(slices))
    gpu.partitions = tuple(parts) or None
    return gpu


def read_csv(text: Text) -> Iterator[Facts]:
    for position, line in enumerate(text.lines):
        if header := _csv_header(line):
            yield _table(text, line, text.lines[position + 1 :], *header)


def is_headerless_csv(text: Text) -> bool:
    return any(_NAMELESS_ROW.match(line.text) for line in text.lines)


def _cells(line: Line, separator: str) -> list[str]:
    cells = next(csv.reader([line.text[:100_000].strip(" ")], delimiter=separator, skipinitialspace=True), [])
    return [" ".join(cell.split()) for cell in cells]


def _csv_header(line: Line) -> tuple[list[str], str] | None:
    """The column names, and the separator that a spreadsheet may have changed."""
    if not _CSV_NAME.search(line.text):
        return None
    for separator in ",;\t|":
        cells = _cells(line, separator)
        names = [cell.partition(" [")[0].lower().removeprefix("gpu_") for cell in cells]
        plain = all(_CSV_HEADING.fullmatch(cell) for cell in cells if cell)
        if (
            plain
            and "pid" not in names
            and len(_COLUMNS.intersection(names)) >= (1 if "." in line.text else 2)
            and len(cells) > 1
        ):
            return names, separator
    return None


def _table(text: Text, header: Line, lines: list[Line], columns: list[str], separator: str) -> Facts:
    facts = Facts("nvidia-smi --query-gpu", text.at(header))
    needed = max(position for position, name in enumerate(columns) if name in _COLUMNS) + 1
    with_unit = None
    for line in lines:
        cells = _cells(line, separator)
        if not any(cells) or "Unable to determine" in line.text:
            continue
        row = dict(zip(columns, cells))
        if _csv_header(line) or _PROMPT.search(line.text[:200]) or not _is_row(row):
            break
        if len(cells) < needed or any(cells[len(columns) :]):
            raise text.error(line, f"{len(cells)} cells, where the header has {len(columns)}")
        if (memory := row.get("memory.total", ""))[:1].isdigit():
            if with_unit and not memory.endswith("B"):
                raise text.error(line, "the row is cut off inside its memory size")
            with_unit = memory.endswith("B")
        for name in ("memory.total", "compute_cap"):
            row[name] = _spreadsheet_number(row.get(name, ""), whole=name == "memory.total")
        index = values.index(row.get("index", len(facts.gpus) + len(facts.problems)))
        gpu = _gpu(index, {reading: row.get(names.csv) for reading, names in _READINGS.items()})
        if cause := _failure(row):
            facts.problems.append(lost_gpu(None if index is None else f"gpu{index}", gpu.pci, cause))
        elif first := next((other for other in facts.gpus if _repeats(gpu, other)), None):
            if first.model != gpu.model:
                raise text.error(line, "a second, different GPU of this number: is this evidence of two hosts?")
            break  # `--loop` prints the same GPUs again
        else:
            facts.gpus.append(gpu)
            facts.software["driver"] = values.text(row.get("driver_version"))
    if not facts.gpus and not facts.problems:
        raise text.error(header, "an nvidia-smi CSV header without rows")
    if facts.gpus[1:] and not {"index", "uuid", "pci.bus_id"}.intersection(columns):
        doubt = text.error(header, "is the second row a GPU or a second sample? Query index, uuid or pci.bus_id too")
        if "timestamp" in columns:
            raise doubt
        if any(name.startswith(_MOMENTARY) for name in columns):
            warn(str(doubt))
    return facts


def _failure(row: dict[str, str]) -> str | None:
    """A reading or two may fail on a sound GPU, but not its name."""
    lost = next(filter(None, map(_LOST.fullmatch, row.values())), None)
    return lost[1] if lost else "Unknown Error" if row.get("name") == "[Unknown Error]" else None


def _is_row(row: dict[str, str]) -> bool:
    """Whether each cell could be of its column, as those of a sentence with commas could not."""
    readings = [(name, cell) for name, cell in row.items() if name in _CELL_SHAPES and values.text(cell)]
    answered = bool(readings or _failure(row)) or (
        all(_BRACKETED.fullmatch(cell) for cell in row.values()) and len(row) > 1
    )
    return answered and all(re.match(_CELL_SHAPES[name], cell) for name, cell in readings)


def _repeats(gpu: GpuFacts, other: GpuFacts) -> bool:
    return (gpu.index, gpu.uuid, gpu.pci) == (other.index, other.uuid, other.pci) or (
        gpu.pci is not None and gpu.pci == other.pci and gpu.uuid == other.uuid
    )


def _spreadsheet_number(cell: str, whole: bool) -> str:
    """Memory is a whole number of MiB, so a mark before three digits groups thousands."""
    if whole:
        return re.sub(r"(?<=[0-9])[,.' ](?=[0-9]{3}(?![0-9]))", "", cell)
    return cell.replace(",", ".")
