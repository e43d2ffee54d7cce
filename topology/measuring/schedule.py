"""The order of the stages, their shares of the budget, and the document that their readings make."""

import math
import random
from collections.abc import Callable, Mapping
from typing import Any

from topology.cluster.measured_fabric import given_fabric
from topology.cluster.with_readings import with_measurement
from topology.measuring import few_hosts, many_hosts
from topology.measuring.bench import Bench, OutOfTimeError, Probes
from topology.measuring.collectives import Groups, time_collectives, usual_groups
from topology.measuring.gpu_pairs import ends_by_host, time_pairs
from topology.measuring.host_flows import HostFlows, Partition
from topology.measuring.nics import time_nics
from topology.measuring.pairing import far_apart, side_by_side
from topology.measuring.rails import Rails
from topology.measuring.uplinks import ROUNDS_TO_RATE, holds_inside, limited_leaves, load_uplinks
from topology.model.devices import GpuReadings
from topology.model.document import Topology
from topology.model.measurements import GLOO, Leaf, Measurement, Sweep
from topology.model.names import natural_order

_FEWEST_HOSTS_TO_CONTEND = 4  # two flows at once
_MOST_HOSTS_TO_FIT = 40  # a fit takes seconds there, and grows with the cube of the hosts
_MOST_TESTS = 4
_MOST_GPU_S = 4.0


class Schedule:
    """One run over a cluster. `result` gives what it has read so far, also after `run` has failed."""

    def __init__(
        self,
        t: Topology,
        probes: Probes,
        budget_s: float,
        on_step: Callable[[], None] = lambda: None,
        longest_step_s: float = math.inf,
    ) -> None:
        self._t = t.replace(fabric=given_fabric(t.fabric))
        self.bench = Bench(probes, budget_s, on_step, longest_step_s)
        self._gpus: dict[int, GpuReadings] = {}
        self._sweeps: list[Sweep] = []
        self._leaves: tuple[Leaf, ...] | None = None

    def run(self, groups: Mapping[str, Groups] | None = None) -> None:
        """Time all that the budget allows. Each stage gets a share of what the earlier ones have left.

        The uplinks come before the collectives, while each process still keeps to its own NICs. Their share
        leaves the collectives theirs.
        """
        bench = self.bench
        if len(bench.ends) == 1 and bench.probes.backend == GLOO:
            bench.notes.append("nothing was timed: that takes a GPU, or a launcher with two or more ranks")
        rails = Rails(self._t, bench.ends)
        if bench.probes.backend != GLOO:
            with bench.stage("GPUs", share=0.3):
                self._time_gpus()
        with bench.stage("pairs inside hosts", share=0.5 if len(rails.hosts) == 1 else 0.3):
            time_pairs(bench, self._t)
        with bench.stage("NICs", share=0.5):
            time_nics(bench, self._t, rails)
        if len(rails.hosts) >= _FEWEST_HOSTS_TO_CONTEND:
            with bench.stage("shared uplinks", share=0.7 * (1 - bench.probes.unpinning_s / max(bench.left_s, 1e-3))):
                self._find_uplinks(rails)
        with bench.stage("collectives", share=1, is_all_or_nothing=True):
            if bench.probes.unpinning_s:
                bench.step(bench.probes.unpinning_s + bench.connecting_s)
                bench.probes.unpin()
            for sweep in time_collectives(bench, usual_groups(bench, self._leaves or ()) if groups is None else groups):
                self._sweeps.append(sweep)

    def _time_gpus(self) -> None:
        """Matmuls run on all GPUs at once, as in a job. Copies take turns in a host, since they share its links."""
        bench = self.bench
        seconds = min(_MOST_GPU_S, bench.left_s / 2, bench.longest_step_s / 2)
        bench.step(seconds)
        self._gpus = bench.probes.time_gpus(seconds)
        turn_s = 0.0
        for ends in side_by_side([[[end] for end in ends] for ends in ends_by_host(bench).values()]):
            bench.step(turn_s)
            started_s = bench.elapsed_s
            for end, (from_host, to_host) in bench.probes.time_host_copies(ends).items():
                self._gpus[end] = self._gpus[end].replace(from_host_gbyte_s=from_host, to_host_gbyte_s=to_host)
            turn_s = bench.elapsed_s - started_s

    def _find_uplinks(self, rails: Rails) -> None:
        if not any(timed.purpose == "nics" for timed in self.bench.rounds):
            raise OutOfTimeError  # there is nothing to set a slowed flow against
        network = HostFlows(self.bench, self._t, rails)
        found = _tested_leaves(network, rails.given_leaves)
        if found is None:
            self.bench.notes.append("shared uplinks: flows slowed each other, but no grouping of the hosts explains it")
        else:
            self._leaves = limited_leaves(network, found, load_uplinks(network, found)) if len(found) > 1 else ()
        if len(rails.given_leaves) > 1 and not self._leaves:
            load_uplinks(network, rails.given_leaves)  # for the rates that the given fabric may lack

    def result(self, **about: Any) -> Topology:
        """The document with the readings so far. `about` has the other fields of their `Measurement`."""
        bench = self.bench
        notes = (*about.pop("notes", ()), *bench.notes)
        measurement = Measurement(
            **about,
            backend=bench.probes.backend,
            ends=tuple(bench.ends),
            sweeps=tuple(self._sweeps),
            leaves=self._leaves,
            notes=notes,
        ).replace(rounds=tuple(bench.rounds))
        readings = {}
        for end, found in self._gpus.items():
            readings[bench.ends[end].host, bench.ends[end].gpu or ""] = found.replace(taken=measurement.taken)
        return with_measurement(self._t, measurement, readings)


def _tested_leaves(network: HostFlows, guess: Partition) -> Partition | None:
    """The hosts by leaf, in the order of their names. None if every grouping that was tried failed its test."""
    chance = random.Random(3)
    can_fit = len(network.hosts) <= _MOST_HOSTS_TO_FIT
    if len(network.hosts) <= few_hosts.FEW_HOSTS:
        found = few_hosts.find_leaves(network, guess)
    else:
        found = many_hosts.find_leaves(network, guess)
        if can_fit and len(found) > 1:
            found = few_hosts.refitted(network, found)
    if len(found) == 1:
        return found
    for tests_left in reversed(range(_MOST_TESTS if can_fit else 1)):
        found = sorted((sorted(leaf, key=natural_order) for leaf in found), key=lambda leaf: natural_order(leaf[0]))
        if len(found) > 1 and holds_inside(network, found):
            return found
        if not network.bench.affords(2 * ROUNDS_TO_RATE):
            raise OutOfTimeError  # a longer search might have explained it
        if not tests_left:
            break
        for _ in range(ROUNDS_TO_RATE):
            network.run(far_apart(chance.sample(network.hosts, len(network.hosts))))
        found = few_hosts.refitted(network, found)
    return None
