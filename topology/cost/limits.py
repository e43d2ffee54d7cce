"""What one GPU, or one partition of it, can compute and move."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import cast, get_args

from topology.hardware.catalogue import Catalogue, architecture, catalogue, product, vendor_of
from topology.hardware.datasheets import Architecture, Dtype, Product
from topology.hardware.peaks import datasheet_peaks, tensor_ops
from topology.hardware.stored import figures_of, with_datasheet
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
_BANK_BYTES = 4  # what one bank of shared memory delivers in a clock
_OPS_PER_FMA = 2  # a multiplication and an addition


def dtype_name(dtype: object) -> str:
    """Our name for a dtype of ours, torch's, Paddle's, Triton's or NumPy's."""
    spelled = str(getattr(dtype, "__name__", dtype)).lower()
    spelled = spelled.rpartition(".")[2]  # without the library, as in "torch.float16"
    spelled = spelled.partition("_")[0]  # without the variant, as in "float8_e4m3fn"
    name = "fp8" if spelled.startswith("fp8") else _SPELLINGS.get(spelled, spelled)
    if name not in DTYPES:
        raise TopologyError(f"{dtype!r} is not a dtype with a peak rate; those are {', '.join(DTYPES)}")
    return name


@dataclass(frozen=True, eq=False)
class Limits:
    """The peak rates and the memory of one GPU, or of one partition of it. All rates are dense, without sparsity.

    A figure that is unknown is None. Where a method takes a dtype, that is a name such as "bf16", or a dtype of
    torch, Paddle, Triton or NumPy.

    Attributes:
        name: The catalogue's key, or else the driver's name. A partition's profile follows it.
        basis: How the rates are known: "catalogue", "derived" or "assumed".
        arch: The architecture, such as "sm_90" or "gfx942".
        sm_count: The number of SMs or CUs.
        mhz: The clock behind the vector rates.
        memory_bytes: The size of its memory.
        memory_gbyte_s: The memory's bandwidth, in 10^9 bytes a second.
        tensor_tflops: TFLOPS on tensor cores, by dtype.
        vector_tflops: TFLOPS without tensor cores, by dtype.
        rate_class: How far its tensor cores are cut down from the architecture's; "full" if they are not.

    Example:
        >>> import topology
        >>> h100 = topology.limits("H100-SXM")
        >>> h100.sm_count, h100.memory_bytes // 2**30, h100.memory_gbyte_s
        (132, 80, 3350.0)
    """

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
    _design: Architecture | None = field(default=None, repr=False)

    def tflops(self, dtype: object, tensor_cores: bool = True) -> float:
        """The peak rate for one dtype, with or without tensor cores.

        On tensor cores, fp32 is TF32. Where they have no fp32 or fp64 at all, the vector rate is given.

        Args:
            dtype: The type of the operands.
            tensor_cores: False asks for the rate of the vector units.

        Returns:
            10^12 operations a second.

        Raises:
            TopologyError: The dtype is unknown, or those units do not have it.
            MissingFigureError: None of this GPU's compute rates is known.

        Example:
            >>> import topology
            >>> h100 = topology.limits("H100-SXM")
            >>> h100.tflops("fp32"), h100.tflops("fp32", tensor_cores=False)
            (494.5, 67.0)
        """
        return self._rate_for(dtype_name(dtype), tensor_cores, self.tensor_tflops, self.vector_tflops)

    def best_tflops(self, dtype: object) -> float:
        """The peak rate for one dtype: on tensor cores where they have it, and otherwise on the vector units.

        Args:
            dtype: The type of the operands.

        Returns:
            10^12 operations a second.

        Raises:
            TopologyError: The dtype is unknown, or no unit has it.
            MissingFigureError: None of this GPU's compute rates is known.

        Example:
            >>> import topology
            >>> topology.limits("H100-SXM").best_tflops("bf16")
            989.5
        """
        name = dtype_name(dtype)
        if name == "fp32":  # tensor cores list it as tf32, which `tflops` looks for
            return self.tflops(name)
        only_on_vector_units = name in self.vector_tflops and name not in self.tensor_tflops
        return self.tflops(name, tensor_cores=not only_on_vector_units)

    def fma_per_cycle(self, dtype: object, tensor_cores: bool = True) -> float:
        """How many multiply-adds one SM or CU completes in a clock cycle.

        Args:
            dtype: The type of the operands.
            tensor_cores: False asks for the rate of the vector units.

        Returns:
            Multiply-adds a cycle, each of which is two operations.

        Raises:
            TopologyError: The dtype is unknown, or those units do not have it.
            MissingFigureError: The catalogue lacks the architecture, or no compute rate is known.

        Example:
            >>> import topology
            >>> topology.limits("H100-SXM").fma_per_cycle("fp16")
            2048.0
        """
        name = dtype_name(dtype)
        arch = self._architecture()
        tensor = cast(Mapping[str, float], tensor_ops(arch, self.rate_class))
        vector = cast(Mapping[str, float], arch.vector_ops)
        ops = self._rate_for(name, tensor_cores, tensor, vector)
        tflops = self.tflops(name, tensor_cores)
        if name == "fp64" and self.sm_count and self.mhz:
            # Export models have fewer fp64 units than their architecture, which only their datasheet shows.
            datasheet_ops = tflops * 1e6 / (self.sm_count * self.mhz)
            nearest_power_of_two = 2 ** round(math.log2(datasheet_ops))
            ops = min(ops, nearest_power_of_two)
        return ops / _OPS_PER_FMA

    def _rate_for(
        self, dtype: str, tensor_cores: bool, tensor: Mapping[str, float], vector: Mapping[str, float]
    ) -> float:
        """Look a dtype up in the tables of the tensor cores and the vector units, whatever their unit."""
        if not tensor_cores:
            rate = vector.get(dtype)
        elif dtype == "fp32":
            rate = tensor.get("tf32") or tensor.get("fp32") or vector.get("fp32")
        elif dtype == "fp64":
            rate = tensor.get("fp64") or vector.get("fp64")
        else:
            rate = tensor.get(dtype)
        if rate:
            return rate

        if not self.vector_tflops:
            raise MissingFigureError(f"the compute rates of {self.name} are unknown; GPUTOPO_CATALOGUE can add them")
        if tensor_cores:
            where, asked, other = "on tensor cores", tensor, vector
        else:
            where, asked, other = "without tensor cores", vector, tensor
        message = f"{self.name} has no {dtype} rate {where} (it has {', '.join(asked) or 'none'})"
        if dtype in other:
            message += f"; try tensor_cores={not tensor_cores}"
        raise TopologyError(message)

    def _architecture(self) -> Architecture:
        found = design_of(self)
        if found is None:
            raise MissingFigureError(f"the architecture of {self.name} ({self.arch}) is not in the catalogue")
        return found

    @property
    def shared_memory_bytes(self) -> int:
        """The shared memory of one SM or CU.

        Raises:
            MissingFigureError: The catalogue lacks the architecture.

        Example:
            >>> import topology
            >>> topology.limits("H100-SXM").shared_memory_bytes // 1024
            228
        """
        return self._architecture().shared_kib_per_sm * 1024

    @property
    def shared_memory_per_block_bytes(self) -> int:
        """The most shared memory that one block of threads can opt in to.

        Raises:
            MissingFigureError: The catalogue lacks the architecture.

        Example:
            >>> import topology
            >>> topology.limits("H100-SXM").shared_memory_per_block_bytes // 1024
            227
        """
        return self._architecture().shared_kib_per_block * 1024

    @property
    def shared_memory_gbyte_s(self) -> float | None:
        """The shared memory's bandwidth over the whole device, in 10^9 bytes a second.

        Every bank of every SM gives a word a clock. It is None where the number of SMs or the clock is unknown.

        Raises:
            MissingFigureError: The catalogue lacks the architecture.

        Example:
            >>> import topology
            >>> topology.limits("H100-SXM").shared_memory_gbyte_s
            33454.08
        """
        if not self.sm_count or not self.mhz:
            return None
        return self.sm_count * self._architecture().shared_banks * _BANK_BYTES * self.mhz / 1000


def design_of(found: Limits) -> Architecture | None:
    """The architecture of a GPU, as the catalogue that described the GPU had it."""
    return found._design or architecture(found.arch)


def limits(gpu: Gpu | str, partition: str | None = None) -> Limits:
    """Look up what a GPU, a model from the catalogue, or one partition of either can compute and move.

    Args:
        gpu: A GPU of a document, or a model's key, driver name or PCI id. A name may end in a MIG profile, as
            CUDA's do: "NVIDIA A100 80GB PCIe MIG 1g.10gb".
        partition: The id of one of the GPU's partitions, to get only that one's share.

    Returns:
        The peak rates and the memory.

    Raises:
        TopologyError: The catalogue has no such model, or the GPU no such partition.
        MissingFigureError: The GPU's rates, or the size of the partition, are unknown.

    Example:
        >>> import topology
        >>> cluster = topology.synthesize("H100-SXM")
        >>> topology.limits(cluster.hosts[0].gpus[0]).tflops("fp8")
        1979.0
        >>> topology.limits("A100-SXM-80GB MIG 1g.10gb").sm_count
        14
    """
    # Planners ask in their inner loop, so answers are kept: with the GPU, or with the catalogue.
    if isinstance(gpu, Gpu):
        if partition:
            return limits_of(gpu, partition, gpu.id)
        return gpu.derive(_whole_limits)
    if not isinstance(gpu, str):
        raise TopologyError(f"{gpu!r} is neither a Gpu nor the name of a model")
    cache = catalogue().derive(_cache_by_name)
    if (gpu, partition) not in cache:
        cache[gpu, partition] = _model_limits(gpu, partition)
    return cache[gpu, partition]


def _whole_limits(gpu: Gpu) -> Limits:
    return limits_of(gpu, None, gpu.id)


def _cache_by_name(_: Catalogue) -> dict[tuple[str, str | None], Limits]:
    """An empty cache of limits by model and partition, which lasts as long as the catalogue."""
    return {}


def _product_and_profile(name: str) -> tuple[Product, str | None]:
    """Split a name such as "A100-SXM-80GB MIG 1g.10gb", and check that the product has such a partition."""
    for vendor in VENDORS.values():
        word = vendor.partitions.profile_word
        has_profile = vendor.partitions.has_profile
        if not word or not has_profile:
            continue
        match = re.fullmatch(f"(?P<model>.*?) {word} (?P<profile>.+)", name, re.IGNORECASE)
        if match:
            model = product(match["model"])
            profile = match["profile"].lower()
            if not has_profile(model, profile):
                raise TopologyError(f"{model.key} has no {word} slice {profile!r}")
            return model, profile
    return product(name), None


def _model_limits(name: str, partition: str | None) -> Limits:
    """The limits of a GPU that is just as its datasheet says."""
    model, profile = _product_and_profile(name)
    gpu = Gpu(
        id=model.key,
        vendor=vendor_of(model),
        product=model.key,
        arch=model.arch,
        peaks=datasheet_peaks(model),
        partitions=(Partition(id=profile, profile=profile),) if profile else (),
    )
    return limits_of(with_datasheet(gpu), profile or partition, model.key)


def limits_of(gpu: Gpu, partition: str | None, where: str) -> Limits:
    """The limits of a GPU or of one of its partitions. `where` is what an error calls the GPU."""
    if gpu.peaks is None:
        raise missing_figure(f"what {where} ({gpu.model or 'of unknown model'}) can compute", ["gpu"])
    figures = figures_of(gpu)
    whole = Limits(
        name=gpu.product or gpu.model or where,
        basis=gpu.peaks.basis,
        arch=gpu.arch,
        # The peaks are the datasheet's, and so must be the SMs and the clock behind them.
        sm_count=figures.sm_count or gpu.sm_count,
        mhz=figures.mhz or gpu.max_sm_mhz,
        memory_bytes=gpu.memory_bytes or figures.memory_bytes,
        memory_gbyte_s=gpu.peaks.memory_gbyte_s,
        tensor_tflops=gpu.peaks.tensor_tflops,
        vector_tflops=gpu.peaks.vector_tflops,
        rate_class=figures.rate_class,
        _design=figures.architecture,
    )
    if partition is None:
        return whole
    return _partition_limits(whole, gpu, partition)


def _partition_limits(whole: Limits, gpu: Gpu, partition_id: str) -> Limits:
    """Scale a GPU's limits by the shares of its compute units and of its memory that a partition has."""
    partition = next((part for part in gpu.partitions if part.id == partition_id), None)
    if partition is None:
        known = ", ".join(part.id for part in gpu.partitions) or "none"
        raise TopologyError(f"{whole.name} has no partition {partition_id!r}; it has {known}")
    find_share = vendor_named(gpu.vendor).partitions.share
    share = find_share(gpu, partition, whole.sm_count, whole.memory_bytes) if find_share else None
    if share is None:
        raise MissingFigureError(f"the size of {whole.name}'s partition {partition_id} is unknown")

    memory_bytes = partition.memory_bytes
    if memory_bytes is None and whole.memory_bytes:
        memory_bytes = round(whole.memory_bytes * share.memory)
    return replace(
        whole,
        name=f"{whole.name} {partition.profile or partition.id}",
        basis="assumed" if whole.basis == "assumed" else "derived",
        sm_count=round(whole.sm_count * share.compute) if whole.sm_count else None,
        memory_bytes=memory_bytes,
        memory_gbyte_s=whole.memory_gbyte_s * share.memory if whole.memory_gbyte_s else None,
        tensor_tflops={dtype: rate * share.compute for dtype, rate in whole.tensor_tflops.items()},
        vector_tflops={dtype: rate * share.compute for dtype, rate in whole.vector_tflops.items()},
    )
