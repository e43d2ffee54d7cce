"""`synth`: a cluster that you do not own yet."""

import argparse
from typing import Any, get_args

from topology.cli import arguments, inputs
from topology.cluster.synthesis import multiply, synthesize
from topology.cluster.synthetic_fabric import FabricShape
from topology.hardware.datasheets import Wiring
from topology.model.devices import Network
from topology.model.errors import TopologyError

_HOST_OPTIONS = ("gpus_per_host", "wiring", "nics_per_host", "nic_gbit_s", "network")
_CLUSTER_OPTIONS = ("hosts", "nvlink_domain_hosts", "fabric", "hosts_per_leaf", "oversubscription", "prefix")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--gpu", metavar="MODEL", help="a catalogue model")
    add("--like", metavar="FILE", help="a real host to multiply: a document or evidence")
    add = parser.add_argument
    add("--hosts", type=int, default=1, metavar="N", help="(default: 1)")
    add("--prefix", metavar="NAME", help="what the hosts' names start with (default: node)")
    add("--out", default="-", metavar="F", help="the file to write (default: -)")
    arguments.add_assume(parser)
    add = parser.add_argument_group("each host, with --gpu").add_argument
    add("--gpus-per-host", type=int, metavar="N", help="(default: as in the model's usual host; 8 cards)")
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
    """Build the cluster from a catalogue model or from a real host, and write its document."""
    host_options = _given(args, _HOST_OPTIONS)
    cluster_options = _given(args, _CLUSTER_OPTIONS)
    if args.gpu is not None:
        t = inputs.with_assumptions(synthesize(args.gpu, **host_options, **cluster_options), args)
    elif host_options:
        flag = "--" + min(host_options).replace("_", "-")
        raise TopologyError(f"{flag} goes with --gpu; --like copies a host as it is")
    else:
        template = inputs.with_assumptions(inputs.open_files([args.like]), args)
        t = multiply(template, **cluster_options)
    inputs.store(t, args.out)


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    """Those of the options that the user set. The rest keep the defaults of the function that gets them."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}
