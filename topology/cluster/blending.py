"""One record made of several accounts of the same thing, whatever order they come in."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from topology.model.counters import highest
from topology.model.record import Record
from topology.model.setup import Setup

_R = TypeVar("_R", bound=Record)


def any_known(values: Iterable[Any]) -> Any:
    """An arbitrary one of the known values, but the same one in whatever order they come. None if there is none."""
    known = [value for value in values if value not in (None, ())]
    return min(known, key=repr, default=None)


def blend(records: Sequence[_R]) -> _R:
    """A record with each field from whichever of these has it."""
    first = records[0]
    if all(record == first for record in records):
        return first
    blended: dict[str, Any] = {}
    for field in type(first).model_fields:
        values = [getattr(record, field) for record in records]
        value = any_known(values)
        if field == "lacks" and not all(values):  # one process could open the NIC
            blended[field] = None
            continue
        if value is None:
            continue
        if field == "cpus":  # each process may have seen only its own cpuset
            value = tuple(sorted(set().union(*values)))
        if field == "errors":
            value = highest(values)
        if field == "readings":
            value = max(filter(None, values), key=lambda readings: (readings.taken or "", repr(readings)))
        blended[field] = value
    return first.replace(**blended)


def blend_setups(setups: Sequence[Setup]) -> Setup:
    """One host's set-up from several views. Each kind of process is kept, since ranks may be set up differently.

    The collector's counts only if there is no other, which is nearer to a job. Views may see different devices, so
    what they say of each is put together.
    """
    if all(setup == setups[0] for setup in setups):
        return setups[0]
    by_content = {process.model_dump_json(): process for setup in setups for process in setup.processes}
    processes = [by_content[content] for content in sorted(by_content)]
    below_acs: dict[str, set[str]] = {}
    for setup in setups:
        for bridge, devices in setup.below_acs.items():
            below_acs.setdefault(bridge, set()).update(devices)
    translated = [setup.iommu_translates for setup in setups if setup.iommu_translates is not None]
    return Setup(
        acs=dict(sorted(item for setup in setups for item in setup.acs.items())),  # True sorts last, and so stands
        below_acs={bridge: tuple(sorted(below_acs[bridge])) for bridge in sorted(below_acs)},
        ats=tuple(sorted({nic for setup in setups for nic in setup.ats})),
        iommu_translates=tuple(sorted(set().union(*translated))) if translated else None,
        gpu_direct=any_known(setup.gpu_direct for setup in setups),
        processes=tuple([process for process in processes if not process.collector] or processes),
    )
