import json

import pytest

from tests.support.machines import H100
from tests.support.sysfs import hgx
from topology import TopologyError, TopologyWarning, assume, export, merge, path, read_fabric, synthesize
from topology.model.hostlists import compress, expand

TREE = """# two racks
SwitchName=s0 Nodes=node[0-1]
switchname=s1 \\
  Nodes=node2 LinkSpeed=9
SwitchName=top Switches=s[0-1]
"""
YAML = """---
- topology: flat
  cluster_default: false
  flat: true
- topology: racks
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: s[0-1]
      - switch: s0
        nodes: node[0-1]
      - switch: s1
        nodes: node2
"""
SCONTROL = """SwitchName=s0 Level=0 LinkSpeed=1 Nodes=node[0-1]\nSwitchName=s1 Level=0 LinkSpeed=1 Nodes=node2
SwitchName=top Level=1 LinkSpeed=1 Nodes=node[0-2] Switches=s[0-1]\n"""
# A switch, its port, then what is plugged in: a switch and its port, or an adapter's GUID and description.
CABLES = [
    (1, 1, 0xA088C20300000001, "ubuntu mlx5_0"),
    (2, 1, 0xA088C20300000002, "MT4129 ConnectX7   Mellanox Technologies"),
    (1, 2, 0xB1, "b mlx5_0"),
    (2, 2, 0xB2, "b mlx5_1"),
    (1, 3, 0xC1, "storage HCA-1"),
    (1, 65, 0xD1, "Mellanox Technologies Aggregation Node"),
    *((leaf, 10 + n, 3, 2 * leaf + n) for leaf in (1, 2) for n in (0, 1)),
]
NAMES = {1: "rail0", 2: "rail1", 3: "spine"}


def ends():
    for switch, port, far, about in CABLES:
        yield switch, port, far, about
        if far in NAMES:
            yield far, about, switch, port


def records():
    text = ""
    for switch, name in NAMES.items():
        text += f'\nvendid=0x2c9\nSwitch\t65 "S-{switch:016x}"\t\t# "{name}" enhanced port 0 lid 1 lmc 0\n'
        for _, port, far, about in (end for end in ends() if end[0] == switch):
            end = (
                f'"S-{far:016x}"[{about}]\t# "{NAMES[far]}"'
                if far in NAMES
                else f'"H-{far:016x}"[1]({far:x}) # "{about}"'
            )
            text += f"[{port}]\t{end} lid 2 4xHDR\n"
    return text


def port_list():
    def far_end(far, about):
        return (f"SW 1 {about} 0x{far:016x}", NAMES[far]) if far in NAMES else (f"CA 2 1 0x{far:016x}", about)

    line = "SW 1 {} 0x{:016x} 4x HDR - {} ( '{}' - '{}' )\n"
    return "".join(line.format(p, s, far_end(*far)[0], NAMES[s], far_end(*far)[1]) for s, p, *far in ends())


def nodes(**labels):
    items = [{"metadata": {"name": name, "labels": found}} for name, found in labels.items()]
    return json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, indent=4)


@pytest.fixture
def fabric(write):
    return lambda text: read_fabric(write(text))


def test_both_layouts_of_ibnetdiscover_agree(fabric):
    found = fabric(records())
    assert found == fabric(port_list()) == fabric(records().replace("\n", "\r\n").encode("utf-16"))
    assert (found.hosts, found.leaves("b")) == (("b", "storage"), {"rail0", "rail1"})
    assert [(cable.count, cable.rate_gbit_s) for cable in found.cables] == [(2, 400)] * 2
    assert [switch.sharp for switch in found.switches] == [True, False, False]


def test_nics_join_by_guid_or_else_by_name_and_strangers_are_reported(fabric, read):
    two = H100.but(gpus=2)
    trees = {
        "a": hgx(two),
        "b.site.org": hgx(two, lambda gpu: {"guid": 9 + gpu}),
        "c": hgx(two, lambda gpu: {"guid": 20 + gpu}),
    }
    with pytest.warns(TopologyWarning) as caught:
        t = merge((read(tree, hostname=name) for name, tree in trees.items()), fabric(records()))
    assert [str(warning.message).rpartition(": ")[2] for warning in caught] == ["c", "storage"]
    assert [node for node in path(t, 1, 3).via if "fabric" in node] == ["fabric/rail1"]
    assert [node for node in path(t, 0, 3).via if "fabric" in node] == ["fabric/rail0", "fabric/spine", "fabric/rail1"]
    assert (path(t, 0, 3)[:2], path(t, 0, 4)[:2], len(t.hosts)) == (("NET", 25), ("NET", None), 3)


def test_slurms_three_forms_agree(fabric):
    assert fabric(TREE) == fabric(YAML) == fabric(SCONTROL)
    assert [fabric(TREE).leaves(f"node{n}") for n in range(3)] == [{"s0"}, {"s0"}, {"s1"}]


