"""The CPUs, NUMA node and NICs that belong with a rank's GPU."""

from collections.abc import Iterable
from typing import NamedTuple

from topology.model.devices import Gpu
from topology.model.document import Topology, rank_index
from topology.model.errors import warn
from topology.model.host import Host
from topology.model.ranges import format_ranges
from topology.routing.nics import HCA_VARIABLE, NicChoice, assigned_nics, is_named_hca
from topology.vendors import vendor_named
from topology.vendors.runtime import Selection

_MOST_HCAS = 32  # that it takes


class Binding(NamedTuple):
    """Where one rank should run: its GPU, and the CPUs, memory and NICs that are nearest to it.

    Attributes:
        host: The name of the rank's host.
        gpu: The id of its GPU in that host, such as "gpu3".
        partition: The id of its partition, or None if it has the whole GPU.
        uuid: The UUID of that partition or GPU, if known.
        cpus: The logical CPUs to run on, by Linux's numbers. It is empty only where nothing is known of them.
        numa: The NUMA node to take memory from, if known.
        nics: The ids of the NICs that should carry its traffic.
        environment: The variables to set before the process starts. `NCCL_IB_HCA`, if it is there, is the same
            for all ranks of a host.

    Example:
        >>> import topology
        >>> bound = topology.binding(topology.synthesize("H100-SXM", hosts=2), rank=11)
        >>> bound.gpu, bound.partition, bound.environment["GPUTOPO_GPU"]
        ('gpu3', None, 'gpu3')
    """

    host: str
    gpu: str
    partition: str | None
    uuid: str | None
    cpus: tuple[int, ...]
    numa: int | None
    nics: tuple[str, ...]
    environment: dict[str, str]


def binding(t: Topology, rank: int = 0, allowed_cpus: Iterable[int] | None = None) -> Binding:
    """Find the CPUs, NUMA node and NICs that belong with a rank's GPU. This changes nothing in the process.

    Args:
        t: The cluster.
        rank: The rank's index in the whole cluster.
        allowed_cpus: The job's cpuset, by Linux's CPU numbers. The result stays within it. If none of the GPU's own
            CPUs is in it, the result is the whole cpuset, with a warning.

    Returns:
        The binding, with the environment variables that apply it.

    Raises:
        TopologyError: There is no such rank.

    Example:
        >>> import topology
        >>> host = topology.read("examples/cluster/node1.xml")
        >>> bound = topology.binding(host, rank=0, allowed_cpus=range(4))
        >>> bound.gpu, bound.cpus, bound.numa
        ('gpu0', (0, 1, 2, 3), 0)
    """
    entry = t.ranks[rank_index(t, rank)]
    host = t.host(entry.host)
    gpu = next(gpu for gpu in host.gpus if gpu.id == entry.gpu)  # the host's record, which has the UUID
    uuid = _uuid(gpu, entry.partition)
    numa = gpu.numa[0] if gpu.numa else None
    cpus = _cpus(host, gpu, numa, allowed_cpus)
    closed = {nic.id for nic in host.nics if nic.lacks}
    nic_ids = tuple(nic for nic in assigned_nics(t, host).by_gpu[gpu.id] if nic not in closed)

    environment = {
        "GPUTOPO_GPU": gpu.id,
        "GPUTOPO_CPUS": format_ranges(cpus),
        "GPUTOPO_NUMA_NODE": "" if numa is None else str(numa),
        "GPUTOPO_NICS": ",".join(nic_ids),
    }
    if hcas := _hcas_of_host(host):
        # A leading "=" asks for exact names. Without it, mlx5_1 would select mlx5_10 too.
        environment[HCA_VARIABLE] = "=" + ",".join(hcas)
    if uuid:
        selection = Selection(int(gpu.id.removeprefix("gpu")), entry.partition, uuid)
        environment |= vendor_named(gpu.vendor).runtime.select_by_uuid(selection)

    return Binding(
        host=host.name,
        gpu=gpu.id,
        partition=entry.partition,
        uuid=uuid,
        cpus=cpus,
        numa=numa,
        nics=nic_ids,
        environment=environment,
    )


def _uuid(gpu: Gpu, partition_id: str | None) -> str | None:
    """The UUID of the partition, or else of the whole GPU."""
    for partition in gpu.partitions:
        if partition.id == partition_id:
            return partition.uuid
    return gpu.uuid


def _cpus(host: Host, gpu: Gpu, numa: int | None, allowed_cpus: Iterable[int] | None) -> tuple[int, ...]:
    """The CPUs that are local to a GPU and in the job's cpuset. If there is none, the whole cpuset."""
    local = set(gpu.cpus)
    if numa is not None:
        # The driver's list may have been clipped to another job's cpuset, so the NUMA node's own is added.
        for node in host.layout.nodes:
            if node.numa == numa:
                local.update(node.cpus)
    if allowed_cpus is None:
        return tuple(sorted(local))

    allowed = set(allowed_cpus)
    if usable := local & allowed:
        return tuple(sorted(usable))
    if local:
        warn(f"none of {gpu.id}'s CPUs ({format_ranges(local)}) is in this job's cpuset, so the cpuset is kept")
    return tuple(sorted(allowed))


def _hcas_of_host(host: Host) -> list[str]:
    """The RDMA devices that NCCL should use on a host: all its working compute NICs, or in any doubt none.

    All ranks of a host must get one list. NCCL numbers the NICs within each process and then fuses the ranks' views,
    so with a NIC each, it plans the host as if it had only one.

    `NCCL_SOCKET_IFNAME` is never set. It also picks the interface over which ranks first meet, and set-up fails if
    that has no address or no route to the other hosts, which a graph of the hardware cannot show.
    """
    working = host.layout.derive(NicChoice).working
    nics = [nic for nic in host.nics if nic.id in working]
    if len(nics) > _MOST_HCAS or not all(is_named_hca(nic) and nic.active for nic in nics):
        return []
    if any(nic.lacks for nic in nics) or any(nic.lacks in ("device_node", "permission") for nic in host.nics):
        # A container, whose neighbours on the host may see other NICs.
        return []
    return [nic.id for nic in nics]
