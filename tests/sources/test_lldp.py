import json
import os

import pytest

from tests.support.fakes import gputopo
from tests.support.machines import H100
from tests.support.sysfs import hgx
from topology import TopologyError, TopologyWarning, assume, check, load, merge, path, read_fabric, save
from topology.model.cabling import Cabling


def neighbour(interface, name, mac=None, kind="Bridge", via="LLDP"):
    chassis = {"id": {"type": "mac", "value": mac or f"mac-of-{name}"}, "descr": "a | b | c"}
    chassis["capability"] = {"type": kind, "enabled": True}
    port = {"id": {"type": "ifname", "value": "swp1"}}
    return {interface: {"via": via, "rid": "1", "chassis": {name: chassis} if name else chassis, "port": port}}


def lldpctl(*neighbours):
    table = {"interface": neighbours[0] if len(neighbours) == 1 else neighbours} if neighbours else {}
    return json.dumps({"lldp": table}, indent=2) + "\n"


def cabled(n, rails=(0, 1)):
    compute = [neighbour(f"ens{nic}", f"leaf{n // 4}-rail{rail}") for nic, rail in enumerate(rails)]
    return lldpctl(neighbour("eth0", "management"), *compute)


OUTPUTS = {f"n{n}": cabled(n) for n in range(8)}


def labelled(outputs):
    rows = [[f"{host}: {line}\n" for line in text.splitlines()] for host, text in outputs.items()]
    return "".join(row[n] for n in range(max(map(len, rows))) for row in rows if n < len(row))


def device_of(tree, nic):
    return tree.links[tree.links[f"/sys/class/infiniband/mlx5_{nic}"] + "/device"]


def roce_host():
    tree = hgx(H100.but(gpus=2), lambda gpu: {"layer": "Ethernet"})
    for nic in range(2):
        tree.interface(device_of(tree, nic), f"ens{nic}", 400_000)
    return tree


@pytest.fixture
def folder(tmp_path):
    def fill(outputs, pattern="{}.json"):
        for host, text in outputs.items():
            file = tmp_path / "lldp" / pattern.format(host)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        return tmp_path / "lldp"

    return fill


@pytest.mark.parametrize("pattern", ["{}", "{}.lldp.json", "lldp-{}.txt", "{}/neighbours.json"])
def test_a_folder_names_its_hosts(folder, write, pattern):
    found = read_fabric(folder(OUTPUTS, pattern))
    assert (found.hosts, found.leaves("n5")) == (tuple(OUTPUTS), {"management", "leaf1-rail0", "leaf1-rail1"})
    assert found == read_fabric(write(labelled(OUTPUTS)))


@pytest.mark.parametrize(
    "heading", ["---------------\n{}\n---------------\n", "{} | CHANGED | rc=0 >>\n", "[1] 12:00:00 [SUCCESS] {}\n"]
)
def test_so_do_the_headings_of_parallel_shells(folder, write, heading):
    text = "".join(heading.format(host) + output for host, output in OUTPUTS.items())
    assert read_fabric(write(text)) == read_fabric(*folder(OUTPUTS).iterdir())


def test_a_host_that_failed_is_named_and_the_rest_are_read(write):
    outputs = OUTPUTS | {"n1": OUTPUTS["n1"][:300], "n2": "sh: lldpctl: command not found", "n3": lldpctl()}
    with pytest.warns(TopologyWarning) as caught:
        found = read_fabric(write(labelled(outputs) + "pdsh@me: n9: ssh exited with exit code 255\n"))
    said = " ".join(str(warning.message) for warning in caught)
    assert all(f"({host})" in said for host in ("n1", "n2", "n9"))
    assert (len(found.hosts), found.unplaced) == (6, ("n3",))


def test_paths_and_findings_follow_the_cables(folder, read, tmp_path):
    hosts = [read(roce_host(), hostname=name) for name in OUTPUTS]
    save(merge(hosts), tmp_path / "hosts.json")
    outputs = folder(OUTPUTS | {"n7": cabled(7, rails=(1, 0))})
    merged = gputopo("merge", tmp_path / "hosts.json", "--fabric", outputs, "--out", tmp_path / "all.json")
    assert "warning" not in merged.stderr
    t = load(tmp_path / "all.json")
    assert [node for node in path(t, 1, 3).via if "fabric" in node] == ["fabric/leaf0-rail1"]
    assert (path(t, 1, 3).bandwidth_gbyte_s, path(t, 0, 8).needs) == (50, ("oversubscription",))
    assert path(assume(t, oversubscription=8), 0, 8).bandwidth_gbyte_s == 25
    miscabled = {(finding.host, finding.device) for finding in check(t) if finding.rule == "wrong-rail"}
    assert miscabled == {("n7", "mlx5_0"), ("n7", "mlx5_1")}
    shown = gputopo("show", tmp_path / "all.json").stdout
    assert "5 switches, below a network that is assumed" in shown
    assert "leaf1-rail[0-1]  n[4-7] (4 hosts)" in shown


