"""A host of a log, joined with the same host of the topology."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from topology.evidence.job_logs import log_dialects
from topology.health.fault_rates import FaultRates
from topology.model.document import Topology
from topology.model.host import UNNAMED, Host
from topology.model.names import natural_order, short_name
from topology.routing.nics import NicAssignment, assigned_nics
from topology.sources.dialects import LogDialect
from topology.sources.nccl_log.host_log import HostLog
from topology.sources.nccl_log.wording import End


@dataclass(eq=False)
class Subject:
    """What a rule judges: a host's log and, where the topology has that host, its hardware.

    Attributes:
        name: The host's name in findings.
        log: What the log says of it.
        t: The topology, if one was given.
        host: The host in it, if it is there and has the log's GPUs.
        has_other_gpus: Whether the topology has a host of this name that lacks those GPUs.
    """

    name: str
    log: HostLog
    t: Topology | None = None
    host: Host | None = None
    has_other_gpus: bool = False

    def gpu(self, end: End) -> str | None:
        """The id of a channel's GPU. Its index counts only where the topology has no addresses to go by."""
        if self.host is None:
            return None
        if self._gpu_at:
            return self._gpu_at.get(self.log.address(end) or "")
        by_index = f"gpu{end.label}"
        return by_index if by_index in self.host.layout.gpu_by_id and not self.log.repeats_indices else None

    @cached_property
    def _gpu_at(self) -> dict[str, str]:
        return _gpus_by_address(self.host) if self.host else {}

    @cached_property
    def gpus(self) -> tuple[str, ...]:
        """The ids of the job's GPUs on this host, as far as the log shows them."""
        if self.host is None:
            return ()
        layout = self.host.layout
        if max(self.log.most_local_ranks or 0, len(self.log.gpus)) >= len(layout.gpus):
            return tuple(layout.gpu_by_id)
        ends = [*self.log.ranks, *(use.gpu for use in self.log.nic_uses)]
        ends += [end for pair in self.log.shared_memory for end in pair]
        found = {self.gpu(end) for end in ends} | {self._gpu_at.get(pci) for pci in self.log.gpus}
        return tuple(sorted((gpu for gpu in found if gpu), key=natural_order))

    @property
    def rates(self) -> FaultRates:
        """What each fault would cost the job."""
        return FaultRates(self.host.layout if self.host else None, self.gpus)

    @cached_property
    def nics(self) -> NicAssignment | None:
        """The NICs that a job should use on this host, and whose they are."""
        return assigned_nics(self.t, self.host) if self.t and self.host else None

    @cached_property
    def dialect(self) -> LogDialect | None:
        """The words of its GPUs' maker, where the log or the topology shows who that is."""
        gpus = self.host.layout.gpus if self.host else ()
        return log_dialects().get(self.log.vendor or (gpus[0].vendor if gpus else None) or "")


def subjects_of(logs: Sequence[HostLog], t: Topology | None) -> list[Subject]:
    """Each host of the log. NCCL cuts a name at its first dot, so names match short or in full."""
    if t is None:
        return [Subject(log.name, log) for log in logs]
    by_name = {host.name: host for host in t.hosts}
    by_short_name: dict[str, list[Host]] = defaultdict(list)
    for host in t.hosts:
        for name in {short_name(name) for name in (host.name, host.reported_name) if name}:
            by_short_name[name].append(host)

    subjects = []
    for log in logs:
        namesakes = [by_name[log.name]] if log.name in by_name else by_short_name[short_name(log.name)]
        if len(namesakes) == 1:
            subjects.append(_joined(namesakes[0].name, log, t, namesakes[0]))
        elif len(t.hosts) == 1 and UNNAMED in (t.hosts[0].name, log.name):
            subjects.append(_joined(log.name, log, t, t.hosts[0]))
        else:
            subjects.append(Subject(log.name, log, t))
    return subjects


def _joined(name: str, log: HostLog, t: Topology, host: Host) -> Subject:
    addresses = _gpus_by_address(host)
    # A partition's bus id is its GPU's, but for the function.
    slots = {address[:-1] for address in addresses}
    are_elsewhere = bool(slots) and any(address[:-1] not in slots for address in log.gpus)
    if are_elsewhere or len({address[:-1] for address in log.gpus}) > len(host.layout.gpus) or not host.layout.gpus:
        return Subject(name, log, t, has_other_gpus=True)
    return Subject(name, log, t, host)


def _gpus_by_address(host: Host) -> dict[str, str]:
    return {gpu.pci: gpu.id for gpu in host.layout.gpus if gpu.pci}
