"""The parts of a host's set-up that could matter there, and that its evidence does not show."""

from collections.abc import Iterator

from topology.health.setup.allowances import names_own_plugin
from topology.health.setup.case import PLUGIN_NETWORKS, VERBS_NETWORKS, Case, Reach
from topology.health.setup.pairs import gpu_direct_of, gpus_beside_nics, needs_isolation, pairs_on_pcie
from topology.model.finding import Gap
from topology.model.host import Host
from topology.model.layout import Layout
from topology.model.names import name_some
from topology.model.setup import ProcessSetup, Setup
from topology.system.nccl_settings import integer

_ANY_JOB = Reach(is_job=False, has_other_hosts=False, may_use_network=True, may_use_domain=True)
_NOTHING_KNOWN = Setup()


class _Concerns:
    """What could matter on the hosts of one layout."""

    def __init__(self, layout: Layout) -> None:
        gpus = tuple(gpu.id for gpu in layout.gpus if not gpu.hidden)
        case = Case(layout, _NOTHING_KNOWN, gpus, frozenset(), _ANY_JOB)
        nics = case.rdma_nics if gpus else []
        beside_nics = gpus_beside_nics(case, [nic for nic in nics if nic.network in (*VERBS_NETWORKS, None)])
        self.has_collectives = "synthetic" not in layout.assumptions and (len(gpus) > 1 or bool(nics))
        self.has_peers_on_pcie = not needs_isolation(layout) and bool(pairs_on_pcie(case))
        self.needs_gpu_direct = any(map(gpu_direct_of, beside_nics))
        self.needs_verbs = any(nic.network in VERBS_NETWORKS for nic in nics)
        self.needs_plugin = any(nic.network in PLUGIN_NETWORKS for nic in nics)
        self.roce_nics = [nic.id for nic in nics if nic.network == "roce"]


def setup_gaps(host: Host) -> Iterator[Gap]:
    """At most three gaps, one for each way of supplying evidence."""
    concerns = host.layout.derive(_Concerns)
    if not concerns.has_collectives:
        return
    setup = host.setup or _NOTHING_KNOWN
    if concerns.has_peers_on_pcie and not setup.acs:
        yield Gap("ACS on PCIe bridges", "run this as root, or add the output of `sudo lspci -vvv`")
    elif not needs_isolation(host.layout) and (unplaced := _unplaced_bridges(host.layout, setup)):
        yield Gap(f"what lies below {name_some(unplaced, most=3)}, where ACS is on", "add all of `sudo lspci -vvv`")

    of_kernel = []
    if concerns.has_peers_on_pcie and setup.iommu_translates is None:
        of_kernel.append("the IOMMU")
    if concerns.needs_gpu_direct and setup.gpu_direct is None:
        of_kernel.append("GPUDirect RDMA")
    if not all(nic in host.nic_states and host.nic_states[nic].rdma_mtu_bytes for nic in concerns.roce_nics):
        of_kernel.append("RoCE MTUs")

    if not setup.processes:
        unknown = [*of_kernel, "a job's limits, libraries and NCCL settings"]
        yield Gap(", ".join(unknown), "run `gputopo check` on the host, as the job would run")
        return
    if all(process.collector for process in setup.processes):
        yield Gap("a job's own limits, libraries and NCCL settings", "run `gputopo check` as the job would run")
    of_processes = (what for process in setup.processes for what in _unknown_of(process, concerns))
    if unknown := [*of_kernel, *dict.fromkeys(of_processes)]:
        yield Gap(", ".join(unknown), "the host did not show that; give a job's log to `gputopo check --log`")


def _unplaced_bridges(layout: Layout, setup: Setup) -> list[str]:
    """The bridges that redirect, and of which it is unknown whether a GPU's traffic crosses them."""
    has_addresses = all(gpu.pci for gpu in layout.gpus)
    redirecting = [bridge for bridge, redirects in setup.acs.items() if redirects]
    return [bridge for bridge in redirecting if bridge not in setup.below_acs or not has_addresses]


def _unknown_of(process: ProcessSetup, concerns: _Concerns) -> Iterator[str]:
    if concerns.needs_verbs and process.has_verbs is None:
        yield "libibverbs"
    is_plugin_known = process.has_net_plugin or (process.has_net_plugin is False and not names_own_plugin(process))
    if concerns.needs_plugin and not is_plugin_known:
        yield "the network plugin"
    index = integer(process.settings.get("NCCL_IB_GID_INDEX"))
    if index is not None and index >= 0 and not process.gid_kinds.keys() >= set(concerns.roce_nics):
        yield "NCCL_IB_GID_INDEX"
