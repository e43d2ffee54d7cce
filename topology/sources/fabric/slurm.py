"""Slurm's topology.conf, topology.yaml and `scontrol show topology`, as trees or blocks."""

import re
from typing import Any

from topology.model import hostlists
from topology.model.errors import TopologyError
from topology.model.fabric import Fabric
from topology.sources.fabric.tiers import Tiers
from topology.sources.text import Text

_SETTING = re.compile(r'(\w+)\s*=\s*"?([^\s"]*)')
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


def read_conf(text: Text) -> Fabric | None:
    tiers, pending = Tiers(), ""
    for line in text.lines:
        pending += line.text.partition("#")[0].strip(" \t" if pending else "")
        if pending.endswith("\\"):
            pending = pending[:-1]
            continue
        settings = {key.lower(): value for key, value in _SETTING.findall(pending)}
        pending = ""
        try:
            if "switchname" in settings:
                if not settings.keys() & {"nodes", "switches"}:
                    raise ValueError(f"switch {settings['switchname']} has neither Nodes nor Switches")
                _add_switch(tiers, settings["switchname"], settings.get("nodes"), settings.get("switches"))
            elif "blockname" in settings:
                tiers.blocks.setdefault(settings["blockname"], []).extend(_names(settings.get("nodes")))
        except ValueError as error:
            raise text.error(line, str(error)) from None
    return tiers.fabric(blocks_are_nvlink=False) if tiers.switches or tiers.blocks else None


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
            _add_switch(tiers, switch["switch"], switch.get("nodes"), switch.get("children"))
        for block in next((entry["block"]["blocks"] for entry in entries if "block" in entry), ()):
            tiers.blocks[block["block"]] = _names(block.get("nodes"))
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"an entry lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise TopologyError(f"{text.origin}: not a valid topology.yaml: {cause}") from None
    if not tiers.switches and not tiers.blocks:
        raise TopologyError(f"{text.origin}: has no tree or block topology")
    return tiers.fabric(blocks_are_nvlink=False)
