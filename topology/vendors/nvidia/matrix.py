"""`nvidia-smi topo -m` and `-mp`. Tabs are not one a column, so cells are known by what they hold.

    GPU0  GPU1  NIC0  CPU Affinity  NUMA Affinity  GPU NUMA ID
GPU0   X  NV18   PIX  0-47          0              N/A
GPU1  NV18   X   SYS  48-95         1              N/A
NIC0   PIX SYS     X
"""

import re
from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

from topology.model.errors import warn
from topology.model.ranges import parse_ranges
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, NicFacts, Pair
from topology.sources.text import Line, Text, without_repeats
from topology.vendors.nvidia.peer_access import STATUS_ROW

MAX_DEVICES = 512
_MOST_STRAY_LINES = 10  # between a header and its first row

# The start of a header: "GPU0  GPU1", or "GPU0GPU1". In some pastes the affinities' headings come first.
_HEADER = re.compile(r"\s*(?:(?:CPU|NUMA|GPU\s+NUMA)\s+(?:Affinity|ID)\s+)*GPU[0-9]+(?:\s|GPU|NIC|mlx|$)")
_AFFINITY_HEADING = re.compile(r"CPU\s*Affinity|NUMA\s*Affinity|GPU\s*NUMA\s*ID")
# Those headings without their spaces.
_CPUS = "CPUAffinity"
_NUMA = "NUMAAffinity"
_GPU_NUMA = "GPUNUMAID"
# "GPU0", "NIC0" or, with older drivers, "mlx5_0"
_LABEL = re.compile(r"(?:GPU|NIC)[0-9]{1,4}|[a-z][A-Za-z0-9_]*")
# The place between the two labels in "GPU0GPU1".
_BETWEEN_FUSED_LABELS = re.compile(r"(?<=[0-9])(?=GPU|NIC|mlx)")

# The start of a GPU's row: "GPU0   X   NV18"
_GPU_ROW = re.compile(r"\s*GPU[0-9]+\s+(?:X\s+)?(?:NV[0-9]|PIX|PXB|PHB|NODE|SYS|SOC)")
_DIAGONAL = re.compile(r"\sX(\s|$)")
_CELL = re.compile(r"\s*(X|NV[0-9]{1,2}|PIX|PXB|PHB|NODE|SYS|SOC)")
# "0-47,96-143"
_AFFINITY_CELL = re.compile(r"N/A|[0-9][0-9,-]*")
# A NUMA cell that names more nodes than this, as a list or as one range, is a list of CPUs.
_MOST_NUMA_NODES = 40
_LONGEST_NUMA_RANGE = 16

# "  PIX  = Connection traversing at most a single PCIe bridge"
_LEGEND_ENTRY = re.compile(r"\s*(\S+)\s+= ")
# "  NIC0: mlx5_0"
_NIC_NAME = re.compile(r"\s*(NIC[0-9]+):\s*(\S+)")


class _Row(NamedTuple):
    """A device's line: a cell for each device of the matrix, and then the cells of the affinity columns."""

    line: Line
    label: str
    cells: list[str]
    affinity: list[str]

    @property
    def is_gpu(self) -> bool:
        return self.label.startswith("GPU")


def read_matrices(text: Text) -> Iterator[Facts]:
    """The facts of each matrix in a text."""
    lines = without_repeats([line for line in text.lines if line.text])
    starts = []
    for position, line in enumerate(lines):
        if _is_header(line.text, lines[position + 1 : position + 1 + _MOST_STRAY_LINES]):
            starts.append(position)
        elif not starts and _GPU_ROW.match(line.text):
            raise text.error(line, "a row of an nvidia-smi matrix, but its header line is missing")
    ends = [*starts[1:], len(lines)]
    for start, end in zip(starts, ends):
        yield _matrix(text, lines[start], lines[start + 1 : end])


def _is_header(line: str, below: list[Line]) -> bool:
    if not _HEADER.match(line) or _GPU_ROW.match(line) or _DIAGONAL.search(line):
        return False
    if _AFFINITY_HEADING.search(line):
        return True
    # `topo -p2p` and rocm-smi print tables under the same kind of header, but without affinities.
    following = next((row.text for row in below if row.text.lstrip().startswith("GPU")), "")
    return bool(_GPU_ROW.match(following)) and not STATUS_ROW.match(following)


