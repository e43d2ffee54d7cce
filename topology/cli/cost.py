"""`cost`: the time of a collective over a sweep of sizes, or of a matmul."""

import argparse
import math
from collections.abc import Mapping, Sequence

from topology.cli import arguments, inputs, numbers
from topology.cost.collectives import CollectiveCost, collective_cost
from topology.cost.collectives.operations import ALL_REDUCE, OPERATIONS
from topology.cost.matmul import matmul_cost
from topology.cost.matmul.problem import MatmulCost, Tile
from topology.model.devices import Gpu
from topology.model.errors import TopologyError
from topology.render import terminal
from topology.render.plain import figure

_SWEEP = [1 << power for power in range(10, 34)]  # 1K to 8G
_SWEEP_COLUMNS = ("size (B)", "time (us)", "range (us)", "algbw (GB/s)", "busbw (GB/s)", "algorithm")
_MINUTE_US = 60e6
_BASES = {"derived": "predicted from the links", "measured": "predicted, and corrected by measurements"}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    arguments.add_file(parser)
    arguments.add_json(parser)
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
    add("--batch", type=int, default=1, metavar="N", help="how many of them one kernel computes (default: 1)")
    add("--gpu", metavar="MODEL", help="a catalogue model, instead of the first rank's GPU")
    add("--dtype", default="bf16", help="(default: bf16)")
    add("--tile", type=numbers.whole_numbers, metavar="MxNxK[,WARPS,STAGES]", help="a Triton kernel's, not the library")


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    if args.matmul:
        if args.size:
            raise TopologyError("--size goes with a collective; --matmul takes the shape itself")
        return _matmul(args)
    if args.gpu or args.tile or args.batch != 1:
        raise TopologyError("--gpu, --batch and --tile go with --matmul; `synth --gpu` makes a cluster for collectives")
    return _collective(args)


def _collective(args: argparse.Namespace) -> int:
    """Cost a collective at each size, and return the exit status."""
    t = inputs.subject(args)
    sizes = args.size or _SWEEP
    cost_by_size = {size: collective_cost(t, args.op, size, groups=args.ranks) for size in sizes}
    if args.json:
        inputs.emit_json([{"op": args.op, "size_bytes": size, **_fields(cost)} for size, cost in cost_by_size.items()])
    else:
        _print_sweep(args.op, args.ranks or [range(len(t.ranks))], cost_by_size)
    return inputs.status_of(t)


def _print_sweep(op: str, groups: Sequence[Sequence[int]], cost_by_size: Mapping[int, CollectiveCost]) -> None:
    """Print a row for each size. The basis and the bottleneck that it names are those of the largest."""
    largest = cost_by_size[max(cost_by_size)]
    group_sizes = sorted({len(group) for group in groups})
    title = f"{op} on {' or '.join(map(str, group_sizes))} ranks"
    if len(groups) > 1:
        title += f", {len(groups)} groups at once"

    rows = []
    for size, cost in cost_by_size.items():
        algbw, busbw = (
            f"{rate:.2f}" if rate >= 0.1 else f"{rate:.2g}" for rate in (cost.algorithm_gbyte_s, cost.bus_gbyte_s)
        )
        rows.append((size, f"{cost.time_us:.1f}", _range(cost), algbw, busbw, cost.algorithm))

    out = terminal.console()
    out.print(terminal.text(f"# {title}; {_BASES[largest.basis]}"))
    terminal.print_table(out, _SWEEP_COLUMNS, rows, right=range(5))
    if largest.link:
        out.print(terminal.text(f"# bound by {largest.link}"))
    for words in dict.fromkeys(words for cost in cost_by_size.values() for words in cost.borrowed):
        out.print(terminal.text(f"# borrowed: {words}"))


def _range(cost: CollectiveCost) -> str:
    """Whole microseconds, but powers of ten from a minute on, so that the table still fits a terminal."""
    style = ".0f" if cost.high_us < _MINUTE_US else ".1e"
    return f"{cost.low_us:{style}}-{cost.high_us:{style}}"


def _fields(cost: CollectiveCost | MatmulCost) -> dict[str, object]:
    """A cost as JSON, which has no infinity: that is the time of a tile that cannot run."""
    fields = cost._asdict() | {"low_us": cost.low_us, "high_us": cost.high_us, "borrowed": cost.borrowed}
    return {key: None if value == math.inf else value for key, value in fields.items()}


def _matmul(args: argparse.Namespace) -> int:
    """Cost a matmul on a catalogue model or on a cluster's first rank, and return the exit status."""
    if len(args.matmul) != 3 or (args.tile and len(args.tile) not in (3, 4, 5)):
        raise TopologyError("--matmul takes MxNxK, and --tile takes MxNxK or MxNxK,WARPS,STAGES")
    if args.gpu and args.files:
        raise TopologyError("--gpu names a catalogue model, so it takes no FILE")

    gpu: Gpu | str
    if args.gpu:
        gpu = args.gpu
        partition = None
        status = 0
    else:
        t = inputs.subject(args)
        if not t.ranks:
            raise TopologyError("there is no GPU here; name a model with --gpu")
        rank = args.ranks[0][0] if args.ranks else 0
        gpu = t.gpu(rank)
        partition = t.ranks[rank].partition
        status = inputs.status_of(t)

    m, n, k = args.matmul
    tile = Tile(*args.tile) if args.tile else None
    cost = matmul_cost(gpu, m, n, k, args.dtype, tile, partition=partition, batch=args.batch)
    operations = 2 * args.batch * m * n * k  # a multiply-add is two
    tflops = operations / cost.time_us / 1e6 if operations else 0.0
    if args.json:
        inputs.emit_json({**_fields(cost), "tflops": tflops})
    else:
        _print_matmul(cost, tflops)
    return status


def _print_matmul(cost: MatmulCost, tflops: float) -> None:
    if cost.time_us == math.inf:
        excess = "too many warps" if cost.bound == "warps" else f"too much {cost.bound}"
        print(f"The tile cannot run: it needs {excess}")
        return
    rows = [
        ("Time", figure(cost.time_us, "us")),
        ("Range", f"{figure(cost.low_us)} to {figure(cost.high_us, 'us')}"),
        ("Compute", figure(cost.compute_us, "us")),
        ("Load", figure(cost.load_us, "us")),
        ("Store", figure(cost.store_us, "us")),
        ("Occupancy", f"{cost.occupancy:.0%}"),
        ("Bound by", cost.bound),
        ("Rate", figure(tflops, "TFLOPS")),
        *(("Borrowed", words) for words in cost.borrowed),
    ]
    terminal.print_pairs(terminal.console(), rows, indent=0)
