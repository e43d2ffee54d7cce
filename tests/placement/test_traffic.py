"""What a planner can say of its traffic, and what is guessed where it says nothing."""

import json
import math
from itertools import permutations

import pytest

import topology
from tests.support.fakes import gputopo
from topology import TopologyError, TopologyWarning, Traffic, collective_time_us, place, save, synthesize
from topology.model.document import with_hosts

MIB = 1 << 20
CLUSTER = synthesize("H800-SXM", hosts=4)


def hosts_of(t, group):
    return {t.ranks[rank].host for rank in group}


def side_by_side(*clusters):
    hosts = [host for t in clusters for host in t.hosts]
    return with_hosts(clusters[0], [host.replace(name=f"node{number}") for number, host in enumerate(hosts)])


def test_deepseeks_mesh_has_dense_groups_that_span_two_axes():
    t = synthesize("H800-SXM", hosts=256)
    traffic = {
        "pp": Traffic("sendrecv", 56 * MIB, count=120),
        "ep": Traffic("all_to_all", 448 * MIB, count=960),
        "edp": Traffic("all_reduce", 1400 * MIB),
        ("edp", "ep"): [Traffic("reduce_scatter", 1600 * MIB), Traffic("all_gather", 1600 * MIB)],
    }
    placement = place(t, {"pp": 16, "edp": 2, "ep": 64}, traffic)
    dense = placement.groups(("edp", "ep"))
    assert [len(group) for group in dense] == [128] * 16
    assert all(len(hosts_of(t, group)) == 8 for group in placement.groups("ep"))
    (span,) = placement.spans
    expected_us = sum(collective_time_us(t, one.op, one.size_bytes, groups=dense) for one in traffic["edp", "ep"])
    assert (span.name, span.size, span.time_us) == ("edp+ep", 128, pytest.approx(expected_us))


def test_groups_that_span_axes_follow_the_mesh():
    placement = place(CLUSTER, {"pp": 2, "dp": 2, "tp": 8})
    assert placement.groups(("tp", "pp")) == placement.groups(["pp", "tp"])
    assert placement.groups(("pp", "tp"))[0] == (*placement.mesh[0][0], *placement.mesh[1][0])
    assert placement.groups(("tp",)) == placement.groups("tp")


def test_traffic_on_a_span_keeps_both_its_axes_inside_a_host():
    traffic = {"a": Traffic("all_reduce", MIB), ("b", "c"): Traffic("all_to_all", 1024 * MIB)}
    placement = place(CLUSTER, {"b": 2, "a": 4, "c": 4}, traffic)
    assert all(len(hosts_of(CLUSTER, group)) == 1 for group in placement.groups(("b", "c")))
    assert placement.gain > 1.5
    assert [axis.time_us for axis in placement.axes if axis.name != "a"] == [0, 0]


def test_many_small_calls_can_outweigh_more_bytes():
    traffic = {"a": Traffic("all_reduce", 1024, count=10_000), "b": Traffic("all_reduce", 32 * MIB)}
    placement = place(CLUSTER, {"a": 8, "b": 4}, traffic)
    assert all(len(hosts_of(CLUSTER, group)) == 1 for group in placement.groups("a"))


def test_with_stated_traffic_it_equals_exhaustive_search():
    t = synthesize("A100-PCIe-80GB", gpus_per_host=6, wiring="pairs")
    traffic = {"b": Traffic("all_gather", MIB, count=50), ("a", "b"): Traffic("sendrecv", 64 * MIB)}

    def total_us(order):
        pairs = [order[start : start + 2] for start in (0, 2, 4)]
        return 50 * collective_time_us(t, "all_gather", MIB, groups=pairs) + collective_time_us(
            t, "sendrecv", 64 * MIB, order
        )

    assert total_us(place(t, {"a": 3, "b": 2}, traffic).order) == pytest.approx(
        min(map(total_us, permutations(range(6))))
    )


@pytest.mark.parametrize(
    ("name", "op"),
    [
        *((name, "all_reduce") for name in ("expert_dp", "edp", "moe_sharding", "expert_data_parallel", "dp_shard")),
        *((name, "all_reduce") for name in ("expert_tensor", "etp", "expert_tp", "tensor_model_parallel")),
        *((name, "all_to_all") for name in ("EP", "expert_parallel", "expert_model_parallel", "sep", "ulysses")),
        *((name, "sendrecv") for name in ("pipe", "pipeline-model-parallel")),
    ],
)
def test_the_frameworks_names_are_known(name, op, recwarn):
    assert place(synthesize("H100-SXM", gpus_per_host=2), {name: 2}).axes[0].op == op
    assert not recwarn


