"""What each launcher tells a process about its place in the job."""

from topology.cluster.launchers.finding import Sighting, find_launch, launch_of, local_rank_of, sight
from topology.cluster.launchers.launch import Launch

__all__ = ["Launch", "Sighting", "find_launch", "launch_of", "local_rank_of", "sight"]
