"""The diagrams without a browser: `show --svg`, the order of tiers, and short names."""

from xml.etree import ElementTree

import pytest

from tests.support.clusters import with_host, with_part
from tests.support.fakes import gputopo
from tests.support.pages import on_fabric, three_tiers
from topology import read_fabric, save, synthesize
from topology.model.document import with_hosts
from topology.model.fabric import Port
from topology.render.diagram import file
from topology.render.diagram.labels import short_names, text_width
from topology.render.diagram.switch_groups import SwitchGroups


def labels_of(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.fixture
def cluster(tmp_path):
    t = with_part(synthesize("H100-SXM", 4, fabric="rail"), 2, "nics", "nic5", active=False)
    save(t, tmp_path / "cluster.json")
    return tmp_path / "cluster.json"


def test_svg_is_of_the_fabric_or_of_the_named_host_with_its_faults(cluster):
    assert {"Leaves", "Tier 2", "leaf0-rail7"} <= set(labels_of(gputopo("show", cluster, "--svg", "-").stdout))
    host = ElementTree.fromstring(gputopo("show", cluster, "--host", "node2", "--svg", "-").stdout)
    assert [box.get("data-id") for box in host.findall("{*}g[@class='nic error']")] == ["nic5"]


def test_a_page_and_a_diagram_can_be_written_together_but_not_to_one_file(cluster, tmp_path):
    assert gputopo("show", cluster, "--html", tmp_path / "a.html", "--svg", tmp_path / "a.svg").returncode == 0
    assert [(tmp_path / name).read_text()[:4] for name in ("a.html", "a.svg")] == ["<!DO", "<svg"]
    refused = gputopo("show", cluster, "--html", "-", "--svg", "-")
    assert (refused.returncode, refused.stdout) == (2, "")


def test_the_legend_gives_units_and_the_vendors_own_words():
    labels = labels_of("".join(file.chunks(synthesize("V100-SXM2-32GB"))))
    assert {"2 x NVLink, 50 GB/s", "NVLink, 25 GB/s"} <= set(labels)
    assert any("GB/s in one direction" in label for label in labels)
    assert "xGMI, 64 GB/s" in labels_of("".join(file.chunks(synthesize("MI300X"))))


def test_names_stay_text_in_a_saved_diagram():
    t = with_part(synthesize("L4"), 0, "gpus", "gpu0", product=None, model='<b a="&">\x1b')
    t = with_host(t, 0, lambda host: host.replace(name="</title>\0"))
    assert '<b a="&">\\x1b' in labels_of("".join(file.chunks(t)))


def kinds_by_tier(t):
    """Each tier's switches, as their names without numbers."""
    tiers = t.derive(SwitchGroups).tiers
    return [{switch.split("-")[-1].rstrip("0123456789") for group in tier for switch in group} for tier in tiers]


def test_a_large_fabric_is_grouped_by_pod_with_its_tiers_in_order():
    t = on_fabric(three_tiers(pods=6, leaves_per_pod=24, spines_per_pod=8, cores=16))
    assert kinds_by_tier(t) == [{"leaf"}, {"spine"}, {"core"}]
    sizes = [[len(group) for group in tier] for tier in t.derive(SwitchGroups).tiers]
    assert sizes == [[24] * 6, [8] * 6, [16]]


def test_tiers_stay_in_order_for_a_part_of_a_cluster_an_empty_leaf_and_a_manager_on_a_spine():
    fabric = three_tiers(pods=2, leaves_per_pod=4, spines_per_pod=2, cores=2)
    ports = [port for port in fabric.ports if port.switch != "pod1-leaf3"]
    ports += [port.replace(host=f"{port.host}-b") for port in ports]
    t = on_fabric(fabric.replace(ports=(*ports, Port(switch="pod0-spine0", host="manager"))))
    assert kinds_by_tier(with_hosts(t, t.hosts[:3])) == [{"leaf"}, {"spine"}, {"core"}]


def test_a_real_fabrics_rails_are_grouped_by_the_hosts_that_they_serve(shared):
    t = on_fabric(read_fabric(shared / "corpus/fabric/ib-dgx-ndr-rails/ibnetdiscover.txt"))
    leaves, spines = t.derive(SwitchGroups).tiers
    assert ([len(group) for group in leaves], len(spines[0])) == ([3, 4, 4, 4, 4, 4, 4, 4], 9)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["leaf1", "leaf2"], ["leaf1", "leaf2"]),
        ([f"MF0;A09-P1-IBLEAF-{n}:MQM9701/U1" for n in ("01", "02")], ["…IBLEAF-01…", "…IBLEAF-02…"]),
        (["a" + "x" * 30, "b" + "x" * 30], ["axxxxx…xxxxx", "bxxxxx…xxxxx"]),
    ],
)
def test_a_long_name_keeps_what_tells_it_apart(names, expected):
    assert list(short_names(names, text_width("x" * 12)).values()) == expected
