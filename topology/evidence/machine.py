"""Everything that one machine says of itself, whether live, recorded or copied."""

from topology.evidence.setup import probe_setup
from topology.model.errors import warn
from topology.model.host import Problem
from topology.sources.facts import Facts, GpuFacts
from topology.sources.guest_tree import place_by_topology_file
from topology.sources.linux.probe import probe_linux
from topology.system.interface import UNANSWERED, System
from topology.vendors import VENDORS
from topology.vendors.vendor import Vendor


def probe(system: System, origin: str) -> list[Facts]:
    """Ask Linux, and then each vendor's driver. `origin` names the machine in messages."""
    known_gpus: dict[str, str] = {}
    for name, vendor in VENDORS.items():
        if vendor.gpu_addresses:
            known_gpus.update(dict.fromkeys(vendor.gpu_addresses(system), name))
    linux, has_bus = probe_linux(system, origin, known_gpus)
    place_by_topology_file(linux, system, [vendor.topology_file for vendor in VENDORS.values() if vendor.topology_file])
    vendors_on_bus = {gpu.vendor for gpu in linux.gpus}
    found = [linux]
    for name, vendor in VENDORS.items():
        described = vendor.probe(system, origin, name in vendors_on_bus if has_bus else None) if vendor.probe else []
        if vendor.sources.bus_suffices and name in vendors_on_bus:
            described = _beside_the_bus(described, [gpu for gpu in linux.gpus if gpu.vendor == name], vendor)
        found += described
    if any(facts.gpus for facts in found):
        probe_setup(system, linux, found)
    for path in system.entries(UNANSWERED):
        linux.problems.append(Problem(kind="driver", message=f"the kernel did not answer a read of {path} in time"))
    return found


def _beside_the_bus(described: list[Facts], on_bus: list[GpuFacts], vendor: Vendor) -> list[Facts]:
    """What a tool that we can do without adds to the bus. Where it says nothing, the bus's GPUs are all usable."""
    with_gpus = [facts for facts in described if facts.gpus]
    if not with_gpus:
        for gpu in on_bus:
            gpu.hidden = False
        if len(on_bus) > 1:
            warn(f"{vendor.label}'s GPUs are known from the PCI bus alone, and numbered in its order")
        return described
    has_addresses = any(gpu.pci for facts in with_gpus for gpu in facts.gpus)
    cards = {gpu.index if gpu.card is None else gpu.card for gpu in with_gpus[0].gpus}
    if has_addresses or len(cards) == len(on_bus):
        return described
    warn(f"`{vendor.matrix_command}` shows {len(cards)} of the {len(on_bus)} GPUs on the bus, and does not say which")
    return []
