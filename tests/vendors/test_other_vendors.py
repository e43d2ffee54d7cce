"""Accelerators other than NVIDIA's and AMD's: live, as evidence, in captures, through the collector, and in Paddle."""

import json
import subprocess
import sys

import pytest

import topology
from tests.support import launchers, other_vendors
from tests.support.clusters import found
from tests.support.fakes import DETECT, ROOT, clean_environment, gputopo
from tests.support.fleet import save_tool, save_tree
from tests.support.other_vendors import BUSES, ascend, hygon, kunlunxin, on_the_bus, square
from topology import MissingFigureError, TopologyError
from topology.evidence.collector import script
from topology.export import dumps
from topology.host.detection import view_of
from topology.model.document import assemble
from topology.system.interface import CommandResult

pytestmark = pytest.mark.filterwarnings("ignore::topology.TopologyWarning")

# The vendor, the number of GPUs, and the routes from the first GPU to the second and to the last.
IN_FULL = {
    ascend: ("ascend", 8, "HCCS", "HCCS"),
    other_vendors.ascend_a3: ("ascend", 8, "SIO", "HCCS_SW"),
    other_vendors.ascend_duos: ("ascend", 4, "PIX", "PHB"),
    kunlunxin: ("kunlunxin", 8, "XL", "SYS"),
    hygon: ("hygon", 8, "HSL", "SYS"),
}


def live(tree, tools=None, **environment):
    system = tree.system()
    system.has_drivers = True
    system.environment = lambda: environment
    system.calls = []

    def run(program, *options):
        if program not in (tools or {}):
            return None
        system.calls.append(program)
        output = tools[program].get(" ".join(options), "Usage")
        return CommandResult(None, "") if output is None else CommandResult(0, output)

    system.run = run
    return system


def detected(*host, **environment):
    return assemble([view_of(live(*host, **environment)).host])


def with_tools(folder, tools):
    for name, outputs in tools.items():
        save_tool(folder, name, outputs)
    environment = clean_environment()
    return environment | {"PATH": f"{folder}:{environment['PATH']}"}


def outline(t):
    [vendor] = {gpu.vendor for gpu in t.hosts[0].gpus}
    return vendor, len(t.ranks), topology.path(t, 0, 1).kind, topology.path(t, 0, len(t.ranks) - 1).kind


def errors(t):
    return [(rule, device) for severity, rule, device in found(t) if severity == "error"]


@pytest.mark.parametrize("host", IN_FULL)
def test_live_in_a_few_calls(host):
    system = live(*host())
    t = assemble([view_of(system).host])
    assert (outline(t), errors(t)) == (IN_FULL[host], [])
    assert len(system.calls) <= 3
    assert all(gpu.memory_bytes and gpu.numa and gpu.model for gpu in t.hosts[0].gpus)
    assert topology.path(t, 0, "host/mlx5_0").kind in ("NODE", "SYS")


@pytest.mark.parametrize("host", IN_FULL)
def test_the_collector_gives_the_same(host, tmp_path, write):
    tree, tools = host()
    command = ["sh", "-s", save_tree(tree, tmp_path / "root")]
    environment = with_tools(tmp_path / "bin", tools)
    ended = subprocess.run(command, input=script().encode(), env=environment, capture_output=True, check=True)
    assert topology.read(write(ended.stdout)).hosts[0].layout == detected(tree, tools).hosts[0].layout


@pytest.mark.parametrize("host", IN_FULL)
def test_the_tools_outputs_are_evidence_in_files_or_in_one_paste(host, read):
    [outputs] = host()[1].values()
    apart, together = read(*outputs.values()), read("\n".join(outputs.values()))
    assert outline(apart)[:2] == IN_FULL[host][:2]
    assert apart == together


@pytest.mark.parametrize("host", [ascend, kunlunxin, hygon])
def test_a_capture_replays(host, tmp_path):
    environment = with_tools(tmp_path / "bin", host()[1])
    for command, out in (("detect", "live.json"), ("capture", "capture.tar.gz")):
        assert gputopo(command, "--out", tmp_path / out, env=environment).returncode == 0
    t = topology.load(tmp_path / "live.json")
    assert (outline(t)[:3], topology.read(tmp_path / "capture.tar.gz")) == (IN_FULL[host][:3], t)


