"""nvidia-smi's plain table, and the readings that stand for a fault or a doubt."""

import pytest

import topology
from tests.support.machines import H100
from topology import TopologyError, TopologyWarning

NAME = H100.name


def table(names, processes=True):
    rule = "+" + "-" * 60 + "+\n"
    rows = "".join(
        f"|   {n}  {name}      On  |   0000{H100.pci(n)} Off |       0 |\n"
        f"| N/A   31C    P0     72W /  700W |    12MiB /  81559MiB |  0%  Default |\n{rule}"
        for n, name in enumerate(names)
    )
    head = f"{rule}| NVIDIA-SMI 550.54.15     Driver Version: 550.54.15      CUDA Version: 12.4 |\n{rule}"
    return head + rows + f"| Processes:      |\n|    0   N/A  N/A   4321   C   python   12MiB |\n{rule}" * processes


@pytest.mark.filterwarnings("error")
def test_the_plain_table(read):
    (host,) = read(table([NAME, "NVIDIA H100 80GB..."])).hosts
    assert [(gpu.model, gpu.pci, gpu.memory_bytes >> 20) for gpu in host.gpus] == [
        (NAME, H100.pci(0), 81559),
        (None, H100.pci(1), 81559),
    ]
    assert (host.software.driver, host.software.cuda) == ("550.54.15", "12.4")


def test_the_plain_table_gives_a_matrix_its_rates(read):
    assert topology.path(read(table([NAME] * 8), H100.smi()["topo -m"]), 0, 7)[:2] == ("NV18", 450)


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (table([NAME], processes=False), "may be cut off"),
        ("\n".join(H100.smi()["nvlink -s"].splitlines()[:-3]), "fewer links than the one before"),
        ("name, memory.used [MiB], memory.total [MiB]\n" + f"{NAME}, 1 MiB, 81559 MiB\n" * 3, "second sample"),
        ("GPU models and configuration: AMD Instinct MI300X (gfx942)", "only the first GPU"),
        (table([NAME]).replace("Default |\n", "Default |\n|    |    |  Enabled |\n"), "MIG is on"),
    ],
    ids=["table", "links", "loop", "rocm", "mig"],
)
def test_a_count_that_may_be_wrong_is_warned_of(read, text, doubt):
    with pytest.warns(TopologyWarning, match=doubt):
        read(text)


@pytest.mark.parametrize("cell", ["[GPU is lost]", "[Unknown Error]"])
@pytest.mark.parametrize("indexed", [True, False])
def test_a_lost_gpu_in_a_csv_is_a_problem_and_hides_no_other(read, cell, indexed):
    rows = [("name", "memory.total [MiB]"), (NAME, "81559 MiB"), (cell, cell), (NAME, "81559 MiB")]
    t = read("".join(f"{n}, " * indexed + ", ".join(row) + "\n" for n, row in zip(("index", 0, 1, 2), rows)))
    assert ([gpu.id for gpu in t.hosts[0].gpus], [p.device for p in t.problems]) == (["gpu0", "gpu2"], ["gpu1"])


@pytest.mark.parametrize(("status", "state"), [("Success", "ready"), ("N/A", "ready"), ("Unknown Error", "failed")])
def test_the_fabrics_status(read, status, state):
    assert read(H100.smi()["-q -x"].replace("Success", status)).hosts[0].gpus[0].fabric_state == state


def labelled(*labels):
    return "".join(f"{label} {line}\n" for label in labels for line in ("index, name", f"0, {NAME}"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (labelled("gpu-node1:", "gpu-node2:"), "output of gpu-node1, gpu-node2"),
        (f"index, name\n0, {NAME}\n0, NVIDIA L40S\n", "input0:3: .* two hosts"),
    ],
)
def test_several_hosts_are_not_taken_for_one(read, text, message):
    with pytest.raises(TopologyError, match=message):
        read(text)


@pytest.mark.parametrize("labels", [("0:", "1:"), ("[default0]:", "[default1]:"), ("rank0:", "rank1:"), ("node1:",)])
def test_processes_of_one_host_are(read, labels):
    assert len(read(labelled(*labels)).hosts[0].gpus) == 1


def test_a_gpu_without_a_name_in_the_plain_table_is_lost(read):
    assert [problem.device for problem in read(table([NAME, "ERR!"])).problems] == ["gpu1"]


@pytest.mark.parametrize("following", ["[me@node1 ~]$", "(base) me@node1:~$ ls", "[section]"])
@pytest.mark.parametrize("first", [("serial", "165"), ("name", NAME)])
def test_what_follows_a_csv_is_no_row(read, first, following):
    assert len(read(f"{first[0]}, uuid, memory.total\n{first[1]}, GPU-1, 81559\n{following}\n").hosts[0].gpus) == 1
