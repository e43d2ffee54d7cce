"""Every reader of saved text: the vendors', and those that belong to no vendor."""

from collections.abc import Sequence
from functools import partial

from topology.sources import hwloc, matrix, nccl, reports
from topology.sources.linux import tools
from topology.sources.text import Text
from topology.vendors import VENDORS
from topology.vendors.reading import Reader, Readers


def _by_vendor() -> dict[str, Readers]:
    return {name: vendor.readers() for name, vendor in VENDORS.items() if vendor.readers}


def all_readers() -> list[Reader]:
    """Every reader of saved text. Each finds its own outputs in a text, and passes over the rest."""
    readers: list[Reader] = []
    # These formats belong to no vendor, but each vendor describes its GPUs in them in its own way.
    nccl_dialects = {}
    hwloc_dialects = {}
    report_dialects = {}
    matrix_dialects = []
    for name, own in _by_vendor().items():
        readers += own.tools
        if own.nccl:
            nccl_dialects[name] = own.nccl
        if own.hwloc:
            hwloc_dialects[name] = own.hwloc
        if own.report:
            report_dialects[name] = own.report
        if own.matrix:
            matrix_dialects.append(own.matrix)
    return [
        partial(matrix.read_matrices, dialects=matrix_dialects),
        *readers,
        tools.read_lscpu,
        tools.read_ibstat,
        partial(nccl.read_nccl, dialects=nccl_dialects),
        partial(hwloc.read_hwloc, dialects=hwloc_dialects),
        partial(reports.read_report, dialects=report_dialects),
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
