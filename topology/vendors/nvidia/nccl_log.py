"""NVIDIA's words in NCCL's log: its links in the tree, and the failures of its fabric."""

from collections.abc import Sequence
from typing import NamedTuple

from topology.sources.dialects import SWITCH, FailureSign, LogDialect, MatrixCell
from topology.sources.facts import GpuFacts, Pair
from topology.vendors.nvidia.links import NVLINK

_MOST_LINKS = 18


class _Generation(NamedTuple):
    """NCCL's planning figure for one NVLink (topo.h), and the link's real rate."""

    planned_gbyte_s: float
    gbyte_s: float


# Where two divide a figure, the likelier is first. Old releases planned Volta's and Ampere's links at 21 or 22.
_GENERATIONS = (
    _Generation(40.1, 50),
    _Generation(20.6, 25),
    _Generation(20, 25),
    _Generation(22, 25),
    _Generation(21, 25),
    _Generation(18, 20),
    _Generation(12, 14.0625),
)

_RESET_FABRIC = (
    "check `systemctl status nvidia-fabricmanager`, and that its version is the driver's; if it was restarted, reset "
    "the GPUs or reboot"
)
_NO_IMEX = "NCCL cannot share GPU memory between the hosts of the NVLink domain, and stops"
_SET_UP_IMEX = (
    "run nvidia-imex on every host until `nvidia-imex-ctl -N` shows all READY, and give the job a writable "
    "/dev/nvidia-caps-imex-channels/channel0; NCCL_MNNVL_ENABLE=0 runs over the network meanwhile"
)
_SIGNS = (
    FailureSign("nccl-imex", r"MNNVL .{0,30}is available but not (?:working|supported)", _NO_IMEX, _SET_UP_IMEX),
    FailureSign("nccl-imex", r"Cuda failure 800\b(?: '[^']*')?", _NO_IMEX, _SET_UP_IMEX, only_after="across_hosts"),
    FailureSign(
        "nccl-fabric",
        r"system not yet initialized",
        "CUDA does not start until the fabric manager has set up the NVSwitches",
        _RESET_FABRIC,
    ),
    FailureSign(
        "nccl-fabric",
        # A GPU that is merely full fails at the same places.
        r"^(?!.*out of memory|.*failure 800)"
        r"(?:nvls\.cc Cuda failure [^.]{1,60}|.*Failed to bind NVLink SHARP \(NVLS\))",
        "NCCL cannot set up reductions in the NVSwitches (NVLS), and stops",
        f"{_RESET_FABRIC}; NCCL_NVLS_ENABLE=0 runs without NVLS meanwhile",
    ),
    FailureSign(
        "nccl-fabric",
        r"P2P is disabled between NVLINK connected GPUs",
        "the driver refuses peer access over NVLink, and NCCL stops",
        f"look at `nvidia-smi nvlink -s` and for Xid errors in dmesg; {_RESET_FABRIC}",
    ),
)


def _read_links(gpu: GpuFacts, word: str, cells: Sequence[MatrixCell]) -> list[Pair]:
    """A figure is a count of links times NCCL's own rate for one, which depends on the generation."""
    pairs = []
    for far_end, planned_gbyte_s in cells:
        generation = _generation(planned_gbyte_s) if word == "NVL" else None
        if generation is None:
            if isinstance(far_end, GpuFacts) or far_end == SWITCH:
                gpu.peers_known = None
            else:
                gpu.on_chip_link = True  # which older releases also call NVL
            continue
        count = round(planned_gbyte_s / generation.planned_gbyte_s)
        gpu.link_gbyte_s = generation.gbyte_s
        if isinstance(far_end, GpuFacts):
            pairs.append(Pair(gpu, far_end, NVLINK.kind, count))
        elif far_end == SWITCH:
            gpu.switch_links = gpu.active_links = count
            gpu.peers_known = True
        else:
            gpu.cpu_links = count
    return pairs


def _generation(planned_gbyte_s: float) -> _Generation | None:
    for generation in _GENERATIONS:
        count = round(planned_gbyte_s / generation.planned_gbyte_s)
        if 0 < count <= _MOST_LINKS and abs(count * generation.planned_gbyte_s - planned_gbyte_s) < 0.06:
            return generation
    return None


NCCL_LOG = LogDialect(
    mark=r"cudaDriverVersion|NCCL version [0-9.]+\+cuda",
    link_words=("NVL", "C2C"),
    read_links=_read_links,
    gpudirect_advice="run `modprobe nvidia-peermem`, or use the open kernel driver, which has dma-buf",
    multicast_advice=f"{_RESET_FABRIC}; NVLS also needs a driver for CUDA 12.1 or later",
    signs=_SIGNS,
)
