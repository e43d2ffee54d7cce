"""Our detector in the place of Paddle's, and the files that lead Paddle to a cluster."""

import inspect
import json
import os
import re
import subprocess
import sys

import pytest
from paddle.distributed.auto_parallel.static.cluster import Cluster, get_default_cluster
from paddle.distributed.launch.utils import topology as paddles

import topology
from tests.support.clusters import with_host, with_part
from tests.support.fakes import ROOT, gputopo
from tests.support.machines import A100, BRIDGED, H100, LOST
from tests.support.sysfs import amd, hgx
from topology import TopologyError, TopologyWarning, export, synthesize
from topology.export.paddle import SingleNodeTopology, installing

RANK = [sys.executable, ROOT / "tests/export/paddle_rank.py"]
DUMP = "from topology.export.paddle import SingleNodeTopology as S; s = S(); s.detect(); s.dump('/dev/stdout')"


def run(code, env):
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=False)


def described(t, host=None):
    node = SingleNodeTopology(t, host)
    node.detect()
    return node.machine


def launched(host, local_rank, hosts, local_size):
    """What Paddle's launcher exports. The hosts have two loopback addresses, or each would start Paddle's server."""
    return {
        "PADDLE_MASTER": "127.0.0.1:6170",
        "PADDLE_CURRENT_ENDPOINT": f"127.0.0.{host + 1}:{6171 + local_rank}",
        "PADDLE_NNODES": hosts,
        "PADDLE_GLOBAL_SIZE": hosts * local_size,
        "PADDLE_LOCAL_SIZE": local_size,
        "PADDLE_GLOBAL_RANK": host * local_size + local_rank,
        "PADDLE_LOCAL_RANK": local_rank,
        "GPUTOPO_HOSTNAME": f"h{host}",
    }


def cluster_in(ended):
    assert ended.status == 0, ended.output
    return json.loads(re.search(r"(?m)^cluster: (.*)", ended.output)[1])


def test_it_has_every_key_that_paddles_detector_writes(fakes):
    # The keys are read from its source, since it crashes on an H100, and on many processors.
    source = inspect.getsource(paddles)
    machine = json.loads(run(DUMP, fakes.environment(H100)).stdout)
    for name, ours in (("machine", machine), ("device", machine["devices"][0]), ("link", machine["links"][0])):
        keys = set(re.findall(rf"\b{name}\['(\w+)'\] =", source))
        assert len(keys) >= 5
        assert keys <= ours.keys()
    assert machine["memory"] > 0
    assert (len(machine["devices"]), {link["bandwidth"] for link in machine["links"]}) == (8, {450})


def test_it_is_empty_until_it_detects_and_can_detect_again(tmp_path):
    node = SingleNodeTopology(synthesize("L40S"))
    assert (node.machine, node.json_object) == ({}, None)
    node.dump(tmp_path / "machine.json")
    node.detect()
    assert json.loads(node.json_object) == node.machine == json.loads((tmp_path / "machine.json").read_text())
    assert len(node.machine["links"]) == 8 * 7


def test_paddles_own_loader_keeps_its_links(read):
    machine = described(read(hgx(BRIDGED), *BRIDGED.smi().values()))
    cluster = Cluster()
    installing._paddles_own(Cluster._build_from_topo)(cluster, {machine["device_type_full"]: [machine]}, 4)
    assert [round(1e-3 / cluster.get_beta(0, peer)) for peer in (1, 2)] == [300, 63]


def test_it_describes_the_gpus_of_this_hosts_ranks_and_numbers_them_so(fakes):
    env = fakes.environment(H100, **launched(host=1, local_rank=1, hosts=2, local_size=2), FLAGS_selected_gpus=5)
    result = run(DUMP, env)
    devices = json.loads(result.stdout)["devices"]
    assert [(device["global_id"], device["local_id"]) for device in devices] == [(2, 4), (3, 5)]
    assert "taken to use gpu4, gpu5" in result.stderr


def test_it_follows_the_visible_devices(fakes):
    machine = json.loads(run(DUMP, fakes.environment(H100, CUDA_VISIBLE_DEVICES="6,3")).stdout)
    assert [device["local_id"] for device in machine["devices"]] == [6, 3]


