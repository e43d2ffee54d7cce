"""What each launcher tells a process about its place in the job."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from topology.host.build import View
from topology.host.visibility import LOST
from topology.model.document import MAX_WORLD_SIZE, Topology, assemble
from topology.model.errors import TopologyError
from topology.model.host import Process
from topology.model.ranks import own_devices

_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Slurm's ids for batch and interactive shells, which are one process


class _Launcher(NamedTuple):
    """The environment variables of one launcher.

    Attributes:
        name: What we call the launcher.
        mark: A variable whose presence shows that this launcher started the process.
        rank: The one with the process's number in the job.
        world_size: The one with the number of processes.
        local_rank: The one with the process's number on its host.
        local_size: The one with the number of processes on the host.
        job: Those that together tell one job from another.
    """

    name: str
    mark: str
    rank: str
    world_size: str
    local_rank: str
    local_size: str
    job: tuple[str, ...]


# Inner launchers come first: torchrun inside srun leaves Slurm's values stale.
_LAUNCHERS = (
    _Launcher(
        name="paddle",
        mark="PADDLE_TRAINER_ID",
        rank="PADDLE_TRAINER_ID",
        world_size="PADDLE_TRAINERS_NUM",
        local_rank="PADDLE_LOCAL_RANK",
        local_size="PADDLE_LOCAL_SIZE",
        job=("PADDLE_MASTER",),
    ),
    _Launcher(
        name="torchrun",
        mark="TORCHELASTIC_RUN_ID",
        rank="RANK",
        world_size="WORLD_SIZE",
        local_rank="LOCAL_RANK",
        local_size="LOCAL_WORLD_SIZE",
        job=("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"),
    ),
    _Launcher(
        name="mpirun",
        mark="OMPI_COMM_WORLD_RANK",
        rank="OMPI_COMM_WORLD_RANK",
        world_size="OMPI_COMM_WORLD_SIZE",
        local_rank="OMPI_COMM_WORLD_LOCAL_RANK",
        local_size="OMPI_COMM_WORLD_LOCAL_SIZE",
        job=("PMIX_NAMESPACE",),
    ),
    _Launcher(
        name="hydra",
        mark="MPI_LOCALRANKID",
        rank="PMI_RANK",
        world_size="PMI_SIZE",
        local_rank="MPI_LOCALRANKID",
        local_size="MPI_LOCALNRANKS",
        job=(),
    ),
    _Launcher(
        name="plain",
        mark="RANK",
        rank="RANK",
        world_size="WORLD_SIZE",
        local_rank="LOCAL_RANK",
        local_size="LOCAL_WORLD_SIZE",
        job=("MASTER_PORT",),
    ),
    _Launcher(
        name="srun",
        mark="SLURM_STEP_ID",
        rank="SLURM_PROCID",
        world_size="SLURM_STEP_NUM_TASKS",
        local_rank="SLURM_LOCALID",
        local_size="",  # Slurm gives a list, for all hosts
        job=("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"),
    ),
)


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
    """

    launcher: str
    rank: int
    world_size: int
    local_rank: int | None = None
    local_size: int | None = None
    selected: tuple[int, ...] | None = None
    job: str = ""

    @property
    def has_job_id(self) -> bool:
        """Whether `job` is unique.

        Plain variables and Hydra have no id, so only a pause can show a second job in the same directory.
        """
        return self.launcher not in ("plain", "hydra")


def find_launch(environment: Mapping[str, str]) -> Launch | None:
    """The process's place in its job, from its environment; None if no launcher started it."""
    for launcher in _LAUNCHERS:
        if _was_started_by(launcher, environment):
            return _read_launch(launcher, environment)
    return None


def _was_started_by(launcher: _Launcher, environment: Mapping[str, str]) -> bool:
    if not all(environment.get(name) for name in (launcher.mark, launcher.rank, launcher.world_size)):
        return False
    if launcher.name == "srun":
        return not _is_special_step(environment) and not _is_in_a_pty_shell(environment)
    return True


