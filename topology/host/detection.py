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
    """Probe a machine, live or recorded, as its process sees it."""
    return build_view(probe(system, "this machine"), system.environment(), hostname)


def discover(*, hostname: str | None = None, timeout_s: float = DEFAULT_TIMEOUT_S) -> Topology:
    """Detect this machine: its CPUs, GPUs and NICs, and the links between them.

    It needs no privileges and changes nothing. A machine without GPUs is a valid result. A driver or GPU that does
    not answer raises no error: it is listed in the result's `problems`.

    Args:
        hostname: The name to give the host. By default it is `GPUTOPO_HOSTNAME`, or else the machine's own.
        timeout_s: How long to wait for drivers and tools in all, in seconds.

    Returns:
        A document of one host. Its `ranks` are the devices that this process can use, in its runtime's order.

    Raises:
        TopologyError: What the machine reports contradicts itself.

    Example:
        >>> import topology
        >>> machine = topology.discover(hostname="here")
        >>> [host.name for host in machine.hosts]
        ['here']
    """
    with LiveSystem(Deadline(timeout_s)) as system:
        return assemble([view_of(system, hostname).host])


def view_from(*paths: FilePath, hostname: str | None = None) -> View:
    """The host that these files, folders or archives describe."""
    from topology.evidence.saved import Evidence  # only here, since detecting a live machine needs no readers

    if not paths:
        raise TopologyError("no evidence was given")
    evidence = Evidence()
    for path in paths:
        evidence.add_path(path)
    evidence.check()
    return build_view(evidence.facts, evidence.environment, hostname)


def view_in(content: bytes, origin: str) -> View:
    """The host that the content of one file describes. `origin` names it in messages."""
    from topology.evidence.saved import Evidence

    evidence = Evidence()
    evidence.add(content, origin)
    evidence.check()
    return build_view(evidence.facts, evidence.environment, None)


def read(*paths: FilePath, hostname: str | None = None) -> Topology:
    """Describe one host from saved evidence, such as the output of its tools or an XML file of NCCL or hwloc.

    Each file is recognised by its content, whatever its name. Where several give the same figure, the most trusted
    source wins. What none gives stays unknown, and `assume` can supply it.

    Args:
        *paths: Files, folders, archives or captures, all of the same host. "-" is standard input.
        hostname: The name to give the host. By default it is the one in the evidence, or else "host".

    Returns:
        A document of one host. GPUs that the evidence reports as lost are listed in its `problems`.

    Raises:
        TopologyError: No path is given, a file cannot be read or understood, or the evidence is of two hosts.

    Example:
        >>> import topology
        >>> machine = topology.read("examples/matrix.txt", hostname="node1")
        >>> [gpu.id for gpu in machine.host("node1").gpus]
        ['gpu0', 'gpu1', 'gpu2', 'gpu3']
        >>> topology.path(machine, 0, 1).kind
        'NV12'
    """
    return assemble([view_from(*paths, hostname=hostname).host])
