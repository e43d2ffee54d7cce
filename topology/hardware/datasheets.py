"""The catalogue's two kinds of entry: what an architecture can do in a clock, and a product's published figures.

They are plain tuples, since every rank reads the whole catalogue as it starts. A test checks the entries that we
ship, and `checked` those that come from elsewhere.
"""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, create_model

from topology.model.record import Count, Index, Name, Positive
from topology.model.vendor_table import known_vendors
from topology.model.vocabulary import OneOf, VendorName

Dtype = Literal["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "fp4", "int8", "int4"]
Wiring = Literal["switch", "mesh", "cube", "pairs", "pcie"]

TENSOR_SHARES = {"full": 1.0, "half": 0.5, "capped": 0.25}
"""By rate class, the share of its architecture's tensor rate that a product has. Vendors add classes of their own."""


def _rate_classes() -> list[str]:
    known = list(TENSOR_SHARES)
    for vendor in known_vendors():
        known += vendor.halved_tensor_rates
    return known


class Architecture(NamedTuple):
    """A design of SM (AMD's CU), which several products share.

    Attributes:
        arch: Its name, as a GPU's `arch` has it: sm_90, gfx942.
        generation: The family whose fitted parameters the cost models use for it.
        vendor: Needed only where no vendor's architectures are named like this one.
        cores_per_sm: Its fp32 lanes.
        vector_ops: By dtype, operations per SM and clock without tensor cores. A multiply-add is two.
        tensor_ops: The same on tensor cores.
        shared_kib_per_sm: Shared memory (AMD's LDS) of one SM.
        shared_kib_per_block: The most of it that one block can opt in to.
        shared_banks: Banks of shared memory, each of which gives a word a clock.
        memory_transfers: Transfers on each pin in a tick of the memory clock that the driver reports.
        link_gbyte_s: One link between GPUs, in one direction.
        l2_mib: The L2 cache of the largest product.
        l2_banks: Banks of the L2 cache.
        l2_mib_per_die: The L2 cache of one compute die, where a GPU has several.
        cus_per_sqc: How many CUs share an instruction cache.
        wave_size: Threads in a warp or wavefront.
        registers_per_sm: 32-bit registers of one SM.
        registers_per_thread: The most of them that one thread can have.
        async_copy: Whether it copies to shared memory in the background, so that more than two stages help.
        stages_in_shared_memory: Whether Triton keeps a buffer in shared memory for each stage of its pipeline.
        tensor_cores_read_shared_memory: Whether tensor cores take a large tile straight from shared memory.
    """

    arch: Name
    generation: Name
    cores_per_sm: Count
    vector_ops: dict[Dtype, Positive]
    tensor_ops: dict[Dtype, Positive]
    shared_kib_per_sm: Count
    shared_kib_per_block: Count
    vendor: VendorName | None = None
    shared_banks: Count = 32
    memory_transfers: Count = 2
    link_gbyte_s: Positive | None = None
    l2_mib: Positive | None = None
    l2_banks: Count | None = None
    l2_mib_per_die: Count | None = None
    cus_per_sqc: Count | None = None
    wave_size: Count = 32
    registers_per_sm: Count = 1 << 16
    registers_per_thread: Count = 255
    async_copy: bool = True
    stages_in_shared_memory: bool = True
    tensor_cores_read_shared_memory: bool = False


class Product(NamedTuple):
    """A GPU model's datasheet. Compute rates are dense, and link rates are for one direction.

    Attributes:
        key: Our short name for it.
        names: What drivers call it.
        pci_ids: Its PCI ids, as "vendor:device".
        arch: Its architecture.
        sm_count: SMs or CUs.
        compute_dies: Where a GPU has several.
        mhz: The clock behind the published peaks, which can be below the driver's maximum.
        tensor_mhz: The clock behind the tensor peaks, where that differs.
        rate_class: How far its tensor cores are cut down from the architecture's.
        memory_gib: The size on its label.
        memory_gbyte_s: Memory bandwidth. Like the rates below, it is left out where none is published.
        vector_tflops: By dtype, without tensor cores.
        tensor_tflops: By dtype, on tensor cores.
        pcie_gen: The generation of its PCIe link.
        links: How many of its vendor's links between GPUs it has.
        link_gbyte_s: The rate of one of them.
        links_per_peer: How many of them go to each peer, where that is the same for all peers.
        wiring: The usual one. A "pcie" product with links takes an optional bridge.
        gpus_per_host: How many the usual host has, for a module that is sold on a board. None for a card, of which
            a host may have any number.
        management_ports: How many InfiniBand ports its board has to manage its switches, and their Gbit/s.
        mesh: An uneven mesh, as two GPUs and the number of links between them, for each linked pair.
        c2c_gbyte_s: Its chip-to-chip link to a CPU, in all.
        own_cpu: Whether each GPU is packaged with a CPU of its own.
        rack_nvlink: Whether its switched links can span hosts.
        sources: Where the figures are from.
        unconfirmed: The fields that no source confirms.
    """

    key: Name
    arch: Name
    memory_gib: Positive
    names: tuple[str, ...] = ()
    pci_ids: tuple[str, ...] = ()
    sm_count: Count | None = None
    compute_dies: Count | None = None
    mhz: Positive | None = None
    tensor_mhz: Positive | None = None
    rate_class: Annotated[str, OneOf(_rate_classes)] = "full"
    memory_gbyte_s: Positive | None = None
    vector_tflops: Mapping[Dtype, Positive] = {}
    tensor_tflops: Mapping[Dtype, Positive] = {}
    pcie_gen: Count | None = None
    links: Index = 0
    link_gbyte_s: Positive | None = None
    links_per_peer: Count | None = None
    wiring: Wiring = "pcie"
    gpus_per_host: Count | None = None
    management_ports: tuple[Count, Positive] | None = None
    mesh: tuple[tuple[Index, Index, Count], ...] = ()
    c2c_gbyte_s: Positive | None = None
    own_cpu: bool = False
    rack_nvlink: bool = False
    sources: tuple[str, ...] = ()
    unconfirmed: tuple[str, ...] = ()


Entry = TypeVar("Entry", Architecture, Product)


def checked(kind: type[Entry], fields: Mapping[str, Any]) -> Entry:
    """An entry from a site's file or a document. Raises pydantic's ValidationError."""
    return kind(**dict(_model_of(kind).model_validate(fields)))  # type: ignore[arg-type]


def shipped(kind: type[Entry], fields: Mapping[str, Any]) -> Entry:
    """An entry from one of our own files, which write every figure that may have a fraction as a float."""
    return kind(**{name: _with_tuples(value) for name, value in fields.items()})


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


@cache
def _model_of(kind: type[Entry]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for field, annotation in kind.__annotations__.items():
        fields[field] = (annotation, kind._field_defaults.get(field, ...))
    return create_model(kind.__name__, __config__=ConfigDict(extra="forbid"), **fields)
