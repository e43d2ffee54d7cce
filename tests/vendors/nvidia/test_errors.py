"""A GPU's error counters and flags, from the real pynvml on the C fake and from `nvidia-smi -q`."""

import re

import pytest

import topology
from tests.support.fakes import gputopo
from tests.support.machines import A100, GB200, H100, OLD
from topology.health.gaps import not_checked

SOUND = {"ecc {} 0 0": 0, "ecc {} 1 0": 0, "ecc {} 1 1": 0, "rows {}": "0 0 0 0", "reasons {}": 1, "replays {}": 0}
SOUND |= {"sram_worn {}": 0, "repair {}": "0 0", "field {} 230 0": 0}
LINK_COUNTERS = ("link_replays", "link_recoveries", "link_errors")


def with_counters(machine, answers):
    sound = {key.format(gpu): value for gpu in range(machine.gpus) for key, value in SOUND.items()}
    return machine.but(answers=sound | answers)


def found(t):
    return [(finding.device, finding.severity, finding.rule) for finding in topology.check(t)]


def error_gaps(t):
    return [gap.remedy for gap in not_checked(t) if gap.what == "GPU errors"]


def test_nvml_shows_each_fault(detect):
    faults = {"rows 0": "0 1 1 0", "rows 1": "0 9 0 1", "ecc 2 1 0": 2, "sram_worn 3": 1, "repair 4": "0 1"}
    t = detect(with_counters(H100, faults | {"field 5 230 0": 1, "reasons 6": 0x88, "reasons 7": 0x20}))
    assert found(t) == [
        *((f"gpu{n}", "error", "gpu-memory") for n in range(5)),
        ("gpu5", "error", "gpu-reset"),
        ("gpu6", "warning", "gpu-slowdown"),
        ("gpu7", "warning", "gpu-slowdown"),
    ]
    pending, failed, ecc, *_ = topology.check(t)
    assert "reset the GPU" in pending.advice and "replaced" in failed.advice
    assert ecc.evidence == "it has had 2 uncorrectable ECC errors since its driver was loaded"


def test_old_wounds_and_harmless_reasons_are_no_faults(detect):
    answers = {"rows 0": "7 511 0 0", "ecc 1 1 1": 12, "ecc 1 0 0": 2**40, "replays 2": 174, "field 2 230 0": 5}
    answers |= {"reasons 3": 0x4, "reasons 4": 0x2 | 0x10 | 0x100, "reasons 5": 0x1 | 0x8, "reasons 6": 0x1 | 0x20}
    answers |= {f"field 7 {field} {link}": 5 for field in (161, 162, 163) for link in range(18)}
    t = detect(with_counters(H100, answers))
    assert (found(t), error_gaps(t)) == ([], [])
    assert t.hosts[0].gpus[1].errors["ecc_correctable"] == 2**40
    assert [t.hosts[0].gpus[7].errors[name] for name in LINK_COUNTERS] == [90, 90, 90]


def test_an_old_driver_gives_pages_and_link_counters_through_its_own_calls(detect):
    answers = {"retirement_pending 0": 1, "field 0 29 0": 2, "field 0 30 0": 1}
    answers |= {f"link_errors 0 {counter} {link}": counter for counter in range(4) for link in range(12)}
    t = detect(OLD.but(answers=answers))
    links = dict(zip(LINK_COUNTERS, (0, 12, 60)))
    assert t.hosts[0].gpus[0].errors == {"retirement_pending": 1, "pages_retired": 3, **links}
    assert found(t) == [("gpu0", "error", "gpu-memory")]


def test_newer_links_have_other_fields_and_a_sum_needs_every_link(detect):
    answers = {f"field {gpu} {field} {link}": 1 for gpu in (0, 1) for field in (208, 215) for link in range(18)}
    gpus = detect(GB200.but(answers=answers | {"field 1 215 17": "!999"})).hosts[0].gpus
    assert (gpus[0].errors, gpus[1].errors) == ({"link_recoveries": 18, "link_errors": 18}, {"link_errors": 18})


def test_counters_that_are_refused_are_unknown(detect):
    t = detect(A100.but(answers={"rows 0": "!4", "ecc 0 1 0": "!999"}))
    assert [gpu.errors for gpu in t.hosts[0].gpus] == [None] * 8
    assert (found(t), error_gaps(t)) == ([], ["add the output of `nvidia-smi -q`"])


@pytest.mark.parametrize("answer", ["!hang", "!15"])
def test_a_gpu_that_fails_at_its_counters_costs_no_part_of_the_graph(detect, answer):
    t = detect(with_counters(H100, {"rows 2": answer}), "--timeout", 6, status=3)
    assert t.hosts[0].layout.id == detect(H100).hosts[0].layout.id
    assert re.fullmatch(r"error counters are missing: .* \(gpu2\)", t.problems[0].message)


