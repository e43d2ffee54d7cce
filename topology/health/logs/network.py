"""How a job reached the network: over sockets in place of RDMA, or through host memory in place of GPUDirect."""

from collections.abc import Iterator
from typing import NamedTuple

from topology.health.logs.subject import Subject
from topology.model.finding import Finding
from topology.model.layout import Layout
from topology.model.names import name_some, natural_order
from topology.sources.nccl_log.host_log import HostLog

_PLUGIN_NETWORKS = {"efa": "EFA", "slingshot": "Slingshot"}
_INSTALL_PLUGIN = "install the OFI plugin (aws-ofi-nccl, or aws-ofi-rccl) in the job's image, on its LD_LIBRARY_PATH"
_SHOW_PROVIDERS = "see that `fi_info` lists the provider efa or cxi inside the job"
_SHOW_DEVICES = "see that `ibv_devinfo` lists active ports inside the job; a container needs /dev/infiniband"


class Cause(NamedTuple):
    """Why NCCL chose as it did, where the log says so, and what to do about it."""

    seen: str | None
    advice: str

    def after(self, evidence: str) -> str:
        """A finding's evidence, with the cause."""
        return f"{evidence}, and {self.seen}" if self.seen else evidence


def set_by_user(setting: str) -> Cause:
    """The cause that a variable is, given as "NAME=value"."""
    name = setting.partition("=")[0]
    return Cause(f"{setting} is set", f"unset {name}, in the job's environment, ~/.nccl.conf and /etc/nccl.conf")


def remarked(log: HostLog, remark: str, advice: str) -> Cause:
    """The cause that one of NCCL's own remarks is."""
    return Cause(f'NCCL says "{log.remarks[remark]}"', advice)


def sockets(subject: Subject) -> Iterator[Finding]:
    """A channel over TCP. "Using network Socket" alone is no fault: a job on one host says so too."""
    log = subject.log
    layout = subject.host.layout if subject.host else None
    if not log.socket_network or (layout and _lacks_rdma(layout) and not log.is_only_host):
        return
    evidence = f"its channels run via NET/{log.socket_network}"
    if log.is_only_host:
        cause = _why_inside_a_host(log)
        effect = "GPUs of one host talk over TCP, far more slowly than their links allow"
        yield Finding("warning", "nccl-sockets", None, cause.after(f"{evidence} inside the host"), effect, cause.advice)
        return
    if log.interfaces:
        evidence += f" ({name_some(sorted(log.interfaces, key=natural_order))})"
    cause = _why_sockets(log, layout)
    effect = f"the CPUs copy all traffic between hosts over TCP{subject.rates.over_sockets(log.interfaces)}"
    yield Finding("warning", "nccl-sockets", None, cause.after(evidence), effect, cause.advice)


def _lacks_rdma(layout: Layout) -> bool:
    """Whether a host is known to have nothing better than TCP. NCCL's own view of it would list only what it used."""
    return layout.shows_bus and bool(layout.nics) and all(nic.rdma is False for nic in layout.nics)


def _why_inside_a_host(log: HostLog) -> Cause:
    if setting := log.setting("NCCL_SHM_DISABLE", "1"):
        return set_by_user(setting)
    return Cause(None, "unset NCCL_SHM_DISABLE and NCCL_P2P_DISABLE, and let the ranks of a host share one /dev/shm")


