"""`specs`: the sheet of each host and GPU, or of a GPU model."""

import argparse

from rich.console import Console

from topology.cli import arguments, inputs
from topology.cost.limits import DTYPES, limits
from topology.hardware.catalogue import catalogue, identify
from topology.model.errors import TopologyError
from topology.render import sheets, terminal
from topology.render.plain import figure, size

# The table of compute rates: each column's heading, and its key in a sheet of limits.
_RATE_COLUMNS = {
    "tensor TFLOPS": "tensor_tflops",
    "vector TFLOPS": "vector_tflops",
    "tensor FMA/clk/SM": "tensor_fma_per_cycle",
    "vector FMA/clk/SM": "vector_fma_per_cycle",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    arguments.add_file(parser)
    add = parser.add_argument
    add("--gpu", metavar="MODEL", help="the limits of a model: its key, driver name or PCI id")
    add("--list", action="store_true", help="list the catalogue")
    add("--host", metavar="NAME", help="this host alone")
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    """Print the catalogue, one of its models, or the sheets of a document's hosts."""
    if args.files and (args.gpu or args.list):
        raise TopologyError("--gpu and --list are about the catalogue, and take no FILE")
    if args.list:
        _print_catalogue(args.json)
        return 0
    if args.gpu:
        _print_model(args.gpu, args.json)
        return 0

    t = inputs.subject(args)
    hosts = [t.host(args.host)] if args.host else t.hosts
    host_sheets = [sheets.host_sheet(host) for host in hosts]
    if args.json:
        inputs.emit_json({"hosts": host_sheets})
    else:
        _print_hosts(terminal.console(), host_sheets)
    return inputs.status_of(t)


def _print_catalogue(as_json: bool) -> None:
    products = catalogue().products
    if as_json:
        inputs.emit_json([product._asdict() for product in products])
        return
    rows = []
    for product in products:
        memory = f"{product.memory_gib:g}"
        fp16_tflops = product.tensor_tflops.get("fp16") or product.vector_tflops.get("fp16")
        rows.append((product.key, product.arch, memory, figure(product.memory_gbyte_s), figure(fp16_tflops)))
    terminal.print_table(terminal.console(), ("Key", "Arch", "GiB", "GB/s", "fp16 TFLOPS"), rows, right=(2, 3, 4))


def _print_model(name: str, as_json: bool) -> None:
    sheet = sheets.limits_sheet(limits(name))
    product = identify(sheet["name"])
    if product is not None:
        sheet["sources"] = ", ".join(product.sources) or None
        sheet["unconfirmed"] = ", ".join(product.unconfirmed) or "none"
    if as_json:
        inputs.emit_json(sheet)
    else:
        out = terminal.console()
        terminal.print_pairs(out, sheets.rows(sheet), indent=0)
        _print_rates(out, sheet)


def _print_hosts(out: Console, hosts: list[sheets.Sheet]) -> None:
    """Print each host with its GPUs, and then the peak rates once for each model."""
    limits_by_model = {}
    for host in hosts:
        out.print(terminal.text(host["name"], "bold"))
        terminal.print_pairs(out, sheets.rows(host))
        for gpu in host["gpus"]:
            _print_gpu(out, host["name"], gpu)
            if gpu["limits"]:
                limits_by_model[gpu["limits"]["name"]] = gpu["limits"]
        out.print()
    for model, sheet in limits_by_model.items():
        out.print(terminal.text(f"Peak rates of {model} ({sheet['basis']})", "bold"))
        _print_rates(out, sheet)


def _print_gpu(out: Console, host_name: str, gpu: sheets.Sheet) -> None:
    out.print()
    out.print(terminal.text(f"{host_name}/{gpu['id']}", "bold"))
    below_title = {key: value for key, value in gpu.items() if key != "id"}
    rows = list(sheets.rows(below_title))
    for partition in gpu["partitions"]:
        name = f"{partition['id']} {partition['profile'] or ''}"
        share = f"{figure(partition['sm_count'])} SMs or CUs, {size(partition['memory_bytes'])}"
        rows.append(("Partitions", f"{name}: {share}"))
    terminal.print_pairs(out, rows)


def _print_rates(out: Console, sheet: sheets.Sheet) -> None:
    """Print a row for each dtype that the GPU has."""
    columns = [sheet[key] for key in _RATE_COLUMNS.values()]
    rows = []
    for dtype in DTYPES:
        if any(dtype in column for column in columns):
            cells = [figure(column[dtype]) if dtype in column else "-" for column in columns]
            rows.append([dtype, *cells])
    header = ["dtype", *_RATE_COLUMNS]
    out.print()
    terminal.print_table(out, header, rows, right=range(1, len(header)))
