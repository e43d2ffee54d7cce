"""The route between any two devices: each host's own routes, composed with the fabric."""

import math
import operator
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from topology.model.cabling import Cabling, cable_gbyte_s
from topology.model.document import Topology
from topology.model.errors import MissingFigureError, TopologyError, warn
from topology.model.graph import domain_node, switch_node
from topology.model.host import Host
from topology.model.layout import Layout
from topology.model.link_types import SWITCH_HOP_US, link_type, name_gpu_links
from topology.model.names import name_some
from topology.model.remedies import how_to_show_links, missing_figure
from topology.routing.host_routes import Route, Routes, needs_of
from topology.routing.nics import NicChoice
from topology.routing.switches import Switches, SwitchPath

End = int | str


class Path(NamedTuple):
    """`via` names the nodes between the ends. `needs` are the assumptions that would supply the bandwidth."""

    kind: str | None
    bandwidth_gbyte_s: float | None
    latency_us: float | None
    via: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()


class Place(NamedTuple):
    host: Host
    node: str
    partition: str | None = None

    def __str__(self) -> str:
        return f"{self.host.name}/{self.node}"


def path(t: Topology, a: End, b: End, relay: bool = False) -> Path:
    """The best route between two ends, each a rank's index, "host/gpu0", or on one host just "gpu0".

    It crosses a third GPU only over xGMI, or with `relay`.
    """
    return t.derive(Paths).between(locate(t, a), locate(t, b), relay)


def locate(t: Topology, end: End) -> Place:
    if not isinstance(end, str):
        rank = t.ranks[rank_index(t, end)]
        return Place(t.host(rank.host), rank.gpu, rank.partition)
    name, _, node = end.rpartition("/")
    if not name and len(t.hosts) > 1:
        raise TopologyError(f"with several hosts, {end!r} needs its host, as in {t.hosts[0].name}/{end}")
    host = t.host(name) if name else t.hosts[0]
    if node in host.layout.kinds:
        return Place(host, node)
    devices = [device for parts in (host.layout.gpus, host.layout.nics) for device in parts]
    if found := next((device for device in devices if device.pci == node), None):
        return Place(host, found.id)
    raise TopologyError(f"{host.name} has no {node!r}; it has {name_some([d.id for d in devices]) or 'no devices'}")


def rank_index(t: Topology, rank: int) -> int:
    try:
        index = operator.index(rank)
    except TypeError:
        raise TopologyError(f"{rank!r} is not a rank number") from None
    if not 0 <= index < len(t.ranks):
        raise TopologyError(f"there is no rank {index}: the document has {len(t.ranks)} GPUs in use")
    return index


def require_bandwidth(found: Path, a: object, b: object) -> float:
    if found.bandwidth_gbyte_s:
        return found.bandwidth_gbyte_s
    if found.needs:
        raise missing_figure(f"the bandwidth between {a} and {b}", found.needs)
    if found.kind == "NET":
        raise MissingFigureError(f"the fabric shows no way between {a} and {b}; give one that has both, or none")
    raise MissingFigureError(f"nothing says how {a} and {b} are joined; {how_to_show_links()}")


def warn_of_hidden_links(layout: Layout, gpus: Iterable[str]) -> None:
    if layout.hides_links(gpus):
        warn(f"the evidence does not show {name_gpu_links()}, so PCIe alone is used; {how_to_show_links()}")


