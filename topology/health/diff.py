"""What changed between two documents, in hardware terms. The module `traits` says what is compared."""

from collections.abc import Iterator
from typing import NamedTuple

from topology.health.rises import rises
from topology.health.traits import PRESENCE, Trait, Traits, fabric_traits, host_traits, layout_traits
from topology.host.device_matching import names_as_in, renamed
from topology.model.devices import Gpu
from topology.model.document import Topology
from topology.model.layout import Layout
from topology.model.link_types import vendor_link_types
from topology.model.names import natural_order

_SERIAL_NUMBERS = ("UUID", "GUID")


class Change(NamedTuple):
    """One difference between two documents. As a string, it is the line that `gputopo diff` prints.

    Attributes:
        host: The host's name, or "fabric" for the network between hosts.
        device: The GPU, NIC or switch, by its name in the earlier document. None if it is about the whole host.
        what: What changed, such as "rate" or "driver". It is "presence" for a host or a device that came or went.
        before: The earlier value, with its unit. None for what that document lacks, or does not know.
        after: The later value, likewise.

    Example:
        >>> import topology
        >>> before = topology.synthesize("H100-SXM", nic_gbit_s=400)
        >>> after = topology.synthesize("H100-SXM", nic_gbit_s=200)
        >>> change = topology.diff(before, after)[0]
        >>> change.device, change.what, change.after
        ('nic0', 'rate', '200 Gbit/s')
        >>> print(change)
        node0/nic0: rate 400 Gbit/s -> 200 Gbit/s
    """

    host: str | None
    device: str | None
    what: str
    before: object
    after: object

    def __str__(self) -> str:
        where = "/".join(name for name in (self.host, self.device) if name)
        if self.what == PRESENCE:
            if self.before is None:
                return f"{where}: added ({self.after})"
            return f"{where}: removed ({self.before})"
        before = "unknown" if self.before is None else self.before
        after = "unknown" if self.after is None else self.after
        line = f"{self.what} {before} -> {after}"
        return f"{where}: {line}" if where else line


class _LayoutComparison(NamedTuple):
    """How two layouts differ, and for each device of the later one its id in the earlier one."""

    changes: list[Change]
    earlier_names: dict[str, str]


def diff(before: Topology, after: Topology) -> list[Change]:
    """List what changed between two documents: hosts, devices, links, software, cabling and error counters.

    Hosts are matched by name. Two documents of one host each are compared whatever their names. If those differ,
    UUIDs and GUIDs differ as a matter of course, and are left out. Momentary readings and ranks are no change.

    An error counter is listed where it rose on the same device. After a reboot only lifetime counts are compared.

    Args:
        before: The earlier document.
        after: The later one.

    Returns:
        The changes host by host, and then those of the fabric. It is empty if nothing changed.

    Example:
        >>> import topology
        >>> before = topology.synthesize("H100-SXM", hosts=2)
        >>> after = topology.synthesize("H100-SXM", hosts=3)
        >>> for change in topology.diff(before, after):
        ...     print(change)
        node2: added (host)
    """
    old_hosts = {host.name: host for host in before.hosts}
    new_hosts = {host.name: host for host in after.hosts}
    different_machines = len(old_hosts) == len(new_hosts) == 1 and old_hosts.keys() != new_hosts.keys()
    if different_machines:
        old_hosts = {after.hosts[0].name: before.hosts[0]}
    ignored = _SERIAL_NUMBERS if different_machines else ()

    changes: list[Change] = []
    comparisons: dict[tuple[str, str], _LayoutComparison] = {}  # each pair of layouts is compared once
    for name in sorted(old_hosts.keys() | new_hosts.keys(), key=natural_order):
        if name not in old_hosts:
            changes.append(Change(name, None, PRESENCE, before=None, after="host"))
            continue
        if name not in new_hosts:
            changes.append(Change(name, None, PRESENCE, before="host", after=None))
            continue
        old, new = old_hosts[name], new_hosts[name]
        pair = (old.layout.id, new.layout.id)
        if pair not in comparisons:
            comparisons[pair] = _LayoutComparison(
                changes=layout_changes(old.layout, new.layout), earlier_names=names_as_in(new.layout, old.layout)
            )
        comparison = comparisons[pair]
        changes.extend(change._replace(host=name) for change in comparison.changes)

        came_or_went = {change.device for change in comparison.changes if change.what == PRESENCE}
        replaced = {change.device for change in comparison.changes if change.what in (PRESENCE, "model")}
        old_traits = host_traits(before, old, names={})
        new_traits = host_traits(after, new, names=comparison.earlier_names)
        for change in _compare(name, old_traits, new_traits):
            if change.device not in came_or_went and change.what not in ignored:
                changes.append(change)
        for rise in rises(old, new, comparison.earlier_names, is_same_host=not different_machines):
            if rise.device not in replaced:
                changes.append(Change(name, *rise))
    changes.extend(_compare("fabric", fabric_traits(before), fabric_traits(after)))
    return changes


