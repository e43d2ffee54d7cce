"""What a GPU cluster really is: its devices, its links, and what a transfer or a matmul costs there.

Names are imported on first use, because every rank of a job pays for start-up.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from topology.cluster.merge import merge
    from topology.cost.limits import Limits, limits
    from topology.cost.paths import Path, path
    from topology.host.assumptions import assume
    from topology.host.detection import discover, read
    from topology.model.devices import Cpu, Gpu, Nic, Partition
    from topology.model.document import Topology
    from topology.model.errors import IncompleteError, MissingFigureError, TopologyError, TopologyWarning
    from topology.model.fabric import Fabric
    from topology.model.graph import to_networkx
    from topology.model.host import Host, Problem
    from topology.model.ranks import Rank
    from topology.model.storage import load, save
    from topology.sources.fabric import read_fabric

_MODULES = {
    "cluster.merge": "merge",
    "cost.limits": "Limits limits",
    "cost.paths": "Path path",
    "host.assumptions": "assume",
    "host.detection": "discover read",
    "model.devices": "Cpu Gpu Nic Partition",
    "model.document": "Topology",
    "model.errors": "IncompleteError MissingFigureError TopologyError TopologyWarning",
    "model.fabric": "Fabric",
    "model.graph": "to_networkx",
    "model.host": "Host Problem",
    "model.ranks": "Rank",
    "model.storage": "load save",
    "sources.fabric": "read_fabric",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = [
    "Cpu",
    "Fabric",
    "Gpu",
    "Host",
    "IncompleteError",
    "Limits",
    "MissingFigureError",
    "Nic",
    "Partition",
    "Path",
    "Problem",
    "Rank",
    "Topology",
    "TopologyError",
    "TopologyWarning",
    "assume",
    "discover",
    "limits",
    "load",
    "merge",
    "path",
    "read",
    "read_fabric",
    "save",
    "to_networkx",
]

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
