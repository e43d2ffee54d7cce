"""`nvidia-smi topo -p2p r`: which GPUs can read each other's memory."""

import re
from collections.abc import Iterator

from topology.sources.facts import Facts, GpuFacts, Pair
from topology.sources.text import Text

# "GPU0   X   OK   CNS". Rows of rocm-smi's tables match too, so this also tells what is no row of `topo -m`.
STATUS_ROW = re.compile(r"\s*GPU[0-9]+\s+(?:X\s+)?(?:OK|[CGT]?NS|U|DR|N/A|[0-9]+|[0-9-]+|XGMI|PCIE)(?:\s|$)")
# Not supported by the chipset, the GPU or the topology, or at all; or disabled by a registry key.
_REFUSALS = ("CNS", "GNS", "TNS", "NS", "DR")


def read_peer_access(text: Text) -> Iterator[Facts]:
    """The pairs without peer access. The output does not name its mode, so it is read only where we ran the command."""
    rows = [line.text.split() for line in text.lines if STATUS_ROW.match(line.text)]
    gpus = [GpuFacts(index=int(row[0].removeprefix("GPU")), vendor="nvidia") for row in rows]
    refused = []
    for gpu, row in zip(gpus, rows):
        for peer, status in zip(gpus, row[1:]):
            if status in _REFUSALS:
                refused.append(Pair(gpu, peer, "NO_PEER"))
    yield Facts("nvidia-smi topo -p2p", text.origin, gpus, pairs=refused, lists_all=False)
