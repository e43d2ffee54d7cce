"""What a fabric adds to the hosts of a document."""

from collections.abc import Iterable, Iterator

from topology.hardware.catalogue import identify
from topology.model.cabling import Cabling
from topology.model.document import Topology, with_hosts
from topology.model.errors import warn
from topology.model.fabric import Block, Cable, Fabric, Switch
from topology.model.host import Host
from topology.model.names import INSTANCE_ID, name_some
from topology.routing.nics import NicChoice


def without_fabric(t: Topology) -> Iterable[Host]:
    """The hosts as they described themselves, so that this fabric or another can be joined again."""
    if not t.fabric:
        return t.hosts
    return (
        host.replace(nvlink_domain=None, domain_from_fabric=False) if host.domain_from_fabric else host
        for host in t.hosts
    )


def attach_fabric(t: Topology) -> Topology:
    """Report the hosts that only one side knows, stand in for unseen tiers, and make domains of the blocks."""
    assert t.fabric
    if any(switch.unseen_above for switch in t.fabric.switches):
        t = t.replace(fabric=_with_stand_ins(t.fabric))
    assert t.fabric
    cabling = t.derive(Cabling)
    if missing := cabling.only_in_document():
        warn(f"the fabric does not place {len(missing)} of the hosts: {name_some(missing)}")
        _warn_of_missing_ids(t, t.fabric, set(missing))
    _warn_of_unmatched_nics(t, t.fabric)
    if extra := cabling.only_in_fabric():
        warn(f"in the fabric, but in no document: {name_some(extra)}")
    return with_hosts(t, _with_domains(t, t.fabric)) if t.fabric.blocks else t


def _with_stand_ins(fabric: Fabric) -> Fabric:
    """The fabric with one switch for each network that it does not show, and cables of unknown rate up to that."""
    present = {switch.id for switch in fabric.switches}
    cables = []
    for switch in fabric.switches:
        if switch.unseen_above and switch.unseen_above not in present:
            cables.append(Cable(a=switch.id, b=switch.unseen_above))
    stand_ins = [Switch(id=name) for name in sorted({cable.b for cable in cables})]
    return fabric.replace(switches=(*fabric.switches, *stand_ins), cables=(*fabric.cables, *cables))


def _warn_of_missing_ids(t: Topology, fabric: Fabric, unplaced: set[str]) -> None:
    """Say what to do where the fabric has instance ids for names, and hosts' evidence has none."""
    if not any(INSTANCE_ID.fullmatch(name) for name in fabric.hosts):
        return
    unknown = unplaced - t.derive(Cabling).fabric_names.keys()
    without_id = [host.name for host in t.hosts if not host.instance_id and host.name in unknown]
    if without_id:
        warn(
            f"the fabric knows hosts by EC2 instance id, which the evidence of {name_some(without_id)} lacks; run "
            "`detect` or `capture` on them, or name them by their ids, as with --hostname or files called i-0123....txt"
        )


def _warn_of_unmatched_nics(t: Topology, fabric: Fabric) -> None:
    """Name the hosts that the fabric has, but through which no path can lead."""
    cabling = t.derive(Cabling)
    by_lldp = any(port.interface for port in fabric.ports)
    unmatched = []
    for host in t.hosts:
        if not host.layout.nics or not cabling.leaves_by_name(host):
            continue
        ports = cabling.ports(host)
        if not ports or (by_lldp and ports.keys().isdisjoint(host.layout.derive(NicChoice).carriers)):
            unmatched.append(host.name)
    if unmatched and by_lldp:
        cause = "LLDP shows none of their compute NICs; InfiniBand needs `ibnetdiscover`, and Ethernet NICs need"
        warn(f"the fabric has {name_some(unmatched)}, but {cause} their interfaces' names, which `detect` records")
    elif unmatched:
        cause = "their NICs match its ports by neither GUID nor name; detect on them live, or add `ibstat` output"
        warn(f"the fabric has {name_some(unmatched)}, but {cause}")


def _with_domains(t: Topology, fabric: Fabric) -> Iterator[Host]:
    """The hosts, of which those whose driver names no domain get one from their block."""
    fabric_names = t.derive(Cabling).fabric_names
    blocks = {block.name: block for block in fabric.blocks}
    block_of = {host.name: fabric.block(fabric_names.get(host.name, "")) for host in t.hosts}
    reported_in: dict[str | None, set[str]] = {}
    for host in t.hosts:
        if host.nvlink_domain:
            reported_in.setdefault(block_of[host.name], set()).add(host.nvlink_domain)
    for host in t.hosts:
        block = blocks.get(block_of[host.name] or "")
        if block and _takes_domain_from(block, host):
            # The domain is the one that the block's other hosts agree on, or else the block's name.
            reported = reported_in.get(block.name, set())
            domain = next(iter(reported)) if len(reported) == 1 else block.name
            yield host.replace(nvlink_domain=domain, domain_from_fabric=True)
        else:
            yield host


def _takes_domain_from(block: Block, host: Host) -> bool:
    if host.nvlink_domain:
        return False
    if any(gpu.fabric_state in ("failed", "starting") for gpu in host.layout.gpus):  # it has not joined one
        return False
    # Slurm's blocks also group ordinary hosts, so one is a domain only of GPUs that can have one.
    return block.nvlink or _is_rack_scale(host)


def _is_rack_scale(host: Host) -> bool:
    products = (identify(name) for name in {gpu.product for gpu in host.layout.gpus})
    return any(product.rack_nvlink for product in products if product)
