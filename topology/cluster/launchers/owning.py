"""The devices that a process owns by its place in its job."""

from collections.abc import Sequence

from topology.cluster.launchers.launch import Launch
from topology.host.build import View
from topology.host.visibility import LOST
from topology.model.document import Topology, assemble
from topology.model.host import Process
from topology.model.ranks import own_devices


def as_rank(view: View, launch: Launch | None) -> Topology:
    """The document of one process: its host, and the devices that it owns there."""
    return as_ranks(view, [launch]) if launch else assemble([view.host])


def as_ranks(view: View, launches: Sequence[Launch]) -> Topology:
    """The document of processes that all have this view of their host."""
    in_order = sorted(launches, key=lambda launch: launch.rank)
    host = view.host.replace(processes=tuple(_process(view.visible, launch) for launch in in_order))
    return assemble([host], world_size=launches[0].world_size)


def _process(visible: Sequence[str], launch: Launch) -> Process:
    """A process that has no sign of sharing its host claims all it sees, until the merge can decide.

    A pod's process keeps all it sees, even if the merge finds another pod on the same host.
    """
    shares_host = bool(launch.local_rank) or (launch.local_size or 0) > 1
    undecided = False
    if launch.selected is not None:
        devices = [visible[index] for index in launch.selected if 0 <= index < len(visible)]
    elif launch.local_rank is not None and shares_host:
        devices = list(own_devices(visible, launch.local_rank))
    else:
        devices = list(visible)
        undecided = len(visible) > 1 and launch.world_size > 1 and not launch.whole_node
    return Process(
        rank=launch.rank,
        devices=tuple(device for device in devices if device != LOST),
        undecided=undecided,
        local_rank=launch.local_rank if undecided else None,
    )
