"""Which of the devices that several sources list are the same device.

Outputs of one tool join by its index. Different tools join by PCI address or UUID; a tool that gives
neither joins in PCI order, which nvidia-smi and AMD's SMI tools list by, and only if the counts agree.
An excerpt, such as `lspci | grep`, joins last, and is left out with a warning where it cannot be matched.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Generic, NamedTuple, TypeVar

from topology.hardware.catalogue import identify
from topology.host.precedence import trust
from topology.model.errors import TopologyError, warn
from topology.model.host import Problem
from topology.sources import pci
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, Hop, NicFacts, PcieLink
from topology.vendors import vendor_named

_HIGHEST_INDEX = 9999
MAX_GPUS = 512
_Device = TypeVar("_Device", bound=DeviceFacts)


class Claims(Generic[_Device]):
    """All that the sources say of one device. `accounts` holds each source with its own record of the device."""

    def __init__(self, facts: Facts, device: _Device) -> None:
        self.accounts = [(facts, device)]

    def get(self, field: str) -> str | None:
        """The value of a text field in the first account that has it."""
        for _, device in self.accounts:
            value: str | None = getattr(device, field)
            if value:
                return value
        return None

    @property
    def bus(self) -> str | None:
        """The PCI address without its domain, which some tools leave out."""
        _, _, without_domain = (self.get("pci") or "").partition(":")
        return without_domain or self.get("bus")

    @property
    def origin(self) -> str:
        """What messages call the first source that listed the device."""
        facts, _ = self.accounts[0]
        return facts.origin


class _Listing(NamedTuple):
    """The GPUs as one tool sees them, over all of its outputs."""

    origin: str
    gpus: list[Claims[GpuFacts]]

    @property
    def has_addresses(self) -> bool:
        return any(gpu.bus for gpu in self.gpus)

    @property
    def tells_gpus_apart(self) -> bool:
        """Whether it says where any GPU is, so that it matters which is which."""
        return any(facts.pairs or device.numa or device.cpus for gpu in self.gpus for facts, device in gpu.accounts)


def join_gpus(sources: Sequence[Facts]) -> list[Claims[GpuFacts]]:
    """The claims about each GPU. Sources that cannot be of one host are refused."""
    lost_count = _count_lost_gpus(sources)
    listings: list[_Listing] = []
    excerpts: list[_Listing] = []
    for outputs in _outputs_by_tool(sources).values():
        if outputs[0].is_excerpt:
            excerpts += _join_excerpts(outputs)
        else:
            listings += _join_outputs(outputs, lost_count)
    # Those that name their GPUs go first, so that the others have an order to join in.
    listings.sort(key=lambda listing: not listing.has_addresses)
    joined: list[Claims[GpuFacts]] = []
    for listing in listings:
        _join_listing(joined, listing)
    _add_excerpts(joined, excerpts)
    for claims in joined:
        _check_agreement(claims)
    _share_cards(joined)
    return joined


def _disagree(first: str, second: str, what: str) -> TopologyError:
    return TopologyError(f"{first} and {second} disagree on {what}: is this evidence of two hosts, or cut off?")


def _count_lost_gpus(sources: Sequence[Facts]) -> int:
    """How many GPUs did not answer. Several outputs may report the same one."""
    by_message: dict[str, Problem] = {}
    for facts in sources:
        for problem in facts.problems:
            by_message[problem.message] = problem
    return len([problem for problem in by_message.values() if problem.kind == "gpu"])


def _outputs_by_tool(sources: Sequence[Facts]) -> dict[str, list[Facts]]:
    """The outputs that list GPUs, by the tool whose indices they use. The most trusted come first."""
    with_gpus = [facts for facts in sources if facts.gpus]
    by_tool: dict[str, list[Facts]] = {}
    for facts in sorted(with_gpus, key=lambda facts: trust(facts.source)):
        if len(facts.gpus) > MAX_GPUS:
            raise TopologyError(f"{facts.origin}: more GPUs than the limit of {MAX_GPUS}")
        highest = max(gpu.index or 0 for gpu in facts.gpus)
        if highest > _HIGHEST_INDEX:
            raise TopologyError(f"{facts.origin}: GPU index {highest} is above the limit of {_HIGHEST_INDEX}")
        tool = facts.tool or facts.source.split()[0]
        by_tool.setdefault(tool, []).append(facts)
    return by_tool


def _join_outputs(outputs: list[Facts], lost_count: int) -> list[_Listing]:
    """Join the outputs of one tool by its index. An output without indices stays a listing of its own.

    A lost GPU may be in some outputs and not in others.
    """
    complete = [facts for facts in outputs if facts.lists_all]
    for other in complete[1:]:
        if abs(len(other.gpus) - len(complete[0].gpus)) > lost_count:
            counts = f"the number of GPUs ({len(complete[0].gpus)} and {len(other.gpus)})"
            raise _disagree(complete[0].origin, other.origin, counts)

    listings = []
    by_index: dict[int, Claims[GpuFacts]] = {}
    fullest_first = sorted(outputs, key=lambda facts: (not facts.lists_all, -len(facts.gpus)))
    for facts in fullest_first:
        if any(gpu.index is None for gpu in facts.gpus):
            listings.append(_Listing(facts.origin, [Claims(facts, gpu) for gpu in facts.gpus]))
            continue
        may_add_gpus = not by_index or lost_count > 0 or not complete
        for gpu in facts.gpus:
            index = gpu.index or 0
            if index in by_index:
                by_index[index].accounts.append((facts, gpu))
            elif may_add_gpus:
                by_index[index] = Claims(facts, gpu)
            else:
                raise _disagree(complete[0].origin, facts.origin, f"whether there is a GPU {index}")
    if by_index:
        listings.append(_Listing(outputs[0].origin, [by_index[index] for index in sorted(by_index)]))
    return listings


def _join_excerpts(outputs: list[Facts]) -> list[_Listing]:
    """Join one tool's excerpts by address, into a listing for each vendor, since other tools see only their own."""
    by_vendor: dict[str, dict[str | None, Claims[GpuFacts]]] = {}
    for facts in outputs:
        for gpu in facts.gpus:
            by_address = by_vendor.setdefault(gpu.vendor or "", {})
            if gpu.pci in by_address:
                by_address[gpu.pci].accounts.append((facts, gpu))
            else:
                by_address[gpu.pci] = Claims(facts, gpu)
    return [_Listing(outputs[0].origin, list(by_vendor[vendor].values())) for vendor in sorted(by_vendor)]


