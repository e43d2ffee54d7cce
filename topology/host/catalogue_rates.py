"""Writing the catalogue's figures into a layout, so that the file stands alone."""

from topology.hardware.catalogue import architecture, identify, vendor_of
from topology.hardware.datasheets import Product
from topology.hardware.peaks import datasheet_peaks, derived_peaks
from topology.model.devices import Gpu
from topology.model.errors import warn
from topology.model.layout import Layout, Link
from topology.model.link_types import link_type
from topology.model.names import natural_order
from topology.model.record import Basis


def with_catalogue_rates(layout: Layout) -> Layout:
    """Fills what is unknown, and puts the parts in order so that equal hardware gives equal layouts."""
    gpus = {gpu.id: gpu if gpu.peaks else _with_peaks(gpu) for gpu in layout.gpus}
    cpus = {node.id for node in layout.nodes if node.kind == "cpu"}
    links = (_with_rate(link, gpus.get(link.a), gpus.get(link.b), link.b in cpus) for link in layout.links)
    return layout.replace(
        gpus=tuple(gpus.values()),
        nics=tuple(sorted(layout.nics, key=lambda nic: natural_order(nic.id))),
        nodes=tuple(sorted(layout.nodes, key=lambda node: natural_order(node.id))),
        links=tuple(sorted(links, key=lambda link: (link.kind, natural_order(link.a), natural_order(link.b)))),
    )


def _with_peaks(gpu: Gpu) -> Gpu:
    if product := identify(gpu.model, gpu.pci_id, gpu.sm_count):
        return as_product(gpu, product, "catalogue")
    peaks = derived_peaks(gpu)
    if gpu.model or peaks:
        outcome = "its rates are derived from its clocks" if peaks else "its rates are unknown"
        warn(f"{gpu.model or gpu.pci_id} is not in the catalogue, so {outcome}; GPUTOPO_CATALOGUE can add it")
    return gpu.replace(peaks=peaks)


def as_product(gpu: Gpu, product: Product, basis: Basis) -> Gpu:
    """The memory size stays as reported: a product's label is not its capacity."""
    sms = {} if gpu.sm_count or not product.sm_count else {"sm_count": product.sm_count, "sm_count_basis": basis}
    return gpu.replace(
        **sms,
        product=product.key,
        vendor=gpu.vendor or vendor_of(product),
        arch=gpu.arch or product.arch,
        peaks=datasheet_peaks(product, basis),
        peers_known=gpu.peers_known or not product.links,
    )


def _with_rate(link: Link, gpu: Gpu | None, peer: Gpu | None, to_cpu: bool) -> Link:
    link = link if link.latency_us is not None else link.replace(latency_us=link_type(link.kind).latency_us)
    if link.bandwidth_gbyte_s or not link_type(link.kind).route_kind or gpu is None:
        return link
    gpu = gpu if gpu.arch or peer is None else peer
    product, arch = identify(gpu.product), architecture(gpu.arch)
    count, rate = link.count, None
    if not link_type(link.kind).joins_gpus:
        rate = product.c2c_gbyte_s if product else None
    elif not to_cpu or link_type(link.kind).same_to_cpu:
        count = count or (product.links_per_peer if product else None)
        each = (product and product.link_gbyte_s) or (arch and arch.link_gbyte_s)
        rate = count * each if count and each else None
    assumed = gpu.peaks is not None and gpu.peaks.basis == "assumed"
    basis = "assumed" if assumed else "catalogue"
    return link.replace(count=count, bandwidth_gbyte_s=rate, basis=basis) if rate else link
