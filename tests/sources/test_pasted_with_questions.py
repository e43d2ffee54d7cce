"""The tools whose output people paste when a job is slow."""

import pytest

import topology
from tests.support.clusters import found
from tests.support.machines import H100, PCIE
from topology import TopologyError, TopologyWarning
from topology.health.gaps import not_checked


def bridge(slot, first, last, kind, acs="-"):
    return f"""{slot} PCI bridge: Broadcom / LSI PEX890xx PCIe Gen 5 Switch (rev b0)
\tNUMA node: 0
\tBus: primary={slot[:2]}, secondary={first}, subordinate={last}, sec-latency=0
\tCapabilities: [68] Express (v2) {kind} Port, MSI 00
\t\tLnkCap:\tPort #1, Speed 32GT/s, Width x16, ASPM L1
\t\tLnkSta:\tSpeed 32GT/s, Width x16
\t\tACSCtl:\tSrcValid+ TransBlk- ReqRedir{acs} CmpltRedir{acs} UpstreamFwd- EgressCtrl- DirectTrans-

"""


def device(line, speed="32GT/s", width=16, more=""):
    return f"""{line}
\tNUMA node: 0
\t\tLnkCap:\tPort #0, Speed 32GT/s, Width x16, ASPM L1
\t\tLnkSta:\tSpeed {speed}, Width x{width}
{more}
"""


GPU = "13:00.0 3D controller: NVIDIA Corporation GH100 [H100 SXM5 80GB] (rev a1)"
NIC = "14:00.0 Ethernet controller: Mellanox Technologies MT2910 Family [ConnectX-7]"


def verbose(acs="-", of_nic="", **link):
    ports = bridge("12:00.0", "13", "13", "Downstream", acs) + bridge("12:01.0", "14", "14", "Downstream", acs)
    above = bridge("10:01.0", "11", "14", "Root") + bridge("11:00.0", "12", "14", "Upstream")
    return above + ports + device(GPU, **link) + device(NIC, more=of_nic)


PLAIN = f"""02:00.0 VGA compatible controller: ASPEED Technology, Inc. ASPEED Graphics Family (rev 52)
05:00.0 Bridge: NVIDIA Corporation GH100 [H100 NVSwitch] (rev a1)
{GPU}
{NIC}
14:00.2 Ethernet controller: Mellanox Technologies ConnectX Family mlx5Gen Virtual Function
"""
NUMBERED = """0000:13:00.0 3D controller [0302]: NVIDIA Corporation Device [10de:2330] (rev a1)
0000:14:00.0 Infiniband controller [0207]: Mellanox Technologies Device [15b3:1021]
"""
DEVINFO = """hca_id:\tmlx5_0
\ttransport:\t\t\tInfiniBand (0)
\tfw_ver:\t\t\t\t28.39.2048
\tnode_guid:\t\t\ta088:c203:0000:0001
\t\tport:\t1
\t\t\tstate:\t\t\tPORT_ACTIVE (4)
\t\t\tactive_mtu:\t\t1024 (3)
\t\t\tlink_layer:\t\tEthernet
\t\t\tactive_width:\t\t4X (2)
\t\t\tactive_speed:\t\t100.0 Gbps (128)
"""
IBSTATUS = """Infiniband device 'mlx5_0' port 1 status:
\tdefault gid:\t fe80:0000:0000:0000:a088:c203:0000:0001
\tstate:\t\t 4: ACTIVE
\tphys state:\t 5: LinkUp
\trate:\t\t 400 Gb/sec (4X NDR)
\tlink_layer:\t Ethernet
"""
TO_NETDEV = "0000:14:00.0 mlx5_0 (MT4129 - MCX75310AAS) ConnectX-7 fw 28.39.2048 port 1 (ACTIVE) ==> ens1 (Up)\n"
RDMA_LINK = "link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev ens1\n"
NUMACTL = """available: 3 nodes (0-2)
node 0 cpus: 0 1 2 3
node 0 size: 1024 MB
node 1 cpus: 4 5 6 7
node 1 size: 1024 MB
node 2 cpus:
node 2 size: 97280 MB
"""
P2P_TEST = """[P2P (Peer-to-Peer) GPU Bandwidth Latency Test]
Device: 0, NVIDIA L40S, pciBusID: 33, pciDeviceID: 0, pciDomainID:0
Device: 1, NVIDIA L40S, pciBusID: 13, pciDeviceID: 0, pciDomainID:0
Device=0 CANNOT Access Peer Device=1
Device=1 CANNOT Access Peer Device=0
"""


