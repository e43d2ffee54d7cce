"""Where the ranks meet, and by which interface each gets there."""

import fcntl
import ipaddress
import os
import socket
import struct
from contextlib import suppress

from topology.model.document import Topology

LOOPBACK = "127.0.0.1"
_SIOCGIFADDR = 0x8915
_ADDRESS_IN_REQUEST = slice(20, 24)


def meeting_point(t: Topology, own_host: str) -> tuple[str, int]:
    """An address of this machine that the document's other hosts can reach, and a port that is free."""
    paddle_master, _, _ = os.environ.get("PADDLE_MASTER", "").rpartition(":")
    names = [os.environ.get("MASTER_ADDR"), paddle_master, t.host(own_host).address, socket.gethostname()]
    own = {name: found for name in names if name and len(t.hosts) > 1 and (found := _bound_to(name))}
    for name, (address, port) in own.items():
        # Debian gives its own name a loopback address, where other hosts find the real one.
        if name in (address, "localhost") or not ipaddress.ip_address(address).is_loopback:
            return address, port
    for name, (_, port) in own.items():
        return name, port
    with socket.create_server((LOOPBACK, 0)) as server:
        return LOOPBACK, server.getsockname()[1]


def _bound_to(name: str) -> tuple[str, int] | None:
    """The address behind a name, and a free port there. None if it is not this machine's."""
    with suppress(OSError, UnicodeError):
        for family, *_, address in sorted(socket.getaddrinfo(name, 0, type=socket.SOCK_STREAM)):  # IPv4 first
            with suppress(OSError), socket.create_server(address, family=family) as server:
                return server.getsockname()[:2]  # type: ignore[no-any-return]
    return None


def free_port_towards(address: str, port: int) -> tuple[str, int]:
    """The address that this machine would send from, and a port that is free there. Nothing is sent."""
    family, *_, server_address = min(socket.getaddrinfo(address, port, type=socket.SOCK_DGRAM))  # IPv4 first
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(server_address)
        own = probe.getsockname()[0]
    with socket.create_server((own, 0), family=family) as server:
        return own, server.getsockname()[1]


def interface_towards(address: str, port: int) -> str | None:
    """The interface whose IPv4 address this machine would send from. Nothing is sent."""
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((address, port))
        own = socket.inet_aton(probe.getsockname()[0])
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                if fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))[_ADDRESS_IN_REQUEST] == own:
                    return name
    return None