def test_uplinks_of_unknown_rate_need_an_assumption(fabric):
    t = merge([synthesize("H100-SXM", hosts=3)], fabric(TREE))
    assert (path(t, 0, 8).bandwidth_gbyte_s, path(t, 0, 16).needs) == (50, ("oversubscription",))
    assert [cable.rate_gbit_s for cable in assume(t, oversubscription=2).fabric.cables] == [3200, 1600]
    assert fabric(export.dumps(t, "slurm")).leaves("node0") == fabric(export.dumps(t, "slurm")).leaves("node1")


@pytest.mark.parametrize(("gpu", "kind"), [("GB200", "NV18"), ("H100-SXM", "NET")])
def test_a_slurm_block_is_an_nvlink_domain_of_gpus_that_can_have_one(fabric, gpu, kind):
    t = merge([synthesize(gpu, 3, 4)], fabric("BlockName=b0 Nodes=node[0-1]\nBlockName=b1 Nodes=node2\nBlockSizes=2"))
    assert (path(t, 0, 4).kind, path(t, 0, 8).kind) == (kind, "NET")


@pytest.mark.parametrize(
    ("near", "far"),
    [
        ("fabric.topograph.run/tier-0", "fabric.topograph.run/tier-1"),
        ("network.topology.nvidia.com/tier-0", "network.topology.nvidia.com/tier-1"),
        ("network.topology.nvidia.com/leaf", "network.topology.nvidia.com/spine"),
        ("topology.k8s.aws/network-node-layer-3", "topology.k8s.aws/network-node-layer-2"),
        ("oci.oraclecloud.com/rdma.local_block_id", "oci.oraclecloud.com/rdma.network_block_id"),
        ("cloud.google.com/gce-topology-subblock", "cloud.google.com/gce-topology-block"),
    ],
)
def test_kubernetes_labels(fabric, near, far):
    found = fabric(nodes(a={near: "x", far: "top"}, b={near: "x", far: "top"}, c={near: "y", far: "top"}, d={}))
    assert found.leaves("a") == found.leaves("b") != found.leaves("c")
    assert (len(found.switches), found.hosts[-1], found.leaves("d")) == (3, "d", set())


def test_a_clique_is_a_domain_unless_it_is_all_zeros(fabric):
    cliques = {"node0": "ab-12.1", "node1": "ab-12.1", "node2": "0000-00.0", "node3": "0000-00.0"}
    found = fabric(nodes(**{name: {"nvidia.com/gpu.clique": clique} for name, clique in cliques.items()}))
    t = merge([synthesize("GB200", 4, 4)], found)
    assert (path(t, 0, 4).kind, path(t, 8, 12).kind) == ("NV18", "NET")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SwitchName=s Nodes=n[3-1]", "input0:1: '3-1'"),
        ("SwitchName=s Nodes=n[0-999999999]", "the limit"),
        ("SwitchName=s Switches=t", "t, which is no switch"),
        (records()[:-20], "cut off"),
        (nodes(a={}), "no node has a topology label"),
        (nodes(a={})[:-9], "cut-off JSON"),
        ("- topology: t\n  tree: 3", "not a valid topology.yaml"),
        ("hello", "not ibnetdiscover"),
        ("\n", "input0: empty"),
    ],
)
def test_bad_input_is_refused(fabric, text, message):
    with pytest.raises(TopologyError, match=message):
        fabric(text)


def test_host_lists_keep_their_padding():
    names = ["login", "n08", "n09", "n10", "n12", "r1-a9", "r1-a10"]
    assert (compress(names), expand(compress(names))) == ("login,n[08-10,12],r1-a[9-10]", names)
    assert expand("r[1-2]n[1,3]") == ["r1n1", "r1n3", "r2n1", "r2n3"]


