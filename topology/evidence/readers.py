"""Every reader of saved text: the vendors', and those that belong to no vendor."""

from collections.abc import Sequence
from functools import partial

from topology.sources import hwloc, nccl, reports
from topology.sources.linux import tools
from topology.sources.text import Text
from topology.vendors import VENDORS
from topology.vendors.reading import Reader, Readers


def _by_vendor() -> dict[str, Readers]:
    return {name: vendor.readers() for name, vendor in VENDORS.items() if vendor.readers}


def all_readers() -> list[Reader]:
    """Each of these finds its own outputs in a text, and passes over the rest."""
    vendors = _by_vendor()
    readers: list[Reader] = []
    for own in vendors.values():
        readers += own.tools
    return [
        *readers,
        tools.read_lscpu,
        tools.read_ibstat,
        partial(nccl.read_nccl, dialects={name: own.nccl for name, own in vendors.items() if own.nccl}),
        partial(hwloc.read_hwloc, dialects={name: own.hwloc for name, own in vendors.items() if own.hwloc}),
        partial(reports.read_report, dialects={name: own.report for name, own in vendors.items() if own.report}),
    ]


def why_unread(streams: Sequence[Text]) -> str:
    """Why no reader found anything in a file's texts."""
    explainers = [own.why_unread for own in _by_vendor().values() if own.why_unread]
    for text in streams:
        for explain in explainers:
            if cause := explain(text):
                return cause
    if not any(text.whole.strip() for text in streams):
        return "it is empty"
    return "not the output of any tool that gputopo reads"
