"""The inputs in ../shared/inputs, each of which stands for a kind of fault, and the field reports of those kinds."""

import pytest

import topology
from tests.support.fakes import gputopo
from topology import TopologyError, check


@pytest.fixture
def inputs(shared):
    return shared / "inputs"


@pytest.mark.parametrize(
    ("name", "ranks", "problems"),
    [("stray-line-query.csv", 4, 0), ("stray-line-err-cell.csv", 4, 1), ("stray-line-mig-list.txt", 5, 0)],
)
def test_a_stray_line_loses_no_device(inputs, name, ranks, problems):
    t = topology.read(inputs / name)
    assert (len(t.ranks), len(t.problems)) == (ranks, problems)


@pytest.mark.parametrize("name", ["stray-line-nvlink.txt", "repeated-link-lines.txt"])
def test_nor_does_it_change_the_links(inputs, name):
    t = topology.read(inputs / name)
    assert ({gpu.nvlinks for gpu in t.hosts[0].gpus}, check(t)) == ({12}, [])


@pytest.mark.parametrize(
    ("reader", "name", "message"),
    [
        (topology.read, "huge-gpu-index.csv", "index 4294967295"),
        (topology.read_fabric, "block-ranges.conf", "more names than the limit"),
        (topology.load, "crashes-wrong-kind.json", "cannot run from gpu0"),
        (topology.load, "crashes-tiny-rate.json", "rate_gbit_s"),
        (topology.load, "crashes-huge-peak.json", "vector_tflops"),
    ],
)
def test_what_is_out_of_bounds_is_refused(inputs, reader, name, message):
    with pytest.raises(TopologyError, match=message):
        reader(inputs / name)


def test_every_json_value_of_a_file_is_read(inputs):
    assert {"node1", "node2"} <= {port.host for port in topology.read_fabric(inputs / "k8s-several-values.json").ports}


def test_other_hosts_faults_hide_nothing(inputs):
    found = {(finding.host, finding.rule) for finding in check(topology.load(inputs / "lost-gpu-among-faults.json"))}
    assert ("GPU-Node6", "gpu-lost") in found


def test_half_the_ram_is_shown_and_reported(inputs):
    findings = check(topology.load(inputs / "half-the-ram.json"))
    assert [finding.host for finding in findings if finding.rule == "ram-low"] == ["node-c"]
    assert "755.7 GiB on node-c" in gputopo("show", inputs / "half-the-ram.json").stdout


@pytest.mark.parametrize("name", ["clush-b-three-alike.txt", "pdsh-three-hosts.txt"])
def test_a_parallel_shells_hosts_stay_apart(inputs, name):
    t = topology.read_cluster(inputs / name)
    assert (len(t.hosts), t.problems) == (3, ())
    assert all(host.gpus for host in t.hosts)


def test_the_dead_host_of_a_parallel_shell_is_named(inputs):
    t = topology.read_cluster(inputs / "clush-b-one-dead.txt")
    assert [host.name for host in t.hosts] == ["gpu001", "gpu052"]
    assert [(finding.host, finding.rule) for finding in check(t) if finding.severity == "error"] == [
        ("gpu052", "driver")
    ]
