import json
import os
import subprocess
import sys

import pytest

from tests.support.fakes import clean_environment, gputopo
from tests.support.machines import H100, LOST, MIG
from tests.support.sysfs import Sysfs, amd, hgx
from topology import TopologyWarning, binding, save, synthesize


def test_a_rank_gets_the_cpus_and_nic_beside_its_gpu(read):
    found = binding(read(hgx(H100), H100.smi()["-L"]), 5, allowed_cpus=range(2, 6))
    assert found[1:7] == ("gpu5", None, H100.uuid(5), (4, 5), 1, ("mlx5_5",))
    assert {"GPUTOPO_NICS": "mlx5_5", "CUDA_VISIBLE_DEVICES": H100.uuid(5)}.items() <= found.environment.items()


def test_all_ranks_of_a_host_get_one_list_of_its_working_nics(read):
    t = read(hgx(H100, lambda gpu: {"up": gpu != 2}))
    lists = {binding(t, rank).environment["NCCL_IB_HCA"] for rank in range(8)}
    assert lists == {"=mlx5_0,mlx5_1,mlx5_3,mlx5_4,mlx5_5,mlx5_6,mlx5_7"}


def test_no_interface_is_chosen_for_nccls_sockets(read):
    tree = Sysfs()
    for n in (1, 2):
        tree.device(f"00 00:0{n}.0", "0302", "10de:2330")
        tree.ethernet(f"00 00:1{n}.0", f"eth{n}")
    assert [name for name in binding(read(tree), 1).environment if name.startswith("NCCL")] == []


@pytest.mark.parametrize("wiring", ["switch", "pcie"])
@pytest.mark.parametrize("nics", [2, 4, 8, 32])
def test_nics_are_shared_out_evenly(wiring, nics):
    t = synthesize("H100-SXM", wiring=wiring, nics_per_host=nics)
    used = [nic for rank in range(8) for nic in binding(t, rank).nics]
    assert [used.count(f"nic{n}") for n in range(nics)] == [max(1, 8 // nics)] * nics


def test_it_never_binds_to_an_empty_set(read):
    with pytest.warns(TopologyWarning, match="cpuset is kept"):
        assert binding(read(hgx(H100)), 7, allowed_cpus=[0]).cpus == (0,)
    assert binding(read(H100.smi()["-L"]), 0, allowed_cpus=[3]).cpus == (3,)


def test_an_amd_gpu_is_selected_by_its_uuid(read):
    assert binding(read(amd())).environment["ROCR_VISIBLE_DEVICES"] == "GPU-a0b0c0d0e0f01001"


def test_a_command_runs_so_bound(fakes):
    cpu = max(os.sched_getaffinity(0))
    env = fakes.environment(H100.but(answers={"cpus 6": f"{cpu}-{cpu}", "numa 6": None}), CUDA_VISIBLE_DEVICES="7,6")
    env |= {"RANK": "1", "WORLD_SIZE": "2", "LOCAL_RANK": "1"}
    show = "import os, sys; print(*os.sched_getaffinity(0), os.environ['CUDA_VISIBLE_DEVICES'], sys.argv[1]); exit(7)"
    result = gputopo("bind", "--", sys.executable, "-c", show, "--json", env=env)
    assert (result.returncode, result.stdout) == (7, f"{cpu} {H100.uuid(6)} --json\n")
    assert (
        "CUDA_VISIBLE_DEVICES"
        not in json.loads(gputopo("bind", "--json", "--keep-visible", env=env).stdout)["environment"]
    )


def test_a_shell_takes_the_exports_as_text(read, tmp_path):
    name = "x';touch${IFS}owned;'$(touch${IFS}owned)"
    tree = hgx(H100.but(gpus=0))
    tree.device("00 00:02.0", "0302", "10de:2330")
    tree.rdma("00 00:03.0", name)
    save(read(tree), tmp_path / "m.json")
    script = gputopo("bind", tmp_path / "m.json").stdout + 'printf %s "$NCCL_IB_HCA"'
    assert subprocess.check_output(["sh", "-c", script], cwd=tmp_path, env=clean_environment(), text=True) == f"={name}"
    assert not (tmp_path / "owned").exists()


@pytest.mark.parametrize(
    ("local_rank", "status", "message"), [(3, 3, "GPU is lost"), (8, 2, "no GPU for local rank 8"), (4, 0, "")]
)
def test_a_rank_without_its_gpu_is_told_so(fakes, local_rank, status, message):
    result = gputopo("bind", "--local-rank", local_rank, env=fakes.environment(LOST))
    assert (result.returncode, message in result.stderr) == (status, True)


@pytest.mark.parametrize(
    ("variables", "gpu"),
    [
        ({"LOCAL_RANK": "3"}, "3"),
        ({"CUDA_VISIBLE_DEVICES": "4,5", "RANK": "1", "WORLD_SIZE": "2", "LOCAL_RANK": "1"}, "5"),
        ({"CUDA_VISIBLE_DEVICES": "5", "RANK": "3", "WORLD_SIZE": "4", "LOCAL_RANK": "3"}, "5"),
        ({"CUDA_VISIBLE_DEVICES": ""}, ""),
    ],
)
def test_with_a_file_it_keeps_to_the_jobs_gpus(tmp_path, variables, gpu):
    save(synthesize("H100-SXM"), tmp_path / "host.json")
    command = ("--", "printenv", "CUDA_VISIBLE_DEVICES")
    result = gputopo("bind", tmp_path / "host.json", *command, env=clean_environment() | variables)
    assert (result.returncode, result.stdout.strip()) == (0 if gpu else 2, gpu)


def test_with_a_file_and_no_uuids_it_selects_by_number_and_says_so(tmp_path):
    save(synthesize("MI300X"), tmp_path / "host.json")
    result = gputopo("bind", tmp_path / "host.json", "--local-rank", 3, "--", "printenv", "HIP_VISIBLE_DEVICES")
    assert (result.stdout, "selected by number" in result.stderr) == ("3\n", True)


def test_with_a_file_a_lost_gpu_keeps_its_place(detect, tmp_path):
    save(detect(LOST, status=3), tmp_path / "host.json")
    lost, next_one = (gputopo("bind", tmp_path / "host.json", "--local-rank", rank) for rank in (3, 4))
    assert (lost.returncode, H100.uuid(4) in next_one.stdout) == (3, True)


def test_a_slice_without_a_uuid_cannot_be_selected(write):
    result = gputopo("bind", write(MIG.smi()["-q -x"]))
    assert (result.returncode, "gpu0/mig0 cannot be selected" in result.stderr) == (2, True)
