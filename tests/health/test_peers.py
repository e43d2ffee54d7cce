"""Faults that all of a host's devices share, and devices that change names when a neighbour goes."""

import pytest

import topology
from tests.support.clusters import found, with_part
from tests.support.machines import H100, matrix
from tests.support.sysfs import amd, hgx
from topology import Fabric, binding, check, collective_time_us, diff, synthesize
from topology.model.fabric import Cable, Port, Switch

GPUS = [f"GPU{n}" for n in range(8)]


@pytest.fixture
def among_healthy(read):
    def cluster(healthy, odd):
        return topology.merge(read(odd if name == "odd" else healthy, hostname=name) for name in ("a", "b", "odd"))

    return cluster


def host(nics=range(8), gpus=range(8), name="mlx5_{}"):
    """The kernel numbers the NICs that it finds."""
    tree = hgx(H100.but(gpus=0))
    for slot in range(8):
        bus = 0x10 * (slot + 1)
        switch = f"{bus:02x} {bus:02x}:01.0 {bus + 1:02x}:00.0 {bus + 2:02x}"
        if slot in gpus:
            tree.device(f"{switch}:00.0 {H100.pci(slot)[5:]}", "0302", "10de:2330", 0)
        if slot in nics:
            tree.rdma(f"{switch}:01.0 {bus + 4:02x}:00.0", name.format(nics.index(slot)), numa=0, guid=slot + 1)
    return tree


def test_nics_with_other_names_are_not_missing(among_healthy):
    assert found(among_healthy(host(), host(name="ibp{}s0"))) == [("warning", "other-layout", None)]


def test_a_missing_nic_is_known_by_its_address_once_another_has_its_name(among_healthy):
    t = among_healthy(host(), host(nics=(0, 1, 3, 4, 5, 6, 7)))
    assert [finding for finding in found(t) if finding[0] == "error"] == [("error", "nic-down", "0000:34:00.0")]


@pytest.mark.parametrize(
    ("part", "change"), [("gpus", "host/gpu2: removed (H100-SXM)"), ("nics", "host/mlx5_2: removed (NIC)")]
)
def test_diff_names_the_device_that_went(read, part, change):
    whole, less = read(host(), hostname="host"), read(host(**{part: (0, 1, 3, 4, 5, 6, 7)}), hostname="host")
    assert list(map(str, diff(whole, less))) == [change]
    assert [c.before for c in diff(less, whole)] == [None]


@pytest.mark.parametrize("cell", ["PHB", "NV6"])
def test_a_whole_board_below_its_product_shows_in_a_matrix(read, cell):
    t = read(H100.smi()["-L"], matrix(GPUS, lambda a, b: cell))
    assert [f for f in found(t) if f[1] != "flat-pcie"] == [("warning", "nvlink-down", gpu.lower()) for gpu in GPUS]


@pytest.mark.parametrize("cell", ["SYS", "NV12"])
def test_fewer_nvlinks_than_in_other_hosts_are_errors(among_healthy, cell):
    t = among_healthy(matrix(GPUS, lambda a, b: "NV18"), matrix(GPUS, lambda a, b: cell))
    assert found(t) == [("warning", "other-layout", None)]  # it may be another model
    assert found(topology.assume(t, gpu="H100-SXM")) == [("error", "nvlink-down", gpu.lower()) for gpu in GPUS]


def test_a_host_without_the_others_bridges_is_not_broken():
    hosts = (synthesize("H100-PCIe", 3, wiring="pairs"), synthesize("H100-PCIe", 4, wiring="pcie"))
    t = topology.merge(t.replace(hosts=part) for t, part in zip(hosts, (hosts[0].hosts, hosts[1].hosts[3:])))
    assert found(t) == [("warning", "other-layout", None)]


def test_amd_smis_link_states(read):
    buses = (0x05, 0x26, 0x46, 0x65)
    rows = (f"GPU{n}  0000:{bus:02x}:00.0  X  D  U  U  {'UD'[n == 2]}\n" for n, bus in enumerate(buses))
    states = "GPU LINK PORT STATUS:\n       bdf   port_num\n" + "".join(rows)
    assert found(read(amd(), states)) == [("error", "xgmi-down", "gpu2")]


def test_an_outage_of_the_compute_network_does_not_promote_the_storage_nics(read):
    tree = hgx(H100, lambda gpu: {"up": False, "rate": 10})
    tree.rdma("00 00:02.0 02:00.0", "storage", rate=100)
    t = read(tree)
    assert found(t) == [("error", "nic-down", f"mlx5_{n}") for n in range(8)]
    assert binding(t).nics == ("storage",)  # the only way out that is left


def test_a_port_that_is_down_in_ibstat_alone_is_a_warning(read):
    ports = (
        f"CA 'mlx5_{n}'\n Port 1:\n  State: {state}\n  Rate: {rate}\n  Link layer: InfiniBand\n"
        for n, (state, rate) in enumerate((("Active", 400), ("Down", 10)))
    )
    assert found(read("".join(ports))) == [("warning", "nic-down", "mlx5_1")]


def test_diff_tells_no_link_from_an_unknown_one():
    t = synthesize("H100-SXM", gpus_per_host=2)
    after = synthesize("H100-SXM", gpus_per_host=2, wiring="pcie")
    for other, word in ((after, "none"), (with_part(after, 0, "gpus", "gpu0", peers_known=False), None)):
        assert next(c.after for c in diff(t, other) if c.what == "NVLink to nvswitch0") == word


def test_a_lost_gpu_is_known_by_its_address_once_another_has_its_name(among_healthy):
    assert found(among_healthy(host(), host(gpus=range(1, 8)))) == [("error", "gpu-lost", H100.pci(0))]


def test_a_lost_gpu_does_not_explain_the_nics_new_names(read):
    changes = diff(read(host()), read(host(gpus=range(1, 8), name="ibp{}s0")))
    assert [change.after for change in changes] == [None, *(f"ibp{n}s0" for n in range(8))]


@pytest.mark.parametrize("gone", [0, 7])
def test_nics_keep_their_rails_when_one_leaves_the_bus(read, gone):
    def on_rails(gone):
        slots = {"a": range(8), "b": range(8), "c": range(8), "odd": [n for n in range(8) if n != gone]}
        ports = [
            Port(switch=f"rail{slot}", host=name, adapter=f"mlx5_{n}")
            for name in slots
            for n, slot in enumerate(slots[name])
        ]
        ports = [port.replace(switch=port.switch + "x" * (port.host in ("a", "b"))) for port in ports]
        leaves = sorted({port.switch for port in ports})
        cables = [Cable(a=leaf, b="spine", rate_gbit_s=100) for leaf in leaves]
        fabric = Fabric(switches=[Switch(id=name) for name in (*leaves, "spine")], cables=cables, ports=ports)
        hosts = (
            read(host(nics=slots[name]), H100.smi()["nvlink -s"], H100.smi()["topo -m"], hostname=name)
            for name in slots
        )
        return topology.merge(hosts, fabric)

    t = on_rails(gone)
    assert "wrong-rail" not in {finding.rule for finding in check(t)}
    assert collective_time_us(t, "all_to_all", 1 << 30) == collective_time_us(on_rails(3), "all_to_all", 1 << 30)
