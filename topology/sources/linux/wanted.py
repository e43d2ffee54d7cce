"""All that the probes of this folder may ask, for the collector to fetch. A test holds the probes to this table."""

from topology.sources.linux.counters import AER_FILES, PORT_COUNTERS
from topology.sources.linux.nics import DEVICE_NODES
from topology.sources.linux.process import NET_PLUGINS, VERBS_LIBRARY
from topology.sources.linux.setup import IOMMU_GROUPS
from topology.system.interface import TOPOLOGY_FILE_VARIABLE
from topology.system.process import of_process
from topology.system.wanted import BinaryFiles, Files, Links, Listings, LongFile, Wanted

_OF_EACH_CPU = "^(processor|model name|cpu|CPU part|CPU implementer|physical id|core id)[ \t]*:"
_NICS_AND_DMA_FUNCTIONS = "0x02*|0x0c06*|0x0801*"  # reading the VPD of some other devices has crashed them
_AER_DETAILS = "^([^TU]|T[^O]|U[^n]|Un[^s])"  # all but the totals and the unsupported requests
_USUAL_GIDS = "1 2 3 4 5 6 7"  # of some 256, for NCCL_IB_GID_INDEX

WANTED: tuple[Wanted, ...] = (
    Files("/proc/sys/kernel", "osrelease"),
    Files("/proc/sys/kernel/random", "boot_id"),
    Files("/proc", "version"),
    Files("/proc", "meminfo", without="^([^M]|M[^e]|Mem[^T])"),  # all but MemTotal
    Files("/etc", "os-release", without="^[^P]"),  # for PRETTY_NAME
    Files("/sys/class/dmi/id", "bios_vendor bios_version board_asset_tag"),
    LongFile("/proc/cpuinfo", then_only=_OF_EACH_CPU),
    Listings("/sys/devices/system/cpu"),
    Files("/sys/devices/system/cpu/cpu[0-9]*/topology", "physical_package_id thread_siblings_list"),
    Files("/sys/devices/system/cpu/cpu[0-9]*/cpufreq", "cpuinfo_max_freq"),
    Listings("/sys/devices/system/node"),
    Files("/sys/devices/system/node/node[0-9]*", "cpulist cpumap"),
    Listings("/sys/bus/pci/devices"),
    Links("/sys/bus/pci/devices/*"),
    Links("/sys/bus/pci/devices/*/physfn"),
    Files("/sys/bus/pci/devices/*", "class vendor device numa_node local_cpulist local_cpus iommu_group/type"),
    Files("/sys/bus/pci/devices/*", "max_link_speed max_link_width current_link_speed current_link_width", True),
    Files("/sys/bus/pci/devices/*", " ".join(AER_FILES.values()), without=_AER_DETAILS),
    BinaryFiles("/sys/bus/pci/devices/*", "vpd", _NICS_AND_DMA_FUNCTIONS),
    Listings("/sys/kernel/pci_switch_link/virtual_switch_links"),
    Listings("/sys/kernel/pci_switch_link/virtual_switch_links/*"),
    Listings("/sys/class/infiniband"),
    Links("/sys/class/infiniband/*"),
    Links("/sys/class/infiniband/*/device"),
    Files("/sys/class/infiniband/*", "node_guid sys_image_guid fw_ver", asks_device=True),
    Listings("/sys/class/infiniband/*/ports"),
    Files("/sys/class/infiniband/*/ports/*", "state rate link_layer", asks_device=True),
    Files("/sys/class/infiniband/*/ports/*/gids", "0"),
    Files("/sys/class/infiniband/*/ports/*/counters", " ".join(PORT_COUNTERS["counters"]), asks_device=True),
    Files("/sys/class/infiniband/*/ports/*/hw_counters", " ".join(PORT_COUNTERS["hw_counters"]), asks_device=True),
    Files("/sys/class/infiniband/*/ports/*/gids", _USUAL_GIDS),
    Files("/sys/class/infiniband/*/ports/*/gid_attrs/types", f"0 {_USUAL_GIDS}"),
    Links("/dev"),
    Listings("/dev/infiniband"),
    Files("/sys/class/infiniband_verbs/*", "ibdev"),
    Listings("/sys/class/net"),
    Links("/sys/class/net/*"),
    Links("/sys/class/net/*/device"),
    Links("/sys/class/net/*/master"),
    Files("/sys/class/net/*", "operstate speed", asks_device=True),
    Files("/sys/class/net/*/bonding", "mode"),
    Files("/sys/class/net/*", "mtu"),
    Links(IOMMU_GROUPS),
    Listings(IOMMU_GROUPS),
    *map(of_process, ("collector", "memlock", "capabilities", "shm", "settings")),
    of_process("closed", DEVICE_NODES),
    of_process("library", VERBS_LIBRARY),
    of_process("library", *NET_PLUGINS),
    LongFile(f"${{{TOPOLOGY_FILE_VARIABLE}}}"),
)
