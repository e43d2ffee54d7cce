"""`rocminfo`, which lists CPUs, GPUs and other agents alike."""

import re
from collections.abc import Iterator, Sequence

from topology.model.errors import warn
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text, first_values
from topology.vendors.amd import AMD
from topology.vendors.vendor import Vendor

# "Agent 2"
_AGENT_TITLE = r"Agent [0-9]+$"
# "Segment: GLOBAL; FLAGS: COARSE GRAINED", and below it "Size: 201310208(0xbffc000) KB"
_GLOBAL_POOL = re.compile(r"Segment:\s*GLOBAL(?:.*\n){0,4}?\s*Size:(?P<size>.*)")
_NO_UUID = "GPU-XX"

# Our name for each count, and rocminfo's.
_INTERNALS = {
    "simds_per_cu": "SIMDs per CU",
    "shader_engines": "Shader Engines",
    "wave_size": "Wavefront Size",
    "max_workgroup_size": "Workgroup Max Size",
    "waves_per_cu": "Max Waves Per CU",
}


def read_rocminfo(text: Text, maker: Vendor = AMD, device_types: Sequence[str] = ("GPU",)) -> Iterator[Facts]:
    """The facts of each rocminfo output in a text. Agent 1 starts a new output. A fork has its own `device_types`."""
    facts = None
    for lines in text.sections(_AGENT_TITLE):
        keys = first_values(lines)
        if facts is None or values.index(lines[0].text) == 1:
            if facts:
                yield facts
            facts = Facts("rocminfo", text.at(lines[0]))
        if "Compute Unit" not in keys and keys.get("Device Type") in (*device_types, None):
            raise text.error(lines[0], "the agent's description is cut off")
        if keys.get("Device Type") == "CPU":
            facts.cpu["model"] = values.text(keys.get("Marketing Name") or keys.get("Name"))
        elif keys.get("Device Type") in device_types:
            facts.gpus.append(_gpu(lines, keys, maker))
    if facts:
        if "Done ***" not in text.whole:
            warn(f"{facts.origin}: rocminfo's last line is missing, so GPUs may be cut off")
        yield facts


def _gpu(lines: list[Line], keys: dict[str, str], maker: Vendor) -> GpuFacts:
    """A GPU agent. Its memory is the size of its first global pool."""
    pool = _GLOBAL_POOL.search("\n".join(line.text for line in lines))
    location = values.index(keys.get("BDFID"))
    node = values.index(keys.get("Node"))
    uuid = keys.get("Uuid")
    gpu = GpuFacts(
        vendor=maker.name,
        bus=None if location is None else pci.bus_address(location),
        pci_id=pci.device_id(maker.pci_vendor, values.count(keys.get("Chip ID"))),
        uuid=None if uuid == _NO_UUID else uuid,
        model=values.text(keys.get("Marketing Name")),
        arch=keys.get("Name"),
        sm_count=values.count(keys.get("Compute Unit")),
        max_sm_mhz=values.count(keys.get("Max Clock Freq. (MHz)")),
        memory_bytes=values.size_bytes(pool["size"], "KB") if pool else None,
        driver_nodes=None if node is None else (node,),
        internals={field: values.count(keys.get(key)) for field, key in _INTERNALS.items()},
    )
    for level in (1, 2):
        gpu.internals[f"l{level}_bytes"] = values.size_bytes(keys.get(f"L{level}"), "KB")
    return gpu
