"""Keeping readings with their devices, where a merge renames a host or numbers its GPUs anew."""

from collections.abc import Sequence

from topology.model.host import Host
from topology.model.measurements import End, Measurement


class NewNames:
    """What the hosts of a merged document, and their GPUs, were called in the documents that it was made of."""

    def __init__(self, merged: Sequence[Host]) -> None:
        self._by_name: dict[str, list[Host]] = {}
        self._by_boot = {host.boot_id: host for host in merged if host.boot_id and not host.named}
        for host in merged:
            self._by_name.setdefault(host.reported_name or host.name, []).append(host)

    def applied_to(self, measurement: Measurement, old_hosts: Sequence[Host]) -> Measurement:
        """A measurement of these hosts, with their new names. Those of hosts that are not among them stay."""
        moves = {old.name: (old, self._successor(old)) for old in old_hosts}
        ends = tuple(_moved(end, *moves[end.host]) if end.host in moves else end for end in measurement.ends)
        leaves = measurement.leaves
        if leaves:
            names = {name: new.name for name, (_, new) in moves.items()}
            leaves = tuple(leaf.replace(hosts=tuple(names.get(name, name) for name in leaf.hosts)) for leaf in leaves)
        return measurement.replace(ends=ends, leaves=leaves)

    def _successor(self, old: Host) -> Host:
        """The merged host that a view went into. Among namesakes, it is the one that has most in common with it."""
        if old.boot_id in self._by_boot and not old.named:
            return self._by_boot[old.boot_id]
        uuids = {gpu.uuid for gpu in old.gpus if gpu.uuid}
        namesakes = self._by_name.get(old.reported_name or old.name, [old])
        return max(namesakes, key=lambda new: (new.named == old.named, sum(gpu.uuid in uuids for gpu in new.gpus)))


def _moved(end: End, old: Host, new: Host) -> End:
    gpu_id = end.gpu
    for gpu in old.gpus:
        if gpu.id == end.gpu:
            same = (
                other
                for other in new.gpus
                if (gpu.uuid and gpu.uuid == other.uuid) or (gpu.pci and gpu.pci == other.pci)
            )
            gpu_id = next(same, gpu).id
    return end.replace(host=new.name, gpu=gpu_id)
