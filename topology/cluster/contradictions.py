"""Telling views that know different things about one host from views that cannot be of one host."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from topology.cluster.overlay import Names
from topology.model.errors import TopologyError
from topology.model.host import Host
from topology.model.link_types import link_type


class _Claim(NamedTuple):
    """Something that a host has only one of. `value` is None where the view does not say."""

    subject: str
    value: object


def refuse_contradictions(views: Sequence[Host], names: list[Names]) -> None:
    """Raise if two views differ in something that both know. `names` has each view's new ids for its devices."""
    first_values: dict[str, object] = {}
    for view, new_ids in zip(views, names):
        for subject, value in _claims(view, new_ids):
            if value is None:
                continue
            first_value = first_values.setdefault(subject, value)
            if value != first_value:
                one, other = sorted(map(str, (first_value, value)))
                raise TopologyError(
                    f"two views of {views[0].name} disagree on {subject} ({one} and {other}), so they are not one "
                    "host; name them apart with `detect --hostname` or `synth --prefix`"
                )


def _claims(view: Host, new_ids: Names) -> Iterator[_Claim]:
    layout = view.layout
    is_synthetic = "synthetic" in layout.assumptions
    for gpu in view.gpus:
        name = new_ids[gpu.id]
        # What was assumed of a real GPU gives way to what another view was told.
        if is_synthetic or not gpu.peaks or gpu.peaks.basis != "assumed":
            if gpu.model or gpu.sm_count_basis == "reported" or is_synthetic:  # an id alone may be of several products
                yield _Claim(f"the model of {name}", gpu.product)
            yield _Claim(f"the architecture of {name}", gpu.arch)
            yield _Claim(f"the vendor of {name}", gpu.vendor)
        yield _Claim(f"the PCI id of {name}", gpu.pci_id)
    for nic in view.nics:
        yield _Claim(f"the GUID of {new_ids[nic.id]}", nic.guids[0] if nic.guids else None)
    yield _Claim("the CPU's vendor", layout.cpu.vendor)
    yield _Claim("the CPU's model number", layout.cpu.model_number)

    # Views of a live host may each see a part of it. These others are of a whole host, or can be matched only if so.
    if is_synthetic or (layout.gpus and not any(gpu.pci or gpu.uuid for gpu in view.gpus)):
        yield _Claim("the number of GPUs", len(layout.gpus))
        if all(gpu.peers_known for gpu in layout.gpus):
            links = [link.count or 1 for link in layout.links if link_type(link.kind).joins_gpus]
            yield _Claim("the number of links between GPUs", sum(links))
    if is_synthetic:
        yield _Claim("the number of NICs", len(layout.nics))
        for nic in layout.nics:
            yield _Claim(f"the rate of {nic.id}", nic.rate_gbit_s)
            yield _Claim(f"the network of {nic.id}", nic.network)