def test_a_capture_replays_the_counters(fakes, detect, tmp_path):
    machine = with_counters(H100, {"rows 3": "0 1 1 0"} | {f"field 3 161 {link}": 2 for link in range(18)})
    assert gputopo("capture", "--out", tmp_path / "c.tar.gz", env=fakes.environment(machine)).returncode == 0
    replayed = topology.read(tmp_path / "c.tar.gz").hosts[0].gpus[3].errors
    assert replayed == detect(machine).hosts[0].gpus[3].errors
    assert (replayed["remap_pending"], replayed["link_replays"]) == (1, 36)


def as_text(tree, depth=1):
    lines = []
    for key, value in tree.items():
        is_heading = isinstance(value, dict)
        lines.append(
            "    " * depth + (f"{key}\n{as_text(value, depth + 1)}" if is_heading else f"{key:30} : {value}\n")
        )
    return "".join(lines)


def text_log(sections):
    gpu = {"Product Name": H100.name, "MIG Mode": {"Pending": "Enabled"}, "GPU UUID": H100.uuid(0)} | sections
    return "==============NVSMI LOG==============\n\nAttached GPUs : 1\nGPU 00000000:13:00.0\n" + as_text(gpu)


def as_xml(tree):
    return "".join(f"<{tag}>{as_xml(v) if isinstance(v, dict) else v}</{tag}>\n" for tag, v in tree.items())


def xml_log(sections):
    gpu = as_xml({"product_name": H100.name} | sections)
    return f'<?xml version="1.0" ?>\n<nvidia_smi_log>\n<gpu id="00000000:13:00.0">\n{gpu}</gpu>\n</nvidia_smi_log>\n'


def bits(single, double):
    return {"Single Bit": {"Device Memory": single, "Total": single}, "Double Bit": {"L2 Cache": 0, "Total": double}}


def ecc(uncorrectable, correctable, lifetime):
    return {"ecc_uncorrectable": uncorrectable, "ecc_correctable": correctable, "ecc_uncorrectable_lifetime": lifetime}


