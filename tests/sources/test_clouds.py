import gzip
import json
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support.fakes import clean_environment, gputopo
from tests.support.machines import H100
from tests.support.sysfs import hgx
from topology import TopologyError, TopologyWarning, assume, load, merge, path, place, read_fabric, save, synthesize
from topology.host.detection import view_of
from topology.system.anonymize import anonymize
from topology.system.capture import Recorder, Replay

IDS = [f"i-0abc{n:013x}" for n in range(4)]


def on_ec2(n, nodes=None, **more):
    nodes = nodes or ["nn-top", "nn-middle", f"nn-leaf{n % 2}"]
    return {"InstanceId": IDS[n], "NetworkNodes": nodes, "CapacityBlockId": "null", "AvailabilityZone": "z-1a"} | more


def page(*instances, **more):
    return json.dumps({"Instances": instances} | more, indent=4) + "\n"


EC2 = [on_ec2(n) for n in range(4)]


def tagged(tag):
    tree = hgx(H100.but(gpus=1))
    tree.write("/sys/class/dmi/id", board_asset_tag=tag)
    return tree


def switches_passed(t, a, b):
    return [node.removeprefix("fabric/") for node in path(t, a, b).via if node.startswith("fabric/")]


def test_pages_of_aws_make_one_fabric_however_they_are_saved(write):
    whole = read_fabric(write(page(*EC2)))
    assert (whole.hosts, whole.leaves(IDS[2]), whole.blocks) == (tuple(IDS), {"nn-leaf0"}, ())
    first, last = page(*EC2[:2], NextToken="more"), page(*EC2[2:])
    assert read_fabric(write(first + last)) == read_fabric(write(last), write(first)) == whole
    assert read_fabric(write(json.dumps(EC2))) == whole
    with pytest.warns(TopologyWarning, match="pages are missing"):
        read_fabric(write(first))


def test_hosts_join_by_the_instance_id_in_their_dmi(write, read, tmp_path):
    hosts = [read(tagged(IDS[n]), hostname=f"ip-10-0-0-{n}") for n in range(4)]
    save(merge(hosts, read_fabric(write(page(*EC2)))), tmp_path / "cluster.json")
    t = load(tmp_path / "cluster.json")
    assert (switches_passed(t, 0, 2), switches_passed(t, 0, 1)) == (["nn-leaf0"], ["nn-leaf0", "nn-middle", "nn-leaf1"])
    assert path(assume(t, oversubscription=4), 0, 1).bandwidth_gbyte_s == 25
    assert "nn-leaf1  ip-10-0-0-[1,3] (2 hosts)" in gputopo("show", tmp_path / "cluster.json").stdout


def test_hosts_without_an_id_join_by_name_or_are_told_what_to_do(write, read):
    hosts = [read(tagged("Default string"), hostname=name) for name in (f"{IDS[0]}.ec2.internal", "other")]
    with pytest.warns(TopologyWarning) as caught:
        merge(hosts, read_fabric(write(page(EC2[0]))))
    assert [
        str(warning.message) for warning in caught if "evidence of other lacks; run `detect`" in str(warning.message)
    ]
    assert hosts[0].hosts[0].instance_id is None


def test_instances_that_share_no_node_still_reach_each_other_in_one_zone(write, read):
    hosts = [read(tagged(IDS[n]), hostname=f"n{n}") for n in range(3)]
    text = page(on_ec2(0, ["nn-a"]), on_ec2(1, ["nn-b"]), on_ec2(2, ["nn-c"], AvailabilityZone="z-1b"))
    with pytest.warns(TopologyWarning, match="2 zones"):
        t = merge(hosts, read_fabric(write(text)))
    assert (switches_passed(t, 0, 1), switches_passed(t, 0, 2)) == (["nn-a", "unseen-network/z-1a", "nn-b"], [])
    assert merge([t]) == t


@pytest.mark.parametrize(("gpu", "kind"), [("GB200", "NV18"), ("H100-SXM", "NET")])
def test_a_capacity_block_is_a_domain_of_gpus_that_can_have_one(write, gpu, kind):
    text = page(*(on_ec2(n, InstanceId=f"node{n}", CapacityBlockId="cb-1") for n in range(2)))
    assert path(merge([synthesize(gpu, 2, 4)], read_fabric(write(text))), 0, 4).kind == kind


@pytest.mark.parametrize("tag", [IDS[0], "Property of Acme 0042"])
def test_anonymizing_hides_the_asset_tag(tag):
    view_of(recorder := Recorder(tagged(tag).system()))
    masked = anonymize(recorder.capture, b"key")
    assert tag in recorder.capture.model_dump_json()
    assert tag not in masked.model_dump_json()
    assert bool(view_of(Replay(masked)).host.instance_id) == (tag in IDS)


