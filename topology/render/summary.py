"""A document in a few lines: alike hosts as one group, and what each group is made of."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from topology.cluster.measured_fabric import is_of_the_network
from topology.model.devices import Cpu, Gpu, Nic
from topology.model.document import Topology
from topology.model.fabric import Fabric
from topology.model.host import Host
from topology.model.hostlists import compress
from topology.model.layout import Layout
from topology.model.link_types import LinkType, switch_types, vendor_link_types
from topology.render.plain import counted, figure, listed, size
from topology.routing.nics import NicChoice


class Group(NamedTuple):
    """Hosts that are alike, and the layout that they share."""

    layout: Layout
    hosts: list[Host]


def groups_of(t: Topology) -> list[Group]:
    """The cluster's groups of alike hosts, the largest first."""
    by_layout: dict[str, Group] = {}
    for host in t.hosts:
        if host.layout.id not in by_layout:
            by_layout[host.layout.id] = Group(host.layout, [])
        by_layout[host.layout.id].hosts.append(host)
    return sorted(by_layout.values(), key=lambda group: len(group.hosts), reverse=True)


def gpu_name(gpu: Gpu) -> str:
    """The best short name that is known for a GPU's model."""
    return gpu.product or gpu.model or gpu.arch or "GPU of unknown model"


def short_gpus(layout: Layout) -> str:
    """A host's GPUs in a few words, as in "8 H100-SXM" or "2 A10 + 1 L4"."""
    if not layout.gpus:
        return "no GPU"
    counts = Counter(gpu_name(gpu) for gpu in layout.gpus)
    return " + ".join(f"{number} {name}" for name, number in counts.items())


def headline(t: Topology) -> str:
    """The cluster in one line, as in "128 hosts, 1,024 GPUs: 127 x 8 H100-SXM, 1 differs"."""
    gpus = sum(len(host.layout.gpus) for host in t.hosts)
    line = f"{counted(len(t.hosts), 'host')}, {counted(gpus, 'GPU')}"
    if len(t.ranks) != gpus or t.world_size:
        line += f", {counted(len(t.ranks), 'rank')}"

    largest = groups_of(t)[0]
    if len(t.hosts) > 1:
        line += f": {len(largest.hosts):,} x {short_gpus(largest.layout)}"
    others = len(t.hosts) - len(largest.hosts)
    if others == 1:
        line += ", 1 differs"
    elif others > 1:
        line += f", {others:,} differ"
    return line


def network(t: Topology) -> str | None:
    """What joins the hosts, in one line. It is None for a lone host with no fabric."""
    parts = []
    if t.fabric and t.fabric.basis == "measured":
        found_by_contention = [cable for cable in t.fabric.cables if cable.basis == "measured"]
        rates = sorted({(cable.rate_gbit_s or 0) for cable in found_by_contention})
        uplinks = " to ".join(map(figure, dict.fromkeys((rates[0], rates[-1]))))
        leaves = "1 leaf" if len(found_by_contention) == 1 else f"{len(found_by_contention)} leaves"
        parts.append(f"{leaves}, found by contention, with uplinks of {uplinks} Gbit/s")
        if len(t.fabric.cables) > len(found_by_contention):
            parts.append("the other hosts are assumed to share no uplink")
    elif t.fabric and t.fabric.switches:
        parts.append(_describe_switches(t.fabric))
    elif any(found.leaves == () and is_of_the_network(t, found) for found in t.measurements):
        parts.append("no shared uplink was seen; there may be one that these hosts cannot fill")
    elif len(t.hosts) > 1 and any(found.leaves is None and found.has_timed_nics for found in t.measurements):
        parts.append("no shared uplink was seen, but it takes four hosts and a finished search to see one")
    elif len(t.hosts) > 1:
        parts.append("assumed to be one non-blocking switch (no fabric was given)")

    hosts_by_domain = Counter(host.nvlink_domain for host in t.hosts if host.nvlink_domain)
    if hosts_by_domain:
        most_hosts = max(hosts_by_domain.values())
        parts.append(f"{counted(len(hosts_by_domain), 'NVLink domain')} of up to {counted(most_hosts, 'host')}")
    return "; ".join(parts) or None


def _describe_switches(fabric: Fabric) -> str:
    """The switches and cables that a description shows. Stand-ins for what it does not show are not counted."""
    stand_ins = {switch.unseen_above for switch in fabric.switches if switch.unseen_above}
    switches = sum(switch.id not in stand_ins for switch in fabric.switches)
    cables = sum(cable.count for cable in fabric.cables if cable.b not in stand_ins)
    line = counted(switches, "switch")
    if cables or not stand_ins:
        line += f", {counted(cables, 'cable')} between them"
    if stand_ins:
        line += ", below a network that is assumed to join them"
    return line


