"""The facts of all sources, made into one account of the host."""

from collections.abc import Sequence
from typing import Any, TypeVar

from topology.host.identity import Claims, join_gpus, join_nics
from topology.host.lost_gpus import account_for_lost_gpus
from topology.host.makers import settle_vendors
from topology.host.numbering import in_order, number_gpus, warn_of_gaps
from topology.host.pairs import combine_pairs
from topology.host.precedence import best_values, trust
from topology.model.counters import highest
from topology.model.devices import Partition
from topology.model.errors import TopologyError
from topology.model.host import lost_gpu
from topology.model.names import natural_order, short_name
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, NicFacts
from topology.vendors import VENDORS

_Device = TypeVar("_Device", GpuFacts, NicFacts)
# The sources whose outputs can be compared by CPU model. The other tools spell the model in their own ways.
_COMPARABLE_SOURCES = ("lscpu", "hwloc", "sysfs")


def combine(sources: Sequence[Facts], asked_drivers: bool) -> Facts:
    """One account of the host, with each field from the most trusted source that has it.

    In the result each GPU's `index` is its final number, and each pair of devices has one fact of a kind.
    `asked_drivers` is false for evidence that no process of ours collected, such as pasted text.
    """
    _check_one_host(sources)
    settle_vendors(sources)
    _reconcile(sources)
    whole = _host_wide_facts(sources)

    combined_device: dict[DeviceFacts, DeviceFacts] = {}  # for each source's device, the one that it became
    listed_gpus = [_combine_gpu(claims, combined_device) for claims in join_gpus(sources)]
    nics = [_combine_device(claims, NicFacts(), combined_device) for claims in join_nics(sources)]
    whole.nics = sorted(nics, key=lambda nic: natural_order(nic.id))

    listed_gpus = in_order(listed_gpus)
    whole_gpu_of = _fold_partitions(listed_gpus)
    gpus = [gpu for gpu in listed_gpus if whole_gpu_of.get(gpu, gpu) is gpu]
    for original, device in combined_device.items():
        combined_device[original] = whole_gpu_of.get(device, device)

    whole.gpus, whole.problems = account_for_lost_gpus(gpus, sources)
    if not asked_drivers and all(gpu.hidden for gpu in whole.gpus):
        for gpu in whole.gpus:  # a mere copy of sysfs, in which nothing is hidden from anyone
            gpu.hidden = False
    if not whole.problems:
        warn_of_gaps(whole.gpus)
    number_gpus(whole.gpus, renumber=bool(whole_gpu_of))
    for gpu in whole.gpus:
        if gpu.failure:
            whole.problems.append(lost_gpu(f"gpu{gpu.index}", gpu.pci, f"its readings are {gpu.failure!r}"))
    for gpu in whole.gpus:  # a driver knows better than a table of PCI ids
        whole.other_accelerators.pop(gpu.pci or "", None)
    _place_below_acs(whole)
    whole.pairs = combine_pairs(sources, combined_device, [*whole.gpus, *whole.nics])
    return whole


def _check_one_host(sources: Sequence[Facts]) -> None:
    """Refuse sources that differ in something that one host has only one of."""
    origins_by_mark: dict[str, dict[object, str]] = {}
    for facts in sources:
        for mark, value in _marks_of_host(facts).items():
            if not value:
                continue
            origins = origins_by_mark.setdefault(mark, {})
            if len(origins) < 2:  # the message names two
                origins[value] = facts.origin
    for mark, origins in origins_by_mark.items():
        if len(origins) > 1:
            raise TopologyError(f"{' and '.join(origins.values())} disagree on {mark}: is this evidence of two hosts?")


def _marks_of_host(facts: Facts) -> dict[str, object]:
    """What tells this source's host from another, by the words that a message uses for it."""
    marks: dict[str, object] = {
        "the boot id": facts.host.get("boot_id"),
        "the name": short_name(facts.host.get("name") or ""),
    }
    if facts.source in _COMPARABLE_SOURCES:
        marks[f"the CPU in {facts.source}"] = facts.cpu.get("model")
        marks[f"the GPUs in {facts.source}"] = frozenset(gpu.pci for gpu in facts.gpus)
    return marks