def amd_table(*rows):
    lines = [
        "| AMD-SMI 26.0.2+39589fda      amdgpu version: Linuxver ROCm version: 7.0.2    |",
        "| BDF                        GPU-Name | Mem-Uti   Temp   UEC       Power-Usage |",
        "| GPU  HIP-ID  OAM-ID  Partition-Mode | GFX-Uti    Fan               Mem-Usage |",
    ]
    for number, (address, mode) in enumerate(rows):
        lines.append(f"| {address} ...Instinct MI300X OAM | 0 %      40 °C   0           142/750 W |")
        lines.append(f"|   {number}       5       7        {mode} | 0 %        N/A           283/196592 MB |")
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("listing", [PLAIN, NUMBERED, verbose()], ids=["plain", "-nn", "-vvv"])
def test_lspci_has_one_gpu_and_one_nic_among_its_lookalikes(read, listing):
    [host] = read(listing).hosts
    assert [(gpu.pci, gpu.product) for gpu in host.gpus] == [("0000:13:00.0", "H100-SXM")]
    assert [(nic.pci, nic.rdma) for nic in host.nics] == [("0000:14:00.0", True)]


def test_lspci_gives_the_tree_and_tells_an_idle_link_from_a_narrow_one(read):
    assert topology.path(read(verbose()), 0, "host/0000:14:00.0").kind == "PIX"
    assert found(read(verbose(speed="2.5GT/s (downgraded)"))) == []
    assert found(read(verbose(width=8))) == [("warning", "pcie-degraded", "gpu0")]


def test_lspci_shows_acs(read):
    assert found(read(verbose("+"))) == [("warning", "acs", None)]
    assert found(read(verbose("+", of_nic="\t\tATSCtl:\tEnable+, Smallest Translation Unit: 00\n"))) == []


def test_acs_on_bridges_whose_buses_were_filtered_out_is_left_open(read):
    filtered = "".join(line for line in verbose("+").splitlines(True) if "ACSCtl" in line or not line[0].isspace())
    t = read(filtered, TO_NETDEV)
    assert "acs" not in [rule for _, rule, _ in found(t)]
    assert any("0000:12:00.0" in gap.what and "ACS is on" in gap.what for gap in not_checked(t))


def test_a_filtered_lspci_joins_a_fuller_list(read):
    assert len(read(NUMBERED, H100.smi()["-q -x"]).hosts[0].gpus) == 8


def test_the_tree_of_lspci_is_refused_by_name(read):
    with pytest.raises(TopologyError, match="lspci -t"):
        read("-[0000:00]-+-00.0\n           +-01.0-[01]----00.0\n")


@pytest.mark.parametrize("output", [DEVINFO, IBSTATUS, TO_NETDEV, RDMA_LINK])
def test_each_rdma_tool_gives_the_nic_and_its_state(read, output):
    down = output.replace("ACTIVE", "DOWN")
    assert [(nic.id, nic.active) for text in (output, down) for nic in read(text).hosts[0].nics] == [
        ("mlx5_0", True),
        ("mlx5_0", False),
    ]


def test_all_in_one_paste_are_one_host_with_one_nic(read):
    [host] = read("\n".join([verbose(), DEVINFO, IBSTATUS, TO_NETDEV, RDMA_LINK, NUMACTL])).hosts
    [nic] = host.nics
    assert (nic.id, nic.interface, nic.pci, nic.network) == ("mlx5_0", "ens1", "0000:14:00.0", "roce")
    assert (nic.rate_gbit_s, nic.rdma_mtu_bytes) == (400, 1024)


def test_two_hosts_ports_in_one_paste_are_refused(read):
    with pytest.raises(TopologyError, match="two hosts"):
        read(DEVINFO + DEVINFO.replace(":0001", ":0002"))


