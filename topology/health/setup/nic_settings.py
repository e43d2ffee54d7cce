"""NCCL's settings that name NICs, interfaces or addresses which are not there."""

from collections.abc import Iterator

from topology.health.setup.case import Case, is_selected, quoted, turns_rdma_off
from topology.model.devices import Nic
from topology.model.finding import Finding
from topology.model.names import name_some
from topology.model.setup import ProcessSetup
from topology.routing.nics import HCA_VARIABLE, NicChoice, is_named_hca
from topology.system.nccl_settings import NameList

_SOCKET_VARIABLE = "NCCL_SOCKET_IFNAME"


def nics_left_out(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Warn of an NCCL_IB_HCA that selects no NIC, or too few of those beside the GPUs."""
    compute = list(filter(is_named_hca, case.rdma_nics))
    if HCA_VARIABLE not in process.settings or not compute or turns_rdma_off(process, compute):
        return
    usable = [nic for nic in case.layout.nics if is_named_hca(nic) and nic.active and nic.id not in case.closed]
    if not any(is_selected(process, nic) for nic in (*usable, *compute)):
        found = "selects no RDMA NIC that is up"
        effect = f"NCCL falls back to sockets{case.rates.over_sockets()}"
    else:
        # Each rank may have been given its own NIC.
        selected = [nic for nic in usable if any(is_selected(other, nic) for other in case.setup.processes)]
        if not _are_too_few(case, selected, compute):
            return
        found = f"leaves out {name_some([nic.id for nic in compute if nic not in selected])}"
        effect = f"the GPUs share fewer or farther NICs{case.rates.with_only([nic.id for nic in selected])}"
    evidence = f"{quoted(process, HCA_VARIABLE)} {found}{_absent_names(case, process)}"
    advice = f"unset it, or set it to ={','.join(nic.id for nic in compute)}"
    yield Finding("warning", "nccl-setting", None, evidence, effect, advice)


def _are_too_few(case: Case, selected: list[Nic], compute: list[Nic]) -> bool:
    """Whether a GPU has lost all NICs beside it, or the host half of them.

    A smaller loss may be that of a storage NIC which looks like the others.
    """
    choice = case.layout.derive(NicChoice)
    beside_gpus = set()
    for gpu in case.gpus:
        near = [nic.id for nic in compute if choice.is_near(gpu, nic.id)]
        if near and not any(choice.is_near(gpu, nic.id) for nic in selected):
            return True
        beside_gpus.update(near)
    return len(selected) <= min(len(beside_gpus), len(case.gpus)) / 2


def _absent_names(case: Case, process: ProcessSetup) -> str:
    listed = NameList.parse(process.settings[HCA_VARIABLE])
    absent = [entry for entry in listed.entries if not any(listed.names(entry, nic) for nic in case.layout.nic_by_id)]
    return f"; the host has no {name_some(absent)}" if absent and not listed.excludes else ""


def no_socket_interface(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Report an NCCL_SOCKET_IFNAME that selects nothing, or the loopback interface in a job that leaves the host."""
    if _SOCKET_VARIABLE not in process.settings:
        return
    setting = quoted(process, _SOCKET_VARIABLE)
    is_by_oversight = NameList.parse(process.settings[_SOCKET_VARIABLE]).excludes
    may_leave_host = case.reach.has_other_hosts or (is_by_oversight and case.reach.may_use_network)
    if process.socket_match == "nothing":
        effect = "NCCL fails to start, since its ranks have no way to meet"
        advice = "unset it, or name an interface that `ip address` shows"
        yield Finding(case.severity_of_failure, "nccl-setting", None, f"{setting} selects no interface", effect, advice)
    elif process.socket_match == "loopback" and may_leave_host:
        effect = "ranks may offer 127.0.0.1 to other hosts, and then never meet"
        advice = "exclude lo too, as in ^lo,docker, or name the interface that reaches the other hosts"
        yield Finding("warning", "nccl-setting", None, f"{setting} admits the loopback interface", effect, advice)


def empty_gid(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Report an NCCL_IB_GID_INDEX at which a RoCE NIC in use has no address."""
    empty = [nic.id for nic in case.nics_in_use(process) if process.gid_kinds.get(nic.id) == "empty"]
    if empty and "NCCL_IB_GID_INDEX" in process.settings:
        yield Finding(
            severity=case.severity_of_failure,
            rule="roce-gid",
            device=None,
            evidence=f"{quoted(process, 'NCCL_IB_GID_INDEX')} is an empty entry of {name_some(empty)}",
            effect="connections through them fail",
            advice="unset it, since NCCL 2.21 and later choose by themselves; or take RoCE v2's index from `show_gids`",
        )
