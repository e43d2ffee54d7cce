import json
import re

import pytest

import topology
from tests.support.sysfs import Sysfs, amd
from topology import TopologyError, path
from topology.host.detection import view_of
from topology.render.sheets import host_sheet
from topology.system.interface import CommandResult


def live(tree, tools=None, **environment):
    system = tree.system()
    system.has_drivers, system.environment = True, lambda: environment
    system.run = lambda *command: CommandResult(0, tools[command[0]]) if command[0] in (tools or ()) else None
    return view_of(system)


def agent(number, kind="GPU", name="gfx942", model="AMD Instinct MI300X", bus=5, l2=4096, cus=304, chip=0x74A1):
    return f"""*******\nAgent {number}\n*******\n  Name: {name}\n  Uuid: GPU-XX\n  Marketing Name: {model}
  Node: {number - 1}\n  Device Type: {kind}\n  Cache Info:\n    L1: 32(0x20) KB\n    L2: {l2}(0x0) KB
  Chip ID: {chip}(0x0)\n  Max Clock Freq. (MHz): 2100\n  BDFID: {bus << 8}\n  Compute Unit: {cus}
  SIMDs per CU: 4\n  Shader Engines: 32\n  Wavefront Size: 64(0x40)\n  Workgroup Max Size: 1024(0x400)
  Pool Info:\n    Pool 1\n      Segment: GLOBAL; FLAGS: COARSE GRAINED\n      Size: 201326592(0xc000000) KB\n"""


def table(title, rows):
    header = "".join(f"  GPU{n}" for n in range(len(rows)))
    return f"==== {title} ====\n{header}\n" + "".join(f"GPU{n}  {row}\n" for n, row in enumerate(rows))


def test_kfd_alone_describes_the_gpus_in_pci_order(read):
    t = read(amd())
    gpus = t.hosts[0].gpus
    assert [gpu.pci[5:7] for gpu in gpus] == ["05", "26", "46", "65"]
    assert (gpus[0].product, gpus[0].arch, gpus[0].sm_count, gpus[0].memory_bytes) == (
        "MI300X",
        "gfx942",
        304,
        192 << 30,
    )
    assert (gpus[0].uuid, gpus[0].hive, gpus[3].numa) == ("GPU-a0b0c0d0e0f01001", "0000000000000abc", (1,))


def test_the_kernels_constant_for_xgmi_gives_way_to_the_real_rate(read):
    assert path(read(amd()), "gpu0", "gpu3")[:2] == ("XGMI", 64)


def test_a_routed_pair_crosses_the_gpu_between(read):
    t = read(amd(buses=(0x05, 0x26, 0x46), weight=lambda a, b: 15 * abs(a - b)))
    assert path(t, "gpu0", "gpu2")[:2] == ("XGMI", 64)
    assert (path(t, "gpu0", "gpu2").via, path(t, "gpu0", "gpu1").via) == (("host/gpu1",), ())


def test_partitions_fold_into_their_gpu_and_get_their_share(read):
    t = read(amd(partitions=8))
    gpu = t.hosts[0].gpus[0]
    assert (len(t.hosts[0].gpus), len(gpu.partitions), gpu.sm_count, len(t.ranks)) == (4, 8, 304, 32)
    assert topology.limits(gpu, "part3").tflops("bf16") == pytest.approx(1307.4 / 8)
    assert (path(t, 0, 1).kind, path(t, 0, 8).kind) == ("X", "XGMI")


