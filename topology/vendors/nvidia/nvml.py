"""GPUs as NVML describes them. Any field, or any one GPU, may fail without losing the others."""

import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from topology.model.devices import Partition
from topology.model.host import Problem, lost_gpu
from topology.model.ranges import set_bits
from topology.sources import pci
from topology.sources.facts import Facts, GpuFacts, Pair
from topology.system import interface
from topology.system.interface import System
from topology.vendors.nvidia import fields, nvml_library
from topology.vendors.nvidia.links import NVLINK, nvlink_gbyte_s
from topology.vendors.nvidia.nvml_errors import read_errors
from topology.vendors.nvidia.setup import IMEX_CHANNELS

# Field ids and enumerations from nvml.h. The bindings' own constants vary by release, and one is a tuple.
_COMMON_SPEED = 90  # MB/s
_LINK_COUNT = 91
_SWITCH_LINKS = 147
_LINK_SPEED = 164  # MB/s
_LINK_STATE = 165
_C2C_COUNT = 170
_C2C_STATE = 171
_C2C_SPEED = 172  # MB/s
_SM_CLOCK, _MEMORY_CLOCK = 1, 2
_REMOTE_GPU, _REMOTE_CPU, _REMOTE_SWITCH = 0, 1, 2
_LINK_UP = (1, 2)  # active, or asleep until there is traffic
_PEER_READ, _PEER_WRITE = 0, 1
_PEER_REFUSALS = range(1, 6)  # 0 is OK, and 6 is unknown
_MAX_LINKS = 36
_MAX_MIG_SLOTS = 64
_MASK_WORDS = 64  # how many 64-bit words of an affinity mask are asked for
_NUMA_NODE_SCOPE = 0
# The level of two GPUs' common ancestor, as `nvidia-smi topo -m` names it.
_PCIE_DISTANCES = {0: "PIX", 10: "PIX", 20: "PXB", 30: "PHB", 40: "NODE", 50: "SYS"}
_FABRIC_STATES = {1: "not started", 2: "in progress", 3: "completed"}
_LOST = (nvml_library.GPU_IS_LOST, nvml_library.RESET_REQUIRED, interface.HUNG)
_NOT_OURS = (nvml_library.NO_PERMISSION, nvml_library.BLOCKED_BY_SYSTEM)
_IDENTITY_CALLS = ("pci", "uuid", "name")  # a sound GPU may fail other calls for no known reason, but not these
_VGPU_GUEST = 2
# The fabric's health mask has two bits for each fault, in this order, and they are 1 where the GPU has it.
_FABRIC_FAULTS = (fields.DEGRADED_BANDWIDTH, None, fields.UNHEALTHY_ROUTE)


class _Device:
    """One GPU's answers. A failure gives None; one that means the GPU is gone is also remembered."""

    def __init__(self, system: System, index: int) -> None:
        self._system = system
        self.key = str(index)
        self.gpu = GpuFacts(index=index, vendor="nvidia")
        opened = nvml_library.ask(system, "open", self.key)
        self.failure = opened if opened.code else None
        self.active_links: list[int] = []

    def get(self, call: str, *arguments: int | str, slot: int | None = None) -> Any:
        """The answer to a call about this GPU, or about the MIG slice in one of its slots."""
        if self.failure:
            return None
        key = self.key if slot is None else f"{self.key}/{slot}"
        answer = nvml_library.ask(self._system, call, key, *arguments)
        is_unknown_error = answer.code == nvml_library.UNKNOWN and answer.value != nvml_library.UNREADABLE_TEXT
        if answer.code in _LOST or (is_unknown_error and call in _IDENTITY_CALLS and slot is None):
            self.failure = answer
        return None if answer.code else answer.value

    def field(self, field: int, link: int = 0) -> Any:
        """One of the values that NVML offers by field id."""
        return self.get("field", field, link)


