"""The output of nvbandwidth, and of the CUDA samples' p2pBandwidthLatencyTest."""

import re
from collections.abc import Iterable

from topology.model.errors import TopologyError
from topology.sources.copy_logs import CopyLog, LoggedGpu
from topology.sources.text import Line, Text, without_repeats

_Matrix = dict[tuple[int, int], float]

_NVBANDWIDTH_TEST = r"Running (\w+_(?:ce|sm|copy))\b"
_NVBANDWIDTH_GPU = re.compile(
    r"\s*Device ([0-9]{1,4}): (.+?)(?: \(([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})\))?\s*", re.IGNORECASE
)
_P2P_GPU = re.compile(
    r"\s*Device: ([0-9]{1,4}), (.+),"
    r" pciBusID: ([0-9a-f]{1,2}), pciDeviceID: ([0-9a-f]{1,2}), pciDomainID: ?([0-9a-f]{1,8})\s*"
)
_P2P_TITLE = r"(?:(?:Uni|Bi)directional )?P2P=(?:En|Dis)abled "
_COLUMNS = re.compile(r"\s*(?:D\\D|GPU)?((?:\s*\b[0-9]{1,4}\b)+)\s*")
# Each cell has two decimals. A wide one may touch the one before it.
_CELL = r"[0-9]{1,7}\.[0-9]{2}|N/A"
_ROW = re.compile(rf"\s*([0-9]{{1,4}})\s+((?:(?:{_CELL})\s*)+)")


def read_copy_log(text: Text) -> CopyLog | None:
    """The readings in the output of either benchmark. None if the text is of neither."""
    if re.search(r'"nvbandwidth"\s*:', text.whole):
        raise TopologyError(f"{text.origin}: is nvbandwidth's JSON; give its plain output, without --json")
    if re.search(rf"nvbandwidth Version|{_NVBANDWIDTH_TEST}", text.whole):
        return _nvbandwidth(text)
    if re.search(rf"GPU Bandwidth Latency Test|{_P2P_TITLE}", text.whole):
        return _p2p_test(text)
    return None


def _nvbandwidth(text: Text) -> CopyLog:
    version = re.search(r"nvbandwidth Version: (\S{1,40})", text.whole)
    log = CopyLog("nvbandwidth", text.origin, version[1] if version else None)
    for line in text.lines:
        if found := _NVBANDWIDTH_GPU.fullmatch(line.text):
            number, model, *address = found.groups()
            _list_gpu(log.gpus, text, line, int(number), LoggedGpu(model, _pci(*address) if all(address) else None))
    tests: dict[str, list[list[Line]]] = {}
    for lines in text.sections(_NVBANDWIDTH_TEST):
        tests.setdefault(lines[0].text.split()[1].rstrip("."), []).append(lines)

    def matrix(name: str) -> _Matrix:
        """By the copy engines, or else by a kernel."""
        return _only_matrix(text, tests.get(f"{name}_ce", [])) or _only_matrix(text, tests.get(f"{name}_sm", []))

    # Whatever its title's arrow says, a row is the GPU that does the writing, or the reading.
    reads = {(column, row): rate for (row, column), rate in matrix("device_to_device_memcpy_read").items()}
    log.pairs = _off_diagonal(reads | matrix("device_to_device_memcpy_write"))
    log.from_host = {column: rate for (_, column), rate in matrix("host_to_device_memcpy").items()}
    log.to_host = {column: rate for (_, column), rate in matrix("device_to_host_memcpy").items()}
    if not log.timed_gpus:
        wanted = "host_to_device_memcpy, device_to_host_memcpy, or device_to_device_memcpy_write or _read"
        raise TopologyError(f"{text.origin}: holds no result of nvbandwidth's {wanted}")
    return log


def p2p_test_gpus(text: Text) -> dict[int, LoggedGpu]:
    """The GPUs at the head of p2pBandwidthLatencyTest's output, by CUDA's numbers."""
    gpus: dict[int, LoggedGpu] = {}
    for line in text.lines:
        if found := _P2P_GPU.fullmatch(line.text):
            number, model, bus, device, domain = found.groups()
            _list_gpu(gpus, text, line, int(number), LoggedGpu(model, _pci(domain, bus, device)))
    return gpus


def _p2p_test(text: Text) -> CopyLog:
    log = CopyLog("p2pBandwidthLatencyTest", text.origin, gpus=p2p_test_gpus(text))
    sections = [lines for lines in text.sections(_P2P_TITLE) if "Reads" not in lines[0].text]

    def matrix(title: str) -> _Matrix:
        """Where peer access is impossible, the test copies through the host even with P2P enabled."""
        return _off_diagonal(
            _only_matrix(text, [lines for lines in sections if lines[0].text.strip().startswith(title)])
        )

    log.pairs = matrix("Unidirectional P2P=Enabled")
    log.latencies_us = matrix("P2P=Enabled Latency")
    if not log.pairs:
        raise TopologyError(f'{text.origin}: holds no "Unidirectional P2P=Enabled" matrix of two or more GPUs')
    return log


def _pci(domain: str, bus: str, device: str) -> str:
    return f"{int(domain, 16):04x}:{int(bus, 16):02x}:{int(device, 16):02x}.0"


def _list_gpu(gpus: dict[int, LoggedGpu], text: Text, line: Line, number: int, gpu: LoggedGpu) -> None:
    if gpus.setdefault(number, gpu) != gpu:
        raise text.error(line, f"device {number} is listed twice; give each run in a file of its own")


def _off_diagonal(matrix: _Matrix) -> _Matrix:
    return {(row, column): value for (row, column), value in matrix.items() if row != column}


def _only_matrix(text: Text, sections: list[list[Line]]) -> _Matrix:
    """The first matrix of a test that is there once, or several times with the same figures."""
    matrices = [
        _first_matrix(text, without_repeats([line for line in lines if line.text.strip()])) for lines in sections
    ]
    for lines, matrix in zip(sections, matrices):
        if matrix != matrices[0]:
            raise text.error(lines[0], "this test is there twice; give each run in a file of its own")
    return matrices[0] if matrices else {}


def _first_matrix(text: Text, lines: list[Line]) -> _Matrix:
    """The cells above 0, by row and column. Old versions print 0 where new ones print N/A."""
    for position, line in enumerate(lines):
        if header := _COLUMNS.fullmatch(line.text):
            columns = [int(number) for number in header[1].split()]
            return _cells(
                text, line, columns, lines[position + 1 :], is_square="CPU(row)" not in lines[position - 1].text
            )
    return {}


def _cells(text: Text, header: Line, columns: list[int], lines: Iterable[Line], is_square: bool) -> _Matrix:
    matrix = {}
    rows = []
    for line in lines:
        row = _ROW.fullmatch(line.text)
        cells = re.findall(_CELL, row[2]) if row else []
        if not row or len(cells) != len(columns):
            break
        rows.append(int(row[1]))
        for column, cell in zip(columns, cells):
            if cell != "N/A" and float(cell):
                matrix[rows[-1], column] = float(cell)
    if rows != (columns if is_square else [0]):
        raise text.error(header, f"this matrix is cut off or broken after {len(rows)} of its rows")
    return matrix