def describe(group: Group) -> list[tuple[str, str]]:
    """What a group's hosts are made of, as rows of a label and a line, such as ("CPU", "2 sockets")."""
    layout = group.layout
    roles = layout.derive(NicChoice).roles
    gpus = _tally(_describe_gpu(gpu) for gpu in layout.gpus)
    nics = _tally(_describe_nic(nic, roles[nic.id]) for nic in layout.nics)
    memory = _describe_memory(group.hosts)
    lines_by_label = {
        "CPU": [_describe_cpu(layout.cpu, memory[0] if len(memory) == 1 else None)],
        "RAM": memory if len(memory) > 1 else [],
        "GPUs": gpus or ["none known" if any(host.problems for host in group.hosts) else "none found"],
        "Links": _describe_links(layout),
        "NICs": nics or ["none known"],
    }
    if layout.other_accelerators:
        lines_by_label["Other"] = [f"accelerators that gputopo does not know: {layout.name_other_accelerators()}"]
    if layout.assumptions:
        lines_by_label["Assumed"] = [" ".join(f"{key}={value}" for key, value in layout.assumptions.items())]

    rows = []
    for label, lines in lines_by_label.items():
        for line in lines:
            rows.append((label, line))
    return rows


def _tally(descriptions: Iterable[str]) -> list[str]:
    """Each distinct description once, after the number of times that it occurs."""
    return [f"{number} x {description}" for description, number in Counter(descriptions).items()]


def _describe_memory(hosts: list[Host]) -> list[str]:
    """The hosts' RAM: one size if they all have it, or else each size with its hosts, the commonest first."""
    names_by_size: dict[str, list[str]] = {}
    for host in hosts:
        names_by_size.setdefault(size(host.memory_bytes) if host.memory_bytes else "unknown", []).append(host.name)
    if len(names_by_size) == 1:
        return list(names_by_size) if hosts[0].memory_bytes else []
    commonest_first = sorted(names_by_size.items(), key=lambda item: len(item[1]), reverse=True)
    return [f"{amount} on {compress(names)}" for amount, names in commonest_first]


def _describe_cpu(cpu: Cpu, memory: str | None) -> str:
    parts = [cpu.model]
    if cpu.sockets:
        parts.append(counted(cpu.sockets, "socket"))
    if cpu.cores:
        parts.append(counted(cpu.cores, "core"))
    if cpu.numa_nodes:
        parts.append(counted(cpu.numa_nodes, "NUMA node"))
    if memory:
        parts.append(f"{memory} RAM")
    return listed(*parts) or "unknown"


def _describe_gpu(gpu: Gpu) -> str:
    parts = [gpu.model or gpu_name(gpu)]
    if gpu.memory_bytes:
        parts.append(size(gpu.memory_bytes))
    if peaks := gpu.peaks:
        fp16_tflops = peaks.tensor_tflops.get("fp16") or peaks.vector_tflops.get("fp16")
        if fp16_tflops:
            parts.append(figure(fp16_tflops, "fp16 TFLOPS"))
        if peaks.memory_gbyte_s:
            parts.append(figure(peaks.memory_gbyte_s, "GB/s"))
        if peaks.basis != "catalogue":
            parts.append(f"rates {peaks.basis}")
    if gpu.partitions:
        parts.append(counted(len(gpu.partitions), "partition"))
    if gpu.hidden:
        parts.append("hidden from the process")
    return listed(*parts)


def _describe_nic(nic: Nic, role: str) -> str:
    parts: list[str] = []
    if nic.network:
        parts.append(nic.network)
    elif nic.rdma:
        parts.append("RDMA")
    parts.append(figure(nic.rate_gbit_s, "Gbit/s") if nic.rate_gbit_s else "rate unknown")
    parts.append(role)
    if nic.active is False:  # None is unknown
        parts.append("down")
    return listed(*parts)


def _describe_links(layout: Layout) -> list[str]:
    """A line for each way in which the GPUs are linked: by their vendor's own links, and by PCIe."""
    lines = []
    for link_type in vendor_link_types():
        lines += _describe_vendor_links(layout, link_type)

    pcie_modes = {(gpu.pcie_gen, gpu.pcie_width) for gpu in layout.gpus if gpu.pcie_gen and gpu.pcie_width}
    if pcie_modes:
        lines.append("PCIe " + ", ".join(f"{generation}.0 x{width}" for generation, width in sorted(pcie_modes)))

    visible_gpus = [gpu.id for gpu in layout.gpus if not gpu.hidden]
    if layout.hides_links(visible_gpus):
        lines.append("the evidence does not show links between GPUs")
    return lines


def _describe_vendor_links(layout: Layout, link_type: LinkType) -> list[str]:
    """A line for each kind of node that such links lead to, as in "NVLink through NVSwitch, 450 GB/s"."""
    wording_by_far_end = {kind: f"through {switch.label}" for kind, switch in switch_types().items()}
    wording_by_far_end["gpu"] = "between GPUs"
    wording_by_far_end["cpu"] = "to the CPU"

    links = [link for link in layout.links if link.kind == link_type.kind]
    lines = []
    for far_end, wording in wording_by_far_end.items():
        rates = {link.bandwidth_gbyte_s for link in links if layout.kinds[link.b] == far_end}
        if rates:
            ascending = sorted(rates, key=lambda rate: rate or 0)  # an unknown rate is None
            lines.append(f"{link_type.label} {wording}, {' or '.join(map(figure, ascending))} GB/s")
    return lines
