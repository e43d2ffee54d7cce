"""Made-up hosts of Ascend, Kunlunxin and Hygon: their sysfs, and what their tools would print."""

from itertools import product

from tests.support.sysfs import Sysfs, amd

BUSES = (0xC1, 0xC2, 0x81, 0x82, 0x01, 0x02, 0x41, 0x42)  # the tools' order is not the bus's


def on_the_bus(pci_class, pci_id, buses=BUSES):
    """Each device has a root port of its own. Those of buses from 0x80 are on the second socket, with a NIC."""
    tree = Sysfs()
    for slot, bus in enumerate(buses, 1):
        root = f"{bus & 0xC0:02x}"
        tree.device(f"{root} {root}:{slot:02x}.0 {bus:02x}:00.0", pci_class, pci_id, numa=bus >> 7, gen=4)
    tree.rdma("e0 e0:01.0 e1:00.0", "mlx5_0", rate=200, numa=1)
    return tree


def square(labels, cell, affinity=None, diagonal="X"):
    rows = ["\t".join(["", *labels, *["CPU Affinity"] * bool(affinity)])]
    for a, label in enumerate(labels):
        cells = [diagonal if a == b else cell(a, b) for b in range(len(labels))]
        rows.append("\t".join([label, *cells, *([affinity] if affinity else [])]))
    return "\n".join(rows) + "\n"


def npu_table(chips, name="910B3", column="", health=None):
    """`chips` are each a card's number, the cell under `column`, and a bus."""
    rule = "+" + "=" * 27 + "+" + "=" * 15 + "+" + "=" * 52 + "+"
    lines = [
        "| npu-smi 24.1.rc3                 Version: 24.1.rc3                                             |",
        "| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|",
        f"| Chip  {column:20}| Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |",
        rule,
    ]
    for position, (card, number, bus) in enumerate(chips):
        state = (health or {}).get(position, "OK")
        lines.append(f"| {card:<5} {name:20}| {state:14}| 92.0        39                0    / 0             |")
        lines += [f"| 0     {number!s:20}| 0000:{bus:02X}:00.0  | 0           0    / 0          46536/ 65536  |", rule]
    lines.append("| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |")
    lines.append("| 0       0                 | 4242          | python                   | 43000                   |")
    return "\n".join(lines) + "\n"


def ascend(cell=lambda a, b: "HCCS", cards=range(8), health=None):
    """Eight 910Bs, of which the tool shows these."""
    outputs = {
        "info": npu_table([(card, "", BUSES[card]) for card in cards], health=health),
        "info -t topo": square([f"NPU{card}" for card in range(8)], cell, "0-3"),
    }
    tree = on_the_bus("1200", "19e5:d802")
    tree.device("70 70:01.0 75:00.0", "1200", "19e5:a250")  # the CPU's engine for compression
    return tree, {"npu-smi": outputs}


def ascend_a3():
    chips = [(die // 2, die, BUSES[die]) for die in range(8)]
    matrix = square([f"Phy-ID{die}" for die in range(8)], lambda a, b: "SIO" if a // 2 == b // 2 else "HCCS_SW")
    outputs = {"info": npu_table(chips, "Ascend910", "Phy-ID"), "info -t topo": matrix}
    return on_the_bus("1200", "19e5:d803"), {"npu-smi": outputs}


def ascend_duos():
    """Two inference cards, each with two chips behind one PCI function. The matrix is one of cards."""
    chips = [
        (card, 2 * position + chip, BUSES[position]) for (position, card), chip in product(enumerate((1, 4)), (0, 1))
    ]
    outputs = {"info": npu_table(chips, "310P3", "Device"), "info -t topo": square(["NPU1", "NPU4"], lambda *_: "PHB")}
    return on_the_bus("1200", "19e5:d500", BUSES[:2]), {"npu-smi": outputs}


def kunlunxin(cell=lambda a, b: "XL" if a // 4 == b // 4 else "SYS"):
    lines = ["| XPU-SMI               Driver Version: 5.0.21.21    XPU-RT Version: N/A      |"]
    for number, bus in enumerate(sorted(BUSES)):
        lines += [
            f"|   {number}  P800 OAM           N/A   | 00000000:{bus:02X}:00.0 N/A |                    0 |",
            "| N/A   37C  N/A     86W / 400W |    100MiB / 98304MiB |      0%      Default |",
            "|                               |      0MiB /    96MiB |             Disabled |",
        ]
    lines.append("| Processes:                                                                  |")
    outputs = {"": "\n".join(lines) + "\n", "topo -m": square([f"XPU{number}" for number in range(8)], cell, "0-3")}
    return on_the_bus("1200", "1d22:3688"), {"xpu-smi": outputs}


def hygon(cell=lambda a, b: "HSL" if a // 4 == b // 4 else "PCIE", in_kfd=BUSES):
    tree = on_the_bus("0b40", "1d94:6210")
    for path, content in amd(in_kfd, device_id=0x6210).files.items():
        if "/kfd/" in path:
            tree.files[path] = content.replace(b"vendor_id 4098", b"vendor_id 7572").replace(b"90402", b"90208")
    card = '"Card Series": "K100_AI", "Card Vendor": "Chengdu Haiguang IC Design", "vram Total Memory (MiB)": "65520"'
    cards = ", ".join(f'"card{n}": {{"PCI Bus": "0000:{bus:02x}:00.0", {card}}}' for n, bus in enumerate(in_kfd))
    outputs = {
        "--showbus --showproductname --showmeminfo vram --json": f"{{{cards}}}\n",
        "--showtopotype": square([f"DCU{number}" for number in range(len(in_kfd))], cell, diagonal="0"),
    }
    return tree, {"hy-smi": outputs}
