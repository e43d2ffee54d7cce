"""Every launcher by its variables, the flags that stand in for them, and the refusal where they say too little."""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import pytest
import yaml

import topology
from tests.support.fakes import DETECT, ROOT, clean_environment
from tests.support.jobs import free_port
from tests.support.machines import H100
from topology.cli import main
from topology.cluster.launchers import find_launch, sagemaker, sight
from topology.cluster.launchers.table import LAUNCHERS

HOST = str(ROOT / "examples/cluster/node1.xml")
OUT = ["--out", "machine.json"]

# What each gives the ranks of a job of two hosts with two processes each.
PLAIN = "RANK={rank} WORLD_SIZE=4 LOCAL_RANK={local}"
PMI = "PMI_RANK={rank} PMI_SIZE=4"
PALS = "PALS_RANKID={rank} PALS_LOCAL_RANKID={local} PALS_LOCAL_SIZE=2 PALS_APID=5f1c"
SRUN = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID={local}"
MVAPICH = "MV2_COMM_WORLD_RANK={rank} MV2_COMM_WORLD_SIZE=4 MV2_COMM_WORLD_LOCAL_RANK={local} PMI_ID={rank}"
PER_GPU = {
    "paddle": "PADDLE_TRAINER_ID={rank} PADDLE_TRAINERS_NUM=4 PADDLE_LOCAL_RANK={local}",
    "torchrun": f"{PLAIN} TORCHELASTIC_RUN_ID=none",
    "mpirun": "OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK={local} PMIX_RANK={rank}",
    "hydra": f"{PMI} MPI_LOCALRANKID={{local}} MPI_LOCALNRANKS=2",
    "hydra/port": "PMI_ID={rank} PMI_PORT=a:4000 MPI_LOCALRANKID={local} MPI_LOCALNRANKS=2",
    "DeepSpeed": f"{PLAIN} LOCAL_SIZE=2 CROSS_RANK=0 CROSS_SIZE=2",
    "plain": PLAIN,
    "Flux": f"FLUX_TASK_RANK={{rank}} FLUX_JOB_SIZE=4 FLUX_TASK_LOCAL_ID={{local}} FLUX_JOB_ID=ƒ2Ab {PMI}",
    "PALS": f"{PALS} {PMI}",
    "PALS/pmix": f"{PALS} PMIX_RANK={{rank}}",
    "jsrun": "JSM_NAMESPACE_RANK={rank} JSM_NAMESPACE_SIZE=4 JSM_NAMESPACE_LOCAL_RANK={local} LSB_JOBID=7",
    "MVAPICH": MVAPICH,
    "MVAPICH/3": MVAPICH.replace("MV2_", "MVP_"),
    "srun": SRUN,
    "srun/cray": f"{SRUN} {PALS.replace('5f1c', '7.0')} {PMI}",
}
# Likewise for a job of two pods or nodes, of which `head` is the first.
PER_NODE = {
    "Kubeflow Trainer": "PET_NODE_RANK={rank} PET_NNODES=2 PET_MASTER_ADDR={head} JOB_COMPLETION_INDEX={rank}",
    "SkyPilot": "SKYPILOT_NODE_RANK={rank} SKYPILOT_NUM_NODES=2 SKYPILOT_NODE_IPS={head}\n127.0.0.2",
    "SageMaker": 'SM_HOSTS=["{head}","127.0.0.2"] SM_CURRENT_HOST=127.0.0.{number}',
    "LeaderWorkerSet": "LWS_WORKER_INDEX={rank} LWS_GROUP_SIZE=2 LWS_LEADER_ADDRESS={head}",
    "a Kubernetes indexed Job": "JOB_COMPLETION_INDEX={rank} MASTER_ADDR={head}",
}
WITHOUT_SIZE = {"hydra/port": 4, "PALS/pmix": 4, "a Kubernetes indexed Job": 2}
UNKNOWN = ["PMI_RANK", "PMI_ID", "PMIX_RANK", "ALPS_APP_PE", "HOROVOD_RANK", "SLURM_PROCID", "RANK"]


def variables(launcher, rank):
    text = (PER_GPU | PER_NODE)[launcher].format(rank=rank, local=rank % 2, number=rank + 1, head="127.0.0.1")
    return dict(word.split("=") for word in text.split(" "))


def size_flag(launcher):
    return ["--world-size", WITHOUT_SIZE[launcher]] if launcher in WITHOUT_SIZE else []


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in this process with these variables, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def command(environment, *arguments):
        with mock.patch.dict(os.environ, clean_environment() | environment, clear=True):
            status = main([str(word) for word in arguments])
        out, err = capsys.readouterr()
        return status, err if status else out

    return command


def bound_gpu(run, environment, *flags):
    status, printed = run(environment, "bind", HOST, "--json", *flags)
    assert status == 0, printed
    return json.loads(printed)["gpu"]


