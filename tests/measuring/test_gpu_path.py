"""The calls that the GPU path makes, in real jobs on fake NVML and a torch whose NCCL is gloo underneath."""

import json
import sys

import pytest

import topology
from tests.support.fakes import DETECT, ROOT
from tests.support.jobs import free_port
from tests.support.machines import H100, matrix
from topology.measuring.probing.roster import planned_ends
from topology.measuring.probing.settings import pinned_to, settings_in_force
from topology.model.devices import Nic, Partition
from topology.model.document import with_hosts
from topology.model.host import Process
from topology.system.tree import FolderTree
from topology.vendors import VENDORS

PAIR = H100.but(gpus=2)
ACTIVITY = "--query-gpu=utilization.gpu,memory.used --format=csv,noheader,nounits --id="


@pytest.fixture
def on_fake_gpus(fakes, tmp_path):
    def environment(machine, name, **options):
        calls = {"GPU_CALLS": tmp_path / "calls", "PYTHONPATH": ROOT / "tests/support/fake_gpus"}
        return fakes.environment(machine, GPUTOPO_HOSTNAME=name, **calls, **options)

    return environment


def calls_of(tmp_path, host, index):
    calls = map(json.loads, (tmp_path / "calls").read_text().splitlines())
    return [call[2:] for call in calls if call[:2] == [host, index]]


@pytest.mark.full
def test_each_gpu_is_timed_with_its_own_nic_and_collectives_with_the_sites_settings(jobs, on_fake_gpus, tmp_path):
    def cell(a, b):
        return "NV18" if max(a, b) < 2 else "PIX" if a % 2 == b % 2 else "SYS"

    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "GLOO_SOCKET_IFNAME": "lo"}
    ranks = []
    for rank, name in enumerate("ab"):  # one process a host, which owns both GPUs, and sees them the other way round
        machine = PAIR.but(serial=name)
        topo = matrix(["GPU0", "GPU1", "NIC0", "NIC1"], cell, nics=["mlx5_0", "mlx5_1"])
        (tmp_path / f"{name}.txt").write_text(machine.smi()["-L"] + topo)
        environment = on_fake_gpus(machine, name, RANK=rank, NCCL_IB_HCA="mlx5", CUDA_VISIBLE_DEVICES="1,0", **job)
        command = [*DETECT, "--from", f"{name}.txt", "--out", f"{name}.json", "--measure", "--budget", 45]
        ranks.append(jobs.start(command, environment, tmp_path))
    ended = jobs.wait(*ranks)
    assert [end.status for end in ended] == [0, 0], ended

    t = topology.load(tmp_path / "a.json")
    (measurement,) = t.measurements
    assert (measurement.backend, measurement.versions["nccl"]) == ("nccl", "2.30.7")
    assert measurement.settings["NCCL_IB_HCA"] == "mlx5"
    assert [end.nics for end in measurement.ends] == [("mlx5_0",), ("mlx5_1",)] * 2
    assert {sweep.on for sweep in measurement.sweeps} == {"job", "host", "rail"}
    assert all(gpu.readings.tflops and gpu.readings.to_host_gbyte_s for host in t.hosts for gpu in host.gpus)
    assert all(topology.path(t, 0, other).measured_gbyte_s for other in (1, 2, 3))

    calls = calls_of(tmp_path, "b", 1)  # gpu0
    assert ["randn", [8192, 8192], "torch.bfloat16", "cuda:1"] in calls
    assert ["pinned", 512 << 20] in calls
    restart = calls.index(["set_device"], 1)
    pinned, free = calls[:restart], calls[restart:]
    assert {tuple(call[1:]) for call in pinned if call[0] == "group"} == {(2, "=mlx5_0")}
    assert {tuple(call[1:]) for call in free if call[0] == "group"} == {(2, "mlx5"), (4, "mlx5")}
    assert {"allreduce", "_allgather_base", "alltoall_base"} <= {call[0] for call in free}
    assert pinned.count(["shutdown"]) == sum(call[0] == "group" for call in pinned)  # one group at a time
    assert ["empty_cache"] in pinned
    assert ["send"] not in calls  # it would connect a second communicator