def _is_special_step(environment: Mapping[str, str]) -> bool:
    """From 26.05, Slurm prints these ids signed: `salloc`'s shell has -6."""
    if environment["SLURM_STEP_ID"].strip().startswith("-"):
        return True
    return (_number(environment, "SLURM_STEP_ID") or 0) >= _FIRST_SPECIAL_STEP


def _is_in_a_pty_shell(environment: Mapping[str, str]) -> bool:
    """Under `srun --pty bash`, only task 0 has the terminal, and the other tasks' shells have ended.

    The tasks of a further `srun` from that shell inherit its variable, but have no terminal.
    """
    if not environment.get("SLURM_PTY_PORT") or environment["SLURM_PROCID"].strip() != "0":
        return False
    task = environment.get("SLURM_TASK_PID", "")
    if task == str(os.getpid()):  # every task is this very program
        return False
    try:
        return os.readlink(f"/proc/{task}/fd/0").startswith("/dev/pts/")
    except OSError:
        return True


def _read_launch(launcher: _Launcher, environment: Mapping[str, str]) -> Launch:
    rank = _number(environment, launcher.rank) or 0
    world_size = _number(environment, launcher.world_size) or 0
    if not rank < world_size <= MAX_WORLD_SIZE:
        raise TopologyError(f"{launcher.rank} is {rank}, outside a {launcher.world_size} of {world_size}")
    local_rank = _number(environment, launcher.local_rank)
    is_slurm = launcher.name == "srun"
    return Launch(
        launcher=launcher.name,
        rank=rank,
        world_size=world_size,
        local_rank=local_rank,
        local_size=_slurm_local_size(environment) if is_slurm else _number(environment, launcher.local_size),
        selected=_paddle_selection(environment) if launcher.name == "paddle" else None,
        job=" ".join(environment.get(name, "") for name in launcher.job),
    )


def _number(environment: Mapping[str, str], name: str) -> int | None:
    value = environment.get(name, "").strip()
    if not value:
        return None
    if not (value.isascii() and value.isdigit()):
        raise TopologyError(f"{name} is {value!r}, not a whole number")
    return int(value)


def _slurm_local_size(environment: Mapping[str, str]) -> int | None:
    """This host's entry in a list such as "2(x3),1", which gives three hosts two tasks each, and a fourth one."""
    try:
        hosts_before = int(environment["SLURM_NODEID"])
        for part in environment["SLURM_STEP_TASKS_PER_NODE"].split(","):
            tasks, _, hosts = part.rstrip(")").partition("(x")
            hosts_before -= int(hosts or 1)
            if hosts_before < 0:
                return int(tasks)
    except (KeyError, ValueError):
        pass
    return None


def _paddle_selection(environment: Mapping[str, str]) -> tuple[int, ...] | None:
    listed = environment.get("FLAGS_selected_gpus", "")
    try:
        return tuple(int(entry) for entry in listed.split(",")) if listed else None
    except ValueError:
        raise TopologyError(f"FLAGS_selected_gpus is {listed!r}, not a list of numbers") from None


def as_rank(view: View, launch: Launch | None) -> Topology:
    """The document of one process: its host, and the devices that it owns there."""
    if launch is None:
        return assemble([view.host])
    host = view.host.replace(processes=(_process(view.visible, launch),))
    return assemble([host], world_size=launch.world_size)


def _process(visible: Sequence[str], launch: Launch) -> Process:
    """A process that has no sign of sharing its host claims all it sees, until the merge can decide."""
    shares_host = bool(launch.local_rank) or (launch.local_size or 0) > 1
    undecided = False
    if launch.selected is not None:
        devices = [visible[index] for index in launch.selected if 0 <= index < len(visible)]
    elif launch.local_rank is not None and shares_host:
        devices = list(own_devices(visible, launch.local_rank))
    else:
        devices = list(visible)
        undecided = len(visible) > 1 and launch.world_size > 1
    return Process(
        rank=launch.rank,
        devices=tuple(device for device in devices if device != LOST),
        undecided=undecided,
        local_rank=launch.local_rank if undecided else None,
    )
