"""Every reader of saved text: the vendors', and those that belong to no vendor."""

from collections.abc import Iterator, Sequence
from functools import partial

from topology.evidence.job_logs import why_no_tree
from topology.sources import hwloc, matrix, nccl, reports
from topology.sources.facts import Facts
from topology.sources.linux import ibdev2netdev, ibstatus, ibv_devinfo, lspci, numactl, rdma_link, tools
from topology.sources.text import Text
from topology.vendors import VENDORS
from topology.vendors.reading import Fork, Reader, Readers


def _by_vendor() -> dict[str, Readers]:
    return {name: vendor.readers() for name, vendor in VENDORS.items() if vendor.readers}


def _read_own_tools(own: Readers, forks: Sequence[Fork], text: Text) -> Iterator[Facts]:
    """The outputs of one vendor's tools. Where two vendors share a format, the fork's marks decide whose it is."""
    is_a_forks = any(fork.marks.search(text.whole) for fork in forks)
    is_its_parents = own.fork and not own.fork.marks.search(text.whole)
    if not is_a_forks and not is_its_parents:
        for read in own.tools:
            yield from read(text)


def all_readers() -> list[Reader]:
    """Every reader of saved text. Each finds its own outputs in a text, and passes over the rest."""
    readers: list[Reader] = []
    # These formats belong to no vendor, but each vendor describes its GPUs in them in its own way.
    nccl_dialects = {}
    hwloc_dialects = {}
    report_dialects = {}
    matrix_dialects = []
    by_vendor = _by_vendor()
    for name, own in by_vendor.items():
        forks = [other.fork for other in by_vendor.values() if other.fork and other.fork.parent == name]
        readers.append(partial(_read_own_tools, own, forks))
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
        lspci.read_lspci,
        ibv_devinfo.read_ibv_devinfo,
        ibstatus.read_ibstatus,
        ibdev2netdev.read_ibdev2netdev,
        rdma_link.read_rdma_link,
        numactl.read_numactl,
        partial(nccl.read_nccl, dialects=nccl_dialects),
        partial(hwloc.read_hwloc, dialects=hwloc_dialects),
        partial(reports.read_report, dialects=report_dialects),
    ]


def why_unread(streams: Sequence[Text]) -> str:
    """Why no reader found anything in a file's texts."""
    explainers = [own.why_unread for own in _by_vendor().values() if own.why_unread]
    explainers.append(lspci.why_unread)
    for text in streams:
        for explain in explainers:
            if cause := explain(text):
                return cause
        if cause := why_no_tree(text.whole):
            return cause
    if not any(text.whole.strip() for text in streams):
        return "it is empty"
    return "not the output of any tool that gputopo reads"
