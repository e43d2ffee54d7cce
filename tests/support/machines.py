"""Made-up NVIDIA machines, and what NVML and nvidia-smi would say of them."""

import hashlib
import uuid
from dataclasses import dataclass, field, replace
from itertools import permutations

ANCESTORS = {"PIX": 10, "PXB": 20, "PHB": 30, "NODE": 40, "SYS": 50}


@dataclass
class Machine:
    """GPUs share a switch in pairs, and a NUMA node in halves. `answers` overrides NVML's."""

    name: str = "NVIDIA H100 80GB HBM3"
    device_id: int = 0x2330
    capability: str = "9.0"
    cores: int = 16896
    memory_mib: int = 81559
    gpus: int = 8
    wiring: str = "switch"  # switch, hidden (switch), pairs or pcie
    links: int = 18
    link_mb_s: int = 26562
    gen: int = 5
    fabric: tuple | None = (3, 0, 0, "0" * 32)  # state, status, clique, cluster
    c2c_links: int = 0
    slices: tuple = ()  # of GPU 0: profile, SMs, MiB
    peer_access: bool = True
    old_driver: bool = False
    serial: str = "a"
    answers: dict = field(default_factory=dict)

    def but(self, **changes):
        return replace(self, **changes)

    def pci(self, gpu):
        return f"0000:{0x10 * (gpu + 1) + 3:02x}:00.0"

    def uuid(self, gpu, prefix="GPU"):
        return f"{prefix}-{uuid.UUID(hashlib.sha256(f'{self.serial}{gpu}'.encode()).hexdigest()[:32])}"

    def numa(self, gpu):
        return 2 * gpu // self.gpus

    def distance(self, a, b):
        return "SYS" if self.numa(a) != self.numa(b) else "PIX" if a // 2 == b // 2 else "NODE"

    def cell(self, a, b):
        linked = self.wiring in ("switch", "hidden") or (self.wiring == "pairs" and a // 2 == b // 2)
        return " X " if a == b else f"NV{self.links}" if linked else self.distance(a, b)

    def has_peer_access(self, a, b):
        return self.peer_access or self.distance(a, b) == "PIX"

    def link_states(self):
        """A bridged card has links that are down by design, between those that are up."""
        return {"pcie": [], "pairs": [1, 1, 0] * (self.links // 2)}.get(self.wiring, [1] * self.links)

    def nvml(self):
        table = {"init": 0, "count": self.gpus, "driver": "580.65.06", "cuda": 13000, "fabric_v2": 0}
        for g in range(self.gpus):
            table |= {f"{key} {g}": value for key, value in self._gpu_answers(g).items()}
            table |= {f"max_clock {g} 1": 1980, f"max_clock {g} 2": 2619, f"clock {g} 1": 345, f"clock {g} 2": 2619}
            table |= self._link_answers(g)
        for a, b in permutations(range(self.gpus), 2):
            table[f"ancestor {a} {b}"] = ANCESTORS[self.distance(a, b)]
            table[f"peer {a} {b}"] = 0 if self.has_peer_access(a, b) else 1
        for slot, (profile, sms, mib) in enumerate(self.slices):
            about = {"uuid": self.uuid(f"0/{slot}", "MIG"), "name": f"{self.name} MIG {profile}", "sms": sms}
            about |= {"memory": mib << 20, "gpu_instance": slot + 1, "compute_instance": 0}
            table |= {f"{key} 0/{slot}": value for key, value in about.items()} | {"mig 0": 1, "mig_slots 0": 7}
        lines = (f"{key}={value}\n" for key, value in (table | self.answers).items() if value is not None)
        return "".join(lines).encode("latin-1")

    def _gpu_answers(self, g):
        node = self.numa(g)
        return {
            "open": 0,
            "name": self.name,
            "uuid": self.uuid(g),
            "vbios": "96.00.99.00.01",
            "pci": f"{self.pci(g)} {self.device_id:04x}10de",
            "capability": self.capability,
            "cores": self.cores,
            "memory": self.memory_mib << 20,
            "bus_bits": 5120,
            "gen": self.gen,
            "idle_gen": 1,
            "width": 16,
            "max_width": 16,
            "cpus": f"{48 * node}-{48 * node + 47}",
            "numa": f"{node}-{node}",
            "fabric": self.fabric and " ".join(map(str, self.fabric)),
        }

    def _link_answers(self, g):
        states, table = self.link_states(), {}
        for n, state in enumerate(states):
            table[f"link {g} {n}"] = state
            remotes = {"switch": f"0000:{5 + n % 4:02x}:00.0", "hidden": "ffffffff:ff:ff.0", "pairs": self.pci(g ^ 1)}
            table[f"remote {g} {n}"] = remotes[self.wiring]
            if not self.old_driver:
                table[f"remote_type {g} {n}"] = {"switch": 2, "hidden": 255, "pairs": 0}[self.wiring]
                table |= {f"field {g} 165 {n}": state, f"field {g} 164 {n}": self.link_mb_s}
        for n in range(self.c2c_links):
            table |= {f"field {g} 170 0": self.c2c_links, f"field {g} 171 {n}": 1, f"field {g} 172 {n}": 44712}
        return table if self.old_driver else table | {f"field {g} 91 0": len(states)}

    def smi(self):
        """Each output of nvidia-smi, by its options."""
        gpus = range(self.gpus)
        titles = [f"GPU {g}: {self.name} (UUID: {self.uuid(g)})\n" for g in gpus]
        rate = f"{self.link_mb_s / 1000:g} GB/s"
        links = "".join(f"\t Link {n}: {rate if up else '<inactive>'}\n" for n, up in enumerate(self.link_states()))
        slices = "".join(
            f"  MIG {profile}     Device  {n}: (UUID: {self.uuid(f'0/{n}', 'MIG')})\n"
            for n, (profile, *_) in enumerate(self.slices)
        )
        access = [["X" if a == b else "OK" if self.has_peer_access(a, b) else "NS" for b in gpus] for a in gpus]
        return {
            "-L": "".join(titles[:1]) + slices + "".join(titles[1:]),
            "nvlink -s": "".join(title + (links or "Device does not have or support Nvlink\n") for title in titles),
            "topo -m": matrix(
                [f"GPU{g}" for g in gpus],
                self.cell,
                [f"{48 * self.numa(g)}-{48 * self.numa(g) + 47}\t{self.numa(g)}\t\tN/A" for g in gpus],
            ),
            "topo -p2p r": "".join(f" \tGPU{g}" for g in gpus)
            + "".join(f"\n GPU{g}\t" + "\t".join(row) for g, row in enumerate(access)),
            "-q -x": '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n'
            "<nvidia_smi_log>\n<driver_version>580.65.06</driver_version><cuda_version>13.0</cuda_version>\n"
            + "".join(map(self._xml, gpus))
            + "</nvidia_smi_log>\n",
        }

    def _xml(self, g):
        state, status, clique, cluster = self.fabric or (0, 0, 0, "0" * 32)
        slices = "".join(
            f"<mig_device><multiprocessor_count>{sms}</multiprocessor_count>"
            f"<fb_memory_usage><total>{mib} MiB</total></fb_memory_usage></mig_device>"
            for _, sms, mib in (() if g else self.slices)
        )
        return f"""<gpu id="0000{self.pci(g).upper()}">
            <product_name>{self.name}</product_name><uuid>{self.uuid(g)}</uuid><serial>16500000{g}</serial>
            <mig_devices>{slices}</mig_devices><c2c_mode>{"Enabled" if self.c2c_links else "N/A"}</c2c_mode>
            <pci><pci_device_id>{self.device_id:04X}10DE</pci_device_id><pci_gpu_link_info>
            <pcie_gen><max_link_gen>{self.gen}</max_link_gen><current_link_gen>1</current_link_gen></pcie_gen>
            <link_widths><max_link_width>16x</max_link_width><current_link_width>16x</current_link_width>
            </link_widths></pci_gpu_link_info></pci>
            <fb_memory_usage><total>{self.memory_mib} MiB</total><free>1 MiB</free></fb_memory_usage>
            <fabric><state>{"Completed" if state == 3 else "N/A"}</state>
            <status>{"Insufficient Resources" if status else "Success"}</status>
            <cliqueId>{clique}</cliqueId><clusterUuid>{uuid.UUID(cluster)}</clusterUuid></fabric>
            <processes><process_info><process_name>/home/someone/train</process_name></process_info></processes>
            </gpu>\n"""


def matrix(labels, cell, tails=(), nics=()):
    """`nvidia-smi topo -m`, with its colour codes and its uneven tabs."""
    lines = ["\t\x1b[4m" + "\t".join(labels) + "\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m"]
    for a, label in enumerate(labels):
        tail = tails[a] if a < len(tails) else "\t\t\tN/A" if label.startswith("GPU") else "\t\t\t"
        lines.append("\t".join((label, *(" X " if a == b else cell(a, b) for b in range(len(labels))), tail)))
    lines += ["", "Legend:", "", "  X    = Self", "  PIX  = One bridge at most", "  NV#  = A set of # NVLinks", ""]
    lines += ["NIC Legend:", "", *(f"  NIC{n}: {name}" for n, name in enumerate(nics))] if nics else []
    return "\n".join(lines) + "\n"


H100 = Machine()
GB200 = Machine("NVIDIA GB200", 0x2941, "10.0", 19456, 189471, 4, "hidden", 18, 53125, c2c_links=5).but(
    fabric=(3, 0, 7, "00ff00aa" * 4)  # zero bytes, at which some bindings cut the UUID
)
BRIDGED = Machine("NVIDIA H100 PCIe", 0x2331, "9.0", 14592, 81559, 4, "pairs", 12, fabric=None)
PCIE = Machine("NVIDIA L40S", 0x26B9, "8.9", 18176, 46068, 4, "pcie", 0, gen=4, fabric=None, peer_access=False)
A100 = Machine("NVIDIA A100-SXM4-80GB", 0x20B2, "8.0", 6912, 81920, 8, "switch", 12, 25000, 4, fabric=None)
MIG = A100.but(gpus=1, wiring="pcie", slices=(("3g.40gb", 42, 40192), ("1g.10gb", 14, 9728)))
OLD = A100.but(name="A100-SXM4-80GB", old_driver=True)
LOST = H100.but(answers={"open 3": "!15"})
MISMATCH = H100.but(answers={"init": "!18"})
ALL = {"h100": H100, "gb200": GB200, "bridged": BRIDGED, "pcie": PCIE, "mig": MIG, "old": OLD}
ALL |= {"lost": LOST, "mismatch": MISMATCH}
