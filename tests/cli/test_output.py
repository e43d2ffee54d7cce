"""No way of naming the output loses a result, or something else."""

import json
import os
import signal
import subprocess
import time

import pytest

import topology
from tests.support.fakes import DETECT, ROOT, clean_environment, gputopo
from topology import export

EVIDENCE = ("--from", ROOT / "examples/cluster/node1.xml")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "link"])
def test_a_log_that_the_shell_opened_is_appended_to(tmp_path, name):
    (tmp_path / "link").symlink_to("/dev/stdout")
    log = tmp_path / "job.log"
    log.write_text("before\n")
    with log.open("a") as file:
        result = gputopo("detect", *EVIDENCE, "--out", name, capture_output=False, stdout=file, cwd=tmp_path)
    first, _, rest = log.read_text().partition("\n")
    assert (result.returncode, first, json.loads(rest)["format"]) == (0, "before", "gputopo")


def test_a_named_pipe_gets_the_result(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen([*DETECT, *EVIDENCE, "--out", tmp_path / "pipe"], env=clean_environment()) as process:
        assert json.loads((tmp_path / "pipe").read_text())["format"] == "gputopo"
    assert process.returncode == 0


@pytest.mark.parametrize("timeout", [2, 600])
def test_a_pipe_without_a_reader_ends_with_the_time_or_a_signal(jobs, tmp_path, timeout):
    os.mkfifo(tmp_path / "pipe")
    process = jobs.start([*DETECT, *EVIDENCE, "--out", tmp_path / "pipe", "--timeout", timeout], clean_environment())
    if timeout > 2:
        time.sleep(3)
        process.send_signal(signal.SIGTERM)
    (end,) = jobs.wait(process, timeout=30)
    assert (end.status, "no program read from this pipe" in end.output) == (2, True)
    assert len(topology.load(tmp_path / "pipe.partial").ranks) == 8


def test_a_capture_goes_to_standard_output(tmp_path):
    archive = gputopo("capture", "--out", "-", text=False, cwd=tmp_path).stdout
    assert list(tmp_path.iterdir()) == []
    assert gputopo("detect", "--from", "-", input=archive, text=False).returncode == 0


def test_check_fails_a_file_that_a_later_run_could_not_replace(tmp_path):
    file, partial = tmp_path / "f.json", tmp_path / "f.json.partial"
    topology.save(topology.synthesize("H100-SXM"), file)
    partial.write_text("")
    result = gputopo("check", file)
    assert (result.returncode, "[outdated]" in result.stdout) == (1, True)
    os.utime(partial, (0, 0))
    assert gputopo("check", file).returncode == 0


def test_what_used_to_crash_is_bad_input(tmp_path):
    latin = tmp_path / os.fsdecode(b"n\xe6ud.txt")
    latin.write_bytes((ROOT / "examples/matrix.txt").read_bytes())
    cluster = tmp_path / "cluster.json"
    topology.save(topology.synthesize("H100-SXM"), cluster)
    for command in (
        ("merge", latin, "--out", tmp_path / "out.json"),
        ("synth", "--gpu", "H100-SXM", "--nic-gbit-s", "1e308"),
        ("cost", cluster, "--ranks", "0-9999999999"),
    ):
        result = gputopo(*command, errors="replace")
        assert (result.returncode, "Traceback" in result.stderr) == (2, False), command


def test_any_name_can_be_exported_to_graphml():
    import networkx

    text = export.dumps(topology.read(ROOT / "examples/matrix.txt", hostname="a\ufffeb"), "graphml")
    assert len(networkx.parse_graphml(text)) > 4
