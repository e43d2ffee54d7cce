"""What the evidence about a host could not show, so that "no findings" does not pass for more than it is."""

from collections.abc import Callable, Iterable, Iterator

from topology.health import sick
from topology.health.expected import Expectation
from topology.health.expected.gaps import not_compared
from topology.health.setup.gaps import setup_gaps
from topology.model.document import Topology
from topology.model.finding import Gap
from topology.model.host import Host
from topology.model.remedies import how_to_show_links
from topology.vendors import vendor_named


def _gpus(host: Host) -> Iterator[Gap]:
    """Only evidence that lists the whole bus shows that a host has no GPU."""
    if not host.layout.gpus and not host.layout.shows_bus:
        yield Gap("GPUs and their way to the network", how_to_show_links(()))


def _links_between_gpus(host: Host) -> Iterator[Gap]:
    layout = host.layout
    gpus = [gpu for gpu in layout.gpus if not gpu.hidden]
    if len(gpus) > 1 and layout.hides_links([gpu.id for gpu in gpus]):
        command = vendor_named(gpus[0].vendor).matrix_command
        yield Gap("the links between GPUs", f"add the output of `{command}`" if command else "time them with --measure")


# Each gives the gaps of one host, and leaves their `host` empty.
HOST_GAPS: tuple[Callable[[Host], Iterable[Gap]], ...] = (_gpus, _links_between_gpus, setup_gaps, sick.gaps)


def not_checked(t: Topology, expect: Topology | None = None) -> list[Gap]:
    """What `check` could not judge for lack of evidence, and how to supply that."""
    gaps: list[Gap] = []
    for host in t.hosts:
        for gaps_of in HOST_GAPS:
            gaps.extend(gap._replace(host=host.name) for gap in gaps_of(host))
    if expect:
        gaps.extend(not_compared(t, Expectation(expect)))
    return gaps
