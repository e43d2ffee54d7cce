"""Slurm's topology.conf, topology.yaml and `scontrol show topology`, as trees or blocks."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from topology.model import hostlists
from topology.model.errors import TopologyError, warn
from topology.model.fabric import Fabric
from topology.model.names import name_some
from topology.sources.fabric.tiers import Tiers
from topology.sources.text import Line, Text

# Key=value. Spaces may follow the "=", unless what comes next is another setting.
_SETTING = re.compile(r'\b(\w+)\s*=(?:\s+(?!\s|\w+\s*=))?"?([^\s"]*)"?')
_INCLUDE = re.compile(r"\s*include(?:\s|$)", re.IGNORECASE)
_YAML_START = re.compile(r"(?m)^ *- +(?:topology|cluster_default|tree|block) *:")
_UNKNOWN = "unknown"  # where generators put the hosts whose place they could not find


def _names(value: Any) -> list[str]:
    """The names in a hostlist, or in a YAML list of hostlists. scontrol prints an empty one as "(null)"."""
    listed = ",".join(str(item) for item in value) if isinstance(value, list) else str(value or "")
    return [] if listed == "(null)" else hostlists.expand(listed)


def _add_switch(tiers: Tiers, name: str, nodes: Any, children: Any) -> None:
    """scontrol repeats, for an upper switch, every node below it. LinkSpeed has no unit, and Slurm ignores it."""
    below = _names(children)
    if name == _UNKNOWN or below:
        tiers.unplaced.update(_names(nodes))
    else:
        tiers.ports.update(dict.fromkeys((name, host) for host in _names(nodes)))
    if name != _UNKNOWN:
        tiers.switches.add(name)
        tiers.cables.update((child, name) for child in below if child != _UNKNOWN)
    hostlists.check_count(len(tiers.ports) + len(tiers.cables) + len(tiers.unplaced))


def _add_block(tiers: Tiers, name: str, nodes: Any) -> None:
    hosts = _names(nodes)
    tiers.hosts_in_blocks += len(hosts)
    hostlists.check_count(tiers.hosts_in_blocks)
    tiers.blocks.setdefault(name, []).extend(hosts)


def _statements(text: Text) -> Iterator[tuple[Line, str]]:
    """Each statement with its last line. Comments are removed, and a backslash joins a line to the next."""
    pending = ""
    for line in text.lines:
        content = line.text.partition("#")[0].rstrip()
        if pending.endswith(","):  # a list that is continued may be indented
            content = content.lstrip()
        pending += content
        if pending.endswith("\\"):
            pending = pending[:-1]
        else:
            yield line, pending
            pending = ""
    if pending:
        yield text.lines[-1], pending


def _add_statement(tiers: Tiers, statement: str, settings: dict[str, str]) -> None:
    if stray := _SETTING.sub("", statement).split():
        raise ValueError(f"{stray[0]!r} belongs to no setting; a list takes no spaces")
    if "switchname" in settings:
        if not settings.keys() & {"nodes", "switches"}:
            raise ValueError(f"switch {settings['switchname']} has neither Nodes nor Switches")
        _add_switch(tiers, settings["switchname"], settings.get("nodes"), settings.get("switches"))
    else:
        _add_block(tiers, settings["blockname"], settings.get("nodes"))


def read_conf(text: Text) -> Fabric | None:
    """The fabric in a topology.conf or in `scontrol show topology`; None if the text names no switch or block."""
    tiers = Tiers()
    skipped: list[str] = []  # warned of only once the text has proved to be Slurm's
    for line, statement in _statements(text):
        settings = {key.lower(): value for key, value in _SETTING.findall(statement)}
        if settings.keys() & {"switchname", "blockname"}:
            try:
                _add_statement(tiers, statement, settings)
            except ValueError as error:
                raise text.error(line, str(error)) from None
        elif _INCLUDE.match(statement):
            skipped.append(f"{text.at(line)}: the included file is not read; use `scontrol show topology`")
        elif settings.keys() & {"nodes", "switches"} and "aggregatedblock" not in settings:
            skipped.append(f"{text.at(line)}: skipped, since it has neither SwitchName nor BlockName")
    if not tiers.switches and not tiers.blocks:
        return None
    for message in skipped:
        warn(message)
    return _fabric(tiers, text)


def _fabric(tiers: Tiers, text: Text) -> Fabric:
    if empty := [name for name, hosts in tiers.blocks.items() if not hosts]:
        warn(f"{text.origin}: these blocks have no nodes: {name_some(empty)}")
    uses: Counter[str] = Counter()
    for hosts in tiers.blocks.values():
        uses.update(set(hosts))
    if twice := sorted(host for host, count in uses.items() if count > 1):
        raise TopologyError(f"{text.origin}: a host can be in one block, but these are in several: {name_some(twice)}")
    return tiers.fabric(blocks_are_nvlink=False)


class _EmptySwitchError(Exception):
    """The switch of this name has nothing below it."""


def read_yaml(text: Text) -> Fabric | None:
    """The fabric in a topology.yaml; None if the text is none.

    A file can hold several topologies, each a tree or blocks. The default one is used, with the first of the other
    kind.
    """
    start = _YAML_START.search(text.whole)
    if not start:
        return None
    import yaml

    tiers = Tiers()
    try:
        source = text.whole[start.start() :]
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(source)):
            raise ValueError("YAML aliases are refused")
        entries = yaml.load(source, yaml.BaseLoader)  # every value stays text, as "001" and "no" must
        _add_topologies(tiers, entries)
    except _EmptySwitchError as error:
        line = next((line for line in text.lines if line.text.split()[-2:] == ["switch:", str(error)]), text.lines[0])
        raise text.error(line, f"not a valid topology.yaml: switch {error} has neither nodes nor children") from None
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            first_line = text.whole.count("\n", 0, start.start())
            line = text.lines[min(first_line + error.problem_mark.line, len(text.lines) - 1)]
            raise text.error(line, f"not a valid topology.yaml: {error.problem}") from None
        cause = f"an entry lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise TopologyError(f"{text.origin}: not a valid topology.yaml: {cause}") from None
    if not tiers.switches and not tiers.blocks:
        raise TopologyError(f"{text.origin}: has no tree or block topology")
    return _fabric(tiers, text)


def _add_topologies(tiers: Tiers, entries: Any) -> None:
    entries.sort(key=lambda entry: not _is_default(entry))
    trees = [entry for entry in entries if "tree" in entry]
    if trees:
        for switch in trees[0]["tree"]["switches"]:
            if not switch.keys() & {"nodes", "children"}:
                raise _EmptySwitchError(switch["switch"])
            _add_switch(tiers, switch["switch"], switch.get("nodes"), switch.get("children"))
    block_lists = [entry for entry in entries if "block" in entry]
    if block_lists:
        for block in block_lists[0]["block"]["blocks"]:
            _add_block(tiers, block["block"], block.get("nodes"))


def _is_default(entry: Any) -> bool:
    return entry.get("cluster_default", "").lower() in ("true", "yes")