def read_nvml(system: System) -> Facts:
    """The GPUs, their links and the driver's versions, from an NVML that has been initialised."""
    facts = Facts("nvml", "NVML")
    facts.software.update(_versions(system))
    count = nvml_library.ask(system, "count")
    if count.code:
        facts.problems.append(Problem(kind="driver", message=f"NVML cannot count the GPUs: {count.value}"))
        return facts

    devices: list[_Device] = []
    for index in range(count.value):
        device = _Device(system, index)
        _describe(device)
        problem = _lost_gpu_problem(device, devices)
        if problem:
            facts.problems.append(problem)
        devices.append(device)

    answering = [device for device in devices if not device.failure]
    lost_addresses = {device.gpu.pci for device in devices if device.failure and device.gpu.pci}
    facts.gpus = [device.gpu for device in answering]
    for device in answering:
        _follow_links(device, facts, lost_addresses)
    for a, b in combinations(answering, 2):
        facts.pairs.extend(_pcie_pairs(a, b))

    if any(gpu.nvlink_domain for gpu in facts.gpus):
        facts.host["shares_gpu_memory"] = bool(system.entries(IMEX_CHANNELS))

    _note_late_failure(facts, answering, "links")
    for device in answering:  # last, so that a sick GPU's hanging counters cost no part of the graph
        device.gpu.errors = read_errors(device.get, device.active_links)
    _note_late_failure(facts, answering, "error counters")
    return facts


def _note_late_failure(facts: Facts, devices: Sequence[_Device], missing: str) -> None:
    """Say what is missing because a GPU that had been described stopped answering."""
    for device in devices:
        if device.failure and not facts.problems:
            message = f"{missing} are missing: {device.failure.value} (gpu{device.key})"
            facts.problems.append(Problem(kind="driver", message=message))


def _versions(system: System) -> dict[str, str | None]:
    """The driver's version and CUDA's, which NVML gives as a number: 12040 is 12.4."""
    driver = nvml_library.ask(system, "driver")
    cuda = nvml_library.ask(system, "cuda")
    return {
        "driver": None if driver.code else driver.value,
        "cuda": None if cuda.code else f"{cuda.value // 1000}.{cuda.value % 1000 // 10}",
    }


def _lost_gpu_problem(device: _Device, earlier: Sequence[_Device]) -> Problem | None:
    """The problem of a GPU that did not answer. One that this process may not open is merely not ours."""
    failure = device.failure
    if not failure or failure.code in _NOT_OURS:
        return None
    cause = failure.value
    if failure.code == interface.HUNG and any(other.failure == failure for other in earlier):
        cause = "not asked, since NVML hung"
    return lost_gpu(f"gpu{device.key}", device.gpu.pci, cause)


def _pci_address(numbers: list[int] | None) -> str | None:
    """The address from NVML's domain, bus and device numbers. All zeros means that it has none."""
    if not numbers or not any(numbers[:3]):
        return None
    return pci.address("{:04x}:{:02x}:{:02x}.0".format(*numbers))


def _affinity(words: list[int] | None) -> tuple[int, ...] | None:
    """The CPUs or NUMA nodes in a mask of 64-bit words, lowest word first."""
    mask = 0
    for position, word in enumerate(words or ()):
        mask += word << (64 * position)
    return set_bits(mask) or None


def _describe(device: _Device) -> None:
    """Fill in all that NVML says of one GPU alone. A reading of 0 or "" is unknown."""
    _read_identity(device)
    _read_sizes_and_clocks(device)
    _read_host_attachment(device)
    _read_fabric(device)
    _count_links(device)
    _read_c2c(device)
    mig_modes = device.get("mig_mode")  # the current one, then the pending one
    if mig_modes and mig_modes[0]:
        device.gpu.partitions = tuple(_mig_slices(device))


def _read_identity(device: _Device) -> None:
    gpu = device.gpu
    pci_numbers = device.get("pci")
    if pci_numbers:
        gpu.pci = _pci_address(pci_numbers)
        gpu.pci_id = fields.pci_id(pci_numbers[3])
    gpu.model = device.get("name") or None
    gpu.uuid = device.get("uuid") or None
    gpu.virtual = device.get("virtualization") == _VGPU_GUEST or None
    gpu.vbios = device.get("vbios") or None
    capability = device.get("capability")
    if capability:
        gpu.arch = "sm_{}{}".format(*capability)


