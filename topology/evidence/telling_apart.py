"""Whether several pieces of evidence are of one host or of many.

The pieces of one host complement each other: one has the matrix, and another the links. Those of many hosts repeat
each other, because the same command was run on each.
"""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from topology.evidence import file_names
from topology.evidence.pieces import Piece
from topology.evidence.saved import Evidence
from topology.model.errors import TopologyError, TopologyWarning
from topology.model.names import has_digit, short_name
from topology.sources.shells import HostOutput

SAMPLE_SIZE = 8  # of the hosts, which is enough to tell
_FEWEST_REPEATS_OF_HOSTS = 3  # two outputs of one tool may be of one host, as `topo -m` and `topo -mp` are


class Gist(NamedTuple):
    """What some evidence is, in short.

    Attributes:
        sources: The kinds of output in it that describe hardware. A kind counts once for each NIC that it lists, if
            it lists nothing else, since some tools are run for one NIC at a time.
        failed: Whether it reports a fault, or cannot be read.
        name: The name that it gives its host.
    """

    sources: frozenset[str]
    failed: bool
    name: str | None


def gist_of(evidence: Evidence) -> Gist:
    """The gist of what has been read."""
    sources = set()
    names = []
    for facts in evidence.facts:
        if facts.gpus or any(facts.cpu.values()):
            sources.add(facts.source)
        else:
            sources.update(f"{facts.source} {nic.id}" for nic in facts.nics)
        if name := facts.host.get("name"):
            names.append(short_name(name))
    return Gist(frozenset(sources), any(facts.problems for facts in evidence.facts), min(names, default=None))


def glance_at(pieces: Iterable[Piece]) -> Gist:
    """The gist of some pieces. Their warnings are left for when they are read in earnest."""
    evidence = Evidence()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TopologyWarning)
        try:
            for piece in pieces:
                piece.add_to(evidence)
        except TopologyError:
            return gist_of(evidence)._replace(failed=True)
    return gist_of(evidence)


def _repeat(gists: Sequence[Gist]) -> bool:
    return any(one.sources & other.sources for one, other in combinations(gists, 2))


def are_of_many_hosts(pieces: Sequence[Piece]) -> bool:
    """Whether files and folders are of several hosts, where they could as well be all that is known of one."""
    groups = file_names.by_prefix(pieces)
    if len(groups) < 2:
        return False
    # Numbered names go first, so that a README and its like do not fill the sample.
    in_order = sorted(groups, key=lambda prefix: not has_digit(os.path.basename(prefix)))
    sample = {prefix: groups[prefix] for prefix in in_order[:SAMPLE_SIZE]}
    gists = {prefix: glance_at(group) for prefix, group in sample.items()}
    if len({gist.name for gist in gists.values() if gist.name}) > 1:
        return True
    for one, other in combinations(sample, 2):
        if file_names.are_named_like_hosts({one: sample[one], other: sample[other]}):
            is_one_dead = bool(gists[one].sources) != bool(gists[other].sources)
            if _repeat([gists[one], gists[other]]) or (is_one_dead and has_digit(os.path.basename(one))):
                return True
    kinds = [gist.sources for gist in gists.values() if gist.sources]
    return len(kinds) >= _FEWEST_REPEATS_OF_HOSTS and len(set(kinds)) == 1


def are_labelled_by_hosts(outputs: Mapping[str, HostOutput], origin: str) -> bool:
    """Whether what is laid out as a parallel shell's output is one. A person's headings can look the same."""
    if any(output.failure for output in outputs.values()):
        return True
    sample = list(islice(outputs.items(), SAMPLE_SIZE))
    gists = [glance_at([Piece.of_text(origin, bytes(output.content))]) for _, output in sample]
    if any(gist.failed for gist in gists):
        return True
    if not any(gist.sources for gist in gists):
        return len(outputs) > SAMPLE_SIZE and all(map(has_digit, outputs))
    return len(outputs) == 1 or _repeat(gists) or all(map(has_digit, outputs))


def are_of_one_host(prefix: str, pieces: Sequence[Piece], gists: Sequence[Gist]) -> bool:
    """Whether files that start alike are HOST.this and HOST.that, and not topo.HOST1 and topo.HOST2."""
    if len({gist.name for gist in gists if gist.name}) > 1:
        return False
    ends_in_number = any(file_names.middle_of(piece.path)[-1:].isdigit() for piece in pieces)
    if not _repeat(gists):
        return all(gist.sources for gist in gists) or not ends_in_number
    are_all_the_same = len({gist.sources for gist in gists if gist.sources}) == 1
    return has_digit(os.path.basename(prefix)) and not ends_in_number and not are_all_the_same
