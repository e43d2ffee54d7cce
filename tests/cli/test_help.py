import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import topology
from tests.support.fakes import ROOT
from tests.support.machines import H100
from topology import cli


def help_of(capsys, *command):
    with pytest.raises(SystemExit):
        cli.main([*command, "--help"])
    return capsys.readouterr().out


@pytest.fixture
def shell(fakes, tmp_path):
    """Runs a line on a made-up host, beside the files that the examples name."""
    variables = fakes.environment(H100)
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    for name in ("cluster/node1.xml", "cluster/node2.xml", "topology.conf", "all_reduce.log", "nccl.log"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    shutil.copy(ROOT / "examples/matrix.txt", tmp_path / "topo.txt")
    (tmp_path / "train.py").touch()
    topology.save(topology.synthesize("H100-SXM", 64, fabric="rail"), tmp_path / "cluster.json")
    topology.save(topology.synthesize("H100-SXM"), tmp_path / "order.json")
    topology.save(topology.read_cluster(ROOT / "examples/cluster"), tmp_path / "two-hosts.json")

    def run(line):
        return subprocess.run(line, shell=True, env=variables, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_commands_help_has_examples_that_work(command, capsys, shell):
    lines = re.findall(rf"(?m)^  (gputopo {command}\b.*)$", help_of(capsys, command).partition("\nexamples:\n")[2])
    assert lines
    if any(" machine.json" in line for line in lines):
        shell("gputopo detect --out machine.json")
    for line in lines:
        result = shell(line)
        assert result.returncode == 0, f"{line}: {result.stdout}{result.stderr}"


def test_the_top_help_has_every_exit_status(capsys):
    listed = re.findall(r"(?m)^  ([0-9]+) ", help_of(capsys).partition("exit status:")[2])
    assert list(map(int, listed)) == [
        0,
        1,
        cli.BAD_INPUT,
        cli.INCOMPLETE,
        cli.OUR_BUG,
        cli.INTERRUPTED,
        cli.BROKEN_PIPE,
    ]
