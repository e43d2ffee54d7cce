"""NVML as a library that a system can be asked to call, with its return codes."""

from topology.system.interface import Answer, Calls, Library, System

# From nvml.h.
NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
LIBRARY_NOT_FOUND = 12
FUNCTION_NOT_FOUND = 13
GPU_IS_LOST = 15
RESET_REQUIRED = 16
BLOCKED_BY_SYSTEM = 17
UNKNOWN = 999
UNREADABLE_TEXT = "Unreadable Text"  # our own failure to decode an answer, which also has the code UNKNOWN


def _load() -> Calls:
    from topology.vendors.nvidia.nvml_calls import NvmlCalls

    return NvmlCalls().answer


NVML = Library("nvml", "NVML", _load)


def ask(system: System, call: str, *arguments: int | str) -> Answer:
    """Make one of the calls of `nvml_calls`. An older capture lacks the newer ones, as an older driver would."""
    answer = system.ask(NVML, call, *arguments)
    if answer is None:
        return Answer(LIBRARY_NOT_FOUND if call == "init" else FUNCTION_NOT_FOUND, "not recorded")
    return answer
