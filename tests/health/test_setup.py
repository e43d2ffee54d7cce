"""The rules about a host's set-up: each fault, and each case in which the same sign is no fault."""

import os
import re
import struct
import subprocess
import sys

import pytest

import topology
from tests.support.fakes import gputopo
from tests.support.machines import A100, GB200, H100, PCIE
from tests.support.sysfs import XEON, hgx
from topology import check, merge
from topology.health import setup
from topology.health.gaps import not_checked
from topology.host.detection import view_of
from topology.model.document import assemble
from topology.model.host import Process
from topology.system.interface import OK, Answer, CommandResult
from topology.system.process import PROCESS, _pci_control

PEERMEM = "/sys/module/nvidia_peermem/version"
FIGURE = re.compile(r"gets about ([0-9.]+) GB/s in place of ([0-9.]+)$")


def sound(machine=H100, **nic):
    tree = hgx(machine, lambda _: nic)
    tree.write("/sys/module/nvidia", version="580.65.06")
    tree.write("/sys/module/nvidia_peermem", version="580.65.06")
    tree.write("/proc/driver/nvidia", version="NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06")
    tree.write("/proc/sys/kernel", osrelease="6.8.0-60-generic")
    tree.device_nodes(*(f"mlx5_{gpu}" for gpu in range(machine.gpus)))
    return tree


def roce(mtu=9000):
    tree = sound(layer="Ethernet")
    for gpu in range(8):
        device = tree.links[f"/sys/class/infiniband/mlx5_{gpu}"].removesuffix(f"/infiniband/mlx5_{gpu}")
        tree.interface(device, f"ens{gpu}", 400_000)
        tree.write(f"{device}/net/ens{gpu}", mtu=mtu)
        port = f"{device}/infiniband/mlx5_{gpu}/ports/1"
        tree.write(f"{port}/gids", **{"3": "0000:" * 5 + "ffff:c000:0201", "5": "0000:" * 7 + "0000"})
        tree.write(f"{port}/gid_attrs/types", **{"3": "RoCE v2"})
    return tree


def efa():
    return sound(layer="Unknown", pci_id="1d0f:efa1")


def in_a_vm(tree):
    tree.write("/proc", cpuinfo=f"processor: 0\n{XEON} hypervisor\n")
    return tree


def probed(tree=None, machine=H100, name="node1", acs=(), ats=(), environment=None, **answers):
    """A host as a process finds it. `answers` are about that process; `acs` and `ats` are where those are on."""
    system = (tree or sound(machine)).system()
    system.has_drivers = True
    outputs = machine.but(serial=name).smi()
    said = {"collector": "no", "memlock": "unlimited", "shm": str(1 << 30), "libibverbs": "yes", "libnccl-net": "no"}
    said["settings"] = "\n".join(f"environment {key}={value}" for key, value in (environment or {}).items())
    said |= answers

    def ask(library, question, *arguments):
        if library is not PROCESS:
            return None
        if question == "pci_control":
            address = arguments[0].rpartition("0000:")[2]
            return Answer(OK, ("1d" if address in acs else "8000" if address in ats else "1") if acs else "")
        return Answer(OK, said.get(arguments[0] if question == "library" else question, ""))

    system.ask = ask
    system.run = lambda tool, *options: CommandResult(0, outputs[" ".join(options)]) if tool == "nvidia-smi" else None
    return assemble([view_of(system).host.replace(name=name)])


def as_a_job(*hosts):
    """The hosts as the ranks of one whole job would describe them."""
    ranked = []
    for rank, t in enumerate(hosts):
        [host] = t.hosts
        ranked.append(host.replace(processes=(Process(rank=rank, devices=host.processes[0].devices),)))
    return assemble(ranked).replace(world_size=len(hosts))


def findings(t):
    return [finding for finding in check(t) if finding.rule in (*setup.RULE_NAMES, "no-rdma")]


def rules(t):
    return [finding.rule for finding in findings(t)]


def loss(finding):
    faulty, whole = FIGURE.search(finding.effect).groups()
    return float(faulty) / float(whole)


@pytest.mark.parametrize("tree", [sound, roce])
def test_a_sound_host_has_no_finding(tree):
    assert check(probed(tree())) == []


def with_iommu(tree, kind):
    for name, folder in tree.links.items():
        if name.startswith("/sys/bus/pci/devices/"):
            tree.write(f"{folder}/iommu_group", type=kind)
    return tree


@pytest.mark.parametrize(("kind", "expected"), [("DMA", ["iommu"]), ("DMA-FQ", ["iommu"]), ("identity", [])])
def test_an_iommu_that_translates(kind, expected):
    assert rules(probed(with_iommu(sound(), kind))) == expected


def test_an_iommu_is_no_fault_in_a_vm_beside_a_grace_or_without_peers_on_pcie():
    assert rules(probed(in_a_vm(with_iommu(sound(), "DMA")))) == []
    assert "iommu" not in rules(probed(with_iommu(sound(GB200), "DMA"), GB200))
    assert rules(as_a_job(probed(with_iommu(sound(), "DMA")))) == []


