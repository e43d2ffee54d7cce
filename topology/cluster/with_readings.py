"""Adding a measurement to a document."""

from collections.abc import Mapping

from topology.cluster.measured_fabric import with_measured_fabric
from topology.model.devices import GpuReadings, GpuState
from topology.model.document import Topology, with_hosts
from topology.model.measurements import COPIES, Measurement, oldest_first


def with_measurement(t: Topology, new: Measurement, gpus: Mapping[tuple[str, str], GpuReadings]) -> Topology:
    """The document with a measurement and its GPUs' readings, which are by host and GPU.

    It replaces each earlier one of the same kind that took in no other device.
    """
    devices = {(end.host, end.gpu) for end in new.ends}
    kept = []
    for old in t.measurements:
        is_same_kind = old.backend == new.backend and (new.backend != COPIES or old.tool == new.tool)
        if not (is_same_kind and all((end.host, end.gpu) in devices for end in old.ends)):
            kept.append(old)
    return with_gpu_readings(with_measured_fabric(t.replace(measurements=oldest_first([*kept, new]))), gpus)


def with_gpu_readings(t: Topology, gpus: Mapping[tuple[str, str], GpuReadings]) -> Topology:
    """The document with these readings, by host and GPU, in place of those GPUs' earlier ones."""
    hosts = {host.name: host for host in t.hosts}
    for (name, gpu), readings in gpus.items():
        states = hosts[name].gpu_states
        state = states.get(gpu, GpuState()).replace(readings=readings)
        hosts[name] = hosts[name].replace(gpu_states=states | {gpu: state})
    return with_hosts(t, hosts.values())
