"""Which of the reasons for a GPU's low clocks are faults. NVML and nvidia-smi give the same ones."""

from typing import NamedTuple


class Reasons(NamedTuple):
    """Whether each reason holds, or None if that is unknown. A power cap and clock settings are no faults."""

    idle: bool | None
    hardware: bool | None
    hardware_heat: bool | None
    power_brake: bool | None
    software_heat: bool | None


def slowdown_flags(reasons: Reasons) -> dict[str, int | None]:
    """The flags of `model.counters` for these reasons.

    Of an idle GPU, only the two that name a signal of the hardware are believed. nvml.h says that the general one may
    also be set while the clocks change, and the driver's own thermal limit takes nothing from a GPU without work.
    """
    hardware, software_heat = reasons.hardware, reasons.software_heat
    if reasons.idle:
        hardware, software_heat = hardware and False, software_heat and False  # unknown stays unknown
    return {
        "slowdown": hardware,
        "slowdown_heat": software_heat or reasons.hardware_heat,
        "slowdown_power_brake": reasons.power_brake,
    }
