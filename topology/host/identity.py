"""Which of the devices that several sources list are the same device.

Outputs of one tool join by its index. Different tools join by PCI address or UUID; a tool that gives
neither joins in PCI order, which nvidia-smi and AMD's SMI tools list by, and only if the counts agree.
"""

from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from topology.hardware.catalogue import identify
from topology.host.precedence import trust
from topology.model.errors import TopologyError, warn
from topology.sources import pci
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, NicFacts
from topology.vendors import vendor_named

MAX_GPUS = 512
_D = TypeVar("_D", bound=DeviceFacts)


class Claims(Generic[_D]):
    """All that the sources say of one device."""

    def __init__(self, facts: Facts, device: _D) -> None:
        self.all = [(facts, device)]

    def get(self, field: str) -> str | None:
        return next(filter(None, (getattr(device, field) for _, device in self.all)), None)

    @property
    def bus(self) -> str | None:
        return (self.get("pci") or "").partition(":")[2] or self.get("bus")


class _Listing(NamedTuple):
    origin: str
    gpus: list[Claims[GpuFacts]]


def _tool(facts: Facts) -> str:
    """The tool whose indices an output uses."""
    return facts.tool or facts.source.split()[0]


def _disagree(first: str, second: str, what: str) -> TopologyError:
    return TopologyError(f"{first} and {second} disagree on {what}: is this evidence of two hosts, or cut off?")


def join_gpus(sources: Sequence[Facts]) -> list[Claims[GpuFacts]]:
    by_tool: dict[str, list[Facts]] = {}
    for facts in sorted((facts for facts in sources if facts.gpus), key=lambda facts: trust(facts.source)):
        if len(facts.gpus) > MAX_GPUS:
            raise TopologyError(f"{facts.origin}: more GPUs than the limit of {MAX_GPUS}")
        by_tool.setdefault(_tool(facts), []).append(facts)
    lost = sum(problem.kind == "gpu" for problem in {p.message: p for f in sources for p in f.problems}.values())
    listings = [listing for outputs in by_tool.values() for listing in _join_outputs(outputs, lost)]
    joined: list[Claims[GpuFacts]] = []
    # Those that name their GPUs go first, so that the others have an order to join in.
    for listing in sorted(listings, key=lambda listing: not any(gpu.bus for gpu in listing.gpus)):
        _join_listing(joined, listing)
    for claims in joined:
        _check_agreement(claims)
    return joined


def _join_outputs(outputs: list[Facts], lost: int) -> Iterable[_Listing]:
    complete = [facts for facts in outputs if facts.lists_all]
    for other in complete[1:]:
        if abs(len(other.gpus) - len(complete[0].gpus)) > lost:
            counts = f"the number of GPUs ({len(complete[0].gpus)} and {len(other.gpus)})"
            raise _disagree(complete[0].origin, other.origin, counts)
    by_index: dict[int, Claims[GpuFacts]] = {}
    for facts in sorted(outputs, key=lambda facts: (not facts.lists_all, -len(facts.gpus))):
        if any(gpu.index is None for gpu in facts.gpus):
            yield _Listing(facts.origin, [Claims(facts, gpu) for gpu in facts.gpus])
            continue
        is_first = not by_index
        for gpu in facts.gpus:
            if (index := gpu.index or 0) in by_index:
                by_index[index].all.append((facts, gpu))
            elif is_first or lost or not complete:
                by_index[index] = Claims(facts, gpu)
            else:
                raise _disagree(complete[0].origin, facts.origin, f"whether there is a GPU {index}")
    if by_index:
        yield _Listing(outputs[0].origin, [by_index[index] for index in sorted(by_index)])


def _same(a: Claims[GpuFacts], b: Claims[GpuFacts]) -> bool | None:
    """None where they have no identifier in common. AMD partitions share a UUID, so the address decides."""
    if a.get("pci") and b.get("pci"):
        return a.get("pci") == b.get("pci")
    verdicts = [x == y for x, y in ((a.bus, b.bus), (a.get("uuid"), b.get("uuid"))) if x and y]
    return all(verdicts) if verdicts else None


