"""What a GPU cluster really is: its devices, its links, and what a transfer or a matmul costs there.

Names are imported on first use, because every rank of a job pays for start-up.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from topology.cluster.assumptions import assume
    from topology.cluster.gather.over_ray import gather_ray
    from topology.cluster.gather.running import gather
    from topology.cluster.merge import merge
    from topology.cluster.reading import read_cluster
    from topology.cluster.synthesis import multiply, synthesize
    from topology.cost.collectives import CollectiveCost, collective_cost, collective_time_us
    from topology.cost.collectives.calibration import calibrate
    from topology.cost.limits import Limits, limits
    from topology.cost.matmul import matmul_cost, matmul_time_us
    from topology.cost.matmul.autotune import prune_configs_by
    from topology.cost.matmul.problem import Kernel, MatmulCost, Tile
    from topology.cost.matmul.tuning import best_tile, best_tiles, candidate_tiles
    from topology.cost.transfers import transfer_time_us
    from topology.export.binding import Binding, binding
    from topology.health import check
    from topology.health.diff import Change, diff
    from topology.health.logs import check_log
    from topology.health.selection import select
    from topology.host.detection import discover, read
    from topology.measuring.running import measure
    from topology.model.devices import Cpu, Gpu, Nic, Partition
    from topology.model.document import Topology
    from topology.model.errors import IncompleteError, MissingFigureError, TopologyError, TopologyWarning
    from topology.model.fabric import Fabric
    from topology.model.finding import Finding
    from topology.model.graph import to_networkx
    from topology.model.host import Host, Problem
    from topology.model.ranks import Rank
    from topology.model.storage import load, save
    from topology.placement.mesh import AxisCost, Placement
    from topology.placement.picking import best_gpus
    from topology.placement.search import place
    from topology.placement.traffic import Traffic
    from topology.routing.paths import Path, path
    from topology.sources.fabric import read_fabric

_MODULES = {
    "cluster.gather.over_ray": "gather_ray",
    "cluster.gather.running": "gather",
    "cluster.merge": "merge",
    "cluster.reading": "read_cluster",
    "cluster.synthesis": "multiply synthesize",
    "cost.collectives": "CollectiveCost collective_cost collective_time_us",
    "cost.collectives.calibration": "calibrate",
    "cost.transfers": "transfer_time_us",
    "cost.limits": "Limits limits",
    "cost.matmul": "matmul_cost matmul_time_us",
    "cost.matmul.problem": "Kernel MatmulCost Tile",
    "cost.matmul.tuning": "best_tile best_tiles candidate_tiles",
    "cost.matmul.autotune": "prune_configs_by",
    "routing.paths": "Path path",
    "placement.mesh": "AxisCost Placement",
    "placement.picking": "best_gpus",
    "placement.search": "place",
    "measuring.running": "measure",
    "export.binding": "Binding binding",
    "health": "check",
    "health.logs": "check_log",
    "health.selection": "select",
    "placement.traffic": "Traffic",
    "health.diff": "Change diff",
    "model.finding": "Finding",
    "cluster.assumptions": "assume",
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
    "AxisCost",
    "Binding",
    "Change",
    "CollectiveCost",
    "Cpu",
    "Fabric",
    "Finding",
    "Gpu",
    "Host",
    "IncompleteError",
    "Kernel",
    "Limits",
    "MatmulCost",
    "MissingFigureError",
    "Nic",
    "Partition",
    "Path",
    "Placement",
    "Problem",
    "Rank",
    "Tile",
    "Topology",
    "TopologyError",
    "TopologyWarning",
    "Traffic",
    "assume",
    "best_gpus",
    "best_tile",
    "best_tiles",
    "binding",
    "calibrate",
    "candidate_tiles",
    "check",
    "check_log",
    "collective_cost",
    "collective_time_us",
    "diff",
    "discover",
    "gather",
    "gather_ray",
    "limits",
    "load",
    "matmul_cost",
    "matmul_time_us",
    "measure",
    "merge",
    "multiply",
    "path",
    "place",
    "prune_configs_by",
    "read",
    "read_cluster",
    "read_fabric",
    "save",
    "select",
    "synthesize",
    "to_networkx",
    "transfer_time_us",
]

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
