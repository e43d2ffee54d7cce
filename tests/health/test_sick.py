"""The counters in sysfs, how one reading is judged, and what `diff` makes of two."""

import os
import subprocess
import threading
from itertools import permutations

import pytest

import topology
from tests.support.fleet import save_tree
from tests.support.machines import H100
from tests.support.sysfs import amd, hgx
from topology.evidence.collector import script
from topology.health import rule_names, sick
from topology.model.counters import GROUPS, error_counts
from topology.model.document import with_hosts
from topology.model.storage import dumps
from topology.system import counter_files, live
from topology.system.deadline import Deadline
from topology.system.interface import UNANSWERED


def folder_of(tree, address):
    return tree.links[f"/sys/bus/pci/devices/{address}"]


def port_of(tree, nic, number=1):
    return f"{tree.links[f'/sys/class/infiniband/{nic}']}/ports/{number}"


def write_aer(tree, folder, correctable=0, nonfatal=0, fatal=0, unsupported=0):
    tree.write(
        folder,
        aer_dev_correctable=f"Receiver Error {correctable}\nTimeout 0\nTOTAL_ERR_COR {correctable}",
        aer_dev_nonfatal=f"Undefined 0\nUnsupReq {unsupported}\nTOTAL_ERR_NONFATAL {nonfatal + unsupported}",
        aer_dev_fatal=f"DLP {fatal}\nUnsupReq 0\nTOTAL_ERR_FATAL {fatal}",
    )


def counted(boot="a", guid=1, **counts):
    """A host whose mlx5_0 has these port counters, and 0 in the others."""
    tree = hgx(H100, lambda gpu: {"guid": 100 * guid + gpu})
    tree.write("/proc/sys/kernel/random", boot_id=boot)
    for subfolder, group in (("counters", "port"), ("hw_counters", "rdma")):
        tree.write(f"{port_of(tree, 'mlx5_0')}/{subfolder}", **{name: counts.get(name, 0) for name in GROUPS[group]})
    return tree


def with_ras(partitions=1, pages="", **counts):
    """AMD GPUs of which the first, gpu0, has these files."""
    tree = amd(partitions=partitions)
    files = dict.fromkeys(("umc_err_count", "gfx_err_count", "xgmi_wafl_err_count"), "ue: 0\nce: 0") | counts
    folder = f"{folder_of(tree, '0000:05:00.0')}/ras"
    tree.write(folder, **files)
    tree.files[f"{folder}/gpu_vram_bad_pages"] = pages.encode()
    return tree


def sickness(t):
    return [(finding.device, finding.severity, finding.rule) for finding in sick.sick_devices(t)]


def changes(before, after):
    return [str(change).partition("/")[2] for change in topology.diff(before, after)]


def with_errors(t, boot=None, uuid=None, **counts):
    """A document's first host, whose gpu0 has these counters."""
    host = t.hosts[0]
    state = host.gpu_states["gpu0"].replace(errors=error_counts(counts))
    states = host.gpu_states | {"gpu0": state.replace(uuid=uuid or state.uuid)}
    return with_hosts(t, [host.replace(gpu_states=states, boot_id=boot)])


@pytest.fixture
def gpus(read):
    return read(H100.smi()["-q -x"], H100.smi()["nvlink -s"])


def test_one_reading_of_a_ports_counters_is_no_fault(read):
    t = read(counted(link_downed=255, symbol_error=65535, rnr_nak_retry_err=3))
    assert (t.hosts[0].nic_states["mlx5_0"].errors["link_downed"], sickness(t)) == (255, [])
    assert t.hosts[0].nic_states["mlx5_1"].errors is None


def test_a_port_without_counters_leaves_them_unknown(read):
    errors = read(counted(symbol_error="N/A (no PMA)", roce_slow_restart=None)).hosts[0].nic_states["mlx5_0"].errors
    assert set(GROUPS["port"] + GROUPS["rdma"]) - set(errors) == {"symbol_error", "roce_slow_restart"}


def test_a_nics_ports_are_added_up(read):
    tree = counted(link_downed=1)
    tree.write(f"{port_of(tree, 'mlx5_0', 2)}/counters", link_downed=2)
    assert read(tree).hosts[0].nic_states["mlx5_0"].errors == {"link_downed": 3}


