"""Files and folders that hold the evidence of many hosts."""

import shutil

import pytest

import topology
from tests.support.fakes import ROOT, gputopo
from tests.support.machines import H100
from topology import TopologyError, TopologyWarning, read_cluster

NAMES = ["ant", "bee", "cat"]
TOOLS = {"topo": "topo -m", "nvlink": "nvlink -s"}


def save(folder, pattern, names=NAMES):
    paths = []
    for host in names:
        for tool, options in TOOLS.items():
            path = folder / pattern.format(host=host, tool=tool)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(H100.but(serial=host).smi()[options])
            paths.append(path)
    return paths


def gpus_with_links(t):
    return {host.name: sum(gpu.nvlinks == 18 and bool(gpu.uuid) for gpu in host.gpus) for host in t.hosts}


@pytest.mark.parametrize("pattern", ["{host}.{tool}.txt", "{host}/{tool}.txt", "run/{host}/{tool}"])
def test_a_folder_or_a_prefix_for_each_host(tmp_path, pattern):
    save(tmp_path / "all", pattern)
    archive = shutil.make_archive(tmp_path / "all", "gztar", tmp_path, "all")
    assert gpus_with_links(read_cluster(tmp_path / "all")) == dict.fromkeys(NAMES, 8)
    assert read_cluster(archive) == read_cluster(tmp_path / "all")


def test_a_hosts_files_may_be_named_one_by_one(tmp_path):
    assert gpus_with_links(read_cluster(*save(tmp_path, "{host}.{tool}.txt"))) == dict.fromkeys(NAMES, 8)


def test_a_broken_host_is_a_problem_and_the_rest_are_read(tmp_path):
    save(tmp_path / "all", "{host}.{tool}.txt")
    matrix = tmp_path / "all/bee.topo.txt"
    matrix.write_text(matrix.read_text()[:400])
    t = read_cluster(tmp_path / "all")
    assert [host.name for host in t.hosts if host.problems] == ["bee"]
    assert "bee.topo.txt" in t.problems[0].message

    ended = gputopo("merge", tmp_path / "all", "--out", tmp_path / "c.json")
    assert (ended.returncode, "bee" in ended.stderr) == (3, True)
    assert topology.load(tmp_path / "c.json.partial") == t


def test_notes_beside_the_hosts_are_no_host(tmp_path):
    save(tmp_path, "{host}.{tool}.txt", ["n1", "n2"])
    (tmp_path / "README.md").write_text("Collected on Monday.\n")
    with pytest.warns(TopologyWarning, match="README"):
        assert [host.name for host in read_cluster(tmp_path).hosts] == ["n1", "n2"]


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"$ pdsh -w node[1-3] nvidia-smi topo -m\n{text}$ ".encode(),
        lambda text: "".join(f"> {line}\n" for line in text.splitlines()).encode(),
    ],
)
def test_a_shells_output_is_read_as_people_save_it(write, as_saved):
    clean = ROOT / "examples/pdsh.txt"
    assert read_cluster(write(as_saved(clean.read_text()))) == read_cluster(clean)


def test_a_line_that_runs_on_from_a_lost_host_is_not_lost(write):
    lines = (ROOT / "examples/pdsh.txt").read_text().splitlines(keepends=True)
    lines[5] = "node4: GPU0  X  NV1" + lines[5]
    t = read_cluster(write("".join(lines) + "pdsh@login: node4: ssh exited with exit code 255\n"))
    assert {host.name: len(host.gpus) for host in t.hosts} == {"node1": 4, "node2": 4, "node3": 0, "node4": 0}


def test_too_many_hosts_are_refused_at_once(write):
    dashes = "-" * 15
    with pytest.raises(TopologyError, match="limit"):
        read_cluster(write(f"{dashes}\nn[1-999999999] (999999999)\n{dashes}\n{H100.smi()['topo -m']}"))
