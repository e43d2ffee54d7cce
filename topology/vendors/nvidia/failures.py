"""nvidia-smi's error messages, which it prints on standard output."""

import re
from collections.abc import Iterator

from topology.model.host import Problem, lost_gpu
from topology.sources import pci
from topology.sources.facts import Facts
from topology.sources.text import Text

NO_DEVICES = "No devices were found"
DRIVER_DOWN = "NVIDIA-SMI has failed"
_HANDLE = re.compile(rf"(?i)Unable to determine the device handle for GPU\s*(?:([0-9]+): )?({pci.ADDRESS}): (.*)")
_DRIVER = re.compile(rf"(?:{DRIVER_DOWN}|Failed to initialize NVML|NVIDIA-SMI couldn't find).*")
_UNHELPFUL = re.compile(rf"{NO_DEVICES}|Failed to run topology matrix|ERROR: Option .*|Field \S+ is not a valid.*")


def read_failures(text: Text) -> Iterator[Facts]:
    for line in text.lines:
        problem = None
        if found := _HANDLE.search(line.text):
            problem = lost_gpu(found[1] and f"gpu{found[1]}", pci.address(found[2]), " ".join(found[3].split()))
        elif found := _DRIVER.search(line.text):
            problem = Problem(kind="driver", message=found[0])
        if problem:
            yield Facts("error", text.at(line), problems=[problem])


def complaint(text: Text) -> str | None:
    """A message that explains why there is nothing to read, though no hardware is at fault."""
    found = _UNHELPFUL.search(text.whole)
    return found[0] if found else None
