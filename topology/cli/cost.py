"""`cost`: the time of a collective over a sweep of sizes, or of a matmul."""

import argparse
import math

from topology.cli import inputs, numbers
from topology.cost.collectives import collective_cost
from topology.cost.collectives.operations import ALL_REDUCE, OPERATIONS
from topology.cost.matmul import matmul_cost
from topology.cost.matmul.problem import Tile
from topology.model.devices import Gpu
from topology.model.errors import TopologyError
from topology.render import terminal
from topology.render.plain import figure
from topology.routing.paths import locate

_SWEEP = [1 << power for power in range(10, 34)]
_BASES = {"derived": "predicted from the links", "measured": "predicted, and corrected by measurements"}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    inputs.add_file(parser)
    inputs.add_json(parser)
    add = parser.add_argument_group("a collective").add_argument
    add("--op", choices=OPERATIONS, default=ALL_REDUCE.name, help=f"(default: {ALL_REDUCE.name})")
    add("--size", type=numbers.size_bytes, action="append", help="such as 256M; may be repeated (default: 1K to 8G)")
    add(
        "--ranks",
        type=numbers.rank_list,
        action="append",
        metavar="LIST",
        help="such as 0-7 or 0-31:8; repeat it for groups that run at once (default: all)",
    )
    add = parser.add_argument_group("a matmul").add_argument
    add("--matmul", type=numbers.whole_numbers, metavar="MxNxK", help="its shape")
    add("--gpu", metavar="MODEL", help="a catalogue model, instead of the first rank's GPU")
    add("--dtype", default="bf16", help="(default: bf16)")
    add("--tile", type=numbers.whole_numbers, metavar="MxNxK[,WARPS,STAGES]", help="a Triton kernel's, not the library")


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    if args.matmul:
        return _matmul(args)
    if args.gpu or args.tile:
        raise TopologyError("--gpu and --tile go with --matmul; `synth --gpu` makes a cluster for collectives")
    t = inputs.subject(args)
    sweep = {size: collective_cost(t, args.op, size, groups=args.ranks) for size in args.size or _SWEEP}
    if args.json:
        inputs.emit_json([{"op": args.op, "size_bytes": size, **cost._asdict()} for size, cost in sweep.items()])
        return inputs.status_of(t)
    out = terminal.console()
    groups = args.ranks or [range(len(t.ranks))]
    at_once = f", {len(groups)} groups at once" if len(groups) > 1 else ""
    sizes = " or ".join(map(str, sorted(set(map(len, groups)))))
    last = sweep[max(sweep)]
    out.print(terminal.text(f"# {args.op} on {sizes} ranks{at_once}; {_BASES[last.basis]}"))
    rows = (
        (size, f"{c.time_us:.1f}", f"{c.algorithm_gbyte_s:.2f}", f"{c.bus_gbyte_s:.2f}", c.algorithm)
        for size, c in sweep.items()
    )
    terminal.print_table(out, ("size (B)", "time (us)", "algbw (GB/s)", "busbw (GB/s)", "algorithm"), rows, range(4))
    if last.link:
        out.print(terminal.text(f"# bound by {last.link}"))
    return inputs.status_of(t)


def _matmul(args: argparse.Namespace) -> int:
    if len(args.matmul) != 3 or (args.tile and len(args.tile) not in (3, 4, 5)):
        raise TopologyError("--matmul takes MxNxK, and --tile takes MxNxK or MxNxK,WARPS,STAGES")
    if args.gpu and args.files:
        raise TopologyError("--gpu names a catalogue model, so it takes no FILE")
    gpu: Gpu | str = args.gpu
    partition, status = None, 0
    if not gpu:
        t = inputs.subject(args)
        if not t.ranks:
            raise TopologyError("there is no GPU here; name a model with --gpu")
        first = locate(t, args.ranks[0][0] if args.ranks else 0)
        gpu, partition, status = first.host.layout.gpu_by_id[first.node], first.partition, inputs.status_of(t)
    m, n, k = args.matmul
    cost = matmul_cost(gpu, m, n, k, args.dtype, Tile(*args.tile) if args.tile else None, partition=partition)
    tflops = 2e-6 * m * n * k / cost.time_us
    if args.json:
        inputs.emit_json({key: None if v == math.inf else v for key, v in cost._asdict().items()} | {"tflops": tflops})
    elif cost.time_us == math.inf:
        excess = "too many warps" if cost.bound == "warps" else f"too much {cost.bound}"
        print(f"The tile cannot run: it needs {excess}")
    else:
        parts = {"Time": cost.time_us, "Compute": cost.compute_us, "Load": cost.load_us, "Store": cost.store_us}
        rows = [(label, figure(time_us, "us")) for label, time_us in parts.items()]
        rows += ("Occupancy", f"{cost.occupancy:.0%}"), ("Bound by", cost.bound), ("Rate", figure(tflops, "TFLOPS"))
        terminal.print_pairs(terminal.console(), rows, indent=0)
    return status
