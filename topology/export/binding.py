"""The CPUs, NUMA node and NICs that belong with a rank's GPU."""

from collections.abc import Iterable
from typing import NamedTuple

from topology.model.devices import Gpu
from topology.model.document import Topology
from topology.model.errors import warn
from topology.model.host import Host
from topology.model.ranges import format_ranges
from topology.routing.nics import assigned_nics
from topology.routing.paths import rank_index
from topology.vendors import vendor_named
from topology.vendors.runtime import Selection

_MOST_HCAS = 32  # that NCCL_IB_HCA takes


class Binding(NamedTuple):
    """`cpus` is empty only where nothing is known of them. `environment` holds the variables to set."""

    host: str
    gpu: str
    partition: str | None
    uuid: str | None
    cpus: tuple[int, ...]
    numa: int | None
    nics: tuple[str, ...]
    environment: dict[str, str]


def binding(t: Topology, rank: int = 0, allowed_cpus: Iterable[int] | None = None) -> Binding:
    """Of the rank with this index. `allowed_cpus` is the job's cpuset, which the result stays within."""
    entry = t.ranks[rank_index(t, rank)]
    host = t.host(entry.host)
    gpu = next(gpu for gpu in host.gpus if gpu.id == entry.gpu)
    uuid = next((part.uuid for part in gpu.partitions if part.id == entry.partition), gpu.uuid)
    cpus, numa = _cpus(host, gpu, allowed_cpus), gpu.numa[0] if gpu.numa else None
    assignment = assigned_nics(t, host)
    nics = [host.layout.nic_by_id[nic] for nic in assignment.by_gpu[gpu.id]]
    variables = {
        "GPUTOPO_GPU": gpu.id,
        "GPUTOPO_CPUS": format_ranges(cpus),
        "GPUTOPO_NUMA_NODE": "" if numa is None else str(numa),
        "GPUTOPO_NICS": ",".join(nic.id for nic in nics),
    }
    # Only a NIC's real name means anything to NCCL. Without the "=", mlx5_1 would select mlx5_10 too.
    verbs = [
        n.id
        for n in nics
        if n.rdma and n.network in ("infiniband", "roce", None) and _is_named(n.id, n.pci, n.interface)
    ]
    sockets = [nic.interface for nic in nics if nic.interface and not nic.rdma]
    variables |= {"NCCL_IB_HCA": "=" + ",".join(verbs[:_MOST_HCAS])} if verbs else {}
    variables |= {"NCCL_SOCKET_IFNAME": "=" + ",".join(sockets)} if sockets and len(assignment.nics) > 1 else {}
    if uuid:
        selection = Selection(int(gpu.id.removeprefix("gpu")), entry.partition, uuid)
        variables |= vendor_named(gpu.vendor).runtime.select_by_uuid(selection)
    return Binding(host.name, gpu.id, entry.partition, uuid, cpus, numa, tuple(nic.id for nic in nics), variables)


def _is_named(name: str, pci: str | None, interface: str | None) -> bool:
    return name not in (pci, interface) and not name.removeprefix("nic").isdigit()


def _cpus(host: Host, gpu: Gpu, allowed: Iterable[int] | None) -> tuple[int, ...]:
    on_node = (cpu for node in host.layout.nodes if node.numa in gpu.numa[:1] for cpu in node.cpus)
    local = set(gpu.cpus).union(on_node)  # a driver's list may have been clipped to another job's cpuset
    if allowed is None:
        return tuple(sorted(local))
    allowed = set(allowed)
    if local and not local & allowed:
        warn(f"none of {gpu.id}'s CPUs ({format_ranges(local)}) is in this job's cpuset, so the cpuset is kept")
    return tuple(sorted(local & allowed or allowed))