def _add_excerpts(joined: list[Claims[GpuFacts]], excerpts: list[_Listing]) -> None:
    """Join each excerpt that can be matched. One of them may bring the addresses that another is matched by."""
    waiting = sorted(excerpts, key=lambda excerpt: -len(excerpt.gpus))
    while ready := next((excerpt for excerpt in waiting if _can_join(joined, excerpt)), None):
        _join_listing(joined, ready)
        waiting.remove(ready)
    for excerpt in waiting:
        others = _of_same_vendor(joined, excerpt)
        counts = f"{excerpt.origin} lists {len(excerpt.gpus)} GPUs and {others[0].origin} lists {len(others)}"
        warn(f"{counts} without addresses, so the first are left out; add output that has the GPUs' PCI addresses")


def _can_join(joined: list[Claims[GpuFacts]], listing: _Listing) -> bool:
    candidates = _of_same_vendor(joined, listing)
    return len(candidates) in (0, len(listing.gpus)) or _share_an_identifier(listing.gpus, candidates)


def _of_same_vendor(joined: list[Claims[GpuFacts]], listing: _Listing) -> list[Claims[GpuFacts]]:
    vendors = {gpu.get("vendor") for gpu in listing.gpus}
    return [gpu for gpu in joined if None in vendors or gpu.get("vendor") in (*vendors, None)]


def _join_listing(joined: list[Claims[GpuFacts]], listing: _Listing) -> None:
    """Add a tool's claims to those of the same GPUs in `joined`, and append the GPUs that are new."""
    candidates = _of_same_vendor(joined, listing)
    if not candidates:
        joined.extend(listing.gpus)
    elif _share_an_identifier(listing.gpus, candidates):
        joined.extend(_join_by_identifier(candidates, listing))
    else:
        joined.extend(_join_in_pci_order(candidates, listing))


def _same_gpu(a: Claims[GpuFacts], b: Claims[GpuFacts]) -> bool | None:
    """None where they have no identifier in common. AMD partitions share a UUID, so the address decides."""
    if a.get("pci") and b.get("pci"):
        return a.get("pci") == b.get("pci")
    verdicts = []
    if a.bus and b.bus:
        verdicts.append(a.bus == b.bus)
    if a.get("uuid") and b.get("uuid"):
        verdicts.append(a.get("uuid") == b.get("uuid"))
    return all(verdicts) if verdicts else None


