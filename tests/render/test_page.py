"""What the page says of hosts, findings and readings."""

import pytest

from tests.support.clusters import with_host, with_part
from tests.support.fakes import ROOT, gputopo
from tests.support.pages import about, on_fabric, rows_of
from tests.support.simulation import Simulation
from topology import load, read_fabric, save, synthesize
from topology.model.document import with_hosts
from topology.model.fabric import Fabric, Port, Switch
from topology.render.page import data, findings

pytestmark = pytest.mark.full


def rails(hosts=4):
    return synthesize("H100-SXM", hosts, fabric="rail", hosts_per_leaf=2)


def test_an_opened_host_says_where_each_nic_is_and_which_gpu_uses_it(show):
    t = with_part(rails(), 2, "nics", "nic1", active=False)
    ports = [port.replace(switch_port=str(number)) for number, port in enumerate(t.fabric.ports)]
    tab = show(t.replace(fabric=t.fabric.replace(ports=tuple(ports))), "#host=node2")
    assert rows_of(tab, "#nics")["nic0"] == {
        "Leaf": "leaf1-rail0",
        "Port": "16",
        "Physical": "400 Gbit/s = 50 GB/s",
        "Used by": "gpu0, gpu1",
        "Role": "compute",
    }
    assert [row["Uses NIC"] for row in rows_of(tab, "#gpus").values()][:3] == ["nic0", "nic0", "nic2"]
    assert tab.locator("#fabric .net_switch.plugged").count() == 8


def test_a_nics_own_name_does_not_stand_for_its_leafs_port(show):
    assert rows_of(show(rails()), "#nics")["nic0"]["Port"] == "unknown"


def test_it_names_a_hosts_leaves_even_where_the_fabric_does_not_say_which_nic_is_on_which(show):
    ports = [Port(switch=leaf, host="n1", adapter=f"HCA-{leaf}") for leaf in "ab"]
    tab = show(on_fabric(Fabric(switches=[Switch(id="a"), Switch(id="b")], ports=ports)))
    assert about(tab)["Leaves"] == "a, b (the fabric does not say which NIC is on which)"
    assert rows_of(tab, "#nics")["nic0"]["Leaf"] == "unknown"


def test_an_opened_host_has_its_own_ram_and_domain(show):
    t = synthesize("GB200", 4, 4, nvlink_domain_hosts=2)
    t = with_hosts(t, [host.replace(memory_bytes=(1 + number) << 39) for number, host in enumerate(t.hosts)])
    tab = show(t, "#host=node0")
    assert (about(tab)["RAM"], about(tab)["NVLink domain"]) == ("512 GiB", f"{t.hosts[0].nvlink_domain} (2 hosts)")
    tab.click('.cell[title="node3"]')
    assert (about(tab)["RAM"], about(tab)["NVLink domain"]) == ("2 TiB", f"{t.hosts[3].nvlink_domain} (2 hosts)")


@pytest.fixture
def page_of_host(tab, tmp_path):
    def open_page(file, host):
        assert gputopo("show", file, "--host", host, "--html", tmp_path / "host.html").returncode == 0
        tab.goto((tmp_path / "host.html").as_uri())
        return tab

    return open_page


def test_the_page_of_one_host_keeps_what_only_the_cluster_shows(page_of_host, tmp_path):
    t = with_part(rails(8), 0, "nics", "nic1", active=False)
    t = with_hosts(t, [host.replace(memory_bytes=1 << (40 if host.name == "node5" else 41)) for host in t.hosts])
    save(t, tmp_path / "cluster.json")
    tab = page_of_host(tmp_path / "cluster.json", "node5")
    assert tab.inner_text("h1") == "node5: 8 H100-SXM, one of 8 hosts"
    assert tab.locator("#findings li").count() == 1
    assert "[ram-low]" in tab.inner_text("#findings")
    assert tab.inner_text("#findings-limit").startswith("The cluster's other hosts have 1 finding.")
    assert rows_of(tab, "#nics")["nic7"]["Leaf"] == "leaf2-rail7"


def test_the_reported_inputs(shared, page_of_host, show):
    tab = page_of_host(shared / "inputs/swapped-rails.json", "node37")
    assert (tab.inner_text("#count"), tab.inner_text("#findings").count("[wrong-rail]")) == ("2 warnings", 2)
    assert [rows_of(tab, "#nics")[nic]["Leaf"] for nic in ("nic3", "nic4")] == ["leaf1-rail4", "leaf1-rail3"]

    tab = show(load(shared / "inputs/lost-gpu-among-faults.json"), host="GPU-Node6")
    assert "[gpu-lost]" in tab.inner_text("#findings")

    t = load(shared / "inputs/half-the-ram.json")
    tab = show(t, "#host=node-c")
    assert "[ram-low]" in tab.inner_text("#own-findings")
    assert float(about(tab)["RAM"].split()[0]) == pytest.approx(t.host("node-c").memory_bytes / 2**30, rel=1e-3)

    tab = show(load(shared / "inputs/rails-without-spines.json"), "#from=node0/gpu0&to=node1/gpu3")
    assert "node0/gpu3 → node0/switch3 → node0/nic3 → leaf0-rail3 → node1/nic3" in tab.inner_text("#route")


