import json

import pytest

from topology import TopologyError, TopologyWarning, export, merge, synthesize
from topology.model.document import with_hosts


def info(t):
    return json.loads(export.dumps(t, "cluster-info"))


def test_an_h100_cluster():
    t = synthesize("H100-SXM", hosts=2, nics_per_host=4)
    found = info(t)
    expected = {"inter_node_bw_per_device": 25, "intra_node_bw_per_device": 450, "memory_bw": 3350}
    expected |= {"memory_budget_per_device": 80, "intra_node_sharp": True, "inter_node_sharp": False}
    assert expected.items() <= found.items()
    assert found["math_throughput"] == {
        "int4": 0,
        "int8": 1979,
        "fp8": 1979,
        "float16": 989,
        "bfloat16": 989,
        "float32": 494,
    }
    assert 0 < found["intra_node_latency"] < found["inter_node_latency"]
    assert all(0.5 < found[f"{what}_efficiency"] <= 1 for what in ("memory", "math", "communication"))
    assert (len(found), export.dumps(t, "cluster-key")) == (12, "H100-SXM\n")


@pytest.mark.parametrize(
    ("gpu", "options", "intra"),
    [("H100-NVL", {}, 63), ("H100-NVL", {"gpus_per_host": 2}, 300), ("V100-SXM2-32GB", {}, 150), ("MI300X", {}, 448)],
)
def test_the_bandwidth_inside_a_host_follows_its_wiring(gpu, options, intra):
    found = info(synthesize(gpu, **options))
    assert (found["intra_node_bw_per_device"], found["intra_node_sharp"]) == (intra, False)


def test_hosts_of_one_nvlink_domain_talk_at_nvlinks_rate():
    assert info(synthesize("GB200", 4, 4, nvlink_domain_hosts=4))["inter_node_bw_per_device"] == 900


def test_a_mixed_cluster_gets_its_slowest_members_figures():
    old = synthesize("A100-SXM-40GB")
    t = merge([synthesize("H100-SXM"), with_hosts(old, [old.hosts[0].replace(name="old")])])
    with pytest.warns(TopologyWarning, match="mixed"):
        found = info(t)
    assert (found["memory_bw"], found["intra_node_bw_per_device"], found["math_throughput"]["fp8"]) == (1555, 300, 0)
    assert export.dumps(t, "cluster-key") == "A100-SXM-40GB\n"


def test_a_gpu_without_a_key():
    with pytest.raises(TopologyError, match="no key for B200"):
        export.dumps(synthesize("B200"), "cluster-key")


def test_one_hosts_nics_are_no_faster_than_its_gpus_slots():
    assert info(synthesize("L40S", 1, 2, nics_per_host=4, nic_gbit_s=400))["inter_node_bw_per_device"] == 31


def test_a_host_with_fewer_gpus_has_as_much_network_for_each():
    lone = synthesize("H100-SXM", gpus_per_host=1)
    t = merge([synthesize("H100-SXM"), with_hosts(lone, [lone.hosts[0].replace(name="lone")])])
    assert info(t)["inter_node_bw_per_device"] == 50
