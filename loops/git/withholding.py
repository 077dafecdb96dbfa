"""Keeps the values of secrets out of an artifact."""

import os
from collections.abc import Mapping, Sequence

from loops.git.stores import SUBMODULE, Entry, Store

SHORTEST_SECRET = 4


class Secrets:
    def __init__(self, values: Sequence[str]) -> None:
        # A value is still the secret without its final newline, or with other line endings.
        tidied = {value.strip().replace("\r\n", "\n") for value in values}
        self._values = sorted((value for value in tidied if len(value) >= SHORTEST_SECRET), key=lambda v: (-len(v), v))

    def redact(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, "***")
        return text

    def leaks(self, store: Store, base: Mapping[str, Entry], changes: dict[str, Entry | None]) -> list[str]:
        """The paths whose new name or content holds a value that the same file did not hold at the base."""
        if not self._values:
            return []
        blobs = {path: entry.id for path, entry in changes.items() if entry and entry.mode != SUBMODULE}
        held = {path: values for path, values in self._search(store, blobs).items() if values}
        before = self._search(store, {path: base[path].id for path in held if path in base})
        named = {path for path in blobs if path not in base and self.redact(path) != path}
        return sorted(named | {path for path, values in held.items() if values - before.get(path, set())})

    def _search(self, store: Store, blobs: dict[str, str]) -> dict[str, set[str]]:
        contents = (content.replace(b"\r\n", b"\n") for content in store.blobs(blobs.values()))
        return {
            path: {value for value in self._values if os.fsencode(value) in content}
            for path, content in zip(blobs, contents, strict=True)
        }
