"""What changed between two documents, in hardware terms. Momentary readings and ranks are no change."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from topology.host.device_matching import names_as_in, renamed
from topology.model.cabling import Cabling
from topology.model.devices import Gpu
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.layout import Layout, Link
from topology.model.link_types import link_type, vendor_link_types
from topology.model.names import natural_order
from topology.model.ranges import format_ranges

Traits = dict[tuple[str | None, str], object]
"""By device and name, all that is compared."""
_PRESENCE = "presence"


class Change(NamedTuple):
    """`before` or `after` is None for what one document lacks, or does not know."""

    host: str | None
    device: str | None
    what: str
    before: object
    after: object

    def __str__(self) -> str:
        where = "/".join(filter(None, (self.host, self.device)))
        if self.what == _PRESENCE:
            return f"{where}: {f'added ({self.after})' if self.before is None else f'removed ({self.before})'}"
        before, after = ("unknown" if value is None else value for value in (self.before, self.after))
        return f"{where}{': ' * bool(where)}{self.what} {before} -> {after}"


def _changes(host: str | None, before: Traits, after: Traits) -> Iterator[Change]:
    """A device that came or went is one change, not one for each of its traits."""
    moved = {device for device, what in before.keys() ^ after.keys() if what == _PRESENCE}
    for device, what in sorted(before.keys() | after.keys(), key=lambda key: (natural_order(key[0] or ""), key[1])):
        old, new = before.get((device, what)), after.get((device, what))
        if old != new and (what == _PRESENCE or not moved.intersection((device, what.rpartition(" ")[2]))):
            yield Change(host, device, what, old, new)


def _link(link: Link | None) -> str | None:
    if link is None or (link.kind == "pcie" and link.unrated):
        return None
    if link.kind == "pcie" and link.pcie_gen:
        return f"{link.pcie_gen}.0 x{link.pcie_width}"
    rate = f"{link.bandwidth_gbyte_s:g} GB/s" if link.bandwidth_gbyte_s else "rate unknown"
    return f"{link.count} links, {rate}" if link.count else rate


def _link_counts(gpu: Gpu) -> dict[str, object]:
    """The driver's counts of active links, for the types whose count is always known."""
    counts = {}
    for found in vendor_link_types():
        if found.counted and found.count_field:
            counts[f"active {found.links_label}"] = getattr(gpu, found.count_field)
    return counts


def _layout_traits(layout: Layout) -> Traits:
    cpu = layout.cpu
    counts = {"CPU": cpu.model, "sockets": cpu.sockets, "cores": cpu.cores, "threads": cpu.threads}
    traits: Traits = {(None, name): value for name, value in (counts | {"NUMA nodes": cpu.numa_nodes}).items()}

    def add(device: str, found: Mapping[str, object]) -> None:
        bridges = " > ".join(reversed(layout.ancestors(device))) or None
        common = {"PCIe link": _link(layout.slot(device)), "PCIe place": bridges}
        traits.update(((device, name), value) for name, value in {**found, **common}.items())

    for gpu in layout.gpus:
        driver_said = {
            "memory": gpu.memory_bytes and f"{gpu.memory_bytes >> 20} MiB",
            **_link_counts(gpu),
            "fabric state": gpu.fabric_state,
            "partitions": ", ".join(part.profile or part.id for part in gpu.partitions) or "none",
        }
        place = {"PCI address": gpu.pci, "NUMA node": format_ranges(gpu.numa) or None}
        add(gpu.id, {_PRESENCE: gpu.product or gpu.model or "GPU", **place, **driver_said})
    for nic in layout.nics:
        state = {True: "up", False: "down", None: None}[nic.active]
        rate = nic.rate_gbit_s and f"{nic.rate_gbit_s:g} Gbit/s"
        add(nic.id, {_PRESENCE: "NIC", "network": nic.network, "state": state, "rate": rate, "PCI address": nic.pci})
    for link in layout.links:
        if link_type(link.kind).route_kind:
            traits[link.a, f"{link_type(link.kind).label} to {link.b}"] = _link(link)
        elif layout.kinds[link.a] == "pcie_switch":
            traits[link.a, "uplink"] = _link(link)
    traits.update(((a, f"peer access to {b}"), "refused") for a, b in layout.no_peer_access)
    return traits


