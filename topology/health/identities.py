"""What did not answer, and what answered twice."""

from collections.abc import Iterator

from topology.health import vendor_rules
from topology.model.document import Topology
from topology.model.finding import Finding
from topology.model.names import name_some

_BY_KIND = {
    "gpu": ("gpu-lost", "jobs that need it fail", ""),
    "driver": ("driver", "its GPUs cannot be used or checked", "reload the driver, or reboot after an upgrade"),
    "ranks": ("ranks-missing", "their hosts are not checked", "read those ranks' logs, and run detect again"),
}


def unanswered(t: Topology) -> Iterator[Finding]:
    for problem in t.problems:
        rule, effect, advice = _BY_KIND[problem.kind]
        if problem.kind == "gpu" and problem.host:
            advice = vendor_rules.lost_gpu_advice(t.host(problem.host).layout)
        yield Finding("error", rule, problem.device or problem.pci, problem.message, effect, advice, problem.host)


def shared_uuids(t: Topology) -> Iterator[Finding]:
    places: dict[str, list[tuple[str, str]]] = {}
    for host in t.hosts:
        for gpu, state in host.gpu_states.items():
            if state.uuid and state.uuid[4:].strip("0-"):
                places.setdefault(state.uuid, []).append((host.name, gpu))
    for uuid, found in places.items():
        if found[1:] and len({name for name, _ in found}) > 1:
            for name, gpu in found:
                others = name_some([other for other, _ in found[:6] if other != name])
                yield Finding(
                    "error",
                    "duplicate-uuid",
                    gpu,
                    f"its UUID {uuid} is also on {others}",
                    "one GPU is counted twice, so the cluster has less than it seems",
                    "check for one machine under two names, or a stale file from before a board was moved",
                    name,
                )
