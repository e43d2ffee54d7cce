"""How a host is set up for a job's traffic: what its kernel, its drivers and a process's limits allow."""

from topology.model.record import Record


class Setup(Record):
    """The settings that decide whether a job can use a host's hardware. What is unknown is None, or left out.

    Attributes:
        acs: For each PCIe bridge whose access control is known, by its address: whether it sends traffic between
            the devices below it up to the CPU.
    """

    acs: dict[str, bool] = {}