@pytest.mark.parametrize(
    ("host", "variable"),
    [(ascend, "ASCEND_RT_VISIBLE_DEVICES"), (kunlunxin, "XPU_VISIBLE_DEVICES"), (hygon, "HIP_VISIBLE_DEVICES")],
)
def test_each_obeys_its_own_variable(host, variable, tmp_path):
    assert view_of(live(*host(), **{variable: "2,5"})).visible == ["gpu2", "gpu5"]
    environment = with_tools(tmp_path / "bin", host()[1]) | {variable: "2,5"}
    assert f"export {variable}=5\n" in gputopo("bind", "--local-rank", 1, env=environment).stdout


def test_cudas_variable_hides_no_npu():
    assert len(detected(*ascend(), CUDA_VISIBLE_DEVICES="").ranks) == 8


def test_a_containers_share_is_no_fault():
    t = detected(*ascend(cards=(1, 4)))
    assert [(rank.gpu, t.gpu(rank.index).pci) for rank in t.ranks] == [
        ("gpu1", "0000:c2:00.0"),
        ("gpu4", "0000:01:00.0"),
    ]
    assert (topology.path(t, 0, 1).kind, errors(t)) == ("HCCS", [])


def test_a_device_that_is_lost():
    tree, tools = ascend(cards=range(7))
    tree.write("/dev", **{f"davinci{number}": "" for number in range(8)})
    for t in (detected(tree, tools), detected(*ascend(health={3: "Critical"})), detected(*hygon(in_kfd=BUSES[:7]))):
        assert "gpu-lost" in dict(errors(t))


@pytest.mark.parametrize(("host", "link"), [(ascend, "HCCS"), (hygon, "HSW"), (kunlunxin, "XL")])
def test_a_device_that_lost_its_links(host, link):
    down = "PCIE" if host is hygon else "SYS"
    assert errors(detected(*host(lambda a, b: down if 3 in (a, b) else link))) == [("link-down", "gpu3")]


@pytest.mark.parametrize("tools", [{}, {"npu-smi": {"info": None}}, {"npu-smi": {"info": "dcmi failed, ret is -8020"}}])
def test_a_silent_tool_is_not_a_host_without_gpus(tools):
    assert [problem.kind for problem in detected(ascend()[0], tools).problems] == ["driver"]


def test_older_xpus_have_another_tool():
    row = "| 0 | 0000:c1:00.0 | R300 | 02K | /dev/xpu0 | 0 % | 0 / 63 MB | 0 / 32768 MB |"
    table = f"| DevID | PCI Addr | Model | SN | INODE | UseRate | L3 | Memory |\n{row}\n"
    [gpu] = detected(on_the_bus("1200", "1d22:3684", BUSES[:1]), {"xpu_smi": {"": table}}).hosts[0].gpus
    assert (gpu.model, gpu.memory_bytes) == ("R300", 32 << 30)


@pytest.mark.parametrize("host", [ascend, kunlunxin])
def test_a_table_that_is_cut_off_inside_a_row_is_refused(host, read):
    [outputs] = host()[1].values()
    table = next(iter(outputs.values()))
    with pytest.raises(TopologyError, match="cut off"):
        read(table[: table.index("C2:00.0") + 12])


ON_THE_BUS = {
    "metax": ("0380", "9999:4001"),
    "iluvatar": ("1200", "1e3e:0001"),
    "mthreads": ("0302", "1ed5:0328"),
    "intel": ("0380", "8086:0bd5"),
    "cambricon": ("1200", "cabc:0370"),
    "habana": ("1200", "1da3:1020"),
    "aws": ("0880", "1d0f:7164"),
}


@pytest.mark.parametrize("vendor", ON_THE_BUS)
def test_the_bus_gives_the_vendor_its_place_and_a_note(vendor, read):
    t = detected(on_the_bus(*ON_THE_BUS[vendor]))
    assert outline(t) == (vendor, 8, "PHB", "SYS")
    assert [gpu.numa for gpu in t.hosts[0].gpus] == [(0,)] * 4 + [(1,)] * 4
    assert topology.binding(t, rank=7).nics == ("mlx5_0",)
    assert ("note", "links-unread", None) in found(t)
    pci_class, pci_id = ON_THE_BUS[vendor]
    assert read(f"c1:00.0 Class [{pci_class}]: Device [{pci_id}]\n").hosts[0].gpus[0].vendor == vendor


