"""The time of each of NCCL's algorithms on a group: a latency, a cost for each byte, and the ramp between them."""

from collections.abc import Callable
from functools import cache
from math import ceil, log2, sqrt
from typing import NamedTuple

from topology.cost.collectives.groups import GroupProfile
from topology.cost.collectives.loads import Limit
from topology.cost.collectives.operations import Algorithm, Operation
from topology.hardware.fits import fitted
from topology.model.link_types import SWITCH_HOP_US
from topology.model.measurements import GLOO

_GPUS_ON_A_BOARD = 8  # that one board's NVSwitches serve
_NOT_IN_GLOO = (Algorithm.TREE, Algorithm.IN_SWITCH)


class Local(NamedTuple):
    """The fitted parameters inside a host or an NVLink domain: for one generation of GPU, or for PCIe."""

    base_us: float  # starting a ring or a tree
    hop_us: float  # from one GPU to the next
    efficiency: float  # the share of the links' rate that a ring reaches
    pair_loss: float  # two GPUs use too few channels to fill their links; it fades in larger groups
    ramp: float  # how slowly the pipeline fills
    nvls_us: float  # the latency of a reduction in the switch
    nvls_efficiency: float
    rack_loss: float  # of NVLS, in a domain much larger than one board
    direct_us: float  # starting an operation that sends straight to its peers
    peer_us: float  # for each of those peers
    direct_efficiency: float
    sendrecv_efficiency: float


class Network(NamedTuple):
    """The fitted parameters of one type of network. They mean what those of `Local` do, between hosts."""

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
    """One algorithm's time on one group, as a function of the size. `link` is what bounds its bandwidth."""

    algorithm: str
    latency_us: float
    us_per_byte: float
    ramp: float
    link: str | None

    def time_us(self, size_bytes: float) -> float:
        """Latency plus transfer, and more where the two are alike, since the pipeline is then not yet full."""
        transfer_us = size_bytes * self.us_per_byte
        return self.latency_us + transfer_us + self.ramp * sqrt(self.latency_us * transfer_us)


class _Stage(NamedTuple):
    """One kind of link that the data passes. `moved` is the bytes that it carries for each byte of the buffer."""

    moved: float
    limit: Limit
    efficiency: float

    def us_per_byte(self) -> float:
        return self.moved / (self.limit.gbyte_s * 1000 * self.efficiency)


def local_kind(profile: GroupProfile) -> str | None:
    """The name under which a group's `Local` parameters are stored."""
    return "pcie" if profile.medium == "pcie" else profile.generation


@cache
def _parameters(kind: str | None, network: str | None) -> tuple[Local, Network]:
    return Local(**fitted("collectives", "local", kind)), Network(**fitted("collectives", "network", network))


def parameters_of(profile: GroupProfile) -> tuple[Local, Network]:
    """The fitted parameters for a group's GPUs and for its network, without what measured rates already hold."""
    local, net = _parameters(local_kind(profile), profile.network)
    # A measured rate is what a ring reaches. What stays of the others' efficiencies is how they compare with it.
    if profile.timed:
        nvls_efficiency = local.nvls_efficiency / local.efficiency
        local = local._replace(efficiency=1, pair_loss=0, direct_efficiency=1, sendrecv_efficiency=1)
        local = local._replace(nvls_efficiency=nvls_efficiency)
    if profile.backend:
        tree_efficiency = min(1, net.tree_efficiency / net.efficiency)
        net = net._replace(efficiency=1, direct_efficiency=1, sendrecv_efficiency=1, tree_efficiency=tree_efficiency)
    if profile.hop_us:
        net = net._replace(base_us=0, hop_us=profile.hop_us, ramp=0)
    return local, net


def curves(profile: GroupProfile, operation: Operation, local: Local, net: Network) -> list[Curve]:
    """A curve for each of the operation's algorithms that can run on this group."""
    if profile.ranks == 1:
        return [Curve("none", 0.0, 0.0, 0.0, None)]
    found = []
    for algorithm in operation.algorithms:
        if profile.backend == GLOO and algorithm in _NOT_IN_GLOO:
            continue
        curve = _MODELS[algorithm](profile, operation, local, net)
        if curve is not None:
            found.append(curve)
    return found


def _pipelined(algorithm: str, latency_us: float, ramp: float, *stages: _Stage) -> Curve:
    """Stages run as a pipeline, so the slowest sets the pace."""
    slowest = max(stages, key=_Stage.us_per_byte)
    return Curve(algorithm, latency_us, slowest.us_per_byte(), ramp, slowest.limit.link)


def _local_efficiency(profile: GroupProfile, local: Local) -> float:
    return local.efficiency * (1 - local.pair_loss / max(1, profile.per_island - 1))