def _why_sockets(log: HostLog, layout: Layout | None) -> Cause:
    networks = {nic.network for nic in layout.nics} if layout else set()
    needs_plugin = next((label for network, label in _PLUGIN_NETWORKS.items() if network in networks), None)
    if not networks and any(name.startswith("hsn") for name in log.interfaces):  # Slingshot's name for them
        needs_plugin = _PLUGIN_NETWORKS["slingshot"]

    if setting := log.setting("NCCL_NET", "Socket"):
        return set_by_user(setting)
    # Many images bring the OFI plugin along, and it fails harmlessly on InfiniBand and RoCE.
    if "plugin_failed" in log.remarks and needs_plugin:
        return remarked(log, "plugin_failed", _SHOW_PROVIDERS)
    if needs_plugin:
        if setting := log.setting("NCCL_NET_PLUGIN", "none"):
            return set_by_user(setting)
        found = "found no network plugin" if "no_plugin" in log.remarks else "uses no network plugin"
        return Cause(f"NCCL {found}, which {needs_plugin} needs", _INSTALL_PLUGIN)
    if setting := log.setting("NCCL_IB_DISABLE", "1"):
        return set_by_user(setting)

    for_plugin = f"whose plugin failed here, {_SHOW_PROVIDERS}" if "plugin_failed" in log.remarks else _INSTALL_PLUGIN
    on_other_networks = "" if networks else f"; on EFA or Slingshot, {for_plugin}"
    if "no_library" in log.remarks:
        advice = "install rdma-core (libibverbs1 and ibverbs-providers) in the job's image"
        return remarked(log, "no_library", advice + on_other_networks)
    if "closed_device" in log.remarks:
        return remarked(log, "closed_device", "let the job open /dev/infiniband/uverbs*; a container needs the devices")
    if "no_device" in log.remarks and (setting := log.setting("NCCL_IB_HCA")):
        return Cause(f"NCCL finds no device with {setting}", f"correct NCCL_IB_HCA or unset it; {_SHOW_DEVICES}")
    if "no_device" in log.remarks:
        return remarked(log, "no_device", _SHOW_DEVICES + on_other_networks)
    return Cause(None, f"unset NCCL_IB_DISABLE and NCCL_NET; {_SHOW_DEVICES}{on_other_networks}")


def no_gpudirect(subject: Subject) -> Iterator[Finding]:
    """No channel with GPUDirect RDMA. Sends prove nothing: before Ampere they go through host memory by design."""
    log = subject.log
    if log.has_gpudirect or not log.receives_through_host:
        return
    cause = _why_no_gpudirect(subject)
    evidence = cause.after(f"none of its channels via NET/{log.rdma_network} has GDRDMA")
    effect = f"all traffic between hosts is copied through host memory{subject.rates.through_host_memory()}"
    yield Finding("warning", "nccl-no-gdr", None, evidence, effect, cause.advice)


def _why_no_gpudirect(subject: Subject) -> Cause:
    log = subject.log
    enable = subject.dialect.gpudirect_advice if subject.dialect else "load the GPU driver's peer-memory module"
    if setting := log.setting("NCCL_NET_GDR_LEVEL", "LOC", "0"):
        return set_by_user(setting)
    if log.provider and log.provider.startswith(("tcp", "sockets")):
        advice = f"unset FI_PROVIDER, and {_SHOW_PROVIDERS}"
        return Cause(f"the OFI plugin took the provider {log.provider}, which is plain TCP", advice)
    if "nic_without_gpudirect" in log.remarks:
        if setting := log.setting("NCCL_DMABUF_ENABLE", "0"):
            return set_by_user(setting)
        return remarked(log, "nic_without_gpudirect", enable)
    if log.provider == "cxi" and not log.setting("NCCL_NET_GDR_LEVEL"):
        return Cause("NCCL_NET_GDR_LEVEL is not set", "set NCCL_NET_GDR_LEVEL=PHB, as is usual on Slingshot")
    if "nic_too_far" in log.remarks:
        advice = (
            "use NICs on the GPUs' own PCIe switches; where there are none, time NCCL_NET_GDR_LEVEL=PHB or SYS, "
            "which is not always faster; in a virtual machine, give NCCL_TOPO_FILE the real tree"
        )
        return Cause("NCCL finds the NIC too far from the GPU for it", advice)
    return Cause(None, f"{enable}; NCCL_DEBUG_SUBSYS=INIT,NET,GRAPH shows whether the NIC is merely too far")