def test_uncorrectable_pcie_errors_count_at_either_end_of_a_link(read):
    tree = hgx(H100)
    write_aer(tree, folder_of(tree, H100.pci(0)), correctable=5000, unsupported=4)
    write_aer(tree, folder_of(tree, H100.pci(1)))
    write_aer(tree, os.path.dirname(folder_of(tree, H100.pci(1))), fatal=1)
    write_aer(tree, folder_of(tree, "0000:34:00.0"), nonfatal=2, unsupported=1)
    t = read(tree)
    assert sickness(t) == [("gpu1", "warning", "pcie-errors"), ("mlx5_2", "warning", "pcie-errors")]
    assert t.hosts[0].gpus[0].errors == {"aer_correctable": 5000, "aer_nonfatal": 0, "aer_fatal": 0}
    assert [gap.what for gap in sick.gaps(t.hosts[0])] == ["GPU errors"]


def test_the_kernels_counters_and_the_drivers_are_joined(read):
    tree = hgx(H100)
    write_aer(tree, folder_of(tree, H100.pci(0)), correctable=2)
    log = H100.smi()["-q -x"].replace("<pci>", "<pci><replay_counter>9</replay_counter>")
    assert read(tree, log).hosts[0].gpus[0].errors.text == "aer aer_correctable=2 pcie_replays=9"


@pytest.mark.parametrize("partitions", [1, 8])
@pytest.mark.parametrize(
    ("files", "severity"),
    [
        ({"umc_err_count": "ue: 0\nce: 900\nde: 0", "pages": "0x00000001 : 0x00001000 : R\n"}, None),
        ({"xgmi_wafl_err_count": "ue: 0\nce: 4"}, None),
        ({"umc_err_count": "Query currently inaccessible"}, None),
        ({"gfx_err_count": "ue: 1\nce: 0"}, "error"),
        ({"pages": "0x00000001 : 0x00001000 : R\n0x00000002 : 0x00001000 : P\n"}, "error"),
        ({"pages": "0x00000001 : 0x00001000 : F\n"}, "warning"),
    ],
)
def test_amds_counters_are_judged_alike(read, partitions, files, severity):
    assert sickness(read(with_ras(partitions, **files))) == ([("gpu0", severity, "gpu-memory")] if severity else [])


def test_amds_counters_rise_and_are_unknown_during_a_reset(read):
    before = read(with_ras(8))
    after = read(with_ras(8, umc_err_count="ue: 0\nce: 3", xgmi_wafl_err_count="ue: 1\nce: 1"))
    assert changes(before, after) == ["gpu0: correctable ECC errors 0 -> 3", "gpu0: xGMI errors 0 -> 2"]
    resetting = read(with_ras(8, umc_err_count="Query currently inaccessible"))
    assert resetting.hosts[0].gpus[0].errors == {"link_errors": 0}


def collect(root, timeout_s=60):
    command = ["sh", "-s", root]
    return subprocess.run(command, input=script(timeout_s), capture_output=True, text=True, check=True).stdout


def test_the_collector_fetches_every_counter(read, tmp_path):
    tree = with_ras(umc_err_count="ue: 1\nce: 2")
    write_aer(tree, folder_of(tree, "0000:05:00.0"), correctable=3, nonfatal=1, unsupported=2)
    tree.rdma("80 80:01.0 81:00.0", "mlx5_0")
    tree.write(f"{port_of(tree, 'mlx5_0')}/counters", **dict.fromkeys(GROUPS["port"], 4))
    tree.write(f"{port_of(tree, 'mlx5_0')}/hw_counters", **dict.fromkeys(GROUPS["rdma"], 0))
    collected, copied = read(collect(save_tree(tree, tmp_path / "host"))).hosts[0], read(tree).hosts[0]
    assert (collected.gpus[0].errors, collected.nics[0].errors) == (copied.gpus[0].errors, copied.nics[0].errors)
    assert (len(collected.gpus[0].errors), len(collected.nics[0].errors)) == (9, 10)


def test_a_counter_that_hangs_the_collector_is_unknown_and_no_problem(read, tmp_path):
    tree = with_ras()
    tree.rdma("80 80:01.0 81:00.0", "mlx5_0")
    tree.write(f"{port_of(tree, 'mlx5_0')}/counters", link_downed=1)
    root = save_tree(tree, tmp_path / "host")
    os.mkfifo(f"{root}{port_of(tree, 'mlx5_0')}/counters/symbol_error")
    t = read(collect(root, timeout_s=20))
    assert (t.problems, t.hosts[0].nics[0].errors) == ((), None)


