"""The PCI functions that `lspci` lists, each with what `-v` to `-vvv` add below its line.

17:01.0 PCI bridge: Broadcom / LSI PEX890xx PCIe Gen 5 Switch (rev b0)
    Bus: primary=17, secondary=19, subordinate=19, sec-latency=0
    Capabilities: [68] Express (v2) Downstream Port (Slot+), MSI 00
        LnkSta: Speed 32GT/s (ok), Width x16 (ok)
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from topology.model.errors import warn
from topology.sources import pci, values
from topology.sources.linux.pci_names import PCI_BRIDGE, Kind, kind_of
from topology.sources.text import Line, Text, key_and_value

MAX_FUNCTIONS = 20_000
BARE_ACS = "`ACSCtl` lines alone do not say which bridges they are of; paste all of `sudo lspci -vvv`"

_SLOT = r"[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
# The domain is left out where every device's is 0. With -PP, the bridges above a device come before it.
# Only a class may follow the address, which tells these lines from those of the kernel's log and other tools.
_FUNCTION = re.compile(
    rf"\s*(?:(?P<domain>[0-9a-f]{{4,8}}):)?(?:{_SLOT}/){{0,32}}(?P<slot>{_SLOT})\s+"
    r"(?P<pci_class>[0-9a-f]{4}|(?:[A-Z]|3D)[\w /()-]{2,60}?(?:\s+\[[0-9a-f]{4}\])?):\s+(?P<name>\S.{0,400})"
)
# A shell's prompt with the next command, such as "root@box:~# lspci -vvv | grep ACSCtl"
_NEXT_COMMAND = re.compile(r"(?:^|[$#%>]|sudo)\s*lspci\s")
_SPEED = re.compile(r"Speed ([0-9.]{1,5})GT/s")
_WIDTH = re.compile(r"Width x(1|2|4|8|12|16|32)\b")
_BUSES_BELOW = re.compile(r"secondary=([0-9a-f]{2})(?:, subordinate=([0-9a-f]{2}))?")
_PORT_TYPE = re.compile(r"Express (?:\(v[0-9]\) )?(Root|Upstream|Downstream) Port")
_REDIRECTS = re.compile(r"ReqRedir([+-])\s+CmpltRedir([+-])")


@dataclass
class Function:
    """One PCI function of a listing.

    Attributes:
        line: The first line that lists it.
        address: As sysfs spells it.
        kind: What it is.
        details: The values of each key in the lines below it, in order.
    """

    line: Line
    address: str
    kind: Kind
    details: dict[str, list[str]] = field(default_factory=dict)

    @property
    def bus(self) -> str:
        """The domain and bus that it is on, as "0000:17"."""
        return self.address.rpartition(":")[0]

    @property
    def is_bridge(self) -> bool:
        """Whether it is a root port, or a port of a switch."""
        return self.kind.pci_class == PCI_BRIDGE

    @property
    def bus_below(self) -> str | None:
        """The bus that a bridge leads to."""
        return self.buses_below[0] if self.buses_below else None

    @property
    def buses_below(self) -> tuple[str, str] | None:
        """The first and the last of all buses below a bridge."""
        found = _BUSES_BELOW.search(self._first("Bus"))
        if not found or not self.is_bridge:
            return None
        domain = self.bus[:-2]
        return domain + found[1], domain + (found[2] or found[1])

    @property
    def has_ats(self) -> bool:
        """Whether it has its addresses translated beforehand."""
        return "Enable+" in self._first("ATSCtl")

    @property
    def port_type(self) -> str | None:
        """A bridge's role, which only root can see: "Root", "Upstream" or "Downstream"."""
        found = _PORT_TYPE.search(self._capabilities)
        return found[1] if found else None

    @property
    def numa(self) -> tuple[int, ...] | None:
        """Its NUMA node, which `-v` puts among the flags."""
        _, _, among_flags = self._first("Flags").partition("NUMA node")
        return values.numa_node(self._first("NUMA node") or among_flags)

    @property
    def port(self) -> pci.Port:
        """What its link can do, and what it does now."""
        max_gen, max_width = _mode(self._first("LnkCap"))
        gen, width = _mode(self._first("LnkSta"))
        return pci.Port(self.address, max_gen, max_width, gen, width, self.kind.like)

    @property
    def redirects(self) -> bool | None:
        """Whether its access control sends requests or completions between its devices up to the CPU."""
        if flags := _REDIRECTS.search(self._first("ACSCtl")):
            return "+" in flags.groups()
        # The extended capabilities start at 0x100. Where they are shown and ACS is not one, nothing can redirect.
        shows_extended = "[100" in self._capabilities
        lacks_acs = "Access Control" not in self._capabilities and not self.details.keys() & {"ACSCap", "ACSCtl"}
        return False if shows_extended and lacks_acs else None

    @property
    def is_unreachable(self) -> bool:
        """Whether its registers read as all ones, as those of a device that fell off the bus do."""
        return "(rev ff)" in self.kind.name

    @property
    def _capabilities(self) -> str:
        return "\n".join(self.details.get("Capabilities", ()))

    def _first(self, key: str) -> str:
        """Later values are of other devices, whose own lines a grep has left out."""
        return self.details.get(key, [""])[0]


