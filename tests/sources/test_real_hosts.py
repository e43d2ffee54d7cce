"""What today's clusters have in sysfs: bonds, virtual functions, cards on two buses, emulated bridges."""

import os
import threading
from xml.etree import ElementTree

import pytest

import topology
from tests.support.machines import H100
from tests.support.sysfs import Sysfs, hgx
from topology import TopologyWarning, binding, check, export, path
from topology.system import live
from topology.system.deadline import Deadline
from topology.system.interface import UNANSWERED


def one_gpu(pci_id="10de:2330"):
    tree = Sysfs()
    tree.device("10 10:01.0 11:00.0 12:00.0 13:00.0", "0302", pci_id)
    return tree


def rules(t):
    return {(finding.severity, finding.rule, finding.device) for finding in check(t)}


def bonded(second="up", mode="802.3ad 4", mbit_s=200_000):
    tree = one_gpu()
    card = "10 10:01.0 11:00.0 12:01.0 14:00"
    first = tree.rdma(f"{card}.0", "mlx5_bond_0", rate=200, layer="Ethernet")
    tree.interface(first, "ens1f0", 200_000, bond="bond0", mode=mode)
    tree.interface(tree.device(f"{card}.1", "0200", "15b3:1021"), "ens1f1", mbit_s, second, "bond0", mode)
    return tree


@pytest.mark.parametrize(
    ("tree", "gbit_s", "found"),
    [
        (bonded(), 400, set()),
        (bonded(mode="active-backup 1"), 200, set()),
        (bonded(mbit_s=25_000), 200, {("error", "nic-down", "mlx5_bond_0")}),
        (bonded(second="down"), 200, {("error", "nic-down", "mlx5_bond_0")}),
    ],
)
def test_a_bond_is_one_nic_with_its_live_members_rate(read, tree, gbit_s, found):
    t = read(tree)
    assert [(nic.id, nic.rate_gbit_s, nic.interface) for nic in t.hosts[0].nics] == [("mlx5_bond_0", gbit_s, "bond0")]
    assert rules(t) == found


def pod(*openable):
    tree = one_gpu()
    card = "10 10:01.0 11:00.0 12:01.0 14:00"
    adapter = tree.rdma(f"{card}.0", "mlx5_0")
    tree.links[tree.rdma(f"{card}.2", "mlx5_9", guid=9) + "/physfn"] = adapter
    tree.links[tree.rdma(f"{card}.3", "mlx5_10", guid=10) + "/physfn"] = adapter
    tree.device_nodes(*openable)
    return tree


@pytest.mark.parametrize(("openable", "chosen"), [(["mlx5_9"], "mlx5_9"), (["mlx5_0", "mlx5_9"], "mlx5_0")])
def test_the_function_that_can_be_opened_stands_for_an_adapter(read, openable, chosen):
    t = read(pod(*openable))
    assert (binding(t).environment["NCCL_IB_HCA"], rules(t)) == (f"={chosen}", set())


def test_two_pods_functions_of_one_port_are_one_cable(read):
    (host,) = topology.merge(read(pod(name), hostname="h") for name in ("mlx5_9", "mlx5_10")).hosts
    assert (len(host.nics), len({host.layout.port(nic.id) for nic in host.nics})) == (2, 1)


def test_a_spare_card_without_a_device_leaves_the_hosts_list_alone(read):
    tree = hgx(H100)
    tree.device("f0 f0:01.0 f1:00.0", "0207", "15b3:1021")
    assert binding(read(tree)).environment["NCCL_IB_HCA"].count("mlx5") == 8


def test_four_slow_cards_beside_b200s_are_no_management_ports(read):
    tree = hgx(H100.but(gpus=4, device_id=0x2901), lambda gpu: {"rate": 100})
    assert binding(read(tree)).nics == ("mlx5_0",)


def test_a_device_without_a_node_is_reported_and_never_bound_to(read):
    t = read(pod())
    assert (binding(t).nics, "NCCL_IB_HCA" in binding(t).environment) == ((), False)
    assert rules(t) == {("warning", "no-rdma", None)}


