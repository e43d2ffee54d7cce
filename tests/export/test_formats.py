import json
import re
import subprocess
import tracemalloc
from contextlib import suppress
from itertools import combinations
from xml.etree import ElementTree

import networkx
import pytest

import topology
from tests.support.clusters import with_host
from tests.support.machines import H100
from tests.support.sysfs import hgx
from topology import TopologyError, export, path, read_fabric, synthesize
from topology.render import page

HOSTILE = 'a"<b>&amp;\\\x1b[2J\n$(x)'


def same_pcie_paths(before, after):
    """NVLink is left for NCCL to find, so pairs of GPUs are compared only where they have none."""
    old, new = ({d.pci: d.id for d in (*t.hosts[0].gpus, *t.hosts[0].nics) if d.pci} for t in (before, after))
    assert old.keys() == new.keys()
    for a, b in combinations(old, 2):
        was, now = path(before, old[a], old[b]), path(after, new[a], new[b])
        if was.kind in ("PIX", "PXB", "PHB", "NODE", "SYS"):
            assert now[:2] == was[:2], (a, b)


def test_nccl_xml_reads_back_with_the_same_pcie_paths(read):
    tree = hgx(H100)
    tree.rdma("10 10:02.0 19:00.0", "near")
    tree.rdma("10 10:01.0 11:00.0 12:01.0 14:00.1", "second")
    tree.rdma("10 10:01.0 11:00.0 12:02.0 15:00.0 16:00.0 17:00.0", "deep", gen=4)
    tree.ethernet("f0 f0:01.0", "unplaced", numa=-1)
    t = read(tree)
    same_pcie_paths(t, read(export.dumps(t, "nccl-xml")))


def test_nccl_xml_of_real_machines_reads_back(shared, read):
    for file in (*shared.glob("corpus/xml/hwloc-[adm]*/*.xml"), *shared.glob("corpus/xml/*ccl-*/*.xml")):
        t = topology.read(file)
        same_pcie_paths(t, read(export.dumps(t, "nccl-xml")))


def test_nccl_xml_keeps_to_what_nccls_parser_takes(read):
    xml = export.dumps(read(hgx(H100)), "nccl-xml", remap={"gpu0": "0001:00:00.0", H100.pci(1): "0002:00:00.0"})
    assert all(re.fullmatch(r' *</?\w+( \w+="[^"]{0,254}"){0,16}/?>', line) for line in xml.splitlines())
    root = ElementTree.fromstring(xml)
    assert all({"busid", "class", "link_speed", "link_width"} <= pci.attrib.keys() for pci in root.iter("pci"))
    assert root.find("cpu").attrib.items() >= {"arch": "x86_64", "familyid": "6"}.items()
    assert [pci.get("busid") for pci in root.iter("pci") if pci.get("class") == "0x030200"][:2] == [
        "0001:00:00.0",
        "0002:00:00.0",
    ]
    assert '"32.0 GT/s PCIe"' in xml
    with pytest.raises(TopologyError, match="256 elements"):
        export.dumps(synthesize("H100-SXM", gpus_per_host=100), "nccl-xml")


def test_slurm_gets_a_strict_tree_from_rails_and_blocks_from_domains(write):
    tree = read_fabric(write(export.dumps(synthesize("H100-SXM", 5, fabric="rail", hosts_per_leaf=2), "slurm")))
    assert [len({*tree.leaves(f"node{n}"), *tree.leaves("node0")}) for n in range(5)] == [1, 1, 2, 2, 2]
    assert len(tree.switches) == 4
    blocks = export.dumps(synthesize("GB200", 4, 4, nvlink_domain_hosts=2), "slurm")
    assert "BlockName=block1 Nodes=node[2-3]\nBlockSizes=2\n" in blocks
    with pytest.raises(TopologyError, match="--fabric"):
        export.dumps(synthesize("H100-SXM", 2), "slurm")


def test_hostfile():
    assert export.dumps(synthesize("L4", 2, 4), "hostfile") == "node0 slots=4\nnode1 slots=4\n"


@pytest.fixture
def hostile():
    return with_host(synthesize("GB200", 2, 2, nvlink_domain_hosts=2), 0, lambda host: host.replace(name=HOSTILE))


def test_networkx_reads_graphml_and_node_link(hostile):
    graph = topology.to_networkx(hostile)
    linked = networkx.node_link_graph(json.loads(export.dumps(hostile, "node-link")), edges="edges")
    parsed = networkx.parse_graphml(export.dumps(hostile, "graphml"), force_multigraph=True)
    assert networkx.utils.edges_equal(linked.edges(data=True), graph.edges(data=True))
    assert (len(parsed), parsed.number_of_edges()) == (len(graph), graph.number_of_edges())
    assert [edge["bandwidth_gbyte_s"] for edge in parsed["node1/gpu0"]["node1/nvswitch0"].values()] == [900]


