"""The vendors' own health rules, each applied to the hosts that have that vendor's GPUs."""

from collections.abc import Iterator

from topology.model.document import Topology
from topology.model.finding import Finding
from topology.model.layout import Layout
from topology.vendors import VENDORS
from topology.vendors.health import HealthRules

_LOST_GPU_ADVICE = "look for the driver's errors in dmesg, then reboot; if it stays, reseat the GPU"


def _all_rules() -> list[HealthRules]:
    return [vendor.health() for vendor in VENDORS.values() if vendor.health]


def _rules_for(layout: Layout) -> list[HealthRules]:
    present = {gpu.vendor for gpu in layout.gpus}
    return [vendor.health() for name, vendor in VENDORS.items() if vendor.health and name in present]


def names() -> list[str]:
    """The names of all the vendors' rules."""
    return list(dict.fromkeys(name for rules in _all_rules() for name in rules.names))


def of_layout(layout: Layout) -> Iterator[Finding]:
    """What the vendors' rules find in one kind of host."""
    for rules in _rules_for(layout):
        for rule in rules.of_layout:
            yield from rule(layout)


def of_hosts(t: Topology) -> Iterator[Finding]:
    """What the vendors' rules find in each host's own state."""
    rules_by_layout = {layout_id: _rules_for(layout) for layout_id, layout in t.layouts.items()}
    for host in t.hosts:
        for rules in rules_by_layout[host.layout.id]:
            for rule in rules.of_host:
                yield from (finding._replace(host=host.name) for finding in rule(host))


def against_majority(layout: Layout, usual: Layout, hosts: int) -> Iterator[Finding]:
    """What the vendors' rules find lacking, compared with the layout that so many other hosts have."""
    for rules in _rules_for(layout):
        for rule in rules.against_majority:
            yield from rule(layout, usual, hosts)


def against_expected(layout: Layout, expected: Layout) -> Iterator[Finding]:
    """What the vendors' rules find lacking, compared with the layout that was expected."""
    for rules in _rules_for(layout):
        for rule in rules.against_expected:
            yield from rule(layout, expected)


def how_to_show_errors(layout: Layout) -> str:
    """How to supply the error counters of a host's GPUs."""
    for rules in _rules_for(layout):
        if rules.how_to_show_errors:
            return rules.how_to_show_errors
    return "run `gputopo detect` on the host"


def lost_gpu_advice(layout: Layout) -> str:
    """What to try for a lost GPU. Where none is left to tell the vendor by, any vendor's advice may apply."""
    for rules in _rules_for(layout) if layout.gpus else _all_rules():
        if rules.lost_gpu_advice:
            return rules.lost_gpu_advice
    return _LOST_GPU_ADVICE
