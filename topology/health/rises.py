"""The error counters that rose between two readings of a host, and the fault flags that changed."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from topology.model.counters import COUNTERS, GROUPS, ErrorCounts
from topology.model.devices import Gpu, GpuState, NicState
from topology.model.host import Host
from topology.vendors import vendor_named


class Rise(NamedTuple):
    """One counter or flag of a device, which goes by its id in the earlier reading. A flag is "no" or "yes"."""

    device: str
    what: str
    before: int | str
    after: int | str


def rises(before: Host, after: Host, earlier_names: Mapping[str, str], is_same_host: bool) -> Iterator[Rise]:
    """What got worse on the devices that both readings show. A counter that either lacks is not compared.

    Args:
        before: The earlier reading.
        after: The later one.
        earlier_names: For each device of the later reading, its id in the earlier one.
        is_same_host: Whether a device whose serial number is unknown is taken for the one that was in its place.
    """
    has_rebooted = bool(before.boot_id and after.boot_id and before.boot_id != after.boot_id)
    old_states: dict[str, GpuState | NicState] = {**before.gpu_states, **before.nic_states}
    new_states: dict[str, GpuState | NicState] = {**after.gpu_states, **after.nic_states}
    for new_id, new in new_states.items():
        old_id = earlier_names.get(new_id, new_id)
        old = old_states.get(old_id)
        if old is None or old.errors is None or new.errors is None or old.errors == new.errors:
            continue
        old_serial, new_serial = _serial_number(old), _serial_number(new)
        if not (old_serial == new_serial if old_serial and new_serial else is_same_host):
            continue
        old_gpu, new_gpu = before.layout.gpu_by_id.get(old_id), after.layout.gpu_by_id.get(new_id)
        # A link that has come back up brings its old errors into the sums.
        left_out = GROUPS["links"] if _active_links(new_gpu) > _active_links(old_gpu) else ()
        for name in _changed(old.errors, new.errors, has_rebooted):
            if name not in left_out:
                yield Rise(old_id, _label(name, new_gpu), _shown(name, old.errors), _shown(name, new.errors))


def _serial_number(state: GpuState | NicState) -> str | None:
    return state.uuid if isinstance(state, GpuState) else next(iter(state.guids), None)


def _changed(old: ErrorCounts, new: ErrorCounts, has_rebooted: bool) -> Iterator[str]:
    """After a boot a volatile count is of another period, and one that fell was cleared: neither says anything."""
    for name, counter in COUNTERS.items():
        if name not in old or name not in new:
            continue
        is_comparable = counter.kind == "lifetime" or (counter.kind == "volatile" and not has_rebooted)
        if (is_comparable and new[name] > old[name]) or (counter.kind == "flag" and new[name] != old[name]):
            yield name


def _active_links(gpu: Gpu | None) -> int:
    link_type = vendor_named(gpu.vendor).gpu_link_type if gpu else None
    if link_type is None or not link_type.count_field:
        return 0
    return getattr(gpu, link_type.count_field) or 0


def _label(name: str, gpu: Gpu | None) -> str:
    link_type = vendor_named(gpu.vendor).gpu_link_type if gpu else None
    return COUNTERS[name].label.format(link=link_type.label if link_type else "link")


def _shown(name: str, counts: ErrorCounts) -> int | str:
    if COUNTERS[name].kind == "flag":
        return "yes" if counts[name] else "no"
    return counts[name]
