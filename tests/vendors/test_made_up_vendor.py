"""A vendor that the package has never heard of, defined wholly in this file, gets all that NVIDIA and AMD get."""

import json
import re
from dataclasses import replace

import pytest

import topology
from tests.support.fakes import clean_environment, gputopo
from tests.support.sysfs import Sysfs
from topology import TopologyError, cli, export, path
from topology.host.precedence import trust
from topology.model.link_types import LinkType, SwitchType
from topology.sources.facts import Facts, GpuFacts, Pair
from topology.system.interface import OK, Answer, Library
from topology.vendors import VENDORS
from topology.vendors.health import HealthRules, LinkCounts
from topology.vendors.reading import Readers
from topology.vendors.runtime import Runtime
from topology.vendors.vendor import Sources, Vendor

WARP = LinkType(
    kind="warp",
    label="Warp",
    latency_us=0.4,
    route_kind="WARP",
    route_rank=15,
    joins_gpus=True,
    switch=SwitchType("warp_hub", "Warp hub"),
)
CATALOGUE = {
    "architectures": [
        {
            "arch": "roadrunner",
            "generation": "roadrunner",
            "vendor": "acme",
            "cores_per_sm": 64,
            "vector_ops": {"fp64": 64, "fp32": 128},
            "tensor_ops": {"fp16": 2048, "bf16": 2048},
            "shared_kib_per_sm": 128,
            "shared_kib_per_block": 128,
        }
    ],
    "products": [
        {
            "key": "R1",
            "pci_ids": ["acbe:0001"],
            "arch": "roadrunner",
            "sm_count": 100,
            "mhz": 1000,
            "memory_gib": 64,
            "memory_gbyte_s": 2000,
            "vector_tflops": {"fp32": 12.8},
            "pcie_gen": 5,
            "links": 6,
            "links_per_peer": 2,
            "link_gbyte_s": 40,
            "wiring": "mesh",
        }
    ],
}
ADDRESSES = [f"0000:{bus}3:00.0" for bus in "1234"]


def acme_smi(serial="a", model="Acme R1", links=lambda a, b: 2, hub=False):
    """What the vendor's tool prints."""
    lines = [f"ACME chip {n} at {address} is {model} #{serial}{n}" for n, address in enumerate(ADDRESSES)]
    if hub:
        lines += [f"ACME warp {n} to hub x6" for n in range(4)]
    else:
        lines += [f"ACME warp {a} to {b} x{links(a, b)}" for a in range(4) for b in range(a + 1, 4) if links(a, b)]
    return "\n".join(lines)


def parse(printed, origin):
    gpus = [
        GpuFacts(index=int(index), vendor="acme", pci=address, model=model, uuid=serial, peers_known=True)
        for index, address, model, serial in re.findall(r"ACME chip (\d) at (\S+) is (.+) #(\w+)", printed)
    ]
    facts = Facts("acme-smi", origin, gpus)
    for near, far, count in re.findall(r"ACME warp (\d) to (\w+) x(\d)", printed):
        if far == "hub":
            gpus[int(near)].switch_links = int(count)
        else:
            facts.pairs.append(Pair(gpus[int(near)], gpus[int(far)], WARP.kind, int(count)))
    return [facts] if gpus else []


LIBRARY = Library("acme", "libacme", lambda: lambda call, arguments: Answer(OK, acme_smi()))


def probe(system, origin, on_bus):
    answer = system.ask(LIBRARY, "describe")
    return parse(answer.value, origin) if answer else []


def visible(gpus, lost, environment):
    """Unlike any real runtime's, its list is of letters."""
    return [f"gpu{'wxyz'.index(letter)}" for letter in environment.get("ACME_CHIPS", "wxyz")]


def select(device):
    return {"ACME_CHIPS": "wxyz"[device.number]}


