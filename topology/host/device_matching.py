"""Which device of one layout is which of another. When a device goes, those after it get new names."""

from collections.abc import Sequence

from topology.model.devices import Gpu, Nic
from topology.model.layout import Layout


def names_as_in(layout: Layout, reference: Layout) -> dict[str, str]:
    """For the id of each device of the layout, its id in the reference.

    A device that the reference lacks keeps its id, or takes its PCI address if the reference uses that id for another.
    """
    matches = _match(layout.gpus, reference.gpus) | _match(layout.nics, reference.nics)
    devices: tuple[Gpu | Nic, ...] = (*layout.gpus, *layout.nics)
    names = {}
    for device in devices:
        if device.id in matches:
            names[device.id] = matches[device.id]
        elif device.pci and device.id in reference.kinds:
            names[device.id] = device.pci
        else:
            names[device.id] = device.id
    return names


def _match(ours: Sequence[Gpu | Nic], theirs: Sequence[Gpu | Nic]) -> dict[str, str]:
    """Their id for each of our devices that they have.

    Devices match by PCI address where both hosts are the same board, with or without some devices. Otherwise by id.
    """
    our_ids = {device.pci: device.id for device in ours if device.pci}
    their_ids = {device.pci: device.id for device in theirs if device.pci}
    all_have_addresses = len(our_ids) == len(ours) and len(their_ids) == len(theirs)
    same_board = our_ids.keys() <= their_ids.keys() or their_ids.keys() <= our_ids.keys()
    if all_have_addresses and same_board:
        return {name: their_ids[address] for address, name in our_ids.items() if address in their_ids}
    their_names = {device.id for device in theirs}
    return {device.id: device.id for device in ours if device.id in their_names}


def renamed(layout: Layout, names: dict[str, str]) -> Layout:
    """The layout with new ids for the devices in `names`, wherever it mentions them."""

    def new_name(name: str) -> str:
        return names.get(name, name)

    if all(old == new for old, new in names.items()):
        return layout
    return layout.replace(
        gpus=tuple(gpu.replace(id=new_name(gpu.id)) for gpu in layout.gpus),
        nics=tuple(nic.replace(id=new_name(nic.id)) for nic in layout.nics),
        links=tuple(link.replace(a=new_name(link.a), b=new_name(link.b)) for link in layout.links),
        no_peer_access=tuple((new_name(a), new_name(b)) for a, b in layout.no_peer_access),
    )
