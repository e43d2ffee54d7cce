"""`nvidia-smi -L`, `nvlink -s` and `nvlink -R`, which all list GPUs the same way."""

import re
from collections.abc import Iterator

from topology.model.devices import Partition
from topology.model.errors import warn
from topology.sources import pci
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text
from topology.vendors.nvidia.links import nvlink_gbyte_s

# "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-5c89852c-...)"
_GPU = r"GPU\s+([0-9]{1,4}):\s+(\S.{0,100}?)\s+\(UUID:\s+(GPU-\S+)\)"
_WORDS_BEFORE_GPU = ".{0,100}?"  # a pasted list may start in the middle of a sentence
# "  MIG 1g.10gb     Device  0: (UUID: MIG-c6d4f1ef-...)"
_SLICE = re.compile(r"\s*MIG\s+(?P<profile>\S+)\s+Device\s+(?P<number>[0-9]+):\s+\(UUID:\s+(?P<uuid>\S+)\)")
# "   Link 0: 26.562 GB/s"
_LINK = re.compile(r"\s*Link\s+[0-9]+:\s*(?P<report>.*)")
# "NVML: Unable to retrieve NVLink information as all links are inActive"
_NO_LINKS = re.compile(r"all links are inActive|does not have or support Nvlink", re.IGNORECASE)
# The mere start of a link's, a slice's or a GPU's line.
_CUT_OFF_LINE = re.compile(r"\s*(Link\b|MIG\s+[0-9]|GPU\s+[0-9]+:.*\(UUID)")

# What `nvlink -s` reports of a link: "26.562 GB/s"
_RATE = re.compile(r"([0-9]{1,4}(?:\.[0-9]+)?)\s+GB/s")
# What `nvlink -R` reports of a link: "Remote Device 00000000:05:00.0: Link 8"
_REMOTE = re.compile(rf"Remote\s+Device\s+({pci.ADDRESS})")
# "26.562 G", "<inac" or "Remote Dev"
_CUT_OFF_REPORT = re.compile(r"[0-9.]*\s*G?B?/?|<\w*|Remote.*")


def read_listings(text: Text) -> Iterator[Facts]:
    """The facts of each list of GPUs in a text. Where the indices stop rising, another list starts."""
    facts: Facts | None = None
    for lines in text.sections(_WORDS_BEFORE_GPU + _GPU):
        gpu = _gpu(text, lines)
        if facts and (gpu.index or 0) <= (facts.gpus[-1].index or 0):
            yield facts
            facts = None
        if facts is None:
            facts = Facts("nvidia-smi -L", text.at(lines[0]))
        else:
            previous = facts.gpus[-1]
            if gpu.model == previous.model and _links_listed(gpu) < _links_listed(previous):
                _warn_if_cut_off(text, lines)
        facts.gpus.append(gpu)
        if gpu.active_links is not None:
            facts.source = "nvidia-smi nvlink"
            facts.lists_all = False  # it is often asked about one GPU alone
    if facts:
        yield facts


def _links_listed(gpu: GpuFacts) -> int:
    return (gpu.active_links or 0) + (gpu.down_links or 0)


def _warn_if_cut_off(text: Text, lines: list[Line]) -> None:
    """Some drivers leave out the links that are down, so a short list at the end may be either that or cut off."""
    last = next(line for line in reversed(lines) if line.text)
    if _LINK.match(last.text) and text.ends_with(last):
        warn(f"{text.at(last)}: the last GPU lists fewer links than the one before it; is the output cut off?")


def _gpu(text: Text, lines: list[Line]) -> GpuFacts:
    """A GPU from its line, with the MIG slices or links that are listed below it."""
    index, model, uuid = re.findall(_GPU, lines[0].text)[0]
    gpu = GpuFacts(index=int(index), vendor="nvidia", model=" ".join(model.split()), uuid=uuid)
    slices = []
    link_reports = []
    for line in lines[1:]:
        if not line.text:
            continue
        if mig := _SLICE.match(line.text):
            slices.append(Partition(id=f"mig{mig['number']}", profile=mig["profile"], uuid=mig["uuid"]))
        elif link := _LINK.match(line.text):
            link_reports.append(Line(line.number, link["report"]))
        elif _NO_LINKS.search(" ".join(line.text.split())):
            gpu.active_links = 0
            gpu.peers_known = True
            break
        elif _CUT_OFF_LINE.match(line.text):
            raise text.error(line, "the line is cut off")
        else:
            break  # some other output starts
    gpu.partitions = tuple(slices) or None
    if link_reports:
        _set_links(text, gpu, link_reports)
    return gpu


def _set_links(text: Text, gpu: GpuFacts, reports: list[Line]) -> None:
    """Count a GPU's links from what is reported of each: a rate, a far end, or that it is down."""
    rates = []
    remotes = []
    down = 0
    for report in reports:
        if rate := _RATE.match(report.text):
            rates.append(nvlink_gbyte_s(float(rate[1])))
        elif remote := _REMOTE.match(report.text):
            remotes.append(pci.address(remote[1]) or pci.HIDDEN_SWITCH)
        elif "inactive" in report.text.lower():
            down += 1
        elif not report.text and not text.ends_with(report):
            down += 1  # Markdown hides "<inactive>" as a tag, which leaves nothing
        elif _CUT_OFF_REPORT.fullmatch(report.text):
            raise text.error(report, "the line is cut off")
        else:
            return  # one of nvlink's other reports, such as its counters
    gpu.active_links = len(rates) or len(remotes)
    if remotes:
        gpu.remotes = tuple(remotes)
    else:
        gpu.down_links = down
        gpu.link_gbyte_s = min(rates, default=0) or None
