"""The facts of all sources, made into one account of the host."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from topology.host.identity import Claims, join_gpus, join_nics
from topology.host.precedence import best_values, trust
from topology.model.cabling import short_name
from topology.model.devices import Partition
from topology.model.errors import TopologyError, warn
from topology.model.host import Problem, lost_gpu
from topology.model.names import natural_order
from topology.model.ranges import format_ranges
from topology.sources import pci
from topology.sources.facts import PCIE_DISTANCES, DeviceFacts, Facts, GpuFacts, NicFacts, Pair
from topology.vendors import VENDORS, vendor_named

_D = TypeVar("_D", GpuFacts, NicFacts)


def combine(sources: Sequence[Facts], asked_drivers: bool) -> Facts:
    """In the result each GPU's `index` is its final number, and each pair of devices has one fact of a kind."""
    _check_one_host(sources)
    whole = Facts("combined", "all sources")
    for part in ("host", "cpu", "software"):
        setattr(whole, part, best_values((facts.source, getattr(facts, part)) for facts in sources))
    by_trust = sorted(sources, key=lambda facts: (trust(facts.source, "numa"), repr(facts.numa_cpus)))
    whole.numa_cpus = next((facts.numa_cpus for facts in by_trust if facts.numa_cpus), {})
    whole.cpu.setdefault("numa_nodes", next((len(f.numa_cpus) or None for f in sources if f.source == "sysfs"), None))

    merged: dict[DeviceFacts, DeviceFacts] = {}
    gpus = [_gpu(claims, merged) for claims in join_gpus(sources)]
    whole.nics = [_device(claims, NicFacts(), merged) for claims in join_nics(sources)]
    whole.nics.sort(key=lambda nic: natural_order(nic.id))
    gpus = _in_order(gpus)
    owners = _fold_partitions(gpus)
    whole.gpus = [gpu for gpu in gpus if owners.get(gpu, gpu) is gpu]
    merged = {original: owners.get(device, device) for original, device in merged.items()}
    whole.problems = _account_for_lost(whole, (p for facts in sources for p in facts.problems))
    if not asked_drivers and all(gpu.hidden for gpu in whole.gpus):
        for gpu in whole.gpus:  # a mere copy of sysfs, in which nothing is hidden from anyone
            gpu.hidden = False
    _warn_of_gaps(whole)
    _number(whole.gpus, renumber=bool(owners))
    whole.pairs = _pairs(sources, merged, [*whole.gpus, *whole.nics])
    return whole


def _check_one_host(sources: Sequence[Facts]) -> None:
    marks: dict[str, dict[object, str]] = {}
    for facts in sources:
        found = {"the boot id": facts.host.get("boot_id"), "the name": short_name(facts.host.get("name") or "")}
        if facts.source in ("lscpu", "hwloc", "sysfs"):  # the other tools spell the model in their own ways
            found[f"the CPU in {facts.source}"] = facts.cpu.get("model")
            found[f"the GPUs in {facts.source}"] = frozenset(gpu.pci for gpu in facts.gpus)
        for what, value in found.items():
            if value and len(seen := marks.setdefault(what, {})) < 2:
                seen[value] = facts.origin
    for what, seen in marks.items():
        if len(seen) > 1:
            raise TopologyError(f"{' and '.join(seen.values())} disagree on {what}: is this evidence of two hosts?")


def _device(claims: Claims[_D], result: _D, merged: dict[DeviceFacts, DeviceFacts]) -> _D:
    vars(result).update(best_values((facts.source, vars(device)) for facts, device in claims.all))
    merged.update((device, result) for _, device in claims.all)
    return result


def _gpu(claims: Claims[GpuFacts], merged: dict[DeviceFacts, DeviceFacts]) -> GpuFacts:
    gpu = _device(claims, GpuFacts(), merged)
    gpu.hidden = all(device.hidden for _, device in claims.all)
    gpu.internals = best_values((facts.source, device.internals) for facts, device in claims.all)
    # `-L` has the slices' names and UUIDs, and `-q` their sizes.
    slices: dict[str, list[tuple[str, dict[str, object]]]] = {}
    for facts, device in claims.all:
        for part in device.partitions or ():
            slices.setdefault(part.id, []).append((facts.source, dict(part)))
    gpu.partitions = tuple(Partition(**best_values(slices[name])) for name in sorted(slices, key=natural_order))
    return gpu


