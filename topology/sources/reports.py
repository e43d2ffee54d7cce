"""The GPU names and versions in vLLM's, SGLang's and PyTorch's environment reports."""

import re
from collections.abc import Iterator

from topology.model.errors import warn
from topology.sources import values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Text, first_values

_REPORT = re.compile(r"GPU models and configuration|CUDA available|ROCM available|Compute Capability")
_HEADING = r"GPU models and configuration\s*:"
_NAMED = re.compile(rf"\s*(?:{_HEADING}\s*)?GPU ([0-9]{{1,3}}(?:,[0-9]{{1,3}})*)\s*:\s+([A-Z][^(:]{{1,80}})")
_FIRST_ON_ROCM = re.compile(rf"\s*{_HEADING}\s*([A-Z][^(:]{{1,80}}) \(gfx.*")
_VERSIONS = {
    "driver": ("Nvidia driver version", "CUDA Driver Version", "ROCM Driver Version"),
    "rocm": ("ROCM Version", "ROCm version"),
}


def read_report(text: Text) -> Iterator[Facts]:
    """SGLang numbers the GPUs as its runtime does, so its names are used only where they are all one model."""
    if not _REPORT.search(text.whole):
        return
    facts = Facts("report", text.origin, lists_all=False)
    named = [found for line in text.lines if (found := _NAMED.fullmatch(line.text))]
    models = {int(index): found[2].strip() for found in named for index in found[1].split(",")}
    if on_rocm := next(filter(None, (_FIRST_ON_ROCM.fullmatch(line.text) for line in text.lines)), None):
        models = {0: on_rocm[1]}
        warn(f"{text.origin}: on ROCm the report names only the first GPU; add `rocminfo`, or --assume gpu=MODEL")
    if "GPU models and configuration" in text.whole or len(set(models.values())) == 1:
        facts.gpus = [_gpu(index, models[index]) for index in sorted(models)]
    keys = first_values(text.lines)
    for field, names in _VERSIONS.items():
        versions = (values.text(keys.get(name)) for name in names)
        facts.software[field] = next((version.split()[0] for version in versions if version), None)
    yield facts


def _gpu(index: int, model: str) -> GpuFacts:
    return GpuFacts(index=index, vendor="amd" if model.startswith(("AMD", "Radeon")) else "nvidia", model=model)
