"""The saved output of `aws ec2 describe-instance-topology`, whole or as its pages."""

import re
from collections.abc import Sequence
from typing import Any

from topology.model.errors import TopologyError, warn
from topology.model.fabric import Fabric
from topology.sources.fabric.clouds import Instance, fabric_of
from topology.sources.text import Text

_COMMAND = "`aws ec2 describe-instance-topology`"
_KEYS = "Instances|NextToken|InstanceId|NetworkNodes"
_OTHER_FORMAT = re.compile(r"(?m)^\W*(?:NETWORKNODES\s|NetworkNodes:|DescribeInstanceTopology\b)")
_NO_BLOCK = (None, "", "null")  # AWS's own examples have the word in quotes


def read_instance_topology(texts: Sequence[Text]) -> Fabric | None:
    """The fabric that these pages describe together, with instance ids for names; None if there is no such page."""
    pages = [page for text in texts for page in text.json(_KEYS)]
    if not pages:
        for text in texts:
            if _OTHER_FORMAT.search(text.whole):
                raise TopologyError(f"{text.origin}: run {_COMMAND} with `--output json`")
        return None

    listed = [(origin, instance) for origin, page in pages for instance in _instances_in(page, origin)]
    if not any(instance.switches for _, instance in listed):
        cause = f"{_COMMAND} gives them only for running instances of some types, in the region that is asked"
        raise TopologyError(f"{pages[0][0]}: no instance has NetworkNodes; {cause}")
    if all(isinstance(page, dict) and page.get("NextToken") for _, page in pages):
        warn(f"{pages[-1][0]}: has a NextToken, so pages are missing; add them, or ask without --max-items")
    return fabric_of(listed)


def _instances_in(page: Any, origin: str) -> list[Instance]:
    """The instances of a page, of the list that `--query Instances` leaves of it, or of one of that list's items."""
    try:
        items = page if isinstance(page, list) else page.get("Instances", [page])
        return [_instance(item) for item in items]
    except (KeyError, TypeError, AttributeError):
        raise TopologyError(f"{origin}: JSON that is not the output of {_COMMAND}") from None


def _instance(item: Any) -> Instance:
    name = item["InstanceId"]
    nodes = item.get("NetworkNodes") or []
    zone = item.get("AvailabilityZone") or item.get("ZoneId") or ""
    block = item.get("CapacityBlockId")
    if not isinstance(nodes, list) or not all(isinstance(word, str) for word in (name, zone, block or "", *nodes)):
        raise TypeError
    return Instance(name, zone, tuple(nodes), None if block in _NO_BLOCK else block)
