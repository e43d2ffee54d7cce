"""A process's place in its job, and the devices that it therefore owns."""

from collections.abc import Sequence
from typing import NamedTuple

from topology.host.build import View
from topology.host.visibility import LOST
from topology.model.document import Topology, assemble
from topology.model.host import Process
from topology.model.ranks import own_devices


class Launch(NamedTuple):
    """A process's place in its job.

    Attributes:
        launcher: The name of the launcher that started it.
        rank: Its number in the job, from 0.
        world_size: The number of processes in the job.
        local_rank: Its number on its host, where the launcher says.
        local_size: The number of processes on its host, where the launcher says.
        selected: The devices that were chosen for it, as positions among the visible ones.
        job: What the launcher gives to tell this job from others.
        has_job_id: Whether `job` is unique. If not, only a pause can show a second job in the same directory.
        whole_node: Whether it is the one process of its pod or node, with all the GPUs and the disk there.
        channels: The ways of gathering that suit its launcher, the best first. A directory always does.
        master: The address of rank 0 and a port that is free there, where the launcher gives them.
    """

    launcher: str
    rank: int
    world_size: int
    local_rank: int | None = None
    local_size: int | None = None
    selected: tuple[int, ...] | None = None
    job: str = ""
    has_job_id: bool = False
    whole_node: bool = False
    channels: tuple[str, ...] = ()
    master: tuple[str, int] | None = None


def as_rank(view: View, launch: Launch | None) -> Topology:
    """The document of one process: its host, and the devices that it owns there."""
    if launch is None:
        return assemble([view.host])
    host = view.host.replace(processes=(_process(view.visible, launch),))
    return assemble([host], world_size=launch.world_size)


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
