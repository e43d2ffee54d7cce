"""The stage that times collectives: on which groups, and at which sizes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from topology.measuring.bench import ELEMENT_BYTES, Bench, Timing, UnsupportedError
from topology.measuring.gpu_pairs import ends_by_host
from topology.model.measurements import Leaf, Sweep

OPS = {"all_reduce": 3, "all_gather": 1, "all_to_all": 1, "sendrecv": 1}
"""The operations and their shares of the time. The first matters most, moves most, and also connects the groups."""
_SIZES = 8
_SMALLEST_BYTES = 1 << 10
_PILOT_GROWTH = 16
_PILOT_SHARE = 0.01  # of an operation's time: a call this long shows the rate well enough
_SWEEP_SHARE = 0.8
_CALLS_AT_LARGEST = 5.5  # a warm-up and two samples, and the smaller sizes, which together take less than it
_SHORTEST_SAMPLE_S = 0.005
_MOST_CALLS = 20

Groups = list[list[int]]
"""Groups that run at once, each as positions among the ends."""


def usual_groups(bench: Bench, leaves: Sequence[Leaf]) -> dict[str, Groups]:
    """The whole job; each host; each rail; and each leaf, since that is where `place` will put a busy axis.

    A rail is the first rank of every host, or the second, and so on.
    """
    by_host = ends_by_host(bench)
    hosts = list(by_host.values())
    if len(hosts) == 1:
        return {"host": hosts}
    groups = {"job": [list(range(len(bench.ends)))], "host": hosts}
    rails = [[end for end in ends if end is not None] for ends in zip_longest(*hosts)]
    if len(rails) > 1:
        groups["rail"] = rails
    groups["leaf"] = [sorted(end for host in leaf.hosts for end in by_host[host]) for leaf in leaves]
    return groups


def time_collectives(bench: Bench, groups_by_name: Mapping[str, Groups]) -> Iterator[Sweep]:
    """Time each operation on each set of groups. Each gets a share of the time left; if it runs out, the last go."""
    sets = {name: [group for group in groups if len(group) > 1] for name, groups in groups_by_name.items()}
    jobs = [(name, op) for name, groups in sets.items() if groups for op in OPS]
    connected = None
    for done, (name, op) in enumerate(jobs):
        share = OPS[op] / sum(OPS[later] for _, later in jobs[done:])
        with bench.stage(f"{op} on {name}", share=1, is_all_or_nothing=True):
            bench.step(0 if name == connected else bench.connecting_s)
            connected = name
            try:
                times = _sweep(bench, op, sets[name], share)
            except UnsupportedError as error:
                bench.notes.append(f"{op} on {name}: dropped, since {error}")
            else:
                if len(times) < _SIZES:
                    cause = f"since a budget of {bench.budget_s:g} s is too small"
                    bench.notes.append(f"{op} on {name}: cut short at {times[-1][0] >> 10} KiB, {cause}")
                yield Sweep(op=op, on=name, groups=tuple(map(tuple, sets[name])), times=times)


def _sweep(bench: Bench, op: str, groups: Groups, share: float) -> tuple[tuple[int, float], ...]:
    """The times at about eight sizes, taken in this share of the time that is left once the groups have connected."""
    smallest = max(_SMALLEST_BYTES, 1 << (ELEMENT_BYTES * max(map(len, groups)) - 1).bit_length())
    latency_s = _one_call_s(bench, op, groups, smallest)
    fixed_s = _SIZES * _CALLS_AT_LARGEST * latency_s
    bench.step(fixed_s)
    end_s = bench.elapsed_s + min(max(share * bench.left_s, fixed_s), bench.left_s)
    pilot_bytes, pilot_s = _pilot(bench, op, groups, smallest, latency_s, end_s)
    seconds_per_byte = max(pilot_s - latency_s, pilot_s / 2) / pilot_bytes

    bench.step(fixed_s / 2)
    left_s = end_s - bench.elapsed_s
    spare_s = _SWEEP_SHARE * min(left_s, bench.longest_step_s) - fixed_s / 2
    largest = min(bench.probes.most_bytes, spare_s / _CALLS_AT_LARGEST / seconds_per_byte)
    sizes = _sizes(smallest, largest)
    timings = []
    for size in sizes:
        call_s = latency_s + size * seconds_per_byte
        sample_s = min(_SHORTEST_SAMPLE_S, left_s / (10 * _SIZES))
        calls = min(_MOST_CALLS, max(1, int(sample_s / call_s)))
        timings.append(Timing(size, calls, samples=3 if 30 * call_s < left_s else 2))
    times_us = bench.probes.time_collective(op, groups, timings)
    return tuple((size, float(f"{time_us:.4g}")) for size, time_us in zip(sizes, times_us))


def _one_call_s(bench: Bench, op: str, groups: Groups, size_bytes: int) -> float:
    (time_us,) = bench.probes.time_collective(op, groups, [Timing(size_bytes)])
    return time_us / 1e6


def _pilot(bench: Bench, op: str, groups: Groups, size: int, latency_s: float, end_s: float) -> tuple[int, float]:
    """The size and the seconds of a single call that is long enough to show the links' rate, if there is time."""
    long_enough_s = max(_PILOT_SHARE * (end_s - bench.elapsed_s), 3 * latency_s)
    last_s = latency_s
    while True:
        size *= _PILOT_GROWTH
        bench.step(2 * last_s)
        last_s = _one_call_s(bench, op, groups, size)
        has_time = 2 * _PILOT_GROWTH * last_s <= (end_s - bench.elapsed_s) / 2
        if last_s >= long_enough_s or size * _PILOT_GROWTH > bench.probes.most_bytes or not has_time:
            return size, last_s


def _sizes(smallest: int, largest: float) -> list[int]:
    """About eight powers of two, spread evenly on a logarithmic axis."""
    low = int(math.log2(smallest))
    high = int(math.log2(max(smallest, largest)))
    return sorted({1 << round(low + (high - low) * step / (_SIZES - 1)) for step in range(_SIZES)})


def groups_of_ends(groups: Iterable[Sequence[int]], end_of: Mapping[int, int]) -> Groups:
    """Groups of ranks as groups of ends. One with a rank that takes no part is left out."""
    return [[end_of[rank] for rank in group] for group in groups if all(rank in end_of for rank in group)]
