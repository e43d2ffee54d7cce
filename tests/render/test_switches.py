import json

import pytest

from tests.support.fakes import gputopo
from topology import TopologyWarning, merge, read_fabric, save, synthesize
from topology.render.switches import describe_sharing


def test_rails_that_have_the_same_hosts_are_one_row():
    t = synthesize("H100-SXM", 8, fabric="rail", hosts_per_leaf=4)
    assert describe_sharing(t) == [
        ("leaf0-rail[0-7]", "node[0-3] (4 hosts)"),
        ("leaf1-rail[0-7]", "node[4-7] (4 hosts)"),
    ]


def test_nothing_is_listed_without_a_fabric():
    assert describe_sharing(synthesize("H100-SXM", 2)) == []


def test_hosts_that_the_fabric_lacks_are_listed_last(write):
    with pytest.warns(TopologyWarning):
        t = merge([synthesize("H100-SXM", 3)], read_fabric(write("SwitchName=s Nodes=node1")))
    assert describe_sharing(t) == [("s", "node1"), ("unknown", "node[0,2] (2 hosts)")]


def test_a_large_cluster_is_cut_short_but_json_and_host_have_the_rest(tmp_path):
    save(synthesize("H100-SXM", 100, fabric="rail", hosts_per_leaf=2), file := tmp_path / "cluster.json")
    assert "and 272 more switches" in gputopo("show", file).stdout
    assert "leaf49-rail[0-7]  node[98-99] (2 hosts)" in gputopo("show", file, "--host", "node99").stdout
    listed = json.loads(gputopo("show", file, "--json").stdout)["switches"]
    assert (len(listed), listed[-1]["hosts"], len(listed[-1]["switches"])) == (50, ["node98", "node99"], 8)
