"""`place`: order the ranks of a mesh, or pick a host's best GPUs."""

import argparse
import math
import re
from collections.abc import Mapping

from topology.cli import arguments, inputs, numbers
from topology.export import hostfile
from topology.model.errors import TopologyError
from topology.model.files import write_file
from topology.model.ranks import device_id
from topology.placement.mesh import AxisCost, Placement
from topology.placement.picking import best_gpus
from topology.placement.search import place
from topology.placement.traffic import AxisNames, StatedTraffic, Traffic
from topology.render import terminal
from topology.render.plain import figure, size

_MOST_PRINTED_RANKS = 256
_TRAFFIC = re.compile(r"(?P<axes>[^=]+)=(?:(?P<op>\w+):(?P<size>[^x]+)(?:x(?P<count>[0-9]{1,12}))?|(?P<bare>[^:]+))")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    arguments.add_file(parser)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--mesh", type=numbers.named_counts, metavar="pp=2,dp=4,tp=8", help="the axes, outermost first")
    add("--pick", type=int, metavar="K", help="pick the best K GPUs of a host")
    add = parser.add_argument
    add("--traffic", metavar="dp=1G,tp=20G", help="each axis's bytes in a step; or as in edp+ep=all_gather:64Mx120")
    add("--subset", action="store_true", help="allow a mesh smaller than the cluster, on its best GPUs")
    add("--host", metavar="NAME", help="the host to pick from (default: the first)")
    add("--hostfile", metavar="F", help="also write the order as a hostfile")
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    if (args.traffic and not args.mesh) or (args.host and args.mesh):
        raise TopologyError("--traffic goes with --mesh, and --host with --pick")
    traffic = _traffic(args.traffic, args.mesh) if args.traffic else None
    t = inputs.subject(args)
    if args.mesh:
        placement = place(t, args.mesh, traffic, subset=args.subset)
        ranks = list(placement.ranks)
        _report(placement, args.json)
    else:
        ranks = [t.ranks[index] for index in best_gpus(t, args.pick, args.host)]
        if args.json:
            inputs.emit_json([rank._asdict() for rank in ranks])
        else:
            rows = ((r.index, r.host, device_id(r.gpu, r.partition)) for r in ranks)
            terminal.print_table(terminal.console(), ("rank", "host", "GPU"), rows, [0])
    if args.hostfile:
        write_file(args.hostfile, hostfile.in_order(ranks))
    return inputs.status_of(t)


def _traffic(text: str, mesh: Mapping[str, int]) -> StatedTraffic:
    """The value of --traffic. An axis may come up several times if each names its operation."""
    bare: dict[str | AxisNames, int] = {}
    stated: dict[str | AxisNames, list[Traffic]] = {}
    for part in text.split(","):
        found = _TRAFFIC.fullmatch(part.strip())
        if not found:
            raise TopologyError(f"--traffic takes AXIS=SIZE or AXIS[+AXIS]=OPERATION:SIZE[xCOUNT], not {part!r}")
        axes = found["axes"] if found["axes"] in mesh or "+" not in found["axes"] else tuple(found["axes"].split("+"))
        try:
            size_bytes = numbers.size_bytes(found["size"] or found["bare"])
        except argparse.ArgumentTypeError as error:
            raise TopologyError(f"--traffic: {error}") from None
        if axes in bare or (found["bare"] and axes in stated):
            raise TopologyError(
                f"--traffic has {found['axes']} twice; for several collectives, name each one's operation"
            )
        if found["bare"]:
            bare[axes] = size_bytes
        else:
            stated.setdefault(axes, []).append(Traffic(found["op"], size_bytes, int(found["count"] or 1)))
    return {**bare, **stated}


def _report(placement: Placement, as_json: bool) -> None:
    if as_json:
        costs = {"axes": list(map(_as_json, placement.axes)), "spans": list(map(_as_json, placement.spans))}
        inputs.emit_json(costs | {"gain": _finite(placement.gain), "order": placement.order, "mesh": placement.mesh})
        return
    out = terminal.console()
    axes = placement.axes + placement.spans
    rows = (
        (a.name, a.size, a.op, f"{a.alpha_us:.1f}", f"{a.beta_us_per_byte * 1e6:.2f}", figure(a.bus_gbyte_s), _gain(a))
        for a in axes
    )
    header = ("axis", "size", "operation", "alpha (us)", "beta (us/MB)", "busbw (GB/s)", "gain")
    terminal.print_table(out, header, rows, (1, 3, 4, 5, 6))
    out.print()
    out.print(terminal.text(f"Traffic: {', '.join(f'{a.name} {size(round(a.size_bytes))}' for a in axes)}"))
    out.print(f"Gain over the launcher's order: {_times(placement.gain)}")
    if len(placement.ranks) <= _MOST_PRINTED_RANKS:
        out.print(f"Mesh: {placement.mesh}")
    else:
        out.print("--json prints the mesh, and --hostfile writes it.")


def _as_json(axis: AxisCost) -> dict[str, object]:
    return axis._asdict() | {"launcher_time_us": _finite(axis.launcher_time_us)}


def _gain(axis: AxisCost) -> str:
    return _times(axis.launcher_time_us / axis.time_us if axis.time_us else 1)


def _times(gain: float) -> str:
    return f"{gain:.2f}x" if math.isfinite(gain) else "unbounded"


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None