@pytest.mark.full
def test_a_busy_gpu_is_never_opened(jobs, on_fake_gpus, tmp_path):
    machine = H100.but(gpus=4)
    answers = ["0, 4\n", "93, 500\n", "0, 40000\n", "[N/A], [N/A]\n"]
    smi = {ACTIVITY + machine.uuid(gpu): answer for gpu, answer in enumerate(answers)}
    command = [*DETECT, "--out", "m.json", "--measure", "--budget", 5]
    (ended,) = jobs.wait(jobs.start(command, on_fake_gpus(machine, "a", smi=smi, GLOO_SOCKET_IFNAME="lo"), tmp_path))
    assert (ended.status, "left alone, as busy: a/gpu1, a/gpu2" in ended.output) == (0, True), ended.output
    assert [bool(calls_of(tmp_path, "a", index)) for index in range(4)] == [True, False, False, True]
    assert [bool(gpu.readings) for gpu in topology.load(tmp_path / "m.json").hosts[0].gpus] == [
        True,
        False,
        False,
        True,
    ]


@pytest.mark.full
def test_a_group_is_closed_by_all_its_members_though_one_then_sits_out(jobs, on_fake_gpus, tmp_path):
    command = [*DETECT, "--out", "m.json", "--measure", "--budget", 12, "--timeout", 60]
    (ended,) = jobs.wait(jobs.start(command, on_fake_gpus(H100.but(gpus=3), "a", GLOO_SOCKET_IFNAME="lo"), tmp_path))
    assert ended.status == 0, ended.output
    assert ["shutdown"] in calls_of(tmp_path, "a", 2)


@pytest.mark.full
def test_the_hardware_check_runs_every_step(jobs, on_fake_gpus, tmp_path):
    command = [sys.executable, "-m", "benchmarks.hardware_check", tmp_path / "out", "--budget", 6]
    (ended,) = jobs.wait(jobs.start(command, on_fake_gpus(PAIR, "a", GLOO_SOCKET_IFNAME="lo"), ROOT))
    assert (ended.status, "They agree." in ended.output) == (0, True), ended.output
    report = (tmp_path / "out/readings.txt").read_text()
    assert all(
        words in report for words in ("gpu1 matmul 8192x8192x8192", "gpu0 to gpu1, NV18", "all_reduce of", "predicted")
    )
    assert len(topology.read(tmp_path / "out/capture.tar.gz").ranks) == 2


def test_shared_and_partitioned_gpus_are_spared():
    t = topology.synthesize("A100-SXM-80GB", gpus_per_host=4)
    (host,) = t.hosts
    sliced = host.layout.gpus[3].replace(partitions=(Partition(id="mig0"),))
    layout = host.layout.replace(gpus=(*host.layout.gpus[:3], sliced))
    devices = ["gpu0", "gpu1", "gpu1", "gpu3/mig0"]
    processes = tuple(Process(rank=rank, devices=(device,)) for rank, device in enumerate(devices))
    t = with_hosts(t.replace(world_size=4), [host.replace(layout=layout, processes=processes)])
    shared = "shared by several ranks"
    assert [worker.spared for worker in planned_ends(t, on_gpus=True)] == [None, shared, shared, "partitioned"]


@pytest.mark.parametrize(
    ("listed", "pinned"),
    [
        ("", "=mlx5_1"),
        ("mlx5", "=mlx5_1"),
        ("=mlx5_1:2", "=mlx5_1:2"),
        ("mlx5_1:1,mlx5_0,mlx5_1:2", "=mlx5_1:1,mlx5_1:2"),
        ("^=mlx5_10", "=mlx5_1"),
        ("^mlx5_1", None),
        ("=mlx5_10", None),
    ],
)
def test_a_nic_is_pinned_only_if_the_site_allows_it(listed, pinned):
    nic = Nic(id="mlx5_1", rdma=True, network="infiniband")
    assert pinned_to([nic], False, {"NCCL_IB_HCA": listed}).get("NCCL_IB_HCA") == pinned


def test_the_settings_in_force_include_nccls_file(monkeypatch, write):
    monkeypatch.setenv("NCCL_CONF_FILE", str(write("NCCL_ALGO=Ring\n# NCCL_PROTO=LL\nNCCL_DEBUG=WARN\nOTHER=1\n")))
    monkeypatch.setenv("NCCL_DEBUG", "INFO")
    found = settings_in_force()
    assert [found.get(name) for name in ("NCCL_ALGO", "NCCL_PROTO", "NCCL_DEBUG", "OTHER")] == [
        "Ring",
        None,
        "INFO",
        None,
    ]


def test_an_amd_gpus_activity_is_read_from_sysfs(tmp_path):
    folder = tmp_path / "sys/bus/pci/devices/0000:05:00.0"
    folder.mkdir(parents=True)
    system, gpu = FolderTree(tmp_path), topology.Gpu(id="gpu0", pci="0000:05:00.0")
    assert VENDORS["amd"].activity(system, gpu) is None
    (folder / "gpu_busy_percent").write_text("97\n")
    (folder / "mem_info_vram_used").write_text("1024\n")
    assert VENDORS["amd"].activity(system, gpu) == (97, 1024)