ACME = Vendor(
    name="acme",
    label="Acme",
    link_types=(WARP,),
    pci_vendor=0xACBE,
    pci_classes=(0x0B40,),
    name_prefixes=("acme",),
    sources=Sources(by_trust=("acme-smi",)),
    probe=probe,
    readers=lambda: Readers(tools=(lambda text: parse(text.whole, text.origin),)),
    runtime=Runtime(("ACME_CHIPS",), visible, select_by_uuid=select, select_by_number=select),
)


@pytest.fixture(autouse=True)
def acme(monkeypatch, write):
    monkeypatch.setitem(VENDORS, "acme", replace(ACME, catalogue=str(write(json.dumps(CATALOGUE)))))


def board():
    """Each chip shares a PCIe switch with a NIC."""
    tree = Sysfs()
    for number, bus in enumerate("1234"):
        switch = f"{bus}0 {bus}0:01.0 {bus}1:00.0"
        tree.device(f"{switch} {bus}2:00.0 {bus}3:00.0", "0b40", "acbe:0001", numa=number // 2)
        tree.rdma(f"{switch} {bus}2:01.0 {bus}4:00.0", f"mlx5_{number}", guid=number + 1, numa=number // 2)
    return tree


@pytest.fixture
def pair(read):
    return topology.merge(read(board(), acme_smi(name), hostname=name) for name in "ab")


@pytest.fixture
def run(capsys):
    """Runs a command in this process, which alone knows the vendor."""

    def output_of(*arguments):
        assert cli.main([str(argument) for argument in arguments]) == 0
        return capsys.readouterr().out

    return output_of


def own_gpus(t):
    return [gpu for gpu in t.hosts[0].gpus if gpu.vendor == "acme"]


def test_its_gpus_are_found_on_the_bus_alone(read):
    assert [(gpu.product, gpu.pci) for gpu in own_gpus(read(board()))] == [("R1", address) for address in ADDRESSES]


def test_it_is_detected_live_and_its_capture_replays(run, tmp_path):
    run("capture", "--out", tmp_path / "capture.tar.gz")
    live, replayed = topology.discover(), topology.read(tmp_path / "capture.tar.gz")
    assert [gpu.uuid for gpu in own_gpus(live)] == ["a0", "a1", "a2", "a3"]
    assert own_gpus(replayed) == own_gpus(live)


def test_its_own_variable_selects_its_gpus_and_cudas_does_not(monkeypatch):
    monkeypatch.delitem(VENDORS, "nvidia")  # in case this machine has real GPUs
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert len(topology.discover().ranks) == 4
    monkeypatch.setenv("ACME_CHIPS", "zx")
    assert [rank.gpu for rank in topology.discover().ranks] == ["gpu3", "gpu1"]


def test_it_is_merged_and_routed(pair):
    assert (len(pair.layouts), len(pair.ranks)) == (1, 8)
    assert path(pair, 0, 3)[:3] == ("WARP", 80, 0.4)
    assert path(pair, 1, "a/mlx5_1").kind == "PIX"
    assert path(pair, 1, 5)[:2] == ("NET", 50)


def test_its_links_are_not_relayed_unless_its_link_type_says_so(read, monkeypatch):
    ring = acme_smi(links=lambda a, b: 3 if (b - a) % 2 else 0)
    assert path(read(board(), ring), 0, 2).kind == "SYS"
    monkeypatch.setitem(VENDORS, "acme", replace(VENDORS["acme"], link_types=(WARP._replace(relays=True),)))
    assert path(read(board(), ring), 0, 2)[:2] == ("WARP", 120)


def test_its_switch_is_routed_through(read):
    route = path(read(board(), acme_smi(hub=True), hostname="a"), 0, 3)
    assert (route.kind, route.bandwidth_gbyte_s, route.via) == ("WARP", 240, ("a/warp_hub0",))


def test_it_is_costed_and_placed(pair):
    inside = topology.collective_cost(pair, "all_reduce", 1 << 30, range(4))
    assert "warp" in inside.link
    assert 120 < inside.bus_gbyte_s < 240
    assert topology.place(pair, {"tp": 4, "dp": 2}).groups("tp") == [(0, 1, 2, 3), (4, 5, 6, 7)]
    assert topology.limits("Acme R1").tflops("fp16") == 204.8
    assert topology.matmul_time_us("R1", 8192, 8192, 8192) > 2 * 8192**3 / 204.8e6


def test_it_is_bound_by_its_own_variable(pair, run, tmp_path, monkeypatch):
    assert topology.binding(pair, rank=2).nics == ("mlx5_2",)
    topology.save(pair, tmp_path / "pair.json")
    monkeypatch.setenv("GPUTOPO_HOSTNAME", "b")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    printed = run("bind", tmp_path / "pair.json", "--local-rank", 2)
    assert "export ACME_CHIPS=y\n" in printed
    assert "VISIBLE_DEVICES" not in printed


def test_it_is_exported_and_shown(pair, run, tmp_path):
    first_link = json.loads(export.dumps(pair, "paddle"))["machines"][0]["links"][0]
    assert (first_link["type"], first_link["kind"], first_link["bandwidth"]) == ("NVL", "WARP", 80)
    assert 'class="0x0b4000" vendor="0xacbe"' in export.dumps(pair, "nccl-xml")
    assert json.loads(export.dumps(pair, "cluster-info"))["intra_node_bw_per_device"] == 240
    assert ">warp<" in export.dumps(pair, "graphml")
    topology.save(pair, tmp_path / "pair.json")
    assert "Warp between GPUs, 80 GB/s" in run("show", tmp_path / "pair.json")
    assert "roadrunner" in run("specs", tmp_path / "pair.json")
    assert '"WARP"' in run("show", tmp_path / "pair.json", "--html", "-")


def test_its_link_rate_can_be_assumed(read):
    t = read(acme_smi(model="Acme R2"))
    with pytest.raises(topology.MissingFigureError, match="warp_gbyte_s=RATE"):
        topology.collective_time_us(t, "all_reduce", 1 << 20)
    assert path(topology.assume(t, warp_gbyte_s=30), 0, 1).bandwidth_gbyte_s == 60


def test_its_products_can_be_synthesized():
    assert path(topology.synthesize("R1", gpus_per_host=4), 0, 1)[:2] == ("WARP", 80)
    rack = topology.synthesize("R1", hosts=2, wiring="switch", nvlink_domain_hosts=2)
    assert path(rack, 0, 8)[:2] == ("WARP", 240)


def test_it_has_no_health_rule_but_its_own(read, monkeypatch):
    faulty = read(board(), acme_smi(links=lambda a, b: 1 if a == 0 else 2))
    assert topology.check(faulty) == []

    counts = LinkCounts(ACME, WARP, "warp-down", "realign the coils", takes_a_bridge=lambda product: False)

    def fewer_than_five(layout):
        for gpu, links in counts.active(layout, layout.gpus).items():
            if links < 5:
                yield counts.finding("error", gpu, links, 5, "its siblings have")

    rules = HealthRules(names=("warp-down",), of_layout=(fewer_than_five,))
    monkeypatch.setitem(VENDORS, "acme", replace(VENDORS["acme"], health=lambda: rules))
    assert [(finding.rule, finding.device) for finding in topology.check(faulty)] == [("warp-down", "gpu0")]


def test_only_its_documents_need_a_later_version(pair, tmp_path):
    topology.save(pair, tmp_path / "acme.json")
    topology.save(topology.synthesize("H100-SXM"), tmp_path / "nvidia.json")
    assert topology.load(tmp_path / "acme.json") == pair
    assert (topology.load(tmp_path / "nvidia.json").version, pair.version) == (1, 2)
    refusal = gputopo("show", tmp_path / "acme.json", env=clean_environment()).stderr
    assert "'acme' is not one of nvidia, amd" in refusal


def test_a_source_that_it_does_not_rank_is_trusted_least():
    assert trust("acme-other-tool") > max(trust("sysfs"), trust("report"))


def test_a_link_type_that_no_route_would_take_is_refused():
    with pytest.raises(TopologyError, match="warp needs a route_kind"):
        replace(ACME, link_types=(WARP._replace(route_kind=None),))
