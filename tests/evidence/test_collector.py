"""The collector's script, run by real shells on this machine and on made-up ones."""

import os
import re
import shutil
import subprocess
from fnmatch import fnmatchcase

import pytest

import topology
from tests.support import machines
from tests.support.fakes import clean_environment, gputopo
from tests.support.fleet import FakeHost, lost_gpu, save_tool, save_tree
from tests.support.sysfs import amd, hgx
from topology import TopologyError
from topology.evidence.collector import all_wanted, script
from topology.host.detection import view_of
from topology.model.document import assemble
from topology.model.setup import Setup
from topology.system.interface import UNANSWERED, CommandResult
from topology.system.wanted import BinaryFiles, Command, Files, Links, Listings, LongFile


def nvidia(machine=machines.H100, fault=None):
    host = FakeHost("node1", 1, machine)
    if fault:
        fault(host)
    return host.tree(), host.smi()


def bonded_roce_in_a_pod():
    tree = hgx(machines.H100, lambda nic: {"layer": "Ethernet"})
    first = tree.links["/sys/class/infiniband/mlx5_0"].removesuffix("/infiniband/mlx5_0")
    tree.interface(first, "ens1", 200_000, bond="bond0")
    tree.interface(first, "ens2", 200_000, bond="bond0")
    tree.device_nodes("mlx5_0", "mlx5_1")
    return tree, machines.H100.smi()


def instinct(**options):
    tree = amd(**options)
    tree.write("/opt/rocm/.info", version="6.4.1-83")
    tree.write("/sys/module/amdgpu", version="6.12.12")
    return tree, None


HOSTS = {
    "h100": nvidia,
    "gb200": lambda: nvidia(machines.GB200),
    "pcie": lambda: nvidia(machines.PCIE),
    "mig": lambda: nvidia(machines.MIG),
    "lost-gpu": lambda: nvidia(fault=lost_gpu),
    "no-tools": lambda: (hgx(machines.H100), None),
    "bond": bonded_roce_in_a_pod,
    "mi300x": instinct,
    "mi300x-cpx": lambda: instinct(buses=(5, 0x46), partitions=8),
}


def as_live(tree, smi):
    """The machine, for probes that ask it directly. It has no NVML."""
    system = tree.system()
    system.has_drivers = True

    def run(program, *options):
        return CommandResult(0, smi[" ".join(options)]) if smi and program == "nvidia-smi" else None

    system.run = run
    return system


def without_processes(t):
    """A made-up machine has no process whose limits could be read."""
    [host] = t.hosts
    setup = host.setup and host.setup.replace(processes=())
    return assemble([host.replace(setup=None if setup == Setup() else setup)])


@pytest.fixture
def collect(tmp_path):
    """Runs the collector on a tree with the outputs of nvidia-smi, and gives the file of what it printed."""

    def run(tree, smi, shell=("sh",), programs=None, timeout_s=60, prepare=None, **variables):
        root = save_tree(tree, tmp_path / "root")
        tools = tmp_path / "bin"
        tools.mkdir()
        for name in ("awk", "grep", "od", "sed", "sleep"):  # and no vendor's tool that this machine may have
            (tools / name).symlink_to(shutil.which((programs or {}).get(name, name)))
        if smi:
            save_tool(tools, "nvidia-smi", smi)
        if prepare:
            prepare(root)
        command = [shutil.which(shell[0]), *shell[1:], "-s", root]
        environment = {"PATH": str(tools), **variables}
        ended = subprocess.run(
            command, input=script(timeout_s).encode(), env=environment, capture_output=True, check=True, timeout=50
        )
        assert ended.stderr == b""
        (tmp_path / "output.txt").write_bytes(ended.stdout)
        return tmp_path / "output.txt"

    return run


@pytest.mark.parametrize("name", HOSTS)
def test_it_gives_the_graph_of_the_live_host(collect, name):
    tree, smi = HOSTS[name]()
    live = assemble([view_of(as_live(tree, smi)).host])
    assert live.hosts[0].gpus
    assert without_processes(topology.read(collect(tree, smi))) == without_processes(live)


