"""Choosing a way to gather."""

from importlib.util import find_spec

from topology.cluster.launchers import Launch
from topology.model.errors import TopologyError

_MODULES = {"torch": "torch", "paddle": "paddle", "mpi": "mpi4py"}


def choose_channel(wanted: str, launch: Launch, named: bool, has_folder: bool = False) -> str:
    """The channel that --gather names or, for "auto", the one that suits the launcher.

    Every rank must come to the same answer, so either all hosts are `named` by the user, or none. Named hosts may be
    containers on one machine, which the launcher takes for one host but which share no folder. Pods that are given a
    folder, which `has_folder` says, meet there: it needs no open port.
    """
    if wanted != "auto":
        if wanted in _MODULES and not find_spec(_MODULES[wanted]):
            raise TopologyError(f"--gather {wanted} needs the {_MODULES[wanted]} package")
        return wanted
    if launch.local_size == launch.world_size and not named:
        return "dir"
    if launch.whole_node and has_folder:
        return "dir"
    return next((channel for channel in launch.channels if find_spec(_MODULES[channel])), "dir")
