"""Making out the job from a process's environment and flags, or saying what is lacking."""

from collections.abc import Iterator
from typing import NamedTuple

from topology.cluster.launchers.launch import Launch
from topology.cluster.launchers.table import LAUNCHERS, PLAIN, Environment, Launcher
from topology.model.bounds import MAX_WORLD_SIZE
from topology.model.errors import TopologyError

_FIELDS = ("rank", "world_size", "local_rank", "local_size", "address", "port")
_MOST_DIGITS = 18
_PORTS = range(1, 1 << 16)
_DEFAULT_PORT = 29517  # not torch's 29500, on which the job's own program may be listening


class Sighting(NamedTuple):
    """What a launcher's variables say, which may be too little to make out the job.

    Attributes:
        launcher: The launcher's row of the table.
        values: The text of each of the row's fields, or "" where it is not set.
    """

    launcher: Launcher
    values: dict[str, str]

    def number(self, field: str) -> int | None:
        """A field such as "rank" as a number, or None if it is not set."""
        value = self.values[field]
        if value and not _is_number(value):
            raise TopologyError(f"{getattr(self.launcher, field)} is {value!r}, not a whole number")
        return int(value) if value else None

    def __str__(self) -> str:
        if not self.launcher.name or self.launcher is PLAIN:
            return f"{self.launcher.rank} is {self.values['rank']}"
        return f"this is rank {self.values['rank']} under {self.launcher.name} ({self.launcher.rank})"


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS


def _read(launcher: Launcher, environment: Environment) -> Sighting:
    values = {field: environment.get(getattr(launcher, field), "").strip() for field in _FIELDS}
    values.update(launcher.computed(environment))
    return Sighting(launcher, values)


def _sightings(environment: Environment) -> Iterator[Sighting]:
    """Each launcher whose rank is set, the innermost first."""
    for launcher in LAUNCHERS:
        if launcher.mark and not environment.get(launcher.mark):
            continue
        seen = _read(launcher, environment)
        if seen.values["rank"] and not launcher.disowns(environment):
            yield seen


def sight(environment: Environment) -> Sighting | None:
    """What the launcher that started this process says; None if no rank variable is set."""
    without_size = None
    for seen in _sightings(environment):
        if seen.values["world_size"]:
            return seen
        if _is_number(seen.values["rank"]):  # RANK=-1 says that there is no job, and RANK=high is another program's
            without_size = without_size or seen
            if seen.launcher.counts_without_size:
                return seen
    return without_size


def local_rank_of(seen: Sighting | None, environment: Environment) -> int | None:
    """The process's number on its host: its launcher's, or else what a script has put in a variable for that."""
    if seen and seen.values["local_rank"]:
        return seen.number("local_rank")
    names = [PLAIN.local_rank]
    if seen is None or not (seen.values["world_size"] or seen.launcher.whole_node):
        names += [launcher.local_rank for launcher in LAUNCHERS if not launcher.disowns(environment)]
    for name in names:
        if _is_number(environment.get(name, "")):
            return int(environment[name])
    return None


def find_launch(
    environment: Environment,
    *,
    rank: int | None = None,
    world_size: int | None = None,
    local_rank: int | None = None,
) -> Launch | None:
    """The process's place in its job; None if it is alone. The arguments are the user's flags, which overrule.

    Raises `TopologyError` where there are signs of a job whose size or rank is unknown.
    """
    if world_size == 1 and not rank:
        return None
    try:
        seen = sight(environment)
    except TopologyError:
        if rank is None or world_size is None:
            raise
        seen = None
    if seen is None and rank is None and world_size is None:
        return None
    if seen is None or _is_overruled(seen, rank, world_size):
        seen = _read(PLAIN, environment)
    if rank is None and not seen.values["rank"]:
        raise TopologyError("no launcher gives this process a rank, so --world-size needs --rank")
    if world_size is None and not seen.values["world_size"]:
        if rank is not None:
            raise TopologyError("no launcher gives the job's size, so --rank needs --world-size")
        counted = "pods or nodes" if seen.launcher.whole_node else "processes"
        raise TopologyError(
            f"{seen}, but the job's size is unknown; "
            f"pass --world-size with the number of {counted}, or --solo to describe this host alone"
        )

    flags = {"rank": rank, "world_size": world_size, "local_rank": local_rank}
    given = {field: value for field, value in flags.items() if value is not None}
    names = {field: f"--{field.replace('_', '-')}" for field in given}
    values = seen.values | {field: str(value) for field, value in given.items()}
    return launch_of(Sighting(seen.launcher._replace(**names), values), environment)  # type: ignore[arg-type]


def _is_overruled(seen: Sighting, rank: int | None, world_size: int | None) -> bool:
    """Whether the flags describe another job than the launcher's, whose channel and local ranks are then of no use.

    A pod stays a pod however it is numbered, as it must be where several Jobs of a JobSet each count from 0.
    """
    if rank is None or world_size is None or seen.launcher.whole_node:
        return False
    return seen.values["rank"] != str(rank) or seen.values["world_size"] not in ("", str(world_size))


def launch_of(seen: Sighting, environment: Environment) -> Launch:
    """The place of a process whose rank and job size are both known."""
    launcher = seen.launcher
    rank = seen.number("rank") or 0
    world_size = seen.number("world_size") or 0
    if not rank < world_size <= MAX_WORLD_SIZE:
        raise TopologyError(f"{launcher.rank} is {rank}, outside a {launcher.world_size} of {world_size}")
    local_rank = seen.number("local_rank")
    master = _master(seen, environment)
    return Launch(
        launcher=launcher.name or PLAIN.name,
        rank=rank,
        world_size=world_size,
        local_rank=local_rank,
        local_size=seen.number("local_size"),
        selected=paddle_selection(seen, environment),
        job=" ".join(environment.get(name, "") for name in launcher.job),
        has_job_id=launcher.job_is_unique,
        whole_node=launcher.whole_node and local_rank is None,
        channels=launcher.channels if master or "torch" not in launcher.channels else (),
        master=master,
    )


def _master(seen: Sighting, environment: Environment) -> tuple[str, int] | None:
    """Where rank 0 can serve a store. A pod or node has its ports to itself, so there one need not be given."""
    address = seen.values["address"] or environment.get(PLAIN.address)
    port = seen.values["port"] or environment.get(PLAIN.port, "")
    if not port and seen.launcher.whole_node:
        port = str(_DEFAULT_PORT)
    return (address, int(port)) if address and _is_number(port) and int(port) in _PORTS else None


def paddle_selection(seen: Sighting, environment: Environment) -> tuple[int, ...] | None:
    """The GPUs that Paddle's launcher chose for the process, as positions among the visible ones."""
    names = paddle_selectors(environment) if seen.launcher.name == "paddle" else []
    listed = environment[names[0]] if names else ""
    try:
        return tuple(int(entry) for entry in listed.split(",")) if listed else None
    except ValueError:
        raise TopologyError(f"{names[0]} is {listed!r}, not a list of numbers") from None


def paddle_selectors(environment: Environment) -> list[str]:
    """The variables in which Paddle's launcher has named a process's devices: FLAGS_selected_npus and the like.

    Images for other devices often set the one for GPUs too, so that comes last.
    """
    names = [name for name in environment if name.startswith("FLAGS_selected_") and name != "FLAGS_selected_cpus"]
    return sorted(names, key=lambda name: (name == "FLAGS_selected_gpus", name))
