"""Network interfaces in sysfs, and the bonds that make one NIC of several."""

from topology.sources import values
from topology.sources.facts import NicFacts
from topology.sources.linux.bus import owner
from topology.sources.pci import slot_of
from topology.system.interface import System

NET = "/sys/class/net"
_IS_UP = {"up": True, "down": False, "lowerlayerdown": False}  # by operstate
_UNKNOWN_MBIT_S = 2**31  # and above: some drivers print -1 as an unsigned number
_MODES_OF_ONE_LINK = ("active-backup", "broadcast")  # all others spread the traffic over the members


def read_interface(system: System, name: str) -> NicFacts | None:
    """An interface as a NIC. Loopback, bridges, tunnels and a container's veth have no device, and are no NICs."""
    folder = f"{NET}/{name}"
    device = system.resolve(f"{folder}/device")
    address = owner(device or system.resolve(folder))
    if not device and not address:
        return None
    if device and "/usb" in device:  # the management controller's own link
        return None
    mbit_s = values.positive(system.read(f"{folder}/speed"))
    return NicFacts(
        interface=name,
        pci=address,
        rdma=False,
        network="tcp",
        rate_gbit_s=mbit_s / 1000 if mbit_s and mbit_s < _UNKNOWN_MBIT_S else None,
        active=_IS_UP.get(system.read(f"{folder}/operstate") or ""),
    )


def fold_bonds(system: System, nics: list[NicFacts]) -> list[NicFacts]:
    """The NICs, with the members of each bond as one.

    Under RoCE LAG a card has one RDMA device, such as mlx5_bond_0, which reports the rate of a single member.
    Members that each keep an RDMA device of their own are bonded for TCP alone, and stay apart.
    """
    members_by_bond: dict[str, list[NicFacts]] = {}
    for nic in nics:
        if nic.interface and (bond := _bond_of(system, nic.interface)):
            members_by_bond.setdefault(bond, []).append(nic)

    folded = []
    for bond, members in members_by_bond.items():
        rdma_devices = [member for member in members if member.name]
        if len(members) < 2 or len(rdma_devices) > 1:
            continue
        if rdma_devices:
            [kept] = rdma_devices
            members = [member for member in members if _on_one_card(member, kept)]
        else:
            kept = members[0]
        if len(members) > 1:
            _become_bond(system, kept, bond, [member.interface or "" for member in members])
            folded += [member for member in members if member is not kept]
    return [nic for nic in nics if nic not in folded]


def _bond_of(system: System, interface: str) -> str | None:
    """The name of an interface's master, unless that is a bridge or the like."""
    _, _, master = (system.resolve(f"{NET}/{interface}/master") or "").rpartition("/")
    return master if master and system.read(f"{NET}/{master}/bonding/mode") else None


def _on_one_card(one: NicFacts, other: NicFacts) -> bool:
    return bool(one.pci and other.pci) and slot_of(one.pci or "") == slot_of(other.pci or "")


def _become_bond(system: System, nic: NicFacts, bond: str, names: list[str]) -> None:
    """Turn one member into the whole bond."""
    members = {name: read_interface(system, name) or NicFacts() for name in sorted(names)}
    dead = [name for name, member in members.items() if member.active is False]
    has_one_link = (system.read(f"{NET}/{bond}/bonding/mode") or "").startswith(_MODES_OF_ONE_LINK)
    if not has_one_link:  # LACP joins only members of one speed, so a slower one carries nothing
        fastest = max((member.rate_gbit_s or 0 for name, member in members.items() if name not in dead), default=0)
        dead = [name for name, member in members.items() if name in dead or (member.rate_gbit_s or fastest) < fastest]
    rates = [member.rate_gbit_s or nic.rate_gbit_s or 0 for name, member in members.items() if name not in dead]
    nic.interface = bond
    nic.bond_members = tuple(members)
    nic.dead_members = tuple(dead)
    if not nic.name:
        nic.active = bool(rates)
    if rates and all(rates):
        nic.rate_gbit_s = max(rates) if has_one_link else sum(rates)
