"""NVML's calls through pynvml. Each comes back as plain data or an error code, so that it can be recorded.

A device is named by its index ("0"), and a MIG slice by both of its indices ("0/3"), because NVML's
handles can be neither compared nor stored.
"""

import ctypes
from typing import Any

from topology.system import interface
from topology.system.interface import Answer
from topology.vendors.nvidia import nvml_library

# Calls that take a device and integers, and return a number, a string or a list: our name, and NVML's.
_PLAIN = {
    "name": "Name",
    "uuid": "UUID",
    "vbios": "VbiosVersion",
    "capability": "CudaComputeCapability",
    "cores": "NumGpuCores",
    "bus_bits": "MemoryBusWidth",
    "clock": "ClockInfo",
    "max_clock": "MaxClockInfo",
    "pcie_gen": "MaxPcieLinkGeneration",
    "pcie_width": "CurrPcieLinkWidth",
    "pcie_max_width": "MaxPcieLinkWidth",
    "cpu_mask": "CpuAffinity",
    "numa_mask": "MemoryAffinity",
    "link_state": "NvLinkState",
    "link_remote_type": "NvLinkRemoteDeviceType",
    "gpu_instance": "GpuInstanceId",
    "compute_instance": "ComputeInstanceId",
    "mig_mode": "MigMode",
    "mig_slots": "MaxMigDeviceCount",
    "virtualization": "VirtualizationMode",
    "ecc_errors": "TotalEccErrors",
    "remapped_rows": "RemappedRows",
    "retirement_pending": "RetiredPagesPendingStatus",
    "pcie_replays": "PcieReplayCounter",
    "clock_reasons": "CurrentClocksThrottleReasons",  # every driver has this name, and only newer ones "Event"
}
_UNION_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")  # by nvmlValueType_t
_FABRIC_FIELDS: list[Any] = [
    ("cluster", ctypes.c_ubyte * 16),
    ("status", ctypes.c_uint),
    ("clique", ctypes.c_uint),
    ("state", ctypes.c_ubyte),
]


# Most releases of the bindings lay these two out wrongly, and then read every state as "unsupported".
class _FabricV1(ctypes.Structure):
    _fields_ = _FABRIC_FIELDS


class _FabricV2(ctypes.Structure):
    _fields_ = [("version", ctypes.c_uint), *_FABRIC_FIELDS, ("health", ctypes.c_uint)]


