"""PaddlePaddle's auto-parallel planner: its cluster file, its `Cluster`, and a stand-in for its detector."""

from topology.export.paddle.cluster_file import write
from topology.export.paddle.clusters import to_cluster
from topology.export.paddle.detector import SingleNodeTopology
from topology.export.paddle.installing import install

__all__ = ["SingleNodeTopology", "install", "to_cluster", "write"]
