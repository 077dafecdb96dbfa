"""Works out which GitHub a repository's address belongs to: github.com, a ghe.com site or an Enterprise Server."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from harnesses import url_safety

PUBLIC_API = "https://api.github.com"
# These hosts are known not to run GitHub, so a GitHub queue beside a repository there is on github.com.
OTHER_FORGES = ("gitlab.com", "bitbucket.org", "codeberg.org", "dev.azure.com", "ssh.dev.azure.com", "git.sr.ht")
SCP_STYLE = re.compile(r"(?:[^/@]+@)?(\[[^/\]]+\]|[^/:]+):")


class Server(NamedTuple):
    """Where a git address leads. The host is in lower case, and a port is kept only for HTTP and HTTPS."""

    scheme: str
    host: str
    port: int | None = None

    @property
    def api_url(self) -> str:
        """The address of its REST API, if it runs GitHub."""
        if self.host == "github.com" or self.host.endswith(".github.com"):
            return PUBLIC_API
        if site := re.search(r"([^.]+\.ghe\.com)$", self.host):
            return f"https://api.{site[1]}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        if self.scheme == "http" and url_safety.is_loopback(f"http://{host}"):
            return f"http://{host}:{self.port or 80}/api/v3"
        if self.scheme == "https" and self.port not in (None, 443):
            return f"https://{host}:{self.port}/api/v3"
        return f"https://{host}/api/v3"

    @property
    def is_alias(self) -> bool:
        """Whether the host looks like a name from an SSH configuration, such as `work` or `github.com-work`."""
        return self.scheme == "ssh" and not re.search(r"\.([a-z]+|\d+)$|:", self.host)


class ImpliedApi(NamedTuple):
    """The API that is inferred for a forge or queue that has no `api_url`."""

    api_url: str = PUBLIC_API
    # The repository that the API was inferred from. No token is sent unless it really is on this API's server.
    repository: str = ""


def server_of(address: str) -> Server | None:
    """The server in a URL or an scp-style address. None for a local repository."""
    if "://" not in address:
        found = SCP_STYLE.match(address)
        return Server("ssh", found[1].strip("[]").lower().rstrip(".")) if found else None
    try:
        parts = urlsplit(address)
        port = parts.port if parts.scheme in ("http", "https") else None
    except ValueError:
        return None
    if parts.scheme == "file" or not parts.hostname:
        return None
    return Server(parts.scheme, parts.hostname.rstrip("."), port)


def implied_by(repository: str) -> ImpliedApi:
    """The API that a repository's address suggests. A local path and an SSH alias suggest github.com."""
    server = server_of(repository)
    return ImpliedApi(server.api_url if server and not server.is_alias else PUBLIC_API, repository)
