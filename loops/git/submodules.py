"""Finds a mirror that holds each submodule's pinned commit."""

import re
from collections import defaultdict
from collections.abc import Iterator

from loops.git.commands import git, printable, split_records
from loops.git.errors import GitError, Unreachable
from loops.git.mirror.mirror import Mirror
from loops.git.objects import SUBMODULE, TreeEntry
from loops.git.remotes import is_local, local_path, shown

_NETWORK_URL = re.compile(r"(https?|ssh|git)://[^-]|\w[\w.@-]*:(?!:|//)")


def submodules(mirror: Mirror, base: str, entries: dict[str, TreeEntry]) -> Iterator[tuple[str, Mirror, str]]:
    """Yields the path, mirror and pinned commit of each submodule among the entries.

    The URLs come from the base's `.gitmodules`, so that an agent cannot choose one.
    """
    pinned = {path: entry.id for path, entry in entries.items() if entry.mode == SUBMODULE}
    urls = urls_of(mirror, base) if pinned else {}
    for path, commit in pinned.items():
        if path in urls:
            try:
                sources = [Mirror(mirror.root, url, mirror.login) for url in sources_of(mirror, path, urls[path])]
                source = _first_with(commit, sources)
            except GitError as error:
                raise Unreachable(f"Cannot fetch the submodule {printable(path)}. {error}") from None
            yield path, source, commit


def urls_of(mirror: Mirror, base: str) -> dict[str, str]:
    """Returns each submodule's URL by its path, from the base's `.gitmodules`. It skips those with `update = none`."""
    text = mirror.read_file(base, ".gitmodules") or b""
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    for record in split_records(git("config", "--file", "-", "--no-includes", "--list", "-z", stdin=text)):
        name, _, value = record.partition("\n")
        section, _, key = name.rpartition(".")
        sections[section][key] = value
    return {
        section["path"].rstrip("/"): section["url"]
        for section in sections.values()
        if "path" in section and "url" in section and section.get("update") != "none"
    }


def sources_of(mirror: Mirror, path: str, url: str) -> list[str]:
    """Returns the addresses from which the submodule can be fetched, nearest first.

    Raises GitError for an address that is not allowed, such as a local one in a remote repository.
    """
    folder = local_path(mirror.repository)
    relative = url.startswith(("./", "../"))
    sources = [resolve_url(mirror.repository, url) if relative else url]
    if folder and relative and (folder / ".git").exists():
        # In a clone, the URL is relative to where the clone came from.
        origin = git("config", "remote.origin.url", git_dir=folder / ".git", as_operator=True, ok=(0, 1))
        if origin:
            sources.append(resolve_url(origin.decode(errors="replace").strip(), url))
    for source in sources:
        if not _NETWORK_URL.match(source) and not (folder and is_local(source)):
            raise GitError(f"{shown(mirror.repository)} may not take a submodule from {shown(source)!r}.")
    if folder and (folder / path / ".git").exists():
        sources.insert(0, str(folder / path))
    return sources


def resolve_url(repository: str, relative: str) -> str:
    """A submodule's `./` or `../` URL made absolute. It never leaves the repository's host."""
    host, path = re.findall(r"^([^/]*://[^/]*|[^/]*:|)(.*)", repository)[0]
    parts = [part for part in path.removesuffix("/.git").split("/") if part]
    for part in relative.split("/"):
        if part == "..":
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    return str(host + ("/" if path.startswith("/") or "://" in host else "") + "/".join(parts))


def _first_with(commit: str, mirrors: list[Mirror]) -> Mirror:
    """Returns the first mirror that has or can fetch the commit. Those that already have it are tried first."""
    failures = []
    for mirror in sorted(mirrors, key=lambda mirror: not mirror.has(commit)):
        try:
            mirror.ensure(commit)
        except GitError as error:
            failures.append(str(error))
        else:
            return mirror
    raise GitError(" ".join(failures))
