"""How the GPUs of one host reached each other: through shared memory in place of P2P, or without NVLS."""

from collections.abc import Iterator

from topology.health.logs.network import Cause, remarked, set_by_user
from topology.health.logs.subject import Subject
from topology.model.finding import Finding
from topology.routing.host_routes import Routes
from topology.routing.route_kinds import link_type_of_route
from topology.sources.nccl_log.host_log import HostLog
from topology.sources.nccl_log.tree_facts import linked_pairs
from topology.sources.nccl_log.wording import End
from topology.vendors import vendor_named

_FEWEST_FOR_NVLS = 3  # NCCL does not try it on two GPUs (nvls.cc)
_UNSET_P2P = "unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL"


def no_peer_to_peer(subject: Subject) -> Iterator[Finding]:
    """A channel through shared memory, where a variable forces it or the GPUs have a link of their own.

    Without either it is NCCL's usual way between PCIe GPUs that share no switch.
    """
    log = subject.log
    pairs = [pair for pair in log.shared_memory if not _lack_peer_access(subject, *pair)]
    if not pairs:
        return
    link = _link_between(subject, pairs)
    if setting := log.setting("NCCL_P2P_DISABLE", "1"):
        cause = set_by_user(setting)
    elif setting := log.setting("NCCL_P2P_LEVEL", "LOC", "0"):
        cause = Cause(f"{setting} is set, which is also how NCCL before 2.23 shows NCCL_P2P_DISABLE=1", _UNSET_P2P)
    elif not link:
        return
    elif "no_peer_access" in log.remarks:
        cause = remarked(log, "no_peer_access", "test the driver's peer access, and look at ACS and the IOMMU")
    else:
        cause = Cause(None, f"let every rank see all GPUs of the job on its host, in one container; {_UNSET_P2P}")

    evidence = f"GPUs that {link} joins talk via SHM" if link else "its GPUs talk via SHM"
    effect = f"their data is copied through host memory{subject.rates.without_peer_access()}"
    advice = cause.advice if link else f"{cause.advice}, and time both: on PCIe alone, SHM can be the faster"
    yield Finding("warning", "nccl-no-p2p", None, cause.after(evidence), effect, advice)


def _lack_peer_access(subject: Subject, own: End, peer: End) -> bool:
    """Whether the topology says that two ranks could not have used P2P in any case."""
    a, b = subject.gpu(own), subject.gpu(peer)
    if not subject.host or not a or not b:
        return False
    layout = subject.host.layout
    if a == b:  # slices of one GPU
        return not vendor_named(layout.gpu_by_id[a].vendor).partitions_have_peer_access
    return not {(a, b), (b, a)}.isdisjoint(layout.no_peer_access) and not _link_of(subject, a, b)


def _link_between(subject: Subject, pairs: list[tuple[End, End]]) -> str | None:
    """The name of the link that one of the pairs has, by the topology or by the log's own tree."""
    log = subject.log
    in_trees = linked_pairs(log)
    for own, peer in sorted(pairs):
        a, b = subject.gpu(own), subject.gpu(peer)
        if a and b and (link := _link_of(subject, a, b)):
            return link
        if (log.address(own), log.address(peer)) in in_trees:
            link_type = vendor_named(log.vendor).gpu_link_type
            return link_type.label if link_type else "a link of their own"
    if subject.host and any(not subject.gpu(end) for pair in pairs for end in pair):
        # Whichever GPUs they are, all have such a link.
        first, *others = subject.host.layout.gpu_by_id
        is_switched = len(subject.host.layout.switch_links) == len(others) + 1
        if others and is_switched and not any(gpu.partitions for gpu in subject.host.layout.gpus):
            return _link_of(subject, first, others[0])
    return None


def _link_of(subject: Subject, a: str, b: str) -> str | None:
    link_type = link_type_of_route(subject.host.layout.derive(Routes).between(a, b).kind) if subject.host else None
    return link_type.label if link_type and link_type.joins_gpus else None


def no_nvls(subject: Subject) -> Iterator[Finding]:
    """A job that leaves unused a switch which could add up its data."""
    log = subject.log
    ranks = log.most_local_ranks or len(subject.gpus)
    if ranks < _FEWEST_FOR_NVLS or not switch_could_reduce(subject):
        return
    wide = [each for each in log.communicators if (each.local_ranks or ranks) >= _FEWEST_FOR_NVLS]
    counts = {each.nvls_channels for each in wide}
    if setting := _algorithms_without_nvls(log) or log.setting("NCCL_NVLS_ENABLE", "0"):
        cause = set_by_user(setting)
    elif any(counts):
        return
    elif "no_multicast" in log.remarks:
        advice = subject.dialect.multicast_advice if subject.dialect else None
        cause = remarked(log, "no_multicast", advice or "look at the driver and the switches")
    elif any(each.local_ranks and each.nvls_channels == 0 for each in wide) and not log.shared_memory:
        cause = Cause("it has 0 nvls channels", "unset NCCL_NVLS_ENABLE, and give every host the same number of ranks")
    else:
        return
    evidence = cause.after("it does not use its switches' reductions (NVLS)")
    effect = f"the GPUs add up their data themselves{subject.rates.without_switch_reductions()}"
    yield Finding("warning", "nccl-no-nvls", None, evidence, effect, cause.advice)


def switch_could_reduce(subject: Subject) -> bool:
    """Whether all of the job's GPUs on the host are whole, and behind a switch that can add."""
    if not subject.host or not subject.gpus:
        return False
    layout = subject.host.layout
    gpus = [layout.gpu_by_id[gpu] for gpu in subject.gpus]
    return all(
        gpu.id in layout.switch_links
        and vendor_named(gpu.vendor).switch_reduces(gpu.arch)
        and not (gpu.partitions or gpu.virtual)
        for gpu in gpus
    )


def _algorithms_without_nvls(log: HostLog) -> str | None:
    """NCCL_ALGO, if it is a plain list that leaves out every form of NVLS. One for each operation is not judged."""
    listed = log.settings.get("NCCL_ALGO", "").lower()
    names = set(listed.removeprefix("^").split(","))
    if not listed or ":" in listed or ";" in listed:
        return None
    is_left_out = {"nvls", "nvlstree"} <= names if listed.startswith("^") else not {"nvls", "nvlstree"} & names
    return log.setting("NCCL_ALGO") if is_left_out else None