def test_infiniband_cards_without_rdma_devices_are_an_error(read):
    tree = one_gpu()
    tree.device("10 10:01.0 11:00.0 12:01.0 14:00.0", "0207", "15b3:1021")
    assert ("error", "no-rdma", None) in rules(read(tree))


def switched(**uplink):
    tree = Sysfs()
    tree.device("10 10:01.0 11:00.0", "0604", **uplink)
    tree.device("10 10:01.0 11:00.0 12:00.0 13:00.0", "0302", "10de:26b9", gen=4)
    tree.device("20 20:01.0 21:00.0", "0302", "10de:26b9", gen=4)
    return tree


def test_an_emulated_switchs_registers_are_no_wire(read):
    t = read(switched(pci_id="104c:8232", gen=1, width=1, max_width=1))
    assert path(t, 0, 1).bandwidth_gbyte_s == pytest.approx(31.5, rel=0.01)


def test_a_real_switchs_uplink_has_its_trained_speed(read):
    t = read(switched(pci_id="1000:c030", gen=5, now_gen=1))
    assert path(t, 0, 1).bandwidth_gbyte_s == 4
    assert "pcie-degraded" in {finding.rule for finding in check(t)}


def connectx8(vpd):
    tree = one_gpu()
    tree.rdma("80 80:01.0 81:00.0", "mlx5_0", rate=800, pci_id="15b3:1023", vpd=vpd)
    tree.device("10 10:01.0 11:00.0 12:01.0 14:00.0", "0801", "15b3:2100", vpd=vpd)
    return tree


def test_a_nic_is_where_its_dma_function_is(read):
    t = read(connectx8("PN\x04C8-1V3\x06abc123"))
    assert path(t, "gpu0", "mlx5_0").kind == "PIX"
    assert 'busid="0000:14:00.0" class="0x080100"' in export.dumps(t, "nccl-xml")


def test_a_dma_function_that_cannot_be_paired_is_named(read):
    with pytest.warns(TopologyWarning, match="DMA functions 0000:14:00.0"):
        assert path(read(connectx8(None)), "gpu0", "mlx5_0").kind == "NODE"


def test_a_socket_direct_card_has_one_cable(read):
    def two_hosts(second_card):
        tree = Sysfs()
        for n, card in enumerate((1, second_card)):
            bus = 0x10 * (n + 1)
            switch = f"{bus:x} {bus:x}:01.0 {bus + 1:x}:00.0"
            tree.device(f"{switch} {bus + 2:x}:00.0 {bus + 3:x}:00.0", "0302", "10de:2331", n)
            device = tree.rdma(f"{switch} {bus + 2:x}:01.0 {bus + 4:x}:00.0", f"mlx5_{n}", 100, guid=n + 1, numa=n)
            tree.write(f"{device}/infiniband/mlx5_{n}", sys_image_guid=f"a088:c203:0000:000{card}")
        return topology.multiply(read(tree), 2)

    def time_us(t):
        return topology.collective_time_us(t, "all_gather", 1 << 30, groups=[(0, 2), (1, 3)])

    assert time_us(two_hosts(1)) == pytest.approx(2 * time_us(two_hosts(2)), rel=0.05)


@pytest.mark.parametrize("pci_id", ["17db:0501", "1590:0371", "1590:0372"])
def test_both_generations_of_slingshot(read, pci_id):
    tree = one_gpu()
    tree.interface(tree.device("20 20:01.0 21:00.0", "0200", pci_id), "hsn0", 200_000)
    assert [nic.network for nic in read(tree).hosts[0].nics] == ["slingshot"]


@pytest.mark.parametrize(("reported", "result"), [(100, 400), (200, 200)])
def test_an_assumption_overrides_only_the_efa_drivers_constant(read, reported, result):
    tree = one_gpu()
    tree.rdma("20 20:01.0 21:00.0", "rdmap33s0", reported, layer="Unspecified", pci_id="1d0f:efa2")
    assert topology.assume(read(tree), nic_gbit_s=400).hosts[0].nics[0].rate_gbit_s == result


