"""What the probing process is allowed, and what NCCL's settings would select in it."""

from typing import Literal

from topology.model.setup import ProcessSetup
from topology.sources import values
from topology.sources.facts import NicFacts
from topology.sources.linux.cpu import numbered
from topology.sources.linux.interfaces import NET
from topology.system.interface import System
from topology.system.nccl_settings import NameList, integer
from topology.system.process import ENVIRONMENT, SETTINGS, ask_process

VERBS_LIBRARY = "libibverbs"
NET_PLUGINS = ("libnccl-net", "librccl-net")
_CAP_IPC_LOCK = 1 << 14
_FOUND: dict[str | None, bool] = {"yes": True, "no": False}
_IPV4_GID = "0000:0000:0000:0000:0000:ffff:"
_NO_ADDRESS = "0000:0000:0000:0000"  # the lower half of an entry that is not in use


def read_process(system: System, nics: list[NicFacts], has_domain_channel: bool | None) -> ProcessSetup | None:
    """The set-up of the process that probed a system. None if that is a copy of files, or an older record."""
    is_collector = ask_process(system, "collector")
    if not is_collector:
        return None
    has_rdma = any(nic.rdma for nic in nics)
    shm_kib = values.count(ask_process(system, "shm"))
    memlock_bytes = _memlock_bytes(system)
    listed = ask_process(system, "settings")
    if listed is None:  # a home folder that does not answer
        return None
    settings, set_in = _settings(listed)
    return ProcessSetup(
        collector=is_collector == "yes",
        memlock_bytes=memlock_bytes,
        shm_bytes=shm_kib * 1024 if shm_kib else None,
        has_verbs=_FOUND.get(ask_process(system, "library", VERBS_LIBRARY)) if has_rdma else None,
        has_net_plugin=_FOUND.get(ask_process(system, "library", *NET_PLUGINS)) if has_rdma else None,
        has_domain_channel=has_domain_channel,
        settings=settings,
        set_in=set_in,
        socket_match=_socket_match(system, settings.get("NCCL_SOCKET_IFNAME")),
        gid_kinds=_gid_kinds(system, nics, integer(settings.get("NCCL_IB_GID_INDEX"))),
    )


def _memlock_bytes(system: System) -> int | Literal["unlimited"] | None:
    limit = ask_process(system, "memlock")
    if limit == "unlimited" or (values.hexadecimal(ask_process(system, "capabilities")) or 0) & _CAP_IPC_LOCK:
        return "unlimited"
    kib = values.index(limit)
    return None if kib is None else kib * 1024


def _settings(answer: str) -> tuple[dict[str, str], dict[str, str]]:
    """Each setting's value, and the file that it is from. The first line for a name counts, even an empty one."""
    first_lines: dict[str, tuple[str, str]] = {}
    for line in answer.split("\n"):
        origin, _, assignment = line.partition(" ")
        name, equals, value = assignment.partition("=")
        if name in SETTINGS and equals:
            first_lines.setdefault(name, (origin, value.rstrip()))
    settings, set_in = {}, {}
    for name, (origin, value) in sorted(first_lines.items()):
        if value:
            settings[name] = value
            if origin != ENVIRONMENT:
                set_in[name] = origin
    return settings, set_in


def _socket_match(system: System, value: str | None) -> Literal["nothing", "loopback", "others"] | None:
    interfaces = system.entries(NET) if value and len(value) > 1 else []  # NCCL ignores a single character
    if not value or not interfaces:
        return None
    selected = list(filter(NameList.parse(value).selects, interfaces))
    if not selected:
        return "nothing"
    return "loopback" if "lo" in selected else "others"


def _gid_kinds(system: System, nics: list[NicFacts], index: int | None) -> dict[str, str]:
    if index is None or index < 0:  # NCCL chooses by itself
        return {}
    kinds = {}
    for nic in nics:
        if nic.network == "roce" and nic.name and (kind := _gid_kind(system, nic.name, index)):
            kinds[nic.name] = kind
    return dict(sorted(kinds.items()))


def _gid_kind(system: System, device: str, index: int) -> str | None:
    """What an entry of the first active port holds. The address itself is not kept."""
    folder = f"/sys/class/infiniband/{device}/ports"
    ports = [f"{folder}/{number}" for number in numbered(system, folder)]
    port = next((port for port in ports if "ACTIVE" in (system.read(f"{port}/state") or "")), None)
    gid = system.read(f"{port}/gids/{index}") if port else None
    if not gid:
        return None
    if gid.endswith(_NO_ADDRESS):
        return "empty"
    version = system.read(f"{port}/gid_attrs/types/{index}")
    if not version:
        return None
    family = "IPv4" if gid.startswith(_IPV4_GID) else "link-local" if gid.startswith("fe80:") else "IPv6"
    return f"{version.removeprefix('IB/')} {family}"
