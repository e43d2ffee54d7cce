"""The backends' settings: those that are in force, and the few that we add."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from topology.model.devices import Nic
from topology.routing.nics import HCA_VARIABLE, is_named_hca

GLOO_INTERFACE = "GLOO_SOCKET_IFNAME"
_PREFIXES = ("NCCL_", "RCCL_", "TORCH_NCCL_", "GLOO_")
_LINE = re.compile(r"^(\w+)=(.*)$", re.MULTILINE)


def settings_in_force() -> dict[str, str]:
    """The variables as NCCL reads them: the environment's over the user's file, and that over the site's."""
    found: dict[str, str] = {}
    for file in ("/etc/nccl.conf", os.environ.get("NCCL_CONF_FILE") or os.path.expanduser("~/.nccl.conf")):
        with suppress(OSError):
            found |= dict(_LINE.findall(Path(file).read_text(errors="replace")))
    found |= os.environ
    return {name: value for name, value in sorted(found.items()) if name.startswith(_PREFIXES)}


def pinned_to(nics: Sequence[Nic], in_domain: bool, settings: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep a GPU's traffic to other hosts on its own NICs.

    Left alone, NCCL takes every NIC that is equally near, or the NVLink domain. A NIC that the site's own setting
    excludes is not forced on it.
    """
    variables = {"NCCL_MNNVL_ENABLE": "0"} if in_domain else {}
    listed = settings.get(HCA_VARIABLE, "")
    if nics and all(is_named_hca(nic) and _admits(listed, nic.id) for nic in nics):
        entries = []
        for nic in nics:  # the site's own entries may name ports
            entries += [entry for entry in listed.lstrip("=").split(",") if entry.partition(":")[0] == nic.id] or [
                nic.id
            ]
        variables[HCA_VARIABLE] = "=" + ",".join(entries)
    return variables


def _admits(listed: str, name: str) -> bool:
    """NCCL's lists: "^" in front excludes, and without "=" an entry is the start of a name."""
    excludes = listed.startswith("^")
    listed = listed.removeprefix("^")
    is_exact = listed.startswith("=")
    entries = [entry.partition(":")[0] for entry in listed.removeprefix("=").split(",") if entry]
    is_listed = any(name == entry if is_exact else name.startswith(entry) for entry in entries)
    return not entries or is_listed != excludes
