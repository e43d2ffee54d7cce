"""What to tell a user whose document lacks a figure or a link that a result needs."""

from collections.abc import Iterable

from topology.model.errors import MissingFigureError
from topology.model.link_types import gpu_link_types
from topology.model.vendor_table import known_vendors

_PLACEHOLDERS = {
    "gpu": "MODEL",
    "pcie_gen": "N",
    "pcie_width": "N",
    "nic_gbit_s": "RATE",
    "oversubscription": "RATIO",
}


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
    commands = [f"`{vendor.matrix_command}`" for vendor in known_vendors() if vendor.matrix_command]
    return f"add the output of {' or '.join(commands)}"
