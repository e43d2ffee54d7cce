"""From the facts of all sources to one host."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import ValidationError

from topology.hardware.catalogue import architecture
from topology.host.catalogue_rates import with_catalogue_rates
from topology.host.combine import combine
from topology.host.tree import Tree, links_between_cpus, own_link
from topology.host.visibility import LOST, visible_devices
from topology.host.wiring import Wiring
from topology.model.devices import Cpu, Gpu, Internals, Nic
from topology.model.errors import TopologyError
from topology.model.host import UNNAMED, Host, Process, Software, make_host
from topology.model.layout import Layout
from topology.model.record import first_fault
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, NicFacts
from topology.vendors import vendor_named


class View(NamedTuple):
    """A host as one process sees it. `visible` is in the runtime's order, and keeps lost GPUs' places."""

    host: Host
    visible: list[str]


def build_view(sources: Sequence[Facts], environment: Mapping[str, str] | None, hostname: str | None) -> View:
    """`environment` is None for evidence that no process of ours saw."""
    try:
        facts = combine(sources, asked_drivers=environment is not None)
        layout = _layout(facts)
        devices = [problem.device for problem in facts.problems if problem.device]
        if environment is None:
            for gpu in facts.gpus:
                gpu.driver_nodes = None  # with no runtime to follow, the GPUs keep their own order
        visible = visible_devices(facts.gpus, [int(device[3:]) for device in devices], environment or {})
        name = hostname or (environment or {}).get("GPUTOPO_HOSTNAME")
        host = make_host(
            layout,
            **{field: facts.host.get(field) for field in ("boot_id", "address", "memory_bytes")},
            name=name or facts.host.get("name") or UNNAMED,
            named=bool(name),
            nvlink_domain=min(filter(None, (gpu.nvlink_domain for gpu in facts.gpus)), default=None),
            software=Software(**facts.software) if facts.software else None,
            processes=(Process(devices=tuple(device for device in visible if device != LOST)),),
            problems=tuple(facts.problems),
        )
    except ValidationError as error:
        raise TopologyError(f"{sources[0].origin}: describes impossible hardware: {first_fault(error)}") from None
    return View(host, visible)


def _layout(facts: Facts) -> Layout:
    ids: dict[DeviceFacts, str] = {gpu: f"gpu{gpu.index}" for gpu in facts.gpus}
    ids.update((nic, nic.id) for nic in facts.nics)
    tree = Tree(facts, ids)
    wiring = Wiring(facts, ids, tree)
    nodes = [*tree.nodes.values(), *wiring.nodes]
    layout = Layout(
        cpu=Cpu(**facts.cpu),
        gpus=tuple(_gpu(gpu, ids[gpu]) for gpu in facts.gpus),
        nics=tuple(map(_nic, facts.nics)),
        nodes=tuple(nodes),
        links=(*tree.uplinks.values(), *links_between_cpus(nodes), *wiring.links),
        no_peer_access=tuple((ids[pair.a], ids[pair.b]) for pair in facts.pairs if pair.kind == "NO_PEER"),
        virtual_machine=facts.host.get("virtual_machine"),
    )
    return with_catalogue_rates(layout)


def _known(device: DeviceFacts) -> dict[str, object]:
    """Facts and records share their field names; a record ignores the facts that are not its own."""
    return {field: value for field, value in vars(device).items() if value is not None}


def _gpu(gpu: GpuFacts, name: str) -> Gpu:
    fields = _known(gpu) | {"id": name, "internals": Internals(**gpu.internals) if gpu.internals else None}
    fields["pcie_gen"], fields["pcie_width"] = own_link(gpu)[:2]
    fields["peers_known"] = bool(gpu.peers_known)
    if link_type := vendor_named(gpu.vendor).gpu_link_type:
        if link_type.count_field:
            fields[link_type.count_field] = gpu.active_links
        if link_type.down_field:
            fields[link_type.down_field] = gpu.down_links
        if link_type.counted and gpu.active_links == 0:
            fields["peers_known"] = True
    fields["memory_bytes"] = _whole_mib(gpu.memory_bytes)
    fields["partitions"] = [part.replace(memory_bytes=_whole_mib(part.memory_bytes)) for part in gpu.partitions or ()]
    arch = architecture(gpu.arch)
    if gpu.sm_count:
        fields["sm_count_basis"] = "reported"
    elif gpu.cores and arch:  # NVML has no call for the SMs of a whole GPU
        fields |= {"sm_count": gpu.cores // arch.cores_per_sm or None, "sm_count_basis": "derived"}
    return Gpu.model_validate(fields)


def _whole_mib(size_bytes: int | None) -> int | None:
    """As the SMI tools print it, so that sources agree and an APU's odd kilobytes do not split a layout."""
    return (size_bytes or 0) >> 20 << 20 or None


def _nic(nic: NicFacts) -> Nic:
    return Nic.model_validate(_known(nic) | {"id": nic.id, "basis": "reported" if nic.rate_gbit_s else None})
