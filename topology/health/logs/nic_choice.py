"""Which NICs a job took, against those that the topology gives its GPUs."""

from collections import defaultdict
from collections.abc import Iterator

from topology.health.fault_rates import SMALLEST_LOSS
from topology.health.logs.network import Cause, remarked
from topology.health.logs.subject import Subject
from topology.model.finding import Finding
from topology.model.layout import Layout
from topology.model.names import name_some, natural_order
from topology.routing.host_routes import Routes
from topology.routing.nics import NicChoice, is_named_hca
from topology.sources.nccl_log.host_log import HostLog

_NEAR, _SAME_CPU, _OTHER_CPU = range(3)


def offered_nics(subject: Subject) -> set[str]:
    """The RDMA devices that NCCL listed, in any of the host's processes."""
    return {name for names in subject.log.rdma_lists for name in names}


def knows_nics_by_name(subject: Subject) -> bool:
    """Whether the topology has all the NICs that the log names. A pod's virtual functions may have other names."""
    offered = offered_nics(subject)
    return bool(subject.host and offered and offered <= subject.host.layout.nic_by_id.keys())


def can_count_nics(subject: Subject) -> bool:
    """Whether the topology's NICs have only stand-in names, as a synthetic host's do, and so can only be counted."""
    if not subject.host or not subject.nics or not offered_nics(subject):
        return False
    nics = [subject.host.layout.nic_by_id[nic] for nic in subject.nics.nics]
    return bool(nics) and all(nic.rdma and not is_named_hca(nic) for nic in nics)


def unused_nics(subject: Subject) -> Iterator[Finding]:
    """Fewer NICs in use than the job's GPUs have. Other GPUs' NICs, and those for storage, are not missed."""
    log = subject.log
    if not log.rdma_network or not subject.nics or not (knows_nics_by_name(subject) or can_count_nics(subject)):
        return
    own = {nic for gpu in subject.gpus for nic in subject.nics.by_gpu[gpu]}
    in_channels = _nics_of_all_channels(log)
    offered = offered_nics(subject)
    used = offered if in_channels is None else in_channels
    if knows_nics_by_name(subject):
        used = used & set(subject.nics.nics) or used
    if len(used) >= len(own) or _are_enough(subject, len(used) / len(own)):
        return

    evidence = f"it uses {len(used)} of its GPUs' {len(own)} compute NICs"
    if knows_nics_by_name(subject):
        evidence += f", without {name_some(sorted(own - used, key=natural_order), 8)}"
    were_all_offered = own <= offered if knows_nics_by_name(subject) else len(offered) >= len(own)
    cause = _why_not_chosen(log) if were_all_offered else _why_not_offered(log)
    as_many = used if knows_nics_by_name(subject) else sorted(own, key=natural_order)[: len(used)]
    effect = f"its network bandwidth is {1 - len(used) / len(own):.0%} lower{subject.rates.with_only(as_many)}"
    yield Finding("warning", "nccl-nics-unused", None, cause.after(evidence), effect, cause.advice)


def _are_enough(subject: Subject, share: float) -> bool:
    """Whether this share of its NICs carries all that the PCIe links of the job's GPUs can, as one port of two may."""
    if not subject.host or not subject.nics:
        return False
    layout = subject.host.layout
    slots = [layout.slot(gpu) for gpu in subject.gpus]
    gpus_gbyte_s = [slot.bandwidth_gbyte_s if slot else None for slot in slots]
    nics_gbit_s = [layout.nic_by_id[nic].rate_gbit_s for nic in subject.nics.feeders(subject.gpus)]
    if not all(gpus_gbyte_s) or not all(nics_gbit_s):
        return False
    return share * sum(filter(None, nics_gbit_s)) / 8 >= (1 - SMALLEST_LOSS) * sum(filter(None, gpus_gbyte_s))