@pytest.mark.parametrize(
    "device", [("1200", "19e5:a250"), ("1080", "1d94:1456"), ("0b40", "8086:4940"), ("0300", "8086:46a6")], ids=str
)
def test_their_makers_other_devices_are_no_accelerators(device):
    t = detected(on_the_bus(*device))
    assert (t.hosts[0].gpus, found(t)) == ((), [])


def test_plain_lspci_tells_them_apart_by_name(read):
    listing = (
        "01:00.0 Processing accelerators: Huawei Technologies Co., Ltd. Device d802 (rev 20)\n"
        "75:00.0 Processing accelerators: Huawei Technologies Co., Ltd. HiSilicon ZIP Engine (rev 21)\n"
        "00:02.0 VGA compatible controller: Intel Corporation Meteor Lake-P [Intel Arc Graphics] (rev 08)\n"
    )
    assert [(gpu.vendor, gpu.pci) for gpu in read(listing).hosts[0].gpus] == [("ascend", "0000:01:00.0")]


@pytest.mark.parametrize(
    ("vendor", "cell", "more", "kind"),
    [
        ("metax", "MX", "", "MX"),
        ("iluvatar", "IX4", "", "IX4"),
        ("iluvatar", "SYS", "Legend:\n  INTE = a bridge on the card\n", "SYS"),
        ("mthreads", "MT2", "", "MT2"),
        ("mthreads", "SPB", "", "PIX"),
        ("nvidia", "NV4", "", "NV4"),
    ],
)
def test_a_matrix_is_known_by_its_words(read, vendor, cell, more, kind):
    assert outline(read(square(["GPU0", "GPU1"], lambda *_: cell, "0-3") + more)) == (vendor, 2, kind, kind)


