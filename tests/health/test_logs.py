"""What `check_log` finds in a job's NCCL log, alone and against the hosts' topology."""

import json
import tracemalloc

import pytest

import topology
from tests.support.fakes import ROOT, gputopo
from tests.support.machines import H100, PCIE
from tests.support.sysfs import hgx
from topology import TopologyError, TopologyWarning, check_log, multiply

ALL_NICS = tuple(range(8))


def log_of(host, number=0, hosts=2, nics=ALL_NICS, via="IB/{nic}/GDRDMA", inside="P2P/CUMEM", **options):
    """The lines of a host with 8 H100s. Each GPU receives a channel by the NIC that `nic_of` gives it."""
    nic_of = options.get("nic_of", lambda gpu: gpu % len(nics))
    listed = " ".join(f"[{position}]mlx5_{nic}:1/IB" for position, nic in enumerate(nics))
    lines = []
    for gpu in range(8):
        rank, bus = 8 * number + gpu, H100.pci(gpu)[5:7]
        said = [
            f"NCCL version {options.get('version', '2.26.2')}+cuda12.4",
            *options.get("more", ()),
            f"NET/IB : Using {listed} [RO]; OOB eth0:192.0.2.1<0>",
            f"comm 0x1 rank {rank} nranks {8 * hosts} cudaDev {gpu} nvmlDev {gpu} busId {bus}000 commId 0x7 - Init",
            f"comm 0x1 rank {rank} nRanks {8 * hosts} nNodes {hosts} localRanks 8 localRank {gpu} MNNVL 0",
            f"8 coll channels, 0 collnet channels, {options.get('nvls', 16)} nvls channels, 8 p2p channels",
            f"Channel 00/0 : {rank}[{gpu}] -> {rank ^ 1}[{gpu ^ 1}] via {inside}",
        ]
        if hosts > 1:
            way = via.format(nic=nic_of(gpu))
            said.append(f"Channel 0{gpu}/0 : {rank ^ 8}[{gpu}] -> {rank}[{gpu}] [receive] via NET/{way}")
        lines += [f"{host}:{100 + gpu}:{200 + gpu} [{gpu}] NCCL INFO {text}\n" for text in said]
    return "".join(lines)


def job(**odd):
    """Three hosts, of which the last has these options."""
    return log_of("node0", 0, 3) + log_of("node1", 1, 3) + log_of("node2", 2, 3, **odd)


@pytest.fixture
def cluster(read):
    return multiply(read(hgx(H100), *H100.smi().values()), 3)


@pytest.fixture
def judge(write):
    return lambda log, t=None: {(finding.host, finding.rule) for finding in check_log(write(log), t)}


def test_a_sound_job_has_no_finding(judge, cluster):
    assert judge(job()) == judge(job(), cluster) == set()


@pytest.mark.parametrize(
    ("odd", "rule"),
    [
        ({"via": "Socket/0"}, "nccl-sockets"),
        ({"via": "IB/{nic}"}, "nccl-no-gdr"),
        ({"inside": "SHM/direct/direct", "more": ["NCCL_P2P_DISABLE set by environment to 1."]}, "nccl-no-p2p"),
        ({"version": "2.19.3"}, "nccl-odd-host"),
    ],
)
def test_what_the_log_alone_shows(judge, odd, rule):
    assert ("node2", rule) in judge(job(**odd))
    assert {host for host, _ in judge(job(**odd))} == {"node2"}


@pytest.mark.parametrize(
    ("odd", "rule"),
    [
        ({"via": "Socket/0"}, "nccl-sockets"),
        ({"via": "IB/{nic}"}, "nccl-no-gdr"),
        ({"inside": "SHM/direct/direct"}, "nccl-no-p2p"),
        ({"nvls": 0}, "nccl-no-nvls"),
        ({"nics": (0, 4)}, "nccl-nics-unused"),
        ({"nic_of": lambda gpu: gpu ^ 4}, "nccl-far-nic"),
    ],
)
def test_with_the_topology_the_effect_is_a_figure(write, cluster, odd, rule):
    [finding] = [finding for finding in check_log(write(job(**odd)), cluster) if finding.rule == rule]
    assert (finding.host, "GB/s in place of" in finding.effect) == ("node2", True)


def test_signs_that_are_no_fault(judge, read):
    assert judge(log_of("n", hosts=1, more=["Using network Socket", "use ring PXN 0 GDR 0"])) == set()
    assert judge(job(more=["NET/Plugin: Could not find: libnccl-net.so"])) == set()
    assert judge(log_of("n", hosts=1, inside="SHM/direct/direct")) == set()
    on_pcie = read(*PCIE.but(gpus=8).smi().values())
    assert judge(log_of("n", hosts=1, inside="SHM/direct/direct", nvls=0), on_pcie) == set()
    sends_alone = job(via="IB/{nic}").replace("[receive]", "[send]")
    assert judge(sends_alone) == set()


@pytest.mark.parametrize(
    ("warning", "rule"),
    [
        ("misc/shmutils.cc:72 NCCL WARN Error while creating shared memory segment /dev/shm/nccl-x", "nccl-shm"),
        ("ibvwrap.cc:9 NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory", "nccl-memlock"),
        ("net_ib.cc:9 NCCL WARN NET/IB : Got completion from peer x with error 12, opcode 0", "nccl-unreachable"),
    ],
)
def test_warnings_with_a_known_cause(judge, warning, rule):
    assert judge(f"{job()}node1:100:200 [0] {warning}\n") == {("node1", rule)}