def _matrix(text: Text, header: Line, lines: list[Line]) -> Facts:
    """One matrix, from its header and the lines after it: the rows, and then the legends."""
    labels = _device_labels(text, header)
    row_lines = list(islice((line for line in lines if _is_part_of_a_row(line, labels)), len(labels)))
    rows = [_row(text, line, label, len(labels)) for line, label in zip(row_lines, labels)]
    if len(rows) < len(labels):
        raise text.error(rows[-1].line if rows else header, f"the matrix is cut off before {labels[len(rows)]}")
    affinity_columns = ["".join(heading.split()) for heading in _AFFINITY_HEADING.findall(header.text)]
    _check_affinity_is_whole(text, [row for row in rows if row.is_gpu], affinity_columns)

    legend = lines[lines.index(row_lines[-1]) + 1 :]
    nic_names = _nic_names(legend)
    pcie_only = _is_pcie_only(legend)
    facts = Facts("nvidia-smi topo", text.at(header), shows_best_links=not pcie_only)
    devices: list[DeviceFacts] = []
    for row in rows:
        if row.is_gpu:
            gpu = GpuFacts(index=int(row.label.removeprefix("GPU")), vendor="nvidia")
            gpu.peers_known = None if pcie_only else True
            _set_affinity(text, gpu, row, affinity_columns)
            facts.gpus.append(gpu)
            devices.append(gpu)
        else:
            name = nic_names.get(row.label) if row.label.startswith("NIC") else row.label
            nic = NicFacts(name=name, label=row.label.lower(), rdma=True)
            facts.nics.append(nic)
            devices.append(nic)
    facts.pairs = _pairs(text, rows, devices)
    return facts


def _is_part_of_a_row(line: Line, labels: list[str]) -> bool:
    """Whether a line is a row, or the piece of one that a terminal wrapped, and not another program's message."""
    if _DIAGONAL.search(line.text) and not _LEGEND_ENTRY.match(line.text):
        return True
    without_cells = _AFFINITY_CELL.sub("", _CELL.sub("", _AFFINITY_HEADING.sub("", line.text)))
    return not without_cells.strip() or line.text.split()[0] in labels


def _device_labels(text: Text, header: Line) -> list[str]:
    without_affinities = _AFFINITY_HEADING.sub(" ", header.text)
    labels = _BETWEEN_FUSED_LABELS.sub(" ", without_affinities).split()
    for label in labels:
        if not _LABEL.fullmatch(label) or labels.count(label) > 1:
            raise text.error(header, f"{label!r} is not a column of an nvidia-smi matrix, or is repeated")
    if len(labels) > MAX_DEVICES:
        raise text.error(header, f"more devices than the limit of {MAX_DEVICES}")
    return labels


def _nic_names(legend: list[Line]) -> dict[str, str]:
    """The RDMA device's name for each label such as "NIC0"."""
    names: dict[str, str] = {}
    for line in legend:
        if found := _NIC_NAME.fullmatch(line.text):
            names.setdefault(found[1], found[2])
    return names


def _is_pcie_only(legend: list[Line]) -> bool:
    """Whether this is the legend of `topo -mp`, whose matrix leaves NVLink out."""
    explained = set()
    for line in legend:
        if found := _LEGEND_ENTRY.match(line.text):
            explained.add(found[1])
    return "PIX" in explained and "NV#" not in explained