def flat_guest(gpu="10de:2901", nics=8, **vpd):
    tree = Sysfs(sockets=1, cpuinfo="vendor_id: GenuineIntel\nflags: lm hypervisor")
    for n in range(8):
        tree.device(f"00 00:1{n}.0", "0302", gpu)
    for n in range(nics):
        tree.rdma(f"00 00:0{n + 1}.0", f"mlx5_{n}", guid=n + 1)
    for n in range(4):
        tree.rdma(f"00 00:0a.{n}", f"mlx5_1{n}", rate=100, guid=20 + n, **vpd)
    return tree


@pytest.mark.parametrize("vpd", [{}, {"vpd": "VA\x06SW_MNG"}])
def test_a_boards_management_ports_are_neither_slow_nor_the_compute_network(read, vpd):
    assert {rule for _, rule, _ in rules(read(flat_guest(**vpd)))} == {"flat-pcie"}
    assert binding(read(flat_guest(nics=0, **vpd))).nics == ()


def test_a_guests_tree_comes_from_the_file_that_nccl_loads(read):
    tree = Sysfs()
    tree.device("00 00:02.0", "0302", "10de:2330")
    tree.rdma("00 00:03.0", "mlx5_0")
    assert path(read(tree), "gpu0", "mlx5_0").kind == "PHB"
    devices = '<pci busid="0000:00:02.0" class="0x030200" vendor="0x10de"/><pci busid="0000:00:03.0" class="0x020700"/>'
    switch = f'<pci busid="ffff:ff:01.0" class="0x060400" link_speed="32.0 GT/s" link_width="16">{devices}</pci>'
    content = f'<system version="1"><cpu numaid="0">{switch}</cpu></system>'
    tree.write("/var/run/nvidia-topologyd", **{"virtualTopology.xml": content})
    assert path(read(tree), "gpu0", "mlx5_0").kind == "PIX"


def test_links_between_switches_are_read_and_exported(read):
    tree = hgx(H100.but(gpus=2))
    tree.write("/sys/kernel/pci_switch_link/virtual_switch_links/0000:11:00.0", **{"0000:21:00.0": ""})
    t = read(tree)
    assert sum(link.sideways for link in t.hosts[0].layout.links) == 1
    targets = {link.get("target") for link in ElementTree.fromstring(export.dumps(t, "nccl-xml")).iter("pcilink")}
    assert targets == {"0000:11:00.0", "0000:21:00.0"}


@pytest.mark.parametrize(
    ("pci_class", "pci_id", "reported"),
    [
        ("1200", "1e52:401e", True),
        ("ff00", "1ae0:0063", True),
        ("0302", "abcd:0001", True),
        ("0b40", "8086:4940", False),  # QuickAssist
        ("1200", "19e5:a250", False),  # Kunpeng's compression engine
        ("0880", "8086:09a2", False),
        ("0380", "1a03:2000", False),
        ("0380", "8086:4680", False),
    ],
)
def test_an_accelerator_of_an_unknown_maker_is_reported(read, pci_class, pci_id, reported):
    tree = Sysfs()
    tree.device("10 10:01.0 11:00.0", pci_class, pci_id)
    assert rules(read(tree)) == ({("warning", "unknown-accelerator", None)} if reported else set())


def test_a_device_that_hangs_costs_only_its_own_readings(monkeypatch):
    released = threading.Event()

    def read_file(path):
        if "stuck" in path:
            released.wait()
        return os.path.basename(path)

    monkeypatch.setattr(live, "_read_file", read_file)
    with live.LiveSystem(Deadline(2)) as system:
        answers = [system.read(f"/sys/class/{name}") for name in ("stuck/rate", "stuck/state", "sound/rate")]
        assert (answers, system.entries(UNANSWERED)) == ([None, None, "rate"], ["/sys/class/stuck/rate"])
    released.set()
