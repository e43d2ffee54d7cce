"""What to tell a user whose document lacks a figure or a link that a result needs."""

from collections.abc import Iterable

from topology.model.errors import MissingFigureError
from topology.model.link_types import gpu_link_types
from topology.model.vendor_table import VendorFacts, known_vendors

_PLACEHOLDERS = {
    "gpu": "MODEL",
    "pcie_gen": "N",
    "pcie_width": "N",
    "nic_gbit_s": "RATE",
    "oversubscription": "RATIO",
}


def assumption_keys() -> list[str]:
    """Every key that `assume` takes."""
    link_rates = [link_type.assumption for link_type in gpu_link_types()]
    network = ["network", "nic_gbit_s", "nics_per_host", "compute_nics", "oversubscription"]
    return ["gpu", *link_rates, "pcie_gen", "pcie_width", *network]


def missing_figure(what: str, needs: Iterable[str]) -> MissingFigureError:
    """The error for an unknown figure. `needs` are the keys of the assumptions that would supply it."""
    options = dict.fromkeys(f"--assume {_example(key)}" for key in needs)
    return MissingFigureError(f"{what} is unknown; supply it with {' '.join(options)}")


def _example(key: str) -> str:
    if any(key == link_type.assumption for link_type in gpu_link_types()):
        return f"gpu=MODEL (or {key}=RATE)"
    return f"{key}={_PLACEHOLDERS[key]}"


def how_to_show_links() -> str:
    """The advice for evidence that does not say how GPUs are joined."""
    return _add_output_of(known_vendors())


def how_to_show_nics() -> str:
    """The advice for evidence that does not say which NIC is near which GPU."""
    return _add_output_of(vendor for vendor in known_vendors() if vendor.matrix_shows_nics)


def _add_output_of(vendors: Iterable[VendorFacts]) -> str:
    commands = [f"`{vendor.matrix_command}`" for vendor in vendors if vendor.matrix_command]
    return f"add the output of {' or '.join(commands)}"
