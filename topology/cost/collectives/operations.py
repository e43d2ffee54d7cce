"""The table of collective operations. The rest of the package asks it what an operation is like."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from topology.model.errors import TopologyError


class Algorithm(Enum):
    """A way to run an operation. algorithms.py gives the time of each."""

    RING = auto()
    """Data passes from rank to rank, around the group."""
    TREE = auto()
    """A reduction up a tree of hosts and a broadcast down it. Only for a group that crosses the network."""
    IN_SWITCH = auto()
    """The switch between the GPUs adds their data, as in NCCL's NVLS. Only where the switch can."""
    PAT = auto()
    """NCCL's parallel aggregated trees, in logarithmically many steps. Only for a group of one GPU a host."""
    TO_ALL_PEERS = auto()
    """Each rank sends a piece straight to every other."""
    TO_NEXT_PEER = auto()
    """Each rank sends its whole buffer straight to the next."""
    TO_ROOT = auto()
    """Each rank sends a piece straight to the first."""
    FROM_ROOT = auto()
    """The first rank sends a piece straight to every other."""


_RUN_ON_ANY_GROUP = set(Algorithm) - {Algorithm.TREE, Algorithm.IN_SWITCH, Algorithm.PAT}


@dataclass(frozen=True, kw_only=True)
class Operation:
    """A collective operation, as the cost model, the calibration and the placement need to know it.

    Attributes:
        name: What users and documents call it.
        nccl_tests_name: The program of nccl-tests that times it, without "_perf".
        algorithms: Those that can run it. The fastest wins, and of equally fast ones the first.
        bus_factor: For a number of ranks, nccl-tests' bus bandwidth over its algorithm bandwidth. It is also the
            bytes that a link of a ring carries for each byte of the buffer.
        laps: How many times its data goes around a ring; 0 for an operation that no ring runs.
        order_matters: Whether the order of the ranks inside a host changes its time. For most operations it does
            not, since NCCL finds its own rings there.
        switches_can_add: Whether switches that add up the data can make it faster than the links' rates allow.
        takes_parameters_of: For an operation that no published sweep has timed, the one that it is modelled on.
        corrected_by: The operation whose timings correct this one where it has none, since it moves the same data.
    """

    name: str
    nccl_tests_name: str
    algorithms: tuple[Algorithm, ...]
    bus_factor: Callable[[int], float]
    laps: int
    order_matters: bool
    switches_can_add: bool = False
    takes_parameters_of: str | None = None
    corrected_by: str | None = None

    def __post_init__(self) -> None:
        if _RUN_ON_ANY_GROUP.isdisjoint(self.algorithms):
            raise TopologyError(f"the operation {self.name} must state an algorithm that can run on any group")
        if Algorithm.RING in self.algorithms and self.laps < 1:
            raise TopologyError(f"the operation {self.name} runs on a ring, so it must make at least one lap")

    @property
    def has_root(self) -> bool:
        """Whether its time depends on which rank comes first in the group."""
        return Algorithm.TO_ROOT in self.algorithms or Algorithm.FROM_ROOT in self.algorithms


def _whole_buffer(ranks: int) -> float:
    return 1.0


def _all_but_own_piece(ranks: int) -> float:
    return (ranks - 1) / ranks


def _all_but_own_piece_twice(ranks: int) -> float:
    """An all-reduce is a reduce-scatter and then an all-gather."""
    return 2 * (ranks - 1) / ranks


ALL_REDUCE = Operation(
    name="all_reduce",
    nccl_tests_name="all_reduce",
    algorithms=(Algorithm.RING, Algorithm.TREE, Algorithm.IN_SWITCH),
    bus_factor=_all_but_own_piece_twice,
    laps=2,
    order_matters=False,
    switches_can_add=True,
)
ALL_GATHER = Operation(
    name="all_gather",
    nccl_tests_name="all_gather",
    algorithms=(Algorithm.RING, Algorithm.PAT),
    bus_factor=_all_but_own_piece,
    laps=1,
    order_matters=False,
)
REDUCE_SCATTER = Operation(
    name="reduce_scatter",
    nccl_tests_name="reduce_scatter",
    algorithms=(Algorithm.RING, Algorithm.PAT),
    bus_factor=_all_but_own_piece,
    laps=1,
    order_matters=False,
    corrected_by=ALL_GATHER.name,
)
ALL_TO_ALL = Operation(
    name="all_to_all",
    nccl_tests_name="alltoall",
    algorithms=(Algorithm.TO_ALL_PEERS,),
    bus_factor=_all_but_own_piece,
    laps=0,
    order_matters=False,
)
BROADCAST = Operation(
    name="broadcast",
    nccl_tests_name="broadcast",
    algorithms=(Algorithm.RING,),
    bus_factor=_whole_buffer,
    laps=1,
    order_matters=False,
)
SENDRECV = Operation(
    name="sendrecv",
    nccl_tests_name="sendrecv",
    algorithms=(Algorithm.TO_NEXT_PEER,),
    bus_factor=_whole_buffer,
    laps=0,
    order_matters=True,
)
REDUCE = Operation(
    name="reduce",
    nccl_tests_name="reduce",
    algorithms=(Algorithm.RING,),
    bus_factor=_whole_buffer,
    laps=1,
    order_matters=False,
)
GATHER = Operation(
    name="gather",
    nccl_tests_name="gather",
    algorithms=(Algorithm.TO_ROOT,),
    bus_factor=_all_but_own_piece,
    laps=0,
    order_matters=True,
    takes_parameters_of=ALL_TO_ALL.name,
)
SCATTER = Operation(
    name="scatter",
    nccl_tests_name="scatter",
    algorithms=(Algorithm.FROM_ROOT,),
    bus_factor=_all_but_own_piece,
    laps=0,
    order_matters=True,
    takes_parameters_of=ALL_TO_ALL.name,
)

_ROWS = (ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL, BROADCAST, SENDRECV, REDUCE, GATHER, SCATTER)
OPERATIONS = {row.name: row for row in _ROWS}


def operation_named(name: str) -> Operation:
    """The table's row of this name, or an error that lists the names."""
    if name not in OPERATIONS:
        raise TopologyError(f"there is no operation {name!r}; there are {', '.join(OPERATIONS)}")
    return OPERATIONS[name]


def op_by_program() -> dict[str, str]:
    """Each operation's name, by that of its program in nccl-tests."""
    return {operation.nccl_tests_name: operation.name for operation in OPERATIONS.values()}
