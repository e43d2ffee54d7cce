"""The network between hosts: switches, the cables that join them, and NVLink blocks."""

from collections import defaultdict
from functools import cached_property
from typing import Annotated, Literal

from pydantic import model_validator

from topology.model.names import natural_order
from topology.model.record import Basis, Count, Name, Positive, Record
from topology.model.versions import Since


class Switch(Record):
    """A switch of the network between hosts.

    Attributes:
        id: Its name, which is unique in the fabric.
        description: What the switch calls itself, where that is not its id.
        sharp: Whether it is known to reduce data itself, as InfiniBand's SHARP does.
        unseen_above: A name for the network that it leads up to, where the description does not show that network.
            In a document, one stand-in switch of this id joins all that name it.
    """

    id: Name
    description: str | None = None
    sharp: bool = False
    unseen_above: Annotated[str | None, Since(2)] = None


class Cable(Record):
    """All the cables between two switches.

    Attributes:
        a: The id of the switch at one end.
        b: The id of the switch at the other.
        count: The number of cables.
        rate_gbit_s: The sum of their rates, in 10^9 bits a second in one direction.
        basis: How the rate is known.
    """

    a: Name
    b: Name
    count: Count = 1
    rate_gbit_s: Positive | None = None
    basis: Basis | None = None


class Port(Record):
    """A switch port that leads to a host. With no `adapter`, `guid` or `interface`, it stands for the whole host.

    Attributes:
        switch: The id of the switch.
        host: The host's name or instance id in the fabric's description, where that gives one.
        adapter: The name of the host's NIC, such as "mlx5_0".
        guid: The InfiniBand GUID of that NIC's port, as 16 hexadecimal digits.
        rate_gbit_s: The cable's rate, in 10^9 bits a second in one direction.
        interface: The name of the host's network interface, such as "eth0", where the port was found by LLDP.
        switch_port: What the switch calls this port: its number on InfiniBand, or a name such as "Ethernet1/3".
    """

    switch: Name
    host: str | None = None
    adapter: str | None = None
    guid: str | None = None
    rate_gbit_s: Positive | None = None
    interface: Annotated[str | None, Since(2)] = None
    switch_port: Annotated[str | None, Since(2)] = None


class Block(Record):
    """A group of hosts that a scheduler keeps together.

    Attributes:
        name: The scheduler's name for it.
        hosts: The names of its hosts.
        nvlink: Whether it is known to be an NVLink domain. A Slurm block may be none.
    """

    name: Name
    hosts: tuple[str, ...]
    nvlink: bool = False


class Fabric(Record):
    """The network between hosts, as one description gives it. `read_fabric` reads one, and `merge` attaches it.

    Attributes:
        switches: The switches of every tier.
        cables: The cables between switches.
        ports: The switch ports that lead to hosts.
        blocks: The groups of hosts, which may be NVLink domains.
        unplaced: The hosts that the description names, but puts on no switch and in no block.
        assumptions: What was assumed about the network, by the assumption's name.
        basis: "measured" where the switches were inferred from contention, and not read from a description.

    Example:
        >>> import topology
        >>> fabric = topology.read_fabric("examples/topology.conf")
        >>> [switch.id for switch in fabric.switches]
        ['leaf1', 'leaf2', 'spine']
    """

    switches: tuple[Switch, ...] = ()
    cables: tuple[Cable, ...] = ()
    ports: tuple[Port, ...] = ()
    blocks: tuple[Block, ...] = ()
    unplaced: tuple[str, ...] = ()
    assumptions: dict[str, str] = {}
    basis: Annotated[Literal["measured"] | None, Since(2)] = None

    @model_validator(mode="after")
    def _is_a_graph(self) -> "Fabric":
        used = {port.switch for port in self.ports}
        for cable in self.cables:
            used.update((cable.a, cable.b))
        if missing := used - {switch.id for switch in self.switches}:
            raise ValueError(f"a cable ends at {min(missing)}, which is no switch of the fabric")
        return self

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        """The names of all the hosts that the description mentions, in natural order.

        Example:
            >>> import topology
            >>> topology.read_fabric("examples/topology.conf").hosts
            ('node1', 'node2')
        """
        return tuple(sorted({*self._leaves, *self._blocks, *self.unplaced}, key=natural_order))

    def leaves(self, host: str) -> set[str]:
        """The switches that a host is cabled to.

        Args:
            host: A name from `hosts`.

        Returns:
            The switches' ids: several where the fabric has rails, and none for a host that it does not place.

        Example:
            >>> import topology
            >>> topology.read_fabric("examples/topology.conf").leaves("node2")
            {'leaf2'}
        """
        return set(self._leaves.get(host, ()))

    def block(self, host: str) -> str | None:
        """The block that a host is in.

        Args:
            host: A name from `hosts`.

        Returns:
            The block's name, or None for a host that is in none.

        Example:
            >>> import topology
            >>> fabric = topology.Fabric(blocks=[{"name": "rack1", "hosts": ["node1", "node2"]}])
            >>> fabric.block("node2")
            'rack1'
        """
        return self._blocks.get(host)

    @cached_property
    def _leaves(self) -> dict[str, set[str]]:
        leaves = defaultdict(set)
        for port in self.ports:
            if port.host:
                leaves[port.host].add(port.switch)
        return dict(leaves)

    @cached_property
    def _blocks(self) -> dict[str, str]:
        block_of = {}
        for block in self.blocks:
            for host in block.hosts:
                block_of[host] = block.name
        return block_of
