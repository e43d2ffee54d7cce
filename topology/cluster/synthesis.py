"""Clusters that nobody owns yet: from a GPU model, or from one real host."""

import hashlib
import re
from typing import Annotated, Any

from pydantic import Field, ValidationError

from topology.cluster.blueprint import blueprint, usual_nic_gbit_s
from topology.cluster.synthetic_fabric import FabricShape, synthetic_fabric
from topology.hardware.catalogue import product
from topology.hardware.datasheets import Wiring
from topology.model.devices import Network
from topology.model.document import Topology, assemble, require_complete
from topology.model.errors import TopologyError, warn
from topology.model.host import Host, Process
from topology.model.layout import Layout
from topology.model.ranks import device_id
from topology.model.record import Count, GivenRate, Record, first_fault
from topology.model.storage import collector_paused

_DEFAULT_HOSTS_PER_LEAF = 32
_DEFAULT_PREFIX = "node"
_CARDS_PER_HOST = 8
_HEX_DIGIT = re.compile(r"[0-9a-f]")


class _Request(Record):
    """The arguments of `synthesize` or `multiply`, with their limits."""

    gpu: str = ""
    hosts: Annotated[int, Field(gt=0, le=1_000_000)]
    nvlink_domain_hosts: Count = 1
    fabric: FabricShape | None
    hosts_per_leaf: Count = _DEFAULT_HOSTS_PER_LEAF
    oversubscription: Annotated[float, Field(ge=0.001, le=1e6)]
    gpus_per_host: Annotated[int, Field(gt=0, le=128)] | None = None
    wiring: Wiring | None = None
    nics_per_host: Annotated[int, Field(ge=0, le=256)] | None = None
    nic_gbit_s: GivenRate | None = None
    network: Network = "infiniband"
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]{0,50}$")]


def _checked(**arguments: Any) -> _Request:
    implies_fabric = arguments["hosts_per_leaf"] is not None or arguments["oversubscription"] != 1
    if arguments["hosts_per_leaf"] is None:
        del arguments["hosts_per_leaf"]  # so that the default applies
    try:
        request = _Request.model_validate(arguments)
    except ValidationError as error:
        raise TopologyError(first_fault(error)) from None
    if implies_fabric and request.fabric is None:
        return request.replace(fabric="leaf-spine")
    return request


def synthesize(
    gpu: str,
    hosts: int = 1,
    gpus_per_host: int | None = None,
    wiring: str | None = None,
    nics_per_host: int | None = None,
    nic_gbit_s: float | None = None,
    network: str = "infiniband",
    nvlink_domain_hosts: int = 1,
    *,
    fabric: str | None = None,
    hosts_per_leaf: int | None = None,
    oversubscription: float = 1.0,
    prefix: str = _DEFAULT_PREFIX,
) -> Topology:
    """Describe a cluster that does not exist yet, built around a GPU model of the catalogue.

    Its hosts are alike, and are called node0, node1 and so on, with leading zeros where there are more than ten.
    The rates of its links have the basis "assumed".

    Args:
        gpu: The model, such as "H100-SXM" or "MI300X".
        hosts: The number of hosts.
        gpus_per_host: The number of GPUs in each. By default it is that of the model's usual host, such as 4 for
            a GB200, and 8 for a card.
        wiring: How a host's GPUs are joined: "switch", "mesh", "cube", "pairs" or "pcie". By default it is the
            model's usual wiring, or "switch" if an NVLink domain spans hosts.
        nics_per_host: The number of NICs in each host. By default there is one for each GPU.
        nic_gbit_s: The rate of one NIC, in Gbit/s. By default it is as fast as the GPU's slot allows.
        network: "infiniband", "roce", "efa", "slingshot" or "tcp".
        nvlink_domain_hosts: How many consecutive hosts share an NVLink domain: 18 in an NVL72 rack.
        fabric: "rail", in which the same NIC of each host shares a leaf switch, or "leaf-spine", in which all
            of a host's NICs go to one. With None, the network is taken to be non-blocking.
        hosts_per_leaf: How many hosts share a leaf switch; 32 by default. Giving it implies a leaf-spine fabric.
        oversubscription: The ratio of a leaf's bandwidth to its hosts to that to the spines. Any but 1 implies
            a leaf-spine fabric.
        prefix: What the hosts' names start with, so that two clusters can be merged.

    Returns:
        A document with a rank for each GPU.

    Raises:
        TopologyError: The model is unknown, an argument is out of range, or the model cannot be wired so.

    Example:
        >>> import topology
        >>> cluster = topology.synthesize("H100-SXM", hosts=4)
        >>> len(cluster.ranks)
        32
        >>> topology.path(cluster, 0, 1).bandwidth_gbyte_s, topology.path(cluster, 0, 8).bandwidth_gbyte_s
        (450.0, 50.0)
    """
    request = _checked(
        gpu=gpu,
        hosts=hosts,
        gpus_per_host=gpus_per_host,
        wiring=wiring,
        nics_per_host=nics_per_host,
        nic_gbit_s=nic_gbit_s,
        network=network,
        nvlink_domain_hosts=nvlink_domain_hosts,
        fabric=fabric,
        hosts_per_leaf=hosts_per_leaf,
        oversubscription=oversubscription,
        prefix=prefix,
    )
    model = product(gpu)
    gpus = request.gpus_per_host or model.gpus_per_host or _CARDS_PER_HOST
    default_wiring: Wiring = "switch" if request.nvlink_domain_hosts > 1 else model.wiring
    layout = blueprint(
        model,
        gpus=gpus,
        wiring=request.wiring or default_wiring,
        nics=gpus if request.nics_per_host is None else request.nics_per_host,
        nic_gbit_s=request.nic_gbit_s or usual_nic_gbit_s(model),
        network=request.network,
    )
    return _cluster(Host(name="node", layout=layout), request)


