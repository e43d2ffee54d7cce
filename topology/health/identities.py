"""What did not answer, and what answered twice."""

from collections.abc import Iterator
from typing import NamedTuple

from topology.health import vendor_rules
from topology.model.document import Topology
from topology.model.finding import Finding
from topology.model.names import name_some


class _Wording(NamedTuple):
    """How one kind of problem is reported."""

    rule: str
    effect: str
    advice: str


_WORDINGS = {
    "gpu": _Wording("gpu-lost", "jobs that need it fail", advice=""),  # the advice is its vendor's
    "driver": _Wording("driver", "its GPUs cannot be used or checked", "reload the driver, or reboot after an upgrade"),
    "host": _Wording("host-failed", "it cannot be checked, or only in part", "see that it is up, and collect again"),
    "ranks": _Wording("ranks-missing", "their hosts are not checked", "read those ranks' logs, and run detect again"),
}
_MOST_HOSTS_NAMED = 6


def unanswered(t: Topology) -> Iterator[Finding]:
    """Report each driver, GPU or rank that did not answer when the document was made."""
    for problem in t.problems:
        rule, effect, advice = _WORDINGS[problem.kind]
        if problem.kind == "gpu" and problem.host:
            advice = vendor_rules.lost_gpu_advice(t.host(problem.host).layout)
        yield Finding(
            severity="error",
            rule=rule,
            host=problem.host,
            device=problem.device or problem.pci,
            evidence=problem.message,
            effect=effect,
            advice=advice,
        )


def shared_uuids(t: Topology) -> Iterator[Finding]:
    """Report each GPU whose UUID is also on another host."""
    holders_by_uuid: dict[str, list[tuple[str, str]]] = {}
    for host in t.hosts:
        for gpu, state in host.gpu_states.items():
            if state.uuid and not _is_placeholder(state.uuid):
                holders_by_uuid.setdefault(state.uuid, []).append((host.name, gpu))
    for uuid, holders in holders_by_uuid.items():
        host_names = [host_name for host_name, _ in holders]
        if len(set(host_names)) == 1:
            continue
        for host_name, gpu in holders:
            others = [other for other in host_names[:_MOST_HOSTS_NAMED] if other != host_name]
            yield Finding(
                severity="error",
                rule="duplicate-uuid",
                host=host_name,
                device=gpu,
                evidence=f"its UUID {uuid} is also on {name_some(others)}",
                effect="one GPU is counted twice, so the cluster has less than it seems",
                advice="check for one machine under two names, or a stale file from before a board was moved",
            )


def _is_placeholder(uuid: str) -> bool:
    """Whether nothing but zeros follows the prefix."""
    return not uuid[len("GPU-") :].strip("0-")