def test_intels_tiles_share_their_cards_place():
    labels = [f"GPU {card}/{tile}" for card in (0, 1) for tile in (0, 1)]
    matrix = square(labels, lambda a, b: "MDF" if a // 2 == b // 2 else "XL8", "0-3", diagonal="S")
    t = detected(on_the_bus("0380", "8086:0bd5", (0x01, 0x81)), {"xpu-smi": {"topology -m": matrix}})
    assert outline(t) == ("intel", 4, "MDF", "XL8")
    assert [gpu.numa for gpu in t.hosts[0].gpus] == [(0,), (0,), (1,), (1,)]


@pytest.mark.parametrize(
    ("title", "name"),
    [("| CNMON v5.10.22   Driver v5.10.22 |", "cnmon"), ("| HL-SMI Version:  hl-1.17.0 | x |", "hl-smi")],
)
def test_a_tool_that_is_not_read_is_refused_by_its_name(read, title, name):
    with pytest.raises(TopologyError, match=name):
        read(f"{title}\nArchitecture: x86_64\nCPU(s): 8\nModel name: Xeon\n")


def test_an_unpublished_rate_is_unknown_until_it_is_given():
    t = detected(*kunlunxin())
    with pytest.raises(MissingFigureError, match=r"xl_gbyte_s=RATE.*catalogue.*--measure"):
        topology.collective_cost(t, "all_reduce", 1 << 28, ranks=range(4))
    cost = topology.collective_cost(topology.assume(t, xl_gbyte_s=30), "all_reduce", 1 << 28, ranks=range(4))
    assert (cost.bus_gbyte_s < 90, bool(cost.borrowed)) == (True, True)


def test_a_site_may_add_a_product(tmp_path, monkeypatch):
    product = {"key": "P800", "names": ["P800 OAM"], "arch": "xpu3", "memory_gib": 96, "tensor_tflops": {"fp16": 300}}
    product |= {"links": 3, "links_per_peer": 1, "link_gbyte_s": 30}
    (tmp_path / "site.json").write_text(json.dumps({"products": [product]}))
    monkeypatch.setenv("GPUTOPO_CATALOGUE", str(tmp_path / "site.json"))
    t = detected(*kunlunxin())
    assert topology.path(t, 0, 1).bandwidth_gbyte_s == 30
    assert json.loads(dumps(t, "paddle"))["machines"][0]["devices"][0]["hp_gflops"] == 300_000


def paddles_cluster(t, path):
    from paddle.distributed.auto_parallel.static.cluster import Cluster

    path.write_text(dumps(t, "paddle"))
    cluster = Cluster()
    cluster.build_from_file(str(path))
    return cluster


@pytest.mark.parametrize(("host", "device_type"), [(ascend, "GPU"), (kunlunxin, "XPU"), (hygon, "DCU")])
def test_paddle_loads_them_with_their_device_type(host, device_type, tmp_path):
    cluster = paddles_cluster(topology.assume(detected(*host()), xl_gbyte_s=30, hsl_gbyte_s=30), tmp_path / "p.json")
    assert len(cluster.get_all_devices(device_type)) == 8


def test_two_ascend_hosts_under_paddles_launcher_give_a_cost_that_follows_hccs(jobs, tmp_path):
    import paddle
    from paddle.distributed.auto_parallel.static.cost import AllreduceSumOpCost, CommContext, build_comm_desc

    hosts = {}
    for name, cell in (("a", "HCCS"), ("b", "PHB")):
        environment = with_tools(tmp_path / name / "bin", ascend(lambda *_, cell=cell: cell)[1])
        hosts[tmp_path / name] = environment | {"GPUTOPO_HOSTNAME": name, "POD_IP": "127.0.0.1"}
    command = [*DETECT, "--out", "t.json", "--assume", "pcie_gen=4", "--assume", "pcie_width=8"]
    ended = jobs.wait(*launchers.paddle(jobs, hosts, [*command, "--assume", "nic_gbit_s=200"]))
    assert [end.status for end in ended] == [0, 0], launchers.said(ended, hosts)

    t = topology.load(tmp_path / "a/t.json")
    assert [(rank.host, rank.gpu) for rank in t.ranks] == [(host, gpu) for host in "ab" for gpu in ("gpu0", "gpu1")]
    CommContext._has_instance, CommContext._instance = False, None  # Paddle keeps its first cluster for good
    context = CommContext(paddles_cluster(t, tmp_path / "p.json"))
    over_hccs, over_pcie = (
        AllreduceSumOpCost(
            op_desc=build_comm_desc("c_allreduce_sum", ranks, paddle.float32, [1 << 26]), comm_context=context
        ).time
        for ranks in ([0, 1], [2, 3])
    )
    assert over_pcie / over_hccs == pytest.approx(28 / 15.75, rel=0.02)


@pytest.mark.full
def test_measuring_takes_a_plug_ins_backend_and_needs_no_label(jobs, tmp_path):
    outputs = {"info": other_vendors.npu_table([(0, 0, 1), (0, 1, 2)], "Ascend910", "Phy-ID")}
    outputs["info -t topo"] = square(["Phy-ID0", "Phy-ID1"], lambda *_: "SIO")
    environment = with_tools(tmp_path / "bin", {"npu-smi": outputs})
    environment |= {"PYTHONPATH": str(ROOT / "tests/support/fake_npus"), "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-m", "topology.detect", "--out", "t.json", "--measure", "--budget", 20]
    (ended,) = jobs.wait(jobs.start(command, environment, tmp_path))
    assert ended.status == 0, ended.output

    t = topology.load(tmp_path / "t.json")
    assert [measurement.backend for measurement in t.measurements] == ["hccl"]
    assert topology.path(t, 0, 1).bandwidth_gbyte_s is None
    assert topology.collective_cost(t, "all_reduce", 1 << 24).basis == "measured"


def test_another_makers_tool_under_nvidia_smis_name_adds_no_gpus():
    outputs = {"topo -m": square(["GPU0", "GPU1"], lambda *_: "PHB", "0-3")}
    t = detected(on_the_bus("1200", "1e3e:0001", BUSES[:2]), {"ixsmi": outputs, "nvidia-smi": outputs})
    assert [gpu.vendor for gpu in t.hosts[0].gpus] == ["iluvatar"] * 2


def test_a_row_that_is_missing_from_the_middle_of_a_table_is_noticed(read):
    lines = kunlunxin()[1]["xpu-smi"][""].splitlines(keepends=True)
    of_hygon = "DCU  Temp  AvgPwr  VRAM%\n" + "".join(f"{n}  30.0c  38.0W  0%\n" for n in (0, 2, 3)) + "=====\n"
    for table in ("".join(lines[:4] + lines[7:]), of_hygon):
        with pytest.warns(topology.TopologyWarning, match="skips GPU 1"):
            read(table)