def test_infiniband_is_not_taken_to_be_on_the_management_switch(folder, read):
    with pytest.warns(TopologyWarning, match="LLDP shows none of their compute NICs"):
        t = merge([read(hgx(H100), hostname="n0")], read_fabric(folder({"n0": lldpctl(neighbour("eth0", "sw"))})))
    assert list(t.derive(Cabling).ports(t.hosts[0])) == ["eth0"]


def test_a_bond_is_on_the_switch_of_a_member_that_is_up(folder, read):
    tree = hgx(H100.but(gpus=1), lambda gpu: {"layer": "Ethernet"})
    first = device_of(tree, 0)
    second = tree.device("10 10:01.0 11:00.0 12:01.0 14:00.1", "0200", "15b3:1021")
    tree.interface(first, "ens0", 200_000, state="down", bond="bond0")
    tree.interface(second, "ens1", 200_000, bond="bond0")
    found = read_fabric(folder({"n0": lldpctl(neighbour("ens0", "a"), neighbour("ens1", "b"))}))
    t = merge([read(tree, hostname="n0")], found)
    assert t.derive(Cabling).ports(t.hosts[0])["mlx5_0"].switch == "b"


def test_switches_are_known_by_chassis_and_not_by_name(folder):
    macs = {"n0": ("sonic", "aa"), "n1": ("sonic", "bb"), "n2": (None, "cc")}
    found = read_fabric(folder({host: lldpctl(neighbour("eth0", *switch)) for host, switch in macs.items()}))
    assert [found.leaves(host) for host in macs] == [{"sonic-aa"}, {"sonic-bb"}, {"cc"}]


def test_other_neighbours_are_no_switches(folder):
    noisy = [neighbour("eth0", "firmware", kind="Station"), neighbour("eth0", "leaf(SN)", via="CDPv2")]
    outputs = {"n0": lldpctl(*noisy, neighbour("eth0", "leaf")), "n1": lldpctl(neighbour("eth1", "n0.site.org"))}
    with pytest.warns(TopologyWarning, match="n1/eth1"):
        assert [switch.id for switch in read_fabric(folder(outputs)).switches] == ["leaf"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("lldp", cabled(0), "does not say which host"),
        ("all", cabled(0) + cabled(1), "a second output about ens0"),
        ("n0", lldpctl(), "no host has a switch"),
        ("n0", cabled(0)[:-9], "cut-off JSON"),
        ("n0", '{"lldp": {"interface": 3}}', "not the list of neighbours"),
        ("n0", "LLDP neighbors:\nInterface: eth0, via: LLDP", "-f json"),
        ("n0", "[WARN/control] unable to connect to socket /run/lldpd.socket", "an error message"),
    ],
    ids=range(7),
)
def test_bad_input_is_refused(folder, name, text, cause):
    with pytest.raises(TopologyError, match=cause):
        read_fabric(folder({name: text}) / f"{name}.json")


REAL_LAB = """set -e
mount -t tmpfs none /run; mkdir /run/lldpd
for n in 0 1; do ip link add eth$n type veth peer name swp$n; ip link set eth$n up; ip link set swp$n up; done
start() {
    { echo "configure system hostname $1"; echo "configure lldp tx-interval 1"; } >/run/$1.conf
    lldpd -d -u /run/$1.socket -I "$2" -C "$2" -O /run/$1.conf 2>/dev/null & pids="$pids $!"
}
trap 'kill $pids' EXIT
start node 'eth*'; start leaf0 swp0; start leaf1 swp1
for try in $(seq 60); do
    sleep 1
    [ "$(lldpctl -u /run/node.socket -f keyvalue | grep -c 'chassis.name=leaf')" = 2 ] && break
done
for format in json json0; do
    mkdir $format
    lldpctl -u /run/node.socket -f $format >$format/both
    lldpctl -u /run/node.socket -f $format eth1 >$format/one
    lldpctl -u /run/node.socket -f $format lo >$format/none
done"""


@pytest.mark.full
@pytest.mark.skipif(os.geteuid() != 0, reason="lldpd needs root")
def test_the_real_lldpctl_in_a_network_namespace(tmp_path, jobs):
    (ended,) = jobs.wait(jobs.start(["unshare", "--net", "--mount", "sh", "-c", REAL_LAB], None, tmp_path))
    assert ended.status == 0, ended.output
    found = read_fabric(tmp_path / "json")
    assert found == read_fabric(tmp_path / "json0")
    assert [found.leaves(host) for host in ("both", "one", "none")] == [{"leaf0", "leaf1"}, {"leaf1"}, set()]


@pytest.mark.parametrize(
    ("port", "name"),
    [
        ({"id": {"type": "ifname", "value": "Ethernet1/3"}, "descr": "to n0"}, "Ethernet1/3"),
        ({"id": {"type": "mac", "value": "02:00:00:00:00:01"}, "descr": "swp3"}, "swp3"),
        ([{"id": [{"type": "mac", "value": "02:00:00:00:00:01"}], "descr": [{"value": "swp3"}]}], "swp3"),
        (None, None),
    ],
)
def test_a_port_has_the_name_that_its_switch_gives_it(folder, port, name):
    heard = neighbour("ens0", "leaf0")
    heard["ens0"]["port"] = port
    assert [port.switch_port for port in read_fabric(folder({"n0": lldpctl(heard)})).ports] == [name]