@pytest.mark.parametrize(("machine", "message"), [(H100.but(gpus=0), "there is no GPU"), (LOST, "IncompleteError")])
def test_it_invents_no_gpus(fakes, machine, message):
    result = run(DUMP, fakes.environment(machine))
    assert (result.stdout, message in result.stderr) == ("", True)


def test_a_hosts_unknown_figures_are_named():
    with pytest.warns(TopologyWarning, match="unknown sp_gflops, dp_gflops, memory, which no cost"):
        machine = described(synthesize("H100-SXM"))
    assert (machine["sp_gflops"], round(machine["bandwidth"])) == (0, 63)


def test_a_model_name_is_made_fit_for_paddles_keys(read):
    t = with_part(read(amd()), 0, "gpus", "gpu0", model="Instinct MI250X/MI250 #?")
    machine = described(t)
    assert machine["device_type_full"] == "GPU-Instinct MI250X_MI250 __"
    assert machine["devices"][0]["model"] == "Instinct MI250X/MI250 #?"


def test_the_command_writes_one_host_with_its_ranks_in_the_job(tmp_path):
    t = synthesize("H100-SXM", hosts=2)
    topology.save(t, tmp_path / "t.json")
    written = json.loads(gputopo("export", tmp_path / "t.json", "--to", "paddle-machine", "--host", "node1").stdout)
    assert (written, written["devices"][0]["global_id"]) == (described(t, "node1"), 8)
    refused = gputopo("export", tmp_path / "t.json", "--to", "paddle-machine")
    assert (refused.returncode, "node0, node1 with --host" in refused.stderr) == (2, True)


def test_names_stay_text_and_addr_is_an_address_where_one_is_known():
    name = 'a"}\\\n$(x)'
    t = with_host(synthesize("L4", hosts=2), 0, lambda host: host.replace(name=name, address="192.0.2.7"))
    assert (described(t, name)["hostname"], described(t, name)["addr"]) == (name, "192.0.2.7")
    machines = json.loads(export.dumps(t, "paddle"))["machines"]
    assert [(machine["hostname"], machine["addr"]) for machine in machines] == [(name, "192.0.2.7"), ("node1", "node1")]


@pytest.mark.parametrize(
    ("variables", "address"),
    [
        ({"PADDLE_CURRENT_ENDPOINT": "198.51.100.7:6170", "POD_IP": "198.51.100.8"}, "198.51.100.7"),
        ({"PADDLE_CURRENT_ENDPOINT": "node3:6170", "POD_IP": "2001:db8::8"}, "2001:db8::8"),
    ],
)
def test_the_address_is_the_one_by_which_the_launcher_knows_the_host(fakes, variables, address):
    assert json.loads(run(DUMP, fakes.environment(H100, **variables)).stdout)["addr"] == address


def test_the_config_leads_paddle_to_the_cluster_from_any_folder(tmp_path):
    topology.save(synthesize("H100-SXM", hosts=2, nic_gbit_s=200), tmp_path / "t.json")
    assert gputopo("export", "t.json", "--to", "paddle-config", "--out", "config.json", cwd=tmp_path).returncode == 0
    cluster = get_default_cluster(json.loads((tmp_path / "config.json").read_text()))
    assert [round(1e-3 / cluster.get_beta(0, peer)) for peer in (1, 8)] == [450, 25]


@pytest.mark.parametrize("options", [{}, {"path": "-"}, {"path": "/dev/stdout"}])
def test_the_config_needs_a_file(options):
    with pytest.raises(TopologyError, match="needs a file"):
        export.dumps(synthesize("L4"), "paddle-config", **options)


def test_the_engine_takes_the_config_before_what_was_installed(jobs, fakes, tmp_path):
    config = tmp_path / "config.json"
    config.write_text(export.dumps(synthesize("A100-SXM-80GB", 2, gpus_per_host=2), "paddle-config", path=config))
    env = fakes.environment(H100, FLAGS_enable_pir_api=0, PADDLE_AUTO_PARALLEL_CONFIG=config)
    (ended,) = jobs.wait(jobs.start([*RANK, "engine"], env, tmp_path))
    assert cluster_in(ended)["gbyte_s"] == [300, 25, 25]


