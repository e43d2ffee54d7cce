"""A two-tier network of leaves and spines, for a cluster that does not exist yet."""

from collections.abc import Sequence
from itertools import product
from typing import Literal

from topology.model.devices import Nic
from topology.model.errors import MissingFigureError, TopologyError, warn
from topology.model.fabric import Cable, Fabric, Port, Switch
from topology.model.host import Host
from topology.model.layout import Layout
from topology.routing.nics import NicChoice

FabricShape = Literal["rail", "leaf-spine"]
"""With rails, the same NIC of each host shares a leaf. Otherwise all of a host's NICs go to one."""

_MOST_SPINES = 4  # spines of one tier are interchangeable, so a few with parallel cables stand for them all


def synthetic_fabric(hosts: Sequence[Host], shape: FabricShape, hosts_per_leaf: int, oversubscription: float) -> Fabric:
    """The switches and cables that join these alike hosts. Every leaf is cabled to every spine."""
    nics = _nics_to_cable(hosts[0].layout)
    ports = _ports(hosts, nics, shape, hosts_per_leaf)
    leaves = list(dict.fromkeys(port.switch for port in ports))

    ports_per_host = 1 if shape == "rail" else len(nics)  # on one leaf
    uplinks_per_leaf = min(hosts_per_leaf, len(hosts)) * ports_per_host / oversubscription
    spines: list[str] = []
    cables: list[Cable] = []
    if len(leaves) > 1:
        spine_count = max(1, min(_MOST_SPINES, int(uplinks_per_leaf)))
        spines = [f"spine{number}" for number in range(spine_count)]
        cables = _cables(leaves, spines, uplinks_per_leaf, nics[0].rate_gbit_s or 0)
    if len(hosts) <= hosts_per_leaf and oversubscription != 1:
        outcome = "only traffic between rails" if spines else "nothing"
        warn(f"all hosts fit on one leaf, so {outcome} is oversubscribed; lower --hosts-per-leaf")
    return Fabric(
        switches=tuple(Switch(id=name) for name in (*leaves, *spines)),
        cables=tuple(cables),
        ports=tuple(ports),
        assumptions={"synthetic": shape, "oversubscription": f"{oversubscription:g}"},
    )


def _nics_to_cable(layout: Layout) -> list[Nic]:
    """The NICs that a new fabric connects: those that carry a job's traffic."""
    nics = [layout.nic_by_id[nic] for nic in layout.derive(NicChoice).working]
    if not nics and "synthetic" in layout.assumptions:
        raise TopologyError("a fabric needs NICs, and these hosts have none")
    if not nics or not nics[0].rate_gbit_s:
        raise MissingFigureError("a fabric needs NICs of known rate; supply it with --assume nic_gbit_s=RATE")
    return nics


def _ports(hosts: Sequence[Host], nics: list[Nic], shape: FabricShape, hosts_per_leaf: int) -> list[Port]:
    ports = []
    for position, host in enumerate(hosts):
        leaf = f"leaf{position // hosts_per_leaf}"
        for rail, nic in enumerate(nics):
            switch = f"{leaf}-rail{rail}" if shape == "rail" else leaf
            ports.append(Port(switch=switch, host=host.name, adapter=nic.id))
    return ports


def _cables(leaves: list[str], spines: list[str], uplinks_per_leaf: float, link_gbit_s: float) -> list[Cable]:
    """The share of one spine may be a fraction of a link. The count is then rounded, but the rate stays exact."""
    links_per_spine = uplinks_per_leaf / len(spines)
    count = max(1, round(links_per_spine))
    rate_gbit_s = links_per_spine * link_gbit_s
    return [
        Cable(a=leaf, b=spine, count=count, rate_gbit_s=rate_gbit_s, basis="assumed")
        for leaf, spine in product(leaves, spines)
    ]
