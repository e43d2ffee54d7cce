"""`nvidia-smi -L`, `nvlink -s` and `nvlink -R`, which all list GPUs the same way."""

import re
from collections.abc import Iterator

from topology.model.devices import Partition
from topology.model.errors import warn
from topology.sources import pci
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text
from topology.vendors.nvidia import fields
from topology.vendors.nvidia.links import nvlink_gbyte_s

# "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-5c89852c-...)". The UUID may be masked in any way.
_GPU = re.compile(r"GPU\s+(?P<index>[0-9]{1,12}):\s+(?P<model>\S.{0,100}?)\s*\((?:UUID\b:?|\.\.\.)(?P<uuid>[^()]*)\)")
_MODEL_START = "(?:NVIDIA|Tesla|Quadro|GeForce|GRID|TITAN|[AH][0-9]+-)"
# The same with the brackets removed, which only the model's name tells from other programs' lists.
_BARE_GPU = re.compile(
    r"\s*GPU\s+(?P<index>[0-9]{1,12}):\s+"
    rf"(?P<model>{_MODEL_START}[\w-]*(?: (?:[A-Z0-9][\w-]*|with)){{0,8}}?)"
    r"(?:\s*(?:\.\.\.|\*+|,?\s*UUID\b.*|[(\[<{](?P<uuid>[^()]*)[)\]>}]))?$"
)
# The start of such a line, whatever follows.
_LIKE_A_GPU = re.compile(rf"\s*GPU\s+(?P<index>[0-9]{{1,12}}):\s+{_MODEL_START}")
_WORDS_BEFORE_GPU = ".{0,100}?"  # a pasted list may start in the middle of a sentence
# PyTorch's and SGLang's reports list GPUs that way too, and have a reader of their own.
_REPORT = re.compile("GPU models and configuration|CUDA available")
# "  MIG 1g.10gb     Device  0: (UUID: MIG-c6d4f1ef-...)"
_SLICE = re.compile(
    r"\s*MIG\s+(?P<profile>\S+)\s+Device\s+(?P<number>[0-9]{1,4})(?::\s*\((?:UUID:?)?(?P<uuid>[^()]*)\)|:\s*$)"
)
# "   Link 0: 26.562 GB/s"
_LINK = re.compile(r"\s*Link\s+(?P<number>[0-9]{1,4}):\s*(?P<report>.*)")
# "NVML: Unable to retrieve NVLink information as all links are inActive"
_NO_LINKS = re.compile(r"all links are inActive|does not have or support Nvlink", re.IGNORECASE)
# The mere start of a link's, a slice's or a GPU's line.
_CUT_OFF_LINE = re.compile(r"\s*(Link(\s+[0-9]+)?$|MIG\s+[0-9]+[cg]?(\.|$)|GPU\s+[0-9]+:.*\(U?U?I?D?(:.*)?$)")

# What `nvlink -s` reports of a link: "26.562 GB/s"
_RATE = re.compile(r"([0-9]{1,4}(?:\.[0-9]+)?)\s+GB/s")
# What `nvlink -R` reports of a link: "Remote Device 00000000:05:00.0: Link 8"
_REMOTE = re.compile(rf"Remote\s+Device\s+({pci.ADDRESS})")
# "26.562 G", "<inac" or "Remote Dev"
_CUT_OFF_REPORT = re.compile(r"[0-9.]*\s*G?B?/?|<\w*|Remote.*")


def read_listings(text: Text) -> Iterator[Facts]:
    """The facts of each list of GPUs in a text. Where the indices stop rising, another list starts."""
    headings = [_WORDS_BEFORE_GPU + _GPU.pattern]
    if not _REPORT.search(text.whole):
        headings.append(_BARE_GPU.pattern)
    facts: Facts | None = None
    for lines in text.sections(*headings):
        gpu = _gpu(text, lines)
        if facts and (gpu.index or 0) <= (facts.gpus[-1].index or 0):
            yield facts
            facts = None
        if facts is None:
            facts = Facts("nvidia-smi -L", text.at(lines[0]))
        else:
            previous = facts.gpus[-1]
            if previous.uuid and not _GPU.search(lines[0].text):
                _check_name_is_whole(text, lines[0], gpu, previous)
            if gpu.model == previous.model and _links_listed(gpu) < _links_listed(previous):
                _warn_if_cut_off(text, lines)
        facts.gpus.append(gpu)
        if gpu.active_links is not None:
            facts.source = "nvidia-smi nvlink"
            facts.lists_all = False  # it is often asked about one GPU alone
    if facts:
        yield facts


