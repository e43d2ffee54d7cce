"""The GPU names and versions in vLLM's, SGLang's and PyTorch's environment reports."""

import re
from collections.abc import Iterator

from topology.sources import values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Text, first_values

_NAMED = re.compile(r"\s*GPU ([0-9]{1,3}(?:,[0-9]{1,3})*)\s*:\s+((?:NVIDIA|Tesla|Quadro|GeForce) [^(:]{1,80})")
_VERSIONS = {
    "driver": ("Nvidia driver version", "CUDA Driver Version", "Driver Version"),
    "rocm": ("ROCM Version", "ROCm version"),
}


def read_report(text: Text) -> Iterator[Facts]:
    """SGLang numbers the GPUs as CUDA does, so its names are used only where they are all one model."""
    named = [(line, found) for line in text.lines if (found := _NAMED.fullmatch(line.text))]
    if not named:
        return
    facts = Facts("report", text.at(named[0][0]), lists_all=False)
    models = {int(index): found[2].strip() for _, found in named for index in found[1].split(",")}
    if "GPU models and configuration" in text.whole or len(set(models.values())) == 1:
        facts.gpus = [GpuFacts(index=index, vendor="nvidia", model=models[index]) for index in sorted(models)]
    keys = first_values(text.lines)
    for field, names in _VERSIONS.items():
        versions = (values.text(keys.get(name)) for name in names)
        facts.software[field] = next((version.split()[0] for version in versions if version), None)
    yield facts
