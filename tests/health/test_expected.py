"""`check --expect`: every host against a sound one, or against an order."""

import json

import pytest

import topology
from tests.support.clusters import with_host, with_part
from tests.support.fakes import gputopo
from tests.support.machines import A100, GB200, H100, MIG
from tests.support.simulation import Simulation
from tests.support.sysfs import amd, hgx
from topology import TopologyError, check, multiply, save, select, synthesize
from topology.model.document import with_hosts
from topology.model.host import lost_gpu

ORDER = synthesize("H100-SXM")


@pytest.fixture
def host(read):
    def of(machine=H100, nic=lambda gpu: {}):
        return read(hgx(machine, nic), *machine.smi().values())

    return of


def news(t, expect):
    """What only the expectation shows."""
    alone = check(t)
    return [finding for finding in check(t, expect) if finding not in alone]


def kinds(findings):
    return {(finding.severity, finding.rule) for finding in findings}


def on_all_gpus(t, parts="gpus", **fields):
    for gpu in t.hosts[0].gpus:
        t = with_part(t, 0, parts, (gpu.id, "pcie") if parts == "links" else gpu.id, **fields)
    return t


def test_a_sound_host_meets_itself_and_its_order_whatever_its_devices_are_called(host, read):
    assert check(multiply(host(), 3), host()) == check(host(), ORDER) == check(ORDER, host()) == []
    assert news(host(A100, lambda gpu: {"rate": 200}), synthesize("A100-SXM-80GB")) == []
    assert news(read(*GB200.smi().values()), synthesize("GB200")) == []
    assert news(read(amd()), synthesize("MI300X", gpus_per_host=4, nics_per_host=0)) == []
    assert news(read(*MIG.smi().values()), synthesize("A100-SXM-80GB", gpus_per_host=1)) == []


FAULTS = {
    "half the GPUs": (lambda host: host(H100.but(gpus=4)), {"gpu-lost", "nic-down"}),
    "another model": (lambda host: on_all_gpus(host(), product="H800-SXM"), {"unexpected"}),
    "less memory": (lambda host: on_all_gpus(host(), memory_bytes=64 << 30), {"unexpected"}),
    "fewer links": (lambda host: on_all_gpus(host(), nvlinks=12), {"nvlink-down"}),
    "older slots": (lambda host: on_all_gpus(host(), "links", pcie_gen=4, bandwidth_gbyte_s=31.5), {"pcie-degraded"}),
    "slower NICs": (lambda host: host(nic=lambda gpu: {"rate": 200}), {"nic-slow"}),
    "NICs in slow slots": (lambda host: host(nic=lambda gpu: {"now_gen": 4}), {"pcie-degraded"}),
}


