"""In a browser, no label of any diagram overlaps another, leaves its box, or is too small to read."""

from contextlib import suppress

import pytest

import topology
from tests.support.clusters import with_part
from tests.support.odd_clusters import odd_cluster
from tests.support.pages import on_fabric, three_tiers
from topology.model.document import assemble
from topology.model.layout import Link
from topology.render.diagram import file

pytestmark = pytest.mark.full

FLAWS = """() => [...document.querySelectorAll("svg")].flatMap((svg) => {
  const placed = (element) => ({ element, at: element.getBoundingClientRect() });
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 0.5
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 0.5;
  const inside = (a, b) => a.left >= b.left - 0.5 && a.right <= b.right + 0.5
    && a.top >= b.top - 0.5 && a.bottom <= b.bottom + 0.5;
  const labels = [...svg.querySelectorAll("text")].map(placed);
  const boxes = [...svg.querySelectorAll("g:not(.switch_group) > rect")].map(placed);
  const whole = svg.getBoundingClientRect();

  const flaws = [];
  if (whole.right > innerWidth) flaws.push("the diagram is wider than the window");
  labels.forEach(({ element, at }, position) => {
    const flaw = (what) => flaws.push(`"${element.textContent}" ${what}`);
    const ownBox = element.parentNode.querySelector(":scope > rect");
    if (!inside(at, ownBox.getBoundingClientRect()) || !inside(at, whole)) flaw("leaves its box");
    if (parseFloat(getComputedStyle(element).fontSize) * element.getScreenCTM().a < 12) flaw("is small");
    if (labels.slice(position + 1).some((other) => overlap(at, other.at))) flaw("overlaps a label");
    if (boxes.some((box) => box.element !== ownBox && overlap(at, box.at))) flaw("overlaps another box");
  });
  boxes.forEach(({ element, at }, position) => {
    const name = element.parentNode.dataset.id;
    if (boxes.slice(position + 1).some((other) => overlap(at, other.at))) flaws.push(`${name} overlaps a box`);
  });
  const names = [...svg.querySelectorAll(":is(.gpu:not(.twin), .nic, .net_switch) > text:first-of-type")];
  if (new Set(names.map((name) => name.textContent)).size < names.length) flaws.push("two names read the same");
  return flaws;
})"""


def real_cases(shared, of_fabrics):
    for case in sorted([*shared.glob("corpus/*/*"), *shared.glob("field/*/*")]):
        if (case.parent.name == "fabric") == of_fabrics:
            yield case.name, [path for path in case.iterdir() if path.name != "expect.json"]


def test_every_real_machine_is_legible_and_has_all_its_devices(shared, show):
    machines = {}
    for name, files in real_cases(shared, of_fabrics=False):
        with suppress(topology.TopologyError):  # some are logs, or no more than an error message
            machines[name] = topology.read(*files)
    assert len(machines) > 150
    flaws = {}
    for name, t in machines.items():
        tab = show(t)
        layout = t.hosts[0].layout
        assert tab.locator("#diagram :is(.gpu:not(.twin), .nic)").count() == len(layout.gpus) + len(layout.nics), name
        if found := tab.evaluate(FLAWS):
            flaws[name] = found
    assert flaws == {}


def test_every_real_fabric_is_legible(shared, show):
    fabrics = {name: topology.read_fabric(*files) for name, files in real_cases(shared, of_fabrics=True)}
    assert "ib-dgx-ndr-rails" in fabrics
    flaws = {name: show(on_fabric(fabric)).evaluate(FLAWS) for name, fabric in fabrics.items()}
    assert flaws == {name: [] for name in fabrics}


def test_made_up_machines_and_large_fabrics_are_legible(show):
    long_model = with_part(topology.synthesize("V100-SXM2-32GB"), 0, "gpus", "gpu0", product=None, model="型号" * 40)
    plain = topology.synthesize("H100-SXM").hosts[0]
    sideways = Link(a="switch0", b="switch2", kind="pcie", sideways=True)
    with_sideways = plain.replace(layout=plain.layout.replace(links=(*plain.layout.links, sideways)))
    for t in (
        assemble([with_sideways]),
        *(odd_cluster(seed) for seed in range(5)),
        topology.synthesize("GB200", 2, 4, nvlink_domain_hosts=2),
        topology.synthesize("GH200-96GB", 1, 4),
        topology.synthesize("MI300X", 512, fabric="rail"),
        topology.synthesize("L4", 1, 2, nics_per_host=32),
        on_fabric(three_tiers(pods=12, leaves_per_pod=16, spines_per_pod=8, cores=20)),
        long_model,
    ):
        assert show(t).evaluate(FLAWS) == []


def test_a_saved_diagram_is_legible_by_itself(tab, tmp_path):
    (tmp_path / "host.svg").write_text("".join(file.chunks(topology.synthesize("V100-SXM2-32GB"))), "utf-8")
    tab.goto((tmp_path / "host.svg").as_uri())
    assert (tab.locator(".gpu").count(), tab.evaluate(FLAWS)) == (16, [])


def test_the_check_sees_each_flaw(show):
    tab = show(topology.synthesize("H100-SXM"))
    tab.eval_on_selector('[data-id="gpu0"] text', "text => text.textContent = 'a name that is far too long for it'")
    tab.eval_on_selector('[data-id="gpu1"] text', "text => text.style.fontSize = '7px'")
    tab.eval_on_selector('[data-id="gpu2"] text', "text => text.textContent = 'gpu3'")
    flaws = " ".join(tab.evaluate(FLAWS))
    assert all(flaw in flaws for flaw in ("leaves its box", "overlaps a label", "is small", "read the same"))
