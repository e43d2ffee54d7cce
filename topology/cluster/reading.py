"""Reading a cluster from saved files: documents, the output of parallel shells, and files or folders for each host."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from topology.cluster.host_reading import HostMaker, Reading
from topology.cluster.merge import merge
from topology.evidence import file_names, telling_apart
from topology.evidence.pieces import Piece
from topology.evidence.saved import Evidence
from topology.evidence.sorting import Said, Sorted, sort_out
from topology.host.build import build_view
from topology.model.document import Topology, assemble, with_hosts
from topology.model.errors import TopologyError
from topology.model.fabric import Fabric
from topology.model.files import FilePath
from topology.model.host import UNNAMED, Host
from topology.model.names import has_digit, printable
from topology.model.storage import loads

Progress = Callable[[Sequence[Any]], Iterable[Any]]
"""Hands on the items of a long job, and may show how far it has come."""


class _FromFiles(NamedTuple):
    """A document or a host, with the files that it came from. `stem` is what a host without a name is called after."""

    t: Topology
    stem: str
    pieces: Sequence[Piece]
    is_blank: bool = False  # whether no reader knew anything in them


def read_cluster(*paths: FilePath) -> Topology:
    """Describe a cluster from saved evidence about its hosts, as the command `merge` does.

    The evidence may be the output of `gputopo collector`'s script, or anything else that `read` takes.

    Args:
        *paths: Documents; the output of pdsh, dshbak, clush, parallel-ssh or ansible; a folder for each host; files
            called HOST.anything; or folders and archives that hold those. "-" is standard input.

    Returns:
        The cluster. A host that was not reached, or whose evidence is broken, is there without hardware, and is
        named in `problems`.

    Raises:
        TopologyError: No path is given, a file cannot be opened, documents are broken or contradict one another, or
            nothing is about any host.

    Example:
        >>> import topology
        >>> cluster = topology.read_cluster("examples/pdsh.txt")
        >>> [(host.name, len(host.gpus)) for host in cluster.hosts]
        [('node1', 4), ('node2', 4), ('node3', 0)]
        >>> print(cluster.problems[0])
        node3: ssh exited with exit code 255: ssh: connect to host node3 port 22: No route to host
    """
    return merge_files(paths)


def merge_files(paths: Sequence[FilePath], fabric: Fabric | None = None, progress: Progress = iter) -> Topology:
    """As `read_cluster`, with the network between the hosts."""
    if not paths:
        raise TopologyError("no evidence was given")
    return merge(_documents(sort_out(map(Piece.named, paths)), progress), fabric)


def host_or_cluster(pieces: Sequence[Piece], progress: Progress = iter) -> Topology:
    """What evidence describes, where it may as well be all about one host."""
    found = sort_out(pieces)
    if found.shows_many_hosts or telling_apart.are_of_many_hosts(found.singles):
        return merge(_documents(found, progress))
    evidence = Evidence()
    for piece in (*found.documents, *found.singles):
        piece.add_to(evidence)
    evidence.check()
    return assemble([build_view(evidence.facts, evidence.environment, None).host])


def _documents(found: Sorted, progress: Progress) -> list[Topology]:
    """A document for each of the inputs' documents, and for each of their hosts."""
    maker = HostMaker()
    groups = file_names.by_prefix(found.singles)
    beside_labels: dict[str, list[Piece]] = {}
    for prefix in list(groups):
        if os.path.basename(prefix) in found.labelled:
            beside_labels.setdefault(os.path.basename(prefix), []).extend(groups.pop(prefix))
    hosts = list(_hosts_of_outputs(found, beside_labels, maker, progress))

    from_files = []
    for piece in progress(found.documents):
        from_files.append(_FromFiles(loads(piece.content, piece.origin), file_names.stem_of(piece.path), [piece]))
        piece.forget()
    for prefix, pieces in progress(list(groups.items())):
        from_files += _hosts_of_files(prefix, pieces, maker)
    from_files = _without_strays(from_files, maker, has_others=bool(hosts))
    maker.warn_of_skipped()

    names = file_names.host_names(each.stem for each in from_files)
    return [*([assemble(hosts)] if hosts else []), *(_named(each, names[each.stem]) for each in from_files)]


