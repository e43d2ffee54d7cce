"""Choosing hosts of a cluster: by their names, or by their health."""

from collections.abc import Iterable

from topology.cluster.parts import part_of
from topology.health import check
from topology.model.cabling import match_names
from topology.model.document import Topology, has_host
from topology.model.errors import TopologyError, warn
from topology.model.finding import Finding
from topology.model.hostlists import expand
from topology.model.names import name_some

HostNames = Iterable[str] | str


def select(
    t: Topology,
    hosts: HostNames | None = None,
    exclude: HostNames | None = None,
    healthy: bool = False,
    *,
    expect: Topology | None = None,
) -> Topology:
    """Take a part of a cluster: some hosts, all but some, or the healthy ones. The three can be combined.

    The hosts keep their order, their fabric, their readings and the calibrations. Ranks are numbered from 0 again,
    as in a job on these hosts alone.

    Args:
        t: The cluster.
        hosts: The names of the hosts to take, or one list as Slurm writes it, such as "node[0-3,7]". By default, all.
        exclude: Likewise, hosts to leave out.
        healthy: Whether to leave out each host in which `check` finds an error. It is judged among all hosts of `t`.
        expect: With `healthy`, what `check` is to hold the hosts to.

    Returns:
        A document of the chosen hosts.

    Raises:
        TopologyError: A name is not that of a host, or no host is left.

    Example:
        >>> import topology
        >>> part = topology.select(topology.synthesize("H100-SXM", hosts=4), exclude=["node1"])
        >>> [host.name for host in part.hosts], part.ranks[8].host
        (['node0', 'node2', 'node3'], 'node2')
    """
    part, _ = select_with_reasons(t, hosts, exclude, healthy, expect)
    return part


def select_with_reasons(
    t: Topology, hosts: HostNames | None, exclude: HostNames | None, healthy: bool, expect: Topology | None
) -> tuple[Topology, list[Finding]]:
    """As `select`, with an error of each host that was left out as unhealthy."""
    if expect is not None and not healthy:
        raise TopologyError("an expectation is for choosing the healthy hosts: give --healthy, or healthy=True, too")
    names = {host.name for host in t.hosts} if hosts is None else _known_names(t, hosts)
    if exclude is not None:
        names -= _known_names(t, exclude)
    errors: dict[str, Finding] = {}
    for finding in check(t, expect) if healthy else ():
        if finding.severity == "error" and finding.host and finding.host in names:
            errors.setdefault(finding.host, finding)
    if not names:
        raise TopologyError("no host is left")
    if names <= errors.keys():
        first = next(iter(errors.values()))
        raise TopologyError(f"no host is left: `check` finds an error in each, as in {first.host}: {first.evidence}")
    if t.missing_ranks:
        warn(f"{len(t.missing_ranks)} ranks of the job never reported, and the selection has none of their GPUs")
    return part_of(t, names - errors.keys()), list(errors.values())


def _known_names(t: Topology, given: HostNames) -> set[str]:
    """The document's names for these hosts. "node1" will do for "node1.example.org", where that is not ambiguous."""
    if isinstance(given, str):
        try:
            given = [given] if has_host(t, given) else expand(given)
        except ValueError as error:
            raise TopologyError(f"{given!r} is not a list of hosts: {error}") from None
    names = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(name, str) for name in names):
        raise TopologyError('hosts are chosen by their names, such as ["node0", "node1"] or "node[0-1]"')
    known = [host.name for host in t.hosts]
    matched = match_names(names, known)
    if unknown := [name for name in names if name not in matched]:
        raise TopologyError(f"no host is called {name_some(unknown)}; there are {name_some(known)}")
    return set(matched.values())
