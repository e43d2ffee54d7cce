"""Describing one host: this machine, or the one that saved evidence is about."""

from topology.evidence.machine import probe
from topology.host.build import View, build_view
from topology.model.document import Topology, assemble
from topology.model.errors import TopologyError
from topology.model.files import FilePath
from topology.system.deadline import DEFAULT_TIMEOUT_S, Deadline
from topology.system.interface import System
from topology.system.live import LiveSystem


def view_of(system: System, hostname: str | None = None) -> View:
    return build_view(probe(system, "this machine"), system.environment(), hostname)


def discover(*, hostname: str | None = None, timeout_s: float = DEFAULT_TIMEOUT_S) -> Topology:
    """This machine. What does not answer in time is listed in the result's `problems`."""
    with LiveSystem(Deadline(timeout_s)) as system:
        return assemble([view_of(system, hostname).host])


def view_from(*paths: FilePath, hostname: str | None = None) -> View:
    from topology.evidence.saved import Evidence

    if not paths:
        raise TopologyError("no evidence was given")
    evidence = Evidence()
    for path in paths:
        evidence.add_path(path)
    evidence.check()
    return build_view(evidence.facts, evidence.environment, hostname)


def view_in(content: bytes, origin: str) -> View:
    from topology.evidence.saved import Evidence

    evidence = Evidence()
    evidence.add(content, origin)
    evidence.check()
    return build_view(evidence.facts, evidence.environment, None)


def read(*paths: FilePath, hostname: str | None = None) -> Topology:
    """One host, from files, folders, archives and captures, each known by its content. "-" is standard input."""
    return assemble([view_from(*paths, hostname=hostname).host])
