"""Facts that the user supplies. They fill what is unknown, override nothing, and are marked `assumed`."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import count
from typing import Annotated, Any, NamedTuple

from pydantic import Field, ValidationError

from topology.hardware.catalogue import product, vendor_of
from topology.hardware.links import pcie_gbyte_s
from topology.host.catalogue_rates import as_product, with_catalogue_rates
from topology.model.devices import Network, Nic, NicRole
from topology.model.document import Topology, with_hosts
from topology.model.errors import TopologyError, warn
from topology.model.layout import Layout, Link
from topology.model.link_types import gpu_link_types
from topology.model.record import GivenRate, Record, first_fault
from topology.model.remedies import assumption_keys
from topology.routing.uplinks import with_uplink_rates

_GPU_SLOT_LANES = 16
_EFA_DRIVER_GBIT_S = 100  # what Linux's own driver answers for every EFA, up to 6.12 at least


class Assumptions(Record):
    """What a user has said. `link_rates` holds the rate of one link between GPUs, by keys such as nvlink_gbyte_s."""

    gpu: str | None = None
    link_rates: dict[str, GivenRate | None] = {}
    pcie_gen: Annotated[int, Field(ge=1, le=7)] | None = None
    pcie_width: Annotated[int, Field(ge=1, le=32)] | None = None
    network: Network | None = None
    nic_gbit_s: GivenRate | None = None
    nics_per_host: Annotated[int, Field(ge=1, le=256)] | None = None
    compute_nics: str | None = None
    oversubscription: GivenRate | None = None


def parse_assumptions(facts: dict[str, Any]) -> Assumptions:
    """Check the keys and values that a user gave. The GPU model becomes its key in the catalogue."""
    keys = assumption_keys()
    unknown = facts.keys() - set(keys)
    if unknown:
        raise TopologyError(f"cannot assume {min(unknown)!r}; the keys are {', '.join(keys)}")
    link_rates = {key: value for key, value in facts.items() if key not in Assumptions.model_fields}
    try:
        given = Assumptions.model_validate({**facts, "link_rates": link_rates})
    except ValidationError as error:
        raise TopologyError(f"cannot assume {first_fault(error).removeprefix('link_rates.')}") from None
    if given.gpu:
        return given.replace(gpu=product(given.gpu).key)
    return given


def assume(t: Topology, **facts: Any) -> Topology:
    """Supply figures that the evidence lacks. They fill what is unknown, and override nothing that is known.

    Rates that follow from them have the basis "assumed", and each layout records the assumptions that changed it.

    Args:
        t: The document.
        **facts: Any of these keys.

            - `gpu`: A model of the catalogue, such as "H100-SXM", for GPUs whose peaks are unknown. It implies the
              rates of their links, and the PCIe slot that they are made for.
            - `nvlink_gbyte_s`, `xgmi_gbyte_s`, `hccs_gbyte_s` and so on for each type of link between GPUs: The rate of
              one link, in GB/s in one direction.
            - `pcie_gen`, `pcie_width`: The generation and the lanes of PCIe links whose rate is unknown.
            - `network`: "infiniband", "roce", "efa", "slingshot" or "tcp".
            - `nic_gbit_s`: The rate of one NIC, in Gbit/s. It also replaces an EFA's 100, which may be no reading.
            - `nics_per_host`: How many NICs to add to a host that has none known; by default one for each GPU.
            - `compute_nics`: The NICs that carry the job's traffic, as patterns with commas between: "mlx5_[0-3]".
            - `oversubscription`: The ratio of a switch's bandwidth downwards to that upwards, in a fabric whose
              description has no rates.

    Returns:
        The document with the gaps filled. `t` itself is unchanged.

    Raises:
        TopologyError: A key is unknown, a value is invalid, or `compute_nics` matches no NIC of some host.

    Example:
        A bare matrix shows 12 NVLinks between two GPUs, but not their rate.

        >>> import topology
        >>> machine = topology.read("examples/matrix.txt")
        >>> print(topology.path(machine, 0, 1).bandwidth_gbyte_s)
        None
        >>> topology.path(topology.assume(machine, nvlink_gbyte_s=25), 0, 1).bandwidth_gbyte_s
        300.0
    """
    if not facts:
        return t
    given = parse_assumptions(facts)
    layouts = {key: _assume_in(layout, given) for key, layout in t.layouts.items()}
    result = with_hosts(t, (host.replace(layout=layouts[host.layout.id]) for host in t.hosts))
    if t.fabric and given.oversubscription:
        return result.replace(fabric=with_uplink_rates(result, given.oversubscription))
    return result


class _Step(NamedTuple):
    """One way to fill a layout. It is taken if the user gave any of its `keys`."""

    fill: Callable[[Layout, Assumptions], Layout]
    keys: Sequence[str]


def _steps() -> list[_Step]:
    """In this order, an explicit rate comes before a GPU model's."""
    return [
        _Step(_fill_link_rates, [link_type.assumption for link_type in gpu_link_types()]),
        _Step(_fill_gpu_model, ["gpu"]),
        _Step(_fill_pcie, ["gpu", "pcie_gen", "pcie_width"]),
        _Step(_fill_nics, ["network", "nic_gbit_s", "nics_per_host"]),
        _Step(_fill_nic_roles, ["compute_nics"]),
    ]


def _assume_in(layout: Layout, given: Assumptions) -> Layout:
    """Each step that changes something records the keys that it used. Earlier assumptions stand."""
    values = dict(given) | given.link_rates
    for step in _steps():
        used = {key: _as_text(values[key]) for key in step.keys if values.get(key)}
        if not used:
            continue
        filled = step.fill(layout, given)
        if filled != layout:
            recorded = used | layout.assumptions
            layout = filled.replace(assumptions=dict(sorted(recorded.items())))
    return layout


