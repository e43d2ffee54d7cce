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

_SETTING = re.compile(r'\b(\w+)\s*=(?:\s+(?!\s|\w+\s*=))?"?([^\s"]*)"?')
_UNKNOWN = "unknown"  # where generators put the hosts whose place they could not find


def _names(value: Any) -> list[str]:
    listed = ",".join(map(str, value)) if isinstance(value, list) else str(value or "")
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
    if len(tiers.ports) + len(tiers.cables) + len(tiers.unplaced) > hostlists.MAX_NAMES:
        raise ValueError(f"more names than the limit of {hostlists.MAX_NAMES:,}")


def _statements(text: Text) -> Iterator[tuple[Line, str]]:
    """Lines without their comments. A list that is continued may be indented on the next line."""
    pending = ""
    for line in text.lines:
        content = line.text.partition("#")[0].rstrip()
        pending += content.lstrip() if pending.endswith(",") else content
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
        tiers.blocks.setdefault(settings["blockname"], []).extend(_names(settings.get("nodes")))


def read_conf(text: Text) -> Fabric | None:
    tiers, skipped = Tiers(), []
    for line, statement in _statements(text):
        settings = {key.lower(): value for key, value in _SETTING.findall(statement)}
        if settings.keys() & {"switchname", "blockname"}:
            try:
                _add_statement(tiers, statement, settings)
            except ValueError as error:
                raise text.error(line, str(error)) from None
        elif statement.lower().split()[:1] == ["include"]:
            skipped.append(text.error(line, "the included file is not read; use `scontrol show topology`"))
        elif settings.keys() & {"nodes", "switches"} and "aggregatedblock" not in settings:
            skipped.append(text.error(line, "skipped, since it has neither SwitchName nor BlockName"))
    if not tiers.switches and not tiers.blocks:
        return None
    for message in skipped:
        warn(str(message))
    return _fabric(tiers, text)


def _fabric(tiers: Tiers, text: Text) -> Fabric:
    if empty := [name for name, hosts in tiers.blocks.items() if not hosts]:
        warn(f"{text.origin}: these blocks have no nodes: {name_some(empty)}")
    uses = Counter(host for hosts in tiers.blocks.values() for host in set(hosts))
    if twice := sorted(host for host, count in uses.items() if count > 1):
        raise TopologyError(f"{text.origin}: a host can be in one block, but these are in several: {name_some(twice)}")
    return tiers.fabric(blocks_are_nvlink=False)


def read_yaml(text: Text) -> Fabric | None:
    """A file can hold several topologies. The default one is used, with the first of the other kind."""
    start = re.search(r"(?m)^ *- +(?:topology|cluster_default|tree|block) *:", text.whole)
    if not start:
        return None
    import yaml

    tiers = Tiers()
    try:
        source = text.whole[start.start() :]
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(source)):
            raise ValueError("YAML aliases are refused")
        entries = yaml.load(source, yaml.BaseLoader)  # every value stays text, as "001" and "no" must
        entries.sort(key=lambda entry: entry.get("cluster_default", "").lower() not in ("true", "yes"))
        for switch in next((entry["tree"]["switches"] for entry in entries if "tree" in entry), ()):
            if not switch.keys() & {"nodes", "children"}:
                raise ValueError(f"switch {switch['switch']} has neither nodes nor children")
            _add_switch(tiers, switch["switch"], switch.get("nodes"), switch.get("children"))
        for block in next((entry["block"]["blocks"] for entry in entries if "block" in entry), ()):
            tiers.blocks[block["block"]] = _names(block.get("nodes"))
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"an entry lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise TopologyError(f"{text.origin}: not a valid topology.yaml: {cause}") from None
    if not tiers.switches and not tiers.blocks:
        raise TopologyError(f"{text.origin}: has no tree or block topology")
    return _fabric(tiers, text)
