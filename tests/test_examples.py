import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import topology
from tests.support.clusters import reordered
from tests.support.fakes import DETECT, ROOT
from tests.support.launchers import TWO_CPU_SLOTS
from tests.support.machines import A100, H100


def example(name, *arguments, python=sys.executable, **options):
    result = subprocess.run(
        [python, ROOT / "examples" / name, *arguments], capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    "launcher",
    [
        "plain",
        "paddle",
        *(pytest.param(n, marks=pytest.mark.full) for n in ("torchrun", "mpirun", "mpich", "deepspeed")),
    ],
)
def test_the_launcher_lines_lead_to_paddles_costs(jobs, fakes, tmp_path, launcher):
    env = fakes.environment(H100, POD_IP="127.0.0.1", OMPI_ALLOW_RUN_AS_ROOT=1, OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
    env |= {"PATH": f"{Path(sys.executable).parent}:{env['PATH']}", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    (ended,) = jobs.wait(jobs.start([ROOT / "examples/launch.sh", launcher], env | TWO_CPU_SLOTS, tmp_path))
    assert ended.status == 0, ended.output
    assert "over all ranks: 612 us" in example("paddle_costs.py", tmp_path / "machine.json")


@pytest.mark.full
def test_the_line_that_measures_times_a_machine_without_gpus(jobs, fakes, tmp_path):
    env = fakes.environment(H100.but(gpus=0))
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    (ended,) = jobs.wait(jobs.start([ROOT / "examples/launch.sh", "measure"], env, tmp_path))
    assert ended.status == 0, ended.output
    assert "all_reduce" in {sweep.op for sweep in topology.load(tmp_path / "machine.json").measurements[0].sweeps}


def test_paddles_costs_on_the_example_cluster(fakes):
    times = re.findall(r": ([\d,]+) us", example("paddle_costs.py", env=fakes.environment(H100.but(gpus=0))))
    healthy, degraded, both = (int(time.replace(",", "")) for time in times)
    assert healthy < degraded < both


def test_a_planner_splits_differently_on_pcie_and_on_nvswitch():
    switched, pcie = re.findall(r"box\n  dp=(\d) tp=(\d) pp=(\d)", example("plan_transformer.py"))
    assert int(switched[1]) > int(pcie[1])


@pytest.mark.full
def test_triton_autotune():
    small, large = (int(rows) for rows in re.findall(r"times\n  \{'BM': (\d+)", example("triton_autotune.py")))
    assert small <= 32 < 128 <= large


@pytest.mark.full
def test_paddle_2s_tuner_follows_a_detected_cluster(jobs, fakes, tmp_path):
    def costs(machine):
        assumed = [f"--assume={fact}" for fact in ("nic_gbit_s=200", "pcie_gen=4", "pcie_width=16")]
        command = [*DETECT, "--out", tmp_path / "cluster.json", *assumed]
        hosts = (
            fakes.environment(machine.but(serial=n), RANK=n, WORLD_SIZE=2, GPUTOPO_HOSTNAME=f"h{n}") for n in (0, 1)
        )
        assert {end.status for end in jobs.wait(*(jobs.start(command, env) for env in hosts))} == {0}
        assert len(topology.load(tmp_path / "cluster.json").ranks) == 16
        log = example("paddle_tuner.py", tmp_path / "cluster.json", python=os.environ["PADDLE2_PYTHON"], cwd=tmp_path)
        assert "chosen meshes: [[" in log
        plans = re.findall(r"cost is ([\d.]+) when (\w+) parallelism under process mesh shape \[(.*?)\]", log)
        return {(kind, mesh): float(cost) for cost, kind, mesh in plans}

    switched, pcie = costs(A100), costs(A100.but(wiring="pcie"))
    assert len(switched) == 8
    assert switched.keys() == pcie.keys()
    for (kind, mesh), cost in switched.items():
        # One ring of all 16 ranks waits for the network. Every other plan has groups inside a host.
        assert pcie[kind, mesh] == cost if mesh == "16" else pcie[kind, mesh] > cost, (kind, mesh)


@pytest.mark.full
def test_megatrons_own_groups_are_cheaper_in_the_placements_order_of_hosts(planner, tmp_path):
    t = topology.synthesize("H100-SXM", hosts=8, hosts_per_leaf=2, oversubscription=8)
    topology.save(reordered(t, [0, 3, 5, 6, 2, 1, 7, 4]), tmp_path / "scattered.json")
    output = planner("examples/megatron_order.py", "scattered.json").replace(",", "")
    times = re.findall(r"(\d+) ms a step with the hosts as launched (\d+) ms as placed", output)
    assert [int(placed) < int(launched) for launched, placed in times] == [True, True]
    assert sorted(re.findall(r"node\d", output)) == [host.name for host in t.hosts]
    assert re.search(r"order: tp-cp-ep-(dp-pp|pp-dp)", output)


@pytest.mark.full
def test_colossal_ais_costs_are_ours_and_follow_the_network(planner, tmp_path):
    def times_us(gbit_s):
        topology.save(topology.synthesize("H100-SXM", hosts=8, nic_gbit_s=gbit_s), tmp_path / "t.json")
        output = planner("examples/colossalai_mesh.py", "t.json").replace(",", "")
        theirs, ours = (list(map(int, re.findall(rf"(\d+) us by {who}", output))) for who in ("Colossal", "gputopo"))
        assert theirs == pytest.approx(ours, rel=0.2)  # the ring's factor once more would add 75%
        return theirs

    (fast_dp, fast_tp), (slow_dp, slow_tp) = times_us(400), times_us(100)
    assert (slow_dp > 3 * fast_dp, slow_tp) == (True, fast_tp)


def test_a_mixture_of_experts_is_planned_otherwise_on_racks_than_on_h800s():
    plans = re.findall(
        r"pp=(\d+) edp=\d+ ep=\d+: ([\d.]+) s a step \(([\d.]+) to ([\d.]+)\)", example("plan_experts.py")
    )
    assert len(plans) == 6
    assert all(float(low) < float(time) < float(high) for _, time, low, high in plans)
    (h800_stages, h800_s, *_), (rack_stages, rack_s, *_) = plans[0], plans[3]
    assert int(rack_stages) < int(h800_stages)
    assert float(rack_s) < float(h800_s)


@pytest.mark.parametrize("name", ["plan_experts.py", "plan_transformer.py"])
def test_a_planner_says_so_when_no_split_fits(name, tmp_path):
    topology.save(topology.synthesize("L4", gpus_per_host=1), tmp_path / "small.json")
    assert "no split" in example(name, tmp_path / "small.json")
