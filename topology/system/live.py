"""The machine that this process runs on."""

import _socket  # `socket` adds only enums to what is used here, and every rank would pay for building them
import ipaddress
import os
import platform
import re
import shutil
import signal
import struct
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

from topology.model.vendor_table import known_vendors
from topology.system.counter_files import CounterFiles, is_counter
from topology.system.deadline import Deadline
from topology.system.gateway import Gateway
from topology.system.interface import OK, TOPOLOGY_FILE_VARIABLE, UNANSWERED, Answer, CommandResult, Library

_SIOCGIFADDR = 0x8915  # the ioctl that gives an interface's IPv4 address
_ADDRESS_IN_IFREQ = slice(20, 24)  # after the interface's name, the address family and the port
_DEFAULT_DESTINATION = "00000000"  # as /proc/net/route spells 0.0.0.0
# The attributes that the kernel does not just copy from memory: it wakes the device for them, or calls its driver.
_ASKS_THE_DEVICE = re.compile(
    r"/sys/.*/(?:(?:current|max)_link_\w+|pp_dpm_\w+|current_\w+_partition|rate|state|speed|vpd|fw_ver|link_layer)"
)
_SHARE_OF_ONE_READ = 0.1  # of the time that is left, so that one device cannot cost the answers of all the others
_T = TypeVar("_T")


def _launchers_address() -> str | None:
    """The address by which a job knows this host, which need not be the default route's. A name does not count."""
    endpoint_host = os.environ.get("PADDLE_CURRENT_ENDPOINT", "").rpartition(":")[0]
    for text in (endpoint_host, os.environ.get("POD_IP", "")):
        with suppress(ValueError):
            address = ipaddress.ip_address(text.strip("[]"))
            # Paddle's launcher falls back to loopback where the host's name does not resolve.
            if not address.is_loopback and not address.is_unspecified:
                return str(address)
    return None


def variable_names() -> list[str]:
    """The names of the variables that bear on detection."""
    names = {"GPUTOPO_HOSTNAME", TOPOLOGY_FILE_VARIABLE}
    for vendor in known_vendors():
        names.update(vendor.variables())
    return sorted(names)


def routed_interfaces(table: str) -> list[str]:
    """The interface of each route in /proc/net/route, with those of default routes first."""
    default = []
    others = []
    for interface, destination in re.findall(r"(?m)^(\S+)[ \t]+([0-9A-F]{8})\b", table):
        if destination == _DEFAULT_DESTINATION:
            default.append(interface)
        else:
            others.append(interface)
    return default + others


def _read_file(path: str) -> str | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall().decode(errors="replace").strip()
    except OSError:
        return None


def _read_as_call(path: str, _: object) -> Answer:
    return Answer(OK, _read_file(path))


_KERNEL = Library("sysfs", "The kernel", lambda: _read_as_call)


class LiveSystem:
    """The `System` of this machine. Commands, library calls and reads that ask a device are given up in time.

    Use it in a `with` block, which closes the libraries that were loaded.
    """

    has_drivers = True

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._gateways: dict[str, Gateway] = {}
        self._unanswered: list[str] = []
        self._counters = CounterFiles(_KERNEL, deadline)

    def __enter__(self) -> "LiveSystem":
        return self

    def __exit__(self, *_: object) -> None:
        self._counters.close()
        for gateway in self._gateways.values():
            gateway.close()

    def read(self, path: str) -> str | None:
        if is_counter(path):
            return self._counters.read(path)
        if not _ASKS_THE_DEVICE.fullmatch(path):
            return _read_file(path)
        if any(os.path.dirname(path) == os.path.dirname(other) for other in self._unanswered):
            return None  # that device is stuck
        answer = self._gateway(_KERNEL).ask(path, within=self._deadline.share(_SHARE_OF_ONE_READ))
        if answer.code == OK:
            content: str | None = answer.value
            return content
        self._unanswered.append(path)
        self._gateways.pop(_KERNEL.name).close()  # its thread is lost, and the next read gets a new one
        return None

    def entries(self, path: str) -> list[str]:
        if path == UNANSWERED:
            return sorted(self._unanswered)
        try:
            return sorted(os.listdir(path))
        except OSError:
            return []

    def resolve(self, path: str) -> str | None:
        return os.path.realpath(path) if os.path.exists(path) else None

    def run(self, *command: str) -> CommandResult | None:
        """A command's status and output. It is None if the command cannot start; its status is None if it hangs."""
        if not shutil.which(command[0]):
            return None  # most vendors' tools are absent, and no rank should pay for a fork to learn that
        import subprocess

        try:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "LC_ALL": "C"},
                start_new_session=True,
            )
        except OSError:
            return None
        for wait_s in self._deadline.slices():
            with suppress(subprocess.TimeoutExpired):
                output, _ = child.communicate(timeout=wait_s)
                return CommandResult(child.returncode, output.decode(errors="replace"))
        # A process stuck in the driver survives even SIGKILL, so it is not waited for.
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        return CommandResult(None, "")

    def ask(self, library: Library, call: str, *arguments: int | str) -> Answer:
        if library.may_be_given_up:
            return self._gateway(library).ask(call, *arguments, within=self._deadline.share(_SHARE_OF_ONE_READ))
        return self._gateway(library).ask(call, *arguments)

    def _gateway(self, library: Library) -> Gateway:
        if library.name not in self._gateways:
            self._gateways[library.name] = Gateway(library, self._deadline)
        return self._gateways[library.name]

    def asking(self, library: Library, work: Callable[[], _T]) -> _T:
        return self._gateway(library).run(work)

    def environment(self) -> dict[str, str]:
        """The variables that bear on detection. No others are read, so a capture can hold no others."""
        return {name: os.environ[name] for name in variable_names() if name in os.environ}

    def identity(self) -> dict[str, str]:
        address = _launchers_address() or self._address()
        known = {"name": _socket.gethostname(), "address": address, "arch": platform.machine()}
        return {key: value for key, value in known.items() if value}

    def _address(self) -> str | None:
        """The IPv4 address of the default route's interface, asked of the kernel: a name lookup could hang."""
        for interface in routed_interfaces(self.read("/proc/net/route") or ""):
            import fcntl

            with suppress(OSError), closing(_socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)) as unconnected:
                reply = fcntl.ioctl(unconnected, _SIOCGIFADDR, struct.pack("256s", interface.encode()))
                return _socket.inet_ntoa(reply[_ADDRESS_IN_IFREQ])
        return None
