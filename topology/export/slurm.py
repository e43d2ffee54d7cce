"""Slurm's topology.conf: a tree from the fabric, or blocks from the NVLink domains."""

import re
from collections import Counter
from collections.abc import Iterator

from topology.export.names import require_plain_hosts
from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.hostlists import compress
from topology.model.names import name_some
from topology.routing.pods import Pods


def chunks(t: Topology) -> Iterator[str]:
    """The tree; or, where there are NVLink domains but no switches, the blocks."""
    if not t.derive(Cabling).assumed:
        return _tree(t)
    if any(host.nvlink_domain for host in t.hosts):
        return block_chunks(t)
    raise TopologyError("Slurm's topology needs switches or NVLink domains; add them with `merge --fabric`")


def _tree(t: Topology) -> Iterator[str]:
    """Slurm's is a strict tree, so the rails that serve the same hosts become one switch, as does each spine tier."""
    require_plain_hosts(t, "Slurm")
    pods = t.derive(Pods)
    ancestries = {host.name: pods.ancestry(host) for host in t.hosts}
    if unplaced := [name for name, ancestry in ancestries.items() if not ancestry]:
        warn(f"left out, since the fabric does not place them: {name_some(unplaced)}")
    names: dict[object, str] = {}
    below: dict[str, tuple[str, set[str]]] = {}
    for host, ancestry in ancestries.items():
        child, setting = host, "Nodes"
        for tier, pod in enumerate(ancestry):
            name = names.setdefault((tier, pod), f"tier{tier}-{len(names)}")
            below.setdefault(name, (setting, set()))[1].add(child)
            child, setting = name, "Switches"
    yield "# For TopologyPlugin=topology/tree\n"
    for name in sorted(below, key=lambda name: [*map(int, re.findall("[0-9]+", name))]):
        setting, children = below[name]
        yield f"SwitchName={name} {setting}={compress(children)}\n"


def block_chunks(t: Topology) -> Iterator[str]:
    """A block for each NVLink domain. The base block size is that of the commonest domain."""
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
    yield f"BlockSizes={commonest_size}\n"