@pytest.mark.parametrize("is_order", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_all_hosts_share_is_an_error_on_each(host, fault, is_order):
    make, rules = FAULTS[fault]
    t = multiply(make(host), 3)
    assert not [finding for finding in check(t) if finding.severity == "error"]
    found = news(t, ORDER if is_order else host())
    assert kinds(found) == {("error", rule) for rule in rules}
    assert {finding.host for finding in found} == {"node0", "node1", "node2"}


def test_ram_cores_and_versions_are_stated_by_a_real_host_and_not_by_an_order(host):
    sound = host()

    def lesser(own):
        layout = own.layout.replace(cpu=own.cpu.replace(cores=2))
        return own.replace(layout=layout, memory_bytes=own.memory_bytes // 2, software=own.software.replace(driver="1"))

    t = with_host(sound, 0, lesser)
    assert kinds(check(t, sound)) == {("error", "ram-low"), ("warning", "unexpected"), ("warning", "other-version")}
    assert check(t, ORDER) == []


def test_the_expected_version_goes_before_that_of_the_majority(host):
    t = multiply(host(), 3)
    for number in (0, 1):
        t = with_host(t, number, lambda own: own.replace(software=own.software.replace(driver="1")))
    assert [finding.host for finding in check(t)] == ["node2"]
    assert [finding.host for finding in check(t, host())] == ["node0", "node1"]


def test_a_fault_that_another_rule_finds_is_reported_once(host):
    t = multiply(host(), 5)
    faults = (
        host(H100.but(gpus=7)),
        host(nic=lambda gpu: {"up": gpu != 2}),
        with_part(host(), 0, "gpus", "gpu1", nvlinks=9),
    )
    for number, faulty in enumerate(faults):
        t = with_host(t, number, lambda own, faulty=faulty: faulty.hosts[0].replace(name=own.name, gpu_states={}))
    assert len(check(t)) == 4
    assert check(t, ORDER) == check(t)


def test_more_than_was_ordered_is_no_error():
    assert check(synthesize("H100-SXM", nics_per_host=16, nic_gbit_s=200), ORDER) == []
    assert kinds(check(ORDER, synthesize("H100-SXM", gpus_per_host=4))) == {("warning", "unexpected")}


@pytest.mark.parametrize(("network", "severity"), [("roce", "warning"), ("tcp", "error")])
def test_another_network_is_an_error_only_if_it_has_no_rdma(network, severity):
    assert kinds(check(synthesize("H100-SXM", network=network), ORDER)) == {(severity, "unexpected")}


def test_each_host_is_held_to_the_expected_one_of_its_model():
    both = topology.merge([synthesize("H100-SXM", hosts=2), synthesize("L40S", hosts=2, prefix="small")])
    assert news(synthesize("L40S"), both) == news(ORDER, both) == []
    assert kinds(news(synthesize("L40S", gpus_per_host=4), both)) >= {("error", "gpu-lost")}


def test_one_odd_host_in_the_expectation_is_not_the_pattern():
    odd = synthesize("H100-SXM", nics_per_host=4).hosts[0].replace(name="first")
    expect = with_hosts(ORDER, [odd, *synthesize("H100-SXM", hosts=2).hosts])
    assert kinds(check(synthesize("H100-SXM", nics_per_host=4), expect)) == {("error", "nic-down")}


def test_rates_that_all_hosts_miss_are_found_where_both_sides_were_measured():
    cluster = synthesize("H100-SXM", hosts=3)
    sound = select(Simulation(cluster, nic_gbyte_s=45, pair_gbyte_s=370).measure(), ["node0"])
    slow = Simulation(cluster, nic_gbyte_s=33, pair_gbyte_s=280).measure()
    assert check(slow) == check(slow, ORDER) == check(cluster, sound) == []
    assert kinds(check(slow, sound)) == {("error", "measured-nic"), ("error", "measured-link")}
    assert check(Simulation(cluster, nic_gbyte_s=44, pair_gbyte_s=365).measure(), sound) == []

    def with_faster_memory(own):
        state = own.gpu_states["gpu0"]
        readings = state.readings.replace(memory_gbyte_s=2 * state.readings.memory_gbyte_s)
        return own.replace(gpu_states={"gpu0": state.replace(readings=readings)})

    assert kinds(check(sound, with_host(sound, 0, with_faster_memory))) == {("error", "measured-gpu")}


def test_an_expectation_must_be_a_sound_document():
    with pytest.raises(TopologyError, match="must be of sound hosts, but it is incomplete"):
        check(ORDER, with_host(ORDER, 0, lambda own: own.replace(problems=(lost_gpu("gpu0", None, "lost"),))))
    with pytest.raises(TopologyError, match="must be a Topology"):
        check(ORDER, "order.json")


@pytest.mark.filterwarnings("error::topology.TopologyWarning")
def test_a_fault_of_the_expected_host_itself_is_told():
    with pytest.warns(topology.TopologyWarning, match="not sound, .*node0/nic2: this compute NIC is down"):
        assert check(synthesize("H100-SXM"), with_part(ORDER, 0, "nics", "nic2", active=False)) == []
    assert check(ORDER, with_part(synthesize("H100-SXM", hosts=3), 0, "nics", "nic2", active=False)) == []


def test_a_host_judges_itself(fakes, tmp_path):
    save(synthesize("H100-SXM", hosts=64, nics_per_host=0), tmp_path / "order.json")

    def judged(machine):
        return gputopo("check", "--expect", tmp_path / "order.json", "--json", env=fakes.environment(machine))

    assert judged(H100).returncode == 0
    half = judged(H100.but(gpus=4))
    assert (half.returncode, json.loads(half.stdout)[0]["rule"]) == (1, "gpu-lost")


def test_what_the_evidence_does_not_show_is_no_fault_and_is_named(write, tmp_path):
    save(ORDER, tmp_path / "order.json")
    result = gputopo("check", write(H100.smi()["nvlink -s"]), "--expect", tmp_path / "order.json")
    assert result.returncode == 0
    assert "the expected GPU memory, PCIe links, NICs, NIC rates: run" in " ".join(result.stdout.split())
