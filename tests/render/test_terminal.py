import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.clusters import with_host, with_part
from tests.support.fakes import clean_environment, gputopo
from topology import save, synthesize


@pytest.fixture
def cluster(tmp_path):
    t = with_part(synthesize("H100-SXM", hosts=128), 7, "nics", "nic2", active=False)
    save(with_host(t, 7, lambda host: host.replace(name="odd\x1b[2J[bold]")), tmp_path / "c.json")
    return tmp_path / "c.json"


def on_a_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    env = (
        {name: value for name, value in clean_environment().items() if name != "NO_COLOR"}
        | {"TERM": "xterm"}
        | variables
    )
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        output = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                output += chunk
    os.close(ours)
    return output.decode()


def test_the_summary_groups_alike_hosts_and_says_what_differs(cluster):
    output = gputopo("show", cluster).stdout
    assert "127 x 8 H100-SXM, 1 differs" in output
    assert "nic2: state up -> down" in output
    assert "odd\\x1b[2J[bold]" in output


@pytest.mark.parametrize(
    "command", ["show --tree", "show --bandwidth", "check", "specs --host node000", "cost", "place --mesh dp=128,tp=8"]
)
def test_output_in_a_pipe_is_plain_and_fits_80_columns(cluster, command):
    name, *options = command.split()
    output = gputopo(name, cluster, *options).stdout
    assert "\x1b" not in output
    assert 0 < max(map(len, output.splitlines())) <= 80


def test_a_wide_matrix_continues_in_blocks(tmp_path):
    save(synthesize("V100-SXM2-32GB", gpus_per_host=16, wiring="switch"), tmp_path / "c.json")
    lines = gputopo("show", tmp_path / "c.json").stdout.splitlines()
    assert (sum(line.count("NV6") for line in lines), max(map(len, lines)) <= 80) == (16 * 15, True)


def test_colour_is_for_terminals_that_want_it(cluster):
    assert "\x1b[32m" in on_a_terminal("-m", "topology", "show", cluster)
    assert "\x1b[" not in on_a_terminal("-m", "topology", "show", cluster, NO_COLOR="1")


def test_json(cluster):
    shown = json.loads(gputopo("show", cluster, "--json").stdout)
    assert (shown["groups"][0]["bandwidth_gbyte_s"]["gpu0"]["gpu1"], len(shown["ranks"])) == (450, 1024)


def test_progress_shows_on_a_terminal_and_not_in_a_log():
    slow = "import time, topology.cli.messages as m\nfor _ in m.with_progress(range(8), 'reading'): time.sleep(0.15)"
    assert "reading: 7 of 8" in on_a_terminal("-c", slow)
    assert subprocess.run([sys.executable, "-c", slow], capture_output=True, check=True).stderr == b""


def test_a_closed_pipe_is_not_taken_for_a_finding(cluster):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "topology", "check", cluster]
    assert subprocess.run(command, stdout=writer, env=clean_environment()).returncode == 141
    os.close(writer)
