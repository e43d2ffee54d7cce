"""Text as people have it gives the clean file's result, or a message with the file, line and cause."""

import gzip
import textwrap

import pytest

import topology
from tests.support.fakes import ROOT, gputopo
from tests.support.machines import BRIDGED, H100, MIG, matrix
from topology import TopologyError, TopologyWarning, path

OUTPUTS = BRIDGED.smi()
TOPO = OUTPUTS["topo -m"].replace("\x1b[4m", "").replace("\x1b[0m", "")
CSV = "index, name, memory.total [MiB], pcie.link.gen.max\n" + "".join(
    f"{n}, {BRIDGED.name}, 81559 MiB, 5\n" for n in range(4)
)
WHOLE = TOPO + OUTPUTS["nvlink -s"] + OUTPUTS["-L"] + OUTPUTS["-q -x"] + CSV


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True))


DAMAGE = {
    "tabs to stops": str.expandtabs,
    "tabs to one space": lambda text: text.replace("\t", " "),
    "no-break spaces": lambda text: text.replace("\t", "\xa0\xa0"),
    "indented": lambda text: textwrap.indent(text, "      "),
    "stripped": str.strip,
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "crlf and bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-le"),
    "fenced": lambda text: f"My machine:\n\n```console\nme@box:~$ nvidia-smi topo -m\n{text}```\nThanks!",
    "quoted": prefixed("> > "),
    "commented": prefixed("# "),
    "srun -l": prefixed(" 3: "),
    "pdsh": prefixed("node07: "),
    "mpirun": prefixed("[1,0]<stdout>:"),
    "timestamps": prefixed("2026-01-02T03:04:05.678Z "),
    "log lines": prefixed("[2026-01-02 03:04:05] "),
    "interleaved ranks": lambda text: "".join(f"{n}: {line}\n" for line in text.splitlines() for n in (0, 1)),
    "vllm log": prefixed("INFO 01-02 03:04:05 [env.py:12] "),
    "python log": prefixed("2026-01-02 03:04:05,123 - root - INFO - "),
    "syslog": prefixed("Jan  2 03:04:05 box probe[12]: "),
    "date": prefixed("[Thu Jan  2 03:04:05 UTC 2025] "),
    "tight quotes": prefixed(">"),
    "partly labelled": lambda text: text.replace(TOPO, prefixed("0: ")(TOPO)),
    "chatter": lambda text: text + "Hi, any idea why?\n",
    "twice": lambda text: text * 2,
    "gzipped": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_ordinary_damage_changes_nothing(read, damage):
    assert read(DAMAGE[damage](WHOLE)) == read(WHOLE)


def test_outputs_give_the_same_in_one_file_as_apart_and_in_any_order(read):
    pieces = [TOPO, OUTPUTS["nvlink -s"], OUTPUTS["-L"], OUTPUTS["-q -x"], CSV]
    assert read(*pieces) == read(*reversed(pieces)) == read(WHOLE)
    assert path(read(WHOLE), 0, 1)[:2] == ("NV12", 300)


def test_standard_input(write):
    assert (
        gputopo("detect", "--from", "-", input=WHOLE).stdout == gputopo("detect", "--from", write(WHOLE)).stdout != ""
    )


@pytest.mark.parametrize(
    "variant",
    [
        OUTPUTS["topo -m"],
        OUTPUTS["topo -m"].replace("\x1b", ""),
        TOPO.replace("SYS\tSYS", "SYSSYS").replace("GPU0\tGPU1", "GPU0GPU1"),
        "".join(f"|{line.replace(chr(9), ' | ')}|\n" for line in TOPO.splitlines()[:5]),
    ],
    ids=["colour", "half-stripped colour", "fused cells", "markdown table"],
)
def test_forms_of_a_matrix(read, variant):
    assert read(variant) == read(TOPO)


