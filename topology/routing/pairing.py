"""Which NIC talks to which, when several GPUs send to several others. Traffic keeps to its rail where it can."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class IslandNic(NamedTuple):
    """One NIC of an island, which is a host or an NVLink domain.

    Attributes:
        leaf: The switch that it is plugged into.
        subnet: That switch's subnet.
        rail: Its host's position in the island, and its own rail in that host.
    """

    leaf: str
    subnet: str
    rail: tuple[int, int]


# What partners should have in common, from the best to the worst.
_AFFINITIES: tuple[Callable[[IslandNic], object], ...] = (
    lambda nic: nic.leaf,
    lambda nic: (nic.subnet, nic.rail),
    lambda nic: nic.subnet,
    lambda nic: None,
)


def pair_nics(senders: Sequence[IslandNic], receivers: Sequence[IslandNic]) -> list[tuple[int, int]]:
    """The positions of each sender and its receiver, best pairs first. NICs that are left over stay idle.

    NICs pair up on one leaf, else on one rail, else in one subnet, else in order. The fabric does not join a pair of
    the last sort, so its traffic has to change rail.
    """
    pairs = []
    free_senders = list(range(len(senders)))
    free_receivers = list(range(len(receivers)))
    for affinity in _AFFINITIES:
        if not free_senders or not free_receivers:
            break
        waiting: dict[object, list[int]] = {}  # each list has its first receiver last, to be popped
        for receiver in reversed(free_receivers):
            waiting.setdefault(affinity(receivers[receiver]), []).append(receiver)
        unpaired = []
        for sender in free_senders:
            partners = waiting.get(affinity(senders[sender]))
            if partners:
                pairs.append((sender, partners.pop()))
            else:
                unpaired.append(sender)
        free_senders = unpaired
        free_receivers = []
        for partners in reversed(waiting.values()):
            free_receivers += reversed(partners)
    return pairs