def test_no_row_of_the_table_is_left_out_here():
    environments = [variables(name, 1) for name in PER_GPU | PER_NODE] + [{name: "1"} for name in UNKNOWN]
    assert {sight(environment).launcher for environment in environments} == set(LAUNCHERS)


@pytest.mark.parametrize("launcher", PER_GPU)
def test_a_process_knows_its_place_and_binds_to_its_own_gpu(run, launcher):
    launch = find_launch(variables(launcher, 3), world_size=WITHOUT_SIZE.get(launcher))
    assert launch[:4] == (launcher.partition("/")[0], 3, 4, 1)
    assert [bound_gpu(run, variables(launcher, rank)) for rank in range(4)] == ["gpu0", "gpu1", "gpu0", "gpu1"]


@pytest.mark.parametrize("launcher", ["Flux", "PALS", "PALS/pmix", "jsrun", "MVAPICH", "MVAPICH/3"])
def test_ranks_gather_where_the_launcher_cannot_be_run(jobs, hosts, tmp_path, launcher):
    command = [*DETECT, *OUT, "--gather-dir", tmp_path, *size_flag(launcher)]
    ranks = [host for host in hosts.items() for _ in range(2)]
    started = [jobs.start(command, env | variables(launcher, n), folder) for n, (folder, env) in enumerate(ranks)]
    assert jobs.wait(*started) == [(0, mock.ANY)] * 4
    for folder in hosts:
        t = topology.load(folder / "machine.json")
        assert [tuple(rank[1:4]) for rank in t.ranks] == [(n, "ab"[n // 2], f"gpu{n % 2}") for n in range(4)]


def assert_each_node_has_all_its_gpus(t):
    assert [tuple(rank[1:4]) for rank in t.ranks] == [(n // 8, "ab"[n // 8], f"gpu{n % 8}") for n in range(16)]


@pytest.mark.parametrize("launcher", PER_NODE)
def test_pods_meet_without_a_shared_folder_and_keep_all_their_gpus(jobs, hosts, launcher):
    launch = find_launch(variables(launcher, 1), world_size=WITHOUT_SIZE.get(launcher))
    assert (*launch[:3], launch.whole_node, launch.master) == (launcher, 1, 2, True, ("127.0.0.1", 29517))

    command = [*DETECT, *OUT, "--gather", "paddle", *size_flag(launcher)]
    port = {"MASTER_PORT": str(free_port())}
    started = [jobs.start(command, hosts[cwd] | variables(launcher, n) | port, cwd) for n, cwd in enumerate(hosts)]
    assert jobs.wait(*started) == [(0, mock.ANY)] * 2
    for folder in hosts:
        assert_each_node_has_all_its_gpus(topology.load(folder / "machine.json"))


@pytest.mark.parametrize("launcher", PER_NODE)
def test_in_a_pod_bind_needs_a_local_rank_and_an_inner_launcher_counts(run, launcher):
    pod = variables(launcher, 1)
    status, message = run(pod, "bind", HOST)
    assert (status, "gives one process all 8 GPUs" in message) == (2, True)
    assert bound_gpu(run, pod | {"LOCAL_RANK": "5"}) == bound_gpu(run, pod, "--local-rank", 5) == "gpu5"
    for inner in PER_GPU:
        assert sight(pod | variables(inner, 3)).launcher.name == inner.partition("/")[0]


@pytest.mark.parametrize("inner", ["torchrun", "mpirun", "hydra", "hydra/port", "DeepSpeed", "Flux", "MVAPICH"])
def test_a_launcher_inside_a_step_of_slurm_counts(inner):
    assert sight(variables("srun", 0) | variables(inner, 3)).values["rank"] == "3"


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("launcher", [*WITHOUT_SIZE, *(name for name in UNKNOWN if name != "SLURM_PROCID")])
def test_a_rank_without_a_size_is_refused_and_writes_nothing(run, tmp_path, launcher, rank):
    environment = variables(launcher, rank) if launcher in WITHOUT_SIZE else {launcher: str(rank)}
    status, message = run(environment, "detect", "--from", HOST, *OUT)
    assert (status, "pass --world-size" in message, list(tmp_path.iterdir())) == (2, True, [])
    assert run(environment, "detect", "--from", HOST, *OUT, "--world-size", 1)[0] == 0
    assert run(environment, "detect", "--from", HOST, "--out", "rank{rank}.json")[0] == 0
    assert topology.load(f"rank{rank}.json") == topology.load("machine.json")


@pytest.mark.parametrize("variable", UNKNOWN)
def test_bind_does_not_put_every_rank_of_an_unknown_launcher_on_one_gpu(run, variable):
    status, message = run({variable: "3"}, "bind", HOST)
    assert (status, f"{variable} is 3" in message, "--local-rank" in message) == (2, True, True)
    assert bound_gpu(run, {variable: "3", "LOCAL_RANK": "3"}) == "gpu3"


@pytest.mark.parametrize("environment", [{}, variables("srun", 0), variables("a Kubernetes indexed Job", 0)])
def test_flags_give_the_place(run, environment):
    flags = ["--rank", 5, "--world-size", 6, "--local-rank", 2]
    assert run(environment, "detect", "--from", HOST, "--out", "{rank}.json", *flags)[0] == 0
    t = topology.load("5.json")
    assert (t.world_size, [(rank.launcher_rank, rank.gpu) for rank in t.ranks]) == (6, [(5, "gpu2")])


@pytest.mark.parametrize(
    ("environment", "flags", "cause"),
    [
        ({}, ["--rank", 1], "--rank needs --world-size"),
        ({}, ["--world-size", 2], "--world-size needs --rank"),
        ({}, ["--rank", 2, "--world-size", 2], "--rank is 2, outside a --world-size of 2"),
        ({"JOB_COMPLETION_INDEX": "4"}, ["--world-size", 4], "JOB_COMPLETION_INDEX is 4, outside"),
        ({"FLUX_TASK_RANK": "1", "FLUX_JOB_SIZE": "many"}, [], "FLUX_JOB_SIZE is 'many'"),
        ({"PET_NODE_RANK": "1", "PET_NNODES": "2:4"}, [], "the number of pods or nodes"),
        ({"SM_HOSTS": '["algo-1"]', "SM_CURRENT_HOST": "algo-2"}, [], "pass --rank and --world-size"),
        ({"SM_HOSTS": "algo-1,algo-2", "SM_CURRENT_HOST": "algo-2"}, [], "pass --rank and --world-size"),
    ],
)
def test_an_impossible_place_is_refused_with_its_cause(run, environment, flags, cause):
    status, message = run(environment, "detect", "--from", HOST, *flags)
    assert (status, cause in message) == (2, True), message


@pytest.mark.parametrize("environment", [{"RANK": "-1"}, {"RANK": "high"}, {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0"}])
def test_variables_that_mean_no_job_are_not_refused(run, environment):
    assert (find_launch(environment), bound_gpu(run, environment)) == (None, "gpu0")


def test_a_bare_image_on_sagemaker_is_placed_by_its_file(tmp_path, monkeypatch):
    config = {"current_host": "algo-2", "hosts": [f"algo-{n}" for n in range(1, 11)]}
    (tmp_path / "resourceconfig.json").write_text(json.dumps(config))
    monkeypatch.setattr(sagemaker, "RESOURCE_CONFIG", tmp_path / "resourceconfig.json")
    launch = find_launch({"TRAINING_JOB_NAME": "job"})
    assert (launch.rank, launch.world_size, launch.master[0]) == (2, 10, "algo-1")  # after algo-1 and algo-10


def test_deepspeeds_local_rank_may_come_before_any_command(run):
    assert json.loads(run({}, "--local_rank=6", "bind", HOST, "--json")[1])["gpu"] == "gpu6"
    assert run({}, "--local_rank=6", "show", HOST) == run({}, "show", HOST)
    assert run(variables("DeepSpeed", 1), "--local_rank=1", "detect", "--from", HOST, "--solo", *OUT)[0] == 0
    assert [rank.gpu for rank in topology.load("machine.json").ranks] == ["gpu1"]


@pytest.mark.full
def test_the_indexed_jobs_log_is_the_cluster_under_its_nodes_names(jobs, fakes, tmp_path):
    service, job = yaml.safe_load_all((ROOT / "examples/kubernetes/indexed-job.yaml").read_text())
    pod = job["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    given = {entry["name"]: entry.get("value") or entry["valueFrom"]["fieldRef"] for entry in container["env"]}
    assert pod["subdomain"] == service["metadata"]["name"]
    assert given == {
        "GPUTOPO_HOSTNAME": {"fieldPath": "spec.nodeName"},
        "MASTER_ADDR": f"{job['metadata']['name']}-0.{pod['subdomain']}",
    }

    started = []
    for index in range(job["spec"]["completions"]):
        node = f"gpu-{index}"
        env = fakes.environment(H100.but(serial=node), GPUTOPO_HOSTNAME=node, JOB_COMPLETION_INDEX=index)
        env |= {"MASTER_ADDR": "127.0.0.1", "PATH": f"{Path(sys.executable).parent}:{env['PATH']}"}
        (tmp_path / node).mkdir()
        started.append(jobs.start(container["command"], env, tmp_path / node))
    ((status, log),) = set(jobs.wait(*started))
    assert status == 0, log
    (tmp_path / "cluster.json").write_text(log)
    t = topology.load(tmp_path / "cluster.json")
    assert ([host.name for host in t.hosts], len(t.ranks)) == (["gpu-0", "gpu-1", "gpu-2", "gpu-3"], 32)