def test_live_counters_that_hang_are_given_up_and_no_problem(monkeypatch):
    release = threading.Event()
    asked = []

    def read_file(path):
        asked.append(path.split("/")[4])
        if "stuck" in path:
            release.wait()
        return "7"

    def symbol_errors(system, nic):
        return system.read(f"/sys/class/infiniband/{nic}/ports/1/counters/symbol_error")

    monkeypatch.setattr(live, "_read_file", read_file)
    monkeypatch.setattr(counter_files, "_ALL_READS_S", 1.4)
    with live.LiveSystem(Deadline(100)) as system:
        assert [symbol_errors(system, nic) for nic in ("stuck", "stuck", "sound")] == [None, None, "7"]
        assert [symbol_errors(system, f"stuck{n}") for n in range(30)] == [None] * 30
        assert system.read("/sys/class/infiniband/sound/ports/1/state") == "7"
        assert system.entries(UNANSWERED) == []
    release.set()
    assert asked.count("stuck") == 1 and "stuck2" not in asked


def test_diff_lists_the_counters_that_rose(read):
    before = read(counted(symbol_error=5, link_downed=2, port_rcv_errors=9, roce_slow_restart=None))
    after = read(counted(symbol_error=412, link_downed=2, port_rcv_errors=1, roce_slow_restart=8))
    assert topology.diff(before, after) == [("host", "mlx5_0", "symbol_error", 5, 412)]


def test_diff_compares_no_counter_of_another_boot_or_another_card(read):
    before = read(counted(link_downed=1))
    assert changes(before, read(counted(boot="b", link_downed=2))) == []
    assert [line for line in changes(before, read(counted(guid=2, link_downed=2))) if "GUID" not in line] == []


def test_lifetime_counts_and_lasting_flags_are_compared_across_a_reboot(gpus):
    before = with_errors(gpus, "a", rows_remapped=1, remap_pending=1, pcie_replays=1, slowdown=0)
    after = with_errors(gpus, "b", rows_remapped=2, remap_pending=0, pcie_replays=4, slowdown=1)
    assert changes(before, after) == [
        "gpu0: rows remapped for uncorrectable errors 1 -> 2",
        "gpu0: row remapping pending yes -> no",
    ]


def test_a_swapped_gpu_inherits_no_history(gpus):
    after = with_errors(gpus, uuid=H100.uuid(9), rows_remapped=2)
    assert [change.what for change in topology.diff(with_errors(gpus, rows_remapped=0), after)] == ["UUID"]


def test_two_machines_counters_are_not_compared(read):
    trees = [hgx(H100), hgx(H100)]
    for count, tree in enumerate(trees):
        write_aer(tree, folder_of(tree, H100.pci(0)), correctable=count)
    assert changes(read(trees[0], hostname="a"), read(trees[1], hostname="b")) == []
    assert changes(read(trees[0]), read(trees[1])) == ["gpu0: correctable PCIe errors 0 -> 1"]


def test_a_link_that_came_back_brings_no_rise(read, gpus):
    one_down = read(H100.smi()["-q -x"], H100.smi()["nvlink -s"].replace("26.562 GB/s", "<inactive>", 1))
    after = with_errors(gpus, link_replays=50)
    assert changes(with_errors(gpus, link_replays=0), after) == ["gpu0: NVLink replays 0 -> 50"]
    assert [line for line in changes(with_errors(one_down, link_replays=0), after) if "replays" in line] == []


def test_views_of_one_host_merge_to_the_highest_counts_in_any_order(gpus):
    views = [with_errors(gpus, pcie_replays=9), with_errors(gpus, pcie_replays=10, remap_pending=0)]
    views += [with_errors(gpus, remap_pending=1), gpus]
    assert len({dumps(topology.merge(order)) for order in permutations(views)}) == 1
    assert topology.merge(views).hosts[0].gpus[0].errors == {"pcie_replays": 10, "remap_pending": 1}


def test_counters_split_no_layout_and_are_not_copied(read):
    sound, faulty = read(with_ras(), hostname="a"), read(with_ras(umc_err_count="ue: 1\nce: 0"), hostname="b")
    assert sound.hosts[0].layout.id == faulty.hosts[0].layout.id
    for t in (faulty, read(counted(link_downed=1))):
        copy = topology.multiply(t, 2).hosts[1]
        assert {device.errors for device in (*copy.gpus, *copy.nics)} == {None}


def test_a_made_up_host_has_no_gap():
    assert list(sick.gaps(topology.synthesize("H100-SXM").hosts[0])) == []


def test_the_rules_can_be_ignored_by_name():
    assert {"gpu-memory", "gpu-reset", "gpu-slowdown", "gpu-worn", "pcie-errors"} <= set(rule_names())