SPLIT_SRAM = {"SRAM Correctable": 1, "SRAM Uncorrectable Parity": 2, "SRAM Uncorrectable SEC-DED": 4}
WHOLE_SRAM = {"SRAM Correctable": "N/A", "SRAM Uncorrectable": "N/A", "DRAM Correctable": 9, "DRAM Uncorrectable": 0}
PAGES = {"Single Bit ECC": 2, "Double Bit ECC": 1}
ROWS = {"Correctable Error": 3, "Uncorrectable Error": 4, "Pending": "No", "Remapping Failure Occurred": "No"}
REASONS = {"Idle": "Not Active", "SW Power Cap": "Active", "HW Slowdown": "Not Active"}
MEMORY, RESET, SLOW = ("error", "gpu-memory"), ("error", "gpu-reset"), ("warning", "gpu-slowdown")
TEXTS = [
    ({"ECC Errors": {"Volatile": bits(5, 0), "Aggregate": bits(8, 3)}}, ecc(0, 5, 3), None),
    ({"ECC Errors": {"Volatile": bits(0, 1), "Aggregate": bits(0, 3)}}, ecc(1, 0, 3), MEMORY),
    (
        {"ECC Errors": {"Volatile": bits("N/A", "N/A"), "Aggregate": bits(0, 3)}},
        {"ecc_uncorrectable_lifetime": 3},
        None,
    ),
    ({"ECC Errors": {"Volatile": WHOLE_SRAM, "Aggregate": WHOLE_SRAM | {"DRAM Uncorrectable": 6}}}, ecc(0, 9, 6), None),
    ({"ECC Errors": {"Volatile": WHOLE_SRAM | SPLIT_SRAM, "Aggregate": SPLIT_SRAM}}, ecc(6, 10, 6), MEMORY),
    ({"ECC Errors": {"Volatile": {"SRAM Uncorrectable": 0}}}, None, None),
    ({"ECC Errors": {"Aggregate": {"SRAM Threshold Exceeded": "Yes"}}}, {"sram_worn": 1}, MEMORY),
    ({"ECC Errors": {"Channel Repair Pending": "No", "TPC Repair Pending": "Yes"}}, {"repair_pending": 1}, MEMORY),
    ({"ECC Mode": {"Current": "Disabled", "Pending": "Enabled"}, "Remapped Rows": "N/A"}, None, None),
    ({"Retired Pages": PAGES | {"Pending": "Yes"}}, {"pages_retired": 3, "retirement_pending": 1}, MEMORY),
    ({"Retired Pages": PAGES | {"Pending Page Blacklist": "No"}}, {"pages_retired": 3, "retirement_pending": 0}, None),
    ({"Retired Pages": PAGES | {"Single Bit ECC": 61}}, {"pages_retired": 62}, None),
    ({"Retired Pages": PAGES | {"Single Bit ECC": 62}}, {"pages_retired": 63}, ("warning", "gpu-worn")),
    ({"Remapped Rows": ROWS}, {"rows_remapped": 4, "remap_pending": 0, "remap_failed": 0}, None),
    ({"Remapped Rows": {"Remapping Failure Occurred": "Yes"}}, {"remap_failed": 1}, MEMORY),
    ({"PCI": {"Replays since reset": 7}}, {"pcie_replays": 7}, None),
    ({"PCI": {"Replays Since Reset": 8, "Replay Number Rollovers": 1}}, {"pcie_replays": 8}, None),
    ({"GPU Reset Status": {"Reset Required": "Yes"}}, {"reset_required": 1}, RESET),
    ({"GPU Reset Status": {"Reset Required": "Requested functionality has been deprecated"}}, None, None),
    ({"GPU Recovery Action": "None"}, {"reset_required": 0}, None),
    ({"GPU Recovery Action": "N/A"}, None, None),
    ({"GPU Recovery Action": "Drain and Reset"}, {"reset_required": 1}, RESET),
    ({"Clocks Throttle Reasons": REASONS}, {"slowdown": 0}, None),
    ({"Clocks Throttle Reasons": REASONS | {"HW Slowdown": "Active"}}, {"slowdown": 1}, SLOW),
    ({"Clocks Event Reasons": {"Idle": "Active", "HW Thermal Slowdown": "Active"}}, {"slowdown_heat": 1}, SLOW),
    ({"Clocks Event Reasons Counters": {"HW Thermal Slowdown": "1200 us"}}, None, None),
]
XML_BITS = {"single_bit": {"total": 5}, "double_bit": {"total": 0}}
XML_SRAM = {"sram_uncorrectable_secded": 1, "dram_correctable": 0, "dram_uncorrectable": 2}
XML_PAGES = {"multiple_single_bit_retirement": {"retired_count": 1}, "double_bit_retirement": {"retired_count": 1}}
XMLS = [
    ({"ecc_errors": {"volatile": XML_BITS, "aggregate": {"double_bit": {"total": 3}}}}, ecc(0, 5, 3), None),
    ({"ecc_errors": {"volatile": XML_SRAM, "aggregate": XML_SRAM}}, ecc(3, 0, 3), MEMORY),
    (
        {"retired_pages": XML_PAGES | {"pending_retirement": "Yes"}},
        {"pages_retired": 2, "retirement_pending": 1},
        MEMORY,
    ),
    ({"remapped_rows": {"remapped_row_pending": "Yes"}}, {"remap_pending": 1}, MEMORY),
    ({"gpu_recovery_action": "Reboot", "pci": {"replay_counter": 4}}, {"reset_required": 1, "pcie_replays": 4}, RESET),
    ({"clocks_throttle_reasons": {"clocks_throttle_reason_hw_slowdown": "Active"}}, {"slowdown": 1}, SLOW),
    ({"clocks_event_reasons": {"clocks_event_reason_hw_slowdown": "Active"}}, {"slowdown": 1}, SLOW),
    ({"clocks_event_reasons": {"clocks_event_reason_sw_power_cap": "Active"}}, None, None),
]
LOGS = [(text_log(sections), *outcome) for sections, *outcome in TEXTS]
LOGS += [(re.sub(r"(?m)^ +", "", log), *outcome) for log, *outcome in LOGS]  # as pasted, without indentation
LOGS += [(xml_log(sections), *outcome) for sections, *outcome in XMLS]


@pytest.mark.parametrize(("log", "counts", "finding"), LOGS, ids=range(len(LOGS)))
def test_a_log_is_read_in_every_drivers_wording(read, log, counts, finding):
    t = read(log)
    assert t.hosts[0].gpus[0].errors == counts
    assert found(t) == ([("gpu0", *finding)] if finding else [])


def test_a_slices_ecc_errors_do_not_hide_its_gpus(read):
    of_slice = {"MIG Device": {"Index": 0, "ECC Errors": {"Volatile": {"SRAM Uncorrectable": 0}}}}
    log = text_log({"ECC Errors": {"Volatile": {"SRAM Uncorrectable": 2}}})
    t = read(log.replace("    GPU UUID", as_text(of_slice) + "    GPU UUID"))
    assert t.hosts[0].gpus[0].errors == {"ecc_uncorrectable": 2}


def test_real_logs_name_the_sick_gpus(shared):
    pages = topology.read(shared / "field/nvidia/q-8x-page-retirement-pending/query.txt")
    assert [device for device, *kind in found(pages) if tuple(kind) == MEMORY] == ["gpu1", "gpu3", "gpu5", "gpu7"]
    braked = topology.read(shared / "corpus/nvidia/q-h100-8x-driver535/smi-q.txt")  # at 86 of 1980 MHz
    assert found(braked) == [(f"gpu{n}", *SLOW) for n in range(8)]


@pytest.mark.parametrize("log", ["xml-gb300/smi-q.xml", "h100-1x-full-set/smi-q.txt"])
def test_a_real_sound_gpu_has_every_group_of_a_log(shared, log):
    errors = topology.read(shared / "corpus/nvidia" / log).hosts[0].gpus[0].errors
    assert errors.text.startswith("ecc life rows sram repair reset clocks ")
