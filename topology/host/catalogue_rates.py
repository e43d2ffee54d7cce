"""Writing the catalogue's figures into a layout, so that the file stands alone."""

from topology.hardware.catalogue import architecture, identify, vendor_of
from topology.hardware.datasheets import Product
from topology.hardware.peaks import datasheet_peaks, derived_peaks
from topology.hardware.stored import with_datasheet
from topology.model.devices import Gpu
from topology.model.errors import warn
from topology.model.layout import Layout, Link
from topology.model.link_types import link_type
from topology.model.names import natural_order
from topology.model.record import Basis
from topology.vendors import vendor_named
from topology.vendors.vendor import GuestProfile


def with_catalogue_rates(layout: Layout) -> Layout:
    """The layout with its unknown peaks, link rates and latencies filled in from the catalogue.

    Its parts are also put in order, so that equal hardware gives equal layouts.
    """
    gpus = {gpu.id: _with_peaks(gpu) for gpu in layout.gpus}
    cpus = {node.id for node in layout.nodes if node.kind == "cpu"}
    links = []
    for link in layout.links:
        if link.latency_us is None:
            link = link.replace(latency_us=link_type(link.kind).latency_us)
        links.append(_with_rate(link, gpus, to_cpu=link.b in cpus))
    return layout.replace(
        gpus=tuple(gpus.values()),
        nics=tuple(sorted(layout.nics, key=lambda nic: natural_order(nic.id))),
        nodes=tuple(sorted(layout.nodes, key=lambda node: natural_order(node.id))),
        links=tuple(sorted(links, key=lambda link: (link.kind, natural_order(link.a), natural_order(link.b)))),
    )


def _with_peaks(gpu: Gpu) -> Gpu:
    if gpu.peaks:
        return gpu
    read_profile = vendor_named(gpu.vendor).guest_profile
    profile = read_profile(gpu.model) if read_profile and gpu.model else None
    if profile or gpu.virtual:
        return _as_share_of_product(gpu, profile)
    product = identify(gpu.model, gpu.pci_id, gpu.sm_count)
    if product:
        return as_product(gpu, product, "catalogue")
    peaks = derived_peaks(gpu)
    if gpu.model or peaks:
        outcome = "its rates are derived from its clocks" if peaks else "its rates are unknown"
        warn(f"{gpu.model or gpu.pci_id} is not in the catalogue, so {outcome}; GPUTOPO_CATALOGUE can add it")
    return with_datasheet(gpu.replace(peaks=peaks))


def _as_share_of_product(gpu: Gpu, profile: GuestProfile | None) -> Gpu:
    """A vGPU. Guests with one profile divide a GPU's memory evenly, and when all are busy its time too."""
    gpu = gpu.replace(virtual=True)
    product = identify(None, gpu.pci_id) or identify(profile.product if profile else gpu.model)
    memory_gib = profile.memory_gib if profile else (gpu.memory_bytes or 0) / 2**30
    if product is None or not memory_gib:
        warn(f"{gpu.model or gpu.pci_id} is a share of a GPU that is not known, so its rates are unknown")
        return gpu
    guests = max(1, int(product.memory_gib / memory_gib))
    gpu = as_product(gpu, product, "catalogue")
    if guests == 1 or gpu.peaks is None:
        return gpu
    warn(f"{gpu.model} is a virtual GPU, so its peaks are 1/{guests} of the {product.key}'s, as among busy guests")
    share = gpu.peaks.replace(
        basis="derived",
        tensor_tflops={dtype: rate / guests for dtype, rate in gpu.peaks.tensor_tflops.items()},
        vector_tflops={dtype: rate / guests for dtype, rate in gpu.peaks.vector_tflops.items()},
        memory_gbyte_s=product.memory_gbyte_s / guests if product.memory_gbyte_s else None,
    )
    return gpu.replace(peaks=share)


def as_product(gpu: Gpu, product: Product, basis: Basis) -> Gpu:
    """The GPU with a catalogue product's peaks, and with whatever else it lacked of that product's figures.

    The memory size stays as reported: a product's label is not its capacity.
    """
    if product.sm_count and not gpu.sm_count:
        gpu = gpu.replace(sm_count=product.sm_count, sm_count_basis=basis)
    gpu = gpu.replace(
        product=product.key,
        vendor=gpu.vendor or vendor_of(product),
        arch=gpu.arch or product.arch,
        peaks=datasheet_peaks(product, basis),
        peers_known=gpu.peers_known or not product.links,
    )
    return with_datasheet(gpu)


def _with_rate(link: Link, gpus: dict[str, Gpu], to_cpu: bool) -> Link:
    """The link with the catalogue's rate, if it is one of a GPU's own kinds of link and has no rate yet."""
    kind = link_type(link.kind)
    if link.bandwidth_gbyte_s or not kind.route_kind or link.a not in gpus:
        return link
    gpu = gpus[link.a]
    if not gpu.arch:
        gpu = gpus.get(link.b, gpu)  # the far end may know what the two are

    product = identify(gpu.product)
    count = link.count
    rate_gbyte_s = None
    if not kind.joins_gpus:
        rate_gbyte_s = product.c2c_gbyte_s if product else None
    elif not to_cpu or kind.same_to_cpu:
        if product and not count:
            count = product.links_per_peer
        each_gbyte_s = _one_link_gbyte_s(gpu, product)
        if count and each_gbyte_s:
            rate_gbyte_s = count * each_gbyte_s
    if not rate_gbyte_s:
        return link
    model_is_assumed = gpu.peaks is not None and gpu.peaks.basis == "assumed"
    return link.replace(
        count=count, bandwidth_gbyte_s=rate_gbyte_s, basis="assumed" if model_is_assumed else "catalogue"
    )


def _one_link_gbyte_s(gpu: Gpu, product: Product | None) -> float | None:
    """The rate of one link between GPUs: the product's own, or else the usual one of its architecture."""
    if product and product.link_gbyte_s:
        return product.link_gbyte_s
    arch = architecture(gpu.arch)
    return arch.link_gbyte_s if arch else None
