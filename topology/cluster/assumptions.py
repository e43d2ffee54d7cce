"""Facts that the user supplies. They fill what is unknown, override nothing, and are marked `assumed`."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import Field, ValidationError

from topology.hardware.catalogue import product, vendor_of
from topology.hardware.links import pcie_gbyte_s
from topology.host.catalogue_rates import as_product, with_catalogue_rates
from topology.model.devices import Network, Nic
from topology.model.document import Topology, with_hosts
from topology.model.errors import TopologyError, warn
from topology.model.layout import Layout, Link
from topology.model.link_types import gpu_link_types
from topology.model.record import Positive, Record, first_fault
from topology.model.remedies import assumption_keys
from topology.routing.uplinks import with_uplink_rates


class Assumptions(Record):
    """What a user has said. `link_rates` holds the rate of one link between GPUs, by keys such as nvlink_gbyte_s."""

    gpu: str | None = None
    link_rates: dict[str, Positive | None] = {}
    pcie_gen: Annotated[int, Field(ge=1, le=7)] | None = None
    pcie_width: Annotated[int, Field(ge=1, le=32)] | None = None
    network: Network | None = None
    nic_gbit_s: Positive | None = None
    nics_per_host: Annotated[int, Field(ge=1, le=256)] | None = None
    compute_nics: str | None = None
    oversubscription: Positive | None = None


def parse_assumptions(facts: dict[str, Any]) -> Assumptions:
    keys = assumption_keys()
    if unknown := facts.keys() - set(keys):
        raise TopologyError(f"cannot assume {min(unknown)!r}; the keys are {', '.join(keys)}")
    link_rates = {key: value for key, value in facts.items() if key not in Assumptions.model_fields}
    try:
        given = Assumptions.model_validate({**facts, "link_rates": link_rates})
    except ValidationError as error:
        raise TopologyError(f"cannot assume {first_fault(error).removeprefix('link_rates.')}") from None
    return given.replace(gpu=given.gpu and product(given.gpu).key)


def assume(t: Topology, **facts: Any) -> Topology:
    """Fill gaps with `gpu`, `nvlink_gbyte_s`, `xgmi_gbyte_s`, `pcie_gen`, `pcie_width`, `network`,
    `nic_gbit_s`, `nics_per_host`, `compute_nics` or `oversubscription`."""
    if not facts:
        return t
    given = parse_assumptions(facts)
    layouts = {key: _assume_in(layout, given) for key, layout in t.layouts.items()}
    result = with_hosts(t, (host.replace(layout=layouts[host.layout.id]) for host in t.hosts))
    if t.fabric and given.oversubscription:
        return result.replace(fabric=with_uplink_rates(result, given.oversubscription))
    return result


def _assume_in(layout: Layout, given: Assumptions) -> Layout:
    """Each step that changes something records the keys that it used."""
    values = dict(given) | given.link_rates
    for step, keys in _steps():
        used = {key: _text(values[key]) for key in keys if values.get(key)}
        if used and (changed := step(layout, given)) != layout:
            layout = changed.replace(assumptions=dict(sorted((used | layout.assumptions).items())))
    return layout


def _text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _rated(link: Link, rate: float | None, **more: Any) -> Link:
    return link.replace(bandwidth_gbyte_s=rate, basis="assumed" if rate else None, **more)


def _link_rates(layout: Layout, given: Assumptions) -> Layout:
    """The assumed rate is that of one link. An edge of unknown count is taken as one link."""
    each = {found.kind: given.link_rates.get(found.assumption) for found in gpu_link_types()}
    links = (
        _rated(link, rate * (link.count or 1)) if link.unrated and (rate := each.get(link.kind)) else link
        for link in layout.links
    )
    return layout.replace(links=tuple(links))


def _gpu_model(layout: Layout, given: Assumptions) -> Layout:
    """A GPU that says what it is keeps its own model, even if the catalogue lacks that."""
    model = product(given.gpu or "")
    vendor = vendor_of(model)
    gpus = []
    for gpu in layout.gpus:
        fits = gpu.arch in (None, model.arch) and gpu.vendor in (None, vendor)
        if fits and gpu.peaks is None:
            gpu = as_product(gpu, model, "assumed")
        elif gpu.product != model.key:
            warn(f"gpu={model.key} is not applied to GPUs known to be {gpu.model or gpu.arch or gpu.vendor}")
        gpus.append(gpu)
    return with_catalogue_rates(layout.replace(gpus=tuple(gpus)))


def _pcie(layout: Layout, given: Assumptions) -> Layout:
    """An assumed GPU model implies the slot that it is made for."""
    made_for = (
        product(given.gpu).pcie_gen if any(gpu.product == given.gpu for gpu in layout.gpus) and given.gpu else None
    )
    gen, width = given.pcie_gen or made_for, given.pcie_width or (16 if made_for else None)
    links = []
    for link in layout.links:
        if link.kind == "pcie" and link.unrated:
            mode = link.pcie_gen or gen, link.pcie_width or width
            link = _rated(link, pcie_gbyte_s(*mode), pcie_gen=mode[0], pcie_width=mode[1])
        links.append(link)
    return layout.replace(links=tuple(links))


def _nics(layout: Layout, given: Assumptions) -> Layout:
    if not any(nic.active is not False for nic in layout.nics) and not any(n.rdma for n in layout.nics):
        layout = _add_nics(layout, given.nics_per_host or len(layout.gpus))
    nics = {nic.id: _fill_nic(nic, given) for nic in layout.nics}
    # Whoever gives a NIC's rate means that it is reached, so a PCIe link of unknown rate must not hide it.
    slots = {slot.a: nic for name, nic in nics.items() if (slot := layout.slot(name))}
    links = (
        _rated(link, nic.rate_gbit_s / 8)
        if link.unrated and (nic := slots.get(link.a)) and nic.basis == "assumed" and nic.rate_gbit_s
        else link
        for link in layout.links
    )
    return with_catalogue_rates(layout.replace(nics=tuple(nics.values()), links=tuple(links)))


def _fill_nic(nic: Nic, given: Assumptions) -> Nic:
    if nic.network is None and given.network:
        nic = nic.replace(network=given.network, rdma=given.network != "tcp" if nic.rdma is None else nic.rdma)
    if nic.rate_gbit_s is None and given.nic_gbit_s:
        nic = nic.replace(rate_gbit_s=given.nic_gbit_s, basis="assumed")
    return nic


def _add_nics(layout: Layout, count: int) -> Layout:
    """Spread evenly, each beside a GPU."""
    gpus = [gpu for gpu in layout.gpus if gpu.id in layout.uplinks]
    nics, links = list(layout.nics), list(layout.links)
    names = (name for number in range(count + len(layout.kinds)) if (name := f"nic{number}") not in layout.kinds)
    for number, name in zip(range(count if gpus else 0), names):
        gpu = gpus[number * len(gpus) // count]
        nics.append(Nic(id=name, numa=gpu.numa, basis="assumed"))
        links.append(Link(a=name, b=layout.uplinks[gpu.id].b, kind="pcie"))
    return layout.replace(nics=tuple(nics), links=tuple(links))


def _roles(layout: Layout, given: Assumptions) -> Layout:
    patterns = (given.compute_nics or "").split(",")
    chosen = [nic for nic in layout.nics if any(fnmatchcase(nic.id, pattern.strip()) for pattern in patterns)]
    if not chosen:
        names = ", ".join(nic.id for nic in layout.nics) or "none"
        raise TopologyError(f"compute_nics={given.compute_nics} matches no NIC of a host that has: {names}")
    roles = {nic.id: "compute" if nic in chosen else "storage" if nic.rdma else "management" for nic in layout.nics}
    return layout.replace(nics=tuple(nic.replace(role=roles[nic.id]) for nic in layout.nics))


def _steps() -> list[tuple[Callable[[Layout, Assumptions], Layout], Sequence[str]]]:
    """Each step with the keys that it uses. In this order, an explicit rate comes before a GPU model's."""
    return [
        (_link_rates, [found.assumption for found in gpu_link_types()]),
        (_gpu_model, ("gpu",)),
        (_pcie, ("gpu", "pcie_gen", "pcie_width")),
        (_nics, ("network", "nic_gbit_s", "nics_per_host")),
        (_roles, ("compute_nics",)),
    ]