def test_the_anonymizing_command_hides_the_instance_id_of_a_live_host(tmp_path):
    """In a mount namespace, whose /sys/class holds only the asset tag."""
    script = f"""set -e; mount -t tmpfs none /sys/class; mkdir -p /sys/class/dmi/id
        echo {IDS[0]} >/sys/class/dmi/id/board_asset_tag
        "$@" --out plain.tar.gz && "$@" --anonymize --out masked.tar.gz"""
    namespace = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*namespace, "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    command = [*namespace, "sh", "-c", script, "-", sys.executable, "-m", "topology", "capture"]
    subprocess.run(command, cwd=tmp_path, env=clean_environment() | {"GPUTOPO_HOSTNAME": IDS[0]}, check=True)
    plain, masked = (gzip.decompress((tmp_path / f"{name}.tar.gz").read_bytes()) for name in ("plain", "masked"))
    digits = IDS[0].removeprefix("i-").encode()
    assert (plain.count(digits) >= 2, masked.count(digits)) == (True, 0)


def on_gce(n, status=None):
    place = {"cluster": "c", "block": "b", "subblock": f"s{n % 2}", "host": f"h{n}"}
    return {
        "canIpForward": False,
        "description": "a long one " * 60,
        "disks": [{"deviceName": "boot", "kind": "compute#attachedDisk"}],
        "kind": "compute#instance",
        "metadata": {"items": [{"key": "startup-script", "value": "ls | sort | head\nname: no\n"}]},
        "name": f"node{n}",
        "resourceStatus": {"physicalHostTopology": place} if status is None else status,
        "zone": "https://www.googleapis.com/compute/v1/projects/p/zones/z",
    }


GCE = [on_gce(n) for n in range(4)]
GCE_FORMS = {
    "describe": "".join(json.dumps(one, indent=2) + "\n" for one in GCE),
    "describe as YAML": "".join(yaml.dump(one) for one in GCE),
    "list as YAML": yaml.dump_all(GCE, explicit_start=True),
    "the API's spelling": json.dumps({"items": GCE}, indent=2).replace("subblock", "subBlock"),
    "all zones": json.dumps({"items": {"zones/z": {"instances": GCE}, "zones/y": {"warning": {}}}}),
    "physicalHost": json.dumps([on_gce(n, {"physicalHost": f"/c/b/s{n % 2}/h{n}"}) for n in range(4)]),
}


@pytest.mark.parametrize("form", GCE_FORMS)
def test_every_form_of_gcloud_gives_one_fabric(write, form):
    listed = read_fabric(write(json.dumps(GCE, indent=2)))
    assert (listed.leaves("node3"), len(listed.switches)) == ({"c/b/s1"}, 4)
    assert read_fabric(write(GCE_FORMS[form])) == listed


def test_a_short_physical_host_is_within_its_zone_and_a_stopped_instance_has_no_place(write):
    found = read_fabric(write(json.dumps([on_gce(0, {"physicalHost": "/b/r/h"}), on_gce(1, {})])))
    assert (found.leaves("node0"), found.unplaced) == ({"z/b/r"}, ("node1",))


def test_placement_keeps_heavy_traffic_in_a_subblock(write):
    t = assume(merge([synthesize("H100-SXM", 4, 1)], read_fabric(write(json.dumps(GCE)))), oversubscription=8)
    groups = place(t, {"dp": 2, "tp": 2}).groups("tp")
    assert sorted(map(sorted, groups)) == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (page(), "no instance has NetworkNodes"),
        (page(on_ec2(0, NetworkNodes=None)), "no instance has NetworkNodes"),
        (page(on_ec2(0, NetworkNodes="nn-1")), "not the output of"),
        (page(on_ec2(0), on_ec2(0, ["nn-other"])), "listed again"),
        (page(*EC2)[:-30], "cut-off JSON"),
        (f"INSTANCES\tz-1a\t{IDS[0]}\nNETWORKNODES\tnn-1\n", "--output json"),
        ("An error occurred (UnauthorizedOperation) when calling the DescribeInstanceTopology operation", "Unauth"),
        (json.dumps({"resourceStatus": GCE[0]["resourceStatus"]}), "has no name"),
        (json.dumps(on_gce(0, {"physicalHostTopology": {"host": "h", "block": None}})), "no instance has a cluster"),
        (json.dumps(on_gce(0, {"physicalHostTopology": {"block": 3}})), "not a description of"),
    ],
    ids=range(10),
)
def test_bad_input_is_refused(write, text, cause):
    with pytest.raises(TopologyError, match=cause):
        read_fabric(write(text))


def test_descriptions_of_two_kinds_are_refused(write):
    with pytest.raises(TopologyError, match="not of the same kind"):
        read_fabric(write(page(*EC2)), write("SwitchName=s Nodes=n0"))
