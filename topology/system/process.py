"""What a probe may ask about its own process: limits, libraries, device nodes and NCCL's settings.

Each question is answered twice, by Python for a live system and by shell for the collector, with the same text. Only
the answer is recorded, so that a capture holds neither a user's paths nor the rest of a file of settings.
An empty answer means "unknown", where it is not a list.
"""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from topology.system.interface import OK, Answer, Library, System

if TYPE_CHECKING:
    from topology.system.wanted import Function

SETTINGS = (
    "NCCL_ALGO",
    "NCCL_DMABUF_ENABLE",
    "NCCL_IB_DISABLE",
    "NCCL_IB_GID_INDEX",
    "NCCL_IB_HCA",
    "NCCL_MAX_CTAS",
    "NCCL_MAX_NCHANNELS",
    "NCCL_MNNVL_ENABLE",
    "NCCL_NET",
    "NCCL_NET_GDR_LEVEL",
    "NCCL_NET_PLUGIN",
    "NCCL_NVLS_ENABLE",
    "NCCL_P2P_DISABLE",
    "NCCL_P2P_LEVEL",
    "NCCL_PROTO",
    "NCCL_SHM_DISABLE",
    "NCCL_SOCKET_IFNAME",
)
"""The only settings that are read."""
ENVIRONMENT = "environment"
"""The origin of a setting that no file gave."""

_MAX_SETTINGS_BYTES = 1 << 20
_LOADER_CACHE = "/etc/ld.so.cache"
_LIBRARY_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")
_MULTIARCH = "*-linux-gnu"
# From Linux's pci_regs.h. ACS and ATS both keep their control register at the same offset.
_FIRST_EXTENDED_CAPABILITY = 0x100
_MOST_CAPABILITIES = 480
_CONTROL_OFFSET = 6


def ask_process(system: System, question: str, *arguments: str) -> str | None:
    """The answer to one of this module's questions, or None if the system has none."""
    answer = system.ask(PROCESS, question, *arguments)
    return answer.value.strip() if answer and answer.code == OK else None


def _memlock() -> str:
    """The limit on locked memory in KiB, or "unlimited"."""
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    return "unlimited" if soft == resource.RLIM_INFINITY else str(soft // 1024)


def _capabilities() -> str:
    """The mask of effective capabilities, in hex."""
    with open("/proc/self/status", errors="replace") as status:
        return "".join(line.split()[-1] for line in status if line.startswith("CapEff:"))


def _shm() -> str:
    """The size of /dev/shm in KiB."""
    found = os.statvfs("/dev/shm")
    return str(found.f_blocks * found.f_frsize // 1024)


def _closed(folder: str) -> str:
    """The names of the nodes in a folder that cannot be opened. Linux asks a container's device cgroup here too."""
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return "\n".join(name for name in names if not os.access(f"{folder}/{name}", os.R_OK | os.W_OK))


def _library(*prefixes: str) -> str:
    """Whether the loader finds a shared library whose name starts in one of these ways: "yes" or "no"."""
    from glob import escape, glob

    own = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), os.environ.get("CONDA_PREFIX", "") + "/lib"]
    folders = [escape(folder) for folder in (*own, *_LIBRARY_FOLDERS) if folder.startswith("/")]
    for folder in (*folders, f"/usr/lib/{_MULTIARCH}"):
        if any(glob(f"{folder}/{prefix}*.so*") for prefix in prefixes):
            return "yes"
    with open(_LOADER_CACHE, "rb") as file:  # without one, the loader has ways of its own
        cache = file.read()
    return "yes" if any(prefix.encode() in cache for prefix in prefixes) else "no"


def _settings() -> str:
    """A line "ORIGIN NAME=VALUE" for each setting, in the order in which NCCL's param.cc lets them count."""
    lines = []
    for name in SETTINGS:
        if name in os.environ:
            value = os.fsencode(os.environ[name]).decode(errors="replace")
            lines.append(f"{ENVIRONMENT} {name}={value}")
    for origin, path in _settings_files():
        if os.path.isfile(path):
            with suppress(OSError), open(path, errors="replace", encoding="utf-8") as file:
                in_file = file.read(_MAX_SETTINGS_BYTES).split("\n")
                lines += [f"{origin} {line}" for line in in_file if line.partition("=")[0] in SETTINGS]
    return "\n".join(lines)


