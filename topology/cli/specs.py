"""`specs`: the sheet of each host and GPU, or of a GPU model."""

import argparse

from rich.console import Console

from topology.cli import inputs
from topology.cost.limits import DTYPES, limits
from topology.hardware.catalogue import catalogue, identify
from topology.model.errors import TopologyError
from topology.render import sheets, terminal
from topology.render.plain import figure, size


def configure(parser: argparse.ArgumentParser) -> None:
    inputs.add_file(parser)
    add = parser.add_argument
    add("--gpu", metavar="MODEL", help="the limits of a model: its key, driver name or PCI id")
    add("--list", action="store_true", help="list the catalogue")
    add("--host", metavar="NAME", help="this host alone")
    inputs.add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.files and (args.gpu or args.list):
        raise TopologyError("--gpu and --list are about the catalogue, and take no FILE")
    if args.list:
        _list(args.json)
    elif args.gpu:
        _model(args.gpu, args.json)
    else:
        t = inputs.subject(args)
        hosts = [sheets.host_sheet(host) for host in ([t.host(args.host)] if args.host else t.hosts)]
        if args.json:
            inputs.emit_json({"hosts": hosts})
        else:
            _print_hosts(terminal.console(), hosts)
        return inputs.status_of(t)
    return 0


def _list(as_json: bool) -> None:
    products = catalogue().products
    if as_json:
        inputs.emit_json([product.model_dump() for product in products])
        return
    rows = (
        (
            p.key,
            p.arch,
            f"{p.memory_gib:g}",
            figure(p.memory_gbyte_s),
            figure(p.tensor_tflops.get("fp16") or p.vector_tflops.get("fp16")),
        )
        for p in products
    )
    terminal.print_table(terminal.console(), ("Key", "Arch", "GiB", "GB/s", "fp16 TFLOPS"), rows, right=(2, 3, 4))


def _model(name: str, as_json: bool) -> None:
    sheet = sheets.limits_sheet(limits(name))
    if product := identify(sheet["name"]):
        sheet |= {
            "sources": ", ".join(product.sources) or None,
            "unconfirmed": ", ".join(product.unconfirmed) or "none",
        }
    if as_json:
        inputs.emit_json(sheet)
    else:
        out = terminal.console()
        terminal.print_pairs(out, sheets.rows(sheet), indent=0)
        _print_rates(out, sheet)


def _print_hosts(out: Console, hosts: list[sheets.Sheet]) -> None:
    rated = {}
    for host in hosts:
        out.print(terminal.text(host["name"], "bold"))
        terminal.print_pairs(out, sheets.rows(host))
        for gpu in host["gpus"]:
            out.print()
            out.print(terminal.text(f"{host['name']}/{gpu.pop('id')}", "bold"))
            parts = (
                (part["id"], part["profile"], part["sm_count"], size(part["memory_bytes"]))
                for part in gpu["partitions"]
            )
            listed = [
                ("Partitions", f"{name} {profile or ''}: {figure(sms)} SMs or CUs, {memory}")
                for name, profile, sms, memory in parts
            ]
            terminal.print_pairs(out, [*sheets.rows(gpu), *listed])
            if gpu["limits"]:
                rated[gpu["limits"]["name"]] = gpu["limits"]
        out.print()
    for name, sheet in rated.items():
        out.print(terminal.text(f"Peak rates of {name} ({sheet['basis']})", "bold"))
        _print_rates(out, sheet)


def _print_rates(out: Console, sheet: sheets.Sheet) -> None:
    columns = [sheet[f"{unit}_{what}"] for what in ("tflops", "fma_per_cycle") for unit in ("tensor", "vector")]
    rows = [
        (dtype, *(figure(column[dtype]) if dtype in column else "-" for column in columns))
        for dtype in DTYPES
        if any(dtype in column for column in columns)
    ]
    out.print()
    header = ("dtype", "tensor TFLOPS", "vector TFLOPS", "tensor FMA/clk/SM", "vector FMA/clk/SM")
    terminal.print_table(out, header, rows, right=range(1, 5))