def _share_an_identifier(gpus: list[Claims[GpuFacts]], others: list[Claims[GpuFacts]]) -> bool:
    """Whether some GPU of one list can be compared with one of the other, by address or UUID."""
    return any(_same_gpu(gpu, other) is not None for gpu, other in product(gpus, others))


def _join_by_identifier(candidates: list[Claims[GpuFacts]], listing: _Listing) -> list[Claims[GpuFacts]]:
    """Join the listing's GPUs to the candidates, and return those that match none."""
    unmatched = list(candidates)
    new = []
    for gpu in listing.gpus:
        match = next((other for other in unmatched if _same_gpu(gpu, other)), None)
        if match:
            match.accounts += gpu.accounts
            unmatched.remove(match)
        else:
            new.append(gpu)
    # A sandbox can show a bus that the driver knows nothing of. Other sources must have a GPU in common.
    if len(new) == len(listing.gpus) and not any(_is_on_bus(gpu) for gpu in (*new, *candidates)):
        raise _disagree(candidates[0].origin, listing.origin, "every GPU")
    return new


def _is_on_bus(gpu: Claims[GpuFacts]) -> bool:
    return any(facts.source == "sysfs" for facts, _ in gpu.accounts)


def _join_in_pci_order(candidates: list[Claims[GpuFacts]], listing: _Listing) -> list[Claims[GpuFacts]]:
    """Join the listing's cards to the candidates, and return the GPUs that are further tiles of those cards."""
    cards: dict[object, list[Claims[GpuFacts]]] = {}
    for gpu in _in_pci_order(listing.gpus):
        _, device = gpu.accounts[0]
        cards.setdefault(gpu if device.card is None else device.card, []).append(gpu)
    if len(candidates) != len(cards):
        counts = f"the number of GPUs ({len(candidates)} and {len(cards)})"
        raise _disagree(candidates[0].origin, listing.origin, counts)
    command = vendor_named(listing.gpus[0].get("vendor")).sources.needed_for_order
    if command and len(cards) > 1 and listing.tells_gpus_apart and any(gpu.bus for gpu in candidates):
        raise TopologyError(f"{listing.origin}: its GPUs are not numbered in PCI order; add the output of `{command}`")

    further = []
    for match, (first, *others) in zip(_in_pci_order(candidates), cards.values()):
        match.accounts += first.accounts
        further += others
    return further


def _share_cards(gpus: list[Claims[GpuFacts]]) -> None:
    """Find the GPUs that are tiles or chips behind one PCI function, which only the first of them is known by."""
    cards: dict[object, list[Claims[GpuFacts]]] = {}
    for gpu in gpus:
        card = next((device.card for _, device in gpu.accounts if device.card is not None), None)
        if card is not None:
            cards.setdefault((gpu.get("vendor"), card), []).append(gpu)
    for first, *others in cards.values():
        if further := [gpu for gpu in others if not gpu.get("pci")]:
            _share_card(first, further)


def _share_card(card: Claims[GpuFacts], further_tiles: list[Claims[GpuFacts]]) -> None:
    """Give a card's further tiles its place on the bus, behind its one link. The first tile keeps the address."""
    for facts, device in card.accounts:
        if device.place is not None and device.pci:
            link = PcieLink(device.pcie_gen, device.pcie_width, device.pcie_max_gen, device.pcie_max_width)
            device.place += (Hop(f"card@{pci.slot_of(device.pci)}", "card", device.pci, link),)
        for tile in further_tiles if device.card is None else ():  # the tool that shows tiles has an account of each
            tile.accounts.append((facts, replace(device, pci=None, bus=None, uuid=None)))


def _in_pci_order(gpus: list[Claims[GpuFacts]]) -> list[Claims[GpuFacts]]:
    return sorted(gpus, key=lambda gpu: pci.address_order(gpu.get("pci") or gpu.bus or ""))


def _check_agreement(claims: Claims[GpuFacts]) -> None:
    """Refuse accounts that were joined as one GPU, but describe two."""
    first_seen: dict[str, tuple[str, str]] = {}
    for facts, gpu in claims.accounts:
        for mark, value in _marks_of_gpu(facts, gpu).items():
            if not value:
                continue
            first_origin, first_value = first_seen.setdefault(mark, (facts.origin, value))
            if value != first_value:
                raise _disagree(first_origin, facts.origin, f"a GPU's {mark} ({first_value} and {value})")


