"""A real Ray cluster, in a network namespace that has only loopback."""

import json
import re
import sys

import pytest

import topology
from tests.support.fakes import ROOT, clean_environment
from tests.support.machines import H100

QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this makes Ray take loopback for its address
    "RAY_health_check_failure_threshold": "1000",  # a frozen node stays alive
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # as older versions do, hide all GPUs from a task that asks for none
}


@pytest.mark.full
def test_one_call_on_the_driver_describes_every_node_and_names_those_that_fail(jobs, fakes, tmp_path):
    assert jobs.is_isolated, "Ray is only started in a network namespace of its own"
    (tmp_path / "broken").mkdir()
    machines = {}
    for name in ("node1", "node2", "bare", "frozen"):
        env = fakes.environment(H100.but(serial=name), GPUTOPO_HOSTNAME=name)
        machines[name] = {key: env[key] for key in ("LD_LIBRARY_PATH", "FAKE_NVML", "GPUTOPO_HOSTNAME")}
    (tmp_path / "broken/sitecustomize.py").write_text("import sys; sys.modules['topology'] = None")
    machines["bare"]["PYTHONPATH"] = str(tmp_path / "broken")
    (code,) = re.findall(r"(?ms)^```py\n(.*?)^```$", (ROOT / "docs/launchers.md").read_text())
    (tmp_path / "page.py").write_text(code.replace('ray.init("auto")', ""))

    program = [sys.executable, ROOT / "tests/cluster/ray_cluster.py", json.dumps(machines)]
    (ended,) = jobs.wait(jobs.start(program, clean_environment() | QUIET_RAY, tmp_path), timeout=300)
    assert ended.status == 0, ended.output

    sound, faulty = (topology.load(tmp_path / f"{name}.json") for name in ("sound", "faulty"))
    every_gpu = [(name, f"gpu{n}") for name in ("node1", "node2") for n in range(8)]
    assert ([(rank.host, rank.gpu) for rank in sound.ranks], sound.problems) == (every_gpu, ())
    assert topology.path(sound, 8, 15).kind == "NV18"
    assert [(rank.host, rank.gpu) for rank in faulty.ranks] == every_gpu
    causes = sorted(problem.message.partition("at 127.0.0.1 was not probed: ")[2] for problem in faulty.problems)
    assert [cause[:39] for cause in causes] == ["ModuleNotFoundError: import of topology", "no answer within 15 s"]
    assert all(problem.host for problem in faulty.problems)


def test_without_a_cluster_none_is_started():
    with pytest.raises(topology.TopologyError, match=r"call ray\.init first"):
        topology.gather_ray()
