"""GitHub's REST API for one repository: conditional requests, paging, rate limits and refusals."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from requests.utils import parse_header_links

from loops.trackers.errors import TrackerError, Unavailable
from loops.trackers.http import MAX_PAGES, Reply, Shape, Transport, adapter
from loops.trackers.interface import CredentialCache

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
PAGE, HOURLY, MAX_BODY = 100, 5000, 65536
MOVED = (301, 302, 307, 308)
# Authors who belong to the project.
INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR")

T = TypeVar("T")


class Declined(TrackerError):
    """GitHub answered, and did not do it."""

    def __init__(self, detail: str, status: int) -> None:
        super().__init__(detail)
        self.answer = status


class Permissions(Shape):
    push: bool | None = None


class Repository(Shape):
    full_name: str
    has_issues: bool = True
    permissions: Permissions | None = None


class Api:
    """Paths follow `/repos/owner/name`."""

    def __init__(self, api_url: str, project: str, token: str, memory: CredentialCache) -> None:
        self.project, self.spent, self._memory = project, 0.0, memory
        self.transport = Transport("GitHub", api_url, token, memory, "Bearer")
        # The token, as a message names it.
        self.whose = f"the token in the secret {memory.secret!r}"
        self._root = f"{api_url.rstrip('/')}/repos/{quote(project)}"

    def repository(self) -> Repository:
        """Raises if the token cannot see it, or if it has another name now."""
        try:
            return self._fetch(self._root, Repository)[0]
        except Declined as error:
            if error.answer == 404:
                raise TrackerError(
                    f"GitHub has no repository {self.project} that {self.whose} can see. Check its name and the token."
                ) from None
            if error.answer not in MOVED:
                raise TrackerError(str(error)) from None
        name = self._fetch(self._send("GET", self._root).headers.get("Location", self._root), Repository)[0].full_name
        raise TrackerError(f"The repository {self.project} is now {name}. Give that as the project.")

    def get(self, path: str, shape: type[T]) -> T:
        return self._get(self._root + path, shape)[0]

    def each(self, path: str, shape: type[T], under: str = "", **query: str) -> Iterator[T]:
        """The entries of every page. `under` is their key, where a page is an object."""
        first = url = f"{self._root}{path}?{urlencode(query | {'per_page': PAGE})}"
        seen: set[str] = set()
        while url not in seen and len(seen) < MAX_PAGES:
            seen.add(url)
            entries, url = self._get(url, list[shape], under)  # type: ignore[valid-type]
            yield from entries
            if not url and len(entries) < PAGE:
                return
            # A full last page keeps its ETag when a page is added after it, so its remembered link proves nothing.
            url = url or f"{first}&page={len(seen) + 1}"
        raise TrackerError(f"GitHub's list does not end within {MAX_PAGES} pages. Narrow it with a label.")

    def write(self, method: str, path: str, body: Any = None) -> Any:
        self.transport.check_wait()
        self._memory.before_write()
        reply = self._send(method, self._root + path, body)
        if reply.status >= 300:
            raise self._explained(self.refusal(reply))
        return reply.json()

    def ask(self, path: str) -> Reply:
        """For an answer that is a redirect, which has no ETag."""
        return self._send("GET", self._root + path)

    def refusal(self, reply: Reply) -> TrackerError:
        error = self.transport.refusal(reply.status, _said(reply))
        if isinstance(error, Unavailable) or reply.status == 401:
            return error
        advice = f" Check what {self.whose} may do in {self.project}." if reply.status == 403 else ""
        return Declined(f"{error}{advice}", reply.status)

    def _explained(self, error: TrackerError) -> TrackerError:
        """A thing looks moved or missing also when its whole repository is. That raises another error."""
        if isinstance(error, Declined) and error.answer in (*MOVED, 404):
            self.repository()
        return error

    def _get(self, url: str, shape: type[T], under: str = "") -> tuple[T, str]:
        try:
            return self._fetch(url, shape, under)
        except Declined as error:
            raise self._explained(error) from None

    def _fetch(self, url: str, shape: type[T], under: str = "") -> tuple[T, str]:
        """The value, and the address of the next page."""
        known, headers = None, {}
        match self._memory.recall(url):
            case (etag, {"value": value, "next": str(following)}):
                # One that another version remembered may have another shape.
                with suppress(TrackerError):
                    known, headers = (self.transport.parse(shape, value), following), {"If-None-Match": etag}
        reply = self._send("GET", url, headers=headers)
        if reply.status == 304 and known:
            return known
        if reply.status >= 300:
            raise self.refusal(reply)
        value = reply.json()
        parsed = self.transport.parse(shape, value.get(under) if under and isinstance(value, dict) else value)
        links = parse_header_links(reply.headers.get("Link", ""))
        following = next((link["url"] for link in links if link.get("rel") == "next"), "")
        if re.fullmatch(r"[!-~]{1,200}", etag := reply.headers.get("ETag", "")):
            slim = adapter(shape).dump_python(parsed, mode="json", exclude_defaults=True)
            self._memory.remember(url, etag, {"value": slim, "next": following})
        return parsed, following

    def _send(self, method: str, url: str, body: Any = None, headers: dict[str, str] | None = None) -> Reply:
        reply = self.transport.send(method, url, body, HEADERS | (headers or {}))
        if reply.status != 304:
            self.spent += 1 / (reply.number("X-RateLimit-Limit") or HOURLY)
        is_spent = reply.number("X-RateLimit-Remaining") == 0
        reset = reply.number("X-RateLimit-Reset") if is_spent else None
        if reply.status == 429 or (
            reply.status == 403 and (is_spent or reply.retry_at or re.search("(?i)rate limit|abuse", _said(reply)))
        ):
            raise self.transport.hold(reply.retry_at or reset)
        if is_spent:
            self.transport.hold(reset)
        return reply


def segment(text: str) -> str:
    """One part of a path."""
    if text in ("", ".", ".."):
        raise TrackerError(f"GitHub cannot be asked about '{text}'.")
    return quote(text, safe="", errors="replace")


def _said(reply: Reply) -> str:
    found = reply.json()
    if not isinstance(found, dict):
        return ""
    said = [found.get("message")]
    for error in errors if isinstance(errors := found.get("errors"), list) else []:
        match error:
            case {"message": str(message)} | str(message):
                said.append(message)
            case {"field": str(field), "code": str(code)}:
                said.append(f"{field} is {code}")
    return ". ".join(part.rstrip(".") for part in said if isinstance(part, str))