def _as_text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _with_assumed_rate(link: Link, rate_gbyte_s: float | None) -> Link:
    return link.replace(bandwidth_gbyte_s=rate_gbyte_s, basis="assumed" if rate_gbyte_s else None)


def _fill_link_rates(layout: Layout, given: Assumptions) -> Layout:
    """The assumed rate is that of one link. An edge of unknown count is taken as one link."""
    rates_by_kind = {link_type.kind: given.link_rates.get(link_type.assumption) for link_type in gpu_link_types()}
    links = []
    for link in layout.links:
        each_gbyte_s = rates_by_kind.get(link.kind)
        if link.unrated and each_gbyte_s:
            link = _with_assumed_rate(link, each_gbyte_s * (link.count or 1))
        links.append(link)
    return layout.replace(links=tuple(links))


def _fill_gpu_model(layout: Layout, given: Assumptions) -> Layout:
    """A GPU that says what it is keeps its own model, even if the catalogue lacks that."""
    model = product(given.gpu or "")
    vendor = vendor_of(model)
    gpus = []
    for gpu in layout.gpus:
        could_be_model = gpu.arch in (None, model.arch) and gpu.vendor in (None, vendor)
        if could_be_model and gpu.peaks is None:
            gpu = as_product(gpu, model, "assumed")
        elif gpu.product != model.key:
            warn(f"gpu={model.key} is not applied to GPUs known to be {gpu.model or gpu.arch or gpu.vendor}")
        gpus.append(gpu)
    return with_catalogue_rates(layout.replace(gpus=tuple(gpus)))


def _fill_pcie(layout: Layout, given: Assumptions) -> Layout:
    """An assumed GPU model implies the slot that it is made for."""
    assumed_gen, assumed_width = given.pcie_gen, given.pcie_width
    if given.gpu and any(gpu.product == given.gpu for gpu in layout.gpus):
        slot_gen = product(given.gpu).pcie_gen
        if slot_gen:
            assumed_gen = assumed_gen or slot_gen
            assumed_width = assumed_width or _GPU_SLOT_LANES
    links = []
    for link in layout.links:
        if link.kind == "pcie" and link.unrated:
            gen = link.pcie_gen or assumed_gen
            width = link.pcie_width or assumed_width
            link = _with_assumed_rate(link, pcie_gbyte_s(gen, width)).replace(pcie_gen=gen, pcie_width=width)
        links.append(link)
    return layout.replace(links=tuple(links))


def _fill_nics(layout: Layout, given: Assumptions) -> Layout:
    """A host gains NICs if it has none, or only plain Ethernet ports that are down."""
    if all(nic.active is False and not nic.rdma for nic in layout.nics):
        layout = _add_nics(layout, given.nics_per_host or len(layout.gpus))
    nics = tuple(_fill_nic(nic, given) for nic in layout.nics)

    # Whoever gives a NIC's rate means that it is reached, so a PCIe link of unknown rate must not hide it.
    nic_in_slot: dict[str, Nic] = {}
    for nic in nics:
        slot = layout.slot(nic.id)
        if slot:
            nic_in_slot[slot.a] = nic
    links = []
    for link in layout.links:
        served = nic_in_slot.get(link.a)
        if link.unrated and served and served.basis == "assumed" and served.rate_gbit_s:
            link = _with_assumed_rate(link, served.rate_gbit_s / 8)
        links.append(link)
    return with_catalogue_rates(layout.replace(nics=nics, links=tuple(links)))


def _fill_nic(nic: Nic, given: Assumptions) -> Nic:
    if nic.network is None and given.network:
        nic = nic.replace(network=given.network)
        if nic.rdma is None:
            nic = nic.replace(rdma=given.network != "tcp")
    may_be_a_constant = nic.network == "efa" and nic.rate_gbit_s == _EFA_DRIVER_GBIT_S and nic.basis == "reported"
    if given.nic_gbit_s and (nic.rate_gbit_s is None or may_be_a_constant):
        nic = nic.replace(rate_gbit_s=given.nic_gbit_s, basis="assumed")
    return nic


def _add_nics(layout: Layout, nic_count: int) -> Layout:
    """The layout with more NICs, spread evenly over the GPUs. Each hangs where its GPU does."""
    gpus = [gpu for gpu in layout.gpus if gpu.id in layout.uplinks]
    if not gpus:
        return layout
    free_names = (f"nic{number}" for number in count() if f"nic{number}" not in layout.kinds)
    nics, links = list(layout.nics), list(layout.links)
    for position in range(nic_count):
        name = next(free_names)
        neighbour = gpus[position * len(gpus) // nic_count]
        nics.append(Nic(id=name, numa=neighbour.numa, basis="assumed"))
        links.append(Link(a=name, b=layout.uplinks[neighbour.id].b, kind="pcie"))
    return layout.replace(nics=tuple(nics), links=tuple(links))


def _fill_nic_roles(layout: Layout, given: Assumptions) -> Layout:
    patterns = [pattern.strip() for pattern in (given.compute_nics or "").split(",")]
    nics = tuple(nic.replace(role=_role(nic, patterns)) for nic in layout.nics)
    if not any(nic.role == "compute" for nic in nics):
        names = ", ".join(nic.id for nic in nics) or "none"
        raise TopologyError(f"compute_nics={given.compute_nics} matches no NIC of a host that has: {names}")
    return layout.replace(nics=nics)


def _role(nic: Nic, compute_patterns: list[str]) -> NicRole:
    if any(fnmatchcase(nic.id, pattern) for pattern in compute_patterns):
        return "compute"
    return "storage" if nic.rdma else "management"
