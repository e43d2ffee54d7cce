"""GPUs as NVML describes them. Any field, or any one GPU, may fail without losing the others."""

import uuid
from collections import Counter
from collections.abc import Iterator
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

# Field ids and enumerations from nvml.h. The bindings' own constants vary by release, and one is a tuple.
_COMMON_SPEED, _LINK_COUNT, _SWITCH_LINKS, _LINK_SPEED, _LINK_STATE = 90, 91, 147, 164, 165
_C2C_COUNT, _C2C_STATE, _C2C_SPEED = 170, 171, 172
_SM_CLOCK, _MEMORY_CLOCK = 1, 2
_REMOTE_GPU, _REMOTE_CPU, _REMOTE_SWITCH = 0, 1, 2
_LINK_UP = (1, 2)  # active, or asleep until there is traffic
_PEER_READ, _PEER_WRITE = 0, 1
_PEER_REFUSALS = range(1, 6)  # 0 is OK, and 6 is unknown
_MAX_LINKS, _MASK_WORDS = 36, 64
_DISTANCES = {0: "PIX", 10: "PIX", 20: "PXB", 30: "PHB", 40: "NODE", 50: "SYS"}
_FABRIC_STATES = {1: "not started", 2: "in progress", 3: "completed"}
_LOST = (nvml_library.GPU_IS_LOST, nvml_library.RESET_REQUIRED, interface.HUNG)


class _Device:
    """One GPU's answers. A failure gives None; one that means the GPU is gone is also remembered."""

    def __init__(self, system: System, index: int) -> None:
        self.key, self._system = str(index), system
        self.gpu = GpuFacts(index=index, vendor="nvidia")
        opened = nvml_library.ask(system, "open", self.key)
        self.failure = opened if opened.code else None
        self.links: list[int] = []

    def get(self, call: str, *arguments: int | str, slot: int | None = None) -> Any:
        if self.failure:
            return None
        answer = nvml_library.ask(self._system, call, self.key if slot is None else f"{self.key}/{slot}", *arguments)
        if answer.code in _LOST:
            self.failure = answer
        return None if answer.code else answer.value

    def field(self, field: int, link: int = 0) -> Any:
        return self.get("field", field, link)


def read_nvml(system: System) -> Facts:
    """NVML must have been initialised."""
    facts = Facts("nvml", "NVML")
    driver, cuda = (nvml_library.ask(system, call) for call in ("driver", "cuda"))
    facts.software["driver"] = None if driver.code else driver.value
    facts.software["cuda"] = None if cuda.code else f"{cuda.value // 1000}.{cuda.value % 1000 // 10}"
    count = nvml_library.ask(system, "count")
    if count.code:
        facts.problems.append(Problem(kind="driver", message=f"NVML cannot count the GPUs: {count.value}"))
        return facts
    devices = []
    for index in range(count.value):
        devices.append(device := _Device(system, index))
        _describe(device)
        if device.failure and device.failure.code != nvml_library.NO_PERMISSION:  # that one is merely not ours
            after_hang = device.failure.code == interface.HUNG and any(
                d.failure == device.failure for d in devices[:-1]
            )
            cause = "not asked, since NVML hung" if after_hang else device.failure.value
            facts.problems.append(lost_gpu(f"gpu{index}", device.gpu.pci, cause))
    answering = [device for device in devices if not device.failure]
    facts.gpus = [device.gpu for device in answering]
    lost = {device.gpu.pci for device in devices if device.failure and device.gpu.pci}
    for device in answering:
        _follow_links(device, facts, lost)
    facts.pairs += (pair for a, b in combinations(answering, 2) for pair in _relation(a, b))
    if not facts.problems and (hung := next((d.failure for d in answering if d.failure), None)):
        facts.problems.append(Problem(kind="driver", message=f"links are missing: {hung.value}"))
    return facts


def _address(numbers: list[int] | None) -> str | None:
    return pci.address("{:04x}:{:02x}:{:02x}.0".format(*numbers)) if numbers and any(numbers[:3]) else None


def _mask(words: list[int] | None) -> tuple[int, ...] | None:
    return set_bits(sum(word << 64 * position for position, word in enumerate(words or ()))) or None