def _read_sizes_and_clocks(device: _Device) -> None:
    gpu = device.gpu
    gpu.cores = device.get("cores") or None
    gpu.memory_bytes = device.get("memory") or None
    gpu.memory_bus_bits = device.get("bus_bits") or None
    gpu.max_sm_mhz = device.get("max_clock", _SM_CLOCK) or None
    gpu.max_memory_mhz = device.get("max_clock", _MEMORY_CLOCK) or None
    gpu.sm_mhz = device.get("clock", _SM_CLOCK) or None
    gpu.memory_mhz = device.get("clock", _MEMORY_CLOCK) or None


def _read_host_attachment(device: _Device) -> None:
    """The PCIe link, and the CPUs and NUMA nodes that are nearest."""
    gpu = device.gpu
    # The current generation falls at idle, while the maximum width ignores a narrow slot.
    gpu.pcie_gen = device.get("pcie_gen") or None
    gpu.pcie_width = device.get("pcie_width") or None
    gpu.pcie_max_width = device.get("pcie_max_width") or None
    gpu.cpus = _affinity(device.get("cpu_mask", _MASK_WORDS))
    gpu.numa = _affinity(device.get("numa_mask", _MASK_WORDS, _NUMA_NODE_SCOPE))


def _read_fabric(device: _Device) -> None:
    """The GPU's registration with an NVSwitch fabric."""
    fabric = device.get("fabric")
    if fabric:
        state, status, cluster, clique = fabric
        succeeded = status == 0
        fields.set_fabric(device.gpu, _FABRIC_STATES.get(state), succeeded, str(uuid.UUID(cluster)), clique)
    if device.gpu.fabric_state == "ready":
        mask = device.get("fabric_health") or 0
        faults = [fault for place, fault in enumerate(_FABRIC_FAULTS) if fault and (mask >> 2 * place) & 3 == 1]
        device.gpu.fabric_faults = tuple(faults) or None


def _count_links(device: _Device) -> None:
    """Count the NVLinks that are up and down, and find one link's rate."""
    gpu = device.gpu
    link_count = device.field(_LINK_COUNT)
    states = _link_states(device, _MAX_LINKS if link_count is None else min(link_count, _MAX_LINKS))
    if link_count and not states:
        return  # the links exist but cannot be asked about, as under MIG
    device.active_links = [link for link, state in states.items() if state in _LINK_UP]
    gpu.active_links = len(device.active_links)
    gpu.down_links = len(states) - gpu.active_links
    if not device.active_links:
        return
    # NVML's link version has two numberings, so the rate is never taken from it.
    mbyte_s = device.field(_LINK_SPEED, device.active_links[0]) or device.field(_COMMON_SPEED)
    if mbyte_s:
        gpu.link_gbyte_s = nvlink_gbyte_s(mbyte_s / 1000)


def _link_states(device: _Device, link_count: int) -> dict[int, int]:
    """The state of each link that has one: all at once where all have the field, or else one by one."""
    if link_count and (at_once := device.get("link_fields", _LINK_STATE, *range(link_count))):
        return dict(enumerate(at_once))
    states = {}
    for link in range(link_count):
        state = device.field(_LINK_STATE, link)
        if state is None:
            state = device.get("link_state", link)
        if state is not None:
            states[link] = state
    return states


def _read_c2c(device: _Device) -> None:
    """The chip-to-chip links to a Grace CPU. A link of unknown state counts as up."""
    link_count = min(device.field(_C2C_COUNT) or 0, _MAX_LINKS)
    speeds_mbyte_s = []
    for link in range(link_count):
        if device.field(_C2C_STATE, link) != 0:
            speeds_mbyte_s.append(device.field(_C2C_SPEED, link))
    if speeds_mbyte_s:
        gpu = device.gpu
        gpu.on_chip_link = True
        gpu.chip_links = len(speeds_mbyte_s)
        gpu.chip_link_gbyte_s = sum(speeds_mbyte_s) / 1000 if all(speeds_mbyte_s) else None