def test_numactl_leaves_out_a_gpus_memory(read):
    [host] = read(NUMACTL).hosts
    assert (host.cpu.numa_nodes, host.cpu.threads, host.memory_bytes) == (2, 8, 2 << 30)
    with pytest.raises(TopologyError, match="cut off"):
        read(NUMACTL[: NUMACTL.index("node 2")])


def refused(t):
    return {frozenset(pair) for pair in t.hosts[0].layout.no_peer_access}


@pytest.mark.parametrize(("mode", "pairs"), [("r", 4), ("w", 4), ("n", 0), ("a", 0)])
def test_peer_access_counts_in_the_modes_that_ask_for_it(read, mode, pairs):
    outputs = PCIE.smi()
    t = read(f"{outputs['topo -m']}\n$ nvidia-smi topo -p2p {mode}\n{outputs['topo -p2p r']}")
    assert len(refused(t)) == pairs


def test_without_its_command_only_a_named_refusal_counts(read):
    matrix = PCIE.smi()["topo -p2p r"]
    assert len(refused(read(matrix.replace("NS", "CNS")))) == 4
    with pytest.warns(TopologyWarning, match="topo -p2p r"):
        assert refused(read(matrix)) == set()
    with pytest.raises(TopologyError, match="cut off"):
        read(matrix.rpartition("\n")[0])


def test_the_p2p_tests_gpus_join_by_address_and_not_by_cudas_numbers(read):
    t = read(P2P_TEST, PCIE.smi()["-q -x"])
    assert (len(t.ranks), refused(t)) == (4, {frozenset({"gpu0", "gpu2"})})


def test_amd_smis_table(read):
    [host] = read(amd_table(("0000:05:00.0", "SPX/NPS1"), ("0000:26:00.0", "SPX/NPS1"))).hosts
    assert [(gpu.product, gpu.memory_bytes >> 20) for gpu in host.gpus] == [("MI300X", 196592)] * 2
    assert (host.software.driver, host.software.rocm) == (None, "7.0.2")


def test_its_partitions_are_one_gpu_whose_memory_is_not_counted_twice(read):
    [gpu] = read(amd_table(("0000:05:00.0", "DPX/NPS1"), ("0000:05:00.1", "N/A"))).hosts[0].gpus
    assert len(gpu.partitions) == 2
    assert (gpu.memory_bytes or 0) <= 192 << 30


def test_a_p2p_test_of_some_gpus_is_left_out_where_nothing_says_which(read):
    with pytest.warns(TopologyWarning, match="left out"):
        t = read(P2P_TEST, PCIE.smi()["topo -m"])
    assert (len(t.ranks), refused(t)) == (4, set())


@pytest.mark.parametrize(
    ("readings", "rules"),
    [("40 °C   7           142/750 W", ["gpu-memory"]), ("N/A   7     N/A", ["gpu-memory"]), ("40 °C   N/A  N/A", [])],
)
def test_amd_smis_table_shows_uncorrectable_errors(read, readings, rules):
    sound = amd_table(("0000:05:00.0", "SPX/NPS1"))
    assert found(read(sound)) == []
    sick = sound.replace("40 °C   0           142/750 W", readings)
    assert [rule for _, rule, _ in found(read(sick))] == rules


@pytest.mark.parametrize("name", ["rxe0", "siw_eth0", "eth0_rxe0", "ens2_siw"])
def test_rdma_in_software_is_no_nic(read, name):
    [host] = read(RDMA_LINK + RDMA_LINK.replace("mlx5_0", name).replace("ens1", "eth0")).hosts
    assert [nic.id for nic in host.nics] == ["mlx5_0"]


@pytest.mark.parametrize("output", [DEVINFO, RDMA_LINK, NUMACTL], ids=["ibv_devinfo", "rdma link", "numactl"])
def test_a_paste_that_says_nothing_of_gpus_leaves_them_unchecked(read, output):
    [gap] = not_checked(read(output))
    assert ("GPUs" in gap.what, "nvidia-smi topo -m" in gap.remedy) == (True, True)
