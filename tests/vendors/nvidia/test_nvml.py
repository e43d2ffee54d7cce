"""The real pynvml on the C fake, and nvidia-smi in its place."""

from itertools import combinations
from pathlib import Path

import pytest

import topology
from tests.support.machines import A100, ALL, BRIDGED, GB200, H100, LOST, MIG, MISMATCH, OLD, PCIE
from topology import path


def smi_calls(detect):
    return Path(detect.environment["SMI_LOG"]).read_text().splitlines()


def test_a_switched_h100_host_is_described_without_nvidia_smi(detect):
    t = detect(H100)
    gpu = t.hosts[0].gpus[5]
    assert (gpu.id, gpu.model, gpu.uuid, gpu.pci) == ("gpu5", H100.name, H100.uuid(5), H100.pci(5))
    assert (gpu.arch, gpu.sm_count, gpu.sm_count_basis, gpu.memory_bytes) == ("sm_90", 132, "derived", 81559 << 20)
    assert (gpu.pcie_gen, gpu.pcie_width, gpu.numa, gpu.cpus) == (5, 16, (1,), tuple(range(48, 96)))
    assert (gpu.nvlinks, gpu.nvlink_domain, gpu.max_sm_mhz, gpu.peaks.tensor_tflops["bf16"]) == (18, None, 1980, 989.5)
    assert {path(t, a, b)[:2] for a, b in combinations(range(8), 2)} == {("NV18", 450)}
    assert smi_calls(detect) == []


@pytest.mark.parametrize("fabric_v2", [0, "!13"])
def test_gb200_has_its_domain_c2c_and_hidden_switches(detect, fabric_v2):
    t = detect(GB200.but(answers={"fabric_v2": fabric_v2}))
    assert t.hosts[0].gpus[0].nvlink_domain == "00ff00aa-00ff-00aa-00ff-00aa00ff00aa.7"
    assert path(t, 0, 3)[:2] == ("NV18", 900)
    assert path(t, "gpu0", "cpu0")[:2] == ("C2C", pytest.approx(5 * 44.712))
    assert sum(node.kind == "nvswitch" for node in t.hosts[0].layout.nodes) == 1


def test_a_fabric_that_completed_with_an_error_joins_nothing(detect):
    gpu = detect(GB200.but(fabric=(3, 23, 7, "ab" * 16))).hosts[0].gpus[0]
    assert (gpu.fabric_state, gpu.nvlink_domain) == ("failed", None)


def test_bridges_join_their_own_pairs_only(detect):
    t = detect(BRIDGED)
    assert [path(t, 0, peer).kind for peer in (1, 2, 3)] == ["NV12", "SYS", "SYS"]
    assert path(t, 0, 1).bandwidth_gbyte_s == 300
    assert (t.hosts[0].gpus[0].nvlinks, t.hosts[0].gpus[0].nvlinks_down) == (12, 6)


def test_a_switched_pair_gets_the_smaller_link_count(detect):
    t = detect(H100.but(answers={"field 2 165 4": 0, "field 2 165 9": 0}))
    assert (path(t, 0, 2)[:2], path(t, 0, 1)[:2]) == (("NV16", 400), ("NV18", 450))


def test_links_to_the_cpu_are_followed(detect):
    t = detect(BRIDGED.but(answers={f"remote_type 0 {link}": 1 for link in (0, 1)}))
    assert path(t, "gpu0", "cpu0")[:2] == ("NV2", 50)


def test_a_peer_hidden_by_a_cgroup_is_in_the_graph_without_a_rank(detect):
    t = detect(BRIDGED.but(answers={"count": 1}))
    assert [(gpu.pci, gpu.hidden) for gpu in t.hosts[0].gpus] == [(BRIDGED.pci(0), False), (BRIDGED.pci(1), True)]
    assert (len(t.ranks), path(t, "gpu0", "gpu1").kind) == (1, "NV12")


def test_pcie_uses_the_top_generation_though_the_card_idles(detect):
    t = detect(PCIE)
    assert path(t, 0, 1)[:2] == ("PIX", pytest.approx(31.51, abs=0.01))
    assert ("gpu0", "gpu2") in t.hosts[0].layout.no_peer_access
    assert ("gpu0", "gpu1") not in t.hosts[0].layout.no_peer_access


def test_mig_slices_are_partitions_and_ranks(detect):
    t = detect(MIG)
    slices = [(p.profile, p.sm_count, p.uuid) for p in t.hosts[0].gpus[0].partitions]
    assert slices == [("3g.40gb", 42, MIG.uuid("0/0", "MIG")), ("1g.10gb", 14, MIG.uuid("0/1", "MIG"))]
    assert [(rank.gpu, rank.partition) for rank in t.ranks] == [("gpu0", "mig0"), ("gpu0", "mig1")]


def test_an_old_driver_gets_its_missing_figures_from_the_catalogue(detect):
    t = detect(OLD)
    assert (t.hosts[0].gpus[0].sm_count, t.hosts[0].gpus[0].sm_count_basis) == (108, "catalogue")
    assert path(t, 0, 7)[:2] == ("NV12", 300)


@pytest.mark.parametrize("lost", [LOST, H100.but(answers={"memory 3": "!15"})], ids=["no handle", "midway"])
def test_a_lost_gpu_is_a_problem_and_the_others_keep_their_ids(detect, lost):
    t = detect(lost, status=3)
    assert [gpu.id for gpu in t.hosts[0].gpus] == [f"gpu{n}" for n in (0, 1, 2, 4, 5, 6, 7)]
    assert [problem.device for problem in t.problems] == ["gpu3"]
    assert "gpu3" in detect.messages


