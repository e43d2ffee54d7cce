"""aiconfigurator's system file, and its own estimates on it."""

import json

import pytest
import yaml

import topology
from tests.support.clusters import with_host, with_part
from tests.support.machines import H100, MIG
from tests.support.simulation import Simulation
from topology import MissingFigureError, TopologyWarning, assume, export, synthesize
from topology.model.host import Process

GB = 10**9


def system(t):
    return yaml.safe_load(export.dumps(t, "aiconfigurator"))


def rates(t):
    return {key: value / GB for key, value in system(t)["node"].items() if key.startswith(("intra", "inter"))}


def test_figures_are_a_gpus_own_in_bytes_and_seconds():
    found = system(synthesize("H100-SXM", hosts=2, nics_per_host=4))
    gpu, node = found["gpu"], found["node"]
    assert (gpu["mem_bw"], gpu["mem_capacity"], gpu["sm_version"]) == (3350 * GB, 80 << 30, 90)
    assert (gpu["bfloat16_tc_flops"], "fp8_tc_flops" in gpu, "fp4_tc_flops" in gpu) == (989.5e12, True, False)
    assert (node["num_gpus_per_node"], node["intra_node_bw"], node["inter_node_bw"]) == (8, 450 * GB, 25 * GB)
    assert (round(node["pcie_bw"] / GB), 1e-6 < node["p2p_latency"] < 1e-4) == (63, True)


@pytest.mark.parametrize("hosts", [18, 36])
def test_a_rack_has_nvlink_between_its_hosts_and_the_network_beyond(hosts):
    t = synthesize("GB200", hosts, nvlink_domain_hosts=18, nic_gbit_s=400)
    assert rates(t) == {"intra_node_bw": 900, "inter_node_bw": 900, "inter_rack_bw": 50}
    assert system(t)["node"]["num_gpus_per_rack"] == 72


def test_a_lone_host_gets_its_nics_rate_or_says_how_to_supply_it(read):
    assert rates(synthesize("H100-SXM", nics_per_host=2, nic_gbit_s=200))["inter_node_bw"] == 6.25
    bare = assume(read(*H100.smi().values()), pcie_gen=5, pcie_width=16)
    with pytest.raises(MissingFigureError, match=r"even for one host.*--assume nic_gbit_s"):
        system(bare)
    assert rates(assume(bare, nic_gbit_s=100))["inter_node_bw"] == 12.5


def test_one_gpu_a_host_has_finite_rates():
    assert rates(synthesize("L4", hosts=2, gpus_per_host=1, nic_gbit_s=100)) == {
        "intra_node_bw": pytest.approx(31.5, abs=0.1),
        "inter_node_bw": 12.5,
    }


def test_a_mixed_cluster_gets_its_lowest_figures():
    with pytest.warns(TopologyWarning, match="mixed"):
        found = system(topology.merge([synthesize("H100-SXM"), synthesize("A100-SXM-40GB", prefix="old")]))
    gpu = found["gpu"]
    assert (gpu["mem_capacity"], gpu["sm_version"], "fp8_tc_flops" in gpu) == (40 << 30, 80, False)
    assert found["node"]["intra_node_bw"] == 300 * GB


def test_uneven_hosts_and_racks_are_warned_of():
    t = synthesize("GB200", hosts=4, nvlink_domain_hosts=2)
    t = with_host(t, 0, lambda host: host.replace(processes=(Process(devices=("gpu0", "gpu1", "gpu2")),)))
    with pytest.warns(TopologyWarning, match="different numbers of GPUs") as caught:
        node = system(t)["node"]
    assert (node["num_gpus_per_node"], node["num_gpus_per_rack"], len(caught)) == (3, 7, 2)


def test_an_amd_gpu_has_no_sm_version():
    with pytest.warns(TopologyWarning, match="no model of the kernels of MI300X"):
        found = system(synthesize("MI300X"))
    assert ("sm_version" in found["gpu"], found["node"]["intra_node_bw"]) == (False, 448 * GB)


def test_a_gpu_without_bf16_is_given_its_fp16_rate_and_a_warning():
    with pytest.warns(TopologyWarning, match="no bf16"):
        assert system(synthesize("V100-SXM2-32GB"))["gpu"]["bfloat16_tc_flops"] == 125e12


def test_partitions_count_as_gpus_of_the_smallest_ones_size(read):
    found = system(assume(read(*MIG.smi().values()), nic_gbit_s=100))
    assert (found["node"]["num_gpus_per_node"], found["gpu"]["mem_capacity"] < 11 << 30) == (2, True)


def test_measured_rates_take_the_place_of_the_labels():
    measured = Simulation(synthesize("H100-SXM", hosts=2), nic_gbyte_s=30, pair_gbyte_s=300).measure()
    assert rates(measured) == {"intra_node_bw": 300, "inter_node_bw": 30}


def test_an_unknown_rate_is_an_error():
    with pytest.raises(MissingFigureError, match="--assume pcie_gen"):
        system(with_part(synthesize("H100-SXM"), 0, "links", ("gpu0", "pcie"), bandwidth_gbyte_s=None, basis=None))


@pytest.mark.full
def test_its_estimates_follow_the_topology(planner, tmp_path):
    clusters = {
        "h100": synthesize("H100-SXM", hosts=2, nic_gbit_s=400),
        "h800": synthesize("H800-SXM", hosts=2, nic_gbit_s=400),
        "slow_nics": synthesize("H100-SXM", hosts=2, nic_gbit_s=100),
        "rack": synthesize("GB200", hosts=18, nvlink_domain_hosts=18),
        "trays": synthesize("GB200", hosts=18),
        "amd": synthesize("MI300X"),
    }
    for name, t in clusters.items():
        (tmp_path / f"{name}.yaml").write_text(export.dumps(t, "aiconfigurator"))
    questions = [f"{name}:{tp}" for name in (*clusters, "h100_sxm") for tp in (8, 16)]
    output = planner("tests/export/planners/aiconfigurator_estimate.py", tmp_path, *questions)
    ms = dict(zip(questions, json.loads(output.splitlines()[-1])))

    assert [ms["h100:8"], ms["h100:16"]] == pytest.approx([ms["h100_sxm:8"], ms["h100_sxm:16"]], rel=0.01), "its own"
    assert ms["h800:8"] > 1.2 * ms["h100:8"] == 1.2 * ms["slow_nics:8"]
    assert ms["slow_nics:16"] > 3 * ms["h100:16"]
    assert ms["trays:16"] > 3 * ms["rack:16"]
    assert ms["amd:16"] > ms["amd:8"]


def test_a_single_gpu_gets_the_latency_of_a_send_to_a_second_host():
    one, two = (system(synthesize("H100-SXM", hosts, gpus_per_host=1))["node"] for hosts in (1, 2))
    assert one["p2p_latency"] == two["p2p_latency"] > 0
