import re

import pytest

from tests.support.fakes import gputopo
from topology import TopologyError, TopologyWarning, collective_time_us, export, load, path

LINK = 'link_speed="32.0 GT/s PCIe" link_width="16"'


def nccl(links='<nvlink target="fffffff:ff:ff.0" count="18" tclass="0x068000"/>'):
    cpus = "".join(
        f"""<cpu numaid="{n}" affinity="{0xF << 4 * n:08x}" arch="x86_64" vendor="GenuineIntel">
        <pci busid="ffff:ff:0{n}.0" class="0x060400" {LINK}> <!-- a switch -->
          <pci busid="0000:{n}1:00.0" class="0x030200" vendor="0x10de" device="0x2330" {LINK}>
            <gpu dev="{1 - n}" sm="90">{links}</gpu></pci>
          <pci busid="0000:{n}2:00.0" class="0x020700" {LINK}>
            <nic><net name="mlx5_{n}" speed="400000" port="1"/></nic></pci>
        </pci><nic><net name="docker0" speed="10000" port="0"/></nic></cpu>"""
        for n in range(2)
    )
    return f'<system version="1">{cpus}</system>'


def hwloc(version, rdma_type):
    def device(bus, pci_type, children):
        return f"""<object type="Bridge" pci_busid="0000:00:0{bus}.0"><object type="PCIDev" pci_busid="0000:0{bus}:00.0"
            pci_type="{pci_type}" pci_link_speed="31.507692">{children}</object></object>"""

    gpus = "".join(
        device(n, "0302 [10de:20b2]", f'<object type="OSDev" gp_index="{n}" name="nvml{n}"/>') for n in (1, 2)
    )
    adapter = (
        f'<object type="OSDev" name="mlx5_0" osdev_type="{rdma_type}"><info name="Port1State" value="1"/></object>'
    )
    return f"""<?xml version="1.0"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n<topology version="{version}">
      <object type="Machine" nodeset="0x1"><info name="HostName" value="n1"/>
      <object type="Package" nodeset="0x1" cpuset="0x3"><object type="NUMANode" os_index="0" cpuset="0x3"/>
        <object type="Bridge" bridge_pci="0000:[00-09]">{gpus}{device(3, "0207 [15b3:101b]", adapter)}</object>
      </object></object>
      <distances2 name="NVLinkBandwidth"><indexes>1 2</indexes><u64values>1000000 100000 100000 1000000</u64values>
      </distances2></topology>"""


def test_an_nccl_dump(read):
    t = read(nccl())
    assert [path(t, "gpu0", end).kind for end in ("gpu1", "mlx5_0", "mlx5_1")] == ["NV18", "PIX", "SYS"]
    assert (path(t, 0, 1).bandwidth_gbyte_s, t.hosts[0].gpus[1].cpus) == (450, (4, 5, 6, 7))
    assert [nic.id for nic in t.hosts[0].nics] == ["mlx5_0", "mlx5_1"]


def test_a_dump_cannot_tell_phb_from_node(read):
    assert path(read(nccl("").replace('numaid="1"', 'numaid="0"')), 0, 1).kind == "PCIE"


@pytest.mark.parametrize(("version", "rdma_type"), [("2.0", 3), ("3.0", 48)])
def test_hwloc(read, version, rdma_type):
    t = read(hwloc(version, rdma_type))
    (host,) = t.hosts
    assert (host.name, host.cpu.sockets, host.nics[0].id, host.nics[0].active) == ("n1", 1, "mlx5_0", False)
    assert (path(t, 0, 1)[:2], path(t, "gpu0", "mlx5_0")[:2]) == (("NV4", 100), ("PHB", 31.508))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE system [<!ENTITY a "b">]>\n' + nccl(), "entities"),
        ("<system>" + "<pci>" * 5000 + "</pci>" * 5000 + "</system>", "nests deeper"),
        (nccl().replace("</gpu>", "", 1), r"input0:4: broken XML"),
        (hwloc("4.0", 3), "version 4"),
    ],
    ids=["entity", "nesting", "broken", "version"],
)
def test_bad_xml_is_refused(read, text, message):
    with pytest.raises(TopologyError, match=message):
        read(text)


def test_two_hosts_files_are_not_taken_for_one(read):
    with pytest.raises(TopologyError, match="disagree on the name"):
        read(hwloc("2.0", 3), hwloc("2.0", 3).replace('"n1"', '"n2"'))


def test_nor_are_two_dumps_that_differ_in_their_links(read):
    with pytest.raises(TopologyError, match=r"NVLinks .*two hosts"):
        read(nccl(), nccl().replace('count="18"', 'count="16"', 1))


def test_hwlocs_rate_of_an_idle_gpu_is_not_its_slots(read):
    t = read(hwloc("2.0", 3).replace("31.507692", "4.000000", 1))
    assert [(gpu.pcie_gen, gpu.pcie_width) for gpu in t.hosts[0].gpus] == [(None, 16), (4, 16)]


@pytest.mark.parametrize(
    "use", [lambda t: collective_time_us(t, "all_reduce", 1), lambda t: list(export.chunks(t, "paddle"))]
)
def test_a_skeleton_without_nvlinks_is_not_costed_in_silence(read, use):
    t = read(re.sub("<gpu .*?</gpu>", "", nccl()))
    with pytest.warns(TopologyWarning, match="does not show NVLink"):
        use(t)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["n1.topo.xml", "n2.xml"], ["n1", "n2"]),
        (["a/topo.xml", "b/topo.xml"], ["a", "b"]),
        (["10.0.0.1.xml", "10.0.0.2.xml"], ["10.0.0.1", "10.0.0.2"]),
        (["a/topo.xml", "b/topo.xml", "b/n3.xml"], ["a", "b", "n3"]),
        (["a/1.xml", "a/2.xml", "b/1.xml", "b/2.xml"], ["a-1", "a-2", "b-1", "b-2"]),
    ],
)
def test_merge_names_hosts_by_what_tells_their_paths_apart(tmp_path, paths, names):
    for name in paths:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(nccl())
    assert gputopo("merge", *(tmp_path / name for name in paths), "--out", tmp_path / "all.json").returncode == 0
    assert [host.name for host in load(tmp_path / "all.json").hosts] == names