def _hosts_of_outputs(
    found: Sorted, beside_labels: dict[str, list[Piece]], maker: HostMaker, progress: Progress
) -> Iterator[Host]:
    """The hosts in files of many. One that a shell labelled has that name, by which the user reaches it."""

    def read(outputs: Sequence[Said], pieces: Sequence[Piece] = ()) -> Host:
        return maker.make_or_fail(Reading.pooled([*map(Reading.of_output, outputs), *map(Reading.of, pieces)]))

    labelled = []
    for name, outputs in progress(list(found.labelled.items())):
        labelled.append(read(outputs, beside_labels.get(name, ())).replace(name=name))
    # Containers on one kernel, and one machine under two names, would be joined by their boot id.
    boots = Counter(host.boot_id for host in labelled)
    for host in labelled:
        yield host.replace(named=True) if host.boot_id and boots[host.boot_id] > 1 else host
    for said in progress(found.unlabelled):
        host = read([said])
        yield host.replace(name=said.host) if host.name == UNNAMED else host


def _hosts_of_files(prefix: str, pieces: Sequence[Piece], maker: HostMaker) -> list[_FromFiles]:
    """One host of files whose names start alike, or else one of each."""
    readings = [Reading.of(piece) for piece in pieces]
    stems = [file_names.stem_of(piece.path) for piece in pieces]
    gists = [telling_apart.gist_of(reading.evidence) for reading in readings]
    if len(pieces) > 1 and telling_apart.are_of_one_host(prefix, pieces, gists):
        # An empty file beside others is the standard error of a command that went well.
        told = [reading for piece, reading in zip(pieces, readings) if piece.is_folder or piece.content.strip()]
        pooled = Reading.pooled(told or readings)
        with suppress(TopologyError):
            stem = stems[0] if len(set(stems)) == 1 else prefix
            return [_FromFiles(assemble([maker.make(pooled)]), stem, pieces, not pooled.evidence.facts)]
        readings = [Reading.of(piece) for piece in pieces]  # afresh, since making a host changes its facts
    hosts = []
    for piece, stem, reading in zip(pieces, stems, readings):
        hosts.append(_FromFiles(assemble([maker.make_or_fail(reading)]), stem, [piece], not reading.evidence.facts))
    return hosts


def _without_strays(found: list[_FromFiles], maker: HostMaker, has_others: bool) -> list[_FromFiles]:
    """A file without evidence is that of a broken host, unless it is named unlike the others, as a README is."""
    sound = [each for each in found if not each.is_blank]
    if not has_others and all(_is_bare_failure(each.t) for each in found):
        raise TopologyError("; ".join(_cause(each) for each in found[:3]) or "no file holds any evidence")
    are_numbered = has_others or all(has_digit(os.path.basename(each.stem)) for each in sound)
    suffixes = {_suffix(piece) for each in sound for piece in each.pieces}
    kept = []
    for each in found:
        piece = each.pieces[0]
        is_like_the_others = piece.is_folder or (not are_numbered and _suffix(piece) in suffixes)
        if not each.is_blank or is_like_the_others or has_digit(os.path.basename(each.stem)) or not piece.content:
            kept.append(each)
        elif piece.nested:
            maker.skip(_cause(each))
        else:
            raise TopologyError(_cause(each))
    return kept


def _is_bare_failure(t: Topology) -> bool:
    """Whether it is one host, of which nothing is known but that its evidence could not be used."""
    host = t.hosts[0]
    has_hardware = host.layout.gpus or host.layout.nics or host.layout.nodes
    return len(t.hosts) == 1 and not has_hardware and {problem.kind for problem in host.problems} == {"host"}


def _suffix(piece: Piece) -> str:
    return os.path.splitext(piece.path)[1]


def _cause(found: _FromFiles) -> str:
    message = found.t.problems[0].message
    origin = found.pieces[0].origin
    return message if origin in message else f"{origin}: {message}"


def _named(found: _FromFiles, name: str) -> Topology:
    """A host that its evidence does not name gets `name`, or all such would merge into one host."""
    t = found.t
    if len(t.hosts) != 1 or t.world_size:
        return t
    (host,) = t.hosts
    if host.name != UNNAMED or host.named:
        return t
    if printable(name) != name:  # as where a file's name is in Latin-1
        path = found.pieces[0].path
        raise TopologyError(f"{path}: its host is named after the file, whose name is not plain UTF-8; rename it")
    return with_hosts(t, [host.replace(name=name)])
