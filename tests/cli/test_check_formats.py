"""`check` for other programs: a drain list, Prometheus's text, and an end within a time limit."""

import json
import os

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.clusters import with_host, with_part
from tests.support.fakes import gputopo
from tests.support.machines import H100
from topology import save, synthesize

ODD_NAME = 'a b"\\\n$(x)'


@pytest.fixture
def faulty(tmp_path):
    """node1 has two errors, node2 a warning, and a third an error and a strange name."""
    t = synthesize("H100-SXM", hosts=7)
    t = with_part(with_part(t, 1, "nics", "nic2", active=False), 1, "gpus", "gpu5", nvlinks=16)
    t = with_host(t, 2, lambda host: host.replace(layout=host.layout.replace(cpu=host.cpu.replace(sockets=4))))
    t = with_host(with_part(t, 4, "nics", "nic0", rate_gbit_s=100), 4, lambda host: host.replace(name=ODD_NAME))
    save(t, tmp_path / "t.json")
    return tmp_path / "t.json"


def samples(text):
    families = text_string_to_metric_families(text)
    found = [(one.name, tuple(one.labels.values()), one) for family in families for one in family.samples]
    assert len({(name, labels) for name, labels, _ in found}) == len(found)
    assert all(name.startswith("gputopo_") and "host" in one.labels and not one.timestamp for name, _, one in found)
    return {(name.removeprefix("gputopo_"), *labels): one.value for name, labels, one in found}


def test_the_drain_list_has_one_line_for_each_host_with_an_error(faulty):
    result = gputopo("check", faulty, "--format", "drain")
    assert (result.returncode, result.stdout.splitlines()) == (
        1,
        [
            'a\\x20b"\\\\n$(x) nic-slow nic0: it runs at 100 Gbit/s where its peers run at 400',
            "node1 nvlink-down gpu5: 16 NVLinks are active where its siblings have 18 (and 1 more)",
        ],
    )
    ignored = gputopo(
        "check", faulty, "--format=drain", "--ignore=nic-slow", "--ignore=nic-down", "--ignore=nvlink-down"
    )
    assert (ignored.returncode, ignored.stdout) == (0, "")


def test_an_error_about_no_host_drains_none_and_is_told(tmp_path):
    save(synthesize("H100-SXM"), tmp_path / "t.json")
    (tmp_path / "t.json.partial").touch()
    result = gputopo("check", tmp_path / "t.json", "--format", "drain")
    assert (result.returncode, result.stdout, "did not complete" in result.stderr) == (1, "", True)


def test_prometheus_own_parser_reads_the_metrics(faulty):
    found = samples(gputopo("check", faulty, "--format", "prometheus").stdout)
    assert [found["healthy", host] for host in ("node0", "node1", "node2", ODD_NAME)] == [1, 0, 1, 0]
    assert [found["findings", host, "error"] for host in ("node0", "node1")] == [0, 2]
    assert found["finding", "node1", "gpu5", "nvlink-down", "error"] == found["findings", "node2", "warning"] == 1
    assert (found["gpus", "node1"], found["compute_nics_up", "node1"]) == (8, 7)


@pytest.mark.parametrize("form", ["prometheus", "drain", "json", "text"])
def test_a_file_is_replaced_whole_and_a_reader_keeps_the_old_one(faulty, tmp_path, form):
    folder = tmp_path / "textfile"
    folder.mkdir()
    (folder / "gputopo.prom").write_text("old\n")
    with open(folder / "gputopo.prom") as reader:
        result = gputopo("check", faulty, "--format", form, "--out", folder / "gputopo.prom")
        assert (result.returncode, result.stdout, reader.read()) == (1, "", "old\n")
    assert os.listdir(folder) == ["gputopo.prom"]
    assert (folder / "gputopo.prom").read_text() == gputopo("check", faulty, "--format", form).stdout


def test_json_has_two_spellings_and_no_third(faulty):
    assert len(json.loads(gputopo("check", faulty, "--format=json").stdout)) == 4
    assert gputopo("check", faulty, "--json", "--format=drain").returncode == 2


def test_a_hung_driver_is_an_error_of_a_host_whose_gpus_are_not_counted(fakes):
    env = fakes.environment(H100, nvml=False, smi=dict.fromkeys(H100.smi()), GPUTOPO_HOSTNAME="n1")
    found = samples(gputopo("check", "--timeout", "2", "--format=prometheus", env=env).stdout)
    assert (found["finding", "n1", "", "driver", "error"], ("gpus", "n1") in found) == (1, False)