def _describe(device: _Device) -> None:
    gpu, get = device.gpu, device.get
    if numbers := get("pci"):
        gpu.pci, gpu.pci_id = _address(numbers), fields.pci_id(numbers[3])
    gpu.model, gpu.uuid, gpu.vbios = get("name") or None, get("uuid") or None, get("vbios") or None
    if capability := get("capability"):
        gpu.arch = "sm_{}{}".format(*capability)
    gpu.cores = get("cores") or None
    gpu.memory_bytes, gpu.memory_bus_bits = get("memory") or None, get("bus_bits") or None
    gpu.max_sm_mhz, gpu.max_memory_mhz = (get("max_clock", c) or None for c in (_SM_CLOCK, _MEMORY_CLOCK))
    gpu.sm_mhz, gpu.memory_mhz = (get("clock", c) or None for c in (_SM_CLOCK, _MEMORY_CLOCK))
    # The current generation falls at idle, while the maximum width ignores a narrow slot.
    gpu.pcie_gen, gpu.pcie_width = get("pcie_gen") or None, get("pcie_width") or None
    gpu.pcie_max_width = get("pcie_max_width") or None
    gpu.cpus, gpu.numa = _mask(get("cpu_mask", _MASK_WORDS)), _mask(get("numa_mask", _MASK_WORDS, 0))
    if fabric := get("fabric"):
        state, status, cluster, clique = fabric
        fields.set_fabric(gpu, _FABRIC_STATES.get(state), status == 0, str(uuid.UUID(cluster)), clique)
    _count_links(device)
    _read_c2c(device)
    if (get("mig_mode") or [0])[0]:
        gpu.partitions = tuple(_slices(device))


def _count_links(device: _Device) -> None:
    """NVML's link version has two numberings, so the rate is never taken from it."""
    gpu, present = device.gpu, device.field(_LINK_COUNT)
    states = {}
    for link in range(_MAX_LINKS if present is None else min(present, _MAX_LINKS)):
        state = device.field(_LINK_STATE, link)
        if state is not None or (state := device.get("link_state", link)) is not None:
            states[link] = state
    if present and not states:
        return  # the links exist but cannot be asked about, as under MIG
    device.links = [link for link, state in states.items() if state in _LINK_UP]
    gpu.active_links, gpu.down_links = len(device.links), len(states) - len(device.links)
    if device.links and (speed := device.field(_LINK_SPEED, device.links[0]) or device.field(_COMMON_SPEED)):
        gpu.link_gbyte_s = nvlink_gbyte_s(speed / 1000)


def _read_c2c(device: _Device) -> None:
    links = range(min(device.field(_C2C_COUNT) or 0, _MAX_LINKS))
    if speeds := [device.field(_C2C_SPEED, link) for link in links if device.field(_C2C_STATE, link) != 0]:
        device.gpu.on_chip_link, device.gpu.chip_links = True, len(speeds)
        device.gpu.chip_link_gbyte_s = sum(speeds) / 1000 if all(speeds) else None


def _slices(device: _Device) -> Iterator[Partition]:
    for slot in range(min(device.get("mig_slots") or 0, 64)):
        if name := device.get("uuid", slot=slot):
            ids = [device.get(call, slot=slot) for call in ("gpu_instance", "compute_instance")]
            yield Partition(
                id=f"mig{slot}",
                instance=None if None in ids else "{}/{}".format(*ids),
                uuid=name,
                profile=(device.get("name", slot=slot) or "").partition(" MIG ")[2] or None,
                sm_count=device.get("slice_sms", slot=slot) or None,
                memory_bytes=device.get("memory", slot=slot) or None,
            )


def _follow_links(device: _Device, facts: Facts, lost: set[str]) -> None:
    """Go by the far end's type, then by the count of switch links, and only then by its address."""
    gpu = device.gpu
    known = {other.pci: other for other in facts.gpus if other.pci}
    all_switched = bool(device.links) and device.field(_SWITCH_LINKS) == len(device.links)
    ends: Counter[str] = Counter()
    for link in device.links:
        kind = device.get("link_remote_type", link)
        if kind == _REMOTE_CPU:
            ends["cpu"] += 1
        elif kind == _REMOTE_SWITCH or (all_switched and kind != _REMOTE_GPU):
            ends["switch"] += 1
        else:
            address = _address(device.get("link_remote_pci", link))
            if address and address != pci.HIDDEN_SWITCH and (kind == _REMOTE_GPU or address in known):
                ends[address] += 1
            elif kind != _REMOTE_GPU and address not in lost:
                ends["switch"] += 1
    if device.failure or gpu.active_links is None:
        return
    gpu.peers_known = True
    gpu.switch_links, gpu.cpu_links = ends.pop("switch", 0), ends.pop("cpu", 0)
    for address, links in ends.items():
        if address not in known and address not in lost:  # hidden from this process by a cgroup
            known[address] = GpuFacts(pci=address, vendor="nvidia", hidden=True)
            facts.gpus.append(known[address])
        if address in known:
            facts.pairs.append(Pair(gpu, known[address], NVLINK.kind, links))


def _relation(a: _Device, b: _Device) -> Iterator[Pair]:
    if distance := _DISTANCES.get(a.get("ancestor", b.key)):
        yield Pair(a.gpu, b.gpu, distance)
    if any(a.get("peer_status", b.key, access) in _PEER_REFUSALS for access in (_PEER_READ, _PEER_WRITE)):
        yield Pair(a.gpu, b.gpu, "NO_PEER")