def test_a_driver_mismatch_is_not_taken_for_no_gpus(detect):
    t = detect(MISMATCH, status=3, smi={"-q -x": "Failed to initialize NVML: Driver/library version mismatch\n"})
    assert "mismatch" in t.problems[0].message
    assert "mismatch" in detect.messages


@pytest.mark.parametrize(
    ("answer", "field", "left"),
    [
        ({"name 1": "\xf8\xfe"}, "model", None),
        ({"memory 1": "!3"}, "memory_bytes", None),
        ({"cpus 1": "!3"}, "cpus", ()),
        ({"cpus 1": "none"}, "cpus", ()),
        ({"gen 1": "!999"}, "pcie_gen", None),
    ],
)
def test_one_field_may_fail_alone(detect, answer, field, left):
    gpu = detect(H100.but(answers=answer)).hosts[0].gpus[1]
    assert (getattr(gpu, field), gpu.product, gpu.nvlinks) == (left, "H100-SXM", 18)


def test_a_gpu_that_the_catalogue_lacks_gets_derived_rates_and_a_warning(detect):
    gpu = detect(H100.but(name="NVIDIA H100 Prototype", device_id=0x2399)).hosts[0].gpus[0]
    assert (gpu.product, gpu.peaks.basis) == (None, "derived")
    assert gpu.peaks.tensor_tflops["bf16"] == pytest.approx(132 * 4096 * 1980e-6, rel=1e-3)
    assert gpu.peaks.memory_gbyte_s == pytest.approx(3352, abs=1)
    assert detect.messages.count("not in the catalogue") == 1


@pytest.mark.parametrize("question", ["init", "memory 2", "remote_type 5 0"])
def test_a_hung_call_ends_in_time_and_is_named(detect, question):
    t = detect(H100.but(answers={question: "!hang"}), "--timeout", 2, status=3)
    assert "NVML did not answer" in detect.messages
    assert len(t.hosts[0].gpus) == {"init": 0, "memory 2": 2}.get(question, 8)


def test_a_hung_nvidia_smi_ends_in_time_and_keeps_what_was_learnt(detect):
    t = detect(H100, "--timeout", 3, status=3, nvml=False, smi={"topo -m": None})
    assert "`nvidia-smi topo -m` did not answer" in detect.messages
    assert len(t.hosts[0].gpus) == 8


@pytest.mark.parametrize("name", ["h100", "gb200", "bridged", "pcie", "mig"])
def test_without_nvml_four_runs_of_nvidia_smi_give_the_same_graph(detect, name):
    def essentials(t):
        fields = ("id", "model", "uuid", "pci", "memory_bytes", "numa", "nvlinks", "pcie_gen", "nvlink_domain", "peaks")
        gpus = t.hosts[0].gpus
        slices = [(part.uuid, part.profile, part.sm_count) for part in gpus[0].partitions]
        # An NV cell hides a PCIe switch that NVML shows, so rates beyond the switch are not compared.
        paths = [path(t, a.id, b.id) for a, b in combinations(gpus, 2)]
        paths = [found.kind if found.kind in ("NODE", "SYS") else found[:2] for found in paths]
        return [[getattr(gpu, f) for f in fields] for gpu in gpus], slices, paths, t.hosts[0].layout.no_peer_access

    through_nvml = essentials(detect(ALL[name]))
    assert essentials(detect(ALL[name], nvml=False)) == through_nvml
    assert len(smi_calls(detect)) == 4


def test_a_sandbox_whose_matrix_fails_keeps_its_gpus(detect):
    t = detect(PCIE, nvml=False, smi={"topo -m": "Failed to run topology matrix\n"})
    assert (len(t.ranks), path(t, 0, 1).kind, t.hosts[0].gpus[0].numa) == (4, "PCIE", ())


def test_a_machine_without_gpus_is_a_success(detect):
    t = detect(A100.but(gpus=0))
    assert (t.ranks, t.problems) == ((), ())
    assert t.hosts[0].cpu.threads


@pytest.mark.parametrize("calls", [["uuid"], ["name"], ["pci", "uuid", "name"]])
def test_an_unknown_error_about_a_gpus_identity_is_a_lost_gpu(detect, calls):
    t = detect(H100.but(answers={f"{call} 3": "!999" for call in calls}), status=3)
    assert (len(t.hosts[0].gpus), [problem.device for problem in t.problems]) == (7, ["gpu3"])


def test_a_gpu_that_a_cgroup_blocks_is_not_lost(detect):
    assert detect(H100.but(answers={"open 3": "!17"})).problems == ()


def test_a_cluster_uuid_alone_does_not_join_h100_hosts(detect):
    assert detect(H100.but(fabric=(3, 0, 7, "00ff00aa" * 4))).hosts[0].nvlink_domain is None


@pytest.mark.parametrize(("mask", "faults"), [(0b101010, 0), (0b101001, 1), (0b011010, 1)])
def test_the_fabrics_health_is_reported(detect, mask, faults):
    findings = topology.check(detect(GB200.but(answers={"health 2": mask})))
    assert [finding.device for finding in findings if finding.rule == "fabric-degraded"] == ["gpu2"] * faults


def test_a_domain_without_an_imex_channel_is_warned_of(detect):
    detect(GB200)
    assert "no IMEX channel" in detect.messages


def test_a_vgpu_is_marked_and_its_peaks_are_qualified(detect):
    profile = PCIE.but(name="NVIDIA A10-4Q", device_id=0x2236, capability="8.6", gpus=1, memory_mib=4096)
    (gpu,) = detect(profile.but(answers={"virtualization 0": 2})).hosts[0].gpus
    assert (gpu.virtual, gpu.product, gpu.memory_bytes) == (True, "A10", 4 << 30)
    assert (gpu.peaks.basis, gpu.peaks.memory_gbyte_s, "1/6 of the A10's" in detect.messages) == ("derived", 100, True)