class NvmlCalls:
    """A loaded NVML. The calls that need more than a change of name are its methods."""

    def __init__(self) -> None:
        import pynvml

        self.api = pynvml
        self._handles: dict[str, Any] = {}

    def answer(self, call: str, arguments: tuple[Any, ...]) -> Answer:
        """Make one call by our name for it. Any failure comes back as an error code with its text."""
        try:
            if call in _PLAIN:
                function = getattr(self.api, f"nvmlDeviceGet{_PLAIN[call]}")
                value = function(self._handle(arguments[0]), *arguments[1:])
            else:
                value = getattr(self, call)(*arguments)
        except self.api.NVMLError as error:
            return Answer(error.value, self.api.NVMLError._errcode_to_string.get(error.value, "error"))
        except AttributeError:  # bindings older than the call
            return Answer(nvml_library.FUNCTION_NOT_FOUND, "Function Not Found")
        except UnicodeDecodeError:  # as names were under WSL with driver 555
            return Answer(nvml_library.UNKNOWN, nvml_library.UNREADABLE_TEXT)
        if isinstance(value, tuple | ctypes.Array):
            value = list(value)  # as it would come back from a capture's JSON
        return Answer(interface.OK, value)

    def _handle(self, device: str) -> Any:
        """NVML's handle for a GPU ("0") or a MIG slice ("0/3"), which is asked for only once."""
        if device not in self._handles:
            gpu, _, slot = device.partition("/")
            if slot:
                handle = self.api.nvmlDeviceGetMigDeviceHandleByIndex(self._handle(gpu), int(slot))
            else:
                handle = self.api.nvmlDeviceGetHandleByIndex(int(gpu))
            self._handles[device] = handle
        return self._handles[device]

    def init(self) -> None:
        """Start NVML. This fails where no driver is loaded."""
        self.api.nvmlInit()

    def shutdown(self) -> None:
        """Release NVML."""
        self.api.nvmlShutdown()

    def count(self) -> Any:
        """The number of GPUs."""
        return self.api.nvmlDeviceGetCount()

    def driver(self) -> Any:
        """The driver's version, such as "550.54.15"."""
        return self.api.nvmlSystemGetDriverVersion()

    def cuda(self) -> Any:
        """The newest CUDA that the driver supports, as a number: 12040 is 12.4."""
        return self.api.nvmlSystemGetCudaDriverVersion()

    def open(self, device: str) -> None:
        """Get a GPU's handle, to learn whether it answers at all."""
        self._handle(device)

    def memory(self, device: str) -> Any:
        """The device's total memory, in bytes."""
        return self.api.nvmlDeviceGetMemoryInfo(self._handle(device)).total

    def pci(self, device: str) -> list[int]:
        """The device's PCI domain, bus, device number and combined device and vendor id."""
        return _pci_numbers(self.api.nvmlDeviceGetPciInfo(self._handle(device)))

    def link_remote_pci(self, device: str, link: int) -> list[int]:
        """The same numbers as `pci` gives, for the far end of an NVLink."""
        return _pci_numbers(self.api.nvmlDeviceGetNvLinkRemotePciInfo(self._handle(device), link))

    def field(self, device: str, field: int, scope: int) -> Any:
        """One value by its field id. For a field of a link, `scope` is the link's number."""
        (entry,) = self.api.nvmlDeviceGetFieldValues(self._handle(device), [(field, scope)])
        return self._value_of(entry)

    def link_fields(self, device: str, field: int, *links: int) -> list[Any]:
        """One field of several links, in one call."""
        entries = self.api.nvmlDeviceGetFieldValues(self._handle(device), [(field, link) for link in links])
        return [self._value_of(entry) for entry in entries]

    def _value_of(self, entry: Any) -> Any:
        if entry.nvmlReturn or entry.valueType >= len(_UNION_MEMBERS):  # a failed field does not raise
            raise self.api.NVMLError(entry.nvmlReturn or nvml_library.UNKNOWN)
        return getattr(entry.value, _UNION_MEMBERS[entry.valueType])

    def link_counters(self, device: str, counter: int, *links: int) -> list[Any]:
        """One error counter of several links, from the call of the generations that have no field for it."""
        return [self.api.nvmlDeviceGetNvLinkErrorCounter(self._handle(device), link, counter) for link in links]

    def sram_worn(self, device: str) -> bool:
        """Whether the SRAM has had more uncorrectable errors than NVIDIA allows a sound GPU."""
        status = self.api.c_nvmlEccSramErrorStatus_v1_t()
        self.api.nvmlDeviceGetSramEccErrorStatus(self._handle(device), ctypes.byref(status))
        return bool(status.bThresholdExceeded)

    def repair_pending(self, device: str) -> bool:
        """Whether a spare memory channel or TPC waits for a reset to take a faulty one's place."""
        return any(self.api.nvmlDeviceGetRepairStatus(self._handle(device)))

    def ancestor(self, a: str, b: str) -> Any:
        """The level of the PCIe tree at which two GPUs meet."""
        return self.api.nvmlDeviceGetTopologyCommonAncestor(self._handle(a), self._handle(b))

    def peer_status(self, a: str, b: str, capability: int) -> Any:
        """Whether one GPU has a kind of peer access to another: 0 if so, or else the reason why not."""
        return self.api.nvmlDeviceGetP2PStatus(self._handle(a), self._handle(b), capability)

    def slice_sms(self, device: str) -> Any:
        """The number of SMs in a MIG slice."""
        return self.api.nvmlDeviceGetAttributes(self._handle(device)).multiprocessorCount

    def fabric(self, device: str) -> list[Any]:
        """The GPU's NVSwitch fabric registration: state, status, cluster UUID in hex, and clique id."""
        try:
            info = self._fabric_v2(device)
        except (self.api.NVMLError, AttributeError):  # drivers before 550
            info = _FabricV1()
            self.api.nvmlDeviceGetGpuFabricInfo(self._handle(device), ctypes.byref(info))
        return [info.state, info.status, bytes(info.cluster).hex(), info.clique]

    def fabric_health(self, device: str) -> Any:
        """The mask that says what is wrong with the GPU's fabric."""
        return self._fabric_v2(device).health

    def _fabric_v2(self, device: str) -> ctypes.Structure:
        version = (2 << 24) | ctypes.sizeof(_FabricV2)  # as nvml.h's NVML_STRUCT_VERSION packs it
        info = _FabricV2(version=version)
        self.api.nvmlDeviceGetGpuFabricInfoV(self._handle(device), ctypes.byref(info))
        return info


def _pci_numbers(info: Any) -> list[int]:
    """The integers of an nvmlPciInfo_t. Its text members can be unprintable, so they are not read."""
    return [info.domain, info.bus, info.device, info.pciDeviceId]
