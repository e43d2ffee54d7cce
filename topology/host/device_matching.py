"""Which device of one layout is which of another. When a device goes, those after it get new names."""

from collections.abc import Sequence

from topology.model.devices import Gpu, Nic
from topology.model.layout import Layout


def _paired(ours: Sequence[Gpu | Nic], theirs: Sequence[Gpu | Nic]) -> dict[str, str]:
    """By PCI address where both are the same board, with or without some devices. Otherwise by id."""
    here, there = ({device.pci: device.id for device in devices if device.pci} for devices in (ours, theirs))
    each_has_one = (len(here), len(there)) == (len(ours), len(theirs))
    if each_has_one and (here.keys() <= there.keys() or there.keys() <= here.keys()):
        return {name: there[address] for address, name in here.items() if address in there}
    return {device.id: device.id for device in ours if any(other.id == device.id for other in theirs)}


def names_as_in(layout: Layout, reference: Layout) -> dict[str, str]:
    """Each device's id in the reference. One that it lacks keeps its id, or takes its address if that is in use."""
    paired = _paired(layout.gpus, reference.gpus) | _paired(layout.nics, reference.nics)
    devices: tuple[Gpu | Nic, ...] = (*layout.gpus, *layout.nics)
    return {d.id: paired.get(d.id) or (d.pci if d.pci and d.id in reference.kinds else d.id) for d in devices}


def renamed(layout: Layout, names: dict[str, str]) -> Layout:
    def new(name: str) -> str:
        return names.get(name, name)

    if all(old == name for old, name in names.items()):
        return layout
    return layout.replace(
        gpus=tuple(gpu.replace(id=new(gpu.id)) for gpu in layout.gpus),
        nics=tuple(nic.replace(id=new(nic.id)) for nic in layout.nics),
        links=tuple(link.replace(a=new(link.a), b=new(link.b)) for link in layout.links),
        no_peer_access=tuple((new(a), new(b)) for a, b in layout.no_peer_access),
    )
