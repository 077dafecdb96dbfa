"""The rules that Looptower adds to the end of srt's profile for macOS, where the last rule that matches decides."""

import json
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from harnesses.sandbox.srt_paths import SrtPaths

NETSTAT = ("/usr/sbin/netstat", "-an")
# A line of its output for a socket with no peer, such as `tcp4  0  0  127.0.0.1.5432  *.*  LISTEN`.
LISTENER = re.compile(r"^(?:tcp|udp)\S*\s+\d+\s+\d+\s+\S*\.(\d+)\s+\*\.\*", re.MULTILINE)
# These are links into /private.
SYSTEM_LINKS = ("/etc", "/tmp", "/var")
NAME_LOOKUPS = "/private/var/run/mDNSResponder"


def for_files(paths: SrtPaths, own_links: list[Path]) -> list[str]:
    """Lets a run follow its links, and keeps it from replacing its own folders or the links that it finds in them."""
    return [
        *(f"(allow file-read* (literal {_quoted(link)}))" for link in (*SYSTEM_LINKS, *paths.links)),
        *(f"(deny file-write-unlink (literal {_quoted(path)}))" for path in (*paths.writable, *own_links)),
    ]


def for_filtered_network(allowed_ports: Iterable[int]) -> list[str]:
    """Closes the host's ports that are in use. A run shares the host's loopback, where it may open others."""
    closed = ports_in_use() - {*allowed_ports}
    return [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in sorted(closed)]


def for_open_network(paths: SrtPaths) -> list[str]:
    """Closes the host's Unix sockets, such as Docker's and the SSH agent's, which srt opens with the network."""
    allowed = (NAME_LOOKUPS, *paths.writable)
    return [
        '(deny network-outbound (remote unix-socket (path-regex #"^/")))',
        *(f"(allow network-outbound (remote unix-socket (subpath {_quoted(path)})))" for path in allowed),
    ]


def ports_in_use() -> set[int]:
    """Returns the ports on which any program listens. psutil could tell that only to root."""
    try:
        listing = subprocess.run(NETSTAT, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True)
    except subprocess.SubprocessError as error:
        raise OSError("netstat could not list the ports that are in use") from error
    return {int(port) for port in LISTENER.findall(listing.stdout.decode(errors="replace"))}


def _quoted(path: object) -> str:
    return json.dumps(str(path), ensure_ascii=False)