def test_findings_come_first_are_counted_and_lead_to_their_device(show):
    t = with_part(with_part(rails(), 1, "nics", "nic2", active=False), 3, "nics", "nic7", rate_gbit_s=100)
    tab = show(t)
    assert (tab.inner_text("header #count"), tab.get_attribute("main section", "id")) == ("2 errors", "health")
    tab.click("#findings >> text=node3/nic7")
    assert (tab.inner_text("#name"), tab.get_attribute("#diagram :focus", "data-id")) == ("node3", "nic7")
    assert 0 < tab.locator("#diagram .nic.error").bounding_box()["y"] < tab.viewport_size["height"]
    assert tab.locator("#own-findings li").count() == 1


def test_a_finding_of_many_hosts_is_listed_once_and_leads_to_each(show):
    t = with_part(synthesize("H100-SXM", 20), 0, "nics", "nic2", active=False)
    tab = show(with_hosts(t, [host.replace(layout=t.hosts[0].layout) for host in t.hosts]))
    assert (tab.inner_text("#count"), tab.locator("#findings li").count()) == ("20 errors", 1)
    tab.click("text=and 12 more hosts")
    tab.click("#findings >> text=node19/nic2")
    assert tab.inner_text("#name") == "node19"


def test_commands_in_advice_are_set_as_code(show):
    tab = show(with_part(rails(), 2, "nics", "nic1", active=False))
    assert "ibstat" in tab.locator("#findings code").all_inner_texts()
    assert "`" not in tab.inner_text("#findings")


def test_no_findings_comes_with_what_was_not_checked(show):
    tab = show(load(ROOT / "examples/measured.json"))
    assert (tab.inner_text("#count"), tab.inner_text("#findings")) == ("No findings", "None in what could be checked.")
    assert tab.locator("#gaps li").count() > 0


def each_with_another_fault():
    t = synthesize("H100-SXM", 8)
    for number in range(1, 5):
        t = with_part(t, number, "nics", f"nic{number}", active=False)
    return t


def test_beyond_the_limit_of_findings_a_faulty_host_still_shows_as_faulty(show, monkeypatch):
    monkeypatch.setattr(findings, "MOST_FINDINGS", 2)
    tab = show(each_with_another_fault(), "#host=node4")
    assert (tab.inner_text("#count"), tab.locator("#findings li").count()) == ("4 errors", 2)
    assert tab.inner_text("#findings-limit").startswith("This list stops at the gravest 2, and leaves out 2 findings.")
    assert "1 finding of this host" in tab.inner_text("#own-limit")
    assert (tab.locator(".cell.error").count(), tab.get_attribute("#diagram .nic.error", "data-id")) == (4, "nic4")


def test_beyond_the_limit_of_layouts_it_says_so_and_keeps_the_faulty_ones(show, monkeypatch):
    monkeypatch.setattr(data, "MOST_DRAWN_LAYOUTS", 2)
    t = with_part(synthesize("H100-SXM", 6), 1, "gpus", "gpu0", pci="0000:01:00.0")
    t = with_part(t, 4, "nics", "nic4", active=False)
    tab = show(t)
    assert (tab.inner_text("#name"), tab.locator("#diagram svg").count()) == ("node4", 1)

    tab = show(t, "#host=node1&from=node0/gpu0&to=node1/gpu0")
    assert tab.inner_text("#diagram").startswith("This page draws 2 of the cluster's 3 layouts, and not this host's.")
    assert "the routes of only 2 layouts" in tab.inner_text("#route")
    assert rows_of(tab, "#gpus")["gpu5"]["Uses NIC"] == "nic5"
    assert show(t, host="node1").locator("#diagram svg").count() == 1


def test_the_heat_map_shows_a_dead_nic_a_slow_one_and_a_slow_cable(show):
    t = with_part(with_part(rails(), 0, "nics", "nic2", active=False), 0, "nics", "nic5", rate_gbit_s=100)
    ports = [port.replace(rate_gbit_s=200 if number == 7 else 400) for number, port in enumerate(t.fabric.ports)]
    tab = show(t.replace(fabric=t.fabric.replace(ports=tuple(ports))))
    from_gpu0 = {target: row["gpu0"] for target, row in rows_of(tab, "#heat").items()}
    assert [from_gpu0[nic] for nic in ("nic0", "nic2", "nic5 (slow)", "nic7 (slow)")] == ["50", "down", "12.5", "25"]
    assert (tab.locator("#heat td.down").count(), tab.locator("#heat td.slow").count()) == (8, 16)


