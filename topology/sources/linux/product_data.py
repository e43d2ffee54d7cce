"""What a NIC's vital product data (VPD) says. Only root can read it, and slowly, so few NICs are asked."""

from topology.model.errors import warn
from topology.model.names import name_some
from topology.sources.facts import NicFacts
from topology.sources.linux.bus import Bus
from topology.system.vpd import CARD_ID, MANAGES_SWITCHES, vpd_field

_DMA_CLASS = 0x0801
_DMA_FUNCTION_ID = "15b3:2100"  # a ConnectX-8's second function, which sits beside the GPU
_MANAGEMENT_PORT_GBIT_S = 100


def read_product_data(bus: Bus, nics: list[NicFacts]) -> None:
    """Mark the ports that only manage a board's switches, and move each NIC that has a DMA function to that."""
    for nic in nics:
        is_slow_infiniband = nic.network == "infiniband" and (nic.rate_gbit_s or 0) <= _MANAGEMENT_PORT_GBIT_S
        if nic.pci and is_slow_infiniband and MANAGES_SWITCHES in (bus.read(nic.pci, "vpd") or ""):
            nic.role = "management"

    unpaired = []
    for address, pci_class in bus.classes.items():
        if pci_class != _DMA_CLASS or bus.pci_id(address) != _DMA_FUNCTION_ID:
            continue
        card = _card_id(bus, address)
        ports = [nic for nic in nics if card and nic.pci and _card_id(bus, nic.pci) == card]
        for nic in ports:
            _move_to(address, nic, bus)
        if not ports:
            unpaired.append(address)
    if unpaired:
        warn(
            f"the NICs of the DMA functions {name_some(unpaired)} are unknown, so routes from GPUs to NICs may be "
            "longer and slower than NCCL's; only root can read the VPD that pairs them"
        )


def _card_id(bus: Bus, address: str) -> str | None:
    return vpd_field(bus.read(address, "vpd") or "", CARD_ID)


def _move_to(dma_function: str, nic: NicFacts, bus: Bus) -> None:
    """Give a NIC the place and the link of its DMA function, as NCCL does. It keeps its own address and id."""
    own_address, own_id = nic.pci, nic.pci_id
    bus.describe(nic, dma_function)
    nic.pci, nic.pci_id = own_address, own_id
    nic.dma_pci = dma_function
