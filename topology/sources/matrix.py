"""`nvidia-smi topo -m` and `-mp`, and the matrices that other vendors' tools print after its pattern.

Tabs are not one a column, so cells are known by what they hold.

    GPU0  GPU1  NIC0  CPU Affinity  NUMA Affinity  GPU NUMA ID
GPU0   X  NV18   PIX  0-47          0              N/A
GPU1  NV18   X   SYS  48-95         1              N/A
NIC0   PIX SYS     X
"""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from topology.model.errors import warn
from topology.model.ranges import parse_ranges
from topology.sources.dialects import MatrixDialect
from topology.sources.facts import PCIE_DISTANCES, DeviceFacts, Facts, GpuFacts, NicFacts, Pair
from topology.sources.matrix_words import AFFINITY_HEADING, LEGEND_ENTRY, Words, dialect_of
from topology.sources.text import Line, Text, without_repeats

MAX_DEVICES = 512
_MOST_STRAY_LINES = 10  # between a header and its first row

# What the affinity columns hold.
_CPUS, _NUMA, _GPU_NUMA = "cpus", "numa", "the GPU's own NUMA node"
# "NIC0" or, with older drivers, "mlx5_0"
_NIC_LABEL = re.compile(r"NIC[0-9]{1,4}|[a-z][A-Za-z0-9_]*")
# "0-47,96-143"
_AFFINITY_CELL = re.compile(r"N/?A|(?<!\S)-1(?!\S)|[0-9][0-9,-]*")
# A NUMA cell that names more nodes than this, as a list or as one range, is a list of CPUs.
_MOST_NUMA_NODES = 40
_LONGEST_NUMA_RANGE = 16

# "  NIC0: mlx5_0"
_NIC_NAME = re.compile(r"\s*(NIC[0-9]+):\s*(\S+)")


class _Row(NamedTuple):
    """A device's line: a cell for each device of the matrix, and then the cells of the affinity columns."""

    line: Line
    label: str
    cells: list[str]
    affinity: list[str]
    is_gpu: bool


def read_matrices(text: Text, dialects: Sequence[MatrixDialect]) -> Iterator[Facts]:
    """The facts of each matrix in a text that is in one of these dialects."""
    known = [Words(dialect) for dialect in dialects if re.search(dialect.label, text.whole)]
    if not known:
        return
    labelled = re.compile("|".join(dict.fromkeys(words.dialect.label for words in known)))
    lines = without_repeats([line for line in text.lines if line.text])
    starts = []
    for position, line in enumerate(lines):
        if not labelled.search(line.text):
            continue
        if _is_header(line.text, lines[position + 1 : position + 1 + _MOST_STRAY_LINES], known):
            starts.append(position)
        elif not starts and (fitting := [words for words in known if words.gpu_row.match(line.text)]):
            raise text.error(line, f"a row of {fitting[0].tool}'s matrix, but its header line is missing")

    for start, end in zip(starts, [*starts[1:], len(lines)]):
        candidates = [words for words in known if words.header.match(lines[start].text)]
        told = dialect_of(lines[start:end], text.whole, candidates)
        words = told or max(candidates, key=lambda words: words.dialect.is_default)
        facts = _matrix(text, lines[start], lines[start + 1 : end], words)
        facts.vendor_is_guessed = told is None
        yield facts


def _is_header(line: str, below: list[Line], known: Sequence[Words]) -> bool:
    candidates = [words for words in known if words.header.match(line)]
    if not candidates or any(words.gpu_row.match(line) or words.diagonal.search(line) for words in candidates):
        return False
    if AFFINITY_HEADING.search(line):
        return True
    # Tables of peer access, and AMD's, have the same kind of header, but other cells and no affinities.
    for words in candidates:
        following = next((row.text for row in below if words.label.match(row.text.lstrip())), "")
        if words.gpu_row.match(following):
            return True
    return False


def _matrix(text: Text, header: Line, lines: list[Line], words: Words) -> Facts:
    """One matrix, from its header and the lines after it: the rows, and then the legends."""
    labels = _device_labels(text, header, words)
    row_lines = list(islice((line for line in lines if _is_part_of_a_row(line, labels, words)), len(labels)))
    rows = [_row(text, line, label, len(labels), words) for line, label in zip(row_lines, labels)]
    if len(rows) < len(labels):
        raise text.error(rows[-1].line if rows else header, f"the matrix is cut off before {labels[len(rows)]}")
    affinity_columns = [_affinity_column(heading) for heading in AFFINITY_HEADING.findall(header.text)]
    _check_affinity_is_whole(text, [row for row in rows if row.is_gpu], affinity_columns)

    legend = lines[lines.index(row_lines[-1]) + 1 :]
    nic_names = _nic_names(legend)
    pcie_only = words.dialect.is_default and _is_pcie_only(legend, words)
    facts = Facts(words.dialect.source, text.at(header), shows_best_links=not pcie_only)
    devices: list[DeviceFacts] = []
    for row in rows:
        if row.is_gpu:
            gpu = _gpu(row.label, len(facts.gpus), words.dialect.vendor)
            gpu.peers_known = None if pcie_only or _says_nothing(row, words) else True
            _set_affinity(text, gpu, row, affinity_columns)
            facts.gpus.append(gpu)
            devices.append(gpu)
        else:
            name = nic_names.get(row.label) if row.label.startswith("NIC") else row.label
            nic = NicFacts(name=name, label=row.label.lower(), rdma=True)
            facts.nics.append(nic)
            devices.append(nic)
    facts.pairs = _pairs(text, rows, devices, words)
    return facts


