"""The manual's commands and code, run in order, each page in a folder of its own on a made-up H100 host."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

import topology
from tests.support.fakes import ROOT
from tests.support.machines import H100

PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
IN_A_JOB = "launchers.md"


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", PAGES[page].read_text())


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


@pytest.fixture
def environment(fakes, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    variables = fakes.environment(H100)
    return variables | {"PATH": f"{Path(sys.executable).parent}:{variables['PATH']}"}


@pytest.mark.parametrize("page", pages_with("console"))
def test_commands_print_what_is_shown(page, environment, tmp_path):
    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$\n].*\n|\n)*)", "".join(blocks(page, "console"))):
        result = subprocess.run(command, shell=True, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == command.endswith("# exits 1"), f"{command}: {result.stderr}"
        pattern = r"(?:.*\n)*".join(map(re.escape, shown.split("...\n")))
        assert not shown or re.fullmatch(pattern, result.stdout), f"{command}: {result.stdout}"


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=pytest.mark.full) if page == IN_A_JOB else page for page in pages_with("python")]
)
def test_code_runs(page, environment, jobs, tmp_path):
    (tmp_path / "page.py").write_text("".join(blocks(page, "python")))
    runner = ["torchrun", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"] if page == IN_A_JOB else ["python"]
    (ended,) = jobs.wait(jobs.start([*runner, "page.py"], environment, tmp_path))
    assert ended.status == 0, ended.output


@pytest.mark.parametrize("page", pages_with("pycon"))
@pytest.mark.filterwarnings("ignore")
def test_sessions_print_what_is_shown(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    session = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, page, page, 0)
    assert doctest.DocTestRunner().run(session).failed == 0


@pytest.mark.parametrize("page", pages_with("sh"))
def test_other_lines_are_those_that_ci_and_the_examples_run(page):
    run_elsewhere = (ROOT / ".ci/run").read_text() + (ROOT / "examples/launch.sh").read_text()
    lines = {line.split("#")[0].strip() for block in blocks(page, "sh") for line in block.splitlines()}
    setting_up = {". .venv/bin/activate", "pip install -e '.[torch]'"}  # test_packaging.py installs
    assert {line for line in lines if line not in run_elsewhere} <= setting_up


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]+)#?([^):]*)\)", PAGES[page].read_text()):
        file = PAGES[page].parent / target
        assert file.exists(), target
        assert not anchor or f"#-{anchor}\n" in re.sub("[',`?]", "", file.read_text().lower().replace(" ", "-")), anchor


def test_every_public_function_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES.values())
    assert [name for name in topology.__all__ if name.islower() and not re.search(rf"[.`]{name}\b", manual)] == []
