"""`synth`: a cluster that you do not own yet."""

import argparse
from typing import get_args

from topology.cli import inputs
from topology.cluster.synthesis import FabricShape, multiply, synthesize
from topology.hardware.datasheets import Wiring
from topology.model.devices import Network
from topology.model.errors import TopologyError

_OF_A_HOST = ("gpus_per_host", "wiring", "nics_per_host", "nic_gbit_s", "network")
_OF_THE_CLUSTER = ("hosts", "nvlink_domain_hosts", "fabric", "hosts_per_leaf", "oversubscription")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--gpu", metavar="MODEL", help="a catalogue model")
    add("--like", metavar="FILE", help="a real host to multiply: a document or evidence")
    add = parser.add_argument
    add("--hosts", type=int, default=1, metavar="N", help="(default: 1)")
    add("--out", default="-", metavar="F", help="the file to write (default: -)")
    inputs.add_assume(parser)
    add = parser.add_argument_group("each host, with --gpu").add_argument
    add("--gpus-per-host", type=int, metavar="N", help="(default: 8)")
    add("--wiring", choices=get_args(Wiring), help="(default: the GPU's usual one)")
    add("--nics-per-host", type=int, metavar="N", help="(default: one for each GPU)")
    add("--nic-gbit-s", type=float, metavar="RATE", help="(default: what fills the GPU's PCIe slot)")
    add("--network", choices=get_args(Network), help="(default: infiniband)")
    add = parser.add_argument_group("between hosts").add_argument
    add("--nvlink-domain-hosts", type=int, metavar="N", help="hosts in one NVLink domain (default: 1)")
    add("--fabric", choices=get_args(FabricShape), help="(default: one non-blocking network)")
    add("--hosts-per-leaf", type=int, metavar="N", help="(default: 32)")
    add("--oversubscription", type=float, metavar="RATIO", help="of each leaf's uplinks (default: 1)")


def run(args: argparse.Namespace) -> None:
    given = {name: getattr(args, name) for name in (*_OF_A_HOST, *_OF_THE_CLUSTER) if getattr(args, name) is not None}
    if args.gpu is not None:
        t = inputs.with_assumptions(synthesize(args.gpu, **given), args)
    elif conflicting := given.keys() & set(_OF_A_HOST):
        raise TopologyError(f"--{min(conflicting).replace('_', '-')} goes with --gpu; --like copies a host as it is")
    else:
        t = multiply(inputs.with_assumptions(inputs.open_files([args.like]), args), **given)
    inputs.store(t, args.out)