def _join_listing(joined: list[Claims[GpuFacts]], listing: _Listing) -> None:
    vendors = {gpu.get("vendor") for gpu in listing.gpus}
    earlier = [gpu for gpu in joined if None in vendors or gpu.get("vendor") in (*vendors, None)]
    if earlier and all(_same(gpu, other) is None for gpu in listing.gpus for other in earlier):
        if len(earlier) != len(listing.gpus):
            counts = f"the number of GPUs ({len(earlier)} and {len(listing.gpus)})"
            raise _disagree(earlier[0].all[0][0].origin, listing.origin, counts)
        for other, gpu in zip(_in_pci_order(earlier), _in_pci_order(listing.gpus)):
            other.all += gpu.all
        return
    free, new = list(earlier), []
    for gpu in listing.gpus:
        if twin := next((other for other in free if _same(gpu, other)), None):
            twin.all += gpu.all
            free.remove(twin)
        else:
            new.append(gpu)
    # A sandbox can show a bus that the driver knows nothing of. Other sources must have a GPU in common.
    from_bus = any(facts.source == "sysfs" for claims in (*new, *earlier) for facts, _ in claims.all)
    if earlier and len(new) == len(listing.gpus) and not from_bus:
        raise _disagree(earlier[0].all[0][0].origin, listing.origin, "every GPU")
    joined += new


def _in_pci_order(gpus: list[Claims[GpuFacts]]) -> list[Claims[GpuFacts]]:
    return sorted(gpus, key=lambda gpu: pci.address_order(gpu.get("pci") or gpu.bus or ""))


def _check_agreement(claims: Claims[GpuFacts]) -> None:
    seen: dict[str, tuple[Facts, object]] = {}
    for facts, gpu in claims.all:
        vendor = vendor_named(gpu.vendor)
        named: dict[str, str | None] = {}
        if vendor.sources.agree_on_identity:
            product = identify(gpu.model)
            named["UUID"] = gpu.uuid
            named["model"] = product.key if product else (gpu.model or "").removeprefix(f"{vendor.label} ")
        link_type = vendor.gpu_link_type
        # These files may have nothing else to tell two hosts by.
        if facts.source in ("nccl", "hwloc") and link_type and gpu.active_links is not None:
            named[f"{link_type.links_label} in {facts.source}'s XML"] = str(gpu.active_links)
        for field, value in {"PCI address": gpu.pci, **named}.items():
            if value and seen.setdefault(field, (facts, value))[1] != value:
                first, other = seen[field]
                raise _disagree(first.origin, facts.origin, f"a GPU's {field} ({other} and {value})")


def join_nics(sources: Sequence[Facts]) -> list[Claims[NicFacts]]:
    listed = [(facts, nic) for facts in sources for nic in facts.nics]
    listed.sort(key=lambda pair: (not pair[1].name, not pair[1].interface, trust(pair[0].source), pair[1].id))
    joined: list[Claims[NicFacts]] = []
    by_key: dict[str, Claims[NicFacts]] = {}
    for facts, nic in listed:
        if claims := by_key.get(nic.id):
            if nic.guids and (
                other := next((f for f, n in claims.all if n.guids and n.guids[0] != nic.guids[0]), None)
            ):
                raise _disagree(other.origin, facts.origin, f"the GUID of {nic.id}")
            claims.all.append((facts, nic))
        else:
            joined.append(claims := Claims(facts, nic))
        for key in filter(None, (nic.id, nic.interface, nic.pci)):
            by_key.setdefault(key, claims)
    if any(c.get("name") for c in joined) and any(c.get("label") and not c.get("name") for c in joined):
        warn("the matrix has no NIC legend, so its NICs cannot be matched with the named ones; both are listed")
    return joined
