"""Reads committed files without a checkout."""

from collections.abc import Sequence

from loops.git.links import Links
from loops.git.objects import EXECUTABLE, FILE, Store


def read_files(store: Store, commit: str, paths: Sequence[str]) -> list[bytes | None]:
    """Each path's content, following links within the commit. None where that leads to no file."""
    entries = store.at_base(commit)
    links = Links.among(store, entries)
    found = {path: entries.get(links.follow(path) or "") for path in paths}
    ids = {path: entry.id for path, entry in found.items() if entry and entry.mode in (FILE, EXECUTABLE)}
    contents = dict(zip(ids, store.blobs(ids.values()), strict=True))
    return [contents.get(path) for path in paths]
