"""One layout's GPUs, links, NICs and CPUs against those of the expected layout."""

from collections.abc import Iterable, Iterator

from topology.hardware.catalogue import identify
from topology.health import vendor_rules
from topology.health.expected.expectation import is_synthetic
from topology.health.nics import CABLE_ADVICE
from topology.health.pcie import slower_than
from topology.model.devices import Gpu, Nic
from topology.model.finding import Finding, Severity, loss
from topology.model.layout import Layout, Link
from topology.model.link_types import link_type
from topology.routing.nics import NicChoice

_THEIRS = "the expected host has"
_ASK_SUPPLIER = "compare the host with the order; if it is as meant, correct the expectation"
_MEMORY_TOLERANCE = 0.02  # tools differ in whether they count what the driver reserves
_LABEL_TOLERANCE = 0.125  # ECC and the driver can take an eighth of the size on a product's label
_RATE_TOLERANCE = 0.05


def differences(layout: Layout, expected: Layout) -> Iterator[Finding]:
    """Where a layout falls short of the expected one, or is another thing. What either does not show is passed over."""
    yield from _gpu_count(layout, expected)
    other_models = list(_gpu_models(layout, expected))
    yield from other_models
    if not other_models:  # another model has other figures by design
        yield from _gpu_memory(layout, expected)
        yield from vendor_rules.against_expected(layout, expected)
        yield from _gpu_link_rates(layout, expected)
        yield from _gpu_slots(layout, expected)
    yield from _nics(layout, expected)
    yield from _nic_slots(layout, expected)
    yield from _cpus(layout, expected)


def compute_nics(layout: Layout) -> list[Nic]:
    """The NICs that are meant to carry a job's traffic, one for each cable."""
    by_port = {layout.port(nic.id): nic for nic in layout.derive(NicChoice).of_role("compute")}
    return list(by_port.values())


def _unexpected(severity: Severity, device: str | None, evidence: str, effect: str) -> Finding:
    return Finding(severity, "unexpected", device, evidence, effect, _ASK_SUPPLIER)


def _gpu_count(layout: Layout, expected: Layout) -> Iterator[Finding]:
    has, wanted = len(layout.gpus), len(expected.gpus)
    evidence = f"it has {has} GPUs where {_THEIRS} {wanted}"
    if has < wanted and (has or layout.shows_bus):
        advice = vendor_rules.lost_gpu_advice(layout)
        yield Finding("error", "gpu-lost", None, evidence, "jobs that need them all fail", advice)
    elif has > wanted > 0:
        yield _unexpected("warning", None, evidence, "plans made for the expected host leave some idle")


def _is_same_model(gpu: Gpu, other: Gpu) -> bool | None:
    """By the best name that both have, or None if they have none in common."""
    for field in ("product", "pci_id", "model"):
        if getattr(gpu, field) and getattr(other, field):
            return bool(getattr(gpu, field) == getattr(other, field))
    return None


def _name(gpu: Gpu) -> str:
    return gpu.product or gpu.model or gpu.pci_id or "GPU"


def _gpu_models(layout: Layout, expected: Layout) -> Iterator[Finding]:
    if not expected.gpus:
        return
    odd = [gpu for gpu in layout.gpus if all(_is_same_model(gpu, other) is False for other in expected.gpus)]
    theirs = " and ".join(sorted({_name(gpu) for gpu in expected.gpus}))
    effect = "its speed and memory are not those that were planned for"
    if odd and len(odd) == len(layout.gpus):
        ours = " and ".join(sorted({_name(gpu) for gpu in odd}))
        yield _unexpected("error", None, f"its GPUs are {ours} where {_THEIRS} {theirs}", effect)
    else:
        for gpu in odd:
            yield _unexpected("error", gpu.id, f"its model is {_name(gpu)} where {_THEIRS} {theirs}", effect)


def _gpu_memory(layout: Layout, expected: Layout) -> Iterator[Finding]:
    wanted = min((gpu.memory_bytes for gpu in expected.gpus if gpu.memory_bytes), default=0)
    tolerance = _LABEL_TOLERANCE if is_synthetic(expected) else _MEMORY_TOLERANCE
    for gpu in layout.gpus:
        product = identify(gpu.product)
        if is_synthetic(expected) and product and product.own_cpu and not product.c2c_gbyte_s:
            continue  # the label is of a memory that it shares with its CPU, and the driver reports a part of that
        if gpu.memory_bytes and gpu.memory_bytes < wanted * (1 - tolerance):
            evidence = f"it has {gpu.memory_bytes / 2**30:.1f} GiB of memory where {_THEIRS} {wanted / 2**30:.1f}"
            yield _unexpected("error", gpu.id, evidence, "a job that fits the expected GPU can run out of memory")


def _rates_of_one_link(layout: Layout) -> Iterator[tuple[Link, float]]:
    """Each edge of counted links between GPUs, and the rate of one of its links."""
    for link in layout.links:
        if link_type(link.kind).joins_gpus and link.count and link.bandwidth_gbyte_s:
            yield link, link.bandwidth_gbyte_s / link.count


def _gpu_link_rates(layout: Layout, expected: Layout) -> Iterator[Finding]:
    if is_synthetic(expected):
        return  # its rates are a datasheet's, and drivers count theirs in other ways
    wanted = min((rate for link, rate in _rates_of_one_link(expected) if link.basis == "reported"), default=0)
    slow = {}
    for link, rate in _rates_of_one_link(layout):
        if link.basis == "reported" and rate < wanted * (1 - _RATE_TOLERANCE):
            label = link_type(link.kind).links_label
            evidence = f"its {label} run at {rate:g} GB/s each where {_THEIRS} {wanted:g}"
            slow[link.a] = _unexpected("error", link.a, evidence, loss(rate, wanted, "their bandwidth"))
    yield from slow.values()


