"""The other vendors' output as it comes: from other releases, from sick devices, and cut or reflowed in a paste."""

import pytest

import topology
from tests.support.clusters import found
from tests.support.fakes import gputopo
from tests.support.other_vendors import BUSES, ascend, ascend_a3, kunlunxin, npu_table, square
from topology import TopologyError, TopologyWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*is not in the catalogue")


def gpus(t):
    return t.hosts[0].gpus


def test_long_cells_of_the_shown_matrix_stay_apart(write):
    shown = gputopo("show", write(ascend_a3()[1]["npu-smi"]["info -t topo"])).stdout
    assert ["gpu0", "X", "SIO", *["HCCS_SW"] * 6] in [line.split() for line in shown.splitlines()]


def test_the_table_of_an_ascend_950(read):
    table = """\
| npu-smi 25.7.rc1            Version: 25.7.rc1                                       |
| NPU ID | Name        | Health       | Power(W)    Temp(C)          Hugepages-Usage(page) |
|        |             | Bus-Id       | NPU Util(%) Memory-Usage(MB) HBM-Usage(MB)         |
| 0      | Ascend950PR | OK           | 200.0       40               0     / 0             |
|        |             | 0000:21:00.0 | 0           0    / 0         5000  / 131072        |
| 1      | Ascend950PR | OK           | 200.0       40               0     / 0             |
|        |             | 0000:11:00.0 | 0           0    / 0         5000  / 131072        |
| NPU ID | Process id  | Process name | Process memory(MB)                                 |
| 0      | 4242        | python       | 300                                                |
"""
    assert [(gpu.model, gpu.pci, gpu.memory_bytes) for gpu in gpus(read(table))] == [
        ("Ascend950PR", "0000:21:00.0", 128 << 30),
        ("Ascend950PR", "0000:11:00.0", 128 << 30),
    ]


def test_an_npus_health_may_be_any_word(read):
    chips = [(card, "", BUSES[card]) for card in range(3)]
    with pytest.warns(TopologyWarning, match="NPU 0 is 'ERROR'"):
        t = read(npu_table(chips, health={0: "ERROR", 2: "Unknown"}))
    assert [gpu.pci for gpu in gpus(t)] == ["0000:c1:00.0", "0000:c2:00.0", "0000:81:00.0"]
    assert [device for _, rule, device in found(t) if rule == "gpu-lost"] == ["gpu2"]


def test_a_table_of_npus_that_is_cut_off_takes_none_from_the_matrix(read):
    table, matrix = ascend()[1]["npu-smi"].values()
    with pytest.warns(TopologyWarning, match="NPUs may be cut off"):
        t = read(table[: table.index("| 5 ")], matrix)
    assert [bool(gpu.pci) for gpu in gpus(t)] == [True] * 5 + [False] * 3


def test_a_size_that_may_have_lost_digits_is_not_taken(read):
    table = npu_table([(0, "", 1)], "310P3")
    with pytest.warns(TopologyWarning, match="cut off"):
        assert gpus(read(table[: table.index("65536") + 3]))[0].memory_bytes is None


def test_a_matrix_of_unknown_cells_does_not_say_that_there_are_no_links(read):
    t = read(square(["NPU0", "NPU1"], lambda *_: "NA", "0-3"))
    assert ("note", "links-unread", None) in found(t)


def test_hy_smis_topology_gives_links_and_numa_nodes(read):
    links = square(["HCU[0]", "HCU[1]"], lambda *_: "HSW", diagonal="None")
    nodes = "".join(f"HCU[{n}]\t\t: Numa Node:  {3 * n}\nHCU[{n}]\t\t: Numa Affinity:  {3 * n}\n" for n in (0, 1))
    t = read(f"Link Type between HCUs\n{links}=====\n{nodes}")
    assert ([gpu.numa for gpu in gpus(t)], topology.path(t, 0, 1).kind) == ([(0,), (3,)], "HSW")


def test_a_dcu_without_readings_is_still_there(read):
    table = "HCU  Temp  AvgPwr  VRAM%  HCU%\n0  N/A  N/A  N/A  N/A\n1  50.0C  80.0W  0%  0.0%\n=====\n"
    assert [gpu.id for gpu in gpus(read(table))] == ["gpu0", "gpu1"]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [(lambda a, b: "HSL" if a < b else "PCIE", "PCIE the other way"), (lambda *_: "NEW", "'NEW'.* is no type of link")],
)
def test_hy_smis_link_types_are_known_and_the_same_both_ways(read, cell, cause):
    with pytest.raises(TopologyError, match=cause):
        read(square(["HCU[0]", "HCU[1]"], cell, diagonal="None"))


@pytest.mark.parametrize("memory", ["ERR! / ERR!", None])
def test_an_xpus_cache_is_never_taken_for_its_memory(read, memory):
    lines = kunlunxin()[1]["xpu-smi"][""].splitlines(keepends=True)
    lines[2] = lines[2].replace("100MiB / 98304MiB", memory) if memory else ""
    if memory:
        assert ("error", "gpu-lost", "gpu0") in found(read("".join(lines)))
    else:
        with pytest.raises(TopologyError, match="cut off"):
            read("".join(lines))


