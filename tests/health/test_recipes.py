"""The recipes of examples/, as they are: the Slurm ones under a real Slurm."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.support.fakes import ROOT, clean_environment
from tests.support.machines import H100, LOST
from tests.support.slurm_cluster import running_slurm
from topology import save, synthesize

STATES = "sinfo -h -N -o '%N %t %E'"


@contextmanager
def site(setting, fakes, folder):
    """A Slurm with this setting, whose nodes have gputopo and the order where the recipes look for them.

    A node's GPUs are what the file of its name says, and the file `checked` gets its name after each run.
    """
    for node in ("nodeA", "nodeB"):
        (folder / node).write_bytes(H100.nvml())
    (folder / "gputopo").mkdir()
    save(synthesize("H100-SXM", nics_per_host=0), folder / "gputopo/expected.json")
    (folder / "sbin").mkdir()
    variables = f"LD_LIBRARY_PATH={fakes.environment(H100)['LD_LIBRARY_PATH']} FAKE_NVML={folder}/$(hostname)"
    command = f'{variables} {sys.executable} -m topology "$@"; status=$?; hostname >>{folder}/checked; exit $status'
    (folder / "sbin/gputopo").write_text(f"#!/bin/sh\n{command}\n")
    (folder / "sbin/gputopo").chmod(0o755)
    mounts = (
        f"mount --bind {folder}/sbin /usr/local/sbin; mount --bind {folder} /usr/local/etc; mount --bind . /etc/slurm"
    )

    with running_slurm(f"{mounts}; echo {shlex.quote(setting)} >>slurm.conf") as (prefix, configuration):

        def run(script):
            env = clean_environment() | {"SLURM_CONF": configuration}
            return subprocess.check_output([*prefix, "sh", "-c", script], cwd=folder, env=env, text=True, timeout=90)

        yield run


def after_two_checks_of(node):
    return f': >checked; until [ "$(grep -c {node} checked)" -ge 3 ]; do sleep 0.3; done'


@pytest.mark.full
def test_the_health_check_drains_the_node_that_falls_short_of_the_order(fakes, tmp_path):
    setting = f"HealthCheckProgram={ROOT}/examples/slurm/health-check.sh\nHealthCheckInterval=2"
    with site(setting, fakes, tmp_path) as run:
        (tmp_path / "nodeB").write_bytes(H100.but(gpus=4).nvml())
        states = run(f"until {STATES} | grep -q drain; do sleep 0.3; done; {STATES}").splitlines()
        assert states == [
            "nodeA idle none",
            "nodeB drain gputopo: gpu-lost: it has 4 GPUs where the expected host has 8",
        ]

        # An operator's own reason stays, and a gputopo that cannot run drains nothing.
        run("scontrol update NodeName=nodeB State=drain Reason=ticket")
        assert "nodeB drain ticket" in run(f"{after_two_checks_of('nodeB')}; {STATES}")
        (tmp_path / "gputopo/expected.json").write_text("{")
        assert "nodeA idle none" in run(f"{after_two_checks_of('nodeA')}; {STATES}")


@pytest.mark.full
def test_the_prolog_keeps_a_job_off_a_faulty_node_and_off_no_other(fakes, tmp_path):
    with site(f"Prolog={ROOT}/examples/slurm/prolog.sh", fakes, tmp_path) as run:
        (tmp_path / "nodeB").write_bytes(LOST.nvml())
        run(f"sbatch -w nodeB --wrap 'touch ran'; until {STATES} | grep -q 'nodeB dr'; do sleep 0.3; done")
        assert not (tmp_path / "ran").exists()
        assert run("srun -w nodeA hostname") == "nodeA\n"
        (tmp_path / "gputopo/expected.json").write_text("{")
        assert run("srun -w nodeA hostname") == "nodeA\n"


def test_the_daemon_set_reports_under_the_nodes_name_and_goes_on_after_an_error(fakes, tmp_path):
    pod = yaml.safe_load((ROOT / "examples/kubernetes/daemon-set.yaml").read_text())["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    env = fakes.environment(LOST)
    for variable in container["env"]:
        env[variable["name"]] = (
            variable.get("value") or {"spec.nodeName": "gpu-7"}[variable["valueFrom"]["fieldRef"]["fieldPath"]]
        )
    (tmp_path / "sleep").write_text("#!/bin/sh\nkill $PPID\n")  # one turn of its loop is enough
    (tmp_path / "sleep").chmod(0o755)
    env["PATH"] = os.pathsep.join((str(tmp_path), str(Path(sys.executable).parent), env["PATH"]))
    assert container["workingDir"] in [mount["mountPath"] for mount in container["volumeMounts"]]
    ended = subprocess.run([*container["command"], *container["args"]], cwd=tmp_path, env=env, timeout=60, check=False)
    assert ended.returncode < 0
    assert 'gputopo_healthy{host="gpu-7"} 0' in (tmp_path / "gputopo.prom").read_text()
