"""The fitted parameters of the collective model, and which of them a group takes.

All hardware shares one set. A kind of GPU or network that has published timings adds two factors: one on the
latencies, and one on the efficiencies.
"""

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from topology.cost.collectives.groups import GroupProfile
from topology.hardware.fits import factors_of, fitted, shared, stand_in_for, variant_of
from topology.model.calibration import CURRENT_FIT, FIRST_FIT

PLAIN_TCP = "tcp"
_OFFLOADED_TCP = "tcp-offloaded"


class Local(NamedTuple):
    """The parameters inside a host or an NVLink domain."""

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
    """The parameters of a network. Those that `Local` has too mean the same, between hosts."""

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
    peer_gbyte_s: float = math.inf  # a direct send has only a few channels for each peer
    sockets_gbyte_s: float = math.inf  # what a host's CPUs push through plain TCP
    has_pat: bool = True  # whether the library has NCCL's logarithmic all-gather


def local_kind(profile: GroupProfile) -> str | None:
    """The name under which the factors of a group's `Local` parameters are stored."""
    return "pcie" if profile.medium == "pcie" else profile.generation


def network_kind(profile: GroupProfile) -> str | None:
    """Likewise for its `Network` parameters."""
    if profile.offloads_tcp:
        return _OFFLOADED_TCP
    return variant_of("collectives", "network", profile.network, profile.generation)


def range_kind(profile: GroupProfile) -> str:
    """The name under which a group's ranges are stored. PCIe is far less predictable than the GPUs' own links."""
    if profile.islands > 1:
        return "network"
    return "pcie" if profile.medium == "pcie" else "local"


def local_from(common: Mapping[str, float], factors: Mapping[str, float]) -> Local:
    """The parameters of one kind of GPU, from the shared ones and its own factors."""
    values = _scaled(common, factors)
    return Local(**values, sendrecv_efficiency=values["efficiency"])


def network_from(common: Mapping[str, float], factors: Mapping[str, float]) -> Network:
    """The parameters of one kind of network. Its algorithms all have the same efficiency."""
    values = _scaled(common, factors)
    efficiencies = dict.fromkeys(("tree_efficiency", "direct_efficiency", "sendrecv_efficiency"), values["efficiency"])
    return Network(**values, **efficiencies, sockets_gbyte_s=factors.get("sockets_gbyte_s", math.inf), has_pat=True)


def _scaled(common: Mapping[str, float], factors: Mapping[str, float]) -> dict[str, float]:
    values = dict(common)
    for name in values:
        if name.endswith("_us"):
            values[name] *= factors.get("latency", 1)
        elif name.endswith("efficiency"):
            values[name] = min(1, values[name] * factors.get("efficiency", 1))
    return values


@cache
def _current(kind: str | None, network: str | None) -> tuple[Local, Network]:
    local = local_from(shared("collectives", "local"), factors_of("collectives", "local", kind))
    return local, network_from(shared("collectives", "network"), factors_of("collectives", "network", network))


def _first(kind: str | None, network: str | None) -> tuple[Local, Network]:
    """The first release's parameters. They are never fitted again, since its calibrations are ratios to them."""
    local, net = fitted("collectives_first_fit", "local", kind), fitted("collectives_first_fit", "network", network)
    return Local(**local), Network(**net, has_pat=False)


def parameters_of(profile: GroupProfile, fit: int = CURRENT_FIT) -> tuple[Local, Network]:
    """The parameters for a group's GPUs and for its network, without what measured rates already hold.

    A stored calibration is a ratio to the model that it was made with, and `fit` names that one.
    """
    if fit == FIRST_FIT:
        local, net = _first(local_kind(profile), profile.network)
    else:
        local, net = _current(local_kind(profile), network_kind(profile))
    # A measured rate is what a ring reaches. What stays of the others' efficiencies is how they compare with it.
    if profile.timed:
        nvls_efficiency = local.nvls_efficiency / local.efficiency
        local = local._replace(efficiency=1, pair_loss=0, direct_efficiency=1, sendrecv_efficiency=1)
        local = local._replace(nvls_efficiency=nvls_efficiency)
    if profile.backend:
        net = net._replace(efficiency=1, direct_efficiency=1, sendrecv_efficiency=1, tree_efficiency=1)
        net = net._replace(peer_gbyte_s=math.inf, sockets_gbyte_s=math.inf)
    if profile.hop_us:
        net = net._replace(base_us=0, hop_us=profile.hop_us, ramp=0)
    return local, net


def borrowed_parameters(profile: GroupProfile) -> list[str]:
    """In words, which of a group's parameters were fitted on other hardware than its own."""
    borrowed = []
    kind = local_kind(profile)
    if profile.per_island > 1 and (lender := stand_in_for("collectives", "local", kind)):
        borrowed.append(f"{kind or 'unknown'} GPUs take the parameters of {lender}")
    if profile.islands > 1 and not profile.backend:
        if lender := stand_in_for("collectives", "network", network_kind(profile)):
            borrowed.append(f"a network of {profile.network or 'unknown'} type takes the parameters of {lender}")
        if profile.offloads_tcp:
            borrowed.append("these NICs look like those of GPUDirect-TCPX, so TCP takes its parameters")
    return borrowed