def _settings_files() -> Iterator[tuple[str, str]]:
    """Each file's name for people, and its path."""
    import pwd

    if chosen := os.environ.get("NCCL_CONF_FILE"):
        yield "NCCL_CONF_FILE", chosen
    else:
        with suppress(KeyError):  # NCCL asks for the account's folder, and not for $HOME
            yield "~/.nccl.conf", f"{pwd.getpwuid(os.getuid()).pw_dir}/.nccl.conf"
    yield "/etc/nccl.conf", "/etc/nccl.conf"


def _pci_control(folder: str, capability: str) -> str:
    """The control register of a PCI device's extended capability, or "none". All are in hex, and only root is told.

    It reads just the headers of the capabilities and that register, as `lspci -vvv` does.
    """
    with open(f"{folder}/config", "rb", buffering=0) as config:
        offset = _FIRST_EXTENDED_CAPABILITY
        for _ in range(_MOST_CAPABILITIES):
            [header] = struct.unpack("<I", os.pread(config.fileno(), 4, offset))
            if header == 0xFFFFFFFF:  # a device that does not answer
                break
            if header & 0xFFFF == int(capability, 16):
                [control] = struct.unpack("<H", os.pread(config.fileno(), 2, offset + _CONTROL_OFFSET))
                return f"{control:x}"
            offset = header >> 20 & 0xFFC
            if offset < _FIRST_EXTENDED_CAPABILITY:
                return "none"
    return ""


_IN_PYTHON: dict[str, Callable[..., str]] = {
    "collector": lambda: "no",
    "memlock": _memlock,
    "capabilities": _capabilities,
    "shm": _shm,
    "closed": _closed,
    "library": _library,
    "settings": _settings,
    "pci_control": _pci_control,
}


def _answer(question: str, arguments: tuple[int | str, ...]) -> Answer:
    try:
        return Answer(OK, _IN_PYTHON[question](*arguments))
    except (OSError, ImportError, struct.error):
        return Answer(OK, "")


PROCESS = Library("process", "The file system", lambda: _answer, may_be_given_up=True)

# The collector runs in the root, so a path is found with a dot before it.
_IN_SHELL = {
    "collector": "echo yes",
    "memlock": "ulimit -l",
    "capabilities": "sed -n 's/^CapEff:[[:space:]]*//p' ./proc/self/status",
    "shm": "df -Pk ./dev/shm | awk 'NR == 2 { print $2 }'",
    "closed": """
    for node in ".$1"/*; do
      if [ -e "$node" ] && ! { [ -r "$node" ] && [ -w "$node" ]; }; then echo "${node##*/}"; fi
    done""",
    "library": f"""
    IFS=:
    for prefix; do
      for folder in $LD_LIBRARY_PATH "$CONDA_PREFIX/lib" {" ".join(_LIBRARY_FOLDERS)}; do
        for file in ".$folder/$prefix"*.so* ./usr/lib/{_MULTIARCH}/"$prefix"*.so*; do
          if [ -e "$file" ]; then echo yes && return; fi
        done
      done
      if grep -qF "$prefix" .{_LOADER_CACHE}; then echo yes && return; fi
    done
    if [ -r .{_LOADER_CACHE} ]; then echo no; fi""",
    "settings": f"""
    names='^({"|".join(SETTINGS)})='
    from_file() {{ if [ -f "$2" ]; then grep -E "$names" "$2" | sed "s|^|$1 |"; fi; }}
    awk -v names="$names" 'BEGIN {{ for (n in ENVIRON) if ((n "=") ~ names) print "{ENVIRONMENT} " n "=" ENVIRON[n] }}'
    case $NCCL_CONF_FILE in
      '') from_file \\~/.nccl.conf ".$HOME/.nccl.conf" ;;
      /*) from_file NCCL_CONF_FILE ".$NCCL_CONF_FILE" ;;
      *) from_file NCCL_CONF_FILE "$start/$NCCL_CONF_FILE" ;;
    esac
    from_file /etc/nccl.conf ./etc/nccl.conf""",
}


def of_process(question: str, *arguments: str) -> "Function":
    """The row of the collector's table that answers a question."""
    from topology.system.wanted import Function

    return Function(f"{PROCESS.name}_{question}", _IN_SHELL[question], " ".join(arguments))
