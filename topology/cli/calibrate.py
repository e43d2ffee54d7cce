"""`calibrate`: correct the predictions with the logs of benchmarks."""

import argparse
import os

from topology.cli import arguments, inputs, numbers
from topology.cost.collectives.calibration import Report, fit_logs
from topology.cost.collectives.operations import OPERATIONS
from topology.model.errors import TopologyError
from topology.render import terminal
from topology.render.plain import figure


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("files", nargs=1, metavar="FILE", help="a document, or evidence about one host")
    add(
        "logs", nargs="+", metavar="LOG", help="the output of nccl-tests, rccl-tests, or a vendor's benchmark of copies"
    )
    add("--out", metavar="F", help="the calibrated document (default: only report)")
    add("--op", choices=OPERATIONS, help="the logs' operation, where they do not show it")
    add("--ranks", type=numbers.rank_list, metavar="LIST", help="the ranks they ran on, where they do not show them")
    arguments.add_assume(parser)
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    if args.out == "-":
        raise TopologyError("the report goes to standard output, so --out must be a file")
    t, reports = fit_logs(inputs.subject(args), args.logs, args.op, args.ranks)
    if args.out:
        inputs.store(t, args.out)
    if args.json:
        inputs.emit_json([report._asdict() for report in reports])
    else:
        out = terminal.console()
        headings = ("log", "operation", "ranks", "rows", "measured", "predicted", "before", "after")
        terminal.print_table(out, headings, map(_row, reports), range(2, len(headings)))
        out.print("Rates in GB/s, and median errors. In the last column each size is predicted from the others.")
    return inputs.status_of(t)


def _row(report: Report) -> tuple[object, ...]:
    rates = (figure(rate) for rate in (report.measured_gbyte_s, report.predicted_gbyte_s))
    errors = ("" if error is None else f"{error:.1f}%" for error in (report.before, report.after))
    return os.path.basename(report.origin), report.op, report.ranks, report.rows, *rates, *errors