def test_rates_over_pcie_come_with_a_doubt_where_the_evidence_hides_the_links(show, read):
    xml = (ROOT / "examples/cluster/node1.xml").read_text()
    without_links = "".join(line for line in xml.splitlines(True) if "<gpu" not in line and "nvlink" not in line)
    tab = show(read(without_links.replace("</gpu>", "")), "#from=host/gpu0&to=host/gpu1")
    doubt = "they may have a faster way than PCIe"
    assert doubt in tab.inner_text("#heat-legend")
    assert doubt in tab.inner_text("#route")
    assert doubt not in show(read(xml), "#from=host/gpu0&to=host/gpu1").inner_text("main")


def test_measured_rates_stand_beside_the_physical_ones_and_outliers_stand_out(show):
    slow = {("node5", "nic3"): 0.5, ("node5", "gpu1", "gpu2"): 0.5, ("node5", "gpu6", "matmul"): 0.5}
    tab = show(Simulation(synthesize("H100-SXM", 8), slow=slow).measure(), "#from=node5/gpu3&to=node1/gpu3")
    assert tab.inner_text("#route").startswith("NET, 50 GB/s, measured 23 GB/s: ")
    nics = rows_of(tab, "#nics")
    assert (nics["nic0"]["Measured"], nics["nic3"]["Measured"]) == ("46 GB/s", "23 GB/s, slow")
    assert rows_of(tab, "#heat")["gpu3"]["gpu0"] == "450\n340"
    assert tab.inner_text('#heat [data-id="gpu2"] td.slow') == "450\n170"
    matmuls = {gpu: row["Matmuls, TFLOPS"] for gpu, row in rows_of(tab, "#gpus").items()}
    assert [gpu for gpu, cell in matmuls.items() if cell.endswith(", slow")] == ["gpu6"]
    assert rows_of(tab, "#gpus")["gpu0"]["Memory, GB/s"] == "3,000 of 3,350"
    assert next(iter(rows_of(tab, "#slowest"))) == "node5/nic3"
    assert (tab.locator("#slowest .outlier").count(), tab.inner_text("#slowest-limit")[:21]) == (
        1,
        "The slowest 16 of 64.",
    )


def test_the_measured_example_shows_its_nics_and_uplinks(show):
    tab = show(load(ROOT / "examples/measured.json"))
    assert rows_of(tab, "#nics")["nic0"]["Measured"] == "0.0229 GB/s"
    assert "↑ 0.0219 GB/s, measured" in tab.text_content("#fabric")
    assert (len(rows_of(tab, "#slowest")), tab.locator(".outlier").count()) == (8, 0)


def test_it_opens_on_the_faulty_host_and_stays_usable_at_12500(show):
    tab = show(with_part(synthesize("H100-SXM", 12500, fabric="rail"), 9000, "nics", "nic3", active=False))
    assert (tab.inner_text("#name"), tab.locator(".cell").count()) == ("node09000", 12500)
    assert tab.get_attribute("#diagram .nic.error", "data-id") == "nic3"
    assert tab.locator("#fabric .switch_group[data-id]").count() == 8
    tab.fill("#search", "node12499")
    assert (tab.inner_text("#name"), tab.locator("#heat td").count()) == ("node12499", 8 * 16)
    tab.click("#findings a")
    assert tab.inner_text("#name") == "node09000"


def test_names_stay_text(show):
    name = "</script><img src=x onerror=alert(1)><!--{data}&#"
    fabric = read_fabric(ROOT / "examples/topology.conf")
    ports = tuple(Port(switch=name, host=host) for host in (name, "node1"))
    t = with_host(synthesize("H100-SXM", 2), 0, lambda host: host.replace(name=name))
    t = with_part(t, 0, "gpus", "gpu0", product=None, model=name)
    t = with_part(t, 0, "nics", "nic0", active=False)
    tab = show(t.replace(fabric=fabric.replace(switches=(Switch(id=name),), cables=(), ports=ports)))
    tab.click("#findings a")
    tab.reload()
    assert (tab.inner_text("#name"), tab.locator("img").count()) == (name, 0)
    assert (rows_of(tab, "#gpus")["gpu0"]["Model"], rows_of(tab, "#nics")["nic1"]["Leaf"]) == (name, name)
