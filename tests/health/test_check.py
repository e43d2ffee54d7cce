import json
import re

import pytest

import topology
from tests.support.clusters import found, with_host, with_part
from tests.support.fakes import ROOT, gputopo
from tests.support.machines import A100, BRIDGED, GB200, H100, LOST, MIG, PCIE, matrix
from tests.support.sysfs import Sysfs, amd, hgx
from topology import check, diff, multiply, synthesize
from topology.health import rule_names
from topology.model.host import lost_gpu


def test_one_of_each_fault_among_a_thousand_hosts(read):
    def host_of(tree=None, machine=H100, *more):
        outputs = machine.smi()
        return read(tree or hgx(machine), outputs["-q -x"], outputs["nvlink -s"], *more).hosts[0]

    def planted(source, **own):
        return lambda host: host.replace(layout=source.layout, **own)

    healthy = multiply(read(hgx(H100), *H100.smi().values()), 1000, fabric="rail")
    assert check(healthy) == []

    t = with_host(healthy, 1, lambda host: host.replace(problems=(lost_gpu("gpu3", H100.pci(3), "GPU is lost"),)))
    t = with_part(t, 2, "gpus", "gpu5", nvlinks=16, nvlinks_down=2)
    t = with_part(t, 3, "links", ("gpu1", "pcie"), pcie_width=8, max_width=16, bandwidth_gbyte_s=31.5)
    for number, fault in ((4, {"up": False}), (5, {"rate": 200}), (6, {"now_gen": 3})):
        t = with_host(t, number, planted(host_of(hgx(H100, lambda gpu, fault=fault: fault if gpu == 6 else {}))))
    t = with_part(t, 7, "links", ("mlx5_0", "pcie"), b="pci0000:00")
    flat = Sysfs(cpuinfo="model name: Xeon 8480\nflags: hypervisor")
    for gpu in range(8):
        flat.device(f"00 {H100.pci(gpu)[5:]}", "0302", "10de:2330")
        flat.rdma(f"00 00:1{gpu}.0", f"mlx5_{gpu}")
    t = with_host(t, 8, planted(host_of(flat), nic_states={}))
    t = with_part(t, 9, "gpus", "gpu0", fabric_state="failed")
    t = with_host(t, 10, lambda host: host.replace(software=host.software.replace(driver="570.1")))
    t = with_host(
        t, 11, lambda h: h.replace(nic_states=h.nic_states | {"mlx5_2": h.nic_states["mlx5_2"].replace(firmware="1")})
    )
    t = with_host(t, 12, lambda host: host.replace(layout=host.layout.replace(cpu=host.cpu.replace(cores=4))))
    t = with_host(
        t, 13, lambda host: host.replace(gpu_states=host.gpu_states | {"gpu7": t.hosts[14].gpu_states["gpu7"]})
    )
    swap = {"mlx5_3": "mlx5_4", "mlx5_4": "mlx5_3"}
    ports = (p.replace(adapter=swap.get(p.adapter, p.adapter)) if p.host == "node015" else p for p in t.fabric.ports)
    t = t.replace(fabric=t.fabric.replace(ports=tuple(ports)))

    findings = check(t)
    assert sorted((int(f.host[4:]), f.device, f.rule, f.severity) for f in findings) == [
        (1, "gpu3", "gpu-lost", "error"),
        (2, "gpu5", "nvlink-down", "error"),
        (3, "gpu1", "pcie-degraded", "error"),
        (4, "mlx5_6", "nic-down", "error"),
        (5, "mlx5_6", "nic-slow", "error"),
        (6, "mlx5_6", "pcie-degraded", "error"),
        (7, "gpu0", "no-near-nic", "warning"),
        (8, None, "flat-pcie", "warning"),
        (9, "gpu0", "fabric-failed", "error"),
        (10, None, "other-version", "warning"),
        (11, "mlx5_2", "other-version", "warning"),
        (12, None, "other-layout", "warning"),
        (13, "gpu7", "duplicate-uuid", "error"),
        (14, "gpu7", "duplicate-uuid", "error"),
        (15, "mlx5_3", "wrong-rail", "warning"),
        (15, "mlx5_4", "wrong-rail", "warning"),
    ]
    assert all(f.evidence and f.effect and f.advice and f.host in f.message for f in findings)


UNBRIDGED = BRIDGED.but(answers={f"field {gpu} 165 {link}": 0 for gpu in (2, 3) for link in range(18)})


@pytest.mark.parametrize("machine", [H100, GB200, BRIDGED, UNBRIDGED, PCIE, MIG, A100.but(gpus=1, wiring="pcie")])
def test_idle_links_unbridged_cards_and_links_inactive_by_design_raise_no_alarm(detect, machine):
    assert [finding for finding in found(detect(machine)) if finding[1] not in ("no-near-nic", "no-imex")] == []


@pytest.mark.parametrize(("gpus", "errors"), [((4,), 1), (range(8), 8)])
def test_a_board_gpu_without_any_link_is_an_error(detect, gpus, errors):
    t = detect(H100.but(answers={f"field {gpu} 165 {link}": 0 for gpu in gpus for link in range(18)}))
    assert found(t) == [("error", "nvlink-down", f"gpu{gpu}") for gpu in gpus][:errors]


def test_a_gpu_off_the_switch_shows_in_a_bare_matrix(read):
    t = read(matrix([f"GPU{n}" for n in range(8)], lambda a, b: "SYS" if 6 in (a, b) else "NV18"))
    assert found(t) == [("error", "nvlink-down", "gpu6")]


