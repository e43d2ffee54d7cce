"""A document in a few lines: alike hosts as one group, and what each group is made of."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from topology.model.devices import Gpu, Nic, Peaks
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.layout import Layout
from topology.model.link_types import switch_types, vendor_link_types
from topology.render.plain import counted, figure, listed, size
from topology.routing.nics import NicChoice


class Group(NamedTuple):
    layout: Layout
    hosts: list[Host]


def groups_of(t: Topology) -> list[Group]:
    """The largest first."""
    by_layout: dict[str, Group] = {}
    for host in t.hosts:
        by_layout.setdefault(host.layout.id, Group(host.layout, [])).hosts.append(host)
    return sorted(by_layout.values(), key=lambda group: -len(group.hosts))


def gpu_name(gpu: Gpu) -> str:
    return gpu.product or gpu.model or gpu.arch or "GPU of unknown model"


def _tally(descriptions: Iterable[str]) -> list[str]:
    return [f"{number} x {description}" for description, number in Counter(descriptions).items()]


def short_gpus(layout: Layout) -> str:
    return " + ".join(f"{number} {name}" for name, number in Counter(map(gpu_name, layout.gpus)).items()) or "no GPU"


def headline(t: Topology) -> str:
    """As in "128 hosts, 1,024 GPUs: 127 x 8 H100-SXM, 1 differs"."""
    usual = groups_of(t)[0]
    others = len(t.hosts) - len(usual.hosts)
    gpus = sum(len(host.layout.gpus) for host in t.hosts)
    line = f"{counted(len(t.hosts), 'host')}, {counted(gpus, 'GPU')}"
    if len(t.ranks) != gpus or t.world_size:
        line += f", {counted(len(t.ranks), 'rank')}"
    if len(t.hosts) > 1:
        line += f": {len(usual.hosts):,} x {short_gpus(usual.layout)}"
    return line + (f", {others:,} differ{'s' * (others == 1)}" if others else "")


def network(t: Topology) -> str | None:
    domains = Counter(host.nvlink_domain for host in t.hosts if host.nvlink_domain)
    parts = []
    if t.fabric and t.fabric.switches:
        cables = sum(cable.count for cable in t.fabric.cables)
        parts.append(f"{counted(len(t.fabric.switches), 'switch')}, {counted(cables, 'cable')} between them")
    elif len(t.hosts) > 1:
        parts.append("assumed to be one non-blocking switch (no fabric was given)")
    if domains:
        parts.append(f"{counted(len(domains), 'NVLink domain')} of up to {counted(max(domains.values()), 'host')}")
    return "; ".join(parts) or None


def describe(group: Group) -> list[tuple[str, str]]:
    """A label and a line for each part of a group's hosts."""
    layout, choice = group.layout, group.layout.derive(NicChoice)
    lines = [("CPU", _cpu(group.hosts[0]))]
    lines += (("GPUs", line) for line in _tally(map(_gpu, layout.gpus)) or ["none found"])
    lines += (("Links", line) for line in _links(layout))
    lines += (("NICs", line) for line in _tally(_nic(n, choice.roles[n.id]) for n in layout.nics) or ["none known"])
    if layout.assumptions:
        lines.append(("Assumed", " ".join(f"{key}={value}" for key, value in layout.assumptions.items())))
    return lines


def _cpu(host: Host) -> str:
    cpu = host.cpu
    counts = ((cpu.sockets, "socket"), (cpu.cores, "core"), (cpu.numa_nodes, "NUMA node"))
    parts = [cpu.model, *(counted(number, noun) for number, noun in counts if number)]
    return listed(*parts, host.memory_bytes and f"{size(host.memory_bytes)} RAM") or "unknown"


def _gpu(gpu: Gpu) -> str:
    peaks = gpu.peaks or Peaks(basis="catalogue")
    half = peaks.tensor_tflops.get("fp16") or peaks.vector_tflops.get("fp16")
    return listed(
        gpu.model or gpu_name(gpu),
        gpu.memory_bytes and size(gpu.memory_bytes),
        half and figure(half, "fp16 TFLOPS"),
        peaks.memory_gbyte_s and figure(peaks.memory_gbyte_s, "GB/s"),
        peaks.basis != "catalogue" and f"rates {peaks.basis}",
        gpu.partitions and counted(len(gpu.partitions), "partition"),
        gpu.hidden and "hidden from the process",
    )


def _nic(nic: Nic, role: str) -> str:
    rate = figure(nic.rate_gbit_s, "Gbit/s") if nic.rate_gbit_s else "rate unknown"
    return listed(nic.network or (nic.rdma and "RDMA"), rate, role, nic.active is False and "down")


def _links(layout: Layout) -> list[str]:
    lines = []
    far_ends = {kind: f"through {switch.label}" for kind, switch in switch_types().items()}
    far_ends |= {"gpu": "between GPUs", "cpu": "to the CPU"}
    for link_type in vendor_link_types():
        for far, wiring in far_ends.items():
            links = [link for link in layout.links if link.kind == link_type.kind and layout.kinds[link.b] == far]
            if rates := sorted({link.bandwidth_gbyte_s for link in links}, key=lambda rate: rate or 0):
                lines.append(f"{link_type.label} {wiring}, {' or '.join(map(figure, rates))} GB/s")
    modes = {(gpu.pcie_gen, gpu.pcie_width) for gpu in layout.gpus if gpu.pcie_gen and gpu.pcie_width}
    lines += [f"PCIe {', '.join(f'{gen}.0 x{width}' for gen, width in sorted(modes))}"] if modes else []
    if layout.hides_links(gpu.id for gpu in layout.gpus if not gpu.hidden):
        lines.append("the evidence does not show links between GPUs")
    return lines