@pytest.mark.full
@pytest.mark.parametrize("name", ["h100", "mi300x"])
@pytest.mark.parametrize(
    ("shell", "programs"),
    [
        (["dash"], {"awk": "mawk"}),
        (["bash", "--posix"], {"awk": "gawk"}),
        (["busybox", "sh"], dict.fromkeys(["awk", "grep", "od", "sed", "sleep"], "busybox")),
    ],
    ids=["dash", "bash", "busybox"],
)
def test_so_it_does_under_every_shell(collect, name, shell, programs):
    tree, smi = HOSTS[name]()
    live = assemble([view_of(as_live(tree, smi)).host])
    assert without_processes(topology.read(collect(tree, smi, shell, programs))) == without_processes(live)


def test_so_it_does_on_this_machine(fakes, write, detect):
    live = detect(machines.H100, nvml=False)
    printed = gputopo("collector").stdout
    output = subprocess.run(["sh"], input=printed.encode(), env=detect.environment, capture_output=True, check=True)
    collected = topology.read(write(output.stdout))
    if not shutil.which("ip"):
        live = assemble([live.hosts[0].replace(address=None)])
    assert len(live.ranks) == 8
    assert without_processes(collected) == without_processes(live)
    [of_collector], [of_detect] = collected.hosts[0].setup.processes, live.hosts[0].setup.processes
    assert of_collector == of_detect.replace(collector=True)


def wanted_patterns():
    """Each question that the table answers, as the name of a method of `System` and a pattern of its argument."""
    for row in all_wanted():
        match row:
            case Files():
                yield from (("read", f"{row.folders}/{name}") for name in row.names.split())
            case LongFile():
                yield "read", row.path
            case BinaryFiles():
                yield "read", f"{row.folders}/{row.name}"
            case Listings():
                yield "entries", row.folders
            case Links():
                yield "resolve", row.paths
            case Command():
                yield "run", row.line


@pytest.mark.parametrize("name", HOSTS)
def test_the_table_has_all_that_the_probes_ask(name):
    """Even a file that the made-up host lacks, and whose loss no graph would show."""
    system = as_live(*HOSTS[name]())
    asked = set()

    def noting(method, answer):
        return lambda *words: asked.add((method, " ".join(words))) or answer(*words)

    for method in ("read", "entries", "resolve", "run"):
        setattr(system, method, noting(method, getattr(system, method)))
    view_of(system)
    asked.discard(("entries", UNANSWERED))
    for method, pattern in wanted_patterns():
        with_defaults = re.sub(r"\$\{\w+:-(.*?)\}", r"\1", pattern)
        asked -= {(method, question) for _, question in asked if fnmatchcase(question, with_defaults)}
    assert asked == set()


def test_variables_name_the_host_and_select_its_gpus(collect):
    t = topology.read(collect(*nvidia(), GPUTOPO_HOSTNAME="rack-7", CUDA_VISIBLE_DEVICES="5,2"))
    assert [(rank.host, rank.gpu) for rank in t.ranks] == [("rack-7", "gpu5"), ("rack-7", "gpu2")]


def test_it_prints_no_secret_and_no_ones_command_line(collect):
    tree, smi = nvidia()
    smi["-q -x"] = re.sub("<process_name>.*</process_name>", r"\n\g<0>\n", smi["-q -x"])  # as nvidia-smi lays it out
    output = collect(tree, smi, API_TOKEN="hunter2").read_text()
    assert "<process_info>" in output
    assert not re.search("hunter2|/home/someone", output)


def test_a_hung_tool_is_cut_off_and_not_run_again(collect, tmp_path):
    def hang(_):
        (tmp_path / "bin/nvidia-smi").write_text(f"#!/bin/sh\necho $$ >>{tmp_path}/started\nexec sleep 600\n")

    t = topology.read(collect(*nvidia(), timeout_s=1, prepare=hang))
    assert [(problem.kind, "did not answer" in problem.message) for problem in t.problems] == [("driver", True)]
    assert (len(t.hosts[0].gpus), len(t.hosts[0].nics)) == (8, 9)
    assert len((tmp_path / "started").read_text().split()) == 1


