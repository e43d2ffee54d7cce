"""Everything that one machine says of itself, whether live, recorded or copied."""

from topology.evidence.setup import probe_setup
from topology.model.host import Problem
from topology.sources.facts import Facts
from topology.sources.guest_tree import place_by_topology_file
from topology.sources.linux.probe import probe_linux
from topology.system.interface import UNANSWERED, System
from topology.vendors import VENDORS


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
        if vendor.probe:
            found += vendor.probe(system, origin, name in vendors_on_bus if has_bus else None)
    if any(facts.gpus for facts in found):
        probe_setup(system, linux, found)
    for path in system.entries(UNANSWERED):
        linux.problems.append(Problem(kind="driver", message=f"the kernel did not answer a read of {path} in time"))
    return found
