"""Our costs inside PyTorch: in Inductor's overlap scheduler, and in DTensor's choice of shardings."""

from topology.export.torch.dtensor import install_mesh_costs
from topology.export.torch.inductor import runtime_estimator

__all__ = ["install_mesh_costs", "runtime_estimator"]