def test_expert_dp_does_not_push_the_experts_across_hosts():
    placement = place(CLUSTER, {"ep": 8, "expert_dp": 4})
    assert all(len(hosts_of(CLUSTER, group)) == 1 for group in placement.groups("ep"))


def test_an_unknown_name_warns_unless_its_operation_is_stated(recwarn):
    place(CLUSTER, {"rows": 4, "tp": 8}, {"rows": Traffic("broadcast", MIB), "tp": MIB})
    assert not recwarn
    with pytest.warns(TopologyWarning, match="'rows' is no usual name of an axis"):
        place(CLUSTER, {"rows": 4, "tp": 8})


@pytest.mark.parametrize(
    "call",
    [
        lambda: Traffic("shuffle", 1),
        lambda: Traffic("all_reduce", -1),
        lambda: Traffic("all_reduce", 1, count=math.nan),
        lambda: place(CLUSTER, {"dp": 32}, {"tp": Traffic("all_reduce", 1)}),
        lambda: place(CLUSTER, {"dp": 32}, {("dp", "dp"): Traffic("all_reduce", 1)}),
        lambda: place(CLUSTER, {"dp": 32}, {(): Traffic("all_reduce", 1)}),
        lambda: place(CLUSTER, {"dp": 32}, {"dp": ("all_reduce", 1)}),
        lambda: place(CLUSTER, {"dp": 32}, [Traffic("all_reduce", 1)]),
        lambda: place(CLUSTER, {"dp": 32}).groups(("dp", "tp")),
    ],
)
def test_bad_traffic_is_refused(call):
    with pytest.raises(TopologyError):
        call()


@pytest.mark.parametrize("mesh", [{"dp": 2, "tp": 8}, {"tp": 8}, {"tp": 1}])
def test_a_subset_takes_the_gpus_that_compute_faster(mesh):
    t = side_by_side(synthesize("H20", hosts=2), synthesize("H100-SXM", hosts=2, nic_gbit_s=200))
    placement = place(t, mesh, subset=True)
    assert {t.gpu(rank).product for rank in placement.order} == {"H100-SXM"}
    assert placement.gain >= 1


def test_a_subset_mixes_fast_kinds_before_it_takes_a_slow_one():
    t = side_by_side(synthesize("H20", hosts=3), synthesize("H100-SXM"), synthesize("H200-SXM"))
    assert hosts_of(t, place(t, {"dp": 2, "tp": 8}, subset=True).order) == {"node3", "node4"}


@pytest.mark.parametrize("size", [MIB, 4 * MIB, 16 * MIB, 256 * MIB, 4096 * MIB])
def test_alpha_and_beta_stay_near_the_model_from_1_mib_up(size):
    t = synthesize("H100-SXM", hosts=8)
    placement = place(t, {"dp": 8, "tp": 8})
    for axis in placement.axes:
        time_us = topology.collective_time_us(t, axis.op, size, groups=placement.groups(axis.name))
        assert 1 / 1.25 < (axis.alpha_us + size * axis.beta_us_per_byte) / time_us < 1.25


def test_the_command_takes_operations_counts_and_spans(tmp_path):
    save(CLUSTER, tmp_path / "c.json")

    def run(traffic):
        return gputopo("place", tmp_path / "c.json", "--mesh=edp=4,ep=8", f"--traffic={traffic}", "--json")

    printed = json.loads(run("ep=all_to_all:64Mx120,edp+ep=all_gather:1G,edp+ep=reduce_scatter:1G,edp=1G").stdout)
    assert [(axis["name"], axis["size_bytes"] // MIB) for axis in printed["axes"] + printed["spans"]] == [
        ("edp", 1024),
        ("ep", 64 * 120),
        ("edp+ep", 2048),
    ]
    assert [run(bad).returncode for bad in ("ep", "ep=fast", "ep=1G,ep=2G", "ep=shuffle:1G", "ep=1G")] == [2] * 5


def test_megatrons_names_for_the_experts_axes_are_known():
    placement = place(CLUSTER, {"expt_tp": 2, "ep": 4, "expt_dp": 4})
    assert [axis.op for axis in placement.axes] == ["all_reduce", "all_to_all", "all_reduce"]
    assert placement.axes[0].size_bytes > placement.axes[1].size_bytes > placement.axes[2].size_bytes