@pytest.mark.full
def test_graphviz_draws_dot_and_names_stay_text(hostile):
    svg = subprocess.run(
        ["dot", "-Tsvg"], input=export.dumps(hostile, "dot"), capture_output=True, text=True, check=True
    )
    assert 'a"<b>&amp;\\\\x1b[2J\\n$(x)' in [
        text.text for text in ElementTree.fromstring(svg.stdout).findall(".//{*}text")
    ]


@pytest.mark.parametrize("to", ["hostfile", "slurm"])
def test_a_format_without_quoting_refuses_such_a_name(hostile, to):
    with pytest.raises(TopologyError, match="cannot take the name"):
        export.dumps(hostile, to)


def test_every_real_machine_exports_and_draws_or_says_what_it_lacks(shared):
    exported = 0
    for case in sorted(case for case in shared.glob("corpus/*/*") if case.parent.name != "fabric"):
        try:
            t = topology.read(*(file for file in case.iterdir() if file.name != "expect.json"))
        except TopologyError:
            continue
        assert "".join(page.chunks(t))
        for to in export.FORMATS:
            with suppress(TopologyError):
                exported += bool(export.dumps(t, to, allow_incomplete=True))
    assert exported > 500


def test_nccl_xml_of_gpus_of_unknown_place_and_their_remapping(read):
    t = read(H100.smi()["-L"])
    assert export.dumps(t, "nccl-xml", remap={"gpu0": "0000:01:00.0"}).count("<pci ") == 8
    with pytest.raises(TopologyError, match="at one address"):
        export.dumps(t, "nccl-xml", remap={"gpu0": "0000:01:00.0", "gpu1": "0000:01:00.0"})


def test_nccl_xml_leaves_out_what_is_unknown_and_a_guest_would_find_otherwise(read):
    bare = ElementTree.fromstring(export.dumps(read(H100.smi()["topo -m"], H100.smi()["-q -x"]), "nccl-xml"))
    assert not [pci for pci in bare.iter("pci") if pci.get("link_speed") == "" or pci.get("link_width") == "0"]
    guest = ElementTree.fromstring(export.dumps(read(hgx(H100)), "nccl-xml", remap={"gpu0": "0001:00:00.0"}))
    assert {pci.get("busid")[:5] for pci in guest.iter("pci") if pci.get("class") == "0x060400"} == {"ffff:"}
    assert guest.find("cpu").get("affinity") is None


def test_nccl_xml_warns_of_a_nic_that_nccl_would_seek_elsewhere(read):
    with pytest.warns(topology.TopologyWarning, match="mlx5_0 at an address that ends in 00.0"):
        export.dumps(read(hgx(H100)), "nccl-xml", remap={"mlx5_0": "0001:00:05.0"})


def test_a_slurm_block_below_the_usual_size_is_warned_of():
    t = synthesize("GB200", hosts=54, nvlink_domain_hosts=18)
    with pytest.warns(topology.TopologyWarning, match="18 nodes in every block"):
        export.dumps(t.replace(hosts=t.hosts[:-1]), "slurm-block")


@pytest.mark.parametrize("to", ["graphml", "node-link", "dot"])
def test_a_graph_is_written_without_being_held(to):
    def peak_bytes(hosts):
        t = topology.synthesize("H100-SXM", hosts=hosts)
        tracemalloc.start()
        written = sum(map(len, export.chunks(t, to)))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak, written

    peak_bytes(2)
    (small, _), (large, _) = peak_bytes(10), peak_bytes(60)
    assert (large - small) / 50 < 5000  # for each further host: its ranks, and not its nodes and edges


def test_the_written_graphs_are_the_graph():
    t = topology.synthesize("GB200", hosts=4, nvlink_domain_hosts=2, fabric="rail")
    graph = topology.to_networkx(t)
    linked = networkx.node_link_graph(json.loads(export.dumps(t, "node-link")), edges="edges")
    parsed = networkx.parse_graphml(export.dumps(t, "graphml"), force_multigraph=True)
    for other in (linked, parsed):
        assert dict(other.nodes(data="kind")) == dict(graph.nodes(data="kind"))
        assert other.number_of_edges() == graph.number_of_edges()
        for a, b, key, gbyte_s in graph.edges(keys=True, data="bandwidth_gbyte_s"):
            assert other.edges[a, b, key].get("bandwidth_gbyte_s") == gbyte_s
