"""The names of vGPU profiles, as a guest's driver gives them in place of a model."""

import re

from topology.vendors.vendor import GuestProfile

# "NVIDIA A10-4Q" or "GRID A100D-10C": the board, the GiB of memory, and a series. "A100-2-10C" is backed by MIG.
_PROFILE = re.compile(r"(?:GRID|NVIDIA) (?P<board>\w+(?:[ -]Ada)?)(?:-[1-7])?-(?P<gib>[0-9]{1,3})[ABCQ](?:ME)?")
# The boards whose name in a profile is not the product's. A PCI id, where one is known, decides first.
_BOARDS = {
    "P100": "P100-PCIe-16GB",
    "P100X": "P100-SXM2-16GB",
    "V100": "V100-PCIe-16GB",
    "V100D": "V100-PCIe-32GB",
    "V100X": "V100-SXM2-16GB",
    "V100DX": "V100-SXM2-32GB",
    "V100S": "V100S-PCIe-32GB",
    "A100": "A100-PCIe-40GB",
    "A100D": "A100-PCIe-80GB",
    "A100X": "A100-SXM-40GB",
    "A100DX": "A100-SXM-80GB",
    "A800D": "A800-PCIe-80GB",
    "H100": "H100-PCIe",
    "H100L": "H100-NVL",
    "H100XM": "H100-SXM",
    "RTXA5000": "RTX-A5000",
    "RTXA6000": "RTX-A6000",
    "RTX6000-Ada": "RTX-6000-Ada",
}


def guest_profile(model: str) -> GuestProfile | None:
    """The profile that a model's name stands for, or None for a whole GPU. A size of 0 means half a GiB."""
    found = _PROFILE.fullmatch(model)
    if not found:
        return None
    board = found["board"].replace(" ", "-")
    return GuestProfile(_BOARDS.get(board, board), int(found["gib"]) or 0.5)
