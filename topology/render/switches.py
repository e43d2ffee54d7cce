"""Which hosts share a switch."""

from typing import NamedTuple

from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.hostlists import compress
from topology.model.names import natural_order
from topology.render.plain import counted
from topology.routing.pods import leaves_of

_MOST_ROWS = 16
_LONGEST_SWITCH_LIST = 36
_LONGEST_HOST_LIST = 160
_CUT = "..."


class Sharing(NamedTuple):
    """Some hosts, and the leaf switches that have exactly these. There are several where the fabric has rails."""

    switches: list[str]
    hosts: list[str]


def shared_switches(t: Topology) -> list[Sharing]:
    """The hosts on each switch that carries their jobs' traffic, in the hosts' order. Empty without a fabric."""
    cabling = t.derive(Cabling)
    if cabling.assumed:
        return []
    hosts_on: dict[str, list[str]] = {}
    for host in sorted(t.hosts, key=lambda host: natural_order(host.name)):
        for leaf in sorted(set(leaves_of(host, cabling)), key=natural_order):
            hosts_on.setdefault(leaf, []).append(host.name)
    by_hosts: dict[tuple[str, ...], Sharing] = {}
    for leaf, hosts in hosts_on.items():
        by_hosts.setdefault(tuple(hosts), Sharing([], hosts)).switches.append(leaf)
    return list(by_hosts.values())


def describe_sharing(t: Topology, host: str | None = None) -> list[tuple[str, str]]:
    """Rows such as ("leaf0-rail[0-7]", "node[00-31] (32 hosts)"): for the whole cluster, or for one host's switches."""
    groups = [group for group in shared_switches(t) if host is None or host in group.hosts]
    rows = [(_switch_list(group.switches), _host_list(group.hosts)) for group in groups[:_MOST_ROWS]]
    if rest := groups[_MOST_ROWS:]:
        switches = counted(sum(len(group.switches) for group in rest), "more switch")
        rows.append((_CUT, f"and {switches}; see --host or --json"))
    if groups and host is None and (unplaced := t.derive(Cabling).only_in_document()):
        rows.append(("unknown", _host_list(unplaced)))
    return rows


def _switch_list(switches: list[str]) -> str:
    """The switches' names. A long one keeps both ends, since a cloud's ids and a maker's defaults differ at either."""
    names = compress(switches)
    if len(names) <= _LONGEST_SWITCH_LIST:
        return names
    others = f" and {len(switches) - 1} more" if len(switches) > 1 else ""
    first = switches[0]
    if len(first) > _LONGEST_SWITCH_LIST:
        kept = (_LONGEST_SWITCH_LIST - len(_CUT)) // 2
        first = first[:kept] + _CUT + first[-kept:]
    return first + others


def _host_list(hosts: list[str]) -> str:
    names = compress(hosts)
    if len(names) > _LONGEST_HOST_LIST:
        names = names[:_LONGEST_HOST_LIST].rpartition(",")[0] + "," + _CUT
    return f"{names} ({counted(len(hosts), 'host')})" if len(hosts) > 1 else names
