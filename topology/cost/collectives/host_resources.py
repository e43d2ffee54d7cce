"""The resources of a host that one flow of data uses: links, root complexes, NICs and copies through memory."""

from topology.cost.collectives.loads import Limit, Resource
from topology.hardware.fits import constant
from topology.model.layout import Layout, Link
from topology.model.remedies import missing_figure
from topology.routing.host_routes import Route, Routes, needs_of
from topology.routing.network import Leg
from topology.routing.route_kinds import over_gpu_links
from topology.vendors import vendor_named

_BELOW_ONE_CPU = ("X", "PIX", "PXB", "PHB")  # the kinds of route that turn round before they reach a CPU


def is_estimate(limit: Limit) -> bool:
    """Whether a limit is that of a root complex or of a copy through host memory, whose rates no label gives."""
    return any(words in (limit.link or "") for words in ("the root complex of", "through host memory"))


def link_resource(link: Link, start: str) -> Resource:
    """The direction of a link that leads away from `start`."""
    if link.bandwidth_gbyte_s is None:
        raise missing_figure(f"the rate of the {link.kind} link from {link.a} to {link.b}", needs_of(link))
    end = link.b if start == link.a else link.a
    return Resource(f"{link.kind} {start} -> {end}", link.bandwidth_gbyte_s)


def resources_between_gpus(layout: Layout, route: Route) -> list[Resource]:
    """What a flow uses on a route from one GPU to another, or between two partitions of one."""
    a, b = route.nodes[0], route.nodes[-1]
    gpu = layout.gpu_by_id[a]
    if a == b and vendor_named(gpu.vendor).partitions_have_peer_access:
        if not gpu.peaks or not gpu.peaks.memory_gbyte_s:
            raise missing_figure(f"the memory bandwidth of {a}", ["gpu"])
        return [Resource(f"the memory of {a}", gpu.peaks.memory_gbyte_s / 2)]  # read once, written once
    if over_gpu_links(route.kind):
        return _links_along(route)
    return _over_pcie(layout, route)


def resources_to_network(leg: Leg, nic: str, cable_gbyte_s: float | None) -> list[Resource]:
    """What a GPU uses to send through a NIC."""
    resources = []
    for route in leg.routes:
        resources += _links_along(route)
    resources.append(Resource(f"the NIC {nic}", _known_rate(nic, cable_gbyte_s)))
    return resources + _copy_through_host(leg.to_nic, f"to {nic}")


def resources_from_network(leg: Leg, nic: str, cable_gbyte_s: float | None) -> list[Resource]:
    """What a GPU uses to receive through a NIC."""
    resources = _links_along(leg.to_nic.backwards())
    resources.append(Resource(f"the NIC {nic} (receiving)", _known_rate(nic, cable_gbyte_s)))
    return resources + _copy_through_host(leg.to_nic, f"from {nic}")


def _known_rate(nic: str, cable_gbyte_s: float | None) -> float:
    if cable_gbyte_s is None:
        raise missing_figure(f"the rate of {nic}", ["nic_gbit_s"])
    return cable_gbyte_s


def _copy_through_host(to_nic: Route, direction: str) -> list[Resource]:
    """NCCL turns GPUDirect off for a NIC beyond the GPU's host bridge, and copies through host memory."""
    if to_nic.kind in ("NODE", "SYS") and to_nic.links[0].kind == "pcie":
        gbyte_s = constant("staged_share") * to_nic.floor_gbyte_s
        return [Resource(f"the copy {direction} through host memory", gbyte_s)]
    return []


def _links_along(route: Route) -> list[Resource]:
    """Links inside and between CPUs have no rate, and never bound a flow."""
    resources = []
    for link, start in zip(route.links, route.nodes):
        if link.bandwidth_gbyte_s or link.unrated:
            resources.append(link_resource(link, start))
    return resources


def _over_pcie(layout: Layout, route: Route) -> list[Resource]:
    a, b = route.nodes[0], route.nodes[-1]
    # Without peer access, which MIG slices never have, the data is copied through host memory.
    staged = a == b or (a, b) in layout.no_peer_access or (b, a) in layout.no_peer_access
    cpu: str | None
    if staged and route.kind in _BELOW_ONE_CPU:
        routes = layout.derive(Routes)
        cpu = layout.ancestors(a)[-1]
        resources = _links_along(routes.between(a, cpu)) + _links_along(routes.between(cpu, b))
    else:
        cpu = next((node for node in route.nodes if layout.kinds[node] == "cpu"), None)
        resources = _links_along(route)

    slowest_gbyte_s = min(resource.gbyte_s for resource in resources)
    if cpu:
        widest_gbyte_s = max(uplink.bandwidth_gbyte_s or 0 for uplink in layout.uplinks.values())
        forwarded_gbyte_s = constant("links_through_a_cpu") * max(widest_gbyte_s, slowest_gbyte_s)
        resources.append(Resource(f"the root complex of {cpu}", forwarded_gbyte_s))
    if staged:
        copied_gbyte_s = constant("staged_share") * slowest_gbyte_s
        resources.append(Resource(f"the copy of {a}'s data through host memory", copied_gbyte_s))
    return resources
