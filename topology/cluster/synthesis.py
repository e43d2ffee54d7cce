"""Clusters that nobody owns yet: from a GPU model, or from one real host."""

import hashlib
import re
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from topology.cluster.blueprint import blueprint, usual_nic_gbit_s
from topology.hardware.catalogue import product
from topology.hardware.datasheets import Wiring
from topology.model.devices import Network, Nic
from topology.model.document import Topology, assemble, require_complete
from topology.model.errors import MissingFigureError, TopologyError, warn
from topology.model.fabric import Cable, Fabric, Port, Switch
from topology.model.host import Host, Process
from topology.model.layout import Layout
from topology.model.record import Count, Positive, Record, first_fault
from topology.model.storage import collector_paused
from topology.routing.nics import NicChoice

_MOST_SPINES = 4  # spines of one tier are interchangeable, so a few with parallel cables stand for them all
_USUAL_LEAF = 32
_HEX_DIGIT = re.compile(r"[0-9a-f]")
FabricShape = Literal["rail", "leaf-spine"]


class _Request(Record):
    gpu: str = ""
    hosts: Annotated[int, Field(gt=0, le=1_000_000)]
    nvlink_domain_hosts: Count = 1
    fabric: FabricShape | None
    hosts_per_leaf: Count = _USUAL_LEAF
    oversubscription: Annotated[float, Field(ge=0.001, le=1e6)]
    gpus_per_host: Annotated[int, Field(gt=0, le=128)] = 1
    wiring: Wiring | None = None
    nics_per_host: Annotated[int, Field(ge=0, le=256)] | None = None
    nic_gbit_s: Positive | None = None
    network: Network = "infiniband"


def _checked(**arguments: Any) -> _Request:
    has_leaves = arguments["hosts_per_leaf"] is not None or arguments["oversubscription"] != 1
    if arguments["hosts_per_leaf"] is None:
        del arguments["hosts_per_leaf"]
    try:
        request = _Request.model_validate(arguments)
    except ValidationError as error:
        raise TopologyError(first_fault(error)) from None
    return request.replace(fabric=request.fabric or ("leaf-spine" if has_leaves else None))


def synthesize(
    gpu: str,
    hosts: int = 1,
    gpus_per_host: int = 8,
    wiring: str | None = None,
    nics_per_host: int | None = None,
    nic_gbit_s: float | None = None,
    network: str = "infiniband",
    nvlink_domain_hosts: int = 1,
    *,
    fabric: str | None = None,
    hosts_per_leaf: int | None = None,
    oversubscription: float = 1.0,
) -> Topology:
    """A cluster of a catalogue GPU. `wiring` is switch, mesh, cube, pairs or pcie; `fabric` is rail or leaf-spine.

    By default a host has the GPU's usual wiring, and one NIC for each GPU, as fast as the GPU's slot allows.
    A leaf has 32 hosts. Giving `hosts_per_leaf` or `oversubscription` implies a leaf-spine fabric.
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
    )
    model = product(gpu)
    layout = blueprint(
        model,
        request.gpus_per_host,
        request.wiring or ("switch" if request.nvlink_domain_hosts > 1 else model.wiring),
        request.gpus_per_host if request.nics_per_host is None else request.nics_per_host,
        request.nic_gbit_s or usual_nic_gbit_s(model),
        request.network,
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
) -> Topology:
    """A cluster of copies of a document's first host, each with made-up UUIDs and GUIDs of its own."""
    require_complete(t.replace(world_size=None))
    request = _checked(
        hosts=hosts,
        nvlink_domain_hosts=nvlink_domain_hosts,
        fabric=fabric,
        hosts_per_leaf=hosts_per_leaf,
        oversubscription=oversubscription,
    )
    if t.hosts[0].nvlink_domain and request.nvlink_domain_hosts == 1 < request.hosts:
        warn("the host is in an NVLink domain, but its copies share none; see --nvlink-domain-hosts")
    return _cluster(t.hosts[0], request).replace(calibrations=t.calibrations)


