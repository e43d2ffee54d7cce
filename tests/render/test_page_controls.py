"""Getting around the page: its address, the search, the keyboard, small screens, dark mode and saving."""

from xml.etree import ElementTree

import pytest

from tests.support.clusters import with_part
from tests.support.pages import pick
from tests.support.simulation import Simulation
from topology import synthesize

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def cluster():
    return with_part(synthesize("H100-SXM", 12, fabric="rail", hosts_per_leaf=4), 7, "nics", "nic2", active=False)


def test_the_address_records_the_host_and_the_route(show, cluster):
    tab = show(cluster)
    pick(tab, "node01/gpu0")
    pick(tab, "node10/gpu3")
    route = tab.inner_text("#route")
    assert tab.url.endswith("#host=node10&from=node01/gpu0&to=node10/gpu3")
    tab.reload()
    assert (tab.inner_text("#name"), tab.inner_text("#route")) == ("node10", route)
    tab.go_back()
    tab.wait_for_selector("#route >> text=From node01/gpu0")


def test_an_address_that_names_what_the_page_lacks_says_so(show, cluster):
    tab = show(cluster, "#host=node99&from=node01/gpu9")
    assert tab.inner_text("#bad-address") == "The address names node01/gpu9 and node99, which this page does not have."
    tab.click('.cell[title="node01"]')
    assert not tab.is_visible("#bad-address")


def test_the_search_ignores_case_and_spaces_and_says_when_nothing_matches(show, cluster):
    tab = show(cluster)
    for text, opened, status, dimmed in (
        (" NODE 03 ", "node03", "1 of 12 hosts", 11),
        ("Leaf2 - rail5", "node08", "4 of 12 hosts", 8),
        ("node77", "node08", 'Nothing matches "node77".', 12),
        ("", "node08", "", 0),
    ):
        tab.fill("#search", text)
        seen = tab.inner_text("#name"), tab.inner_text("#matches"), tab.locator(".cell.dim").count()
        assert seen == (opened, status, dimmed)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def test_everything_can_be_done_by_keyboard(show, cluster):
    tab = show(cluster, "#host=node00")
    press(tab, "Tab", "Enter")  # the first finding
    assert (tab.inner_text("#name"), tab.get_attribute(":focus", "data-id")) == ("node07", "nic2")
    press(tab, "Home", "Enter", "/")
    tab.keyboard.type("node09")
    press(tab, "Tab", "Tab", "ArrowRight", "Enter")  # past the button that saves the fabric, to the hosts
    assert tab.inner_text("#name") == "node10"
    press(tab, "Tab", "Tab", "ArrowDown", "ArrowDown", "Space")  # past the button that saves the host, to its devices
    assert tab.url.endswith("from=node07/gpu0&to=node10/gpu1")
    press(tab, "Escape")
    assert tab.inner_text("#route") == "Pick two devices to see their route."
    press(tab, "Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter")  # the heat map
    assert tab.url.endswith("from=node10/gpu1&to=node10/gpu2")


def test_at_420_pixels_nothing_is_wider_than_the_screen_and_the_devices_are_in_sight(show, tab, cluster):
    tab.set_viewport_size({"width": 420, "height": 800})
    for t in (cluster, Simulation(synthesize("MI300X", 4)).measure()):
        show(t)
        assert tab.evaluate("document.documentElement.scrollWidth") == 420
        box = tab.locator('#diagram [data-id="gpu0"]').first.bounding_box()
        assert 0 < box["x"] < box["x"] + box["width"] < 420
        assert box["height"] >= 22


# For each text, the ratio of its luminance to that of what lies behind it, as WCAG defines it.
FAINT_TEXTS = """() => {
  const channels = (colour) => colour.match(/[0-9.]+/g).map(Number);
  const behind = (element) => {
    if (element instanceof SVGElement) {
      return channels(getComputedStyle(element.parentNode.querySelector(":scope > rect")).fill);
    }
    const [red, green, blue, alpha = 1] = channels(getComputedStyle(element).backgroundColor);
    if (alpha === 1) return [red, green, blue];
    return behind(element.parentNode).map((below, n) => alpha * [red, green, blue][n] + (1 - alpha) * below);
  };
  const luminance = (colour) => {
    const [red, green, blue] = colour.map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  const texts = [...document.body.querySelectorAll(":not(title, script, noscript)")].filter(hasText);
  return texts.filter((text) => {
    const style = getComputedStyle(text);
    const ratio = luminance(channels(text instanceof SVGElement ? style.fill : style.color)) / luminance(behind(text));
    return Math.max(ratio, 1 / ratio) < 4.5;
  }).map((text) => text.textContent);
}"""


@pytest.mark.parametrize(("scheme", "paper"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(26, 32, 41)")])
def test_all_text_has_enough_contrast(show, tab, cluster, scheme, paper):
    tab.emulate_media(color_scheme=scheme)
    for t in (cluster, Simulation(synthesize("H100-SXM", 4), slow={("node1", "nic3"): 0.4}).measure()):
        show(t)
        assert tab.eval_on_selector("#diagram .paper", "paper => getComputedStyle(paper).fill") == paper
        assert tab.evaluate(FAINT_TEXTS) == []


@pytest.mark.parametrize(
    ("button", "name", "label"), [("#save-host", "node07.svg", "nic2"), ("#save-fabric", "fabric.svg", "leaf1-rail0")]
)
def test_a_diagram_is_saved_with_its_styles_and_its_route(show, cluster, button, name, label):
    tab = show(cluster, "#from=node07/gpu0&to=node00/gpu0")
    with tab.expect_download() as download:
        tab.click(button)
    saved = ElementTree.parse(download.value.path())
    assert download.value.suggested_filename == name
    assert label in [text.text for text in saved.findall(".//{*}text")]
    assert ".on-route" in saved.find("{*}style").text
    assert any("on-route" in line.get("class") for line in saved.findall(".//{*}path"))
