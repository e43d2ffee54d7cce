"""`nvidia-smi -L`, `nvlink -s` and `nvlink -R`, which all list GPUs the same way."""

import re
from collections.abc import Iterator

from topology.model.devices import Partition
from topology.model.errors import warn
from topology.sources import pci
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text
from topology.vendors.nvidia.links import nvlink_gbyte_s

_GPU = r"GPU\s+([0-9]{1,4}):\s+(\S.{0,100}?)\s+\(UUID:\s+(GPU-\S+)\)"
_SLICE = re.compile(r"\s*MIG\s+(\S+)\s+Device\s+([0-9]+):\s+\(UUID:\s+(\S+)\)")
_LINK = re.compile(r"\s*Link\s+([0-9]+):\s*(.*)")
_RATE = re.compile(r"([0-9]{1,4}(?:\.[0-9]+)?)\s+GB/s")
_REMOTE = re.compile(rf"Remote\s+Device\s+({pci.ADDRESS})")
_NO_LINKS = re.compile(r"all links are inActive|does not have or support Nvlink", re.IGNORECASE)


def read_listings(text: Text) -> Iterator[Facts]:
    facts = None
    for lines in text.sections(f".{{0,100}}?{_GPU}"):
        gpu = _gpu(text, lines)
        if facts is None or (gpu.index or 0) <= (facts.gpus[-1].index or 0):  # another output starts
            if facts:
                yield facts
            facts = Facts("nvidia-smi -L", text.at(lines[0]))
        elif _listed(gpu) < _listed(facts.gpus[-1]) and gpu.model == facts.gpus[-1].model:
            _warn_if_cut_off(text, lines)
        facts.gpus.append(gpu)
        if gpu.active_links is not None:  # often asked of one GPU alone
            facts.source, facts.lists_all = "nvidia-smi nvlink", False
    if facts:
        yield facts


def _listed(gpu: GpuFacts) -> int:
    return (gpu.active_links or 0) + (gpu.down_links or 0)


def _warn_if_cut_off(text: Text, lines: list[Line]) -> None:
    """Some drivers leave out the links that are down, so a short list at the end may be either."""
    last = next(line for line in reversed(lines) if line.text)
    if _LINK.match(last.text) and text.ends_with(last):
        warn(f"{text.at(last)}: the last GPU lists fewer links than the one before it; is the output cut off?")


def _gpu(text: Text, lines: list[Line]) -> GpuFacts:
    index, model, uuid = re.findall(_GPU, lines[0].text)[0]
    gpu = GpuFacts(index=int(index), vendor="nvidia", model=" ".join(model.split()), uuid=uuid)
    slices, links = [], []
    for line in (line for line in lines[1:] if line.text):
        if found := _SLICE.match(line.text):
            slices.append(Partition(id=f"mig{found[2]}", profile=found[1], uuid=found[3]))
        elif found := _LINK.match(line.text):
            links.append(Line(line.number, found[2]))
        else:
            if _NO_LINKS.search(" ".join(line.text.split())):
                gpu.active_links, gpu.peers_known = 0, True
            elif re.match(r"\s*(Link\b|MIG\s+[0-9]|GPU\s+[0-9]+:.*\(UUID)", line.text):
                raise text.error(line, "the line is cut off")
            break
    gpu.partitions = tuple(slices) or None
    if links:
        _set_links(text, gpu, links)
    return gpu


def _set_links(text: Text, gpu: GpuFacts, links: list[Line]) -> None:
    rates, remotes, down = [], [], 0
    for link in links:
        if found := _RATE.match(link.text):
            rates.append(nvlink_gbyte_s(float(found[1])))
        elif found := _REMOTE.match(link.text):
            remotes.append(pci.address(found[1]) or pci.HIDDEN_SWITCH)
        elif "inactive" in link.text.lower() or not (link.text or text.ends_with(link)):
            down += 1  # Markdown hides "<inactive>" as a tag, which leaves nothing
        elif re.fullmatch(r"[0-9.]*\s*G?B?/?|<\w*|Remote.*", link.text):
            raise text.error(link, "the line is cut off")
        else:
            return  # one of nvlink's other reports, such as its counters
    gpu.active_links, gpu.remotes = len(rates) or len(remotes), tuple(remotes) or None
    if not remotes:
        gpu.down_links, gpu.link_gbyte_s = down, min(rates, default=0) or None
