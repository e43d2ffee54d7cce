"""Sorting out the lines of several processes, which a launcher or a parallel shell labelled and interleaved."""

import re
from collections import Counter
from typing import NamedTuple

from topology.sources.text.cleaning import TIMESTAMP
from topology.sources.text.lines import Line

_LABEL = re.compile(
    r"^(?: {0,6}(?P<before_colon>[\w.-]{1,64}):(?: |$)"  # srun -l, pdsh and clush
    r"|\[([\w, ./-]{1,80})\](?:<std\w+>)?: ?"  # mpirun --tag-output, and torchrun --tee
    r"|([\w.-]{1,64}) {1,20}\| )"  # docker compose
)
_PROCESS_NUMBER = re.compile(r"(?:rank|task)?[0-9]+")
# The keys of ibv_devinfo, ibstatus and numactl, which are in lower case. Names of hosts have no underscore.
_LOWER_CASE_KEY = re.compile(r"[a-z0-9_]+_[a-z]+|port_cap_flags2|transport|port|state|rate|flags|available")


class Label(NamedTuple):
    """What stands before each line of one process. `host` is set where that is a host's name."""

    name: str
    host: str | None


def split_streams(lines: list[Line]) -> dict[Label | None, list[Line]]:
    """The lines of each label, without it. Lines that have no label are under None."""
    matches = [_possible_label(line) for line in lines]
    uses = Counter(_name_in(match) for match in matches if match)
    streams: dict[Label | None, list[Line]] = {}
    for line, match in zip(lines, matches):
        if match and _is_label(_name_in(match), uses, len(lines)):
            label = Label(_name_in(match), _host_in(match))
            rest = TIMESTAMP.sub("", line.text[match.end() :])
            streams.setdefault(label, []).append(Line(line.number, rest))
        else:
            streams.setdefault(None, []).append(line)
    return streams


def is_process_label(name: str) -> bool:
    """Whether a label is the number of a process, such as "3" or "rank3", and so no host's name."""
    return _PROCESS_NUMBER.fullmatch(name) is not None


def is_key(name: str) -> bool:
    """Whether a word in lower case before a colon is one of some tool's keys, and so no host's name."""
    return _LOWER_CASE_KEY.fullmatch(name) is not None


def _possible_label(line: Line) -> re.Match[str] | None:
    match = _LABEL.match(line.text)
    return None if match and is_key(match["before_colon"] or "") else match


def _name_in(match: re.Match[str]) -> str:
    return match[match.lastindex or 0]  # the group of whichever form matched


def _is_label(name: str, uses: Counter[str], line_count: int) -> bool:
    """Tell a label from the key in "Key: value". Tools capitalise their keys, and reports use each only once."""
    if name.isdigit() or "," in name:  # a rank, or mpirun's "job,rank"
        return True
    if uses[name] <= 1:
        return False
    is_on_many_lines = 3 * uses[name] > line_count
    return name[0].islower() or (name[-1].isdigit() and is_on_many_lines)


def _host_in(match: re.Match[str]) -> str | None:
    """pdsh and clush write a host's name and a colon; launchers write a process's number, or use brackets."""
    name = match["before_colon"]
    if name and re.search("[0-9]", name) and not is_process_label(name):
        return name
    return None
