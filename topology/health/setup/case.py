"""All that the rules need to know of a host, so that the hosts which agree in it are judged once."""

from collections import Counter
from typing import NamedTuple

from topology.health.fault_rates import FaultRates
from topology.model.devices import Nic
from topology.model.document import Topology
from topology.model.finding import Severity
from topology.model.host import Host
from topology.model.layout import Layout
from topology.model.setup import ProcessSetup, Setup
from topology.routing.nics import NicChoice, is_named_hca
from topology.system.nccl_settings import NameList, integer

VERBS_NETWORKS = ("infiniband", "roce")
PLUGIN_NETWORKS = ("efa", "slingshot")


class Reach(NamedTuple):
    """What is known of the job that a host is for.

    Attributes:
        is_job: Whether the ranks of a job described the host, so that their set-up is the job's.
        has_other_hosts: Whether the document shows that there are other hosts.
        may_use_network: False for a whole job within one host or one NVLink domain.
        may_use_domain: Whether the host's NVLink domain may hold another host of the job.
    """

    is_job: bool
    has_other_hosts: bool
    may_use_network: bool
    may_use_domain: bool


class Case(NamedTuple):
    """A host as the rules see it. `gpus` are the ids of those in use, and `closed` of the NICs that none can open."""

    layout: Layout
    setup: Setup
    gpus: tuple[str, ...]
    closed: frozenset[str]
    reach: Reach

    @property
    def rdma_nics(self) -> list[Nic]:
        """The RDMA NICs that a job would use, if no setting said otherwise."""
        if not self.reach.may_use_network:
            return []
        nics = [self.layout.nic_by_id[nic] for nic in self.layout.derive(NicChoice).working]
        return [nic for nic in nics if nic.rdma and nic.id not in self.closed]

    @property
    def rates(self) -> FaultRates:
        """What each fault would cost a job on the GPUs in use."""
        return FaultRates(self.layout, self.gpus)

    @property
    def severity_of_failure(self) -> Severity:
        """That of a fault which stops any job between hosts. It is an error only where there is such a job."""
        return "error" if self.reach.is_job and self.reach.has_other_hosts else "warning"

    def nics_in_use(self, process: ProcessSetup) -> list[Nic]:
        """The RDMA NICs that a process's settings leave it."""
        if turns_rdma_off(process, self.rdma_nics):
            return []
        return [nic for nic in self.rdma_nics if is_selected(process, nic)]


def is_selected(process: ProcessSetup, nic: Nic) -> bool:
    """Whether NCCL_IB_HCA lets a process use a NIC. It has no say over other networks than InfiniBand and RoCE."""
    return not is_named_hca(nic) or NameList.parse(process.settings.get("NCCL_IB_HCA", "")).selects(nic.id)


def turns_rdma_off(process: ProcessSetup, nics: list[Nic]) -> str | None:
    """The name of the setting, if any, that makes NCCL take sockets in place of these NICs."""
    network = process.settings.get("NCCL_NET", "").lower()
    if network == "socket":
        return "NCCL_NET"
    if any(nic.network in PLUGIN_NETWORKS for nic in nics):
        return "NCCL_NET_PLUGIN" if process.settings.get("NCCL_NET_PLUGIN", "").lower() == "none" else None
    has_other_network = network not in ("", "ib") or process.has_net_plugin  # a plugin need not heed the setting
    return "NCCL_IB_DISABLE" if integer(process.settings.get("NCCL_IB_DISABLE")) and not has_other_network else None


def quoted(process: ProcessSetup, name: str) -> str:
    """A setting and its origin, for a finding's evidence: "NCCL_NET=Socket in /etc/nccl.conf"."""
    return f"{name}={process.settings[name]} in {process.set_in.get(name, 'the environment')}"


def reaches_of(t: Topology) -> dict[str, Reach]:
    """Each host's reach, by its name. A lone host outside a job may be any host of a cluster."""
    ranks = sum(process.rank is not None for host in t.hosts for process in host.processes)
    is_whole_job = ranks == t.world_size
    hosts_in_domain = Counter(host.nvlink_domain for host in t.hosts)
    is_one_island = len(t.hosts) == 1 or (None not in hosts_in_domain and len(hosts_in_domain) == 1)
    reaches = {}
    for host in t.hosts:
        may_have_unseen_hosts = not is_whole_job if t.world_size else len(t.hosts) == 1
        reaches[host.name] = Reach(
            is_job=any(process.rank is not None for process in host.processes),
            has_other_hosts=len(t.hosts) > 1,
            may_use_network=not (is_whole_job and is_one_island),
            may_use_domain=bool(host.nvlink_domain)
            and (hosts_in_domain[host.nvlink_domain] > 1 or may_have_unseen_hosts),
        )
    return reaches


def gpus_in_use(host: Host) -> tuple[str, ...]:
    """The GPUs that a host's processes own, whole or in part, in the layout's order."""
    owned = {device.partition("/")[0] for process in host.processes for device in process.devices}
    return tuple(gpu.id for gpu in host.layout.gpus if gpu.id in owned)


def cases_of(t: Topology) -> list[tuple[Case, list[Host]]]:
    """Each case, with its hosts. Those whose set-up is unknown have none."""
    found: dict[object, tuple[Case, list[Host]]] = {}
    for host in t.hosts:
        if host.setup:
            closed = frozenset(nic for nic, state in host.nic_states.items() if state.lacks)
            case = Case(host.layout, host.setup, gpus_in_use(host), closed, t.derive(reaches_of)[host.name])
            key = (host.layout.id, host.setup.model_dump_json(), case.gpus, closed, case.reach)
            found.setdefault(key, (case, []))[1].append(host)
    return list(found.values())
