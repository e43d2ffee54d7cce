"""What each released format version wrote, of made-up machines. These files are never written again."""

import json
from pathlib import Path

import pytest

import topology
from topology.model.storage import dumps

HERE = Path(__file__).parent


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_a_version_1_document_opens_whole():
    t = topology.load(HERE / "document-1.json")
    assert holds(json.loads(dumps(t)), json.loads((HERE / "document-1.json").read_text()))
    assert topology.path(t, 0, 2)[:2] == ("NET", 50)
    assert topology.collective_cost(t, "all_reduce", 1 << 20).basis == "measured"


def test_a_version_1_calibration_gives_the_times_that_it_gave_then():
    t = topology.load(HERE / "document-1.json")
    times = [topology.collective_time_us(t, "all_reduce", size) for size in (1 << 10, 1 << 20, 1 << 30)]
    assert times == pytest.approx([27.874, 70.002, 16344.908], rel=1e-4)


def test_a_version_1_capture_replays():
    t = topology.read(HERE / "capture-1.tar.gz")
    assert [(gpu.product, gpu.nvlinks) for gpu in t.hosts[0].gpus] == [("H100-SXM", 18)] * 2
    assert (t.problems, topology.path(t, 0, 1)[:2]) == ((), ("NV18", 450))


def test_a_version_2_document_opens_whole():
    t = topology.load(HERE / "document-2.json")
    assert holds(json.loads(dumps(t)), json.loads((HERE / "document-2.json").read_text()))
    assert [(nic.bond_members, nic.rate_gbit_s) for nic in t.hosts[0].nics] == [(("ens1f0", "ens1f1"), 400)]
    assert t.hosts[0].layout.other_accelerators == {"0000:31:00.0": "abcd:0001"}


def test_a_measured_version_2_document_opens_whole():
    t = topology.load(HERE / "document-2-measured.json")
    assert holds(json.loads(dumps(t)), json.loads((HERE / "document-2-measured.json").read_text()))
    assert topology.path(t, 0, 2).measured_gbyte_s == 46
    assert topology.collective_cost(t, "all_reduce", 1 << 24).basis == "measured"
    assert [port.switch_port for port in t.fabric.ports] == ["1", "2", "3", "4"]


def test_a_capture_of_the_second_release_replays_to_a_version_2_document():
    """The capture's own format is still 1. It holds the answers to more questions."""
    t = topology.read(HERE / "capture-2.tar.gz")
    (host,) = t.hosts
    (process,) = host.setup.processes
    assert (t.version, t.problems, topology.path(t, 0, 1)[:2]) == (2, (), ("NV18", 450))
    assert (process.memlock_bytes, process.settings) == (65536, {"NCCL_IB_DISABLE": "1"})
    assert [nic.errors["symbol_error"] for nic in host.nics if nic.rdma] == [0, 7]
