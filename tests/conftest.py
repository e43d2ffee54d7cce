import itertools
import os
import subprocess

import pytest

import topology
from tests.support.fakes import ROOT, SHARED, Fakes, gputopo
from tests.support.jobs import Jobs
from tests.support.machines import H100


@pytest.fixture(scope="session")
def fakes(tmp_path_factory):
    return Fakes(tmp_path_factory.mktemp("fakes"))


@pytest.fixture
def jobs():
    with Jobs() as running:
        yield running.isolate()


@pytest.fixture
def hosts(fakes, tmp_path):
    """The folder and the environment of each of two made-up hosts, for tests/support/launchers.py."""
    found = {}
    for name in "ab":
        (tmp_path / name).mkdir()
        found[tmp_path / name] = fakes.environment(H100.but(serial=name), GPUTOPO_HOSTNAME=name, POD_IP="127.0.0.1")
    return found


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs ../shared")
    return SHARED


@pytest.fixture
def planner(tmp_path):
    """Runs a script where Galvatron, aiconfigurator, Megatron and Colossal-AI are installed, and gives its output."""
    python = os.environ.get("PLANNERS_PYTHON", ROOT / ".venv-planners/bin/python")

    def run(script, *arguments):
        command = [python, ROOT / script, *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, timeout=600)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes as a new file."""
    numbers = itertools.count()

    def save(content):
        path = tmp_path / f"input{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(write, tmp_path):
    """Reads texts and made-up sysfs trees as the evidence of one host."""
    numbers = itertools.count()

    def as_path(piece):
        return piece.save(tmp_path / f"root{next(numbers)}") if hasattr(piece, "save") else write(piece)

    return lambda *pieces, **options: topology.read(*map(as_path, pieces), **options)


@pytest.fixture
def detect(fakes, tmp_path):
    """Runs `detect` on a made-up machine, and loads the file that its exit status says it wrote."""

    def run(machine, *arguments, status=0, **options):
        out = tmp_path / "detected.json"
        run.environment = fakes.environment(machine, **options)
        result = gputopo("detect", "--out", out, *arguments, env=run.environment)
        assert result.returncode == status, result.stderr
        run.messages = result.stderr
        return topology.load(f"{out}.partial" if status else out)

    return run