@pytest.mark.parametrize(
    "saved",
    [
        CSV.replace(", ", ";").replace("\n", ";;\n"),
        CSV.replace(", ", "\t"),
        "GPUs,,,\n\n" + CSV.replace("81559 MiB", '"81,559"'),
        "".join('"' + line.replace(", ", '","') + '"\n' for line in CSV.splitlines()),
    ],
)
def test_csv_as_a_spreadsheet_saves_it(read, saved):
    assert read(saved) == read(CSV)


def test_an_environment_report_names_the_gpus(read):
    names = "".join(f"GPU {n}: {BRIDGED.name}\n" for n in range(4))
    t = read(f"GPU models and configuration:\n{names}Nvidia driver version: 570.1\nGPU Topology:\n{TOPO}")
    assert (path(t, 0, 1).bandwidth_gbyte_s, t.hosts[0].software.driver) == (300, "570.1")


@pytest.mark.parametrize(
    ("tail", "cpus", "numa"),
    [("0-3\t0-1\t\tN/A", 4, (0, 1)), ("0-3\t\tN/A\t\tN/A", 4, ()), ("\t1\t\tN/A", 0, (1,)), ("\t\t\tN/A", 0, ())],
)
def test_affinity_is_optional_and_may_be_a_set(read, tail, cpus, numa):
    gpu = read(matrix(["GPU0"], None, [tail])).hosts[0].gpus[0]
    assert (len(gpu.cpus), gpu.numa) == (cpus, numa)


def test_fused_affinity_is_left_unknown_with_a_warning(read):
    with pytest.warns(TopologyWarning, match="input0:2: CPU and NUMA cells are fused"):
        gpu = read(matrix(["GPU0"], None, ["0-31,64-950\t\tN/A"])).hosts[0].gpus[0]
    assert (gpu.cpus, gpu.numa) == ((), ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOPO[: TOPO.index("GPU3\tSYS")], r"input0:4: .*cut off before GPU3"),
        (TOPO[: TOPO.index("GPU3\tSYS") + 12], r"input0:5: GPU3 has 2 of 4 cells"),
        (TOPO[: TOPO.rindex("\t\tN/A")], r"input0:5: .*cut off inside its affinity"),
        (TOPO.partition("\n")[2], r"input0:1: .*header line is missing"),
        (TOPO.replace("NV12", "NV4", 1), r"input0:3: GPU1 to GPU0 is NV12, but NV4"),
        (TOPO.replace("SYS", "ICN2"), r"input0:2: .*'ICN2' is no cell"),
        (TOPO + TOPO.replace("NV12", "PIX"), r"input0:1 and .*input0:\d+ are different matrices"),
        (TOPO + H100.smi()["-L"], r"input0:\d+ and .*input0:1 disagree on the number of GPUs"),
        (OUTPUTS["-L"] + BRIDGED.but(serial="b").smi()["-L"], r"input0:1 and .*input0:5 disagree on a GPU's UUID"),
        (OUTPUTS["-q -x"][:-40], r"input0:3: the XML is cut off"),
        (CSV[:-16], r"input0:5: 2 cells, where the header has 4"),
        (CSV.partition("\n")[2], "without a header"),
        ("name, memory.total [MiB]\nNVIDIA L4, 23034 MiB\nNVIDIA L4, 230", "input0:3: .*cut off"),
        ("timestamp, name, memory.total\n" + "2026/01/02 03:04:05.6, NVIDIA L4, 23034\n" * 2, "second sample"),
        ("pid, name, used_gpu_memory [MiB], gpu_uuid\n7, python3, 9 MiB, GPU-1\n", "not the output"),
        (OUTPUTS["nvlink -s"].rpartition(" <inactive>")[0], "the line is cut off"),
        ("Model name: Xeon 1\nSocket(s): 2\nModel name: EPYC 2\n", "two different processors"),
        ("Failed to initialize NVML: Insufficient Permissions", "input0:1: .*Insufficient Permissions"),
        ("Unable to determine the device handle for GPU0000:C2:00.0: Unknown Error", "c2:00.0"),
        ("No devices were found", "No devices"),
        ("", "empty"),
        ("Dear team,", "not the output of any tool"),
    ],
)
def test_what_is_ambiguous_is_refused(read, text, message):
    with pytest.raises(TopologyError, match=message):
        read(text)


