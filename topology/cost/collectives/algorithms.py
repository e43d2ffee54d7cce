"""The time of each of NCCL's algorithms on a group: a latency, a cost for each byte, and the ramp between them."""

from collections.abc import Callable
from math import ceil, log2, sqrt
from typing import NamedTuple

from topology.cost.collectives.groups import GroupProfile
from topology.cost.collectives.loads import UNLIMITED, Limit, slowest
from topology.cost.collectives.operations import Algorithm, Operation
from topology.cost.collectives.parameters import Local, Network
from topology.hardware.fits import constant
from topology.model.link_types import SWITCH_HOP_US
from topology.model.measurements import GLOO

PAT = "pat"
_GPUS_ON_A_BOARD = 8  # that one board's NVSwitches serve
_NOT_IN_GLOO = (Algorithm.TREE, Algorithm.IN_SWITCH, Algorithm.PAT)
_PAT_SHARE = constant("pat_share")


class Curve(NamedTuple):
    """One algorithm's time on one group, as a function of the size.

    Attributes:
        algorithm: Its name.
        latency_us: The time of an empty buffer.
        us_per_byte: The time of each byte of a large one.
        ramp: How slowly the pipeline fills.
        link: What bounds its bandwidth, in words.
        at_line_rate: The algorithm bandwidth if every link ran at its full rate, and the link that would bound it.
    """

    algorithm: str
    latency_us: float
    us_per_byte: float
    ramp: float
    link: str | None
    at_line_rate: Limit = UNLIMITED

    def time_us(self, size_bytes: float) -> float:
        """Latency plus transfer, and more where the two are alike, since the pipeline is then not yet full."""
        transfer_us = size_bytes * self.us_per_byte
        return self.latency_us + transfer_us + self.ramp * sqrt(self.latency_us * transfer_us)


class _Stage(NamedTuple):
    """Something that the data passes. `moved` is the bytes that it carries for each byte of the buffer."""

    moved: float
    limit: Limit
    efficiency: float
    is_link: bool = True  # or else a limit of the software

    def us_per_byte(self) -> float:
        return self.moved / (self.limit.gbyte_s * 1000 * self.efficiency)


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
    busiest = max(stages, key=_Stage.us_per_byte)
    line_rates = [stage.limit.shared_by(stage.moved) for stage in stages if stage.is_link and stage.moved]
    return Curve(algorithm, latency_us, busiest.us_per_byte(), ramp, busiest.limit.link, slowest(line_rates))


def _across(
    profile: GroupProfile, net: Network, moved: float, limit: Limit, efficiency: float, *, of_one_gpu: bool = False
) -> list[_Stage]:
    """The way from an island, or from one GPU at its border, to the others: its links and, over plain TCP, its CPUs."""
    if profile.islands == 1:
        return []
    share = profile.socket_shares.border if of_one_gpu else profile.socket_shares.island
    sockets = Limit(net.sockets_gbyte_s * share, "the CPU, which copies all of plain TCP's data")
    return [_Stage(moved, limit, efficiency), _Stage(moved, sockets, 1, is_link=False)]


def _to_one_peer(profile: GroupProfile, net: Network, moved: float) -> list[_Stage]:
    """What a direct send to a single peer on another island cannot exceed, however fast its NIC."""
    if profile.islands == 1:
        return []
    return [_Stage(moved, Limit(net.peer_gbyte_s, "the few channels that a send to one peer has"), 1, is_link=False)]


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
    return _pipelined("ring", latency_us, ramp, inside, *_across(profile, net, moved, profile.egress, net.efficiency))


def _pat(profile: GroupProfile, operation: Operation, local: Local, net: Network) -> Curve | None:
    """Each step doubles the pieces that a rank has. NCCL has it since 2.23."""
    if not net.has_pat or profile.per_island > 1:
        return None
    latency_us = local.base_us + net.base_us + ceil(log2(profile.ranks)) * (net.hop_us + _switches_us(profile))
    # Half of the steps' partners are far away, so where uplinks are narrow it loads them as an all-to-all does.
    limit = slowest([profile.egress, profile.egress_spread])
    across = _across(profile, net, operation.bus_factor(profile.ranks), limit, net.efficiency * _PAT_SHARE)
    return _pipelined(PAT, latency_us, net.ramp, *across)


