import pytest

import topology
from tests.support.fakes import gputopo
from tests.support.machines import H100
from tests.support.sysfs import hgx
from topology import TopologyError, check, multiply, path, synthesize
from topology.hardware.catalogue import catalogue
from topology.model.storage import dumps, loads


def test_a_product_of_which_only_the_links_are_published():
    t = synthesize("Ascend-910B-64GB", hosts=2)
    assert [path(t, 0, peer).bandwidth_gbyte_s for peer in (1, 8)] == [28, 50]
    assert topology.collective_cost(t, "all_reduce", 1 << 20).borrowed


@pytest.mark.parametrize("product", [each for each in catalogue().products if each.sm_count], ids=lambda each: each.key)
def test_every_gpu_in_every_wiring_that_it_can_have(product):
    amd = product.arch.startswith("gfx")
    possible = {None: True, "pcie": True, "switch": product.links and not amd, "cube": product.links >= 4}
    for wiring in (None, "switch", "mesh", "cube", "pairs", "pcie"):
        if possible.get(wiring, product.links):
            t = loads(dumps(synthesize(product.key, hosts=2, gpus_per_host=8, wiring=wiring)).encode(), "synthetic")
            assert all(path(t, 0, peer).bandwidth_gbyte_s for peer in range(16))
            assert topology.collective_time_us(t, "all_reduce", 1 << 20) > 0
            assert [finding.message for finding in check(t) if finding.severity == "error"] == []
        else:
            with pytest.raises(TopologyError):
                synthesize(product.key, gpus_per_host=8, wiring=wiring)


@pytest.mark.parametrize(
    ("gpu", "options", "kinds"),
    [
        ("H100-SXM", {}, "NV18 " * 7),
        ("A100-SXM-40GB", {"gpus_per_host": 4, "wiring": "mesh"}, "NV4 " * 3),
        ("V100-SXM2-32GB", {}, "NV1 NV1 NV2 NV2 SYS SYS SYS"),
        ("H100-NVL", {}, "NV12 NODE NODE SYS SYS SYS SYS"),
        ("L40S", {"gpus_per_host": 4}, "NODE SYS SYS"),
        ("MI300X", {}, "XGMI " * 7),
    ],
)
def test_wirings(gpu, options, kinds):
    t = synthesize(gpu, **options)
    assert [path(t, 0, peer).kind for peer in range(1, len(t.ranks))] == kinds.split()


def test_nvlink_domains():
    t = synthesize("GB200", hosts=4, gpus_per_host=4, nvlink_domain_hosts=2)
    assert (path(t, 0, 7)[:2], path(t, 0, 8)[:2]) == (("NV18", 900), ("NET", 50))


def test_rails_keep_the_same_gpu_of_each_host_on_one_leaf():
    t = synthesize("H100-SXM", hosts=4, fabric="rail", hosts_per_leaf=2)
    hops = [sum(node.startswith("fabric/") for node in path(t, 3, peer).via) for peer in (11, 12, 19)]
    assert (hops, len(t.fabric.leaves("node0"))) == ([1, 3, 3], 8)


def test_oversubscription_narrows_the_uplinks():
    fabric = synthesize("H100-SXM", hosts=8, hosts_per_leaf=4, oversubscription=4).fabric
    assert sum(cable.rate_gbit_s for cable in fabric.cables if cable.a == "leaf0") == 4 * 8 * 400 / 4


def test_a_real_host_is_multiplied_with_identities_of_its_own(read, tmp_path):
    real = read(hgx(H100), *H100.smi().values())
    topology.save(real, tmp_path / "machine.json")
    t = loads(gputopo("synth", "--like", tmp_path / "machine.json", "--hosts", 3, "--fabric=rail").stdout.encode(), "")
    assert t == multiply(real, 3, fabric="rail")
    assert (t.layouts, check(t), path(t, 0, 8).bandwidth_gbyte_s) == (real.layouts, [], 50)
    assert len({gpu.uuid for host in t.hosts for gpu in host.gpus}) == 24
    assert len({guid for host in t.hosts for nic in host.nics for guid in nic.guids}) == 24


@pytest.mark.parametrize(
    "options",
    [
        {"hosts": 0},
        {"wiring": "ring"},
        {"network": "wifi"},
        {"nic_gbit_s": -1},
        {"wiring": "pcie", "nvlink_domain_hosts": 2},
    ],
)
def test_bad_input_is_refused(options):
    with pytest.raises(TopologyError):
        synthesize("H100-SXM", **options)


def test_options_of_a_fabric_make_one_or_say_why_not():
    assert len(synthesize("H100-SXM", 4, hosts_per_leaf=2).fabric.switches) > 2
    with pytest.warns(topology.TopologyWarning, match="one leaf"):
        synthesize("H100-SXM", 4, oversubscription=4)


@pytest.mark.parametrize("hosts_per_leaf", [31, 32])
def test_any_size_of_leaf_asks_for_a_fabric(hosts_per_leaf):
    assert synthesize("H100-SXM", 64, hosts_per_leaf=hosts_per_leaf).fabric.leaves("node32") == {"leaf1"}


@pytest.mark.parametrize(
    ("make", "doubt"),
    [
        (lambda: synthesize("H100-SXM", 8, fabric="rail", oversubscription=4), "only traffic between rails"),
        (lambda: synthesize("A100-PCIe-80GB", 4, nvlink_domain_hosts=4), "takes a bridge"),
        (lambda: multiply(synthesize("GB200", 2, 4, nvlink_domain_hosts=2), 18), "copies share none"),
    ],
)
def test_what_is_unlikely_to_be_meant_is_warned_of(make, doubt):
    with pytest.warns(topology.TopologyWarning, match=doubt):
        make()
