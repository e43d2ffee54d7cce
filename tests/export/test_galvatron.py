"""Galvatron's hardware files, and its own search on them."""

import json

import pytest

import topology
from tests.support.clusters import with_host
from tests.support.fakes import ROOT, gputopo
from tests.support.machines import H100, LOST, MIG
from topology import IncompleteError, MissingFigureError, TopologyError, TopologyWarning, export, synthesize
from topology.export import galvatron
from topology.model.document import with_hosts
from topology.model.host import Process


def tables(t):
    """The files, by the first word of their names."""
    return {name.partition("_")[0]: table for name, table in json.loads(export.dumps(t, "galvatron")).items()}


def test_the_command_fills_a_folder_and_says_what_is_not_measured(tmp_path):
    topology.save(synthesize("A100-SXM-80GB", hosts=2, gpus_per_host=4), tmp_path / "t.json")
    result = gputopo("export", tmp_path / "t.json", "--to", "galvatron", "--out", tmp_path / "new/folder")
    assert (result.returncode, "Galvatron's sample value" in result.stderr) == (0, True)
    assert sorted(file.name for file in (tmp_path / "new/folder").iterdir()) == [
        "allreduce_bandwidth_2nodes_4gpus_per_node.json",
        "overlap_coefficient.json",
        "p2p_bandwidth_2nodes_4gpus_per_node.json",
        "sp_time_2nodes_4gpus_per_node.json",
    ]


def test_a_profiled_overlap_is_kept(tmp_path, recwarn):
    (tmp_path / "overlap_coefficient.json").write_text('{"overlap_coe": 1.5}')
    galvatron.write(synthesize("H100-SXM"), tmp_path)
    assert json.loads((tmp_path / "overlap_coefficient.json").read_text()) == {"overlap_coe": 1.5}
    assert [found for found in recwarn if found.category is TopologyWarning] == []


def test_adjacent_ranks_get_the_hosts_links_and_strided_ones_share_the_network():
    found = tables(synthesize("H100-SXM", hosts=2, nics_per_host=1, nic_gbit_s=400))
    assert list(found["p2p"]) == ["pp_size_2", "pp_size_4", "pp_size_8", "pp_size_16"]
    assert 200 < found["allreduce"]["allreduce_size_2_consec_1"] < 450
    assert 3 < found["allreduce"]["allreduce_size_2_consec_0"] < 50 / 8
    assert 3 < found["p2p"]["pp_size_2"] < 50 / 8


def test_times_are_milliseconds_for_mebibytes():
    t = synthesize("MI300X")
    times = tables(t)["sp"]
    assert len(times) == 2 * 3 * 11
    for name, op in (("allreduce", "all_reduce"), ("all2all", "all_to_all")):
        ours_us = topology.collective_time_us(t, op, 64 << 20)
        assert times[f"{name}_size_8_64MB_time"] == pytest.approx(ours_us / 1000, rel=1e-4)


def test_an_nvlink_domain_a_mixed_cluster_measurements_and_partitions(read):
    def pair_gbyte_s(t):
        return tables(t)["p2p"]["pp_size_2"]

    assert pair_gbyte_s(synthesize("GB200", 4, nvlink_domain_hosts=4)) > 5 * pair_gbyte_s(synthesize("GB200", 4))
    mixed = topology.merge([synthesize("H100-SXM"), synthesize("L40S", prefix="slow")])
    assert tables(mixed)["allreduce"]["allreduce_size_8_consec_1"] < 32
    assert pair_gbyte_s(topology.load(ROOT / "examples/measured.json")) < 1
    assert pair_gbyte_s(read(*MIG.smi().values())) < 32


@pytest.mark.parametrize(("hosts", "gpus"), [(3, 8), (1, 6), (1, 1)])
def test_a_count_that_its_search_cannot_take_is_refused(hosts, gpus, tmp_path):
    with pytest.raises(TopologyError, match=f"not for {hosts * gpus}"):
        galvatron.write(synthesize("L40S", hosts, gpus), tmp_path / "folder")
    assert not (tmp_path / "folder").exists()


def test_uneven_hosts_and_alternating_ranks_are_refused():
    t = synthesize("L40S", hosts=2, gpus_per_host=2)
    with pytest.raises(TopologyError, match="from 1 to 2"):
        tables(with_host(t, 0, lambda host: host.replace(processes=(Process(devices=("gpu0",)),))))
    cyclic = [
        host.replace(processes=tuple(Process(rank=2 * n + first, devices=(f"gpu{n}",)) for n in (0, 1)))
        for first, host in enumerate(t.hosts)
    ]
    with pytest.raises(TopologyError, match="consecutive"):
        tables(with_hosts(t.replace(world_size=4), cyclic))


def test_what_is_unknown_missing_or_unwritable_is_named(read, detect, tmp_path):
    with pytest.raises(MissingFigureError, match="--assume nic_gbit_s"):
        tables(topology.merge(read(*H100.smi().values(), hostname=name) for name in "ab"))
    with pytest.raises(IncompleteError, match="gpu3"):
        galvatron.write(detect(LOST, status=3), tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(TopologyError, match="cannot make the folder"):
        galvatron.write(synthesize("L4"), tmp_path / "file")


@pytest.mark.full
def test_its_search_follows_the_topology(planner, tmp_path):
    clusters = {
        "fast": synthesize("A100-SXM-80GB", hosts=2, nic_gbit_s=200),
        "one-slow-nic": synthesize("A100-SXM-80GB", hosts=2, nics_per_host=1, nic_gbit_s=25),
        "pcie": synthesize("A100-PCIe-80GB", hosts=2, wiring="pcie"),
    }
    for name, t in clusters.items():
        galvatron.write(t, tmp_path / name)
    output = planner("tests/export/planners/galvatron_search.py", *clusters)
    fast, one_slow_nic, pcie = json.loads(output.splitlines()[-1])
    assert fast["pp"] < one_slow_nic["pp"], "only a pipeline's activations should cross a slow network"
    assert fast["tp"] > pcie["tp"]
    assert fast["samples_s"] > 1.2 * max(one_slow_nic["samples_s"], pcie["samples_s"])
