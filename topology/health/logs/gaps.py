"""What a log could not show, so that "no findings" does not pass for more than it is."""

from collections.abc import Iterator, Sequence

from topology.health.logs import nic_choice
from topology.health.logs.subject import Subject
from topology.model.finding import Gap
from topology.model.names import name_some

_CHANNELS = "sockets, GPUDirect and P2P"
_AGAINST_HARDWARE = "the choice of NICs and the use of NVLS"
_UP_TO_A_COLLECTIVE = (
    "the log has no channel line; give it up to the job's first collective, with NCCL_DEBUG=INFO and with INIT "
    "among any NCCL_DEBUG_SUBSYS"
)


def doubt(subjects: Sequence[Subject]) -> str | None:
    """A warning for those who see only the findings, where whole rules could not be applied."""
    if not any(subject.log.has_channels for subject in subjects):
        return f"{_CHANNELS} were not checked: {_UP_TO_A_COLLECTIVE}"
    if absent := [subject.name for subject in subjects if subject.t and not subject.host]:
        return f"{_AGAINST_HARDWARE} were not checked on {name_some(absent)}: not in the topology, or with other GPUs"
    return None


def of_job(subjects: Sequence[Subject]) -> Iterator[Gap]:
    """What the log as a whole lacks."""
    if not subjects:
        yield Gap(_CHANNELS, _UP_TO_A_COLLECTIVE)
    hosts = max((each.hosts or 0 for subject in subjects for each in subject.log.communicators), default=0)
    if hosts > len(subjects):
        yield Gap(f"{hosts - len(subjects):,} of the job's {hosts:,} hosts", "give their logs too, each with --log")
    failed = [subject for subject in subjects if subject.log.failed_with]
    if failed and not any(subject.log.failures for subject in subjects):
        what = f'why NCCL failed on {failed[0].name} with "{failed[0].log.failed_with}"'
        yield Gap(what, "no rule knows that warning; read the log from its first NCCL WARN")


def of_host(subject: Subject) -> Iterator[Gap]:
    """What could not be judged of one host."""
    log = subject.log
    spans_hosts = any((each.hosts or 0) > 1 for each in log.communicators)
    if not log.has_channels:
        yield Gap(_CHANNELS, _UP_TO_A_COLLECTIVE)
    elif log.rdma_network and not log.has_gpudirect and not log.receives_through_host:
        yield Gap("GPUDirect", "the log has no whole line of an incoming channel; give the lines of all ranks")
    elif spans_hosts and not log.rdma_network and not log.socket_network:
        yield Gap("sockets and GPUDirect", "the log has no channel to another host; give the lines of all ranks")

    if subject.t is None:
        what = "the choice of NICs, the use of NVLS, and the need for SHM" if log.shared_memory else _AGAINST_HARDWARE
        yield Gap(what, "give the hosts' topology as FILE")
    elif subject.has_other_gpus:
        yield Gap(_AGAINST_HARDWARE, "the topology's host lacks GPUs that the log names; detect it where the job runs")
    elif subject.host is None:
        yield Gap(_AGAINST_HARDWARE, "the topology has no host of that name; detect it where the job runs")
    elif log.rdma_network and not nic_choice.knows_nics_by_name(subject):
        yield _unmatched_nics(subject)


def _unmatched_nics(subject: Subject) -> Gap:
    if nic_choice.can_count_nics(subject):
        return Gap("the distance to NICs", "the topology does not name its NICs; give one that was detected")
    if nic_choice.offered_nics(subject):
        return Gap("the choice of NICs", "the topology lacks NICs that the log names; detect it inside the job")
    return Gap(
        "the choice of NICs", 'the log has no list of them ("NET/IB : Using"), which the OFI plugin never prints'
    )
