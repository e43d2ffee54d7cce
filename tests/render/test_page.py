"""The HTML page in headless Chromium."""

import random
import shutil

import pytest

from tests.support.clusters import with_host, with_part
from tests.support.odd_clusters import odd_cluster
from topology import path, synthesize
from topology.render import page

pytestmark = pytest.mark.full
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "Chromium is not installed"
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    tab, trouble = browser.new_page(viewport={"width": 1400, "height": 1000}), []
    tab.on("pageerror", trouble.append)
    tab.on("console", lambda message: trouble.append(message.text))
    tab.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))

    def open_page(t):
        (tmp_path / "page.html").write_text("".join(page.chunks(t)))
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    yield open_page
    tab.close()
    assert trouble == []


def click(tab, end):
    host, device = end.split("/")
    tab.click(f'.cell[title="{host}"]')
    tab.click(f'#diagram [data-id="{device}"] rect')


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
        click(tab, a)
        click(tab, b)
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
    click(tab, "node0/gpu0")
    click(tab, "node1/gpu3")
    assert "node0/nvswitch0 → node0/gpu3 → node0/switch3 → node0/nic3 → leaf0-rail3" in tab.inner_text("#route")


def test_it_opens_on_the_faulty_host_and_stays_usable_at_12500(show):
    tab = show(with_part(synthesize("H100-SXM", 12500, fabric="rail"), 9000, "nics", "nic3", active=False))
    assert (tab.inner_text("#name"), tab.locator(".cell").count()) == ("node09000", 12500)
    assert tab.get_attribute("#diagram .error", "data-id") == "nic3"
    tab.fill("#search", "node12499")
    assert (tab.inner_text("#name"), tab.locator("#heat td").count()) == ("node12499", 8 * 16)
    tab.click("#findings li")
    assert tab.inner_text("#name") == "node09000"


def test_names_stay_text(show):
    name = "</script><img src=x onerror=alert(1)><!--{data}"
    tab = show(with_host(synthesize("L4"), 0, lambda host: host.replace(name=name)))
    assert (tab.inner_text("#name"), tab.locator("img").count()) == (name, 0)