@pytest.mark.parametrize(
    ("way", "variables"),
    [
        ("default", {}),
        ("auto", {"PADDLE_NNODES": 1, "PADDLE_GLOBAL_RANK": 0, "PADDLE_LOCAL_RANK": 0, "PADDLE_LOCAL_SIZE": 4}),
        ("engine", {"FLAGS_enable_pir_api": 0, "PADDLE_AUTO_CLUSTER": "True"}),
    ],
)
def test_paddles_default_cluster_is_the_detected_host(jobs, fakes, tmp_path, way, variables):
    (ended,) = jobs.wait(jobs.start([*RANK, way], fakes.environment(A100.but(gpus=4), **variables), tmp_path))
    found = cluster_in(ended)
    assert (found["gbyte_s"], found["hp_gflops"]) == ([300, 300, 300], pytest.approx(312e3, rel=0.01))


def test_an_installed_document_gives_the_whole_job_without_an_exchange(jobs, fakes, tmp_path):
    topology.save(synthesize("H100-SXM", hosts=2, gpus_per_host=2, nic_gbit_s=200), tmp_path / "t.json")
    env = fakes.environment(H100.but(gpus=0), **launched(host=1, local_rank=0, hosts=2, local_size=2))
    (ended,) = jobs.wait(jobs.start([*RANK, "default", "t.json"], env, tmp_path))
    assert cluster_in(ended)["gbyte_s"] == [450, 25, 25]


def test_two_hosts_exchange_their_detection_through_paddles_server(jobs, fakes, tmp_path):
    ranks = []
    for host in (0, 1):
        for local_rank in (0, 1):
            env = fakes.environment(H100.but(serial=host), **launched(host, local_rank, hosts=2, local_size=2))
            ranks.append(jobs.start([*RANK, "default"], env, tmp_path))
    for ended in jobs.wait(*ranks):
        found = cluster_in(ended)
        assert (found["hosts"], found["gbyte_s"][0]) == (["h0", "h0", "h1", "h1"], 450)
        # These made-up hosts have no NIC of known rate.
        assert "Paddle will take 12 GB/s between hosts" in ended.output


@pytest.mark.parametrize("gbit_s", [200, 400])
def test_the_exchanged_hosts_give_the_networks_own_rate(read, monkeypatch, gbit_s):
    machines = []
    for number in (0, 1):
        machine = H100.but(serial=number)
        here = read(hgx(machine, lambda gpu: {"rate": gbit_s}), *machine.smi().values(), hostname=f"h{number}")
        monkeypatch.setattr(installing, "detect_own_host", lambda here=here: here)
        monkeypatch.setenv("PADDLE_GLOBAL_RANK", str(8 * number))
        node = installing._detector(None)()
        node.detect()
        machines.insert(0, json.loads(node.json_object))  # they arrive in any order
    cluster = Cluster()
    load = installing._loader(installing._paddles_own(Cluster._build_from_topo), None, effective=False)
    load(cluster, {machines[0]["device_type_full"]: machines}, 8)
    assert (round(8e-3 / cluster.get_beta(3, 11)), cluster.get_device(11).machine.hostname) == (gbit_s, "h1")


@pytest.mark.full
def test_paddle_2s_engine_gets_the_detected_host(jobs, fakes, tmp_path):
    (ended,) = jobs.wait(
        jobs.start([os.environ["PADDLE2_PYTHON"], RANK[1], "engine"], fakes.environment(A100), tmp_path)
    )
    assert cluster_in(ended)["gbyte_s"] == [300] * 7


def test_a_figure_that_detection_lacks_says_how_to_give_it(jobs, fakes, tmp_path):
    (ended,) = jobs.wait(jobs.start([*RANK, "default"], fakes.environment(BRIDGED), tmp_path))
    assert re.search("MissingFigureError: .*pcie_gen=N.* give that document to `install`", ended.output)


def test_a_path_is_not_taken_for_a_document():
    with pytest.raises(TopologyError, match="not a Topology"):
        SingleNodeTopology("cluster.json")