def _fold_partitions(devices: list[GpuFacts]) -> dict[DeviceFacts, GpuFacts]:
    """For each device that is in truth a partition, the device that now stands for its whole GPU."""
    owners: dict[DeviceFacts, GpuFacts] = {}
    for name, vendor in VENDORS.items():
        own = [device for device in devices if device.vendor == name]
        if own and vendor.partitions.fold:
            owners.update(vendor.partitions.fold(own).items())
    return owners


def _in_order(gpus: list[GpuFacts]) -> list[GpuFacts]:
    if _has_own_indices(gpus):
        return sorted(gpus, key=lambda gpu: gpu.index or 0)
    return sorted(gpus, key=lambda g: (pci.address_order(g.pci or g.bus or ""), g.driver_nodes or (), g.index or 0))


def _has_own_indices(gpus: Sequence[GpuFacts]) -> bool:
    indices = {gpu.index for gpu in gpus}
    return None not in indices and len(indices) == len(gpus)


def _warn_of_gaps(whole: Facts) -> None:
    if not whole.gpus or whole.problems or not _has_own_indices(whole.gpus):
        return
    if vendor_named(whole.gpus[0].vendor).sources.number_without_gaps:
        indices = {gpu.index or 0 for gpu in whole.gpus}
        if gaps := set(range(max(indices))) - indices:
            warn(f"the evidence skips GPU {format_ranges(gaps)}, and no error says why")


def _number(gpus: list[GpuFacts], renumber: bool) -> None:
    if renumber or not _has_own_indices(gpus):
        for position, gpu in enumerate(gpus):
            gpu.index = position
    gpus.sort(key=lambda gpu: gpu.index or 0)


def _account_for_lost(whole: Facts, reported: Iterable[Problem]) -> list[Problem]:
    """A GPU that does not answer may still be on the bus, where it must not pass for a hidden one."""
    problems = sorted(set(reported), key=lambda problem: natural_order(problem.message))
    lost = [problem for problem in problems if problem.kind == "gpu"]
    hidden = [gpu for gpu in whole.gpus if gpu.hidden and vendor_named(gpu.vendor).sources.report_lost_gpus]
    named = [gpu for gpu in hidden if any(gpu.pci == problem.pci for problem in lost)]
    unnamed = [problem for problem in lost if not problem.pci]
    others = [gpu for gpu in hidden if gpu not in named]
    if len(others) == len(unnamed):
        for problem, gpu in zip(unnamed, others):
            problems[problems.index(problem)] = lost_gpu(problem.device, gpu.pci, problem.message.partition(": ")[2])
        named += others
    whole.gpus = [gpu for gpu in whole.gpus if gpu not in named]
    return problems


def _pairs(sources: Sequence[Facts], merged: dict[DeviceFacts, DeviceFacts], kept: list[DeviceFacts]) -> list[Pair]:
    position = {device: n for n, device in enumerate(kept)}
    claims: dict[tuple[int, int, str], list[tuple[Facts, Pair]]] = {}
    for facts in sources:
        for pair in facts.pairs:
            a, b = sorted(position.get(merged[end], -1) for end in (pair.a, pair.b))
            if a != b and a >= 0:
                topic = "distance" if pair.kind in PCIE_DISTANCES else pair.kind
                claims.setdefault((a, b, topic), []).append((facts, pair))
    _check_one_matrix(claims)
    pairs = []
    for (a, b, _), said in sorted(claims.items()):
        best = best_values((f.source, {"kind": p.kind, "count": p.count, "gbyte_s": p.gbyte_s}) for f, p in said)
        pairs.append(Pair(kept[a], kept[b], **best))
    return pairs


def _check_one_matrix(claims: dict[tuple[int, int, str], list[tuple[Facts, Pair]]]) -> None:
    """Two tables of one tool agree on a pair, except that `topo -mp` shows the PCIe distance behind an NV cell."""
    cells: dict[object, tuple[Facts, Pair]] = {}
    for (a, b, topic), said in claims.items():
        for facts, pair in said:
            for key in (topic, "shown") if facts.shows_best_links else (topic,):
                first, other = cells.setdefault((a, b, facts.source, key), (facts, pair))
                figures = ((other.kind, pair.kind), (other.count, pair.count), (other.gbyte_s, pair.gbyte_s))
                if first is not facts and any(x and y and x != y for x, y in figures):
                    raise TopologyError(
                        f"{first.origin} and {facts.origin} are different matrices: is this evidence of two hosts?"
                    )