def each_line(change):
    return lambda log: "".join(change(line) + "\n" for line in log.splitlines())


@pytest.mark.parametrize(
    "as_saved",
    [
        each_line(lambda line: f"[1,3]<stdout>:{line}"),
        each_line(lambda line: f"[default0]:{line}"),
        each_line(lambda line: f"\x1b[36m(Worker pid=7, ip=192.0.2.9)\x1b[0m {line}"),
        each_line(lambda line: f"2026-01-02T03:04:05.678Z 12: {line}"),
        each_line(lambda line: json.dumps({"log": line + "\n"}).replace(">", "\\u003e")),
        each_line(lambda line: f"loss 0.13 \r{line}\r"),
        lambda log: log.encode("utf-16"),
        lambda log: b"\xff\xfe\x80 binary\n" + log.encode(),
        lambda log: log.replace("\n", " "),
    ],
)
def test_prefixes_and_encodings_change_nothing(judge, as_saved):
    log = job(via="IB/{nic}")
    assert judge(as_saved(log)) == judge(log) != set()


def test_a_torn_line_raises_no_alarm_and_makes_no_host(judge):
    log = job()
    for offset in range(0, len(log) - 200, 97):
        start = log.index("\n", offset) + 1
        line = log[start : log.index("\n", start) + 1]
        assert judge(log[:offset] + line + log[offset:]) == set(), offset


def test_memory_does_not_grow_with_the_log(write):
    def peak_bytes(repeats):
        path = write(job() * repeats + "x" * 20_000 * repeats)
        tracemalloc.start()
        check_log(path)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    peak_bytes(1)
    assert peak_bytes(100) < 1.5 * peak_bytes(10)


def test_a_log_without_channels_proves_nothing_and_says_so(write):
    short = write("".join(line for line in job().splitlines(True) if "Channel" not in line))
    with pytest.warns(TopologyWarning, match="no channel line"):
        assert check_log(short) == []
    assert "too little evidence to tell" in gputopo("check", "--log", short).stdout


def test_what_is_no_log_is_refused(write):
    with pytest.raises(TopologyError, match="NCCL_DEBUG=INFO"):
        check_log(write("Epoch 1\n"))


def test_the_command_takes_standard_input_and_a_file_for_each_host(write):
    piped = gputopo("check", "--log", "-", "--json", input=(ROOT / "examples/nccl.log").read_text())
    assert [finding["rule"] for finding in json.loads(piped.stdout)] == ["nccl-no-gdr"]
    files = [write(log_of(f"n{n}", n, 3, version="2.19.3" if n == 1 else "2.26.2")) for n in range(3)]
    assert "n1 [nccl-odd-host]" in gputopo("check", *(f"--log={file}" for file in files)).stdout


TREE = """=== System : maxBw 48.0 totalBw 370.8 ===
CPU/0-0 (1/1/3)
+ PCI[48.0] - PCI/0-11000 (1000c03010000000)
              + PCI[48.0] - GPU/0-13000 (0)
                            + NVL[370.8] - NVS/0-0
              + PCI[48.0] - NIC/0-14000
                            + NET[50.0] - NET/0-0 (1/1/50.000000)
+ PCI[48.0] - PCI/0-21000 (1000c03010000000)
              + PCI[48.0] - GPU/0-23000 (1)
                            + NVL[370.8] - NVS/0-0
=========================================="""


def tree_of(host):
    said = ["NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:192.0.2.1<0>", *TREE.splitlines()]
    return [f"{host}:100:200 [0] NCCL INFO {text}\n" for text in said]


def test_the_tree_is_evidence(read):
    t = read("".join(tree_of("n1")))
    assert [gpu.pci for gpu in t.hosts[0].gpus] == ["0000:13:00.0", "0000:23:00.0"]
    assert topology.path(t, 0, 1)[:2] == ("NV18", 450)
    assert topology.path(t, 0, "n1/mlx5_0").kind == "PIX"


def test_the_trees_of_several_hosts_are_a_cluster(write):
    interleaved = write("".join(line for both in zip(tree_of("n1"), tree_of("n2")) for line in both))
    assert {host.name: len(host.gpus) for host in topology.read_cluster(interleaved).hosts} == {"n1": 2, "n2": 2}


def test_a_tree_that_is_cut_off_is_refused(read):
    with pytest.raises(TopologyError, match="cut off"):
        read("".join(tree_of("n1")[:-4]))


def test_lost_gpudirect_is_priced_without_known_host_bridges():
    t = topology.read_cluster(*sorted(ROOT.glob("examples/cluster/*.xml")))
    [finding] = check_log(ROOT / "examples/nccl.log", t)
    assert "GB/s in place of" in finding.effect


def test_a_failure_that_no_rule_knows_is_quoted(write):
    def report(warning, then="NCCL INFO transport/p2p.cc:651 -> 1"):
        log = f"{job()}node1:100:200 [0] p2p.cc:240 NCCL WARN {warning}\nnode1:100:200 [0] {then}\n"
        return " ".join(gputopo("check", "--log", write(log)).stdout.split())

    assert 'why NCCL failed on node1 with "no handle"' in report("no handle")
    assert "why NCCL failed" not in report("NUMA balancing is on", then="NCCL INFO Connected all rings")
    assert "why NCCL failed" not in report("Error while creating shared memory segment")
