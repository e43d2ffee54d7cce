"""Data rates of PCIe and InfiniBand, in one direction."""

from typing import NamedTuple


class _PcieLane(NamedTuple):
    """One lane of a PCIe generation: its signalling rate in GT/s, and the share of the bits that is payload."""

    gigatransfers: float
    payload_share: float


# By generation. Source: hwloc.
_PCIE_LANES = {
    1: _PcieLane(2.5, 8 / 10),
    2: _PcieLane(5.0, 8 / 10),
    3: _PcieLane(8.0, 128 / 130),
    4: _PcieLane(16.0, 128 / 130),
    5: _PcieLane(32.0, 128 / 130),
    6: _PcieLane(64.0, 242 / 256),
    7: _PcieLane(128.0, 242 / 256),
}
# Gbit/s on a lane, as adapters report them.
INFINIBAND_LANE_GBIT_S = {
    "SDR": 2.5,
    "DDR": 5.0,
    "QDR": 10.0,
    "FDR10": 10.0,
    "FDR": 14.0,
    "EDR": 25.0,
    "HDR": 50.0,
    "NDR": 100.0,
    "XDR": 200.0,
}


def pcie_gbyte_s(generation: int | None, width: int | None) -> float | None:
    """The data rate of a PCIe link with `width` lanes, or None if either figure is unknown."""
    if generation not in _PCIE_LANES or not width:
        return None
    lane = _PCIE_LANES[generation]
    return round(lane.gigatransfers * lane.payload_share * width / 8, 3)


def pcie_generation(gigatransfers: float | None) -> int | None:
    """The PCIe generation whose lanes run at this many GT/s, if there is one."""
    for generation, lane in _PCIE_LANES.items():
        if lane.gigatransfers == gigatransfers:
            return generation
    return None


def pcie_gigatransfers(generation: int) -> float | None:
    """The GT/s of a lane of this PCIe generation, if we know the generation."""
    lane = _PCIE_LANES.get(generation)
    return lane.gigatransfers if lane else None
