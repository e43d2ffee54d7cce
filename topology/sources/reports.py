"""The GPU names and versions in vLLM's, SGLang's and PyTorch's environment reports."""

import re
from collections.abc import Iterator, Mapping

from topology.model.errors import warn
from topology.sources import values
from topology.sources.dialects import ReportDialect
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Text, first_values

_TORCH_HEADING = "GPU models and configuration"
_MODEL = "[A-Z][^(:]{1,80}"
_NAMED = re.compile(rf"\s*(?:{_TORCH_HEADING}\s*:\s*)?GPU ([0-9]{{1,3}}(?:,[0-9]{{1,3}})*)\s*:\s+({_MODEL})")


def read_report(text: Text, dialects: Mapping[str, ReportDialect]) -> Iterator[Facts]:
    """The facts of a report, if the text holds one. `dialects` are by vendor."""
    marks = [_TORCH_HEADING, *(dialect.mark for dialect in dialects.values())]
    if not re.search("|".join(marks), text.whole):
        return
    facts = Facts("report", text.origin, software=_versions(text, dialects), lists_all=False)
    models = _first_model(text, dialects) or _numbered_models(text)
    # SGLang numbers the GPUs as its runtime does, so its names are used only where they are all one model.
    if _TORCH_HEADING in text.whole or len(set(models.values())) == 1:
        for index, model in sorted(models.items()):
            facts.gpus.append(GpuFacts(index=index, vendor=_vendor_of(model, dialects), model=model))
    if facts.gpus and facts.gpus[0].vendor:
        facts.tool = dialects[facts.gpus[0].vendor].tool
    yield facts


def _numbered_models(text: Text) -> dict[int, str]:
    """From lines such as "GPU 0: NAME" and "GPU 0,1,2,3: NAME"."""
    models = {}
    for line in text.lines:
        if found := _NAMED.fullmatch(line.text):
            for index in found[1].split(","):
                models[int(index)] = found[2].strip()
    return models


def _first_model(text: Text, dialects: Mapping[str, ReportDialect]) -> dict[int, str]:
    """From a report that names only the first GPU. Empty for any other."""
    for dialect in dialects.values():
        if dialect.first_gpu_only is None:
            continue
        after_name, warning = dialect.first_gpu_only
        pattern = re.compile(rf"\s*{_TORCH_HEADING}\s*:\s*({_MODEL}){after_name}")
        for line in text.lines:
            if found := pattern.fullmatch(line.text):
                warn(f"{text.origin}: {warning}")
                return {0: found[1]}
    return {}


def _vendor_of(model: str, dialects: Mapping[str, ReportDialect]) -> str | None:
    by_prefix = {}
    for vendor, dialect in dialects.items():
        for prefix in dialect.model_prefixes:
            if model.startswith(prefix):
                by_prefix[prefix] = vendor
    return by_prefix[max(by_prefix, key=len)] if by_prefix else None


def _versions(text: Text, dialects: Mapping[str, ReportDialect]) -> dict[str, str]:
    printed = first_values(text.lines)
    versions: dict[str, str] = {}
    for dialect in dialects.values():
        for field, keys in dialect.version_keys.items():
            for key in keys:
                if version := values.text(printed.get(key)):
                    versions.setdefault(field, version.split()[0])
    return versions
