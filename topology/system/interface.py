"""What detection may ask of a machine. Every answer is plain data, so that it can be recorded."""

from typing import Any, NamedTuple, Protocol

# The only variables that detection reads, and so the only ones that a capture can hold.
ENVIRONMENT = (
    "CUDA_DEVICE_ORDER",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "GPUTOPO_HOSTNAME",
    "HIP_VISIBLE_DEVICES",
    "ROCM_PATH",
    "ROCM_VER",
    "ROCR_VISIBLE_DEVICES",
)

# NVML's return codes, as in nvml.h, and one of ours for a call that never returned.
NVML_OK = 0
NVML_NOT_SUPPORTED = 3
NVML_NO_PERMISSION = 4
NVML_DRIVER_NOT_LOADED = 9
NVML_LIBRARY_NOT_FOUND = 12
NVML_FUNCTION_NOT_FOUND = 13
NVML_GPU_IS_LOST = 15
NVML_RESET_REQUIRED = 16
NVML_VERSION_MISMATCH = 18
NVML_UNKNOWN = 999
NVML_HUNG = -1


class NvmlAnswer(NamedTuple):
    """`value` is the result where `code` is NVML_OK, and otherwise says what went wrong."""

    code: int
    value: Any


class CommandResult(NamedTuple):
    """`status` is None for a command that did not finish in time."""

    status: int | None
    output: str


class System(Protocol):
    """None always means "not there, or not readable"."""

    @property
    def has_drivers(self) -> bool:
        """False for a mere copy of a machine's files, of which no driver or tool can be asked."""

    def read(self, path: str) -> str | None:
        """A text file, without the white space around it."""

    def entries(self, path: str) -> list[str]:
        """The sorted names in a folder."""

    def resolve(self, path: str) -> str | None:
        """Where a path leads, through any links."""

    def run(self, *command: str) -> CommandResult | None: ...

    def nvml(self, call: str, *arguments: int | str) -> NvmlAnswer:
        """One of the calls of `system.nvml`."""

    def environment(self) -> dict[str, str]:
        """Those of ENVIRONMENT that are set."""

    def identity(self) -> dict[str, str]:
        """The host's `name`, `address` and processor `arch`, where known."""