def _says_nothing(row: _Row, words: Words) -> bool:
    """Whether the tool does not know how this device is joined to any other."""
    others = [cell for cell in row.cells if cell != words.dialect.diagonal]
    return bool(others) and all(words.meaning(cell).kind is None for cell in others)


def _gpu(label: str, position: int, vendor: str) -> GpuFacts:
    """The GPU of a label. Each tile of a card, as in "GPU 1/0", is a GPU, and they are numbered in their order."""
    numbers = [int(digits) for digits in re.findall("[0-9]+", label)]
    if len(numbers) == 1:
        return GpuFacts(index=numbers[0], vendor=vendor)
    return GpuFacts(index=position, card=numbers[0], vendor=vendor)


def _affinity_column(heading: str) -> str:
    if heading.startswith("CPU"):
        return _CPUS
    return _GPU_NUMA if heading.startswith("GPU") else _NUMA


def _is_part_of_a_row(line: Line, labels: list[str], words: Words) -> bool:
    """Whether a line is a row, or the piece of one that a terminal wrapped, and not another program's message."""
    if words.diagonal.search(line.text) and not LEGEND_ENTRY.match(line.text):
        return True
    without_cells = _AFFINITY_CELL.sub("", words.cell.sub("", AFFINITY_HEADING.sub("", line.text)))
    return not without_cells.strip() or line.text.split()[0] in labels


def _device_labels(text: Text, header: Line, words: Words) -> list[str]:
    """The labels of the columns. They may run together, as in "GPU0GPU1", or hold a space."""
    without_affinities = AFFINITY_HEADING.sub(" ", header.text)
    parted = re.sub(rf"(?<=[0-9])(?={words.dialect.label}|NIC|mlx)", " ", without_affinities)
    labels = re.findall(rf"(?:{words.dialect.label})(?!\S)|\S+", parted)
    if len(labels) > MAX_DEVICES:
        raise text.error(header, f"more devices than the limit of {MAX_DEVICES}")
    for label in labels:
        is_known = words.label.fullmatch(label) or _NIC_LABEL.fullmatch(label)
        if not is_known or labels.count(label) > 1:
            raise text.error(header, f"{label!r} is not a column of {words.tool}'s matrix, or is repeated")
    return labels


def _nic_names(legend: list[Line]) -> dict[str, str]:
    """The RDMA device's name for each label such as "NIC0"."""
    names: dict[str, str] = {}
    for line in legend:
        if found := _NIC_NAME.fullmatch(line.text):
            names.setdefault(found[1], found[2])
    return names


def _is_pcie_only(legend: list[Line], words: Words) -> bool:
    """Whether this is the legend of `topo -mp`, whose matrix leaves the GPUs' own links out."""
    explained = set()
    for line in legend:
        if found := LEGEND_ENTRY.match(line.text):
            explained.add(found[1])
    return "PIX" in explained and explained.isdisjoint(words.dialect.links)


def _row(text: Text, line: Line, label: str, size: int, words: Words) -> _Row:
    """The row of a device in a matrix of `size` devices.

    Terminals that wrap run cells together ("SYSSYS"), which loses nothing: the longest cell that fits is taken.
    """
    whole_label = re.search(rf"(?<!\S){label}(?![0-9_:])", line.text)  # "GPU1", but not that in "GPU10"
    if not whole_label:
        raise text.error(line, f"expected the row of {label}: the matrix is cut off, wrapped or interrupted")
    cells: list[str] = []
    position = whole_label.end()
    while len(cells) < size:
        cell = words.cell.match(line.text, position)
        if not cell:
            left = line.text[position:].split()
            cause = f"{left[0][:20]!r} is no cell of {words.tool}'s" if left else "it is cut off or wrapped"
            raise text.error(line, f"{label} has {len(cells)} of {size} cells: {cause}")
        cells.append(cell[1])
        position = cell.end()

    before_label = line.text[: whole_label.start()]
    after_cells = line.text[position:]
    rest = f"{before_label} {after_cells}"
    # In "NV120-47", nothing tells where the count of links ends and the list of CPUs starts.
    count_is_fused = cells[-1][-1].isdigit() and after_cells[:1].strip() != ""
    if count_is_fused or _AFFINITY_CELL.sub("", rest).strip():
        raise text.error(line, f"{label} has extra or fused cells after its {size}: {rest.strip()[:30]!r}")
    return _Row(line, label, cells, _AFFINITY_CELL.findall(rest), is_gpu=bool(words.label.fullmatch(label)))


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
    cells = {column: cell for column, cell in zip(reversed(columns), reversed(row.affinity)) if cell[0].isdigit()}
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


def _pairs(text: Text, rows: list[_Row], devices: list[DeviceFacts], words: Words) -> list[Pair]:
    """How each two devices relate. The matrix must be symmetric, with a vendor's own links only between GPUs."""
    diagonal = words.dialect.diagonal
    for position, row in enumerate(rows):
        if row.cells[position] != diagonal or row.cells.count(diagonal) > 1:
            raise text.error(row.line, f"the {diagonal} of {row.label} is not on the diagonal")
    pairs = []
    for a, b in combinations(range(len(rows)), 2):
        upper, lower = rows[a], rows[b]
        cell = upper.cells[b]
        kind, links = words.meaning(cell)
        if words.meaning(lower.cells[a]) != (kind, links):
            raise text.error(
                lower.line, f"{lower.label} to {upper.label} is {lower.cells[a]}, but {cell} the other way"
            )
        if kind is None:
            continue
        if kind not in PCIE_DISTANCES and (links == 0 or not upper.is_gpu or not lower.is_gpu):
            raise text.error(lower.line, f"{lower.label} to {upper.label} cannot be {cell}")
        pairs.append(Pair(devices[a], devices[b], kind, links))
    return pairs
