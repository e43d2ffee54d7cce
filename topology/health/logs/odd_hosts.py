"""Hosts of one job that NCCL sets up differently. A collective runs at the pace of the slowest, if it runs at all."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from topology.health.logs.subject import Subject
from topology.model.disjoint_sets import DisjointSets
from topology.model.finding import Finding
from topology.model.hostlists import compress
from topology.sources.nccl_log.host_log import HostLog

_RULE = "nccl-odd-host"
_AS_THE_SLOWEST = "the whole job runs at the pace of its slowest host"
_MAY_HANG = "ranks that disagree on this can hang, or fail to connect"
# Not those that name a host's own devices or files, such as NCCL_IB_HCA.
_JOB_WIDE_SETTINGS = "ALGO PROTO BUFFSIZE MIN_NCHANNELS MAX_NCHANNELS CROSS_NIC NVLS_ENABLE NET_GDR_LEVEL IB_TC IB_SL"


class _Trait(NamedTuple):
    """Something that all hosts of a job should share. `of` words it, or gives None where the log does not show it."""

    of: Callable[[HostLog], str | None]
    effect: str
    advice: str
    needs_a_majority: bool = False
    depends_on_ranks: bool = False


def _only(values: Iterable[object], words: str) -> str | None:
    distinct = set(values)
    return words.format(*distinct) if len(distinct) == 1 else None


def _version(log: HostLog) -> str | None:
    return _only(log.versions, "NCCL {}")


def _network(log: HostLog) -> str | None:
    if log.is_only_host and not log.socket_network and not log.rdma_network:
        return None
    return _only(log.networks, "the network {}")


def _nic_count(log: HostLog) -> str | None:
    """Where each rank has a list of its own, the count would depend on whose lines are there."""
    if len(log.rdma_lists) != 1 or log.is_only_host:
        return None
    (names,) = log.rdma_lists
    return "1 RDMA NIC" if len(names) == 1 else f"{len(names)} RDMA NICs"


def _gpudirect(log: HostLog) -> str | None:
    if log.has_gpudirect:
        return "GPUDirect RDMA"
    return "no GPUDirect RDMA" if log.receives_through_host else None


def _multicast(log: HostLog) -> str | None:
    words = {"multicast": "NVLS available", "no_multicast": "NVLS not available"}
    return _only((said for remark, said in words.items() if remark in log.remarks), "{}")


def _setting(name: str, log: HostLog) -> str | None:
    setting = log.setting(name)
    return setting and setting.upper()


_TRAITS = (
    _Trait(_version, _MAY_HANG, "run the same image or the same libnccl on every host"),
    _Trait(_network, _MAY_HANG, "give every host the same plugin, variables and RDMA devices"),
    _Trait(_nic_count, _AS_THE_SLOWEST, "compare `ibv_devinfo` and NCCL_IB_HCA with another host's", True, True),
    _Trait(_gpudirect, _AS_THE_SLOWEST, "compare its driver's modules and its variables with another host's", True),
    _Trait(_multicast, _MAY_HANG, "compare its driver and the state of its switches with another host's", True, True),
    *(
        _Trait(partial(_setting, f"NCCL_{name}"), _MAY_HANG, "give every rank the same value")
        for name in _JOB_WIDE_SETTINGS.split()
    ),
)


def odd_hosts(subjects: Sequence[Subject]) -> Iterator[Finding]:
    """Each host that is unlike most of its job. Where no value has a majority, one finding names all sides."""
    for job in _jobs(subjects):
        by_ranks: dict[int | None, list[Subject]] = defaultdict(list)
        for subject in job:
            by_ranks[subject.log.most_local_ranks].append(subject)
        for trait in _TRAITS:
            for peers in by_ranks.values() if trait.depends_on_ranks else [job]:
                yield from _differences(trait, peers)


def _jobs(subjects: Sequence[Subject]) -> list[list[Subject]]:
    """The hosts that communicators join. Those whose lines name none are taken for one job."""
    joined: DisjointSets[str] = DisjointSets()
    for subject in subjects:
        for job in subject.log.jobs or {""}:
            joined.join(f"host {subject.name}", job)
    jobs = defaultdict(list)
    for subject in subjects:
        jobs[joined.find(f"host {subject.name}")].append(subject)
    return list(jobs.values())


def _differences(trait: _Trait, peers: Sequence[Subject]) -> Iterator[Finding]:
    hosts_by_value: dict[str, list[str]] = defaultdict(list)
    for subject in peers:
        if value := trait.of(subject.log):
            hosts_by_value[value].append(subject.name)
    if len(hosts_by_value) < 2:
        return
    usual = max(hosts_by_value, key=lambda value: len(hosts_by_value[value]))
    most = len(hosts_by_value[usual])
    if 2 * most > sum(map(len, hosts_by_value.values())):
        for value, hosts in hosts_by_value.items():
            if value != usual:
                evidence = f"it has {value} where {most} other hosts have {usual}"
                yield from (
                    Finding("warning", _RULE, None, evidence, trait.effect, trait.advice, host) for host in hosts
                )
    elif not trait.needs_a_majority:
        sides = ", ".join(f"{value} on {compress(hosts)}" for value, hosts in hosts_by_value.items())
        yield Finding("warning", _RULE, None, f"the job has {sides}", trait.effect, trait.advice)
