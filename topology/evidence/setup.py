"""The set-up of a machine that has GPUs: what Linux, the vendors' drivers and the probing process say."""

from topology.sources.facts import Facts
from topology.sources.linux.process import read_process
from topology.sources.linux.setup import read_setup
from topology.system.interface import System
from topology.vendors import VENDORS


def probe_setup(system: System, linux: Facts, found: list[Facts]) -> None:
    """Add the set-up to the facts of sysfs. `found` is all that the probes gave."""
    read_setup(system, linux)
    gpus = [gpu for facts in found for gpu in facts.gpus]
    has_domain_channel = None
    for name, vendor in VENDORS.items():
        own = [gpu for gpu in gpus if gpu.vendor == name]
        if own and vendor.gpu_direct:
            linux.setup["gpu_direct"] = vendor.gpu_direct(system)
        if vendor.has_domain_channel and any(gpu.nvlink_domain for gpu in own):
            has_domain_channel = vendor.has_domain_channel(system)
    if process := read_process(system, linux.nics, has_domain_channel):
        linux.setup["processes"] = (process,)
