"""The time of each of NCCL's algorithms on a group: a latency, a cost for each byte, and the ramp between them."""

from collections.abc import Iterator
from functools import cache
from math import ceil, log2, sqrt
from typing import NamedTuple

from topology.cost.collectives.groups import GroupProfile
from topology.cost.collectives.loads import Limit
from topology.hardware.fits import fitted
from topology.model.link_types import SWITCH_HOP_US

OPERATIONS = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "sendrecv")
_BOARD = 8  # GPUs that one board's NVSwitches serve


class Local(NamedTuple):
    """Inside a host or an NVLink domain: for one generation of GPU, or for PCIe."""

    base_us: float
    hop_us: float
    efficiency: float
    pair_loss: float  # two GPUs use too few channels to fill their links; it fades in larger groups
    ramp: float  # how slowly the pipeline fills
    nvls_us: float
    nvls_efficiency: float
    rack_loss: float  # of NVLS, in a domain much larger than one board
    direct_us: float  # of the operations that send straight to their peers
    peer_us: float
    direct_efficiency: float
    sendrecv_efficiency: float


class Network(NamedTuple):
    """For one type of network."""

    base_us: float
    hop_us: float
    efficiency: float
    ramp: float
    tree_hop_us: float
    tree_efficiency: float
    tree_ramp: float
    peer_us: float
    direct_efficiency: float
    sendrecv_efficiency: float


class Curve(NamedTuple):
    algorithm: str
    latency_us: float
    us_per_byte: float
    ramp: float
    link: str | None

    def time_us(self, size_bytes: float) -> float:
        transfer_us = size_bytes * self.us_per_byte
        return self.latency_us + transfer_us + self.ramp * sqrt(self.latency_us * transfer_us)


def local_kind(shape: GroupProfile) -> str | None:
    return "pcie" if shape.medium == "pcie" else shape.generation


@cache
def _parameters(kind: str | None, network: str | None) -> tuple[Local, Network]:
    return Local(**fitted("collectives", "local", kind)), Network(**fitted("collectives", "network", network))


def parameters_of(shape: GroupProfile) -> tuple[Local, Network]:
    return _parameters(local_kind(shape), shape.network)


def bus_factor(op: str, ranks: int) -> float:
    """From nccl-tests' algorithm bandwidth to its bus bandwidth."""
    return 1.0 if op in ("broadcast", "sendrecv") else (2 if op == "all_reduce" else 1) * (ranks - 1) / ranks


def _curve(algorithm: str, latency_us: float, ramp: float, *stages: tuple[float, Limit, float]) -> Curve:
    """Stages run as a pipeline, so the slowest sets the pace. Each is bytes moved for a byte, limit, efficiency."""
    binding = max(stages, key=lambda stage: _us_per_byte(*stage))
    return Curve(algorithm, latency_us, _us_per_byte(*binding), ramp, binding[1].link)


def _us_per_byte(moved: float, limit: Limit, efficiency: float) -> float:
    return moved / (limit.gbyte_s * 1000 * efficiency)


def curves(shape: GroupProfile, op: str, local: Local, net: Network) -> Iterator[Curve]:
    """The algorithms that NCCL could choose from."""
    if shape.ranks == 1:
        yield Curve("none", 0.0, 0.0, 0.0, None)
    elif op in ("all_to_all", "sendrecv"):
        yield _direct(shape, op, local, net)
    else:
        yield _ring(shape, op, local, net)
        if op == "all_reduce" and shape.islands > 1:
            yield _tree(shape, local, net)
        if op == "all_reduce" and shape.nvls and shape.per_island > 2:
            yield _nvls(shape, local, net)


def _efficiency(shape: GroupProfile, local: Local) -> float:
    return local.efficiency * (1 - local.pair_loss / max(1, shape.per_island - 1))


def _switches_us(shape: GroupProfile) -> float:
    return 2 * shape.tiers * SWITCH_HOP_US


def _ring(shape: GroupProfile, op: str, local: Local, net: Network) -> Curve:
    laps, moved, crosses = 2 if op == "all_reduce" else 1, bus_factor(op, shape.ranks), shape.islands > 1
    hops_us = (shape.ranks - shape.islands) * local.hop_us + (shape.islands - 1) * (net.hop_us + _switches_us(shape))
    return _curve(
        "ring",
        local.base_us + crosses * net.base_us + laps * hops_us,
        net.ramp if crosses else local.ramp,
        (moved, shape.ring, _efficiency(shape, local)),
        (moved, shape.egress, net.efficiency),
    )


def _between_islands(shape: GroupProfile, net: Network) -> tuple[float, tuple[float, Limit, float]]:
    """Up and down a double binary tree. Each island sends the data twice, or once if there are only two."""
    latency_us = net.base_us + 2 * ceil(log2(shape.islands)) * (net.tree_hop_us + _switches_us(shape))
    return latency_us, (min(2, shape.islands - 1), shape.egress, net.tree_efficiency)


def _tree(shape: GroupProfile, local: Local, net: Network) -> Curve:
    across_us, across = _between_islands(shape, net)
    latency_us = local.base_us + 2 * (shape.per_island - 1) * local.hop_us + across_us
    chain = bus_factor("all_reduce", shape.per_island), shape.ring, _efficiency(shape, local)
    return _curve("tree", latency_us, net.tree_ramp, chain, across)


def _nvls(shape: GroupProfile, local: Local, net: Network) -> Curve:
    """The switch adds, so each GPU sends its data once, and its own part of the sum once more."""
    efficiency = local.nvls_efficiency * (1 - local.rack_loss * max(0, 1 - _BOARD / shape.per_island))
    through_switch = 1 + 1 / shape.per_island, shape.ring, efficiency
    if shape.islands == 1:
        return _curve("nvls", local.nvls_us, local.ramp, through_switch)
    across_us, across = _between_islands(shape, net)
    return _curve("nvls-tree", local.nvls_us + across_us, net.tree_ramp, through_switch, across)


def _direct(shape: GroupProfile, op: str, local: Local, net: Network) -> Curve:
    near, far = shape.per_island - 1, shape.ranks - shape.per_island
    across_us = bool(far) * (net.base_us + net.hop_us + _switches_us(shape))
    ramp = net.ramp if far else local.ramp
    if op == "sendrecv":
        stages = (1, shape.next, local.sendrecv_efficiency), (1, shape.border, net.sendrecv_efficiency)
        return _curve("direct", local.direct_us + local.peer_us + across_us, ramp, *stages)
    latency_us = local.direct_us + near * local.peer_us + across_us + far * net.peer_us
    inside = near / shape.ranks, shape.spread, local.direct_efficiency * _efficiency(shape, local) / local.efficiency
    across = shape.per_island * far / shape.ranks, shape.egress_spread, net.direct_efficiency
    curve = _curve("direct", latency_us, ramp, inside, across)
    if shape.medium == "pcie":  # both leave through the GPU's slot, so they take turns
        return curve._replace(us_per_byte=_us_per_byte(*inside) + _us_per_byte(*across))
    return curve
