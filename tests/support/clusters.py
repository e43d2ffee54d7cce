"""Changing single hosts of a cluster, and what `check` then finds."""

from topology import check
from topology.model.document import with_hosts


def with_host(t, number, change):
    return with_hosts(t, [change(host) if n == number else host for n, host in enumerate(t.hosts)])


def with_part(t, number, parts, chosen, **fields):
    """Change those of a host's gpus, nics or links whose id, or first end and kind, is `chosen`."""

    def change(host):
        def name(part):
            return (part.a, part.kind) if parts == "links" else part.id

        changed = [part.replace(**fields) if name(part) == chosen else part for part in getattr(host.layout, parts)]
        return host.replace(layout=host.layout.replace(**{parts: tuple(changed)}))

    return with_host(t, number, change)


def reordered(t, order):
    return with_hosts(t, [t.hosts[n] for n in order])


def found(t):
    return [(finding.severity, finding.rule, finding.device) for finding in check(t)]


def with_nic_rate(t, number, gbit_s):
    """Slow all of a host's NICs. One alone would be left out of use."""
    for nic in t.hosts[number].nics:
        t = with_part(t, number, "nics", nic.id, rate_gbit_s=gbit_s)
    return t