def _check_name_is_whole(text: Text, line: Line, gpu: GpuFacts, previous: GpuFacts) -> None:
    """A last line that alone lacks its UUID was cut off, unless it has the whole name of the GPU above."""
    if text.ends_with(line) and gpu.model != previous.model:
        raise text.error(line, "the line is cut off")


def _links_listed(gpu: GpuFacts) -> int:
    return (gpu.active_links or 0) + (gpu.down_links or 0)


def _warn_if_cut_off(text: Text, lines: list[Line]) -> None:
    """Some drivers leave out the links that are down, so a short list at the end may be either that or cut off."""
    last = next(line for line in reversed(lines) if line.text)
    if _LINK.match(last.text) and text.ends_with(last):
        warn(f"{text.at(last)}: the last GPU lists fewer links than the one before it; is the output cut off?")


def _gpu(text: Text, lines: list[Line]) -> GpuFacts:
    """A GPU from its line, with the MIG slices or links that are listed below it. Other lines are passed over."""
    title = _GPU.search(lines[0].text) or _BARE_GPU.match(lines[0].text)
    assert title
    model = " ".join(title["model"].split())
    gpu = GpuFacts(index=int(title["index"]), vendor="nvidia", model=model, uuid=fields.uuid(title["uuid"]))
    slices: dict[str, Partition] = {}
    reports: list[tuple[int, Line]] = []
    for line in lines[1:]:
        other = _LIKE_A_GPU.match(line.text)
        if other and int(other["index"]) == int(title["index"]) + 1 and not _CUT_OFF_LINE.match(line.text):
            warn(f"{text.at(line)}: this may be the line of one more GPU, but it is not as nvidia-smi prints one")
        if mig := _SLICE.match(line.text):
            found = Partition(id=f"mig{mig['number']}", profile=mig["profile"], uuid=fields.uuid(mig["uuid"]))
            if slices.setdefault(found.id, found) != found:
                raise text.error(line, "a second, different slice of this number: is a GPU's line missing?")
        elif link := _LINK.match(line.text):
            reports.append((int(link["number"]), Line(line.number, " ".join(link["report"].split()))))
        elif _NO_LINKS.search(" ".join(line.text.split())):
            gpu.active_links = 0
            gpu.peers_known = True
        elif _CUT_OFF_LINE.match(line.text):
            raise text.error(line, "the line is cut off")
    gpu.partitions = tuple(slices.values()) or None
    if any(_is_about_state(report) for _, report in reports):  # and not of another report, such as the counters
        _set_links(text, gpu, _by_number(text, reports))
    return gpu


def _is_about_state(report: Line) -> bool:
    known = _RATE.match(report.text) or _REMOTE.match(report.text) or _CUT_OFF_REPORT.fullmatch(report.text)
    return bool(known) or "inactive" in report.text.lower()


def _by_number(text: Text, reports: list[tuple[int, Line]]) -> list[Line]:
    """One report for each link. A paste may repeat lines."""
    by_number: dict[int, Line] = {}
    for number, report in reports:
        if by_number.setdefault(number, report).text != report.text:
            raise text.error(report, f"a second, different report of link {number}: is a GPU's line missing?")
    return list(by_number.values())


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
            raise text.error(report, f"{report.text[:30]!r} is neither a link's rate nor its far end")
    gpu.active_links = len(rates) or len(remotes)
    if remotes:
        gpu.remotes = tuple(remotes)
    else:
        gpu.down_links = down
        gpu.link_gbyte_s = min(rates, default=0) or None