def _mode(link: str) -> tuple[int | None, int | None]:
    """The generation and the lanes in "Speed 16GT/s (downgraded), Width x16"."""
    speed = _SPEED.search(link)
    width = _WIDTH.search(link)
    return pci.generation(speed[1]) if speed else None, int(width[1]) if width else None


def read_functions(text: Text) -> list[Function]:
    """The functions of all the listings in a text. One that is listed twice has the details of both."""
    listed = list(_listed(text))
    _drop_bare_acs(text, listed)
    by_address: dict[str, Function] = {}
    for function in listed:
        first = by_address.setdefault(function.address, function)
        if first is not function:
            _add_to(first, function, text)
    if len(by_address) > MAX_FUNCTIONS:
        raise text.error(listed[0].line, f"more PCI devices than the limit of {MAX_FUNCTIONS:,}")
    return list(by_address.values())


def _listed(text: Text) -> Iterator[Function]:
    function = None
    for line in text.lines:
        if found := _FUNCTION.match(line.text):
            address = f"{int(found['domain'] or '0', 16):04x}:{found['slot']}"
            kind = kind_of(" ".join(found["pci_class"].split()), " ".join(found["name"].split()))
            function = Function(line, address, kind)
            yield function
        elif function and "lspci" in line.text and _NEXT_COMMAND.search(line.text[:200]):
            function = None
        elif function:
            key, value = key_and_value(line)
            if value:
                function.details.setdefault(key, []).append(" ".join(value[:200].split()))


def _drop_bare_acs(text: Text, listed: list[Function]) -> None:
    """`lspci | grep PLX` is often followed by `lspci -vvv | grep ACSCtl`, whose lines are not the last device's."""
    with_acs = [function for function in listed if "ACSCtl" in function.details]
    if len(with_acs) == 1:
        [function] = with_acs
        if len(function.details["ACSCtl"]) > 1 and not function.details.keys() & {"Capabilities", "Bus", "LnkSta"}:
            del function.details["ACSCtl"]
            with_acs = []
    if listed and not with_acs and "ACSCtl:" in text.whole:
        warn(f"{text.origin}: {BARE_ACS}")


def _add_to(first: Function, again: Function, text: Text) -> None:
    """Keep the fuller of two accounts of a function. A link's speed comes and goes, but the rest must agree."""
    readings = {
        "id": (first.kind.pci_id, again.kind.pci_id),
        "product": (first.kind.product, again.kind.product),
        "class": (first.kind.pci_class, again.kind.pci_class),
        "ACS setting": (first.redirects, again.redirects),
    }
    for what, both in readings.items():
        if None not in both and both[0] != both[1]:
            cause = f"{again.address} has another {what} in line {first.line.number}"
            raise text.error(again.line, f"{cause}: is this output of two hosts, or of before and after a change?")
    if again.kind.pci_id and not first.kind.pci_id:
        first.kind = again.kind
    for key, said in again.details.items():
        if len(said) > len(first.details.get(key, ())):
            first.details[key] = said
