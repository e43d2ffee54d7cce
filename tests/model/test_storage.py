import json
import pickle
import resource
import signal

import jsonschema
import pytest

import topology
from tests.support.fakes import ROOT, gputopo
from tests.support.machines import H100, MIG
from tests.support.sysfs import amd, hgx
from topology import TopologyError, load, merge, save
from topology.model.storage import dumps, json_schema


@pytest.fixture
def cluster(read):
    hosts = [(hgx(H100), *H100.but(serial=name).smi().values()) for name in "ab"] + [(amd(),), (MIG.smi()["-L"],)]
    return merge(read(*evidence, hostname=f"n{n}") for n, evidence in enumerate(hosts))


def test_a_document_survives_saving_in_any_form(cluster, tmp_path, write):
    save(cluster, tmp_path / "c.json")
    assert load(tmp_path / "c.json") == cluster == pickle.loads(pickle.dumps(cluster))
    assert load(write(cluster.model_dump_json())) == cluster
    assert (
        load(write(json.dumps(json.loads(dumps(cluster)), indent=4, sort_keys=True).encode("utf-16"))).ranks
        == cluster.ranks
    )


def test_alike_hosts_share_one_layout(cluster, write):
    a, b, *_ = load(write(dumps(cluster))).hosts
    assert a.layout is b.layout
    assert a.gpus[0].uuid != b.gpus[0].uuid
    assert len(json.loads(dumps(cluster))["layouts"]) == 3


def test_the_published_schema_is_current_and_accepts_documents(cluster):
    published = json.loads((ROOT / "schemas/gputopo-2.json").read_text())
    assert published == json_schema(), "run `make schemas`"
    jsonschema.validate(json.loads(dumps(cluster)), published)


def test_unknown_keys_are_tolerated(cluster, write):
    assert (
        load(
            write(
                dumps(cluster)
                .replace('{"name"', '{"rack":7,"name"')
                .replace('"cpu":', '"x":1,"cpu":')
                .replace("{", '{"y":1,', 1)
            )
        )
        == cluster
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 99', "upgrade gputopo"),
        ("]\n}", "", "not a whole JSON document"),
        ('"name":"n1"', '"name":"n0"', "two hosts are called n0"),
        ('"layout":"', '"layout":"x', "which the document lacks"),
        ('"b":"nvswitch0"', '"b":"nowhere"', "ends at nowhere"),
        ('"devices":["gpu0"', '"devices":["gpu9"', "mentions gpu9"),
        ('"bandwidth_gbyte_s":450.0', '"bandwidth_gbyte_s":0', "greater than"),
        ('{"devices"', '{"rank":1,"devices"', "rank 1 appears twice"),
    ],
)
def test_a_bad_document_gets_one_line_and_leaves_the_output_alone(cluster, write, old, new, message):
    out = write("old")
    result = gputopo("merge", write(dumps(cluster).replace(old, new)), "--out", out)
    assert (result.returncode, result.stderr.count("\n"), out.read_text()) == (2, 1, "old")
    assert message in result.stderr


def test_a_full_disk_leaves_the_old_file(cluster, write, tmp_path):
    def fill_at_one_kilobyte():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    source, out = write(dumps(cluster)), write("old")
    before = set(tmp_path.iterdir())
    result = gputopo("merge", source, "--out", out, preexec_fn=fill_at_one_kilobyte)
    assert (result.returncode, result.stderr) == (2, f"gputopo: cannot write {out}: File too large\n")
    assert (out.read_text(), set(tmp_path.iterdir())) == ("old", before)


def test_files_that_cannot_be_opened(cluster, tmp_path):
    with pytest.raises(TopologyError, match="cannot write"):
        save(cluster, tmp_path / "no/such/folder.json")
    with pytest.raises(TopologyError, match="cannot read"):
        load(tmp_path)


def test_the_networkx_view(cluster):
    graph = topology.to_networkx(cluster)
    assert graph.nodes["n0/gpu3"].items() >= {"kind": "gpu", "ranks": [3], "uuid": H100.uuid(3)}.items()
    assert (
        graph["n0/gpu3"]["n0/nvswitch0"][0].items() >= {"kind": "nvlink", "count": 18, "bandwidth_gbyte_s": 450}.items()
    )
    assert graph.nodes["fabric/network"]["assumed"]
    assert graph["n1/mlx5_0"]["fabric/network"][0]["bandwidth_gbyte_s"] == 50
    assert all({"kind", "bandwidth_gbyte_s", "latency_us"} <= edge.keys() for *_, edge in graph.edges(data=True))