def _mig_slices(device: _Device) -> Iterator[Partition]:
    slot_count = min(device.get("mig_slots") or 0, _MAX_MIG_SLOTS)
    for slot in range(slot_count):
        slice_uuid = device.get("uuid", slot=slot)
        if not slice_uuid:
            continue  # an empty slot
        gpu_instance = device.get("gpu_instance", slot=slot)
        compute_instance = device.get("compute_instance", slot=slot)
        instance = None
        if gpu_instance is not None and compute_instance is not None:
            instance = f"{gpu_instance}/{compute_instance}"
        name = device.get("name", slot=slot) or ""  # "NVIDIA A100-SXM4-40GB MIG 1g.5gb"
        yield Partition(
            id=f"mig{slot}",
            instance=instance,
            uuid=slice_uuid,
            profile=name.partition(" MIG ")[2] or None,
            sm_count=device.get("slice_sms", slot=slot) or None,
            memory_bytes=device.get("memory", slot=slot) or None,
        )


def _follow_links(device: _Device, facts: Facts, lost_addresses: set[str]) -> None:
    """Record where a GPU's NVLinks lead: to switches, to a CPU, or to other GPUs."""
    gpu = device.gpu
    by_address = {other.pci: other for other in facts.gpus if other.pci}
    far_ends = _count_far_ends(device, set(by_address), lost_addresses)
    if device.failure or gpu.active_links is None:
        return
    gpu.peers_known = True
    gpu.switch_links = far_ends.pop("switch", 0)
    gpu.cpu_links = far_ends.pop("cpu", 0)
    for address, links in far_ends.items():
        peer = by_address.get(address)
        if peer is None:
            if address in lost_addresses:
                continue
            peer = GpuFacts(pci=address, vendor="nvidia", hidden=True)  # hidden from this process by a cgroup
            facts.gpus.append(peer)
        facts.pairs.append(Pair(gpu, peer, NVLINK.kind, links))


def _count_far_ends(device: _Device, gpu_addresses: set[str], lost_addresses: set[str]) -> Counter[str]:
    """How many links end at "cpu", at "switch", and at each GPU's address.

    It goes by the far end's type, then by the count of switch links, and only then by the far end's address.
    """
    far_ends: Counter[str] = Counter()
    if not device.active_links:
        return far_ends
    all_switched = device.field(_SWITCH_LINKS) == len(device.active_links)
    if all_switched and device.get("link_remote_type", device.active_links[0]) == _REMOTE_SWITCH:
        return Counter(switch=len(device.active_links))  # two answers agree, so the other links need not be asked
    for link in device.active_links:
        remote_type = device.get("link_remote_type", link)
        reported_as_gpu = remote_type == _REMOTE_GPU
        if remote_type == _REMOTE_CPU:
            far_ends["cpu"] += 1
        elif remote_type == _REMOTE_SWITCH or (all_switched and not reported_as_gpu):
            far_ends["switch"] += 1
        else:
            address = _pci_address(device.get("link_remote_pci", link))
            is_gpu = reported_as_gpu or address in gpu_addresses
            if is_gpu and address and address != pci.HIDDEN_SWITCH:
                far_ends[address] += 1
            elif not reported_as_gpu and address not in lost_addresses:
                far_ends["switch"] += 1
    return far_ends


def _pcie_pairs(a: _Device, b: _Device) -> Iterator[Pair]:
    """How far apart two GPUs are over PCIe, and whether peer access between them is refused."""
    distance = _PCIE_DISTANCES.get(a.get("ancestor", b.key))
    if distance:
        yield Pair(a.gpu, b.gpu, distance)
    for access in (_PEER_READ, _PEER_WRITE):
        if a.get("peer_status", b.key, access) in _PEER_REFUSALS:
            yield Pair(a.gpu, b.gpu, "NO_PEER")
            return
