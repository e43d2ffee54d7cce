"""Data rates of PCIe and InfiniBand, in one direction."""

# By generation: GT/s on a lane, and the share of the bits that is payload. Source: hwloc.
_PCIE = {
    1: (2.5, 8 / 10),
    2: (5.0, 8 / 10),
    3: (8.0, 128 / 130),
    4: (16.0, 128 / 130),
    5: (32.0, 128 / 130),
    6: (64.0, 242 / 256),
    7: (128.0, 242 / 256),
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
    if generation not in _PCIE or not generation or not width:
        return None
    transfers, payload = _PCIE[generation]
    return round(transfers * payload * width / 8, 3)


def pcie_generation(gigatransfers: float | None) -> int | None:
    return next((generation for generation, (rate, _) in _PCIE.items() if rate == gigatransfers), None)


def pcie_gigatransfers(generation: int) -> float | None:
    return _PCIE[generation][0] if generation in _PCIE else None
