"""The devices that a process can use, in its runtime's order."""

import re
from collections.abc import Mapping, Sequence

from topology.model.devices import Gpu
from topology.model.host import Host
from topology.sources.facts import GpuFacts
from topology.vendors import VENDORS, vendor_named
from topology.vendors.runtime import LOST, Runtime

__all__ = ["LOST", "runtime_of", "visible_devices", "visible_on"]


def runtime_of(gpus: Sequence[GpuFacts | Gpu]) -> Runtime:
    """The runtime that a process uses on a host with these GPUs.

    A process uses only one. With several vendors' GPUs, it is that of the most GPUs that are no displays.
    """
    present = [vendor_named(gpu.vendor).runtime for gpu in gpus]
    runtimes = [vendor.runtime for vendor in VENDORS.values() if vendor.runtime in present]
    return min(runtimes, key=lambda runtime: (runtime.may_be_a_display, -present.count(runtime)), default=Runtime())


def visible_devices(gpus: Sequence[GpuFacts], lost: Sequence[int], environment: Mapping[str, str]) -> list[str]:
    """The devices that a process with this environment sees. `lost` are the indices of GPUs that did not answer."""
    usable = [gpu for gpu in gpus if not gpu.hidden]
    runtime = runtime_of(usable)
    own = [gpu for gpu in usable if vendor_named(gpu.vendor).runtime == runtime]
    return runtime.visible(own, lost, environment)


def visible_on(host: Host, environment: Mapping[str, str]) -> list[str]:
    """The same for a stored host. Its GPUs' ids stand for the runtime's order, which a document does not keep."""
    gpus = []
    indices = set()
    for gpu in host.gpus:
        index = int(gpu.id.removeprefix("gpu"))
        indices.add(index)
        gpus.append(GpuFacts(index=index, uuid=gpu.uuid, vendor=gpu.vendor, partitions=gpu.partitions))
    expected = set(range(max(indices, default=0)))
    for problem in host.problems:
        if found := re.fullmatch("gpu([0-9]{1,4})", problem.device or ""):
            expected.add(int(found[1]))
    return visible_devices(gpus, sorted(expected - indices), environment)
