"""`nvidia-smi -q -x`: the log of all readings, as XML."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from topology.sources import pci
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Text
from topology.vendors.nvidia.query_errors import errors_in
from topology.vendors.nvidia.query_log import log_facts, mig_slice
from topology.vendors.nvidia.query_readings import READINGS, gpu_from_readings

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def read_xml_logs(text: Text) -> Iterator[Facts]:
    """The facts of each XML log in a text."""
    for origin, log in text.xml("nvidia_smi_log"):
        yield log_facts(
            origin,
            [_gpu(element) for element in log.findall("gpu")],
            attached_gpus=log.findtext("attached_gpus"),
            driver=log.findtext("kmd_version") or log.findtext("driver_version"),
            cuda=log.findtext("cuda_umd_version") or log.findtext("cuda_version"),
        )


def _gpu(element: "Element") -> GpuFacts:
    gpu = gpu_from_readings(None, {reading: element.findtext(names.xml) for reading, names in READINGS.items()})
    gpu.pci = gpu.pci or pci.address(element.get("id"))
    gpu.errors = errors_in(lambda place: element.findtext(place.xml))
    slices = []
    for position, device in enumerate(element.findall("mig_devices/mig_device")):
        sm_count = device.findtext(".//multiprocessor_count")
        slices.append(mig_slice(position, sm_count, device.findtext("fb_memory_usage/total")))
    gpu.partitions = tuple(slices) or None
    return gpu