def test_an_xgmi_link_that_is_down(read):
    assert found(read(amd())) == []
    assert found(read(amd(weight=lambda a, b: 30 if a + b == 1 else 15))) == [
        ("error", "xgmi-down", gpu) for gpu in ("gpu0", "gpu3")
    ]


def test_narrow_slots_are_a_warning(detect):
    t = detect(PCIE.but(answers={f"width {gpu}": 8 for gpu in range(4)}))
    assert {finding[:2] for finding in found(t)} == {("warning", "pcie-degraded")}


def test_storage_nics_and_spare_ports_raise_no_alarm(read):
    tree = hgx(H100)
    tree.rdma("00 00:02.0 02:00.0", "storage", rate=100, up=False)
    tree.rdma("10 10:01.0 11:00.0 12:01.0 14:00.1", "spare", up=False)
    tree.ethernet("00 00:03.0 03:00.0", "eth1", state="down")
    assert found(read(tree)) == []


def test_a_gpu_that_fell_off_the_bus_is_found_by_its_peers(read):
    t = topology.merge(read(hgx(H100.but(gpus=gpus)), hostname=name) for name, gpus in zip("abc", (8, 8, 7)))
    assert ("error", "gpu-lost", "gpu7") in found(t)


def test_two_kinds_of_host_are_not_each_others_fault():
    other = synthesize("A100-SXM-80GB", hosts=3)
    renamed = other.replace(hosts=tuple(host.replace(name=f"old-{host.name}") for host in other.hosts))
    assert check(topology.merge([synthesize("H100-SXM", hosts=5), renamed])) == []


def test_the_exit_status_gates_a_job(fakes):
    assert gputopo("check", env=fakes.environment(H100)).returncode == 0
    result = gputopo("check", "--json", env=fakes.environment(LOST))
    assert (result.returncode, json.loads(result.stdout)[0]["device"]) == (1, "gpu3")
    assert gputopo("check", "--ignore", "gpu-lost", env=fakes.environment(LOST)).returncode == 0


def test_diff_speaks_of_hardware_and_ignores_momentary_readings(detect):
    before = detect(H100)
    assert diff(before, detect(H100.but(answers={"clock 0 1": 1980, "cpus 0": "1-2"}), CUDA_VISIBLE_DEVICES=1)) == []
    after = detect(H100.but(answers={"field 2 165 0": 0, "width 5": 8, "uuid 6": "GPU-new", "driver": "590.1"}))
    assert [str(change._replace(host=None)) for change in diff(before, after)] == [
        "gpu2: NVLink to nvswitch0 18 links, 450 GB/s -> 17 links, 425 GB/s",
        "gpu2: active NVLinks 18 -> 17",
        "gpu5: PCIe link 5.0 x16 -> 5.0 x8",
        "driver 580.65.06 -> 590.1",
        f"gpu6: UUID {H100.uuid(6)} -> GPU-new",
    ]


def test_the_diff_command(tmp_path):
    for name, hosts in (("a", 3), ("b", 2)):
        topology.save(synthesize("H100-SXM", hosts), tmp_path / name)
    assert gputopo("diff", tmp_path / "a", tmp_path / "a").returncode == 0
    result = gputopo("diff", tmp_path / "a", tmp_path / "b")
    assert (result.returncode, result.stdout) == (1, "node2: removed (host)\n")


@pytest.mark.parametrize(("parts", "rule"), [("gpus", "gpu-lost"), ("nics", "nic-down")])
def test_a_host_that_lost_all_its_gpus_or_nics_is_broken(parts, rule):
    def without(host):
        gone = {part.id for part in getattr(host.layout, parts)}
        links = tuple(link for link in host.layout.links if link.a not in gone)
        return host.replace(layout=host.layout.replace(links=links, **{parts: ()}), processes=())

    assert [finding[:2] for finding in found(with_host(synthesize("H100-SXM", 8), 3, without))] == [("error", rule)] * 8


@pytest.mark.parametrize("devices", [["switch1"], ["gpu0", "gpu1", "gpu2", "gpu3"]])
def test_links_slower_than_in_other_hosts_are_errors(devices):
    t = synthesize("H100-SXM", 8)
    for device in devices:
        t = with_part(t, 3, "links", (device, "pcie"), pcie_width=4, max_width=16, bandwidth_gbyte_s=15.754)
    assert found(t) == [("error", "pcie-degraded", device) for device in devices]


def test_a_host_whose_ports_are_all_slow():
    t = synthesize("H100-SXM", 8, fabric="rail")
    ports = tuple(port.replace(rate_gbit_s=100 if port.host == "node3" else 400) for port in t.fabric.ports)
    assert {(f.rule, f.host) for f in check(t.replace(fabric=t.fabric.replace(ports=ports)))} == {("nic-slow", "node3")}


def test_the_effect_counts_every_nic_that_is_down():
    t = synthesize("H100-SXM")
    for nic in ("nic1", "nic5"):
        t = with_part(t, 0, "nics", nic, active=False)
    assert {finding.effect for finding in check(t)} == {"the host's network bandwidth is 25% lower"}


def test_the_rules_that_can_be_ignored_are_those_of_the_manual():
    assert set(
        re.findall(r"`([a-z0-9-]+)`(?=[^|\n]*\| (?:error|warning))", (ROOT / "docs/health.md").read_text())
    ) == set(rule_names())
    assert gputopo("check", "--ignore", "nic-dwn").returncode == 2
