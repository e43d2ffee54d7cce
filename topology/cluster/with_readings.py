"""Adding a measurement to a document."""

from collections.abc import Mapping

from topology.cluster.measured_fabric import with_measured_fabric
from topology.model.devices import GpuReadings, GpuState
from topology.model.document import Topology, with_hosts
from topology.model.measurements import Measurement, not_replaced, oldest_first


def with_measurement(t: Topology, new: Measurement, gpus: Mapping[tuple[str, str], GpuReadings]) -> Topology:
    """The document with a measurement and its GPUs' readings, which are by host and GPU.

    It replaces each earlier one of the same kind that took in no other device.
    """
    kept = not_replaced([*t.measurements, new])
    return with_gpu_readings(with_measured_fabric(t.replace(measurements=oldest_first(kept))), gpus)


def with_gpu_readings(t: Topology, gpus: Mapping[tuple[str, str], GpuReadings]) -> Topology:
    """The document with these readings, by host and GPU, in place of those GPUs' earlier ones."""
    hosts = {host.name: host for host in t.hosts}
    for (name, gpu), readings in gpus.items():
        states = hosts[name].gpu_states
        state = states.get(gpu, GpuState()).replace(readings=readings)
        hosts[name] = hosts[name].replace(gpu_states=states | {gpu: state})
    return with_hosts(t, hosts.values())
