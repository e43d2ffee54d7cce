"""The saved output of `gcloud compute instances describe` and `list`, as JSON or as YAML."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from topology.model.errors import TopologyError
from topology.model.fabric import Fabric
from topology.model.names import short_name
from topology.sources.fabric.clouds import Instance, fabric_of
from topology.sources.text import Line, Text

_MARK = re.compile(r'\b(?:resourceStatus|physicalHost|physicalHostTopology)"? *:|compute#instance')
_YAML_MARK = re.compile(r"(?m)^( *)(?:resourceStatus:|kind: compute#instance$)")
_YAML_KEYS = ("hostname", "name", "resourceStatus", "zone")
_TIERS = ("cluster", "block", "subblock")  # widest first. Below them is the "host", which is a machine and no switch.


def read_instances(texts: Sequence[Text]) -> Fabric | None:
    """The fabric that these descriptions of instances give together; None if there is no such description."""
    documents: list[tuple[str, Any]] = []
    for text in texts:
        if _MARK.search(text.whole):
            documents += _yaml_documents(text) if _YAML_MARK.search(text.whole) else text.json(r"\w+")
    if not documents:
        return None
    listed = [(origin, instance) for origin, document in documents for instance in _instances_in(document, origin)]
    if not any(instance.switches for _, instance in listed):
        cause = "no instance has a cluster or block in its physicalHostTopology or physicalHost"
        raise TopologyError(f"{documents[0][0]}: {cause}; Google shows those only for some running instances")
    return fabric_of(listed)


def _yaml_documents(text: Text) -> Iterator[tuple[str, Any]]:
    """Each instance's keys that matter here, with where they start.

    `describe` prints no "---", so a loop over instances leaves nothing between them. A key that comes again tells.
    """
    mark = _YAML_MARK.search(text.whole)
    assert mark
    indent = mark[1]
    instances: list[dict[str, list[Line]]] = [{}]
    value: list[Line] = []  # the lines of the current key
    for line in text.lines:
        content = line.text.removeprefix(indent)
        key = content.partition(":")[0]
        if content == "---" or key in instances[-1]:
            instances.append({})
        if content and not content.startswith(" "):
            value = []
            if key in _YAML_KEYS:
                instances[-1][key] = value
        value.append(Line(line.number, content))
    for instance in filter(None, instances):
        yield _parse_yaml(text, [line for lines in instance.values() for line in lines])


def _parse_yaml(text: Text, lines: list[Line]) -> tuple[str, Any]:
    import yaml

    source = "\n".join(line.text for line in lines)
    try:
        document = yaml.load(source, yaml.BaseLoader)  # every value stays text, as an id of digits must
    except (yaml.YAMLError, RecursionError):
        raise text.error(lines[0], "broken YAML; run gcloud with `--format=json`") from None
    text.parsed.append((lines[0].number, lines[-1].number))
    return text.at(lines[0]), document


def _instances_in(document: Any, origin: str) -> list[Instance]:
    try:
        return [_instance(item) for item in _items(document)]
    except KeyError:
        remedy = 'keep it in the output, as `--format="json(name,zone,resourceStatus)"` does'
        raise TopologyError(f"{origin}: an instance has no name; {remedy}") from None
    except (TypeError, AttributeError):
        raise TopologyError(f"{origin}: not a description of Compute Engine instances") from None


def _items(document: Any) -> list[Any]:
    """The instances of gcloud's `list` or `describe`, or of the API's answer for one zone or for all of them."""
    if isinstance(document, list):
        return document
    items = document.get("items", [document])
    if isinstance(items, dict):
        return [item for zone in items.values() for item in zone.get("instances", ())]
    return list(items)


def _instance(item: Any) -> Instance:
    name = item["name"]
    if item.get("hostname") and short_name(item["hostname"]) != name:  # a custom one, which the guest takes
        name = item["hostname"]
    if not isinstance(name, str):
        raise TypeError
    zone = (item.get("zone") or "").rpartition("/")[2]  # the end of a URL
    ids = _ids_above(item.get("resourceStatus") or item, zone)
    # An id need only be unique below its parent, so a switch is named by its whole ancestry.
    switches = tuple("/".join(ids[: depth + 1]) for depth in range(len(ids)))
    return Instance(name, zone, switches)


def _ids_above(status: Any, zone: str) -> list[str]:
    """The ids of the groups that hold an instance, widest first."""
    # Google's documents spell it both "subblock" and "subBlock". YAML's null is read as text.
    place = {key.lower(): value for key, value in (status.get("physicalHostTopology") or {}).items()}
    if ids := [place[tier] for tier in _TIERS if place.get(tier) not in (None, "", "null")]:
        return ids
    *ids, _machine = (status.get("physicalHost") or "").strip("/").split("/")
    if zone and 0 < len(ids) < len(_TIERS):  # without a cluster, the path is that within the zone
        ids[0] = f"{zone}/{ids[0]}"
    return ids
