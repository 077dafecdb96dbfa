"""Keeps the values of secrets out of an artifact, with the matcher that keeps them out of logs."""

from collections.abc import Mapping

from harnesses.text.redaction import Redactor
from loops.git.objects import SUBMODULE, Changes, Store, TreeEntry


def is_committed(store: Store, commit: str, word: str) -> bool:
    """Whether any text file of the commit holds the word."""
    # On standard input, the word does not show in the list of processes.
    return bool(store.run("grep", "-I", "-l", "--fixed-strings", "-f", "-", commit, stdin=word.encode(), ok=(0, 1)))


def find_leaks(redactor: Redactor, store: Store, base: Mapping[str, TreeEntry], changes: Changes) -> list[str]:
    """The paths whose new name or content holds a value that the same file did not hold at the base."""
    if not redactor.longest:
        return []

    def search(entries: Mapping[str, TreeEntry]) -> dict[str, set[bytes]]:
        contents = store.blobs(entry.id for entry in entries.values())
        return {path: redactor.found_in(content) for path, content in zip(entries, contents, strict=True)}

    files = {path: entry for path, entry in changes.items() if entry and entry.mode != SUBMODULE}
    found_now = {path: forms for path, forms in search(files).items() if forms}
    before = search({path: base[path] for path in found_now if path in base and base[path].mode != SUBMODULE})
    named = {path for path in files if path not in base and redactor.text(path) != path}
    return sorted(named | {path for path, forms in found_now.items() if forms - before.get(path, set())})