def _tree_between_islands(profile: GroupProfile, net: Network) -> tuple[float, list[_Stage]]:
    """The latency up and down a double binary tree, and its traffic.

    Each island sends the data twice, or once if there are only two.
    """
    depth = ceil(log2(profile.islands))
    latency_us = net.base_us + 2 * depth * (net.tree_hop_us + _switches_us(profile))
    return latency_us, _across(profile, net, min(2, profile.islands - 1), profile.egress, net.tree_efficiency)


def _tree(profile: GroupProfile, operation: Operation, local: Local, net: Network) -> Curve | None:
    """A chain of GPUs inside each island, and a tree between the islands."""
    if profile.islands == 1:
        return None
    across_us, across = _tree_between_islands(profile, net)
    latency_us = local.base_us + 2 * (profile.per_island - 1) * local.hop_us + across_us
    chain = _Stage(operation.bus_factor(profile.per_island), profile.ring, _local_efficiency(profile, local))
    return _pipelined("tree", latency_us, net.tree_ramp, chain, *across)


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
    return _pipelined("nvls-tree", local.nvls_us + across_us, net.tree_ramp, through_switch, *across)


def _crossing_us(profile: GroupProfile, net: Network) -> float:
    """What the network adds to the latency of a direct send."""
    if profile.islands == 1:
        return 0.0
    return net.base_us + net.hop_us + _switches_us(profile)


def _to_next_peer(profile: GroupProfile, operation: Operation, local: Local, net: Network) -> Curve:
    latency_us = local.direct_us + local.peer_us + _crossing_us(profile, net)
    ramp = net.ramp if profile.islands > 1 else local.ramp
    inside = _Stage(1, profile.next, local.sendrecv_efficiency)
    across = _across(profile, net, 1, profile.border, net.sendrecv_efficiency, of_one_gpu=True)
    return _pipelined("direct", latency_us, ramp, inside, *across, *_to_one_peer(profile, net, 1))


def _all_peers_us(profile: GroupProfile, local: Local, net: Network) -> float:
    """The latency of a rank that has a message for every other."""
    near_peers = profile.per_island - 1
    far_peers = profile.ranks - profile.per_island
    return local.direct_us + near_peers * local.peer_us + _crossing_us(profile, net) + far_peers * net.peer_us


def _direct_efficiency(profile: GroupProfile, local: Local) -> float:
    return local.direct_efficiency * _local_efficiency(profile, local) / local.efficiency


def _to_all_peers(profile: GroupProfile, operation: Operation, local: Local, net: Network) -> Curve:
    ramp = net.ramp if profile.islands > 1 else local.ramp
    inside = _Stage((profile.per_island - 1) / profile.ranks, profile.spread, _direct_efficiency(profile, local))
    leaving = profile.per_island * (profile.ranks - profile.per_island) / profile.ranks
    across = _across(profile, net, leaving, profile.egress_spread, net.direct_efficiency)
    one_peer = _to_one_peer(profile, net, 1 / profile.ranks)
    curve = _pipelined("direct", _all_peers_us(profile, local, net), ramp, inside, *across, *one_peer)
    if profile.medium == "pcie" and across:  # both leave through the GPU's slot, so they take turns
        return curve._replace(us_per_byte=max(curve.us_per_byte, inside.us_per_byte() + across[0].us_per_byte()))
    return curve


def _through_root(profile: GroupProfile, operation: Operation, local: Local, net: Network) -> Curve:
    """Every piece passes the root's own links, however many the others have."""
    ramp = net.ramp if profile.islands > 1 else local.ramp
    inside = _Stage(1, profile.root_inside, _direct_efficiency(profile, local))
    far_share = 1 - profile.per_island / profile.ranks
    far_limit = Limit(profile.root_across.gbyte_s * far_share, profile.root_across.link)
    across = _across(profile, net, far_share, far_limit, net.direct_efficiency)
    one_peer = _to_one_peer(profile, net, 1 / profile.ranks)
    return _pipelined("direct", _all_peers_us(profile, local, net), ramp, inside, *across, *one_peer)


_MODELS: dict[Algorithm, Callable[[GroupProfile, Operation, Local, Network], Curve | None]] = {
    Algorithm.RING: _ring,
    Algorithm.TREE: _tree,
    Algorithm.IN_SWITCH: _in_switch,
    Algorithm.PAT: _pat,
    Algorithm.TO_ALL_PEERS: _to_all_peers,
    Algorithm.TO_NEXT_PEER: _to_next_peer,
    Algorithm.TO_ROOT: _through_root,
    Algorithm.FROM_ROOT: _through_root,
}
