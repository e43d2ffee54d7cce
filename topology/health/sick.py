"""Devices that report faults of their own.

A counter holds a total since some unknown time, so one reading judges only flags and uncorrectable errors.
The module `rises` compares two.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from topology.health import vendor_rules
from topology.model.counters import ErrorCounts
from topology.model.document import Topology
from topology.model.finding import Finding, Gap, Severity
from topology.model.host import Host


class _Symptom(NamedTuple):
    """A counter or flag that is a fault unless it is 0. In `evidence`, "{errors}" stands for as many errors."""

    counter: str
    severity: Severity
    evidence: str
    effect: str
    advice: str


_RESET = "stop its jobs, then reset the GPU or reboot the host"
_REPLACE = "drain the host, run the maker's diagnostics, and have the GPU replaced"
_BAD_MEMORY_IN_USE = "the faulty memory is still in use, and can end a job"
_RESEAT = "look for AER in dmesg; if `gputopo diff` shows the count rising, reseat the card or its riser"
_LOW_CLOCKS = "its clocks are cut, and every collective waits for it"
_IF_IT_STAYS = "check again under load; if it stays, look at "

# A device gets one finding for a rule. The first of its symptoms gives the severity, the effect and the advice.
_SYMPTOMS = {
    "gpu-memory": (
        _Symptom("remap_failed", "error", "a row of its memory could not be remapped", _BAD_MEMORY_IN_USE, _REPLACE),
        _Symptom("sram_worn", "error", "its SRAM has passed its threshold of errors", "more are likely", _REPLACE),
        _Symptom("remap_pending", "error", "a row remapping is pending", _BAD_MEMORY_IN_USE, _RESET),
        _Symptom("retirement_pending", "error", "a page retirement is pending", _BAD_MEMORY_IN_USE, _RESET),
        _Symptom("repair_pending", "error", "a repair is pending", "the faulty part is still in use", _RESET),
        _Symptom(
            "ecc_uncorrectable",
            "error",
            "it has had {count} uncorrectable ECC {errors} since its driver was loaded",
            "data was lost, and jobs on it may fail",
            f"{_RESET}; if the errors come back, have the GPU replaced",
        ),
        # Only a warning, since a driver may say this of a page that it keeps for itself.
        _Symptom(
            "retirement_failed",
            "warning",
            "a bad page could not be retired",
            "the faulty memory may still be in use",
            "reboot; if it stays, run the maker's diagnostics",
        ),
    ),
    "gpu-reset": (
        _Symptom(
            "reset_required",
            "error",
            "its driver asks for a reset or a reboot",
            "jobs on it fail, or get only a part of it",
            f"{_RESET}; dmesg has the cause",
        ),
    ),
    # These are of one moment, which is too little to drain a host on.
    "gpu-slowdown": (
        _Symptom(
            "slowdown_power_brake",
            "warning",
            "the host's power brake is on",
            _LOW_CLOCKS,
            _IF_IT_STAYS + "the power supplies and the BMC's log",
        ),
        _Symptom("slowdown_heat", "warning", "it is too hot", _LOW_CLOCKS, _IF_IT_STAYS + "its cooling"),
        _Symptom("slowdown", "warning", "hardware slowdown is active", _LOW_CLOCKS, _IF_IT_STAYS + "power and cooling"),
    ),
    # The device still answers, so the link has recovered, perhaps long ago.
    "pcie-errors": (
        _Symptom(
            "aer_fatal",
            "warning",
            "its PCIe link has had {count} fatal {errors} since boot",
            "each resets the link, which ends the jobs that use it",
            _RESEAT,
        ),
        _Symptom(
            "aer_nonfatal",
            "warning",
            "its PCIe link has had {count} uncorrectable, non-fatal {errors} since boot",
            "each loses a transfer, which can end a job",
            _RESEAT,
        ),
    ),
}
RULE_NAMES = tuple(_SYMPTOMS)
# A driver that tells of its GPU's health gives at least one of these, even for a GPU without ECC.
_SIGNS_OF_A_REPORT = ("ecc_uncorrectable", "slowdown")


def sick_devices(t: Topology) -> Iterator[Finding]:
    """What the GPUs and NICs of each host say is wrong with them."""
    for host in t.hosts:
        for states in (host.gpu_states, host.nic_states):
            for device, state in states.items():
                if state.errors is not None:
                    for finding in _findings(state.errors):
                        yield finding._replace(host=host.name, device=device)


@lru_cache(maxsize=1024)  # most devices read alike
def _findings(counts: ErrorCounts) -> tuple[Finding, ...]:
    findings = []
    for rule, symptoms in _SYMPTOMS.items():
        shown = [symptom for symptom in symptoms if counts.get(symptom.counter)]
        if shown:
            evidence = ", and ".join(_evidence(symptom, counts[symptom.counter]) for symptom in shown)
            findings.append(Finding(shown[0].severity, rule, None, evidence, shown[0].effect, shown[0].advice))
    return tuple(findings)


def _evidence(symptom: _Symptom, count: int) -> str:
    return symptom.evidence.format(count=count, errors="error" if count == 1 else "errors")


def gaps(host: Host) -> Iterator[Gap]:
    """That the evidence does not show some GPU's health. A made-up GPU has none, and a guest's share is not told."""
    if "synthetic" in host.layout.assumptions:
        return
    for gpu in host.layout.gpus:
        state = host.gpu_states.get(gpu.id)
        is_reported = state is not None and state.errors is not None and _is_a_report(state.errors)
        if not (is_reported or gpu.hidden or gpu.virtual):
            yield Gap("GPU errors", vendor_rules.how_to_show_errors(host.layout))
            return


@lru_cache(maxsize=1024)
def _is_a_report(counts: ErrorCounts) -> bool:
    return any(name in counts for name in _SIGNS_OF_A_REPORT)