def _cluster(pattern: Host, request: _Request) -> Topology:
    layout, domain_hosts = pattern.layout, request.nvlink_domain_hosts
    if domain_hosts > 1 and not layout.switch_links:
        raise TopologyError("an NVLink domain of several hosts needs GPUs that are wired through a switch")
    devices = [f"{gpu.id}/{part.id}" if part else gpu.id for gpu in layout.gpus for part in gpu.partitions or (None,)]
    pattern = pattern.replace(
        named=True, reported_name=None, boot_id=None, address=None, processes=(Process(devices=tuple(devices)),)
    )
    digits = len(str(request.hosts - 1))
    with collector_paused():
        hosts = [
            _copy(pattern, f"node{n:0{digits}}", f"domain{n // domain_hosts}" if domain_hosts > 1 else None)
            for n in range(request.hosts)
        ]
        return assemble(hosts, fabric=_fabric(hosts, request) if request.fabric else None)


def _copy(pattern: Host, name: str, domain: str | None) -> Host:
    def own(identifier: str | None) -> str | None:
        if not identifier:
            return None
        digits = iter(hashlib.sha512(f"{name} {identifier}".encode()).hexdigest())
        return _HEX_DIGIT.sub(lambda _: next(digits, "0"), identifier)

    gpus = {
        gpu: state.replace(
            uuid=own(state.uuid), hive=own(state.hive), partition_uuids=tuple(map(own, state.partition_uuids))
        )
        for gpu, state in pattern.gpu_states.items()
    }
    nics = {nic: state.replace(guids=tuple(map(own, state.guids))) for nic, state in pattern.nic_states.items()}
    return pattern.replace(name=name, nvlink_domain=domain, domain_from_fabric=False, gpu_states=gpus, nic_states=nics)


def _cabled(layout: Layout) -> list[Nic]:
    """The NICs that a new fabric connects: those that carry a job's traffic."""
    nics = [layout.nic_by_id[nic] for nic in layout.derive(NicChoice).working]
    if not nics and "synthetic" in layout.assumptions:
        raise TopologyError("a fabric needs NICs, and these hosts have none")
    if not nics or not nics[0].rate_gbit_s:
        raise MissingFigureError("a fabric needs NICs of known rate; supply it with --assume nic_gbit_s=RATE")
    return nics


def _fabric(hosts: list[Host], request: _Request) -> Fabric:
    """With rails, the same NIC of each host shares a leaf. Otherwise all of a host's NICs go to one."""
    nics = _cabled(hosts[0].layout)
    rails = request.fabric == "rail"
    ports = [
        Port(switch=f"leaf{n // request.hosts_per_leaf}" + f"-rail{rail}" * rails, host=host.name, adapter=nic.id)
        for n, host in enumerate(hosts)
        for rail, nic in enumerate(nics)
    ]
    leaves = list(dict.fromkeys(port.switch for port in ports))
    uplinks = min(request.hosts_per_leaf, len(hosts)) * (1 if rails else len(nics)) / request.oversubscription
    spines = [f"spine{n}" for n in range(max(1, min(_MOST_SPINES, int(uplinks))))] if leaves[1:] else []
    if len(hosts) <= request.hosts_per_leaf and request.oversubscription != 1:
        outcome = "only traffic between rails" if spines else "nothing"
        warn(f"all hosts fit on one leaf, so {outcome} is oversubscribed; lower --hosts-per-leaf")
    each = uplinks / max(1, len(spines))
    cable = {"count": max(1, round(each)), "rate_gbit_s": each * (nics[0].rate_gbit_s or 0), "basis": "assumed"}
    return Fabric(
        switches=tuple(Switch(id=name) for name in (*leaves, *spines)),
        cables=tuple(Cable.model_validate({"a": leaf, "b": spine, **cable}) for leaf in leaves for spine in spines),
        ports=tuple(ports),
        assumptions={"synthetic": request.fabric or "", "oversubscription": f"{request.oversubscription:g}"},
    )
