"""The routes on the page are those of the one router."""

import random

import pytest

from tests.support.clusters import with_part
from tests.support.fakes import ROOT
from tests.support.odd_clusters import odd_cluster
from tests.support.pages import pick
from tests.support.simulation import Simulation
from topology import load, path, synthesize

pytestmark = pytest.mark.full


@pytest.mark.parametrize(
    "t",
    [
        synthesize("H100-SXM", 4, fabric="rail", hosts_per_leaf=2, oversubscription=4),
        synthesize("GB200", 4, 4, nvlink_domain_hosts=2),
        with_part(synthesize("V100-SXM2-32GB", 4), 0, "nics", "nic0", active=False),
    ],
    ids=["rails", "domains", "dead nic"],
)
def test_two_clicks_show_the_route_that_path_gives(show, t):
    tab = show(t)
    for a, b in (("node0/gpu0", "node0/gpu3"), ("node0/gpu0", "node1/gpu2"), ("node0/gpu0", "node3/gpu1")):
        pick(tab, a)
        pick(tab, b)
        expected, (summary, _, steps) = path(t, a, b), tab.inner_text("#route").partition(": ")
        assert summary == f"{expected.kind}, {expected.bandwidth_gbyte_s:.3g} GB/s"
        assert steps.count("→") == len(expected.via) + 1
        assert tab.locator("#diagram path.on-route").count()


ROUTES_ON_THE_PAGE = """pairs => pairs.map((ends) => {
  const end = ([name, id]) => ({ host: data.hosts.find((host) => host.name === name), id });
  const { kind, rate, problem, steps } = routeBetween(...ends.map(end));
  const via = steps.slice(1, -1).map(({ host, id }) => (host ? `${host.name}/${id}` : id));
  return [kind, rate || null, problem ? [] : via];
})"""


def as_the_page_names_it(node):
    return "NVLink domain" if node.startswith("nvlink/") else node.removeprefix("fabric/")


@pytest.mark.parametrize("seed", range(60))
def test_its_routes_are_those_of_path_on_odd_clusters(show, seed):
    t, rng = odd_cluster(seed), random.Random(seed)
    devices = [(host.name, device.id) for host in t.hosts for device in (*host.layout.gpus, *host.layout.nics)]
    pairs = [rng.sample(devices, 2) for _ in range(300)]
    expected = []
    for a, b in pairs:
        found = path(t, "/".join(a), "/".join(b))
        expected.append([found.kind, found.bandwidth_gbyte_s, [as_the_page_names_it(node) for node in found.via]])
    assert show(t).evaluate(ROUTES_ON_THE_PAGE, pairs) == expected


def test_on_rails_without_spines_it_shows_the_change_of_rail(show):
    t = synthesize("H100-SXM", 2, fabric="rail")
    tab = show(t.replace(fabric=t.fabric.replace(cables=())))
    pick(tab, "node0/gpu0")
    pick(tab, "node1/gpu3")
    assert "node0/nvswitch0 → node0/gpu3 → node0/switch3 → node0/nic3 → leaf0-rail3" in tab.inner_text("#route")


def test_a_route_marks_its_switches_and_the_lines_between_their_groups(show):
    tab = show(synthesize("H100-SXM", 64, fabric="rail"), "#from=node00/gpu0&to=node50/gpu5")
    marked = tab.locator("#fabric .net_switch.on-route text:first-of-type").all_text_contents()
    assert sorted(marked) == ["leaf0-rail0", "leaf1-rail5", "spine0"]
    assert tab.locator("#fabric path.on-route").count() == 2


def test_a_cell_of_the_heat_map_shows_its_route_in_the_ring(show):
    tab = show(synthesize("V100-SXM2-32GB"))
    tab.click('#heat [data-id="gpu1"] td')
    assert tab.inner_text("#route").endswith(": gpu0 → gpu1")
    assert tab.locator('#diagram path.own.on-route[data-a="gpu0"][data-b="gpu1"]').count() == 1


def test_a_route_to_a_nic_says_what_its_cell_of_the_heat_map_does(show):
    t = with_part(synthesize("H100-SXM", 2), 0, "nics", "nic2", active=False)
    tab = show(with_part(t, 0, "nics", "nic5", rate_gbit_s=100), "#host=node0")
    tab.click('#heat [data-id="nic2"] td')
    assert tab.inner_text("#route").endswith("nic2. node0/nic2 is down.")
    tab.click('#heat [data-id="nic5"] td')
    assert tab.inner_text("#route").endswith("nic5. The cable of node0/nic5 carries 12.5 GB/s.")


MEASURED_ON_THE_PAGE = """pairs => pairs.map((names) => {
  const ends = names.map(endCalled);
  return measuredRate(...ends, routeBetween(...ends)) ?? 0;
})"""


@pytest.mark.parametrize("kind", ["leaves", "domains", "example"])
def test_its_measured_rates_are_those_of_path(show, kind):
    if kind == "example":
        t = load(ROOT / "examples/measured.json")
    elif kind == "domains":
        t = Simulation(synthesize("GB200", 4, 4, nvlink_domain_hosts=2), noise=0.03).measure()
    else:
        leaves = [[f"node{n}" for n in range(start, start + 4)] for start in (0, 4)]
        t = Simulation(synthesize("H100-SXM", 8), leaves, 0.5, noise=0.03, slow={("node5", "nic3"): 0.4}).measure()
    devices = [f"{host.name}/{device.id}" for host in t.hosts for device in (*host.layout.gpus, *host.layout.nics)]
    rng = random.Random(0)
    pairs = [rng.sample(devices, 2) for _ in range(400)]
    expected = [path(t, a, b).measured_gbyte_s or 0 for a, b in pairs]
    assert any(expected)
    assert show(t).evaluate(MEASURED_ON_THE_PAGE, pairs) == pytest.approx(expected, rel=1e-3)