def layout_changes(before: Layout, after: Layout) -> list[Change]:
    """Devices go by their names in `before`. A GPU that a process could not see is compared by its presence alone."""
    names = names_as_in(after, before)
    after = renamed(after, names)
    hidden = {gpu.id for layout in (before, after) for gpu in layout.gpus if gpu.hidden}
    changes = _changes(None, before.derive(_layout_traits), after.derive(_layout_traits))
    found = [_worded(c, before, after) for c in changes if c.device not in hidden or c.what == _PRESENCE]
    kinds = before.kinds | after.kinds
    came_or_went = {kinds[change.device or ""] for change in found if change.what == _PRESENCE}
    for new, old in names.items():
        renumbered = kinds[old] in came_or_went and (new in before.kinds or old in names)
        if new != old and not renumbered:
            found.append(Change(None, old, "name", old, new))
    return found


def _worded(change: Change, before: Layout, after: Layout) -> Change:
    if (
        change.what.partition(" to ")[0] in [found.label for found in vendor_link_types()]
        and change.device in before.gpu_by_id.keys() & after.gpu_by_id
    ):
        old, new = (
            value or ("none" if layout.gpu_by_id[change.device or ""].peers_known else None)
            for value, layout in ((change.before, before), (change.after, after))
        )
        return change._replace(before=old, after=new)
    replaced = change.what == _PRESENCE and change.before and change.after
    return change._replace(what="model") if replaced else change


def _own_traits(t: Topology, host: Host, names: Mapping[str, str]) -> Traits:
    """RAM is compared in whole GiB, since the kernel reserves a little more or less at each boot."""
    ram = host.memory_bytes and f"{round(host.memory_bytes / 2**30)} GiB"
    traits: Traits = {(None, "RAM"): ram, (None, "NVLink domain"): host.nvlink_domain}
    traits[None, "problems"] = "; ".join(problem.message for problem in host.problems) or "none"
    traits.update(((None, name), version) for name, version in host.software or ())
    for gpu, state in host.gpu_states.items():
        traits.update({(gpu, "UUID"): state.uuid, (gpu, "VBIOS"): state.vbios})
    for nic, own in host.nic_states.items():
        traits.update({(nic, "GUID"): own.guids[0] if own.guids else None, (nic, "firmware"): own.firmware})
    if not (cabling := t.derive(Cabling)).assumed:
        traits.update(((nic, "switch"), port.switch) for nic, port in cabling.ports(host).items())
    return {(device and names.get(device, device), what): value for (device, what), value in traits.items()}


def _fabric_traits(t: Topology) -> Traits:
    traits: Traits = {(switch.id, _PRESENCE): "switch" for switch in (t.fabric.switches if t.fabric else ())}
    for cable in t.fabric.cables if t.fabric else ():
        a, b = sorted((cable.a, cable.b))
        traits[a, f"cables to {b}"] = f"{cable.count}" + (
            f", {cable.rate_gbit_s:g} Gbit/s" if cable.rate_gbit_s else ""
        )
    return traits


def diff(before: Topology, after: Topology) -> list[Change]:
    """Hosts are matched by name. Two documents of one host each are compared whatever their names.

    Between two different hosts, UUIDs and GUIDs differ as a matter of course, and are left out.
    """
    old, new = ({host.name: host for host in t.hosts} for t in (before, after))
    strangers = len(old) == len(new) == 1 and old.keys() != new.keys()
    if strangers:
        old = dict(zip(new, old.values()))
    changes: list[Change] = []
    by_layouts: dict[tuple[str, str], tuple[list[Change], dict[str, str]]] = {}
    for name in sorted(old.keys() | new.keys(), key=natural_order):
        a, b = old.get(name), new.get(name)
        if not a or not b:
            changes.append(Change(name, None, _PRESENCE, a and "host", b and "host"))
            continue
        if (a.layout.id, b.layout.id) not in by_layouts:
            by_layouts[a.layout.id, b.layout.id] = layout_changes(a.layout, b.layout), names_as_in(b.layout, a.layout)
        shared, names = by_layouts[a.layout.id, b.layout.id]
        changes += (change._replace(host=name) for change in shared)
        moved = {change.device for change in shared if change.what == _PRESENCE}
        own = _changes(name, _own_traits(before, a, {}), _own_traits(after, b, names))
        changes += (c for c in own if c.device not in moved and not (strangers and c.what in ("UUID", "GUID")))
    return changes + list(_changes("fabric", _fabric_traits(before), _fabric_traits(after)))