def _row(text: Text, line: Line, label: str, size: int) -> _Row:
    """The row of a device in a matrix of `size` devices.

    Terminals that wrap run cells together ("SYSSYS"), which loses nothing: no cell starts another.
    """
    whole_label = re.search(rf"(?<!\S){label}(?![0-9_:])", line.text)  # "GPU1", but not that in "GPU10"
    if not whole_label:
        raise text.error(line, f"expected the row of {label}: the matrix is cut off, wrapped or interrupted")
    cells: list[str] = []
    position = whole_label.end()
    while len(cells) < size:
        cell = _CELL.match(line.text, position)
        if not cell:
            words = line.text[position:].split()
            cause = f"{words[0][:20]!r} is no cell of nvidia-smi's" if words else "it is cut off or wrapped"
            raise text.error(line, f"{label} has {len(cells)} of {size} cells: {cause}")
        cells.append("SYS" if cell[1] == "SOC" else cell[1])  # SOC is the old name
        position = cell.end()

    before_label = line.text[: whole_label.start()]
    after_cells = line.text[position:]
    rest = f"{before_label} {after_cells}"
    # In "NV120-47", nothing tells where the count of links ends and the list of CPUs starts.
    count_is_fused = cells[-1].startswith("NV") and after_cells[:1].strip() != ""
    if count_is_fused or _AFFINITY_CELL.sub("", rest).strip():
        raise text.error(line, f"{label} has extra or fused cells after its {size}: {rest.strip()[:30]!r}")
    return _Row(line, label, cells, _AFFINITY_CELL.findall(rest))


def _check_affinity_is_whole(text: Text, gpu_rows: list[_Row], columns: list[str]) -> None:
    """Affinities are matched to their columns from the right, so a row that lost its end would be misread."""
    ends_with_gpu_numa = bool(columns) and columns[-1] == _GPU_NUMA
    for row in gpu_rows:
        if len(row.affinity) > len(columns):
            raise text.error(row.line, "more affinity cells than the header has columns")
        lacks_cells = 0 < len(row.affinity) < len(columns)
        if not ends_with_gpu_numa or not lacks_cells or row.affinity[-1] == "N/A":
            continue
        # The row is whole only if its last cell can be the number of the GPU's own NUMA node.
        first_gpu_has_no_node = gpu_rows[0].affinity[-1:] == ["N/A"]
        if not row.affinity[-1].isdigit() or first_gpu_has_no_node or text.ends_with(row.line):
            raise text.error(row.line, "the row is cut off inside its affinity cells")


def _set_affinity(text: Text, gpu: GpuFacts, row: _Row, columns: list[str]) -> None:
    cells = {column: cell for column, cell in zip(reversed(columns), reversed(row.affinity)) if cell != "N/A"}
    numa_cell = cells.get(_NUMA, "")
    try:
        cpus = parse_ranges(cells.get(_CPUS, ""))
        numa = parse_ranges(numa_cell)
    except ValueError as error:
        raise text.error(row.line, f"an affinity cell is cut off or fused: {error}") from None
    most_nodes = _MOST_NUMA_NODES if "," in numa_cell else _LONGEST_NUMA_RANGE
    if len(row.affinity) < len(columns) and len(numa) > most_nodes:
        warn(f"{text.at(row.line)}: CPU and NUMA cells are fused in {numa_cell!r}; both are left unknown")
        return
    gpu.cpus = cpus or None
    gpu.numa = numa or None


def _pairs(text: Text, rows: list[_Row], devices: list[DeviceFacts]) -> list[Pair]:
    """How each two devices relate. The matrix must be symmetric, with NVLink only between GPUs."""
    for position, row in enumerate(rows):
        if row.cells[position] != "X" or row.cells.count("X") > 1:
            raise text.error(row.line, f"the X of {row.label} is not on the diagonal")
    pairs = []
    for a, b in combinations(range(len(rows)), 2):
        upper, lower = rows[a], rows[b]
        cell = upper.cells[b]
        if lower.cells[a] != cell:
            raise text.error(
                lower.line, f"{lower.label} to {upper.label} is {lower.cells[a]}, but {cell} the other way"
            )
        if not cell.startswith("NV"):
            pairs.append(Pair(devices[a], devices[b], cell))
            continue
        links = int(cell.removeprefix("NV"))
        if links == 0 or not upper.is_gpu or not lower.is_gpu:
            raise text.error(lower.line, f"{lower.label} to {upper.label} cannot be {cell}")
        pairs.append(Pair(devices[a], devices[b], "NV", links))
    return pairs
