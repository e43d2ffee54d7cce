"""The outputs of the Neuron SDK's tool."""

from topology.vendors.reading import Readers


def readers() -> Readers:
    """None of its outputs is read, but each is known by name."""
    return Readers(unread={"neuron-ls's table": r"^\s*NEURON\s+NEURON\s", "neuron-ls's JSON": '"neuron_device" *:'})