class Paths:
    def __init__(self, t: Topology) -> None:
        self._cabling, self._switches = t.derive(Cabling), t.derive(Switches)

    def between(self, a: Place, b: Place, relay: bool = False) -> Path:
        if a.host is b.host:
            return self._inside(a, b, relay)
        return self._over_nvlink(a, b) or self._over_network(a, b)

    def _inside(self, a: Place, b: Place, relay: bool) -> Path:
        layout = a.host.layout
        if a.node == b.node:
            gpu = layout.gpu_by_id.get(a.node)
            if gpu and gpu.vendor == "nvidia" and a.partition != b.partition and a.node in layout.uplinks:
                link = layout.uplinks[a.node]  # MIG slices have no peer access, and talk through the host
                return Path("PIX", link.bandwidth_gbyte_s, 2 * link_type("pcie").latency_us, (), tuple(needs_of(link)))
            memory = gpu.peaks.memory_gbyte_s if gpu and gpu.peaks else None
            return Path("X", memory, 0.0, (), ("gpu",) if gpu and not memory else ())
        route = layout.derive(Routes).between(a.node, b.node, relay)
        if route.kind is None:
            return Path(None, None, None)
        via = tuple(_named(a.host, route.nodes[1:-1]))
        return Path(route.kind, route.bandwidth_gbyte_s, route.latency_us, via, route.needs)

    def _over_nvlink(self, a: Place, b: Place) -> Path | None:
        domain = a.host.nvlink_domain
        if not domain or domain != b.host.nvlink_domain:
            return None
        ours, theirs = a.host.layout.switch_links.get(a.node), b.host.layout.switch_links.get(b.node)
        if not ours or not theirs:
            return None
        needs = tuple(needs_of(ours) or needs_of(theirs))
        return Path(
            f"NV{min(ours.count or 1, theirs.count or 1)}",
            min(ours.bandwidth_gbyte_s or 0, theirs.bandwidth_gbyte_s or 0) or None,
            (ours.latency_us or 0) + (theirs.latency_us or 0),
            (f"{a.host.name}/{ours.b}", domain_node(domain), f"{b.host.name}/{theirs.b}"),
            needs,
        )

    def exits(self, end: Place) -> Iterator[str]:
        """The NICs that an end may leave by, its own first."""
        layout = end.host.layout
        if end.node in layout.nic_by_id:
            yield end.node
            return
        choice, plugged = layout.derive(NicChoice), self._cabling.ports(end.host)
        nics = tuple(nic for nic in choice.working if nic in plugged) or choice.working
        if end.node in layout.gpu_by_id and nics:
            yield choice.exits(nics)[end.node]
            yield from sorted(nics, key=lambda nic: choice.remoteness(end.node, nic))
        else:
            yield from nics

    def _over_network(self, a: Place, b: Place) -> Path:
        own = next(self.exits(a), None), next(self.exits(b), None)
        if own[0] is None or own[1] is None:
            return Path(None, None, None, (), ("nic_gbit_s",))
        if crossing := self._crossing(a, own[0], b, own[1]):
            return self._compose(a, own[0], crossing, own[1], b)
        for ours, theirs in product(self.exits(a), self.exits(b)):  # rails that no spine joins
            if crossing := self._crossing(a, ours, b, theirs):
                return self._compose(a, ours, crossing, theirs, b)
        return Path("NET", None, None, (f"{a.host.name}/{own[0]}", f"{b.host.name}/{own[1]}"))

    def _crossing(self, a: Place, ours: str, b: Place, theirs: str) -> SwitchPath | None:
        near, far = self._cabling.ports(a.host).get(ours), self._cabling.ports(b.host).get(theirs)
        return self._switches.cross(near.switch, far.switch) if near and far else None

    def _leg(self, end: Place, nic: str) -> tuple[Route, float | None]:
        layout = end.host.layout
        rate = cable_gbyte_s(layout.nic_by_id[nic].rate_gbit_s, self._cabling.ports(end.host)[nic])
        return layout.derive(Routes).between(end.node, nic), rate

    def _compose(self, a: Place, ours: str, crossing: SwitchPath, theirs: str, b: Place) -> Path:
        (out, sent), (back, received) = self._leg(a, ours), self._leg(b, theirs)
        needs = (*out.needs, *back.needs)
        needs += ("nic_gbit_s",) * (not sent or not received) + ("oversubscription",) * (not crossing.gbyte_s)
        rate = min(out.floor_gbyte_s, back.floor_gbyte_s, sent or 0, received or 0, crossing.gbyte_s)
        across_us = 2 * link_type("net").latency_us + (len(crossing.switches) - 1) * SWITCH_HOP_US
        return Path(
            "NET",
            None if needs or rate == math.inf else rate,
            round(out.latency_us + across_us + back.latency_us, 3),
            (
                *_named(a.host, out.nodes[1:]),
                *map(switch_node, crossing.switches),
                *_named(b.host, back.nodes[:0:-1]),
            ),
            tuple(dict.fromkeys(needs)),
        )


def _named(host: Host, nodes: Iterable[str]) -> list[str]:
    return [f"{host.name}/{node}" for node in nodes]