@pytest.mark.filterwarnings("error:skipped")
def test_a_comment_above_xml_gets_no_warning_and_other_text_does(read):
    xml = (ROOT / "examples/cluster/node1.xml").read_text()
    licence = "Copyright\nAll rights reserved.\nSee the licence.\n"
    read(f"<!--\n{licence}-->\n{xml}")
    with pytest.warns(TopologyWarning, match="skipped .*Copyright"):
        read(f"<!-- ours -->\n{licence}{xml}")


def test_an_unknown_file_is_skipped_beside_others(read):
    with pytest.warns(TopologyWarning, match="skipped .*input0"):
        assert read("Filesystem  Size  Used\n/dev/sda1  9G  1G\n", TOPO) == read(TOPO)


def test_a_pcie_only_matrix_adds_what_nvlink_hid(read):
    labels = [f"GPU{n}" for n in range(4)]
    pcie_view = matrix(labels, BRIDGED.distance).replace("  NV#  = A set of # NVLinks\n", "")
    assert not read(pcie_view).hosts[0].gpus[0].peers_known
    both = read(pcie_view, TOPO)
    layout = both.hosts[0].layout
    assert (path(both, 0, 1).kind, layout.uplinks["gpu0"].b) == ("NV12", layout.uplinks["gpu1"].b)


def test_a_text_log_is_read_by_heading_even_without_indentation(read):
    log = """Driver Version : 610.1 [Deprecated; see KMD Version]\nAttached GPUs : 1\nGPU 00000000:13:00.0
        Product Name : NVIDIA GB10\nMIG Device\nMultiprocessor count : 14\nFB Memory Usage\nTotal : 9728 MiB
        GPU UUID : GPU-1\nPCIe Generation\nMax : 4\nCurrent : 1\nLink Width\nMax : 16x\nCurrent : 4x
        FB Memory Usage\nTotal : N/A\nBAR1 Memory Usage\nTotal : 256 MiB"""
    (host,) = read(log).hosts
    gpu = host.gpus[0]
    assert (gpu.pcie_gen, gpu.pcie_width, gpu.memory_bytes, host.software.driver) == (4, 4, None, "610.1")
    assert (gpu.partitions[0].sm_count, gpu.partitions[0].memory_bytes) == (14, 9728 << 20)


def test_a_list_says_nothing_of_links(read):
    assert path(read(H100.smi()["-L"]), 0, 1) == topology.Path(None, None, None)
    assert len(read(MIG.smi()["-L"]).hosts[0].gpus[0].partitions) == 2


def test_far_ends_that_every_gpu_names_are_switches(read):
    links = "".join(f"\t Link {n}: Remote Device 00000000:0{n % 2 + 5}:00.0: Link 0\n" for n in range(18))
    assert path(read(H100.smi()["-L"].replace("\n", f"\n{links}")), 0, 7)[:2] == ("NV18", 450)


def test_a_list_in_the_middle_of_a_sentence_keeps_its_first_gpu(read):
    assert read(f"It prints `{OUTPUTS['-L'].strip()}`") == read(OUTPUTS["-L"])


def test_a_lost_gpu_between_csv_rows_loses_no_other(read):
    lines = CSV.splitlines()
    lines[2] = "Unable to determine the device handle for GPU1: 0000:23:00.0: Unknown Error"
    t = read("\n".join(lines))
    assert ([gpu.id for gpu in t.hosts[0].gpus], t.problems[0].pci) == (["gpu0", "gpu2", "gpu3"], "0000:23:00.0")


def test_a_report_on_rocm_names_the_gpus(read):
    t = read("ROCM available: True\nGPU 0,1: AMD Instinct MI300X\nROCM Version: 6.4\n")
    assert ([gpu.product for gpu in t.hosts[0].gpus], t.hosts[0].software.rocm) == (["MI300X"] * 2, "6.4")
