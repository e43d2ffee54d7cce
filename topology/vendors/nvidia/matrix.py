"""`nvidia-smi topo -m` and `-mp`. Tabs are not one a column, so cells are known by what they hold."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from topology.model.errors import warn
from topology.model.ranges import parse_ranges
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, NicFacts, Pair
from topology.sources.text import Line, Text

MAX_DEVICES = 512
_AFFINITY = re.compile(r"CPU\s*Affinity|NUMA\s*Affinity|GPU\s*NUMA\s*ID")
_CPUS, _NUMA, _GPU_NUMA = "CPUAffinity", "NUMAAffinity", "GPUNUMAID"
_HEADER = re.compile(r"\s*(?:(?:CPU|NUMA|GPU\s+NUMA)\s+(?:Affinity|ID)\s+)*GPU[0-9]+(?:\s|GPU|NIC|mlx|$)")
_FUSED_LABELS = re.compile(r"(?<=[0-9])(?=GPU|NIC|mlx)")
_LABEL = re.compile(r"(?:GPU|NIC)[0-9]{1,4}|[a-z][A-Za-z0-9_]*")
_CELL = re.compile(r"\s*(X|NV[0-9]{1,2}|PIX|PXB|PHB|NODE|SYS|SOC)")
_VALUE = re.compile(r"N/A|[0-9][0-9,-]*")
_ROW = re.compile(r"\s*GPU[0-9]+\s+(?:X\s+)?(?:NV[0-9]|PIX|PXB|PHB|NODE|SYS|SOC)")
_OTHER_TABLE = re.compile(r"\s*GPU[0-9]+\s+(?:X\s+)?(?:OK|[CGT]?NS|U|DR|N/A|[0-9]+|[0-9-]+|XGMI|PCIE)(?:\s|$)")
_NIC_NAME = re.compile(r"\s*(NIC[0-9]+):\s*(\S+)")
_MOST_NUMA_NODES, _LONGEST_NUMA_RANGE = 40, 16


class _Row(NamedTuple):
    line: Line
    cells: list[str]
    affinity: list[str]


def read_matrices(text: Text) -> Iterator[Facts]:
    lines = [line for line in text.lines if line.text]
    headers = [n for n in range(len(lines)) if _is_header(lines[n : n + 2])]
    stray = next((line for line in lines[: headers[0] if headers else None] if _ROW.match(line.text)), None)
    if stray:
        raise text.error(stray, "a row of an nvidia-smi matrix, but its header line is missing")
    for start, end in zip(headers, [*headers[1:], None]):
        yield _matrix(text, lines[start], lines[start + 1 : end])


def _is_header(lines: list[Line]) -> bool:
    """`topo -p2p` and rocm-smi print tables under the same kind of header, but without affinities."""
    first = lines[0].text
    if not _HEADER.match(first) or _ROW.match(first) or re.search(r"\sX(\s|$)", first):
        return False
    if _AFFINITY.search(first):
        return True
    following = lines[1].text if lines[1:] else ""
    return bool(_ROW.match(following)) and not _OTHER_TABLE.match(following)


def _matrix(text: Text, header: Line, lines: list[Line]) -> Facts:
    columns = ["".join(column.split()) for column in _AFFINITY.findall(header.text)]
    labels = _FUSED_LABELS.sub(" ", _AFFINITY.sub(" ", header.text)).split()
    if unknown := [label for label in labels if not _LABEL.fullmatch(label) or labels.count(label) > 1]:
        raise text.error(header, f"{unknown[0]!r} is not a column of an nvidia-smi matrix, or is repeated")
    if len(labels) > MAX_DEVICES:
        raise text.error(header, f"more devices than the limit of {MAX_DEVICES}")
    if len(lines) < len(labels):
        raise text.error(lines[-1] if lines else header, f"the matrix is cut off before {labels[len(lines)]}")
    rows = [_row(text, line, label, len(labels)) for line, label in zip(lines, labels)]
    _check_tails(text, [row for row, label in zip(rows, labels) if label.startswith("GPU")], columns)

    after = lines[len(labels) :]
    legend = {found[1]: found[2] for line in reversed(after) if (found := _NIC_NAME.fullmatch(line.text))}
    explained = {line.text.split()[0] for line in after if re.match(r"\s*\S+\s+= ", line.text)}
    pcie_only = "PIX" in explained and "NV#" not in explained  # the legend of `topo -mp`
    facts = Facts("nvidia-smi topo", text.at(header), shows_best_links=not pcie_only)
    devices: list[DeviceFacts] = []
    for label, row in zip(labels, rows):
        if label.startswith("GPU"):
            facts.gpus.append(gpu := GpuFacts(index=int(label[3:]), vendor="nvidia"))
            gpu.peers_known = None if pcie_only else True
            _set_affinity(text, gpu, row, columns)
            devices.append(gpu)
        else:
            name = legend.get(label, None if label.startswith("NIC") else label)
            facts.nics.append(NicFacts(name=name, label=label.lower(), rdma=True))
            devices.append(facts.nics[-1])
    facts.pairs = list(_pairs(text, labels, rows, devices))
    return facts


def _row(text: Text, line: Line, label: str, size: int) -> _Row:
    """Terminals that wrap run cells together ("SYSSYS"), which loses nothing: no cell starts another."""
    found = re.search(rf"(?<!\S){label}(?![0-9_:])", line.text)
    if not found:
        raise text.error(line, f"expected the row of {label}: the matrix is cut off, wrapped or interrupted")
    cells: list[str] = []
    position = found.end()
    while len(cells) < size and (cell := _CELL.match(line.text, position)):
        cells.append("SYS" if cell[1] == "SOC" else cell[1])
        position = cell.end()
    rest = f"{line.text[: found.start()]} {line.text[position:]}"
    if len(cells) < size:
        odd = line.text[position:].split()
        cause = f"{odd[0][:20]!r} is no cell of nvidia-smi's" if odd else "it is cut off or wrapped"
        raise text.error(line, f"{label} has {len(cells)} of {size} cells: {cause}")
    fused_count = cells[-1].startswith("NV") and line.text[position : position + 1].strip()
    if fused_count or _VALUE.sub("", rest).strip():
        raise text.error(line, f"{label} has extra or fused cells after its {size}: {rest.strip()[:30]!r}")
    return _Row(line, cells, _VALUE.findall(rest))


def _check_tails(text: Text, rows: list[_Row], columns: list[str]) -> None:
    """Affinities are aligned from the right, so a row that lost its end would be misread."""
    for row in rows:
        if len(row.affinity) > len(columns):
            raise text.error(row.line, "more affinity cells than the header has columns")
        if columns[-1:] == [_GPU_NUMA] and 0 < len(row.affinity) < len(columns):
            last, usual = row.affinity[-1], rows[0].affinity[-1:]
            if last != "N/A" and (not last.isdigit() or usual == ["N/A"] or text.ends_with(row.line)):
                raise text.error(row.line, "the row is cut off inside its affinity cells")


def _set_affinity(text: Text, gpu: GpuFacts, row: _Row, columns: list[str]) -> None:
    cells = {column: cell for column, cell in zip(columns[::-1], row.affinity[::-1]) if cell != "N/A"}
    try:
        cpus, numa = (parse_ranges(cells.get(column, "")) for column in (_CPUS, _NUMA))
    except ValueError as error:
        raise text.error(row.line, f"an affinity cell is cut off or fused: {error}") from None
    one_range = "," not in cells.get(_NUMA, "")
    if len(row.affinity) < len(columns) and len(numa) > (_LONGEST_NUMA_RANGE if one_range else _MOST_NUMA_NODES):
        warn(f"{text.at(row.line)}: CPU and NUMA cells are fused in {cells[_NUMA]!r}; both are left unknown")
    else:
        gpu.cpus, gpu.numa = cpus or None, numa or None


def _pairs(text: Text, labels: list[str], rows: list[_Row], devices: list[DeviceFacts]) -> Iterator[Pair]:
    for n, row in enumerate(rows):
        if row.cells[n] != "X" or row.cells.count("X") > 1:
            raise text.error(row.line, f"the X of {labels[n]} is not on the diagonal")
    for a, b in combinations(range(len(rows)), 2):
        cell, mirror = rows[a].cells[b], rows[b].cells[a]
        if cell != mirror:
            raise text.error(rows[b].line, f"{labels[b]} to {labels[a]} is {mirror}, but {cell} the other way")
        if not cell.startswith("NV"):
            yield Pair(devices[a], devices[b], cell)
        elif int(cell[2:]) and labels[a].startswith("GPU") and labels[b].startswith("GPU"):
            yield Pair(devices[a], devices[b], "NV", int(cell[2:]))
        else:
            raise text.error(rows[b].line, f"{labels[b]} to {labels[a]} cannot be {cell}")


def read_peer_access(text: Text) -> Iterator[Facts]:
    """`topo -p2p r`. The output does not name its mode, so it is read only where we ran the command."""
    rows = [line.text.split() for line in text.lines if _OTHER_TABLE.match(line.text)]
    gpus = [GpuFacts(index=int(row[0][3:]), vendor="nvidia") for row in rows]
    refused = (
        Pair(a, b, "NO_PEER")
        for a, row in zip(gpus, rows)
        for b, cell in zip(gpus, row[1:])
        if cell in ("CNS", "GNS", "TNS", "NS", "DR")
    )
    yield Facts("nvidia-smi topo -p2p", text.origin, gpus, pairs=list(refused), lists_all=False)
