"""What the page says of a host: the part that alike hosts share, and the part that is its own."""

from typing import Any, get_args

from topology.model.cabling import Cabling
from topology.model.devices import NicRole
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.names import natural_order
from topology.render import summary
from topology.render.plain import listed, size
from topology.routing.network import Network
from topology.routing.nics import NicAssignment, NicChoice
from topology.routing.pods import Pods


def layout_entry(group: summary.Group) -> dict[str, Any]:
    """A layout's description and its devices. It leaves out the RAM, which is each host's own."""
    layout = group.layout
    example = next((host for host in group.hosts if host.problems), group.hosts[0])
    roles = layout.derive(NicChoice).roles
    nics = []
    for nic in sorted(layout.nics, key=lambda nic: get_args(NicRole).index(roles[nic.id])):  # compute NICs first
        nics.append({"id": nic.id, "role": roles[nic.id], "gbitS": nic.rate_gbit_s, "down": nic.active is False})
    return {
        "title": f"{len(group.hosts):,} x {summary.short_gpus(layout)}",
        "about": summary.describe(summary.Group(layout, [example.replace(memory_bytes=None)])),
        "gpus": [{"id": gpu.id, "model": summary.gpu_name(gpu), "pci": gpu.pci} for gpu in layout.gpus],
        "nics": nics,
        "hidesLinks": layout.hides_links(gpu.id for gpu in layout.gpus if not gpu.hidden),
    }


class HostEntries:
    """Makes each host's own entry. Hosts whose GPUs use the same NICs refer to one table of them."""

    def __init__(self, t: Topology, switch_numbers: dict[str, int]) -> None:
        self._t = t
        self._cabling = t.derive(Cabling)
        self._network = t.derive(Network)
        self._switch_numbers = switch_numbers
        self._assignments: dict[NicAssignment, int] = {}

    def entry(self, host: Host) -> dict[str, Any]:
        """A host's name, RAM and place in the network. What is unknown is None."""
        assignment = self._network.assignment(host)
        entry: dict[str, Any] = {
            "name": host.name,
            "ram": size(host.memory_bytes) if host.memory_bytes else None,
            "domain": host.nvlink_domain,
            "assignment": self._assignments.setdefault(assignment, len(self._assignments)),
        }
        if not self._cabling.assumed:
            ports = self._cabling.ports(host)
            leaves = {port.switch for port in ports.values()} or set(self._cabling.leaves_by_name(host))
            ancestry = self._t.derive(Pods).ancestry(host)
            entry["leaves"] = [self._switch_numbers[leaf] for leaf in sorted(leaves, key=natural_order)]
            entry["firstLeaf"] = self._switch_numbers[ancestry[0]] if ancestry else None
            entry["ports"] = self._ports(host)
        return entry

    def _ports(self, host: Host) -> dict[str, list[Any]]:
        """For each NIC that is plugged in: its leaf, its cable's GB/s, and what the fabric calls its port."""
        ports = {}
        for nic, port in self._cabling.ports(host).items():
            adapter = listed(port.interface or port.adapter, f"GUID {port.guid}" if port.guid else None)
            name = port.switch_port or adapter  # a description without the switch's ports gives only the host's end
            if name == nic:  # it would pass for the switch's port
                name = ""
            ports[nic] = [self._switch_numbers[port.switch], self._network.cable_gbyte_s(host, nic), name]
        return ports

    def assignments(self) -> list[dict[str, list[str]]]:
        """The tables that the entries refer to. Each gives every GPU's own NICs."""
        return [assignment.by_gpu for assignment in self._assignments]
