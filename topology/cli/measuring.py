"""`detect --measure`. Nothing of this is imported without the flag."""

import argparse
from dataclasses import dataclass

from topology.cli import delivery
from topology.cli.messages import Status
from topology.cluster.launchers import Launch
from topology.measuring.groups import mesh_groups
from topology.measuring.probing.run import Measuring
from topology.measuring.running import take_part
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.system.deadline import Deadline


@dataclass(frozen=True, kw_only=True)
class _KeepingTheDetection(Measuring):
    """A run that, if it cannot even start, leaves what was detected in the partial file."""

    args: argparse.Namespace

    def invite(self, t: Topology) -> bytes:
        try:
            return super().invite(t)
        except TopologyError:
            delivery.keep(t, self.args)
            raise


def request(args: argparse.Namespace, launch: Launch | None) -> Measuring:
    """This process's part in the run that the arguments ask for. `launch` is None if it takes part alone."""
    return _KeepingTheDetection(
        rank=launch.rank if launch else 0,
        processes=launch.world_size if launch else 1,
        budget_s=args.budget,
        timeout_s=args.timeout,
        groups=(lambda t: mesh_groups(t, args.mesh)) if args.mesh else None,
        library="paddle" if launch and launch.launcher == "paddle" else None,
        args=args,
    )


def measure_alone(args: argparse.Namespace, t: Topology, deadline: Deadline) -> Topology:
    """Time the devices of a process that gathers with no other."""
    alone = request(args, None)
    with Status(in_logs=True) as status:
        return take_part(t, alone, alone.invite(t), deadline, status.update)