def rated_slots(layout: Layout, parts: Iterable[str]) -> dict[str, Link]:
    """The PCIe links of those of these devices or switches for which the rate is known."""
    slots = {part: layout.slot(part) for part in parts}
    return {part: link for part, link in slots.items() if link and link.bandwidth_gbyte_s}


def _slower_slots(own: dict[str, Link], expected: dict[str, Link]) -> Iterator[Finding]:
    """Those of a host's links that are slower than any of the expected ones."""
    if not expected:
        return
    slowest = min(expected.values(), key=lambda link: link.bandwidth_gbyte_s or 0)
    for part, link in own.items():
        yield from slower_than(part, link, slowest, "the expected host's runs at")


def _switches_above_gpus(layout: Layout) -> list[str]:
    above = dict.fromkeys(node for gpu in layout.gpus for node in layout.ancestors(gpu.id))
    return [node for node in above if layout.kinds[node] == "pcie_switch"]


def _gpu_slots(layout: Layout, expected: Layout) -> Iterator[Finding]:
    to_cpus = [link for link in expected.links if expected.kinds[link.b] == "cpu"]
    if is_synthetic(expected) and any(link_type(link.kind).route_kind for link in to_cpus):
        return  # where a GPU has another link to its CPU, PCIe carries next to nothing
    yield from _slower_slots(rated_slots(layout, layout.gpu_by_id), rated_slots(expected, expected.gpu_by_id))
    if not is_synthetic(expected):
        own, wanted = (rated_slots(one, _switches_above_gpus(one)) for one in (layout, expected))
        yield from _slower_slots(own, wanted)


def _nics(layout: Layout, expected: Layout) -> Iterator[Finding]:
    wanted = [nic for nic in compute_nics(expected) if nic.active is not False]
    own = compute_nics(layout)
    if not wanted or (expected.gpus and not layout.gpus):
        return  # a host without GPUs has that against it already, and nothing shows which NICs were meant for them
    yield from _network(own, wanted)
    wanted_gbit_s = sum(nic.rate_gbit_s or 0 for nic in wanted)
    if 0 < wanted_gbit_s <= sum(nic.rate_gbit_s or 0 for nic in own if nic.active is not False):
        return  # as much in all, though perhaps by more and slower ports

    if len(own) < len(wanted) and (own or layout.shows_bus):
        evidence = f"it has {len(own)} compute NICs where {_THEIRS} {len(wanted)}"
        effect = loss(len(own), len(wanted), "the host's network bandwidth")
        advice = "look for the missing cards in `lspci`, and for their driver's errors in dmesg"
        yield Finding("error", "nic-down", None, evidence, effect, advice)
    slowest_gbit_s = min(nic.rate_gbit_s or 0 for nic in wanted)
    for nic in own:
        if nic.active is False:
            effect = "the host's network bandwidth is lower"
            yield Finding("error", "nic-down", nic.id, "this compute NIC is down", effect, CABLE_ADVICE)
        elif nic.rate_gbit_s and nic.rate_gbit_s < slowest_gbit_s and not nic.dead_members:
            evidence = f"it runs at {nic.rate_gbit_s:g} Gbit/s where {_THEIRS} {slowest_gbit_s:g}"
            effect = loss(nic.rate_gbit_s, slowest_gbit_s, "its rate")
            yield Finding("error", "nic-slow", nic.id, evidence, effect, CABLE_ADVICE)


def _network(own: list[Nic], wanted: list[Nic]) -> Iterator[Finding]:
    ours, theirs = ({nic.network for nic in nics if nic.network} for nics in (own, wanted))
    if ours and theirs and ours.isdisjoint(theirs):
        evidence = f"its network is {' and '.join(sorted(ours))} where {_THEIRS} {' and '.join(sorted(theirs))}"
        if ours == {"tcp"}:
            yield _unexpected("error", None, evidence, "it has no RDMA, so collectives fall back to sockets")
        else:
            yield _unexpected("warning", None, evidence, "it may not reach hosts of the expected kind by RDMA")


def _nic_slots(layout: Layout, expected: Layout) -> Iterator[Finding]:
    """An order gives a NIC's rate, and not its slot. So any slot will do there that carries that rate."""
    own, wanted = (rated_slots(one, (nic.id for nic in compute_nics(one))) for one in (layout, expected))
    if is_synthetic(expected):
        sharing_a_port = {name for nic in layout.nics if nic.port_of for name in (nic.id, nic.port_of)}
        ordered_gbit_s = min((nic.rate_gbit_s or 0 for nic in expected.nics), default=0)
        for nic_id, link in list(own.items()):
            needed_gbit_s = min(ordered_gbit_s, layout.nic_by_id[nic_id].rate_gbit_s or 0)
            if nic_id in sharing_a_port or 8 * (link.bandwidth_gbyte_s or 0) >= needed_gbit_s:
                del own[nic_id]
    yield from _slower_slots(own, wanted)


def _cpus(layout: Layout, expected: Layout) -> Iterator[Finding]:
    ours, theirs = layout.cpu, expected.cpu
    effect = "data loading and kernel launches may be slower"
    if ours.cores and theirs.cores and ours.cores < theirs.cores:
        yield _unexpected("warning", None, f"it has {ours.cores} CPU cores where {_THEIRS} {theirs.cores}", effect)
    elif ours.model and theirs.model and ours.model != theirs.model:
        yield _unexpected("warning", None, f"its CPU is {ours.model} where {_THEIRS} {theirs.model}", effect)
