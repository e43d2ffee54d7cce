import pytest

from tests.support.machines import H100
from tests.support.sysfs import Sysfs, hgx
from topology import path
from topology.host.detection import view_of

EPYC = "vendor_id: AuthenticAMD\ncpu family: 25\nmodel: 17\nmodel name: AMD EPYC 9654\nflags: lm fma avx512f"
GRACE = "CPU implementer: 0x41\nCPU part: 0xd4f\nFeatures: fp asimd sve2"


def test_cpus_and_memory(read):
    (host,) = read(Sysfs()).hosts
    cpu = host.cpu
    assert (cpu.model, cpu.sockets, cpu.cores, cpu.threads, cpu.numa_nodes) == ("Xeon 8480", 2, 8, 16, 2)
    assert (cpu.fp64_gflops, cpu.fp32_gflops, host.memory_bytes) == (8 * 2 * 32, 8 * 2 * 64, 1 << 30)


@pytest.mark.parametrize(("cpuinfo", "model", "per_cycle"), [(EPYC, "AMD EPYC 9654", 16), (GRACE, "Neoverse-V2", 16)])
def test_peak_rates_count_the_real_vector_units(read, cpuinfo, model, per_cycle):
    cpu = read(Sysfs(cpuinfo=cpuinfo, khz=3_000_000)).hosts[0].cpu
    assert (cpu.model, cpu.fp64_gflops) == (model, 8 * 3 * per_cycle)


def test_numa_nodes_without_cpus_are_not_counted(read):
    tree = Sysfs(sockets=1)
    tree.write("/sys/devices/system/node/node1", cpulist="")
    assert read(tree).hosts[0].cpu.numa_nodes == 1


def test_the_tree_gives_the_distances_that_nvidia_smi_prints(read):
    tree = hgx(H100)
    tree.rdma("10 10:02.0 19:00.0", "near")
    tree.rdma("10 10:01.0 11:00.0 12:02.0 15:00.0 16:00.0 17:00.0", "deep")
    t = read(tree)
    kinds = {nic: path(t, "gpu0", nic).kind for nic in ("mlx5_0", "deep", "near", "mlx5_1", "mlx5_7")}
    assert kinds == {"mlx5_0": "PIX", "deep": "PXB", "near": "PHB", "mlx5_1": "NODE", "mlx5_7": "SYS"}
    assert path(t, "gpu0", "mlx5_7").bandwidth_gbyte_s == pytest.approx(63.02, abs=0.01)


def test_nics_have_their_kind_rate_and_state(read):
    tree = hgx(H100.but(gpus=2), lambda gpu: {"up": False, "rate": 40} if gpu else {"layer": "Ethernet"})
    tree.rdma("00 00:02.0 02:00.0", "efa0", 100, layer="Unknown", pci_id="1d0f:efa1")
    tree.write("/sys/class/net/docker0", operstate="up")
    assert {nic.id: (nic.network, nic.rate_gbit_s, nic.active) for nic in read(tree).hosts[0].nics} == {
        "efa0": ("efa", 100, True),
        "eth0": ("tcp", 25, True),
        "mlx5_0": ("roce", 400, True),
        "mlx5_1": ("infiniband", 40, False),
    }


def test_two_functions_of_a_card_share_its_link(read):
    tree = hgx(H100.but(gpus=1))
    tree.rdma("10 10:01.0 11:00.0 12:01.0 14:00.1", "second")
    t = read(tree)
    assert (path(t, "mlx5_0", "second").kind, path(t, "gpu0", "second").kind) == ("PIX", "PIX")
    assert "host/card@0000:14:00" in path(t, "gpu0", "second").via


def test_displays_and_virtual_functions_are_not_gpus(read):
    tree = Sysfs()
    real = tree.device("00 00:01.0 03:00.0", "0302", "10de:2330")
    tree.links[tree.device("00 00:01.0 03:00.4", "0302", "10de:2330") + "/physfn"] = real
    tree.device("00 00:02.0 04:00.0", "0300", "1a03:2000")
    assert [(gpu.pci, gpu.product) for gpu in read(tree).hosts[0].gpus] == [("0000:03:00.0", "H100-SXM")]


def test_a_device_on_numa_node_minus_one_stays_reachable(read):
    tree = hgx(H100)
    tree.ethernet("f0 f0:01.0", "ens5", numa=-1)
    t = read(tree)
    assert t.hosts[0].layout.nic_by_id["ens5"].numa == ()
    assert path(t, "gpu0", "ens5").kind == "PCIE"


def test_a_drivers_affinity_stands_in_for_a_numa_node_of_minus_one(read):
    tree = Sysfs()
    tree.device(f"00 00:01.0 {H100.pci(0)[5:]}", "0302", "10de:2330", numa=-1)
    assert read(tree, H100.but(gpus=1).smi()["topo -m"]).hosts[0].gpus[0].numa == (0,)


def test_a_flat_virtual_tree_says_no_more_than_phb(read):
    tree = Sysfs(sockets=1)
    tree.device("00 00:05.0", "0302", "10de:2330")
    tree.rdma("00 00:06.0", "mlx5_0", numa=-1)
    assert path(read(tree), "gpu0", "mlx5_0").kind == "PHB"


def test_gpus_on_the_bus_without_any_driver_are_not_no_gpus():
    system = hgx(H100).system()
    system.has_drivers = True
    view = view_of(system)
    assert "neither NVML nor nvidia-smi" in view.host.problems[0].message
    assert (view.visible, {gpu.hidden for gpu in view.host.gpus}) == ([], {True})


def test_lscpu_with_two_kinds_of_core_and_an_offline_cpu(read):
    blocks = "".join(
        f"  Model name: {name}\n    Core(s) per socket: 10\n    Socket(s): 1\n    CPU max MHz: {mhz}\n"
        for name, mhz in (("Cortex-X925", "4000.0"), ("Cortex-A725", "2000.0"))
    )
    cpu = (
        read(f"Architecture: aarch64\nCPU(s): 20\n  On-line CPU(s) list: 0-18\nBIOS Model name: x\n{blocks}")
        .hosts[0]
        .cpu
    )
    assert (cpu.model, cpu.cores, cpu.threads, cpu.fp64_gflops) == ("Cortex-A725 + Cortex-X925", 20, 19, 1120)


def test_ibstat(read):
    port = "\tPort 1:\n\t\tState: {}\n\t\tRate: {}\n\t\tPort GUID: 0x0000000000000011\n\t\tLink layer: InfiniBand\n"
    up, down = (
        read("CA 'mlx5_0'\n" + port.format("Active", 400) + "CA 'mlx5_1'\n" + port.format("Down", 10)).hosts[0].nics
    )
    assert (up.rate_gbit_s, up.active, up.guids, down.active) == (400, True, ("0000000000000011",), False)
