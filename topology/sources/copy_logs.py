"""What a vendor's own benchmark of copies between GPUs, and to their host, has printed."""

from dataclasses import dataclass, field
from typing import NamedTuple


class LoggedGpu(NamedTuple):
    """A GPU as a log lists it. `pci` is the address of its function 0."""

    model: str
    pci: str | None


@dataclass
class CopyLog:
    """One run on one host. GPUs go by the log's own numbers, and rates are GB/s in one direction.

    Attributes:
        tool: The benchmark's name.
        origin: The log's file.
        version: The benchmark's version, if the log gives it.
        gpus: The GPUs that the log lists, which an excerpt may not.
        pairs: The rate from one GPU to another.
        latencies_us: The time of a tiny copy from one GPU to another.
        from_host: The rate from the host to each GPU.
        to_host: The rate from each GPU to the host.
    """

    tool: str
    origin: str
    version: str | None = None
    gpus: dict[int, LoggedGpu] = field(default_factory=dict)
    pairs: dict[tuple[int, int], float] = field(default_factory=dict)
    latencies_us: dict[tuple[int, int], float] = field(default_factory=dict)
    from_host: dict[int, float] = field(default_factory=dict)
    to_host: dict[int, float] = field(default_factory=dict)

    @property
    def timed_gpus(self) -> list[int]:
        """The numbers of the GPUs that have a reading."""
        in_pairs = {number for pair in self.pairs for number in pair}
        return sorted(in_pairs | self.from_host.keys() | self.to_host.keys())
