"""Anonymizing NCCL's settings in a capture, so that they still select the same NICs."""

import posixpath
import re
from collections.abc import Mapping

from topology.system.capture import Capture
from topology.system.nccl_settings import NameList
from topology.system.process import PROCESS

_LISTS = {"NCCL_IB_HCA": "/sys/class/infiniband", "NCCL_SOCKET_IFNAME": "/sys/class/net"}
_SETTING = re.compile(r"(?m)^(\S+) (NCCL_\w+)=(.*)$")


def with_plain_settings(capture: Capture, new_names: Mapping[str, str]) -> Capture:
    """The capture without folders in its settings, and with the new names of its interfaces and RDMA devices."""
    answers = capture.libraries.get(PROCESS.name, {})
    if "settings" not in answers:
        return capture

    def plain(line: re.Match[str]) -> str:
        origin, name, value = line.groups()
        if name in _LISTS:
            value = _renamed(value, capture.folders.get(_LISTS[name], []), new_names)
        elif "/" in value:
            value = ",".join("/" + posixpath.basename(entry) if "/" in entry else entry for entry in value.split(","))
        return f"{origin} {name}={value}"

    settings = answers["settings"]._replace(value=_SETTING.sub(plain, answers["settings"].value))
    return capture.replace(libraries=capture.libraries | {PROCESS.name: answers | {"settings": settings}})


def _renamed(value: str, devices: list[str], new_names: Mapping[str, str]) -> str:
    """The same choice as a list of exact names. An entry that names no device may be a person's word too."""
    listed = NameList.parse(value)
    if not listed.entries:
        return value
    names = []
    for position, entry in enumerate(listed.entries):
        named = [new_names.get(device, device) for device in devices if listed.names(entry, device)]
        names += named or [f"absent{position}"]
    return ("^=" if listed.excludes else "=") + ",".join(dict.fromkeys(names))