@pytest.mark.parametrize(
    ("environment", "visible"),
    [
        ({}, "gpu3 gpu0 gpu2 gpu1"),
        ({"HIP_VISIBLE_DEVICES": "1,0"}, "gpu0 gpu3"),
        ({"CUDA_VISIBLE_DEVICES": "2"}, "gpu2"),
        ({"ROCR_VISIBLE_DEVICES": "3,GPU-a0b0c0d0e0f01000"}, "gpu1 gpu3"),
        ({"ROCR_VISIBLE_DEVICES": "2,3", "HIP_VISIBLE_DEVICES": "1"}, "gpu1"),
        ({"ROCR_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "1"}, ""),
    ],
)
def test_devices_are_selected_in_hips_order(environment, visible):
    assert live(amd(), **environment).visible == visible.split()


def test_a_node_outside_the_cgroup_is_hidden_and_not_a_failure():
    tree = amd()
    del tree.files["/sys/class/kfd/kfd/topology/nodes/3/properties"]
    view = live(tree)
    assert (view.visible, view.host.gpus[0].hidden, view.host.problems) == (["gpu3", "gpu2", "gpu1"], True, ())


def test_an_apus_memory_is_the_kfd_bank_of_the_right_heap(read):
    tree = amd(buses=(5,))
    banks = "/sys/class/kfd/kfd/topology/nodes/2/mem_banks"
    tree.files[f"{banks}/1/properties"] = tree.files[f"{banks}/0/properties"]
    tree.write(f"{banks}/0", properties="heap_type 0\nsize_in_bytes 1024")
    carve_out = "GPU: 0\n  BUS:\n    BDF: 0000:05:00.0\n  VRAM:\n    SIZE: 512 MB\n"
    assert read(tree, carve_out).hosts[0].gpus[0].memory_bytes == 192 << 30


def test_rocminfo_fills_a_live_gap_by_address():
    tools = {"rocminfo": agent(1, model="AMD Instinct MI308X", bus=0x26) + agent(2, model="Other", bus=5)}
    gpus = live(amd(buses=(0x26, 5), device_id=0x74FE), tools).host.gpus
    assert [(gpu.model, gpu.product) for gpu in gpus] == [("Other", None), ("AMD Instinct MI308X", "MI308X")]


def test_gpus_on_the_bus_without_kfd_are_not_no_gpus():
    tree = Sysfs()
    tree.device("00 00:01.0 05:00.0", "1200", "1002:74a1")
    assert "no KFD topology" in live(tree).host.problems[0].message


def test_the_sheet_has_every_field_of_every_gpu():
    tree = amd()
    tree.write("/sys/class/dmi/id", bios_vendor="Acme", bios_version="1.2")
    tree.write("/site/rocm/.info", **{"version-dev": "6.4.1"})
    sheet = host_sheet(live(tree, ROCM_PATH="/site/rocm", ROCM_VER="5").host)
    assert (sheet["bios"], sheet["rocm"], sheet["ram_bytes"]) == ("Acme 1.2", "6.4.1", 1 << 30)
    assert [gpu["vbios"] for gpu in sheet["gpus"]] == [f"113-M300-{n}" for n in (1, 3, 2, 0)]
    expected = {
        "l1_bytes": 32 << 10,
        "l2_bytes": 32 << 20,
        "max_shader_mhz": 2100,
        "shader_mhz": 132,
        "memory_mhz": 900,
    }
    expected |= {"cus": 304, "simds_per_cu": 4, "shader_engines": 32, "wave_size": 64, "max_workgroup_size": 1024}
    expected |= {"waves_per_cu": 32, "l2_banks": 16, "lds_banks": 32, "sqc_count": 160, "memory_gbyte_s": 5324.8}
    assert (expected | {"compute_partition": "SPX", "memory_partition": "NPS1"}).items() <= sheet["gpus"][3].items()


def test_rocm_ver_stands_in_and_a_missing_version_is_unknown():
    assert [live(amd(), **given).host.software for given in ({"ROCM_VER": "6.1"}, {})] == [
        topology.model.host.Software(rocm="6.1"),
        None,
    ]


@pytest.mark.parametrize("l2", [4096, 32768])
def test_l2_is_the_whole_gpus_whichever_rocminfo_printed(read, l2):
    assert host_sheet(read(agent(1, l2=l2)).hosts[0])["gpus"][0]["l2_bytes"] == 32 << 20


def test_rocminfo_keeps_every_gpu_and_no_other_agent(read):
    apu = agent(3, name="gfx1036", model="AMD Radeon Graphics", bus=9, cus=2, chip=0x164E)
    (host,) = read(agent(1, "CPU", model="EPYC") + agent(2) + apu + agent(4, "DSP")).hosts
    assert (host.cpu.model, [gpu.arch for gpu in host.gpus]) == ("EPYC", ["gfx942", "gfx1036"])


def test_mi250_and_mi250x_are_told_apart_by_their_cus(read):
    shared_name = {"name": "gfx90a", "model": "AMD Instinct MI250X/MI250", "chip": 0x740C}
    assert [read(agent(1, cus=cus, **shared_name)).hosts[0].gpus[0].product for cus in (104, 110)] == [
        "MI250",
        "MI250X",
    ]


@pytest.mark.parametrize(
    "rows",
    [
        "GPU Temp (DieEdge) AvgPwr SCLK MCLK Fan\n0 35.0c N/A 800Mhz 1600Mhz 0%",
        "Device Node IDs Temp Partitions MCLK SCLK Fan\n0 4 0x74a0, 503 48.0°C NPS1, SPX, 0 1600Mhz 800Mhz 0%",
    ],
)
def test_rocm_smis_clocks_are_found_by_name(read, rows):
    gpu = read(f"==== Concise Info ====\n{rows}\n").hosts[0].gpus[0]
    assert (gpu.sm_mhz, gpu.memory_mhz, gpu.max_memory_mhz) == (800, 1600, None)


def test_bandwidths_tell_direct_from_routed(read):
    t = read(table("Bandwidth", ["N/A 50000-200000 0-0", "50000-200000 N/A 50000-50000", "0-0 50000-50000 N/A"]))
    assert (path(t, 0, 1).bandwidth_gbyte_s, path(t, 0, 2).bandwidth_gbyte_s, len(path(t, 0, 2).via)) == (200, 50, 1)


def test_a_cut_off_table_is_refused(read):
    with pytest.raises(TopologyError, match=r"input0:4: .*cut off"):
        read(table("Link Type between two GPUs", ["0 XGMI", "XGMI"]))


def test_amd_smi_as_json(read):
    links = [{"link_type": kind, "link_status": "DISABLED"} for kind in ("SELF", "PCIE")]
    entries = [{"gpu": n, "bdf": f"0000:0{n + 1}:00.0", "links": links[:: 1 - 2 * n]} for n in range(2)]
    t = read(json.dumps(entries, indent=2))
    assert (path(t, 0, 1).kind, t.hosts[0].layout.no_peer_access) == ("PCIE", (("gpu0", "gpu1"),))


def test_rocm_smis_json(read):
    cards = {f"card{n}": {"Card Series": "AMD Instinct MI300X", "PCI Bus": f"0000:{n}5:00.0"} for n in range(2)}
    gpus = read(json.dumps(cards | {"system": {}})).hosts[0].gpus
    assert [(gpu.product, gpu.pci) for gpu in gpus] == [("MI300X", "0000:05:00.0"), ("MI300X", "0000:15:00.0")]


def only_visible(tree, node):
    """The tree as a cgroup shows it: the other GPUs' nodes cannot be read."""
    hidden = tuple(f"/sys/class/kfd/kfd/topology/nodes/{other}/" for other in range(2, 6) if other != node)
    tree.files = {path: b"" if path.startswith(hidden) else content for path, content in tree.files.items()}
    return tree


def test_ranks_that_each_see_one_gpu_merge_into_the_whole_mesh(read):
    whole = read(amd(), hostname="h")
    merged = topology.merge([read(only_visible(amd(), node), hostname="h") for node in range(2, 6)])
    assert [topology.path(merged, "gpu0", f"gpu{n}")[:2] for n in (1, 2, 3)] == [topology.path(whole, 0, 1)[:2]] * 3


def test_pcie_peers_that_no_list_joins_have_no_peer_access(read):
    tree = amd(buses=(5, 0x26, 0x36))
    nodes = "/sys/class/kfd/kfd/topology/nodes"
    tree.files = {path: content for path, content in tree.files.items() if not re.search("io_links/[1-9]", path)}
    for node in (2, 3, 4):
        tree.files[f"{nodes}/{node}/properties"] += b"p2p_links_count %d\n" % (node < 4)
    for near, far in ((2, 3), (3, 2)):
        tree.write(f"{nodes}/{near}/p2p_links/0", properties=f"type 2\nnode_to {far}\nweight 40")
    assert read(tree).hosts[0].layout.no_peer_access == (("gpu0", "gpu2"), ("gpu1", "gpu2"))


@pytest.mark.parametrize("variables", [{"GPU_DEVICE_ORDINAL": "0"}, {"HIP_VISIBLE_DEVICES": "0,0,1"}])
def test_hip_ignores_opencls_variable_and_skips_a_repeat(variables):
    assert len(live(amd(buses=(5, 0x26)), **variables).host.processes[0].devices) == 2
