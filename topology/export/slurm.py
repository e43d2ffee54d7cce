"""Slurm's topology.conf: a tree from the fabric, or blocks from the NVLink domains."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from topology.export.names import require_plain_hosts
from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.hostlists import compress
from topology.model.names import name_some
from topology.routing.pods import Pods


class _Switch(NamedTuple):
    """One line of the tree. The children of a leaf, in tier 0, are hosts; those of any other are switches."""

    tier: int
    number: int
    children: set[str]

    @property
    def name(self) -> str:
        return f"tier{self.tier}-{self.number}"


def chunks(t: Topology) -> Iterator[str]:
    """Slurm's topology.conf: the tree of switches or, where there are NVLink domains but no switches, the blocks."""
    if not t.derive(Cabling).assumed:
        return _tree(t)
    if any(host.nvlink_domain for host in t.hosts):
        return block_chunks(t)
    raise TopologyError("Slurm's topology needs switches or NVLink domains; add them with `merge --fabric`")


def _tree(t: Topology) -> Iterator[str]:
    """The file for Slurm's tree plugin, from the leaves up."""
    require_plain_hosts(t, "Slurm")
    switches = sorted(_switches(t), key=lambda switch: (switch.tier, switch.number))
    yield "# For TopologyPlugin=topology/tree\n"
    for switch in switches:
        setting = "Nodes" if switch.tier == 0 else "Switches"
        yield f"SwitchName={switch.name} {setting}={compress(switch.children)}\n"


def _switches(t: Topology) -> list[_Switch]:
    """The fabric as a strict tree: the rails that serve the same hosts become one switch, as does each spine tier."""
    pods = t.derive(Pods)
    switches: dict[tuple[int, object], _Switch] = {}  # by tier and pod
    unplaced = []
    for host in t.hosts:
        ancestry = pods.ancestry(host)
        if not ancestry:
            unplaced.append(host.name)
        child = host.name
        for tier, pod in enumerate(ancestry):
            if (tier, pod) not in switches:
                switches[tier, pod] = _Switch(tier, number=len(switches), children=set())
            switch = switches[tier, pod]
            switch.children.add(child)
            child = switch.name
    if unplaced:
        warn(f"left out, since the fabric does not place them: {name_some(unplaced)}")
    return list(switches.values())


def block_chunks(t: Topology) -> Iterator[str]:
    """The file for Slurm's block plugin: a block for each NVLink domain, and the commonest size as the base size."""
    require_plain_hosts(t, "Slurm")
    domains: dict[str, list[str]] = {}
    for host in t.hosts:
        if host.nvlink_domain:
            domains.setdefault(host.nvlink_domain, []).append(host.name)
    if not domains:
        raise TopologyError("no host is in an NVLink domain, so there are no blocks")
    yield "# For TopologyPlugin=topology/block\n"
    for number, hosts in enumerate(domains.values()):
        yield f"BlockName=block{number} Nodes={compress(hosts)}\n"
    commonest_size, _ = Counter(len(hosts) for hosts in domains.values()).most_common(1)[0]
    smaller = [compress(hosts) for hosts in domains.values() if len(hosts) < commonest_size]
    if smaller:
        warn(f"Slurm's manual wants {commonest_size} nodes in every block, but these have fewer: {name_some(smaller)}")
    yield f"BlockSizes={commonest_size}\n"
