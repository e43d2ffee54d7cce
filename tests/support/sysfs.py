"""Made-up /sys and /proc trees."""

from topology.system.tree import MemoryTree

SPEEDS = {1: "2.5 GT/s PCIe", 3: "8.0 GT/s PCIe", 4: "16.0 GT/s PCIe", 5: "32.0 GT/s PCIe"}
XEON = "vendor_id: GenuineIntel\ncpu family: 6\nmodel: 143\nmodel name: Xeon 8480\nflags: lm sse2 avx fma avx512f"


class Sysfs:
    def __init__(self, sockets=2, cores=4, cpuinfo=XEON, khz=2_000_000):
        self.files, self.links = {}, {}
        total = sockets * cores
        self.write("/proc", cpuinfo="".join(f"processor: {n}\n{cpuinfo}\n\n" for n in range(2 * total)))
        self.write("/proc", meminfo="MemTotal:  1048576 kB")
        for cpu in range(2 * total):
            core, folder = cpu % total, f"/sys/devices/system/cpu/cpu{cpu}"
            siblings = f"{core},{core + total}"
            self.write(f"{folder}/topology", physical_package_id=core // cores, thread_siblings_list=siblings)
            self.write(f"{folder}/cpufreq", cpuinfo_max_freq=khz)
        for node in range(sockets):
            self.write(f"/sys/devices/system/node/node{node}", cpulist=f"{node * cores}-{(node + 1) * cores - 1}")

    def write(self, folder, **files):
        self.files |= {f"{folder}/{name}": f"{value}\n".encode() for name, value in files.items() if value is not None}

    def device(self, chain, pci_class, pci_id, numa=0, gen=5, width=16, now_gen=None, max_width=16, **files):
        """`chain` is "ROOT BRIDGE... DEVICE", each a bus and slot such as "10:00.0". Returns its folder."""
        root, *addresses = chain.split()
        folder = f"/sys/devices/pci0000:{root}"
        for address in addresses:
            folder += f"/0000:{address}"
            self.links[f"/sys/bus/pci/devices/0000:{address}"] = folder
            if f"{folder}/class" not in self.files:
                self.write(folder, **{"class": "0x060400"}, numa_node=numa, **self._link(5, 16, 5, 16))
        vendor, device = pci_id.split(":")
        self.write(folder, **{"class": f"0x{pci_class}00"}, vendor=f"0x{vendor}", device=f"0x{device}", **files)
        self.write(folder, **self._link(gen, width, now_gen or gen, max_width))
        return folder

    @staticmethod
    def _link(gen, width, now_gen, max_width):
        speeds = {"max_link_speed": SPEEDS[gen], "current_link_speed": SPEEDS[now_gen]}
        return speeds | {"max_link_width": max_width, "current_link_width": width}

    def rdma(self, chain, name, rate=400, up=True, layer="InfiniBand", guid=1, pci_id="15b3:1021", **options):
        device = self.device(chain, "0207" if layer == "InfiniBand" else "0200", pci_id, **options)
        self.links[f"/sys/class/infiniband/{name}"] = folder = f"{device}/infiniband/{name}"
        self.links[f"{folder}/device"] = device
        self.write(folder, node_guid=f"a088:c203:0000:{guid:04x}", fw_ver="28.39.1002")
        state = "4: ACTIVE" if up else "1: DOWN"
        self.write(f"{folder}/ports/1", rate=f"{rate} Gb/sec (4X NDR)", state=state, link_layer=layer)
        return device

    def ethernet(self, chain, name, mbit_s=25000, state="up", **options):
        device = self.device(chain, "0200", "8086:159b", **options)
        self.links[f"/sys/class/net/{name}"] = folder = f"{device}/net/{name}"
        self.links[f"{folder}/device"] = device
        self.write(folder, speed=mbit_s, operstate=state)

    def interface(self, device, name, mbit_s, state="up", bond=None, mode="802.3ad 4"):
        """A network interface of the PCI device in that folder, perhaps as a member of a bond."""
        self.links[f"/sys/class/net/{name}"] = folder = f"{device}/net/{name}"
        self.links[f"{folder}/device"] = device
        self.write(folder, speed=mbit_s, operstate=state)
        if bond:
            self.links[f"{folder}/master"] = self.links[f"/sys/class/net/{bond}"] = f"/sys/devices/virtual/net/{bond}"
            self.write(f"/sys/devices/virtual/net/{bond}/bonding", mode=mode)

    def device_nodes(self, *names):
        """A /dev in which only these RDMA devices can be opened."""
        self.write("/dev", null="")
        for number, name in enumerate(names):
            self.write("/dev/infiniband", **{f"uverbs{number}": ""})
            self.write(f"/sys/class/infiniband_verbs/uverbs{number}", ibdev=name)

    def kfd_node(self, number, links=(), bank=None, caches=(), **properties):
        folder = f"/sys/class/kfd/kfd/topology/nodes/{number}"
        parts = {"": [properties], "/io_links": links, "/mem_banks": [bank] if bank else [], "/caches": caches}
        for kind, entries in parts.items():
            for n, entry in enumerate(entries):
                text = "\n".join(f"{key} {value}" for key, value in entry.items())
                self.write(f"{folder}{kind}/{n}" if kind else folder, properties=text)

    def system(self):
        return MemoryTree(self.files, self.links)

    def save(self, root):
        for path, content in self.files.items():
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            (root / path[1:]).write_bytes(content)
        for path, target in self.links.items():
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            (root / path[1:]).symlink_to(target)
        return root


def hgx(machine, nic=lambda gpu: {}):
    """The tree of a `Machine`: each GPU shares a switch with a NIC, whose options `nic` can change."""
    tree = Sysfs()
    for gpu in range(machine.gpus):
        bus, numa = 0x10 * (gpu + 1), machine.numa(gpu)
        switch = f"{bus:02x} {bus:02x}:01.0 {bus + 1:02x}:00.0"
        chain = f"{switch} {bus + 2:02x}:00.0 {machine.pci(gpu)[5:]}"
        tree.device(
            chain, "0302", f"10de:{machine.device_id:04x}", numa, now_gen=1, local_cpulist=f"{4 * numa}-{4 * numa + 3}"
        )
        options = {"numa": numa, "guid": gpu + 1} | nic(gpu)
        tree.rdma(f"{switch} {bus + 2:02x}:01.0 {bus + 4:02x}:00.0", f"mlx5_{gpu}", **options)
    tree.ethernet("00 00:01.0 01:00.0", "eth0")
    return tree


def amd(buses=(0x65, 0x05, 0x46, 0x26), partitions=1, weight=lambda a, b: 15, device_id=0x74A1, mb_s=50000):
    """MI300Xs in KFD's order, which is not that of their buses. Nodes 0 and 1 are CPUs."""
    tree = Sysfs()
    nodes = [(gpu, part) for gpu in range(len(buses)) for part in range(partitions)]
    for cpu in (0, 1):
        tree.kfd_node(cpu, cpu_cores_count=8, simd_count=0)
    for number, (gpu, part) in enumerate(nodes, 2):
        bus, numa = buses[gpu], buses[gpu] // 0x40
        links = [{"type": 2, "node_to": numa, "weight": 20, "min_bandwidth": 312, "max_bandwidth": 64000}]
        for far, (peer, _) in enumerate(nodes, 2):
            cost = 13 if peer == gpu else 41 if partitions > 1 else weight(gpu, peer)
            rate = {13: 819200, 15: mb_s}.get(cost, 0)
            if far != number:
                links.append({"type": 11, "node_to": far, "weight": cost, "min_bandwidth": rate, "max_bandwidth": rate})
        tree.kfd_node(
            number,
            links,
            {"heap_type": 1, "size_in_bytes": (192 << 30) // partitions, "width": 8192, "mem_clk_max": 1300},
            [
                {"level": 1, "size": 16, "type": 9},
                {"level": 1, "size": 32, "type": 9},
                {"level": 2, "size": 4096, "type": 9},
            ],
            simd_count=1216 // partitions,
            simd_per_cu=4,
            array_count=32 // partitions,
            simd_arrays_per_engine=1,
            num_xcc=8 // partitions,
            max_waves_per_simd=8,
            wave_front_size=64,
            gfx_target_version=90402,
            vendor_id=0x1002,
            device_id=device_id,
            hive_id=0xABC,
            location_id=bus << 8 | part,
            unique_id=0xA0B0C0D0E0F01000 + gpu,
            max_engine_clk_fcompute=2100,
        )
        clocks = {"pp_dpm_sclk": "S: 132Mhz *\n0: 500Mhz\n1: 2100Mhz", "pp_dpm_mclk": "0: 900Mhz *\n1: 1300Mhz"}
        modes = {"current_compute_partition": "CPX" if partitions > 1 else "SPX", "current_memory_partition": "NPS1"}
        chain = f"{bus - 1:02x} {bus - 1:02x}:01.0 {bus:02x}:00.0"
        tree.device(chain, "1200", f"1002:{device_id:04x}", numa, vbios_version=f"113-M300-{gpu}", **clocks, **modes)
    return tree
