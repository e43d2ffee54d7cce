"""nvbandwidth's and p2pBandwidthLatencyTest's output as measurements."""

import pytest

import topology
from tests.support.fakes import gputopo
from tests.support.machines import H100
from tests.support.simulation import Simulation
from topology import TopologyError, TopologyWarning, calibrate, path

MACHINE = H100.but(gpus=4)
ORDER = (3, 2, 1, 0)  # the benchmarks number the GPUs their own way


def rate(sender, receiver):
    return 370 + ORDER[sender] + ORDER[receiver] / 10


def nvbandwidth(rate=rate, addresses=True):
    lines = ["nvbandwidth Version: v0.8", "CUDA Runtime Version: 12080", "", "node1"]
    for number, gpu in enumerate(ORDER):
        lines.append(f"Device {number}: {MACHINE.name}" + (f" (0000{MACHINE.pci(gpu)[:-2]})" if addresses else ""))
    header = " " * 2 + "".join(f"{number:10}" for number in range(4))
    for test, arrow, gbyte_s in (
        ("host_to_device", "->", 55),
        ("device_to_host", "<-", 52),
        ("host_to_device_bidirectional", "<->", 9),
    ):
        lines += ["", f"Running {test}_memcpy_ce.", f"memcpy CE CPU(row) {arrow} GPU(column) bandwidth (GB/s)", header]
        lines += [" 0" + "".join(f"{gbyte_s + gpu / 10:10.2f}" for gpu in ORDER), "", f"SUM {test}_memcpy_ce 220.00"]
    lines += [
        "",
        "Running device_to_device_memcpy_read_ce.",
        "memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)",
        header,
    ]
    for reader in range(4):
        lines.append(
            f"{reader:2}" + "".join("       N/A" if n == reader else f"{rate(n, reader):10.2f}" for n in range(4))
        )
    return "\n".join([*lines, "", "SUM device_to_device_memcpy_read_ce 4400.00", "", "Waiving multinode_x_ce.", ""])


def p2p_test():
    lines = ["[P2P (Peer-to-Peer) GPU Bandwidth Latency Test]"]
    for number, gpu in enumerate(ORDER):
        lines.append(
            f"Device: {number}, {MACHINE.name}, pciBusID: {MACHINE.pci(gpu)[5:7]}, pciDeviceID: 0, pciDomainID:0"
        )
    for title, corner, cell in (
        ("Unidirectional P2P=Disabled Bandwidth Matrix (GB/s)", "D\\D", lambda a, b: 37),
        ("Unidirectional P2P=Enabled Bandwidth (P2P Writes) Matrix (GB/s)", "D\\D", rate),
        ("Bidirectional P2P=Enabled Bandwidth Matrix (GB/s)", "D\\D", lambda a, b: 740),
        ("P2P=Enabled Latency (P2P Writes) Matrix (us)", "GPU", lambda a, b: 2.5),
        ("", "CPU", lambda a, b: 9),
    ):
        lines += [title, f"   {corner}" + "".join(f"{number:6} " for number in range(4))]
        lines += [f"{a:6} " + "".join(f"{2500 if a == b else cell(a, b):6.2f} " for b in range(4)) for a in range(4)]
    return "\n".join([*lines, ""])


@pytest.fixture
def host(read):
    return read(MACHINE.smi()["-q -x"], MACHINE.smi()["topo -m"], MACHINE.smi()["nvlink -s"], hostname="node1")


@pytest.mark.parametrize(("log", "latency_us"), [(nvbandwidth(), None), (p2p_test(), 2.5)], ids=["nvbandwidth", "p2p"])
def test_gpus_are_matched_by_address_and_rates_keep_their_direction(host, write, log, latency_us):
    t = calibrate(host, write(log))
    assert [path(t, *pair).measured_gbyte_s for pair in ((0, 1), (1, 0), (3, 2))] == [370.1, 371, 373.2]
    assert (path(t, 0, 1).measured_latency_us, t.layouts, t.calibrations) == (latency_us, host.layouts, ())
    assert topology.collective_cost(t, "sendrecv", 1 << 40, [0, 1]).bus_gbyte_s == pytest.approx(371, 0.01)
    assert calibrate(t, write(log)) == t


