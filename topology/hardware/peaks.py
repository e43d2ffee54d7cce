"""A GPU's peak rates: from its datasheet, or else derived from what its driver reports."""

from collections.abc import Mapping

from topology.hardware.catalogue import architecture
from topology.hardware.datasheets import TENSOR_SHARES, Architecture, Dtype, Product
from topology.model.devices import Gpu, Peaks
from topology.model.record import Basis
from topology.model.vendor_table import known_vendors


def rates_from_clocks(ops: Mapping[Dtype, float], sm_count: int | None, mhz: float | None) -> dict[str, float]:
    """TFLOPS by dtype, to four digits, from the operations per SM and clock. Empty if a figure is unknown."""
    if not sm_count or not mhz:
        return {}
    rates: dict[str, float] = {}
    for dtype, per_sm_and_clock in ops.items():
        tflops = sm_count * per_sm_and_clock * mhz / 1e6
        rates[dtype] = float(f"{tflops:.4g}")
    return rates


def tensor_ops(arch: Architecture, rate_class: str) -> dict[Dtype, float]:
    """Operations per SM and clock on tensor cores, by dtype.

    The architecture alone does not fix them: some products are cut down, as their rate class says.
    """
    share = TENSOR_SHARES.get(rate_class, 1.0)
    ops = {dtype: count * share for dtype, count in arch.tensor_ops.items()}
    for vendor in known_vendors():
        halved = vendor.halved_tensor_rates.get(rate_class, ())
        for dtype in ops:
            if dtype in halved:
                ops[dtype] /= 2
    return ops


def rate_class_by_name(model: str | None) -> str:
    """The rate class of a GPU that the catalogue lacks, as far as its name gives it away."""
    for vendor in known_vendors():
        for product_line in vendor.halved_tensor_rates:
            if product_line in (model or "").lower():
                return product_line
    return "full"


def datasheet_peaks(product: Product, basis: Basis = "catalogue") -> Peaks:
    """The peaks that a product's datasheet gives. Rates that it leaves out are worked out from its clocks."""
    vector: dict[str, float] = {}
    tensor: dict[str, float] = {}
    arch = architecture(product.arch)
    if arch is not None:
        vector = rates_from_clocks(arch.vector_ops, product.sm_count, product.mhz)
        ops = tensor_ops(arch, product.rate_class)
        if product.rate_class == "capped":
            ops.pop("fp64", None)  # cut by far more than the other rates
        tensor = rates_from_clocks(ops, product.sm_count, product.tensor_mhz or product.mhz)
    vector.update(product.vector_tflops.items())
    tensor.update(product.tensor_tflops.items())
    return Peaks(basis=basis, vector_tflops=vector, tensor_tflops=tensor, memory_gbyte_s=product.memory_gbyte_s)


def derived_peaks(gpu: Gpu) -> Peaks | None:
    """The peaks that follow from a GPU's architecture and its driver's figures, if those are known.

    They are an upper bound: the driver's maximum clock can be a quarter above the rated one.
    """
    arch = architecture(gpu.arch)
    if arch is None:
        return None
    rate_class = rate_class_by_name(gpu.model)
    vector = rates_from_clocks(arch.vector_ops, gpu.sm_count, gpu.max_sm_mhz)
    tensor = rates_from_clocks(tensor_ops(arch, rate_class), gpu.sm_count, gpu.max_sm_mhz)
    memory = reported_memory_gbyte_s(gpu)
    if not vector and not memory:
        return None
    return Peaks(basis="derived", vector_tflops=vector, tensor_tflops=tensor, memory_gbyte_s=memory)


def reported_memory_gbyte_s(gpu: Gpu) -> float | None:
    """The memory bandwidth that follows from the driver's bus width and top clock.

    The current clock would not do, since it is lower at idle.
    """
    arch = architecture(gpu.arch)
    if arch is None or not gpu.memory_bus_bits or not gpu.max_memory_mhz:
        return None
    megabit_s = gpu.memory_bus_bits * gpu.max_memory_mhz * arch.memory_transfers
    return megabit_s / 8000
