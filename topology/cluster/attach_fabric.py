"""What a fabric adds to the hosts of a document."""

from collections.abc import Iterable, Iterator

from topology.hardware.catalogue import identify
from topology.model.cabling import Cabling
from topology.model.document import Topology, with_hosts
from topology.model.errors import warn
from topology.model.fabric import Fabric
from topology.model.host import Host
from topology.model.names import name_some


def without_fabric(t: Topology) -> Iterable[Host]:
    """The hosts as they described themselves, so that this fabric or another can be joined again."""
    if not t.fabric:
        return t.hosts
    return (h.replace(nvlink_domain=None, domain_from_fabric=False) if h.domain_from_fabric else h for h in t.hosts)


def attach_fabric(t: Topology) -> Topology:
    """Report the hosts that only one side knows, and make NVLink domains of the blocks."""
    assert t.fabric
    cabling = t.derive(Cabling)
    if missing := cabling.only_in_document():
        warn(f"the fabric does not place {len(missing)} of the hosts: {name_some(missing)}")
    if loose := [h.name for h in t.hosts if h.layout.nics and cabling.leaves_by_name(h) and not cabling.ports(h)]:
        cause = "their NICs match its ports by neither GUID nor name; detect on them live, or add `ibstat` output"
        warn(f"the fabric has {name_some(loose)}, but {cause}")
    if extra := cabling.only_in_fabric():
        warn(f"{len(extra)} hosts of the fabric are in no document: {name_some(extra)}")
    return with_hosts(t, _with_domains(t, t.fabric)) if t.fabric.blocks else t


def _with_domains(t: Topology, fabric: Fabric) -> Iterator[Host]:
    """A host whose driver names no domain takes the one that its block's other hosts agree on, or the block's name."""
    names, blocks = t.derive(Cabling).fabric_names, {block.name: block for block in fabric.blocks}
    block_of = {host.name: fabric.block(names.get(host.name, "")) for host in t.hosts}
    reported: dict[str | None, set[str]] = {}
    for host in t.hosts:
        if host.nvlink_domain:
            reported.setdefault(block_of[host.name], set()).add(host.nvlink_domain)
    for host in t.hosts:
        block = blocks.get(block_of[host.name] or "")
        unregistered = any(gpu.fabric_state in ("failed", "starting") for gpu in host.layout.gpus)
        # Slurm's blocks also group ordinary hosts, so one is a domain only of GPUs that can have one.
        if block and not host.nvlink_domain and not unregistered and (block.nvlink or _is_rack_scale(host)):
            agreed, *others = reported.get(block.name) or [block.name]
            host = host.replace(nvlink_domain=block.name if others else agreed, domain_from_fabric=True)
        yield host


def _is_rack_scale(host: Host) -> bool:
    return any(product and product.rack_nvlink for product in map(identify, {g.product for g in host.layout.gpus}))
