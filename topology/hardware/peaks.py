"""A GPU's peak rates: from its datasheet, or else derived from what its driver reports."""

from collections.abc import Mapping

from topology.hardware.catalogue import Architecture, Dtype, Product, architecture
from topology.model.devices import Gpu, Peaks
from topology.model.record import Basis

# GeForce parts run these at half rate when they accumulate in FP32, as training does.
_HALVED_ON_GEFORCE = ("tf32", "fp16", "bf16", "fp8")


def rates_from_clocks(ops: Mapping[Dtype, float], sm_count: int | None, mhz: float | None) -> dict[str, float]:
    if not sm_count or not mhz:
        return {}
    return {dtype: float(f"{sm_count * count * mhz / 1e6:.4g}") for dtype, count in ops.items()}


def tensor_ops(arch: Architecture, rate_class: str) -> dict[Dtype, float]:
    """Operations per SM and clock. The capability alone does not fix them: some products are cut down."""

    def share(dtype: str) -> float:
        if rate_class == "geforce":
            return 0.5 if dtype in _HALVED_ON_GEFORCE else 1.0
        return {"half": 0.5, "capped": 0.25}.get(rate_class, 1.0)

    return {dtype: count * share(dtype) for dtype, count in arch.tensor_ops.items()}


def datasheet_peaks(product: Product, basis: Basis = "catalogue") -> Peaks:
    """Rates that the datasheet leaves out are worked out from its clocks."""
    vector: dict[str, float] = {}
    tensor: dict[str, float] = {}
    if arch := architecture(product.arch):
        vector = rates_from_clocks(arch.vector_ops, product.sm_count, product.mhz)
        ops = tensor_ops(arch, product.rate_class)
        if product.rate_class == "capped":
            ops.pop("fp64", None)  # cut by far more than the other rates
        tensor = rates_from_clocks(ops, product.sm_count, product.tensor_mhz or product.mhz)
    vector.update(product.vector_tflops.items())
    tensor.update(product.tensor_tflops.items())
    return Peaks(basis=basis, vector_tflops=vector, tensor_tflops=tensor, memory_gbyte_s=product.memory_gbyte_s)


def derived_peaks(gpu: Gpu) -> Peaks | None:
    """An upper bound: the driver's maximum clock can be a quarter above the rated one."""
    arch = architecture(gpu.arch)
    if arch is None:
        return None
    rate_class = "geforce" if "geforce" in (gpu.model or "").lower() else "full"
    vector = rates_from_clocks(arch.vector_ops, gpu.sm_count, gpu.max_sm_mhz)
    tensor = rates_from_clocks(tensor_ops(arch, rate_class), gpu.sm_count, gpu.max_sm_mhz)
    memory = reported_memory_gbyte_s(gpu)
    if not vector and not memory:
        return None
    return Peaks(basis="derived", vector_tflops=vector, tensor_tflops=tensor, memory_gbyte_s=memory)


def reported_memory_gbyte_s(gpu: Gpu) -> float | None:
    """From the bus width and the top clock; the current clock is lower at idle."""
    arch = architecture(gpu.arch)
    if not (arch and gpu.memory_bus_bits and gpu.max_memory_mhz):
        return None
    return gpu.memory_bus_bits * gpu.max_memory_mhz * arch.memory_transfers / 8000