def _nics_of_all_channels(log: HostLog) -> set[str] | None:
    """The NICs that channels use, or None unless the log has every channel of the widest job across hosts.

    People cut logs, and Ray folds alike lines into one. Each channel of a ring comes into a host once.
    """
    across = [each for each in log.communicators if (each.hosts or 0) > 1 and each.channels]
    if not across or len(log.rdma_lists) != 1 or not all(use.nics for use in log.nic_uses):
        return None
    has_all_ranks = len(log.gpus) >= (log.most_local_ranks or 0)
    is_widest = max(each.local_ranks or 0 for each in across) == log.most_local_ranks
    channels = max(each.channels or 0 for each in across)
    if not has_all_ranks or not is_widest or not log.incoming_channels.issuperset(range(channels)):
        return None
    return {nic for use in log.nic_uses for nic in use.nics}


def _why_not_offered(log: HostLog) -> Cause:
    if setting := log.setting("NCCL_IB_HCA"):
        advice = "unset NCCL_IB_HCA, or give every rank all the compute NICs, as `gputopo bind` does"
        return Cause(f"{setting} is set", advice)
    if "closed_device" in log.remarks:
        return remarked(log, "closed_device", "let the job open all of /dev/infiniband/uverbs*")
    return Cause(None, "see that `ibv_devinfo` lists all of them as active inside the job, and unset NCCL_IB_HCA")


def _why_not_chosen(log: HostLog) -> Cause:
    for name in ("NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS", "NCCL_GRAPH_FILE", "NCCL_TOPO_FILE"):
        if setting := log.setting(name):
            return Cause(f"{setting} is set", f"run once without {name}")
    advice = (
        "compare the tree that NCCL_DEBUG_SUBSYS=GRAPH prints with `gputopo show`; a wrong one needs NCCL_TOPO_FILE"
    )
    return Cause("NCCL lists the others but gives them no channel", advice)


def far_nics(subject: Subject) -> Iterator[Finding]:
    """GPUs that receive only by NICs which are farther than their own.

    A send may take a far NIC to stay on its rail, and so may some channels of a GPU whose others take the near one.
    """
    if not subject.host or not subject.nics or not knows_nics_by_name(subject):
        return
    layout = subject.host.layout
    taken: dict[str, set[str]] = defaultdict(set)
    in_doubt = set()
    for use in subject.log.nic_uses:
        if use.receives and (gpu := subject.gpu(use.gpu)):
            taken[gpu].update(use.nics)
            if not use.nics or not layout.nic_by_id.keys() >= set(use.nics):
                in_doubt.add(gpu)

    far = {}
    for gpu in sorted(taken.keys() - in_doubt, key=natural_order):
        nic = min(sorted(taken[gpu]), key=lambda nic: _reach(layout, gpu, nic))
        own = subject.nics.by_gpu[gpu]
        if own and _reach(layout, gpu, nic) > _reach(layout, gpu, own[0]):
            kind = layout.derive(Routes).between(gpu, nic).kind
            far[gpu] = f"{gpu} receives by {nic} ({kind}) and not by {own[0]}"
    if not far:
        return
    log = subject.log
    cause = _why_not_offered(log) if log.setting("NCCL_IB_HCA") or _lacks_some(subject) else _why_far(log)
    figure = subject.rates.through_host_memory() if len(far) == len(subject.gpus) else ""
    effect = f"that traffic crosses a CPU, which is slower than a PCIe switch{figure}"
    device = next(iter(far)) if len(far) == 1 else None
    yield Finding(
        "warning", "nccl-far-nic", device, cause.after(name_some(list(far.values()), 2)), effect, cause.advice
    )


def _lacks_some(subject: Subject) -> bool:
    return subject.nics is not None and not offered_nics(subject) >= set(subject.nics.nics)


def _why_far(log: HostLog) -> Cause:
    return _why_not_chosen(log) if log.setting("NCCL_TOPO_FILE") else _why_not_chosen(log)._replace(seen=None)


def _reach(layout: Layout, gpu: str, nic: str) -> int:
    """How far a NIC is from a GPU, in the steps that matter. One whose place is unknown passes for near."""
    route = layout.derive(Routes).between(gpu, nic)
    if route.kind == "SYS":
        return _OTHER_CPU
    is_unknown = route.kind is None or any(layout.kinds[node] == "pcie_unknown" for node in route.nodes)
    return _NEAR if is_unknown or layout.derive(NicChoice).is_near(gpu, nic) else _SAME_CPU