def _reconcile(sources: Sequence[Facts]) -> None:
    for name, vendor in VENDORS.items():
        own = [facts for facts in sources if any(gpu.vendor == name for gpu in facts.gpus)] if vendor.reconcile else []
        if own and vendor.reconcile:
            vendor.reconcile(own)


def _host_wide_facts(sources: Sequence[Facts]) -> Facts:
    """All that is not about a device: the host itself, its CPUs and its software."""
    whole = Facts("combined", "all sources")
    whole.host = best_values((facts.source, facts.host) for facts in sources)
    whole.cpu = best_values((facts.source, facts.cpu) for facts in sources)
    whole.software = best_values((facts.source, facts.software) for facts in sources)
    whole.setup = best_values((facts.source, facts.setup) for facts in sources)
    for facts in sources:
        whole.linked_switches |= facts.linked_switches
        whole.buses_below |= facts.buses_below
        whole.other_accelerators |= facts.other_accelerators

    with_numa = [facts for facts in sources if facts.numa_cpus]
    if with_numa:
        most_trusted = min(with_numa, key=lambda facts: (trust(facts.source, "numa"), repr(facts.numa_cpus)))
        whole.numa_cpus = most_trusted.numa_cpus
    sysfs = next((facts for facts in sources if facts.source == "sysfs"), None)
    if sysfs and sysfs.numa_cpus:
        whole.cpu.setdefault("numa_nodes", len(sysfs.numa_cpus))
    return whole


def _place_below_acs(whole: Facts) -> None:
    """Note the devices below each bridge that redirects. One source may know the bridge, and another the devices."""
    addresses = sorted({device.pci for device in (*whole.gpus, *whole.nics) if device.pci})
    for bridge, redirects in whole.setup.get("acs", {}).items():
        if redirects and bridge in whole.buses_below:
            first, last = whole.buses_below[bridge]
            below = tuple(address for address in addresses if first <= address.rpartition(":")[0] <= last)
            whole.setup["below_acs"] = {bridge: below} | whole.setup.get("below_acs", {})


def _combine_device(
    claims: Claims[_Device], result: _Device, combined_device: dict[DeviceFacts, DeviceFacts]
) -> _Device:
    """Fill the blank `result` with the best of the claims, and note in `combined_device` what went into it."""
    vars(result).update(best_values((facts.source, vars(device)) for facts, device in claims.accounts))
    result.errors = highest(device.errors for _, device in claims.accounts)  # each source has counters of its own
    for _, device in claims.accounts:
        combined_device[device] = result
    return result


def _combine_gpu(claims: Claims[GpuFacts], combined_device: dict[DeviceFacts, DeviceFacts]) -> GpuFacts:
    gpu = _combine_device(claims, GpuFacts(), combined_device)
    gpu.hidden = all(device.hidden for _, device in claims.accounts)
    gpu.internals = best_values((facts.source, device.internals) for facts, device in claims.accounts)
    gpu.partitions = _combine_partitions(claims)
    return gpu


def _combine_partitions(claims: Claims[GpuFacts]) -> tuple[Partition, ...]:
    """Field by field, because `nvidia-smi -L` has the slices' names and UUIDs, and `-q` their sizes."""
    accounts: dict[str, list[tuple[str, dict[str, Any]]]] = {}
    for facts, gpu in claims.accounts:
        for partition in gpu.partitions or ():
            accounts.setdefault(partition.id, []).append((facts.source, dict(partition)))
    return tuple(Partition(**best_values(accounts[name])) for name in sorted(accounts, key=natural_order))


def _fold_partitions(devices: list[GpuFacts]) -> dict[DeviceFacts, GpuFacts]:
    """For each device that is in truth a partition, the device that now stands for its whole GPU."""
    whole_gpu_of: dict[DeviceFacts, GpuFacts] = {}
    for name, vendor in VENDORS.items():
        own = [device for device in devices if device.vendor == name]
        if own and vendor.partitions.fold:
            whole_gpu_of.update(vendor.partitions.fold(own).items())
    return whole_gpu_of
