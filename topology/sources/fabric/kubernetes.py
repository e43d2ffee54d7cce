"""The topology labels in `kubectl get nodes -o json`."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from topology.model.errors import TopologyError
from topology.model.fabric import Fabric
from topology.sources.fabric.tiers import Tiers
from topology.sources.text import Text


class _Labels(NamedTuple):
    """The labels that one program puts on nodes.

    Attributes:
        prefix: How the labels that name switches start.
        tiers: How each of them ends, from the tier nearest the node.
        domain: The whole label that names a node's NVLink domain.
    """

    prefix: str = ""
    tiers: Sequence[str] = ()
    domain: str | None = None


_NUMBERED_TIERS = [f"tier-{tier}" for tier in range(8)]
# Where a node has labels of several rows, the first wins. topograph has had its three schemes in turn.
_LABELS = (
    _Labels(domain="nvidia.com/gpu.clique"),
    _Labels("fabric.topograph.run/", _NUMBERED_TIERS, "accelerator.topograph.run/domain"),
    _Labels("network.topology.nvidia.com/", _NUMBERED_TIERS, "network.topology.nvidia.com/accelerator"),
    _Labels("network.topology.nvidia.com/", ("leaf", "block", "spine", "datacenter", "core")),
    _Labels("topology.k8s.aws/network-node-layer-", [str(layer) for layer in range(8, 0, -1)]),
    _Labels("oci.oraclecloud.com/rdma.", ("local_block_id", "network_block_id", "hpc_island_id")),
    _Labels("cloud.google.com/gce-topology-", ("subblock", "block", "cluster")),
)
_LABELLERS = "topograph, NVIDIA, AWS, GCP or OCI"
_NO_DOMAIN = re.compile(r"[0-]*(\.[0-9]+)?")  # ordinary hosts have a cluster UUID of zeros


def read_nodes(texts: Sequence[Text]) -> Fabric | None:
    """The fabric that lists of nodes, or single nodes, describe together; None if there is no such JSON."""
    documents = [document for text in texts for document in text.json("apiVersion|items|kind|metadata")]
    if not documents:
        return None
    labels_by_node: dict[str, dict[str, str]] = {}
    for origin, document in documents:
        for name, labels in _nodes_in(document, origin):
            earlier = labels_by_node.setdefault(name, labels)
            if (_switch_ids(earlier), _domain(earlier)) != (_switch_ids(labels), _domain(labels)):
                raise TopologyError(f"{origin}: {name} is listed again, in another place")
    tiers = Tiers()
    for name in sorted(labels_by_node):
        _add_node(tiers, name, labels_by_node[name])
    if not tiers.switches and not tiers.blocks:
        raise TopologyError(f"{documents[0][0]}: no node has a topology label of {_LABELLERS}")
    return tiers.fabric(blocks_are_nvlink=True)


def _nodes_in(document: Any, origin: str) -> list[tuple[str, dict[str, str]]]:
    """Each node's name and labels, from a list as kubectl or jq prints it, or from one node."""
    try:
        items = document if isinstance(document, list) else document.get("items", [document])
        nodes = [(item["metadata"]["name"], item["metadata"].get("labels") or {}) for item in items]
        if all(isinstance(word, str) for name, labels in nodes for word in (name, *labels.values())):
            return nodes
    except (KeyError, TypeError, AttributeError):
        pass
    raise TopologyError(f"{origin}: JSON that is not a list of Kubernetes nodes")


def _add_node(tiers: Tiers, name: str, labels: dict[str, str]) -> None:
    tiers.unplaced.add(name)
    if ids := _switch_ids(labels):
        # An id need only be unique below its parent, so a switch is named by its whole ancestry.
        switches = ["/".join(reversed(ids[tier:])) for tier in range(len(ids))]
        tiers.switches.update(switches)
        tiers.cables.update(pairwise(switches))
        tiers.ports[switches[0], name] = None
    if domain := _domain(labels):
        tiers.blocks.setdefault(domain, []).append(name)


def _switch_ids(labels: dict[str, str]) -> list[str]:
    """The ids of the switches above a node, from the nearest."""
    for row in _LABELS:
        values = [labels.get(row.prefix + tier) for tier in row.tiers]
        if ids := [value for value in values if value]:
            return ids
    return []


def _domain(labels: dict[str, str]) -> str | None:
    for row in _LABELS:
        if row.domain and labels.get(row.domain):
            domain = labels[row.domain]
            return None if _NO_DOMAIN.fullmatch(domain) else domain
    return None
