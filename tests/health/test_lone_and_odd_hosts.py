"""Hardware is neither invented nor overlooked."""

import pytest

import topology
from tests.support.machines import H100
from tests.support.sysfs import Sysfs
from topology import TopologyError, check, merge, multiply, synthesize


def test_views_that_contradict_each_other_are_not_one_host():
    with pytest.raises(TopologyError, match="node0"):
        merge([synthesize("H20", hosts=2), synthesize("H100-SXM", hosts=2)])
    mixed = merge([synthesize("H20", hosts=2, prefix="a"), multiply(synthesize("H100-SXM"), 2, prefix="b")])
    assert [(host.name, host.gpus[0].product) for host in mixed.hosts] == [
        ("a0", "H20"),
        ("a1", "H20"),
        ("b0", "H100-SXM"),
        ("b1", "H100-SXM"),
    ]


def test_a_rack_is_built_of_its_products_usual_hosts():
    assert len(synthesize("GB200", hosts=18, nvlink_domain_hosts=18).ranks) == 72


@pytest.mark.parametrize(("gpus", "rules"), [(7, ["gpu-lost"]), (8, []), (4, []), (1, [])])
def test_a_lone_board_with_seven_gpus_has_lost_one(read, gpus, rules):
    assert [finding.rule for finding in check(read(H100.but(gpus=gpus).smi()["-L"]))] == rules


def test_a_host_of_another_model_is_one_finding():
    t = merge([synthesize("H100-SXM", hosts=15), synthesize("A100-SXM-80GB", prefix="old")])
    (finding,) = check(t)
    assert (finding.host, finding.rule, "A100" in finding.evidence) == ("old0", "other-layout", True)


def test_a_masked_uuid_is_still_a_gpu(read):
    lines = ["GPU 0: NVIDIA L40S (UUID: GPU-xxxx)", "GPU 1: NVIDIA L40S (UUID: <redacted>)", "GPU 2: NVIDIA L40S"]
    assert [(gpu.product, gpu.uuid) for gpu in read("\n".join(lines)).hosts[0].gpus] == [("L40S", None)] * 3


@pytest.mark.parametrize(
    ("name", "product"),
    [
        ("NVIDIA GB300", "GB300"),
        ("NVIDIA GB10", "GB10"),
        ("NVIDIA A16", "A16"),
        ("NVIDIA A2", "A2"),
        ("Tesla V100S-PCIE-32GB", "V100S-PCIe-32GB"),
        ("NVIDIA RTX A4000", "RTX-A4000"),
        ("NVIDIA GeForce RTX 4090 D", "RTX-4090-D"),
        ("AMD Instinct MI308X", "MI308X"),
        ("AMD Instinct MI350X", "MI350X"),
    ],
)
def test_the_catalogue_knows_a_part_by_its_drivers_name(name, product):
    assert topology.limits(name).name == product


def test_it_is_one_finding_among_several_kinds_too():
    kinds = {"H100-SXM": 3, "L40S": 2, "A100-SXM-80GB": 1}
    t = merge(synthesize(gpu, hosts=hosts, prefix=gpu) for gpu, hosts in kinds.items())
    assert [finding.host for finding in check(t)] == ["A100-SXM-80GB0"]


def test_a_login_host_may_have_less_ram(read):
    workers = [host.replace(memory_bytes=2 << 40) for host in synthesize("H100-SXM", hosts=3).hosts]
    t = merge([synthesize("H100-SXM", hosts=3).replace(hosts=tuple(workers)), read(Sysfs(), hostname="login")])
    assert "ram-low" not in {finding.rule for finding in check(t)}
