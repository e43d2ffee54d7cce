"""From the facts of all sources to one host."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import ValidationError

from topology.hardware.catalogue import architecture, identify
from topology.host.catalogue_rates import with_catalogue_rates
from topology.host.combine import combine
from topology.host.tree import Tree, links_between_cpus, own_link
from topology.host.visibility import LOST, visible_devices
from topology.host.wiring import Wiring
from topology.model.devices import Cpu, Gpu, Internals, Nic
from topology.model.errors import TopologyError, warn
from topology.model.host import UNNAMED, Host, Process, Software, make_host
from topology.model.layout import Layout
from topology.model.record import first_fault
from topology.model.setup import Setup
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, NicFacts
from topology.vendors import vendor_named

_MIB = 2**20


class View(NamedTuple):
    """A host as one process sees it.

    Attributes:
        host: The host, with one process that has every visible device.
        visible: The ids of the devices that the process can use, in its runtime's order. A GPU that did not
            answer keeps its place, as `LOST`.
    """

    host: Host
    visible: list[str]


def build_view(sources: Sequence[Facts], environment: Mapping[str, str] | None, hostname: str | None) -> View:
    """Make one host of what the sources say.

    Args:
        sources: The facts of each output or probe.
        environment: The variables of the process that collected them, or None if no process of ours did.
        hostname: The name that the user gave the host, if any.

    Raises:
        TopologyError: The sources are of two hosts, or describe hardware that cannot exist.
    """
    if environment and not hostname:
        hostname = environment.get("GPUTOPO_HOSTNAME")
    try:
        facts = combine(sources, asked_drivers=environment is not None)
        layout = _layout(facts)
        visible = _visible(facts, environment)
        return View(_host(facts, layout, visible, hostname), visible)
    except ValidationError as error:
        raise TopologyError(f"{sources[0].origin}: describes impossible hardware: {first_fault(error)}") from None


def _visible(facts: Facts, environment: Mapping[str, str] | None) -> list[str]:
    if environment is None:
        for gpu in facts.gpus:
            gpu.driver_nodes = None  # with no runtime to follow, the GPUs keep their own order
    lost_indices = [int(problem.device.removeprefix("gpu")) for problem in facts.problems if problem.device]
    return visible_devices(facts.gpus, lost_indices, environment or {})


def _host(facts: Facts, layout: Layout, visible: list[str], given_name: str | None) -> Host:
    usable = tuple(device for device in visible if device != LOST)
    return make_host(
        layout,
        name=given_name or facts.host.get("name") or UNNAMED,
        named=bool(given_name),
        boot_id=facts.host.get("boot_id"),
        instance_id=facts.host.get("instance_id"),
        address=facts.host.get("address"),
        memory_bytes=facts.host.get("memory_bytes"),
        nvlink_domain=_domain(facts, layout),
        software=Software(**facts.software) if facts.software else None,
        setup=Setup(**facts.setup) if facts.setup and layout.gpus else None,
        processes=(Process(devices=usable),),
        problems=tuple(facts.problems),
    )


def _domain(facts: Facts, layout: Layout) -> str | None:
    """The host's NVLink domain. Some ordinary hosts report one too, with no link to any other host.

    So it counts only for a product that is built for it or, if the product is unknown, with some further sign.
    """
    reporting = [gpu for gpu in facts.gpus if gpu.nvlink_domain]
    if not reporting:
        return None
    has_channel = facts.host.get("shares_gpu_memory")
    product = identify(layout.gpu_by_id[f"gpu{reporting[0].index}"].product)
    if not (product.rack_nvlink if product else has_channel or reporting[0].on_chip_link):
        return None
    if has_channel is False:
        warn("this host is in an NVLink domain but has no IMEX channel in /dev, so NCCL will refuse to span hosts")
    return min(gpu.nvlink_domain or "" for gpu in reporting)


def _layout(facts: Facts) -> Layout:
    ids: dict[DeviceFacts, str] = {gpu: f"gpu{gpu.index}" for gpu in facts.gpus}
    ids.update((nic, nic.id) for nic in facts.nics)
    tree = Tree(facts, ids)
    wiring = Wiring(facts, ids, tree)
    nodes = [*tree.nodes.values(), *wiring.nodes]
    layout = Layout(
        cpu=Cpu(**facts.cpu),
        gpus=tuple(_gpu(gpu, ids[gpu]) for gpu in facts.gpus),
        nics=tuple(_nic(nic) for nic in facts.nics),
        nodes=tuple(nodes),
        links=(*tree.uplinks.values(), *tree.sideways, *links_between_cpus(nodes), *wiring.links),
        no_peer_access=tuple((ids[pair.a], ids[pair.b]) for pair in facts.pairs if pair.kind == "NO_PEER"),
        virtual_machine=facts.host.get("virtual_machine"),
        other_accelerators=dict(sorted(facts.other_accelerators.items())),
    )
    if layout.other_accelerators:
        warn(f"accelerators of a maker that is not known get no ranks: {layout.name_other_accelerators()}")
    return with_catalogue_rates(layout)


def _known_fields(device: DeviceFacts) -> dict[str, object]:
    """Facts and records share their field names; a record ignores the facts that are not its own."""
    return {field: value for field, value in vars(device).items() if value is not None}


def _gpu(gpu: GpuFacts, name: str) -> Gpu:
    link = own_link(gpu)
    partitions = [part.replace(memory_bytes=_whole_mib(part.memory_bytes)) for part in gpu.partitions or ()]
    fields = _known_fields(gpu)
    fields.update(
        id=name,
        internals=Internals(**gpu.internals) if gpu.internals else None,
        pcie_gen=link.gen,
        pcie_width=link.width,
        memory_bytes=_whole_mib(gpu.memory_bytes),
        partitions=partitions,
    )
    if gpu.loose_links:
        fields["peer_numbers"] = gpu.driver_nodes or ()
    fields.update(_link_fields(gpu))
    fields.update(_sm_fields(gpu))
    return Gpu.model_validate(fields)


def _link_fields(gpu: GpuFacts) -> dict[str, object]:
    """The counts of a GPU's links to its peers, under the names that its vendor's type of link stores them by."""
    fields: dict[str, object] = {"peers_known": bool(gpu.peers_known)}
    link_type = vendor_named(gpu.vendor).gpu_link_type
    if link_type is None:
        return fields
    if link_type.count_field:
        fields[link_type.count_field] = gpu.active_links
    if link_type.down_field:
        fields[link_type.down_field] = gpu.down_links
    if link_type.counted and gpu.active_links == 0:  # with no link up, it has no peer to be unsure of
        fields["peers_known"] = True
    return fields


def _sm_fields(gpu: GpuFacts) -> dict[str, object]:
    if gpu.sm_count:
        return {"sm_count_basis": "reported"}
    arch = architecture(gpu.arch)
    if gpu.cores and arch:  # NVML has no call for the SMs of a whole GPU
        sm_count = gpu.cores // arch.cores_per_sm
        return {"sm_count": sm_count or None, "sm_count_basis": "derived"}
    return {}


def _whole_mib(size_bytes: int | None) -> int | None:
    """The size rounded down to a MiB, or None if nothing is left.

    The SMI tools print it so. Thus sources agree, and an APU's odd kilobytes do not split a layout.
    """
    if size_bytes is None:
        return None
    rounded_bytes = size_bytes - size_bytes % _MIB
    return rounded_bytes or None


def _nic(nic: NicFacts) -> Nic:
    fields = _known_fields(nic)
    fields.update(id=nic.id, basis="reported" if nic.rate_gbit_s else None)
    return Nic.model_validate(fields)
