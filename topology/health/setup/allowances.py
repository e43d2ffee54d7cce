"""What a process lacks: libraries, a device node, or room to lock and to share memory."""

from collections.abc import Iterator

from topology.health.setup.case import PLUGIN_NETWORKS, VERBS_NETWORKS, Case
from topology.model.finding import Finding
from topology.model.setup import ProcessSetup
from topology.system.nccl_settings import integer

# Jobs have failed with limits of 8 and 64 MiB, and with Docker's /dev/shm of 64 MiB. NCCL's guide suggests no limit,
# and 1 GiB. These bounds lie between.
_ENOUGH_MEMLOCK_BYTES = 1 << 30
_ENOUGH_SHM_BYTES = 256 << 20


def no_verbs(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Warn of InfiniBand or RoCE NICs without the library that opens them."""
    if process.has_verbs is False and any(nic.network in VERBS_NETWORKS for nic in case.nics_in_use(process)):
        yield Finding(
            severity="warning",
            rule="no-rdma",
            device=None,
            evidence="it has RDMA NICs, but the loader finds no libibverbs",
            effect=f"NCCL falls back to sockets{case.rates.over_sockets()}",
            advice="install rdma-core (libibverbs1 and ibverbs-providers) in the job's image",
        )


def names_own_plugin(process: ProcessSetup) -> bool:
    """Whether NCCL_NET_PLUGIN gives a path or a file's name, which the search for the usual names does not cover."""
    value = process.settings.get("NCCL_NET_PLUGIN", "")
    return "/" in value or any(".so" in entry and "ccl-net" not in entry for entry in value.split(","))


def no_net_plugin(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Warn of EFA or Slingshot without a plugin. InfiniBand and RoCE need none."""
    networks = {nic.network for nic in case.nics_in_use(process)}.intersection(PLUGIN_NETWORKS)
    if networks and process.has_net_plugin is False and not names_own_plugin(process):
        yield Finding(
            severity="warning",
            rule="no-net-plugin",
            device=None,
            evidence=f"it has {'EFA' if 'efa' in networks else 'Slingshot'} NICs, "
            "but the loader finds no libnccl-net*.so or librccl-net*.so",
            effect=f"NCCL falls back to sockets{case.rates.over_sockets()}",
            advice="put the folder of the OFI plugin (aws-ofi-nccl) on LD_LIBRARY_PATH, unless the job's image has one",
        )


def no_domain_channel(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Warn where an NVLink domain cannot be used between its hosts, unless the user has said that it shall not be."""
    is_wanted = integer(process.settings.get("NCCL_MNNVL_ENABLE")) != 0
    if process.has_domain_channel is False and case.reach.may_use_domain and is_wanted:
        yield Finding(
            severity="warning",
            rule="no-imex",
            device=None,
            evidence="it is in an NVLink domain, but has no IMEX channel in /dev that can be opened",
            effect="NCCL refuses to start a job on several hosts of the domain",
            advice="start the IMEX service and create a channel, or in a pod ask for a compute domain; "
            "NCCL_MNNVL_ENABLE=0 takes the network instead",
        )


def low_memlock(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Warn of a limit that RDMA's buffers would exceed. Slingshot's driver is not known to count them."""
    limit = process.memlock_bytes
    if not isinstance(limit, int) or limit >= _ENOUGH_MEMLOCK_BYTES or process.has_verbs is False:
        return
    if any(nic.network in (*VERBS_NETWORKS, "efa") for nic in case.nics_in_use(process)):
        yield Finding(
            severity="warning",
            rule="memlock-low",
            device=None,
            evidence=f"a process may lock only {_size(limit)} of memory",
            effect='registering memory for RDMA fails with "Cannot allocate memory"',
            advice="make `ulimit -l` unlimited where the job starts: in limits.conf, with LimitMEMLOCK=infinity for "
            "the launcher's service, or with `docker run --ulimit memlock=-1`",
        )


def small_shm(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Warn of a /dev/shm that is too small for several GPUs."""
    if len(case.gpus) > 1 and process.shm_bytes and process.shm_bytes < _ENOUGH_SHM_BYTES:
        yield Finding(
            severity="warning",
            rule="shm-small",
            device=None,
            evidence=f"/dev/shm holds {_size(process.shm_bytes)}, for {len(case.gpus)} GPUs",
            effect='NCCL may fail to start, with "Error while creating shared memory segment"',
            advice="give it 1 GiB or more: `docker run --shm-size=1g`, or in a pod an emptyDir with `medium: Memory`",
        )


def _size(size_bytes: int) -> str:
    return f"{size_bytes / 2**20:.4g} MiB" if size_bytes >= 2**20 else f"{size_bytes >> 10} KiB"