@pytest.mark.parametrize("bridge", ["12:00.0", "12:01.0"], ids=["above the GPU", "above the NIC"])
def test_acs_between_a_gpu_and_its_nic(bridge):
    [finding] = findings(probed(acs=[bridge]))
    assert (finding.rule, f"0000:{bridge}" in finding.evidence) == ("acs", True)
    assert loss(finding) < 0.95


def test_acs_is_no_fault_off_the_way_in_a_vm_or_with_ats():
    assert rules(probed(acs=["10:01.0"])) == []  # the root port above both, where NVLink joins the GPUs
    assert rules(probed(in_a_vm(sound()), acs=["12:00.0"])) == []
    assert rules(probed(acs=["12:01.0"], ats=["14:00.0"])) == []


def test_a_root_port_counts_between_gpus_on_pcie():
    machine = PCIE.but(peer_access=True)
    assert rules(probed(sound(machine), machine, acs=["10:01.0"])) == ["acs"]


def test_the_acs_register_is_found_along_the_chain_of_capabilities(tmp_path):
    config = bytearray(4096)
    struct.pack_into("<I", config, 0x100, 0x148 << 20 | 0x0001)
    struct.pack_into("<IHH", config, 0x148, 0x000D, 0x5F, 0x1D)
    (tmp_path / "config").write_bytes(config)
    assert (_pci_control(tmp_path, "0d"), _pci_control(tmp_path, "0f")) == ("1d", "none")


def without_peermem(tree):
    del tree.files[PEERMEM]
    return tree


def test_no_gpu_direct():
    [finding] = findings(probed(without_peermem(sound())))
    assert (finding.rule, "nvidia-peermem" in finding.advice) == ("no-gpu-direct", True)
    assert loss(finding) < 0.95


@pytest.mark.parametrize(("kernel", "expected"), [("6.8.0", []), ("5.4.0", ["no-gpu-direct"]), ("4.18.0.el8", [])])
def test_dma_buf_serves_instead_with_the_open_driver(kernel, expected):
    tree = without_peermem(sound())
    tree.write("/proc/driver/nvidia", version="NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.65.06")
    tree.write("/proc/sys/kernel", osrelease=kernel)
    assert rules(probed(tree)) == expected


def test_peermem_is_not_missed_on_efa_or_with_geforce():
    assert rules(probed(without_peermem(efa()), **{"libnccl-net": "yes"})) == []
    geforce = PCIE.but(name="NVIDIA GeForce RTX 4090", device_id=0x2684)
    assert rules(probed(without_peermem(sound(geforce)), geforce)) == []


@pytest.mark.parametrize(
    "lack", [{"libibverbs": "no"}, {"closed": " ".join(f"uverbs{number}" for number in range(8))}], ids=str
)
def test_rdma_that_a_process_cannot_open(lack):
    [finding] = findings(probed(**lack))
    assert (finding.rule, loss(finding) < 0.5) == ("no-rdma", True)
    assert rules(as_a_job(probed(**lack))) == []  # one host needs no network


def test_a_container_may_have_only_some_nics():
    assert rules(probed(closed="uverbs4 uverbs5 uverbs6 uverbs7")) == []


def test_efa_needs_a_plugin_and_infiniband_does_not():
    assert rules(probed(efa())) == ["no-net-plugin"]
    assert rules(probed(efa(), **{"libnccl-net": "yes"})) == []
    assert rules(probed(efa(), environment={"NCCL_NET_PLUGIN": "/opt/own/plugin.so"})) == []


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ({"memlock": "65536"}, ["memlock-low"]),
        ({"memlock": "65536", "capabilities": "4000"}, []),  # CAP_IPC_LOCK
        ({"memlock": str(64 << 20)}, []),
        ({"shm": "65536"}, ["shm-small"]),
    ],
    ids=str,
)
def test_limits(answers, expected):
    assert rules(probed(**answers)) == expected


def test_limits_do_not_matter_without_rdma_or_with_one_gpu():
    lone = A100.but(gpus=1, wiring="pcie")
    tree = sound(lone)
    tree.links = {name: target for name, target in tree.links.items() if "14:00.0" not in target}
    assert rules(probed(tree, lone, memlock="64", shm="65536")) == []


def test_what_the_collector_finds_of_its_own_process_is_only_a_note():
    [finding] = findings(probed(collector="yes", memlock="64"))
    assert (finding.severity, finding.rule) == ("note", "memlock-low")


@pytest.mark.parametrize(
    ("mtus", "odd"), [((9000, 9000, 1500), {"n2"}), ((4200, 9000, 9000), set()), ((1500,) * 3, set())]
)
def test_roce_mtus_along_a_rail(mtus, odd):
    found = findings(merge([probed(roce(mtu), name=f"n{number}") for number, mtu in enumerate(mtus)]))
    assert {(finding.rule, finding.host) for finding in found} == {("roce-mtu", host) for host in odd}


def test_a_gid_index_that_names_an_empty_entry():
    assert rules(probed(roce(), environment={"NCCL_IB_GID_INDEX": "5"})) == ["roce-gid"]
    assert rules(probed(roce(), environment={"NCCL_IB_GID_INDEX": "3"})) == []
    assert rules(probed(sound(), environment={"NCCL_IB_GID_INDEX": "5"})) == []


