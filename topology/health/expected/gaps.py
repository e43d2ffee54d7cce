"""What an expectation states and a host's evidence does not show. It must not pass for having been compared."""

from collections.abc import Callable, Iterator

from topology.health.expected.expectation import Expectation
from topology.health.expected.hardware import compute_nics, rated_slots
from topology.health.expected.readings import timed_hosts
from topology.health.versions import versions_of
from topology.model.document import Topology
from topology.model.finding import Gap
from topology.model.host import Host
from topology.model.layout import Layout
from topology.model.link_types import gpu_link_types

_COLLECT = "run `gputopo detect` on the host, or give the output of `gputopo collector`"


def _shows_gpu_links(layout: Layout) -> bool:
    fields = [found.count_field for found in gpu_link_types() if found.count_field]
    return any(gpu.peers_known or any(getattr(gpu, field) for field in fields) for gpu in layout.gpus)


_OF_LAYOUT: dict[str, Callable[[Layout], object]] = {
    "GPUs": lambda layout: layout.gpus or layout.shows_bus,
    "GPU model": lambda layout: any(gpu.product or gpu.model for gpu in layout.gpus),
    "GPU memory": lambda layout: any(gpu.memory_bytes for gpu in layout.gpus),
    "links between GPUs": _shows_gpu_links,
    "PCIe links": lambda layout: rated_slots(layout, layout.gpu_by_id),
    "NICs": lambda layout: layout.nics or layout.shows_bus,
    "NIC rates": lambda layout: any(nic.rate_gbit_s for nic in compute_nics(layout)),
}


def not_compared(t: Topology, expectation: Expectation) -> Iterator[Gap]:
    """The gaps of each host. One that did not answer has a finding instead."""
    expects_readings = bool(timed_hosts(expectation.t))
    timed = timed_hosts(t) if expects_readings else set()
    for host in t.hosts:
        if host.problems:
            continue
        shown = _shown(host)
        unknown = [what for what in _shown(expectation.for_layout(host.layout)) if what not in shown]
        if unknown:
            yield Gap(f"the expected {', '.join(unknown)}", _COLLECT, host.name)
        if expects_readings and host.name not in timed:
            yield Gap("the expected measured rates", "run `gputopo detect --measure`", host.name)


def _shown(host: Host) -> list[str]:
    of_host = {"RAM": host.memory_bytes, "versions": any(versions_of(host))}
    return [*host.layout.derive(_shown_by_layout), *(what for what, known in of_host.items() if known)]


def _shown_by_layout(layout: Layout) -> list[str]:
    return [what for what, is_known in _OF_LAYOUT.items() if is_known(layout)]
