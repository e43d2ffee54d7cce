"""What each launcher tells a process about its place in the job."""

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
    """The variables of one launcher. `job` are those that tell one job from another."""

    name: str
    mark: str
    rank: str
    world_size: str
    local_rank: str
    local_size: str
    job: tuple[str, ...]


_TORCH = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
_MASTER = ("MASTER_ADDR", "MASTER_PORT")
_OMPI = "OMPI_COMM_WORLD_"
# Inner launchers come first: torchrun inside srun leaves Slurm's values stale.
_LAUNCHERS = (
    _Launcher(
        "paddle",
        "PADDLE_TRAINER_ID",
        "PADDLE_TRAINER_ID",
        "PADDLE_TRAINERS_NUM",
        "PADDLE_LOCAL_RANK",
        "PADDLE_LOCAL_SIZE",
        ("PADDLE_MASTER",),
    ),
    _Launcher(
        "torchrun", "TORCHELASTIC_RUN_ID", *_TORCH, (*_MASTER, "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT")
    ),
    _Launcher(
        "mpirun",
        f"{_OMPI}RANK",
        f"{_OMPI}RANK",
        f"{_OMPI}SIZE",
        f"{_OMPI}LOCAL_RANK",
        f"{_OMPI}LOCAL_SIZE",
        ("PMIX_NAMESPACE",),
    ),
    _Launcher("hydra", "MPI_LOCALRANKID", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", ()),
    _Launcher("plain", "RANK", *_TORCH, ("MASTER_PORT",)),
    _Launcher(
        "srun",
        "SLURM_STEP_ID",
        "SLURM_PROCID",
        "SLURM_STEP_NUM_TASKS",
        "SLURM_LOCALID",
        "",
        ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"),
    ),
)


class Launch(NamedTuple):
    """`selected` indexes the visible devices. `job` is what the launcher gives to tell this job from others."""

    launcher: str
    rank: int
    world_size: int
    local_rank: int | None = None
    local_size: int | None = None
    selected: tuple[int, ...] | None = None
    job: str = ""

    @property
    def has_job_id(self) -> bool:
        """Plain variables and Hydra have none, so only a pause can show a second job in the same directory."""
        return self.launcher not in ("plain", "hydra")


def find_launch(environment: Mapping[str, str]) -> Launch | None:
    def number(name: str) -> int | None:
        value = environment.get(name, "").strip()
        if value and not (value.isascii() and value.isdigit()):
            raise TopologyError(f"{name} is {value!r}, not a whole number")
        return int(value) if value else None

    for launcher in _LAUNCHERS:
        if not all(environment.get(name) for name in (launcher.mark, launcher.rank, launcher.world_size)):
            continue
        if launcher.name == "srun" and (number("SLURM_STEP_ID") or 0) >= _FIRST_SPECIAL_STEP:
            continue
        rank, world_size = number(launcher.rank) or 0, number(launcher.world_size) or 0
        if not rank < world_size <= MAX_WORLD_SIZE:
            raise TopologyError(f"{launcher.rank} is {rank}, outside a {launcher.world_size} of {world_size}")
        return Launch(
            launcher.name,
            rank,
            world_size,
            number(launcher.local_rank),
            _slurm_local_size(environment) if launcher.name == "srun" else number(launcher.local_size),
            _paddle_selection(environment) if launcher.name == "paddle" else None,
            " ".join(environment.get(name, "") for name in launcher.job),
        )
    return None


def _slurm_local_size(environment: Mapping[str, str]) -> int | None:
    """From a list such as "2(x3),1", in which hosts can differ."""
    counts: list[int] = []
    try:
        for part in environment["SLURM_STEP_TASKS_PER_NODE"].split(","):
            tasks, _, hosts = part.rstrip(")").partition("(x")
            counts += [int(tasks)] * int(hosts or 1)
        return counts[int(environment["SLURM_NODEID"])]
    except (KeyError, ValueError, IndexError):
        return None


def _paddle_selection(environment: Mapping[str, str]) -> tuple[int, ...] | None:
    listed = environment.get("FLAGS_selected_gpus", "")
    try:
        return tuple(int(entry) for entry in listed.split(",")) if listed else None
    except ValueError:
        raise TopologyError(f"FLAGS_selected_gpus is {listed!r}, not a list of numbers") from None


def as_rank(view: View, launch: Launch | None) -> Topology:
    """The document of one process."""
    if launch is None:
        return assemble([view.host])
    host = view.host.replace(processes=(_process(view.visible, launch),))
    return assemble([host], world_size=launch.world_size)


def _process(visible: Sequence[str], launch: Launch) -> Process:
    undecided = False
    if launch.selected is not None:
        devices = [visible[index] for index in launch.selected if 0 <= index < len(visible)]
    elif launch.local_rank is not None and (launch.local_rank or (launch.local_size or 0) > 1):
        devices = list(own_devices(visible, launch.local_rank))
    else:
        devices, undecided = list(visible), len(visible) > 1 and launch.world_size > 1
    return Process(
        rank=launch.rank,
        devices=tuple(device for device in devices if device != LOST),
        undecided=undecided,
        local_rank=launch.local_rank if undecided else None,
    )
