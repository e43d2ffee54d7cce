"""The network between hosts: switches, the cables that join them, and NVLink blocks."""

from collections import defaultdict
from functools import cached_property

from pydantic import model_validator

from topology.model.names import natural_order
from topology.model.record import Basis, Count, Name, Positive, Record


class Switch(Record):
    """`sharp` says that the switch is known to reduce data itself."""

    id: Name
    description: str | None = None
    sharp: bool = False


class Cable(Record):
    """All the cables between two switches; the rate is their sum, in one direction."""

    a: Name
    b: Name
    count: Count = 1
    rate_gbit_s: Positive | None = None
    basis: Basis | None = None


class Port(Record):
    """A switch port that leads to a host. With neither `adapter` nor `guid`, it stands for the whole host."""

    switch: Name
    host: str | None = None
    adapter: str | None = None
    guid: str | None = None
    rate_gbit_s: Positive | None = None


class Block(Record):
    """A group of hosts. `nvlink` says that it is known to be an NVLink domain; a Slurm block may be none."""

    name: Name
    hosts: tuple[str, ...]
    nvlink: bool = False


class Fabric(Record):
    """What one description of the network says. `unplaced` hosts are named in it, but on no switch."""

    switches: tuple[Switch, ...] = ()
    cables: tuple[Cable, ...] = ()
    ports: tuple[Port, ...] = ()
    blocks: tuple[Block, ...] = ()
    unplaced: tuple[str, ...] = ()
    assumptions: dict[str, str] = {}

    @model_validator(mode="after")
    def _is_a_graph(self) -> "Fabric":
        used = {port.switch for port in self.ports} | {end for c in self.cables for end in (c.a, c.b)}
        if missing := used - {switch.id for switch in self.switches}:
            raise ValueError(f"a cable ends at {min(missing)}, which is no switch of the fabric")
        return self

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        return tuple(sorted({*self._leaves, *self._blocks, *self.unplaced}, key=natural_order))

    def leaves(self, host: str) -> set[str]:
        """The switches that a host is cabled to: several, where the fabric has rails."""
        return set(self._leaves.get(host, ()))

    def block(self, host: str) -> str | None:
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
        return {host: block.name for block in self.blocks for host in block.hosts}