def test_imex_is_needed_only_between_the_hosts_of_a_domain():
    with_channel = sound(GB200)
    with_channel.write("/dev/nvidia-caps-imex-channels", channel0="")
    assert rules(probed(sound(GB200), GB200)) == ["no-imex"]
    assert rules(probed(with_channel, GB200)) == []
    assert rules(as_a_job(probed(sound(GB200), GB200))) == []
    assert rules(probed(sound(GB200), GB200, environment={"NCCL_MNNVL_ENABLE": "0"})) == []


@pytest.mark.parametrize(
    "setting",
    [
        "NCCL_IB_DISABLE=1",
        "NCCL_NET=Socket",
        "NCCL_P2P_DISABLE=1",
        "NCCL_P2P_LEVEL=LOC",
        "NCCL_NET_GDR_LEVEL=0",
        "NCCL_NVLS_ENABLE=0",
        "NCCL_IB_HCA=mlx4",
        "NCCL_IB_HCA==mlx5_0,mlx5_1",
        "NCCL_IB_HCA=^mlx5",
    ],
)
def test_a_setting_that_leaves_hardware_unused_says_what_it_costs(setting):
    [finding] = findings(probed(environment=dict([setting.split("=", 1)])))
    assert (finding.severity, finding.rule, setting in finding.evidence) == ("warning", "nccl-setting", True)
    assert loss(finding) < 0.95


@pytest.mark.parametrize(
    ("machine", "setting"),
    [
        (H100, "NCCL_IB_DISABLE=0"),
        (H100, "NCCL_NET_GDR_LEVEL=PHB"),
        (H100, "NCCL_IB_HCA=mlx5"),
        (H100, "NCCL_IB_HCA=^mlx5_9"),
        (H100, "NCCL_SHM_DISABLE=1"),
        (H100, "NCCL_SOCKET_IFNAME=eth"),
        (A100, "NCCL_NVLS_ENABLE=0"),
        (PCIE, "NCCL_P2P_DISABLE=1"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_setting_that_turns_off_nothing_that_is_there(machine, setting):
    assert rules(probed(sound(machine), machine, environment=dict([setting.split("=", 1)]))) == []


def test_an_interface_that_is_not_there_is_an_error_only_in_a_job_between_hosts():
    hosts = [probed(name=name, environment={"NCCL_SOCKET_IFNAME": "bond0"}) for name in "ab"]
    assert [finding.severity for finding in findings(hosts[0])] == ["warning"]
    assert [finding.severity for finding in findings(as_a_job(*hosts))] == ["error", "error"]


def test_tuning_gets_a_note():
    assert [finding.severity for finding in findings(probed(environment={"NCCL_ALGO": "Ring"}))] == ["note"]


def test_a_real_process_records_its_limits_and_only_the_allowed_settings(fakes, tmp_path):
    (tmp_path / "nccl.conf").write_text("NCCL_P2P_DISABLE=1\nNCCL_ALGO=Tree\nTOKEN=secret\n")
    variables = {"NCCL_CONF_FILE": tmp_path / "nccl.conf", "NCCL_ALGO": "Ring", "NCCL_COMM_ID": "secret:1"}
    environment = fakes.environment(H100, **variables)
    detect = f"ulimit -l 64; exec {sys.executable} -m topology.detect --out {tmp_path}/m.json"
    subprocess.run(["bash", "-c", detect], env=environment, check=True, capture_output=True)

    t = topology.load(tmp_path / "m.json")
    [process] = t.hosts[0].setup.processes
    assert process.settings == {"NCCL_ALGO": "Ring", "NCCL_P2P_DISABLE": "1"}
    assert process.memlock_bytes in (65536, "unlimited" if os.getuid() == 0 else None)
    assert "NCCL_P2P_DISABLE=1 in NCCL_CONF_FILE" in findings(t)[0].evidence
    gputopo("capture", "--out", tmp_path / "c.tar.gz", env=environment)
    assert topology.read(tmp_path / "c.tar.gz").hosts[0].setup.processes[0].settings == process.settings
    assert b"secret" not in subprocess.check_output(["gzip", "-dc", tmp_path / "c.tar.gz"])
    assert "secret" not in (tmp_path / "m.json").read_text()


def test_set_ups_split_no_layout_and_survive_a_file(tmp_path):
    t = merge([probed(name="a"), probed(name="b", memlock="64", acs=["12:00.0"])])
    topology.save(t, tmp_path / "t.json")
    assert (len(t.layouts), topology.load(tmp_path / "t.json")) == (1, t)


def test_what_was_not_checked_is_said_with_its_remedy(read):
    def gaps(t):
        return " | ".join(f"{gap.what}: {gap.remedy}" for gap in not_checked(t))

    assert "sudo lspci -vvv" in gaps(probed())
    assert "ACS" not in gaps(probed(acs=["10:01.0"]))
    assert "the links between GPUs: add the output of `nvidia-smi topo -m`" in gaps(read(H100.smi()["-L"]))
    assert "NCCL settings" in gaps(read(H100.smi()["topo -m"]))