def _switches_us(profile: GroupProfile) -> float:
    """Up through the tiers above the leaves and down again, and over to another rail where that is needed."""
    return 2 * profile.tiers * SWITCH_HOP_US + profile.detour_us


def _ring(profile: GroupProfile, operation: Operation, local: Local, net: Network) -> Curve:
    if profile.islands > 1:
        start_us, ramp = local.base_us + net.base_us, net.ramp
    else:
        start_us, ramp = local.base_us, local.ramp
    local_hops_us = (profile.ranks - profile.islands) * local.hop_us
    network_hops_us = (profile.islands - 1) * (net.hop_us + _switches_us(profile))
    latency_us = start_us + operation.laps * (local_hops_us + network_hops_us)

    moved = operation.bus_factor(profile.ranks)
    inside = _Stage(moved, profile.ring, _local_efficiency(profile, local))
    across = _Stage(moved, profile.egress, net.efficiency)
    return _pipelined("ring", latency_us, ramp, inside, across)


def _tree_between_islands(profile: GroupProfile, net: Network) -> tuple[float, _Stage]:
    """The latency up and down a double binary tree, and its traffic.

    Each island sends the data twice, or once if there are only two.
    """
    depth = ceil(log2(profile.islands))
    latency_us = net.base_us + 2 * depth * (net.tree_hop_us + _switches_us(profile))
    return latency_us, _Stage(min(2, profile.islands - 1), profile.egress, net.tree_efficiency)


def _tree(profile: GroupProfile, operation: Operation, local: Local, net: Network) -> Curve | None:
    """A chain of GPUs inside each island, and a tree between the islands."""
    if profile.islands == 1:
        return None
    across_us, across = _tree_between_islands(profile, net)
    latency_us = local.base_us + 2 * (profile.per_island - 1) * local.hop_us + across_us
    chain = _Stage(operation.bus_factor(profile.per_island), profile.ring, _local_efficiency(profile, local))
    return _pipelined("tree", latency_us, net.tree_ramp, chain, across)


def _in_switch(profile: GroupProfile, operation: Operation, local: Local, net: Network) -> Curve | None:
    """The switch adds, so each GPU sends its data once, and its own part of the sum once more."""
    if not profile.nvls or profile.per_island <= 2:
        return None
    share_beyond_a_board = max(0, 1 - _GPUS_ON_A_BOARD / profile.per_island)
    efficiency = local.nvls_efficiency * (1 - local.rack_loss * share_beyond_a_board)
    through_switch = _Stage(1 + 1 / profile.per_island, profile.ring, efficiency)
    if profile.islands == 1:
        return _pipelined("nvls", local.nvls_us, local.ramp, through_switch)
    across_us, across = _tree_between_islands(profile, net)
    return _pipelined("nvls-tree", local.nvls_us + across_us, net.tree_ramp, through_switch, across)


def _crossing_us(profile: GroupProfile, net: Network) -> float:
    """What the network adds to the latency of a direct send."""
    if profile.islands == 1:
        return 0.0
    return net.base_us + net.hop_us + _switches_us(profile)


def _to_next_peer(profile: GroupProfile, operation: Operation, local: Local, net: Network) -> Curve:
    latency_us = local.direct_us + local.peer_us + _crossing_us(profile, net)
    ramp = net.ramp if profile.islands > 1 else local.ramp
    inside = _Stage(1, profile.next, local.sendrecv_efficiency)
    across = _Stage(1, profile.border, net.sendrecv_efficiency)
    return _pipelined("direct", latency_us, ramp, inside, across)


def _to_all_peers(profile: GroupProfile, operation: Operation, local: Local, net: Network) -> Curve:
    near_peers = profile.per_island - 1
    far_peers = profile.ranks - profile.per_island
    latency_us = local.direct_us + near_peers * local.peer_us + _crossing_us(profile, net) + far_peers * net.peer_us
    ramp = net.ramp if profile.islands > 1 else local.ramp

    efficiency = local.direct_efficiency * _local_efficiency(profile, local) / local.efficiency
    inside = _Stage(near_peers / profile.ranks, profile.spread, efficiency)
    across = _Stage(profile.per_island * far_peers / profile.ranks, profile.egress_spread, net.direct_efficiency)
    curve = _pipelined("direct", latency_us, ramp, inside, across)
    if profile.medium == "pcie":  # both leave through the GPU's slot, so they take turns
        return curve._replace(us_per_byte=inside.us_per_byte() + across.us_per_byte())
    return curve


_MODELS: dict[Algorithm, Callable[[GroupProfile, Operation, Local, Network], Curve | None]] = {
    Algorithm.RING: _ring,
    Algorithm.TREE: _tree,
    Algorithm.IN_SWITCH: _in_switch,
    Algorithm.TO_ALL_PEERS: _to_all_peers,
    Algorithm.TO_NEXT_PEER: _to_next_peer,
}
