"""The topology labels in `kubectl get nodes -o json`."""

import re
from itertools import pairwise

from topology.model.errors import TopologyError
from topology.model.fabric import Fabric
from topology.sources.fabric.tiers import Tiers
from topology.sources.text import Text

_NVIDIA, _OCI = "network.topology.nvidia.com/", "oci.oraclecloud.com/rdma."
# Each scheme's labels, from the tier nearest the node. topograph has had the first three in turn.
_SCHEMES = (
    [f"fabric.topograph.run/tier-{tier}" for tier in range(8)],
    [f"{_NVIDIA}tier-{tier}" for tier in range(8)],
    [f"{_NVIDIA}{tier}" for tier in ("leaf", "block", "spine", "datacenter", "core")],
    [f"topology.k8s.aws/network-node-layer-{layer}" for layer in range(8, 0, -1)],
    [f"{_OCI}{tier}_id" for tier in ("local_block", "network_block", "hpc_island")],
    [f"cloud.google.com/gce-topology-{tier}" for tier in ("subblock", "block", "cluster")],
)
_DOMAINS = ("nvidia.com/gpu.clique", "accelerator.topograph.run/domain", f"{_NVIDIA}accelerator")
_NO_DOMAIN = re.compile(r"[0-]*(\.[0-9]+)?")  # ordinary hosts have a cluster UUID of zeros


def read_nodes(text: Text) -> Fabric | None:
    tiers = Tiers()
    for origin, document in text.json("apiVersion|items|kind|metadata"):
        try:
            nodes = [node["metadata"] for node in document.get("items", [document])]
            for node in sorted(nodes, key=lambda node: node["name"]):
                _add_node(tiers, node["name"], node.get("labels") or {})
        except (KeyError, TypeError, AttributeError):
            raise TopologyError(f"{origin}: JSON that is not a list of Kubernetes nodes") from None
        if not tiers.switches and not tiers.blocks:
            raise TopologyError(f"{origin}: no node has a topology label of topograph, NVIDIA, AWS, GCP or OCI")
        return tiers.fabric(blocks_are_nvlink=True)
    return None


def _add_node(tiers: Tiers, name: str, labels: dict[str, str]) -> None:
    tiers.unplaced.add(name)
    chains = ([labels[label] for label in scheme if labels.get(label)] for scheme in _SCHEMES)
    if chain := next(filter(None, chains), None):
        # An id need only be unique below its parent, so a switch is named by its whole ancestry.
        switches = ["/".join(reversed(chain[tier:])) for tier in range(len(chain))]
        tiers.switches.update(switches)
        tiers.cables.update(pairwise(switches))
        tiers.ports[switches[0], name] = None
    domain = next(filter(None, map(labels.get, _DOMAINS)), "")
    if not _NO_DOMAIN.fullmatch(domain):
        tiers.blocks.setdefault(domain, []).append(name)
