"""A GPU's errors and bad pages, from the `ras` folder that amdgpu adds to its PCI folder.

The formats are those that the kernel's amdgpu_ras.c documents. The counts start when the driver is loaded.
"""

import re

from topology.model.counters import ErrorCounts, error_counts, total
from topology.sources import values
from topology.sources.linux.bus import DEVICES
from topology.system.interface import System

_BAD_PAGES = "gpu_vram_bad_pages"
# The memory controller, and the blocks with SRAM that a job's data passes through. Each read asks the hardware.
_MEMORIES = ("umc_err_count", "gfx_err_count", "sdma_err_count", "mmhub_err_count")
_LINKS = "xgmi_wafl_err_count"
FILES = (_BAD_PAGES, *_MEMORIES, _LINKS)
# "0x00000002 : 0x00001000 : P", where R is reserved, P is pending, and F could not be reserved
_PAGE_STATE = re.compile(r"(?m)^0x\w+ : 0x\w+ : ([RPF])$")


def read_ras(system: System, address: str) -> ErrorCounts | None:
    """The counters of the GPU at a PCI address. A GPU without RAS support has none."""
    folder = f"{DEVICES}/{address}/ras"
    present = system.entries(folder)
    reports = {name: system.read(f"{folder}/{name}") for name in FILES if name in present}
    memories = [reports[name] for name in _MEMORIES if name in reports]
    counts = {
        "ecc_uncorrectable": total(_count(report, "ue") for report in memories),
        "ecc_correctable": total(_count(report, "ce") for report in memories),
        "link_errors": total(_count(reports.get(_LINKS), kind) for kind in ("ue", "ce")),
    }
    # The collector leaves an empty file out. So no text means no bad pages, if the reads after it were answered.
    if reports.get(_BAD_PAGES) or (_BAD_PAGES in reports and counts["ecc_uncorrectable"] is not None):
        states = _PAGE_STATE.findall(reports[_BAD_PAGES] or "")
        counts |= {
            "pages_retired": len(states),
            "retirement_pending": "P" in states,
            "retirement_failed": "F" in states,
        }
    return error_counts(counts)


def _count(report: str | None, kind: str) -> int | None:
    """The figure of a line "ue: 0" or "ce: 1". During a reset the file says "Query currently inaccessible"."""
    found = re.search(rf"(?m)^{kind}: (.*)", report or "")
    return values.tally(found[1]) if found else None
