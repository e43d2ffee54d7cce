"""What one GPU, or one partition of it, can compute and move."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import get_args

from topology.hardware.catalogue import Catalogue, architecture, catalogue, identify, product, vendor_of
from topology.hardware.datasheets import Architecture, Dtype, Product
from topology.hardware.peaks import datasheet_peaks, rate_class_by_name, tensor_ops
from topology.model.devices import Gpu, Partition
from topology.model.errors import MissingFigureError, TopologyError
from topology.model.record import Basis
from topology.model.remedies import missing_figure
from topology.vendors import VENDORS, vendor_named

DTYPES: tuple[str, ...] = get_args(Dtype)
DTYPE_BYTES = {
    "fp64": 8,
    "fp32": 4,
    "tf32": 4,
    "fp16": 2,
    "bf16": 2,
    "fp8": 1,
    "int8": 1,
    "fp4": 0.5,
    "int4": 0.5,
}
_SPELLINGS = {
    "float64": "fp64",
    "double": "fp64",
    "float32": "fp32",
    "float": "fp32",
    "float16": "fp16",
    "half": "fp16",
    "bfloat16": "bf16",
    "float8": "fp8",
    "float4": "fp4",
}
_BANK_BYTES = 4


def dtype_name(dtype: object) -> str:
    """Our name for a dtype of ours, torch's, Paddle's, Triton's or NumPy's."""
    spelled = str(getattr(dtype, "__name__", dtype)).lower().rpartition(".")[2].partition("_")[0]
    name = "fp8" if spelled.startswith("fp8") else _SPELLINGS.get(spelled, spelled)
    if name not in DTYPES:
        raise TopologyError(f"{dtype!r} is not a dtype with a peak rate; those are {', '.join(DTYPES)}")
    return name


@dataclass(frozen=True, eq=False)
class Limits:
    """Dense peaks. `basis` says how they are known, and `mhz` is the clock behind the vector rates."""

    name: str
    basis: Basis
    arch: str | None
    sm_count: int | None
    mhz: float | None
    memory_bytes: int | None
    memory_gbyte_s: float | None
    tensor_tflops: Mapping[str, float]
    vector_tflops: Mapping[str, float]
    rate_class: str = "full"

    def tflops(self, dtype: object, tensor_cores: bool = True) -> float:
        """On tensor cores, fp32 is TF32. Where they have no fp32 or fp64 at all, the vector rate is given."""
        return self._pick(self.tensor_tflops, self.vector_tflops, dtype_name(dtype), tensor_cores)

    def best_tflops(self, dtype: object) -> float:
        """The rate of whichever unit has this dtype."""
        name = dtype_name(dtype)
        on_vector_units = name in self.vector_tflops and name not in (*self.tensor_tflops, "fp32")
        return self.tflops(name, tensor_cores=not on_vector_units)

    def fma_per_cycle(self, dtype: object, tensor_cores: bool = True) -> float:
        """Multiply-adds a cycle on one SM or CU."""
        name, arch = dtype_name(dtype), self._architecture()
        tensor: dict[str, float] = {**tensor_ops(arch, self.rate_class)}  # type: ignore[dict-item]
        vector: dict[str, float] = {**arch.vector_ops}  # type: ignore[dict-item]
        ops, tflops = self._pick(tensor, vector, name, tensor_cores), self.tflops(name, tensor_cores)
        # Export models have fewer fp64 units than their architecture, which only their datasheet shows.
        cut = self.sm_count and self.mhz and 2 ** round(math.log2(tflops * 1e6 / (self.sm_count * self.mhz)))
        return (min(ops, cut) if cut and name == "fp64" else ops) / 2

    def _pick(self, tensor: Mapping[str, float], vector: Mapping[str, float], name: str, tensor_cores: bool) -> float:
        if not tensor_cores:
            found = vector.get(name)
        elif name in ("fp32", "fp64"):
            found = (name == "fp32" and tensor.get("tf32")) or tensor.get(name) or vector.get(name)
        else:
            found = tensor.get(name)
        if found:
            return found
        if not self.vector_tflops:
            raise MissingFigureError(f"the compute rates of {self.name} are unknown; GPUTOPO_CATALOGUE can add them")
        unit, has = ("on tensor cores", tensor) if tensor_cores else ("without tensor cores", vector)
        other = f"; try tensor_cores={not tensor_cores}" if name in (vector if tensor_cores else tensor) else ""
        raise TopologyError(f"{self.name} has no {name} rate {unit} (it has {', '.join(has) or 'none'}){other}")

    def _architecture(self) -> Architecture:
        if found := architecture(self.arch):
            return found
        raise MissingFigureError(f"the architecture of {self.name} ({self.arch}) is not in the catalogue")

    @property
    def shared_memory_bytes(self) -> int:
        """Of one SM or CU."""
        return self._architecture().shared_kib_per_sm << 10

    @property
    def shared_memory_per_block_bytes(self) -> int:
        """The most that one block can opt in to."""
        return self._architecture().shared_kib_per_block << 10

    @property
    def shared_memory_gbyte_s(self) -> float | None:
        """Of the whole device: every bank of every SM gives a word a clock."""
        if not self.sm_count or not self.mhz:
            return None
        return self.sm_count * self._architecture().shared_banks * _BANK_BYTES * self.mhz / 1000


def limits(gpu: Gpu | str, partition: str | None = None) -> Limits:
    """Of a GPU or a catalogue model; or of one of its partitions, by id.

    A name may end in a MIG profile, as CUDA's do: "NVIDIA A100 80GB PCIe MIG 1g.10gb".
    """
    if isinstance(gpu, Gpu):
        return limits_of(gpu, partition, gpu.id) if partition else gpu.derive(_whole_limits)
    if not isinstance(gpu, str):
        raise TopologyError(f"{gpu!r} is neither a Gpu nor the name of a model")
    known = catalogue().derive(_named_limits)  # planners ask in their inner loop
    if (gpu, partition) not in known:
        known[gpu, partition] = _model_limits(gpu, partition)
    return known[gpu, partition]


def _whole_limits(gpu: Gpu) -> Limits:
    return limits_of(gpu, None, gpu.id)


def _named_limits(_: Catalogue) -> dict[tuple[str, str | None], Limits]:
    return {}


def _product_and_profile(name: str) -> tuple[Product, str | None]:
    """Split a name such as "A100-SXM-80GB MIG 1g.10gb", and check that the product has such a partition."""
    for vendor in VENDORS.values():
        word, has_profile = vendor.partitions.profile_word, vendor.partitions.has_profile
        found = re.fullmatch(f"(.*?) {word} (.+)", name, re.IGNORECASE) if word else None
        if found and has_profile:
            model, profile = product(found[1]), found[2].lower()
            if not has_profile(model, profile):
                raise TopologyError(f"{model.key} has no {word} slice {profile!r}")
            return model, profile
    return product(name), None


def _model_limits(gpu: str, partition: str | None) -> Limits:
    model, profile = _product_and_profile(gpu)
    slices = (Partition(id=profile, profile=profile),) if profile else ()
    described = Gpu(
        id=model.key,
        vendor=vendor_of(model),
        product=model.key,
        arch=model.arch,
        peaks=datasheet_peaks(model),
        partitions=slices,
    )
    return limits_of(described, profile or partition, model.key)


def limits_of(gpu: Gpu, partition: str | None, where: str) -> Limits:
    if gpu.peaks is None:
        raise missing_figure(f"what {where} ({gpu.model or 'of unknown model'}) can compute", ["gpu"])
    model = identify(gpu.product)
    whole = Limits(
        name=gpu.product or gpu.model or where,
        basis=gpu.peaks.basis,
        arch=gpu.arch,
        sm_count=(model and model.sm_count) or gpu.sm_count,
        mhz=(model and model.mhz) or gpu.max_sm_mhz,
        memory_bytes=gpu.memory_bytes or (model and round(model.memory_gib * 2**30)) or None,
        memory_gbyte_s=gpu.peaks.memory_gbyte_s,
        tensor_tflops=gpu.peaks.tensor_tflops,
        vector_tflops=gpu.peaks.vector_tflops,
        rate_class=model.rate_class if model else rate_class_by_name(gpu.model),
    )
    return whole if partition is None else _share(whole, gpu, partition)


def _share(whole: Limits, gpu: Gpu, partition: str) -> Limits:
    part = next((part for part in gpu.partitions if part.id == partition), None)
    if part is None:
        known = ", ".join(part.id for part in gpu.partitions) or "none"
        raise TopologyError(f"{whole.name} has no partition {partition!r}; it has {known}")
    find_share = vendor_named(gpu.vendor).partitions.share
    share = find_share(gpu, part, whole.sm_count, whole.memory_bytes) if find_share else None
    if share is None:
        raise MissingFigureError(f"the size of {whole.name}'s partition {partition} is unknown")
    return replace(
        whole,
        name=f"{whole.name} {part.profile or part.id}",
        basis="assumed" if whole.basis == "assumed" else "derived",
        sm_count=whole.sm_count and round(whole.sm_count * share.compute),
        memory_bytes=part.memory_bytes or (whole.memory_bytes and round(whole.memory_bytes * share.memory)),
        memory_gbyte_s=whole.memory_gbyte_s and whole.memory_gbyte_s * share.memory,
        tensor_tflops={dtype: rate * share.compute for dtype, rate in whole.tensor_tflops.items()},
        vector_tflops={dtype: rate * share.compute for dtype, rate in whole.vector_tflops.items()},
    )