def test_a_hung_device_costs_no_other_its_answers(collect):
    def hang(root):
        rate = root / "sys/class/infiniband/mlx5_2/ports/1/rate"
        rate.unlink()
        os.mkfifo(rate)

    t = topology.read(collect(*nvidia(), timeout_s=20, prepare=hang))
    assert ["mlx5_2" in problem.message for problem in t.problems] == [True]
    assert [nic.rate_gbit_s for nic in t.hosts[0].nics].count(400) == 7


@pytest.mark.full
def test_it_writes_nothing_and_uses_no_network(tmp_path):
    tree, smi = nvidia()
    save_tool(tmp_path / "bin", "nvidia-smi", smi)
    environment = clean_environment() | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    trace = ["strace", "-f", "-o", tmp_path / "calls", "-e", "trace=%file,%network"]
    command = [*trace, "sh", "-s", save_tree(tree, tmp_path / "root")]
    subprocess.run(command, input=script().encode(), env=environment, capture_output=True, check=True)
    calls = (tmp_path / "calls").read_text()
    assert "max_link_speed" in calls
    assert set(re.findall(r'"([^"]*)", O_(?:WRONLY|RDWR)', calls)) <= {"/dev/null", "/dev/tty"}
    assert not re.findall(r"(?m)^\d+ +(?:creat|mk|unlink|rename|rmdir|symlink|link|f?chmod|truncate).*", calls)
    assert "socket(AF_INET" not in calls


@pytest.mark.full
def test_shellcheck_finds_nothing():
    checked = subprocess.run(["shellcheck", "-"], input=script(), capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stdout) == (0, "")


def test_a_script_that_arrives_in_part_does_nothing():
    text = script()
    for length in (len(text) // 3, len(text) // 2, len(text) - 20, len(text) - 3):
        assert subprocess.run(["sh"], input=text[:length], capture_output=True, text=True, check=False).stdout == ""


def test_a_missing_program_is_named(tmp_path):
    ended = subprocess.run(["/bin/sh"], input=script(), env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (1, "the collector needs awk, which is not installed\n")


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda text: f"Welcome to Ubuntu 22.04\nLast login: today\n{text}Connection to node1 closed.\n".encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: "".join(f"    {line}\n" for line in text.splitlines()).encode(),
        lambda text: "".join(f"> {line}\n" for line in text.splitlines()).encode(),
        lambda text: "".join(f"2026-01-05T10:00:00.123Z {line}\n" for line in text.splitlines()).encode(),
    ],
    ids=["banner", "crlf", "utf-16", "indented", "quoted", "timestamps"],
)
def test_its_output_is_read_as_people_save_it(collect, read, as_saved):
    clean = collect(*nvidia())
    assert read(as_saved(clean.read_text())) == topology.read(clean)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: lines[:300], "cut off after 299 lines"),
        (lambda lines: lines[1:], "the start of the collector's output is missing"),
        (lambda lines: lines[:50] + lines[51:], r"printed \d+ lines, but \d+ are here"),
        (lambda lines: [line.replace("collector 1", "collector 2") for line in lines], "upgrade gputopo"),
        (lambda lines: [line.replace("hostname=", "hostname") for line in lines], "is damaged"),
    ],
)
def test_an_output_that_is_not_whole_is_refused(collect, read, damage, message):
    lines = collect(*nvidia()).read_text().splitlines(keepends=True)
    with pytest.raises(TopologyError, match=message):
        read("".join(damage(lines)))


@pytest.mark.parametrize("seconds", ["0", "nan", "1e9"])
def test_a_time_limit_that_is_none_is_refused(seconds):
    result = gputopo("collector", "--timeout", seconds)
    assert (result.returncode, result.stdout) == (2, "")
