"""Decides which hosts and addresses a run may reach. Nothing here opens a connection or looks up a name."""

from collections.abc import Collection
from enum import IntEnum
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from harnesses.protocol.containment import Network
from harnesses.text.hosts import LOCALHOST, Host, Pattern, is_address


class Scope(IntEnum):
    """How near to this machine an address is. Leave to reach one scope includes those before it."""

    PUBLIC = 1
    PRIVATE = 2
    # This machine itself, its own link, or a cloud's metadata service.
    LOCAL = 3


_LOCAL = "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 192.0.0.0/24 224.0.0.0/3 ::/96 fe80::/10 ff00::/8"
# The metadata services of Alibaba, Azure, AWS and Google that lie outside the link-local range.
_METADATA = "100.100.100.200/32 168.63.129.16/32 fd00:ec2::/32 fd20:ce::254/128"
_PRIVATE = "10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16 64:ff9b:1::/48 fc00::/7 fec0::/10"
RANGES = [
    (ip_network(each), scope)
    for scope, ranges in ((Scope.LOCAL, f"{_LOCAL} {_METADATA}"), (Scope.PRIVATE, _PRIVATE))
    for each in ranges.split()
]
NAT64 = ip_network("64:ff9b::/96")


def scope_of(address: str, own: Collection[str] = ()) -> Scope:
    """Returns the scope of an address. `own` has the addresses of this machine."""
    parsed = _unwrapped(ip_address(address.partition("%")[0]))
    if any(parsed == ip_address(each.partition("%")[0]) for each in own):
        return Scope.LOCAL
    return next((scope for network, scope in RANGES if parsed in network), Scope.PUBLIC)


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Returns the IPv4 address that an IPv6 address stands for, if it does."""
    if isinstance(address, IPv4Address):
        return address
    if address in NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


class Rules:
    """One run's allow-list."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._named, self._public, self._denied = (
            [Pattern.parse(each) for each in patterns]
            for patterns in (network.hosts, network.public_hosts, network.denied)
        )

    @property
    def local_ports(self) -> list[int]:
        """The ports on the host's loopback that the run may reach."""
        return sorted({each.port for each in self._named if each.name == LOCALHOST and each.port})

    def scope_for(self, host: Host) -> Scope | None:
        """Returns the nearest scope in which the host may be reached, or None if it is refused by its name."""
        if any(pattern.matches(host) for pattern in self._named):
            # Whoever controls a name can point it at this machine. An address means only what it says.
            return Scope.LOCAL if host.name == LOCALHOST or is_address(host.name) else Scope.PRIVATE
        if host.name == LOCALHOST or any(pattern.matches(host) for pattern in self._denied):
            return None
        is_allowed = self._network.any_public_host or any(pattern.matches(host) for pattern in self._public)
        return Scope.PUBLIC if is_allowed else None