def multiply(
    t: Topology,
    hosts: int,
    nvlink_domain_hosts: int = 1,
    *,
    fabric: str | None = None,
    hosts_per_leaf: int | None = None,
    oversubscription: float = 1.0,
    prefix: str = _DEFAULT_PREFIX,
) -> Topology:
    """Describe a cluster of copies of one real host, each with made-up UUIDs and GUIDs of its own.

    Args:
        t: A document whose first host is the one to copy. Its calibrations are kept; its fabric and readings are not.
        hosts: The number of copies. They are named as by `synthesize`.
        nvlink_domain_hosts: How many consecutive copies share an NVLink domain.
        fabric: "rail" or "leaf-spine", as for `synthesize`. With None, the network is taken to be non-blocking.
        hosts_per_leaf: How many hosts share a leaf switch; 32 by default. Giving it implies a leaf-spine fabric.
        oversubscription: The ratio of a leaf's bandwidth to its hosts to that to the spines. Any but 1 implies
            a leaf-spine fabric.
        prefix: What the copies' names start with.

    Returns:
        A document with a rank for each GPU, or for each partition of a partitioned one.

    Raises:
        IncompleteError: A driver or a GPU of `t` did not answer.
        MissingFigureError: A fabric is asked for, but the rate of the host's NICs is unknown.
        TopologyError: An argument is out of range, or a domain is asked of GPUs that have no switch.

    Example:
        >>> import topology
        >>> cluster = topology.multiply(topology.read("examples/cluster/node1.xml"), 16)
        >>> cluster.hosts[-1].name, len(cluster.ranks)
        ('node15', 128)
    """
    require_complete(t.replace(world_size=None))  # one host's file of a job will do, though it lacks the other ranks
    request = _checked(
        hosts=hosts,
        nvlink_domain_hosts=nvlink_domain_hosts,
        fabric=fabric,
        hosts_per_leaf=hosts_per_leaf,
        oversubscription=oversubscription,
        prefix=prefix,
    )
    if t.hosts[0].nvlink_domain and request.nvlink_domain_hosts == 1 and request.hosts > 1:
        warn("the host is in an NVLink domain, but its copies share none; see --nvlink-domain-hosts")
    return _cluster(t.hosts[0], request).replace(calibrations=t.calibrations)


def _cluster(pattern: Host, request: _Request) -> Topology:
    hosts_per_domain = request.nvlink_domain_hosts
    if hosts_per_domain > 1 and not pattern.layout.switch_links:
        raise TopologyError("an NVLink domain of several hosts needs GPUs that are wired through a switch")
    process = Process(devices=_all_devices(pattern.layout))
    pattern = pattern.replace(
        named=True, reported_name=None, boot_id=None, instance_id=None, address=None, processes=(process,)
    )
    digits = len(str(request.hosts - 1))
    domain_prefix = "domain" if request.prefix == _DEFAULT_PREFIX else f"{request.prefix}-domain"
    with collector_paused():
        hosts = []
        for number in range(request.hosts):
            domain = f"{domain_prefix}{number // hosts_per_domain}" if hosts_per_domain > 1 else None
            hosts.append(_copy(pattern, f"{request.prefix}{number:0{digits}}", domain))
        fabric = None
        if request.fabric:
            fabric = synthetic_fabric(hosts, request.fabric, request.hosts_per_leaf, request.oversubscription)
        return assemble(hosts, fabric=fabric)


def _all_devices(layout: Layout) -> tuple[str, ...]:
    """What a process that has the whole host owns: each GPU, or its partitions if it has any."""
    devices: list[str] = []
    for gpu in layout.gpus:
        if gpu.partitions:
            devices.extend(device_id(gpu.id, partition.id) for partition in gpu.partitions)
        else:
            devices.append(gpu.id)
    return tuple(devices)


def _copy(pattern: Host, name: str, domain: str | None) -> Host:
    gpu_states = {}
    for gpu, gpu_state in pattern.gpu_states.items():
        gpu_states[gpu] = gpu_state.replace(
            readings=None,
            errors=None,
            uuid=_made_up(gpu_state.uuid, name),
            hive=_made_up(gpu_state.hive, name),
            partition_uuids=tuple(_made_up(uuid, name) for uuid in gpu_state.partition_uuids),
        )
    nic_states = {}
    for nic, nic_state in pattern.nic_states.items():
        guids = tuple(_made_up(guid, name) for guid in nic_state.guids)
        nic_states[nic] = nic_state.replace(guids=guids, errors=None)
    return pattern.replace(
        name=name, nvlink_domain=domain, domain_from_fabric=False, gpu_states=gpu_states, nic_states=nic_states
    )


def _made_up(identifier: str | None, host_name: str) -> str | None:
    """An identifier of the same form with other hex digits, which depend only on it and on the host's name."""
    if not identifier:
        return None
    digits = iter(hashlib.sha512(f"{host_name} {identifier}".encode()).hexdigest())
    return _HEX_DIGIT.sub(lambda _: next(digits, "0"), identifier)
