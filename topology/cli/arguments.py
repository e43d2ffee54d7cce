"""The arguments that several commands have. `inputs` reads their values."""

import argparse


def add_file(parser: argparse.ArgumentParser) -> None:
    """Add FILE and --assume, which `subject` reads."""
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a document, or evidence about one host or many; - is standard input (default: this machine)",
    )
    add_assume(parser)


def add_assume(parser: argparse.ArgumentParser) -> None:
    """Add --assume, which `assumptions` and `with_assumptions` read."""
    parser.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="fill in what is unknown, as in gpu=H100-SXM, nic_gbit_s=400, pcie_gen=5 or oversubscription=2; "
        "may be repeated, and a wrong key lists them all",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    """Add --json."""
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_fabric(parser: argparse.ArgumentParser) -> None:
    """Add --fabric, which `fabric` reads."""
    parser.add_argument(
        "--fabric",
        action="append",
        metavar="F",
        help="a file or folder from ibnetdiscover, iblinkinfo, lldpctl, Slurm, kubectl, aws or gcloud; "
        "may be repeated for the parts of one description",
    )
