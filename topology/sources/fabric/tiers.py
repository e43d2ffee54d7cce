"""Building a fabric from descriptions that give only who is below whom, and no rates."""

from topology.model.fabric import Block, Cable, Fabric, Port, Switch
from topology.model.names import natural_order

_UNSEEN = "unseen-network"


class Tiers:
    """A fabric while it is being read.

    Attributes:
        switches: The switches' names.
        cables: Pairs of a lower switch and the one above it.
        ports: Pairs of a leaf switch and a host on it. They are a dictionary's keys, to keep their order.
        blocks: The hosts of each block.
        hosts_in_blocks: How many names the blocks have together, which is limited.
        unplaced: Hosts that were named. Those that get a port or a block are left out in the end.
        unseen_above: For a switch at the top of what is described, a name for the network that it leads up to.
    """

    def __init__(self) -> None:
        self.switches: set[str] = set()
        self.cables: set[tuple[str, str]] = set()
        self.ports: dict[tuple[str, str], None] = {}
        self.blocks: dict[str, list[str]] = {}
        self.hosts_in_blocks = 0
        self.unplaced: set[str] = set()
        self.unseen_above: dict[str, str] = {}

    def join_unseen(self, switches: set[str], zone: str = "") -> None:
        """Note that these switches reach each other, in a way which the description does not show."""
        if len(switches) > 1:
            self.unseen_above.update(dict.fromkeys(switches, f"{_UNSEEN}/{zone}" if zone else _UNSEEN))

    def fabric(self, blocks_are_nvlink: bool) -> Fabric:
        """The finished fabric. `blocks_are_nvlink` says that this kind of description means NVLink domains by them."""
        placed = {host for _, host in self.ports}
        for hosts in self.blocks.values():
            placed.update(hosts)
        return Fabric(
            switches=tuple(
                Switch(id=name, unseen_above=self.unseen_above.get(name))
                for name in sorted(self.switches, key=natural_order)
            ),
            cables=tuple(Cable(a=lower, b=upper) for lower, upper in sorted(self.cables)),
            ports=tuple(Port(switch=switch, host=host) for switch, host in self.ports),
            blocks=tuple(
                Block(name=name, hosts=tuple(sorted(set(hosts), key=natural_order)), nvlink=blocks_are_nvlink)
                for name, hosts in sorted(self.blocks.items())
            ),
            unplaced=tuple(sorted(self.unplaced - placed, key=natural_order)),
        )