def test_the_older_table_of_xpus_may_be_cut_off(read):
    row = "| 0 | 0000:c1:00.0 | R300 | 02K | /dev/xpu0 | 0 % | 0 / 63 MB | 0 / 32768 MB |"
    with pytest.warns(TopologyWarning, match="XPUs may be cut off"):
        read(f"| DevID | PCI Addr | Model | SN | INODE | UseRate | L3 | Memory |\n{row}\n")


MX_PREAMBLE = "mx-smi  version: 2.2.9\n=== MetaX System Management Interface Log ===\nTimestamp : now\n"
MX_TABLE = """\
Attached GPUs : 2
| MX-SMI 2.2.9       Kernel Mode Driver Version: 3.4.4           |
| Board       Name | GPU Persist-M | Bus-id        | GPU-Util    |
| 0     MetaX C500 | 0         Off | 0000:0e:00.0  | 0%          |
| 50W / 350W       | 30C        P0 | 800/65536 MiB | Available   |
| 1     MetaX C500 | 1         Off | 0000:0f:00.0  | 0%          |
| 50W / 350W       | 30C        P0 | 800/65536 MiB | Available   |
| Process:                                                       |
"""


def test_mx_smis_table_may_be_double_spaced(read):
    assert [gpu.memory_bytes for gpu in gpus(read(MX_TABLE.replace("\n", "\n\n")))] == [64 << 30] * 2


def test_mx_smis_table_is_held_to_its_count(read):
    with pytest.warns(TopologyWarning, match="8 GPUs are attached, but its table has 2"):
        read(MX_TABLE.replace("GPUs : 2", "GPUs : 8"))


@pytest.mark.filterwarnings("error:skipped")
def test_the_lines_above_mx_smis_matrix_are_its_own(read):
    matrix = square(["GPU0", "GPU1"], lambda *_: "MX", "0-3")
    assert len(gpus(read(f"{MX_PREAMBLE}Attached GPUs : 2\nDevice link type matrix\n{matrix}"))) == 2


@pytest.mark.parametrize(
    ("output", "name"),
    [
        ("Total Count : 1\n\n  NPU ID     : 0\n  Chip Count : 1", "npu-smi's list"),
        ("NPU ID  Chip ID  Chip Logic ID  Chip Name\n0  0  0  Ascend 910B3", "npu-smi info -m"),
        ("| 0  910B3 | OK | 92.0  39  0 / 0 |\n| 0 | 0000:C1:00.0 | 0  0 / 0  3 / 65536 |", "without its header"),
        ("Attached XPUs : 8", "xpu-smi -q"),
        ("| XPU  Name  Persistence-M| Bus-Id  Disp.A | ECC |", "xpu-smi's table without its title"),
        (MX_TABLE.partition("3.4.4")[2], "mx-smi's table without its title"),
        ("GPU#0  MXC500  0000:0e:00.0  Available", "mx-smi's list"),
        ("HCU  DID  SSID  VBIOS  BUS", "hy-smi --showhw"),
        ("| GPU  Name | Bus-Id | Clock-SM  Clock-Mem |", "ixsmi's table"),
        ("| AIP  Name  Persistence-M| Bus-Id  Disp.A | Events|", "hl-smi's table"),
        ("| Card  VF  Name  Firmware | Bus-Id | Util |", "cnmon's table"),
        ("      Card0  Card1\nCard0  X  MLK\nCard1  MLK  X", "cnmon topo"),
        ('{"device_list": [{"vendor_name": "Intel(R) Corporation"}]}', "xpu-smi discovery"),
        ("GPU 0 : MTT S4000 (UUID : 1)", "mthreads-gmi's list"),
    ],
)
def test_output_that_is_not_read_never_passes_for_a_host_without_gpus(read, output, name):
    with pytest.raises(TopologyError, match=name):
        read(f"{output}\n", "Architecture: x86_64\nCPU(s): 8\nModel name: Xeon\n")


def test_intels_cards_are_told_from_its_cpus_displays_by_the_chip(read):
    names = ("Arrow Lake-P [Arc Pro 130T/140T]", "DG2 [Arc A770]", "Battlemage G21 [Intel Graphics]")
    listing = [f"0{bus}:00.0 VGA compatible controller: Intel Corporation {name}\n" for bus, name in enumerate(names)]
    assert [gpu.pci for gpu in gpus(read("".join(listing)))] == ["0000:01:00.0", "0000:02:00.0"]


def test_a_sick_npu_may_have_no_readings(read):
    table = npu_table([(0, "", 1), (1, "", 2)], health={0: "Critical"})
    table = table.replace("92.0        39", "NA          NA", 1).replace("46536/ 65536", "NA / NA", 1)
    t = read(table)
    assert (len(gpus(t)), [device for _, rule, device in found(t) if rule == "gpu-lost"]) == (2, ["gpu0"])


def test_other_output_below_the_table_of_npus_is_no_row_of_it(read):
    table = npu_table([(0, "", 1)]).replace("24.1.rc3", "21.0.4").partition("| NPU     Chip")[0]
    below = "0000:01:00.0 Processing accelerators [1200]: Device [19e5:d802]\n1 job running 3 days\n"
    assert [gpu.model for gpu in gpus(read(table + below))] == ["Ascend 910B3"]


def test_a_container_may_have_one_of_the_cards_that_have_two_chips(read):
    t = read(npu_table([(4, 2, 1), (4, 3, 1)], "310P3", "Device"), square(["NPU1", "NPU4"], lambda *_: "PHB"))
    assert [gpu.id for gpu in gpus(t)] == ["gpu2", "gpu3"]