def _marks_of_gpu(facts: Facts, gpu: GpuFacts) -> dict[str, str | None]:
    """What all accounts of one GPU must agree on, by the words that a message uses for it."""
    vendor = vendor_named(gpu.vendor)
    marks = {"PCI address": gpu.pci}
    if facts.source == "lspci":  # whose names are no driver's
        marks["name in lspci"] = gpu.model
        marks["PCI id in lspci"] = gpu.pci_id
    elif vendor.sources.agree_on_identity:
        known = identify(gpu.model)
        marks["UUID"] = gpu.uuid
        marks["model"] = known.key if known else (gpu.model or "").removeprefix(f"{vendor.label} ")
    link_type = vendor.gpu_link_type
    # These files may have nothing else to tell two hosts by.
    if facts.source in ("nccl", "hwloc") and link_type and gpu.active_links is not None:
        marks[f"{link_type.links_label} in {facts.source}'s XML"] = str(gpu.active_links)
    return marks


def join_nics(sources: Sequence[Facts]) -> list[Claims[NicFacts]]:
    """The claims about each NIC. One source may know it by its RDMA name, another by its interface or address."""
    joined: list[Claims[NicFacts]] = []
    by_alias: dict[str, Claims[NicFacts]] = {}
    for facts, nic in _best_named_first(sources):
        if nic.id in by_alias:
            claims = by_alias[nic.id]
            _check_same_guid(claims, facts, nic)
            claims.accounts.append((facts, nic))
        else:
            claims = Claims(facts, nic)
            joined.append(claims)
        address = nic.pci or pci.address_in_name(nic.name) or pci.address_in_name(nic.interface)
        for alias in (nic.id, nic.interface, address):
            if alias:
                by_alias.setdefault(alias, claims)

    some_are_named = any(claims.get("name") for claims in joined)
    some_are_only_columns = any(claims.get("label") and not claims.get("name") for claims in joined)
    if some_are_named and some_are_only_columns:
        warn("the matrix has no NIC legend, so its NICs cannot be matched with the named ones; both are listed")
    return _without_doubles_from_lspci(joined, sources)


def _without_doubles_from_lspci(nics: list[Claims[NicFacts]], sources: Sequence[Facts]) -> list[Claims[NicFacts]]:
    """The NICs without those that only lspci lists, where they may be ones that another source has as well."""
    others = [claims for claims in nics if any(facts.source != "lspci" for facts, _ in claims.accounts)]
    if len(others) == len(nics) or any(facts.source == "sysfs" and facts.nics for facts in sources):
        return others  # sysfs has seen the same bus, and knows which functions make one NIC
    unplaced = [claims for claims in others if not claims.get("pci")]
    if not unplaced:
        return nics
    _, example = unplaced[0].accounts[0]
    cause = f"nothing gives the PCI address of {example.id}, so {len(nics) - len(others)} NICs of lspci's are left out"
    warn(f"{cause}, lest one be counted twice; add `ibdev2netdev -v`, or the output of `gputopo collector`")
    return others


def _best_named_first(sources: Sequence[Facts]) -> list[tuple[Facts, NicFacts]]:
    """Every account of a NIC. Those with an RDMA name go first, since they supply the aliases of the others."""

    def order(account: tuple[Facts, NicFacts]) -> tuple[bool, bool, int, str]:
        facts, nic = account
        return not nic.name, not nic.interface, trust(facts.source), nic.id

    accounts: list[tuple[Facts, NicFacts]] = []
    for facts in sources:
        accounts += [(facts, nic) for nic in facts.nics]
    return sorted(accounts, key=order)


def _check_same_guid(claims: Claims[NicFacts], facts: Facts, nic: NicFacts) -> None:
    for other_facts, other in claims.accounts:
        # ibstatus has only the port's GUID, which need not be the node's that the others start with.
        are_comparable = (facts.source == "ibstatus") == (other_facts.source == "ibstatus")
        if are_comparable and nic.guids and other.guids and nic.guids[0] != other.guids[0]:
            raise _disagree(other_facts.origin, facts.origin, f"the GUID of {nic.id}")
