"""What to tell a user whose document lacks a figure or a link that a result needs."""

from collections.abc import Collection, Iterable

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
    keys = list(dict.fromkeys(needs))
    message = f"{what} is unknown; supply it with {' '.join(f'--assume {_example(key)}' for key in keys)}"
    if any(_vendor_of_link_rate(key) for key in keys):
        message += ", in a site's catalogue (GPUTOPO_CATALOGUE), or by `detect --measure`"
    return MissingFigureError(message)


def _vendor_of_link_rate(key: str) -> VendorFacts | None:
    for vendor in known_vendors():
        if any(found.joins_gpus and found.assumption == key for found in vendor.link_types):
            return vendor
    return None


def _example(key: str) -> str:
    if vendor := _vendor_of_link_rate(key):
        return f"gpu=MODEL (or {key}=RATE)" if vendor.rates_are_published else f"{key}=RATE"
    return f"{key}={_PLACEHOLDERS[key]}"


def _among(vendors: Collection[str | None]) -> list[VendorFacts]:
    """These vendors' records. GPUs that name none are most likely of those whose figures are well known."""
    named = [vendor for vendor in known_vendors() if vendor.name in vendors]
    return named or [vendor for vendor in known_vendors() if vendor.rates_are_published]


def name_gpu_links(vendors: Collection[str | None]) -> str:
    """The links between these vendors' GPUs, for a message: "NVLink or xGMI"."""
    labels = [vendor.gpu_link_type.label if vendor.gpu_link_type else vendor.unread_links for vendor in _among(vendors)]
    return " or ".join(filter(None, labels)) or "links between GPUs"


def how_to_show_links(vendors: Collection[str | None]) -> str:
    """The advice for evidence that does not say how these vendors' GPUs are joined."""
    with_command = [vendor for vendor in _among(vendors) if vendor.matrix_command]
    return _add_output_of(with_command) if with_command else "`detect --measure` can time the pairs"


def how_to_show_nics(vendors: Collection[str | None] = ()) -> str:
    """The advice for evidence that does not say which NIC is near which GPU."""
    with_nics = [vendor for vendor in _among(vendors) if vendor.matrix_shows_nics]
    return _add_output_of(with_nics) if with_nics else "add the output of `lspci -nnvv`"


def _add_output_of(vendors: Iterable[VendorFacts]) -> str:
    commands = [f"`{vendor.matrix_command}`" for vendor in vendors if vendor.matrix_command]
    return f"add the output of {' or '.join(commands)}"
