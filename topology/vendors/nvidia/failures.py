"""nvidia-smi's error messages, which it prints on standard output."""

import re
from collections.abc import Iterator

from topology.model.host import Problem, lost_gpu
from topology.sources import pci
from topology.sources.facts import Facts
from topology.sources.text import Text

NO_DEVICES = "No devices were found"
DRIVER_DOWN = "NVIDIA-SMI has failed"

# "Unable to determine the device handle for GPU1: 0000:23:00.0: Unknown Error". Some drivers leave out the index.
_LOST_GPU = re.compile(
    rf"Unable to determine the device handle for GPU\s*(?:(?P<index>[0-9]+): )?(?P<pci>{pci.ADDRESS}): (?P<cause>.*)",
    re.IGNORECASE,
)
# "Failed to initialize NVML: Driver/library version mismatch"
_DRIVER_FAULT = re.compile(rf"(?:{DRIVER_DOWN}|Failed to initialize NVML|NVIDIA-SMI couldn't find).*")
# 'Field "nmae" is not a valid field to query.'
_COMPLAINT = re.compile(rf"{NO_DEVICES}|Failed to run topology matrix|ERROR: Option .*|Field \S+ is not a valid.*")


def read_failures(text: Text) -> Iterator[Facts]:
    """A problem for each message about a lost GPU or a driver that does not work."""
    for line in text.lines:
        problem = _problem(line.text)
        if problem:
            yield Facts("error", text.at(line), problems=[problem])


def _problem(message: str) -> Problem | None:
    if lost := _LOST_GPU.search(message):
        name = f"gpu{lost['index']}" if lost["index"] else None
        return lost_gpu(name, pci.address(lost["pci"]), " ".join(lost["cause"].split()))
    if fault := _DRIVER_FAULT.search(message):
        return Problem(kind="driver", message=fault[0])
    return None


def complaint(text: Text) -> str | None:
    """A message that explains why there is nothing to read, though no hardware is at fault."""
    found = _COMPLAINT.search(text.whole)
    return found[0] if found else None
