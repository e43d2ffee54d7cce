"""NCCL's settings that turn off hardware which is there."""

from collections.abc import Iterator
from itertools import combinations

from topology.health.setup.case import VERBS_NETWORKS, Case, quoted, turns_rdma_off
from topology.health.setup.pairs import gpus_beside_nics
from topology.model.finding import Finding
from topology.model.setup import ProcessSetup
from topology.routing.host_routes import Routes
from topology.routing.route_kinds import distance, over_gpu_links
from topology.system.nccl_settings import integer
from topology.vendors import vendor_named

_TUNING = ("NCCL_ALGO", "NCCL_PROTO", "NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS")


def _turned_off(process: ProcessSetup, name: str, what: str, effect: str) -> Finding:
    advice = f"unset {name}, unless it works round a fault"
    return Finding("warning", "nccl-setting", None, f"{quoted(process, name)} turns off {what}", effect, advice)


def _is_local(process: ProcessSetup, name: str) -> bool:
    """Whether a level is the lowest, at which no two devices are near enough."""
    level = process.settings.get(name)
    return level == "LOC" or integer(level) == 0


def rdma_off(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Warn of a setting that leaves RDMA NICs unused."""
    if case.rdma_nics and (name := turns_rdma_off(process, case.rdma_nics)):
        yield _turned_off(process, name, "its RDMA NICs", f"NCCL takes sockets{case.rates.over_sockets()}")


def gpu_direct_off(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Warn of a setting that keeps NICs from the memory of the GPUs beside them."""
    nics = case.nics_in_use(process)
    if _is_local(process, "NCCL_NET_GDR_LEVEL"):
        name = "NCCL_NET_GDR_LEVEL"
    elif case.setup.gpu_direct == "dma-buf" and integer(process.settings.get("NCCL_DMABUF_ENABLE")) == 0:
        name = "NCCL_DMABUF_ENABLE"
        nics = [nic for nic in nics if nic.network in VERBS_NETWORKS]
    else:
        return
    if gpus_beside_nics(case, nics):
        effect = f"traffic to other hosts is copied through host memory{case.rates.through_host_memory()}"
        yield _turned_off(process, name, "GPUDirect RDMA", effect)


def _turns_p2p_off(process: ProcessSetup) -> str | None:
    if integer(process.settings.get("NCCL_P2P_DISABLE")) == 1:
        return "NCCL_P2P_DISABLE"
    return "NCCL_P2P_LEVEL" if _is_local(process, "NCCL_P2P_LEVEL") else None


def _route_kinds(case: Case) -> list[str | None]:
    routes = case.layout.derive(Routes)
    return [routes.between(a, b, relay=True).kind for a, b in combinations(case.gpus, 2)]


def gpu_links_off(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Warn of P2P that is off where GPUs have links of their own. On PCIe alone, that can be faster."""
    name = _turns_p2p_off(process)
    if name and any(map(over_gpu_links, _route_kinds(case))):
        effect = f"their traffic is copied through host memory{case.rates.without_peer_access()}"
        yield _turned_off(process, name, "the links between its GPUs", effect)


def shared_memory_off(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Warn of shared memory that is off where some GPUs have no other way to each other than the network."""
    if not integer(process.settings.get("NCCL_SHM_DISABLE")) or len(case.gpus) < 2:
        return
    lacks_access = any(set(pair) <= set(case.gpus) for pair in case.layout.no_peer_access)
    # Without a level, NCCL keeps P2P on PCIe to a switch, or with some CPUs to a socket.
    too_far = any(kind and distance(kind) == distance("SYS") for kind in _route_kinds(case))
    is_known = not case.layout.hides_links(case.gpus) and "NCCL_P2P_LEVEL" not in process.settings
    if _turns_p2p_off(process) or lacks_access or (too_far and is_known):
        effect = "GPUs of this host that have no P2P talk over the network"
        yield _turned_off(process, "NCCL_SHM_DISABLE", "shared memory", effect)


def switch_reductions_off(case: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Warn of NVLS that is off where more than two GPUs share a switch that can add up their data."""
    if integer(process.settings.get("NCCL_NVLS_ENABLE")) != 0:
        return
    gpus = [case.layout.gpu_by_id[gpu] for gpu in case.gpus if gpu in case.layout.switch_links]
    if sum(vendor_named(gpu.vendor).switch_reduces(gpu.arch) for gpu in gpus) > 2:
        effect = f"the GPUs add up their data themselves{case.rates.without_switch_reductions()}"
        yield _turned_off(process, "NCCL_NVLS_ENABLE", "reductions in its switch (NVLS)", effect)


def tuning_overridden(_: Case, process: ProcessSetup) -> Iterator[Finding]:
    """Remark on settings that narrow NCCL's choice, which may well be meant."""
    names = [name for name in _TUNING if name in process.settings]
    if names:
        yield Finding(
            severity="note",
            rule="nccl-setting",
            device=None,
            evidence=", ".join(quoted(process, name) for name in names),
            effect="NCCL cannot choose the best algorithm, protocol or number of channels for each size",
            advice=f"time the job once without {' and '.join(names)}",
        )
