"""The main job from an installed copy, outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.fakes import ROOT
from tests.support.machines import H100

pytestmark = pytest.mark.full


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def source(tmp_path):
    """A repository of the working tree, so that changes count before they are committed."""
    copy = tmp_path / "source"
    shutil.copytree(ROOT / "topology", copy / "topology", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *command, cwd=copy)
    return copy


@pytest.mark.parametrize("kind", ["wheel", "git", "oldest python"])
def test_an_installed_copy_does_the_main_job(kind, source, tmp_path, fakes, jobs):
    python = os.environ.get("OLDEST_PYTHON", "python3.10") if kind == "oldest python" else sys.executable
    if kind != "git":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
    run(python, "-m", "venv", tmp_path / "env")
    python, gputopo = tmp_path / "env/bin/python", tmp_path / "env/bin/gputopo"
    run(python, "-m", "pip", "install", f"git+file://{source}" if kind == "git" else next(source.glob("dist/*.whl")))
    shutil.rmtree(source)

    detect = [python, "-m", "topology.detect", "--out", "machine.json"]
    ranks = [jobs.start(detect, fakes.environment(H100, RANK=rank, WORLD_SIZE=2), tmp_path) for rank in (0, 1)]
    assert [end.status for end in jobs.wait(*ranks)] == [0, 0]
    assert "NV18" in run(gputopo, "show", "machine.json", cwd=tmp_path)
    assert '"bandwidth":450' in run(gputopo, "export", "machine.json", "--to", "paddle", cwd=tmp_path)
    assert list(tmp_path.glob("env/lib/*/site-packages/topology/py.typed"))
