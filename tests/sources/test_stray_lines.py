"""With a foreign line put in anywhere, or a line repeated, every text reader gives the same or names the line."""

import random
import re
import warnings

import pytest

import topology
from tests.sources import test_fabric, test_pasted
from tests.support.fakes import ROOT, SHARED
from tests.support.machines import MIG
from tests.vendors.amd import test_amd
from tests.vendors.nvidia import test_smi_readings
from topology import TopologyError

FOREIGN = (
    "WARNING: infoROM is corrupted at gpu 0000:3B:00.0",
    "srun: job 12 has been allocated resources",
    "bash: warning: setlocale: LC_ALL: cannot change locale (en_US.UTF-8)",
    "Connection to node7 closed.",
)
TRIALS = 40
HOSTS = {
    **{options: text for options, text in test_pasted.OUTPUTS.items() if options != "topo -p2p r"},
    "csv": test_pasted.CSV,
    "slices": MIG.smi()["-L"],
    "table": test_smi_readings.table([MIG.name] * 4),
    "rocminfo": test_amd.agent(1) + test_amd.agent(2, bus=6) + "*** Done ***\n",
}
FABRICS = {
    "topology.conf": test_fabric.TREE,
    "topology.yaml": test_fabric.YAML,
    "scontrol": test_fabric.SCONTROL,
    "ibnetdiscover": test_fabric.records(),
    "ibnetdiscover -p": test_fabric.port_list(),
}


def outcome(reader, file):
    """The result, or None, and all that was said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return reader(file), " ".join(str(warning.message) for warning in caught)
        except TopologyError as error:
            return None, str(error)


def surprises(reader, text, file, trials=TRIALS):
    """The changes that gave another result, without a message that has a line's number near the change."""
    file.write_text(text)
    clean, _ = outcome(reader, file)
    lines = text.splitlines()
    chance = random.Random(len(text))
    found = []
    for _ in range(trials if clean else 0):
        place = chance.randrange(len(lines))
        extra = chance.choice((chance.choice(FOREIGN), lines[place]))
        file.write_text("\n".join([*lines[:place], extra, *lines[place:], ""]))
        if (
            extra == lines[place]
            and re.match(r"[\w. ]+[,;]", lines[0])
            and not re.search("index|uuid|bus_id", lines[0])
        ):
            continue  # in a CSV that does not say which GPU a row is of, a repeated row is one more GPU
        result, said = outcome(reader, file)
        named = [int(number) for number in re.findall(rf"(?:{file.name}:|lines? )([0-9]+)", said)]
        if result != clean and not any(abs(number - 1 - place) <= 2 for number in named):
            found.append((place + 1, extra, said))
    return found


@pytest.mark.parametrize("name", HOSTS)
def test_readers_of_hosts(tmp_path, name):
    assert surprises(topology.read, HOSTS[name], tmp_path / "saved") == []


@pytest.mark.parametrize("name", FABRICS)
def test_readers_of_fabrics(tmp_path, name):
    assert surprises(topology.read_fabric, FABRICS[name], tmp_path / "saved") == []


def test_the_reader_of_nccl_tests(tmp_path):
    cluster = topology.merge(
        [topology.read(ROOT / f"examples/cluster/{n}.xml", hostname=n) for n in ("node1", "node2")]
    )

    def corrections(file):
        return topology.calibrate(cluster, file).calibrations

    assert surprises(corrections, (ROOT / "examples/all_reduce.log").read_text(), tmp_path / "saved") == []


@pytest.mark.parametrize(
    "file",
    sorted(SHARED.glob("corpus/*/*/*.txt")) + sorted(SHARED.glob("corpus/*/*/*.csv")),
    ids=lambda file: f"{file.parent.name}/{file.name}",
)
def test_real_outputs(tmp_path, file):
    assert surprises(topology.read, file.read_text(errors="replace"), tmp_path / "saved", trials=10) == []


INDEXED = "index, name, memory.total [MiB]\n0, NVIDIA L4, 23034 MiB\n1, NVIDIA L4, 23034 MiB\n"
LISTED = "GPU 0: NVIDIA L4 (UUID: GPU-12ab)\n"


@pytest.mark.parametrize(
    "text",
    [
        "name, memory.total [MiB]\n" + "NVIDIA L4, 23034 MiB\n" * 2 + "me@box:~$ again\n" + "NVIDIA L4, 9 MiB\n" * 2,
        INDEXED + "pid, process_name, used_gpu_memory [MiB]\n4312, python3, 2000 MiB\n",
        INDEXED + "Hi all, we use CUDA 12.4, any ideas?\n",
        INDEXED + "me@box:~$ cat log.csv\nepoch,loss,acc\n2,0.51,0.91\n",
        INDEXED.replace("\n1,", "\nme@box:~$ \n1,"),
        "index, name, uuid\n0, NVIDIA L4, omitted\n1, NVIDIA L4, X\n",
        LISTED + "GPU 1: NVIDIA L4 (UUID: GPU-34cd)\nGPU 0: NVIDIA L4 is busy\n",
        *(f"{LISTED}GPU 1: NVIDIA L4 {tail}\n" for tail in ("[redacted]", "<uuid removed>", "UUID: ***")),
    ],
)
def test_other_output_and_masks_neither_add_a_gpu_nor_lose_one(read, text):
    assert [gpu.model for gpu in read(text).hosts[0].gpus] == ["NVIDIA L4"] * 2


def test_what_may_be_one_more_gpu_is_named(read):
    with pytest.warns(topology.TopologyWarning, match="input0:2: this may be the line of one more GPU"):
        read(LISTED + "GPU 1: NVIDIA L4 and so on\n")