def test_copies_to_and_from_the_host_are_each_gpus_own(host, write):
    readings = calibrate(host, write(nvbandwidth())).hosts[0].gpus[1].readings
    assert (readings.from_host_gbyte_s, readings.to_host_gbyte_s) == (55.1, 52.1)


def test_check_names_a_gpu_that_the_log_shows_to_be_slow(host, write):
    t = calibrate(host, write(nvbandwidth(lambda a, b: 200 if 0 in (a, b) else 370)))
    assert [(found.severity, found.rule, found.device) for found in topology.check(t)] == [
        ("error", "measured-link", "gpu3")
    ]


def test_a_log_that_is_slow_all_over_is_set_against_the_links(host, write):
    with pytest.warns(TopologyWarning, match="far below what the links allow: measured 37 GB/s, predicted 450"):
        calibrate(host, write(nvbandwidth(lambda a, b: 37)))


def test_without_addresses_the_order_decides_with_a_warning(host, write):
    with pytest.warns(TopologyWarning, match="so their order does"):
        assert path(calibrate(host, write(nvbandwidth(addresses=False))), 0, 1).measured_gbyte_s == 373.2


def test_in_a_cluster_the_log_or_the_caller_must_name_the_host(host, write):
    t = topology.multiply(host, 3)
    assert calibrate(t, write(nvbandwidth())).measurements[0].ends[0].host == "node1"
    assert calibrate(t, write(p2p_test()), ranks=[9]).measurements[0].ends[0].host == "node2"
    with pytest.raises(TopologyError, match="say which"):
        calibrate(t, write(p2p_test()))


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (nvbandwidth().replace(":43:", ":44:"), "has no GPU at 0000:44:00.0"),
        (nvbandwidth().replace("H100 80GB HBM3", "A100-SXM4-80GB"), "is of other hardware"),
        (nvbandwidth().partition("\n 3  ")[0], "cut off or broken after 3 of its rows"),
        (nvbandwidth() + nvbandwidth(lambda a, b: 100), "there twice"),
        (p2p_test().partition("Unidirectional")[0], "holds no"),
        ('{"nvbandwidth": {"testcases": []}}', "without --json"),
    ],
    ids=range(6),
)
def test_a_bad_log_is_refused(host, write, log, message):
    with pytest.raises(TopologyError, match=message):
        calibrate(host, write(log))


def test_the_command_reports_both_rates(host, write, tmp_path):
    topology.save(host, tmp_path / "host.json")
    result = gputopo("calibrate", tmp_path / "host.json", write(p2p_test()), "--out", tmp_path / "out.json")
    assert (result.returncode, result.stdout.splitlines()[1].split()[1:]) == (0, ["copies", "4", "12", "372", "450"])
    assert "GPU pairs, NV18" in gputopo("show", tmp_path / "out.json").stdout


def test_slow_copies_with_the_host_are_set_against_pcie(host, write):
    log = nvbandwidth().partition("Running device_to_device")[0].replace(" 55.", "  6.").replace(" 52.", "  6.")
    with pytest.warns(TopologyWarning, match="far below what PCIe allows: measured 6.15 GB/s, predicted 63"):
        t = calibrate(host, write(log))
    assert [found.rule for found in topology.check(t)] == ["measured-low"]


def test_a_log_that_readings_go_before_says_so(host, write):
    with pytest.warns(TopologyWarning, match="keep to its readings"):
        t = calibrate(Simulation(host).measure(taken="2026-01-01"), write(nvbandwidth()))
    assert path(t, 0, 1).measured_gbyte_s == 340
