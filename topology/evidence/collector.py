"""The collector: a shell script that fetches all that the probes may ask, from a host that lacks gputopo."""

import math
import re
from importlib.resources import files
from shlex import quote

from topology.sources.linux.wanted import WANTED
from topology.system.collected import IDENTITY, MARK
from topology.system.live import variable_names
from topology.system.wanted import BinaryFiles, Command, Files, Function, Links, Listings, LongFile, Wanted
from topology.vendors import VENDORS

DEFAULT_TOOL_TIMEOUT_S = 60
_SHARE_OF_ONE_READ = 0.1


def all_wanted() -> list[Wanted]:
    """The collector's whole table: the rows of Linux, and those of each vendor."""
    rows = [*IDENTITY, *WANTED]
    for vendor in VENDORS.values():
        if vendor.topology_file:
            rows.append(LongFile(vendor.topology_file))
        if vendor.wanted:
            rows += vendor.wanted()
    return rows


def script(timeout_s: float = DEFAULT_TOOL_TIMEOUT_S) -> str:
    """The collector's text. It waits `timeout_s` for each tool, and a tenth of that for each device."""
    lines = [f'[ -z "${{{name}+set}}" ] || printf \'@var {name}=%s\\n\' "${name}"' for name in variable_names()]
    lines += [_call(row) for row in all_wanted()]
    blanks = {
        "%MARK%": MARK,
        "%TOOL_SECONDS%": str(math.ceil(timeout_s)),
        "%READ_SECONDS%": str(math.ceil(timeout_s * _SHARE_OF_ONE_READ)),
        "%ROWS%": "\n".join(f"  {line}" for line in lines),
    }
    text = files("topology.evidence").joinpath("collector.sh").read_text()
    for blank, value in blanks.items():
        text = text.replace(blank, value)
    return text


def _call(row: Wanted) -> str:
    """The line of shell that fetches a row."""
    match row:
        case Files():
            reader = "from_devices" if row.asks_device else "from_memory"
            return f"files {quote(row.without)} {reader} {quote(row.names)} {_below_root(row.folders)}"
        case LongFile():
            return f'long_file {quote(row.then_only)} "{row.path}"'
        case BinaryFiles():
            is_wanted = f"is_wanted() {{ case $1 in {row.pci_classes}) ;; *) false ;; esac; }}"
            return f"{is_wanted}; binary_files {row.name} {_below_root(row.folders)}"
        case Listings():
            return f"listings {_below_root(row.folders)}"
        case Links():
            return f"links {_below_root(row.paths)}"
        case Command():
            return f"run {quote(row.without)} {row.line}"
        case Function():
            return f"{row.name}() {{ {row.body}; }}; run '' {row.name} {row.arguments}".rstrip()


def _below_root(path: str) -> str:
    """A path for the script, which runs in the root. Its wildcards are expanded, and its variables are not split."""
    return "." + re.sub(r"\$\{[^}]*\}", r'"\g<0>"', path)
