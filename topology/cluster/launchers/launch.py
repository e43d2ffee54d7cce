"""A process's place in its job."""

from typing import NamedTuple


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
