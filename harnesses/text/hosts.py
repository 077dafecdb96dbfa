"""Reads hosts, and the patterns that allow them. A name is normalised once, and then both matched and dialled."""

import re
from dataclasses import dataclass
from ipaddress import ip_address

# A pattern without a port allows these.
WEB_PORTS = (80, 443)
LOCALHOST = "localhost"
MAX_NAME = 253
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# Resolvers read a name such as 0x7f.1 or 2130706433 as an address.
_NUMBER = re.compile(r"\d+|0x[0-9a-f]*")
_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-f.]*:[0-9a-f:.]*)\]|([^:]*))(?::(\d{1,5}))?")


@dataclass(frozen=True)
class Host:
    """A name or an address, with a port."""

    name: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int | None = None) -> "Host":
        """Reads `name:port`, or `name` if there is a default port. Raises ValueError."""
        name, port = _split(text)
        if not (port := port or default_port):
            raise ValueError("it has no port")
        return cls(_normalised(name), port)

    def __str__(self) -> str:
        """Returns the narrowest pattern that allows the host."""
        return str(Pattern(self.name, None if self.port in WEB_PORTS and self.name != LOCALHOST else self.port))

    @property
    def authority(self) -> str:
        return str(Pattern(self.name, self.port))


@dataclass(frozen=True)
class Pattern:
    """A name, an address or `*.domain`. Without a port, it allows ports 80 and 443."""

    name: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        """Raises ValueError with a clause on what is wrong."""
        if re.search("[/@]", text):
            raise ValueError("give only the host and any port, with no scheme, login or path")
        name, port = _split(text)
        domain = _normalised(name.removeprefix("*."))
        if name.startswith("*.") and (is_address(domain) or "." not in domain):
            raise ValueError("`*.` must stand before a domain, as in *.example.org")
        if domain == LOCALHOST and not port:
            raise ValueError("name the port too, as in localhost:11434")
        return cls(f"*.{domain}" if name.startswith("*.") else domain, port)

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name

    def matches(self, host: Host) -> bool:
        if host.port not in ((self.port,) if self.port else WEB_PORTS):
            return False
        return host.name.endswith(self.name[1:]) if self.name.startswith("*.") else host.name == self.name


def is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _split(text: str) -> tuple[str, int | None]:
    if not text.isascii():
        raise ValueError("write an international name in its xn-- form")
    parts = _HOST_AND_PORT.fullmatch(text.lower()) if len(text) <= 2 * MAX_NAME else None
    if not parts:
        raise ValueError("it is not a host with an optional port")
    port = int(parts[3]) if parts[3] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError("a port is a number from 1 to 65535")
    return parts[1] or parts[2], port


def _normalised(name: str) -> str:
    """Returns the one spelling of a name or an address. The usual loopback addresses become `localhost`."""
    if "%" not in name and is_address(name):
        address = str(ip_address(name))
        return LOCALHOST if address in ("127.0.0.1", "::1") else address
    name = name.removesuffix(".")
    if len(name) > MAX_NAME or not _NAME.fullmatch(name) or _NUMBER.fullmatch(name.rpartition(".")[2]):
        raise ValueError("it is not the name or address of a host")
    return name
