"""Which GPUs can reach each other's memory, by `nvidia-smi topo -p2p` and by p2pBandwidthLatencyTest."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from topology.model.errors import warn
from topology.sources.facts import Facts, GpuFacts, Pair
from topology.sources.text import Line, Text, without_repeats
from topology.vendors.nvidia.copy_logs import p2p_test_gpus

# "GPU0   X   OK   CNS". Rows of rocm-smi's tables match too, so this also tells what is no row of `topo -m`.
STATUS_ROW = re.compile(r"\s*GPU[0-9]+\s+(?:X\s+)?(?:OK|[CGT]?NS|U|DR|N/A|[0-9]+|[0-9-]+|XGMI|PCIE)(?:\s|$)")
MATRIX_LINES = r"GPU[0-9]|Legend:|^\s*[A-Z]{1,3}\s+=\s"
TEST_LINES = r"P2P|Device|memcopy|Bandwidth|NOTE|^\s*(?:D\\D|[CG]PU|[0-9]+)(?:\s+[0-9.]+)+$"

_ROW = re.compile(r"\s*GPU([0-9]{1,4})((?:\s+(?:X|OK|[CGT]?NS|U|DR))+)")
_HEADER = re.compile(r"(?:\s*GPU[0-9]{1,4})+")
_COMMAND = re.compile(r"-p2p[ =]+([rwnap]+)\b")
# Not supported by the chipset, the GPU or the topology; or disabled by a registry key.
_REFUSALS = ("CNS", "GNS", "TNS", "DR")
_NOT_SUPPORTED = "NS"  # which a pair without NVLink, or without atomics, also gets in the modes that ask for those
_ACCESS = re.compile(r"\s*Device=([0-9]{1,4}) CANNOT Access Peer Device=([0-9]{1,4})")


class _Row(NamedTuple):
    line: Line
    gpu: int
    statuses: list[str]


def read_peer_access(text: Text, mode: str | None = None) -> Iterator[Facts]:
    """The facts of each matrix. It does not name its `mode`, so only the caller or a pasted command can."""
    rows: list[_Row] = []
    width = None
    for line in without_repeats([line for line in text.lines if "GPU" in line.text or "-p2p" in line.text]):
        row = _ROW.fullmatch(line.text)
        command = _COMMAND.search(line.text)
        is_header = _HEADER.fullmatch(line.text)
        if rows and (command or is_header or (row and int(row[1]) <= rows[-1].gpu)):
            yield from _matrix(text, rows, width, mode)
            rows, width, mode = [], None, None
        if row:
            rows.append(_Row(line, int(row[1]), row[2].split()))
        elif command:
            mode = command[1]
        elif is_header:
            width = len(line.text.split())
    yield from _matrix(text, rows, width, mode)


def _matrix(text: Text, rows: list[_Row], width: int | None, mode: str | None) -> Iterator[Facts]:
    statuses = {status for row in rows for status in row.statuses}
    if statuses <= {"X"}:  # the start of another kind of matrix
        return
    if any(len(row.statuses) != (width or len(rows)) for row in rows) or len(rows) != (width or len(rows)):
        raise text.error(rows[-1].line, "this matrix of peer access is cut off, or its rows are wrapped")
    origin = text.at(rows[0].line)
    if mode is None and _NOT_SUPPORTED in statuses:
        warn(f"{origin}: NS is not taken for a lack of peer access, unless `topo -p2p r` is pasted above the matrix")
    refusals = _REFUSALS if mode is None else (*_REFUSALS, _NOT_SUPPORTED) if set(mode) <= set("rw") else ()

    gpus = [GpuFacts(index=row.gpu, vendor="nvidia") for row in rows]
    refused = []
    for gpu, row in zip(gpus, rows):
        refused += [Pair(gpu, peer, "NO_PEER") for peer, status in zip(gpus, row.statuses) if status in refusals]
    yield Facts("nvidia-smi topo -p2p", origin, gpus, pairs=refused, lists_all=False)


def read_p2p_test(text: Text) -> Iterator[Facts]:
    """The GPUs that the test lists, and those that cannot reach each other. It numbers them as CUDA does."""
    listed = p2p_test_gpus(text) if "pciBusID" in text.whole else {}
    gpus = {number: GpuFacts(vendor="nvidia", model=gpu.model, pci=gpu.pci) for number, gpu in listed.items()}
    refused = []
    for line in text.lines if gpus else ():
        if found := _ACCESS.match(line.text):
            a, b = gpus.get(int(found[1])), gpus.get(int(found[2]))
            if not a or not b:
                raise text.error(line, "the list of devices above lacks one of these: is it cut off?")
            refused.append(Pair(a, b, "NO_PEER"))
    if gpus:
        facts = Facts("p2pBandwidthLatencyTest", text.origin, list(gpus.values()), pairs=refused)
        facts.lists_all, facts.is_excerpt = False, True  # CUDA_VISIBLE_DEVICES often picks a few
        yield facts