def layout_changes(before: Layout, after: Layout) -> list[Change]:
    """How two layouts differ. Devices go by their names in `before`.

    A GPU that a process could not see is compared by its presence alone.
    """
    earlier_names = names_as_in(after, before)
    after = renamed(after, earlier_names)
    hidden = {gpu.id for gpu in (*before.gpus, *after.gpus) if gpu.hidden}
    changes = []
    for change in _compare(None, before.derive(layout_traits), after.derive(layout_traits)):
        if change.device not in hidden or change.what == PRESENCE:
            changes.append(_reworded(change, before, after))

    # A device's new name is a change too, unless it only moved up or down because another came or went.
    kinds = before.kinds | after.kinds
    kinds_that_came_or_went = {kinds[change.device] for change in changes if change.device and change.what == PRESENCE}
    for new_name, old_name in earlier_names.items():
        name_changed_hands = new_name in before.kinds or old_name in earlier_names
        renumbered = name_changed_hands and kinds[old_name] in kinds_that_came_or_went
        if new_name != old_name and not renumbered:
            changes.append(Change(None, old_name, "name", before=old_name, after=new_name))
    return changes


def _compare(host: str | None, before: Traits, after: Traits) -> Iterator[Change]:
    """The traits that differ. A device that came or went is one change, not one for each of its traits and links."""
    on_one_side = before.keys() ^ after.keys()
    came_or_went = {trait.device for trait in on_one_side if trait.name == PRESENCE}
    for trait in sorted(before.keys() | after.keys(), key=_trait_order):
        old, new = before.get(trait), after.get(trait)
        if old == new:
            continue
        far_end = trait.name.rpartition(" ")[2]
        already_reported = trait.device in came_or_went or far_end in came_or_went
        if trait.name == PRESENCE or not already_reported:
            yield Change(host, trait.device, trait.name, old, new)


def _trait_order(trait: Trait) -> tuple[object, str]:
    return natural_order(trait.device or ""), trait.name


def _reworded(change: Change, before: Layout, after: Layout) -> Change:
    """Say "model" of a device that another replaced, and "none" of a link that is known to be absent."""
    if change.what == PRESENCE and change.before and change.after:
        return change._replace(what="model")
    label = change.what.partition(" to ")[0]
    is_vendor_link = any(found.label == label for found in vendor_link_types())
    if is_vendor_link and change.device in before.gpu_by_id and change.device in after.gpu_by_id:
        return change._replace(
            before=change.before or _absent_link(before.gpu_by_id[change.device]),
            after=change.after or _absent_link(after.gpu_by_id[change.device]),
        )
    return change


def _absent_link(gpu: Gpu) -> str | None:
    """A link that a layout lacks is absent only if the evidence shows the GPU's links. Otherwise it is unknown."""
    return "none" if gpu.peers_known else None
