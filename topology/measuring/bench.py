"""The schedule's view of a cluster: it asks for rounds of flows, within a budget, and keeps what they read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from topology.model.devices import GpuReadings
from topology.model.measurements import End, Flow, Purpose, Round

ELEMENT_BYTES = 4
"""The probes' buffers hold 32-bit floats."""
_PILOT_BYTES = 256 << 10
_MOST_GROWTH = 256  # of a size from one try to the next, since a tiny flow's rate says little
_MOST_TRIES = 4
_LONG_ENOUGH = 0.4  # of the window
_WINDOWS_IN_BUDGET = 200
_SHORTEST_WINDOW_S = 0.05
_LONGEST_WINDOW_S = 0.25
_START_SKEW_S = 1e-4  # for each process: the window must be long beside the time that the store takes to wake all

Pair = tuple[int, int]
"""A sender and a receiver, as positions among the ends."""


class Transfer(NamedTuple):
    """A flow that is to be timed."""

    sender: int
    receiver: int
    size_bytes: int


class Timing(NamedTuple):
    """How one size of a collective is to be timed: `samples` times, each of so many calls in a row."""

    size_bytes: int
    calls: int = 1
    samples: int = 1


class UnsupportedError(Exception):
    """The backend has no such operation."""


class Probes(Protocol):
    """What takes the readings: the job's processes, or a simulation.

    Attributes:
        ends: The processes that take part.
        backend: What moves their data.
        most_bytes: The largest buffer that all of them have room for.
        unpinning_s: About how long `unpin` will take.
    """

    ends: Sequence[End]
    backend: str
    most_bytes: int
    unpinning_s: float

    def now_s(self) -> float:
        """The time on the clock that the budget is counted by."""

    def time_flows(self, transfers: Sequence[Transfer], reconnect: bool, with_latency: bool) -> list[Flow]:
        """Run the transfers at once. A backend that sends both ways returns two flows for each."""

    def time_collective(self, op: str, groups: Sequence[Sequence[int]], timings: Sequence[Timing]) -> list[float]:
        """The microseconds of one call at each size, with all groups at work. It may raise `UnsupportedError`."""

    def time_gpus(self, seconds: float) -> dict[int, GpuReadings]:
        """Time matmuls and memory on all GPUs at once, for about so long. The result is by the ends' positions."""

    def time_host_copies(self, ends: Sequence[int]) -> dict[int, tuple[float, float]]:
        """The GB/s from host memory to each of these ends' GPUs, and back."""

    def unpin(self) -> None:
        """Until now each process has kept to its own NICs. From here on, let it choose as a job would."""


class OutOfTimeError(Exception):
    """The next round would not fit in what is left of a stage's time."""


class Bench:
    """Rounds of flows, each of about the same length whatever the links' speed.

    Attributes:
        rounds: All that have run.
        notes: What was left out, and why.
        doing: The stage at hand, for people.
        longest_step_s: What one step may take at most, so that a rank which hangs is found within the time-out.
    """

    def __init__(self, probes: Probes, budget_s: float, on_step: Callable[[], None], longest_step_s: float) -> None:
        self.probes = probes
        self.ends = probes.ends
        self.rounds: list[Round] = []
        self.notes: list[str] = []
        self.doing = "starting"
        self.budget_s = budget_s
        self.longest_step_s = longest_step_s
        self._on_step = on_step
        self._start_s = probes.now_s()
        self._stage_end_s = self._start_s + budget_s
        window_s = min(max(budget_s / _WINDOWS_IN_BUDGET, _SHORTEST_WINDOW_S), _LONGEST_WINDOW_S)
        self._window_s = max(window_s, _START_SKEW_S * len(self.ends))
        self._last_round_s = self._window_s
        self._steps = 0
        self._best_gbyte_s: dict[frozenset[int], float] = {}

    @property
    def elapsed_s(self) -> float:
        """How much of the budget is spent."""
        return self.probes.now_s() - self._start_s

    @property
    def left_s(self) -> float:
        """What is left of the time of the stage at hand."""
        return self._stage_end_s - self.probes.now_s()

    @contextmanager
    def stage(self, name: str, share: float, is_all_or_nothing: bool = False) -> Iterator[None]:
        """Give the `with` block this share of the time that is left. If it runs out, the block ends, with a note."""
        outer_end_s = self._stage_end_s
        steps_before = self._steps
        self._stage_end_s = self.probes.now_s() + share * self.left_s
        self.doing = name
        try:
            yield
        except OutOfTimeError:
            outcome = "cut short" if self._steps > steps_before and not is_all_or_nothing else "dropped"
            self.notes.append(f"{name}: {outcome}, since a budget of {self.budget_s:g} s is too small")
        finally:
            self._stage_end_s = outer_end_s

    def step(self, expected_s: float) -> None:
        """Begin a step that should take so long, or raise `OutOfTimeError`."""
        if expected_s > self.left_s:
            raise OutOfTimeError
        self._steps += 1
        self._on_step()

    @property
    def connecting_s(self) -> float:
        """About how long it takes to connect new groups, by the last round."""
        return self._last_round_s - self._window_s

    def affords(self, rounds: int) -> bool:
        """Whether so many more rounds like the last would fit in the stage."""
        return rounds * self._last_round_s <= self.left_s

    def run(self, purpose: Purpose, pairs: Sequence[Pair]) -> list[Flow]:
        """Time a flow between each of these pairs, all at once. An end may be in one pair only."""
        if not pairs:
            return []
        self.step(self._last_round_s)
        sizes = [self._size_for(pair) for pair in pairs]
        started_s = self.probes.now_s()
        for attempt in range(_MOST_TRIES):
            transfers = [Transfer(*pair, size) for pair, size in zip(pairs, sizes)]
            flows = self.probes.time_flows(transfers, reconnect=attempt == 0, with_latency=purpose in ("pairs", "nics"))
            if attempt == 0:
                self._last_round_s = max(self._window_s, self.probes.now_s() - started_s)
            for flow in flows:
                self._learn(flow)
            shortest_s = min(flow.size_bytes / flow.gbyte_s / 1e9 for flow in flows if flow.size_bytes)
            was_a_pilot = attempt == 0 and _PILOT_BYTES in sizes  # which one stall can make look long enough
            if shortest_s > self._window_s * _LONG_ENOUGH and not was_a_pilot:
                break
            sizes = [min(self._size_for(pair), size * _MOST_GROWTH) for pair, size in zip(pairs, sizes)]
        self.rounds.append(Round.model_construct(purpose=purpose, flows=tuple(flows)))
        return flows

    def flows(self) -> Iterator[Flow]:
        """Those of all rounds so far."""
        for timed in self.rounds:
            yield from timed.flows

    def _keys(self, sender: int, receiver: int) -> list[frozenset[int]]:
        """An end leaves its host by one way. Inside it, one partner may be on NVLink and the next on PCIe."""
        if self.ends[sender].host == self.ends[receiver].host:
            return [frozenset((sender, receiver))]
        return [frozenset([sender]), frozenset([receiver])]

    def _learn(self, flow: Flow) -> None:
        for key in self._keys(flow.sender, flow.receiver):
            self._best_gbyte_s[key] = max(flow.gbyte_s, self._best_gbyte_s.get(key, 0))

    def _size_for(self, pair: Pair) -> int:
        """What the slower of the two can move in a window, by the best that each has reached so far."""
        known = [self._best_gbyte_s[key] for key in self._keys(*pair) if key in self._best_gbyte_s]
        if not known:
            return _PILOT_BYTES
        kibibytes = max(1, round(min(known) * 1e9 * self._window_s / 1024))
        return kibibytes * 1024
