import math
from itertools import pairwise, product

import networkx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import topology
from tests.support.clusters import with_part
from tests.support.fakes import ROOT
from tests.support.machines import GB200, H100, matrix
from tests.support.sysfs import hgx
from topology import TopologyError, assume, merge, multiply, path, synthesize, to_networkx


@pytest.fixture
def two_hosts(read):
    def build(tree):
        return merge(
            read(sysfs, *H100.smi().values(), hostname=name) for name, sysfs in (("a", tree), ("b", hgx(H100)))
        )

    return build


def test_a_path_across_hosts_leaves_by_each_gpus_own_nic(two_hosts):
    found = path(two_hosts(hgx(H100)), 2, 13)
    assert found[:2] == ("NET", 50)
    assert found.via == ("a/switch@0000:31:00.0", "a/mlx5_2", "fabric/network", "b/mlx5_5", "b/switch@0000:61:00.0")


@pytest.mark.parametrize("fault", [{"up": False}, {"rate": 100}])
def test_a_dead_or_slow_nic_is_passed_over_for_one_on_the_same_socket(two_hosts, fault):
    found = path(two_hosts(hgx(H100, lambda gpu: fault if gpu == 6 else {})), 6, 8)
    assert found.bandwidth_gbyte_s == 50
    assert {"a/mlx5_4", "a/mlx5_5", "a/mlx5_7"} & set(found.via)


def test_ethernet_is_used_only_when_no_rdma_nic_works(two_hosts):
    found = path(two_hosts(hgx(H100, lambda gpu: {"up": False})), 0, 8)
    assert ("a/eth0" in found.via, found.bandwidth_gbyte_s) == (True, 25 / 8)


def test_hosts_of_one_nvlink_domain_are_joined_by_nvlink(read):
    machines = [GB200, GB200.but(serial="b"), GB200.but(serial="c", fabric=(3, 0, 8, GB200.fabric[3]))]
    t = merge(read(*machine.smi().values(), hostname=machine.serial) for machine in machines)
    assert (path(t, 0, 4)[:2], path(t, 0, 8).kind) == (("NV18", 900), None)
    assert set(path(t, 0, 4).via) <= set(to_networkx(t))


def test_a_third_gpu_is_crossed_only_with_relay(read):
    chain = matrix(["GPU0", "GPU1", "GPU2"], lambda a, b: {1: "NV2", 2: "SYS", 3: "NV1"}[a + b])
    t = assume(read(chain), gpu="V100-SXM2-32GB")
    assert path(t, 0, 2).kind == "SYS"
    assert path(t, 0, 2, relay=True) == ("NV1", 25, 1.2, ("host/gpu1",), ())


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (16, "no rank 16"),
        (-1, "no rank -1"),
        (1.5, "not a rank"),
        ("gpu0", "a/gpu0"),
        ("c/gpu0", "no host"),
        ("a/x", "has no"),
    ],
)
def test_a_bad_end_is_refused(two_hosts, end, message):
    with pytest.raises(TopologyError, match=message):
        path(two_hosts(hgx(H100)), 0, end)


def plain_search(graph, a, b):
    """The design's rules, on the flattened graph alone: the best kind of link, then the fewest hops."""

    def search(start, end, kinds, crossable):
        def node(name):
            return name in (start, end) or graph.nodes[name]["kind"] in crossable

        def edge(*key):
            return graph.edges[key]["kind"] in kinds

        view = networkx.subgraph_view(graph, filter_node=node, filter_edge=edge)
        routes = networkx.all_shortest_paths(view, start, end) if networkx.has_path(view, start, end) else ()
        rates = (
            (
                min(
                    e["bandwidth_gbyte_s"] or math.inf
                    for step in pairwise(route)
                    for e in view[step[0]][step[1]].values()
                ),
                route,
            )
            for route in routes
        )
        return max(((rate, len(route) - 1) for rate, route in rates), default=None)

    def inside(start, end):
        return search(start, end, {"pcie", "internal", "smp"}, {"pcie_switch", "host_bridge", "cpu"})

    def nearest_nics(gpu):
        host = graph.nodes[gpu]["host"]
        nics = [name for name, node in graph.nodes(data=True) if node["kind"] == "nic" and node["host"] == host]
        legs = {nic: inside(gpu, nic) for nic in nics}
        return {nic: leg for nic, leg in legs.items() if leg[1] == min(hops for _, hops in legs.values())}

    if found := search(a, b, {"nvlink"}, {"nvswitch", "nvlink_domain"}) or search(a, b, {"xgmi"}, {"gpu"}):
        return {found}
    if graph.nodes[a]["host"] == graph.nodes[b]["host"]:
        return {inside(a, b)}
    ways = product(nearest_nics(a).items(), nearest_nics(b).items())
    legs = ((out, search(ours, theirs, {"net"}, {"net_switch"}), back) for (ours, out), (theirs, back) in ways)
    return {(min(rate for rate, _ in way), sum(hops for _, hops in way)) for way in legs}


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.data())
def test_path_agrees_with_a_plain_networkx_search(data):
    def draw(*options):
        return data.draw(st.sampled_from(options))

    gpu, wiring = draw(
        *(("H100-SXM", w) for w in ("switch", "mesh", "pairs", "pcie")), ("V100-SXM2-32GB", None), ("MI250X", None)
    )
    t = synthesize(
        *(gpu, draw(1, 2, 5), draw(2, 4, 8), wiring, draw(1, 2, 8), draw(100, 400, 800)),
        nvlink_domain_hosts=draw(1, 2) if wiring == "switch" else 1,
        fabric=draw(None, "rail", "leaf-spine"),
        hosts_per_leaf=2,
        oversubscription=draw(1, 4, 64),
    )
    graph = to_networkx(t)
    for _ in range(6):
        a, b = (f"{rank.host}/{rank.gpu}" for rank in data.draw(st.permutations(t.ranks))[:2])
        found = path(t, a, b)
        assert (found.bandwidth_gbyte_s, len(found.via) + 1) in plain_search(graph, a, b)
        assert networkx.is_path(graph, [a, *found.via, b])


def test_a_nic_somewhere_on_the_same_socket_beats_one_on_the_other():
    t = multiply(topology.read(ROOT / "examples/cluster/node1.xml"), 2)
    route = path(with_part(t, 0, "nics", "mlx5_2", active=False), "node0/gpu2", "node1/gpu2")
    assert "node0/cpu1" not in route.via