@pytest.mark.full
def test_the_real_ibnetdiscover_and_iblinkinfo_on_a_simulated_fabric(tmp_path, jobs):
    rate = "\t# lid 0 4xEDR\n"
    hosts = [f'"node{n} nic0"' for n in range(4)]
    net = 'Switch 4 "spine"\n' + "".join(f'[{n + 1}] "leaf{n // 2}"[{3 + n % 2}]{rate}' for n in range(4))
    for leaf in range(2):
        net += f'\nSwitch 4 "leaf{leaf}"\n' + "".join(f"[{n + 1}] {hosts[2 * leaf + n]}[1]{rate}" for n in range(2))
        net += "".join(f'[{n + 3}] "spine"[{2 * leaf + n + 1}]{rate}' for n in range(2))
    net += "".join(f'\nHca 1 {host}\n[1] "leaf{n // 2}"[{n % 2 + 1}]{rate}' for n, host in enumerate(hosts))
    (tmp_path / "net").write_text(net)
    script = """ibsim -s -n net </dev/null & trap "kill $!" EXIT; sleep 2
        timeout 20 ibsim-run ibnetdiscover >records && timeout 20 ibsim-run ibnetdiscover -p >ports &&
        timeout 20 ibsim-run iblinkinfo >without-lids &&
        OSM_CACHE_DIR=. OSM_TMP_DIR=. timeout 60 ibsim-run opensm --once -f osm.log &&
        timeout 20 ibsim-run iblinkinfo >links && timeout 20 ibsim-run iblinkinfo -l -p >lines &&
        timeout 20 ibsim-run iblinkinfo --switches-only >switches"""
    (ended,) = jobs.wait(jobs.start(["sh", "-c", script], None, tmp_path))
    assert ended.status == 0, ended.output
    whole = read_fabric(tmp_path / "records")
    for name in ("ports", "without-lids", "links", "lines"):
        assert read_fabric(tmp_path / name) == whole, name
    without_guids = tuple(port.replace(guid=None) for port in whole.ports)
    assert read_fabric(tmp_path / "switches") == whole.replace(ports=without_guids)
    t = merge([synthesize("H100-SXM", hosts=4, gpus_per_host=1)], read_fabric(tmp_path / "records"))
    assert [node[7:] for node in path(t, 0, 3).via if "fabric" in node] == ["leaf0", "spine", "leaf1"]
    assert (path(t, 0, 3).bandwidth_gbyte_s, [cable.count for cable in t.fabric.cables]) == (12.5, [2, 2])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SwitchName=s0 Nodes=node0, node1", "'node1' belongs to no setting"),
        ("BlockName=a Nodes=n[0-1]\nBlockName=b Nodes=n1", "in several: n1"),
        ("ibwarn: [7] mad_rpc_open_port: can't open UMAD port ((null):0)", "UMAD port"),
    ],
)
def test_mistakes_and_tools_errors_are_named(write, text, cause):
    with pytest.raises(TopologyError, match=cause):
        read_fabric(write(text))


@pytest.mark.parametrize("line", ["Include more.conf", "SwitchNme=s2 Nodes=node3", "BlockName=b Node=node3"])
def test_no_line_of_slurms_is_dropped_in_silence(write, line):
    with pytest.warns(TopologyWarning):
        assert "node3" not in read_fabric(write(TREE + line)).hosts


def test_a_setting_is_never_taken_for_a_host(write):
    text = "SwitchName=a Nodes= LinkSpeed=1\nSwitchName=b Nodes=n0,\\\n  n1\\\n  LinkSpeed=5\n"
    assert read_fabric(write(text)).hosts == ("n0", "n1")


def test_assumed_uplinks_reach_an_uneven_tree_and_count_compute_nics_alone(write):
    tree = "SwitchName=s0 Nodes=node0\nSwitchName=s1 Nodes=node1\n"
    tree += "SwitchName=mid Switches=s0\nSwitchName=top Switches=mid,s1"
    t = merge([synthesize("H100-SXM", 2)], read_fabric(write(tree)))
    t = assume(t, oversubscription=2, compute_nics="nic[0-3]")
    assert {cable.rate_gbit_s for cable in t.fabric.cables} == {800}


def test_a_new_fabric_replaces_the_old_ones_domains(write):
    t = synthesize("GB200", 4, 4)
    for first, second in (("0,1", "2,3"), ("0,2", "1,3")):
        t = merge([t], read_fabric(write(f"BlockName=a Nodes=node[{first}]\nBlockName=b Nodes=node[{second}]")))
    assert [host.nvlink_domain for host in t.hosts] == ["a", "b", "a", "b"]


@pytest.mark.parametrize(
    ("description", "hosts"),
    [("ibex001 mlx5_1", ("ibex001",)), ("nico1", ("nico1",)), ("ConnectX-6", ()), ("mlx5_0", ()), ("ubuntu.local", ())],
)
def test_which_descriptions_name_a_host(write, description, hosts):
    line = f"SW 1 1 0x01 4x NDR - CA 2 1 0x02 ( 'leaf' - '{description}' )\n"
    assert read_fabric(write(line)).hosts == hosts


def test_a_host_whose_nics_match_no_port_is_reported(write):
    lines = (f"SW {n} 1 0x0{n} 4x NDR - CA 9 1 0x1{n} ( 'rail{n}' - 'node0 HCA-{n}' )\n" for n in (1, 2))
    with pytest.warns(TopologyWarning, match="node0, but their NICs match"):
        merge([synthesize("H100-SXM")], read_fabric(write("".join(lines))))


def test_a_last_line_that_is_continued_still_counts(write):
    assert read_fabric(write("SwitchName=s0 Nodes=a\nSwitchName=s1 Nodes=b \\")).hosts == ("a", "b")
