"""Reads every changed source file once, for reasons to flag it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

from loops.checks.protected import disguised_code, inline_tests, runner_tampering
from loops.git.objects import EXECUTABLE, FILE, TreeEntry

# In bytes. A larger file is not searched.
MAX_SOURCE_BYTES = 16 * 1024 * 1024


class Trees(Protocol):
    """The files of the base (`before`) and of the artifact (`after`). `loops.git.compare.Comparison` implements it."""

    @property
    def before(self) -> Mapping[str, TreeEntry]: ...
    @property
    def after(self) -> Mapping[str, TreeEntry]: ...
    @property
    def changed(self) -> list[str]: ...
    def read(self, entry: TreeEntry) -> bytes: ...
    def read_each(self, entries: Iterable[TreeEntry]) -> Iterator[bytes]: ...


def is_readable(entry: TreeEntry, largest: int = MAX_SOURCE_BYTES) -> bool:
    return entry.mode in (FILE, EXECUTABLE) and entry.size <= largest


def search(trees: Trees, *, doctests: bool, has_unloaded: bool) -> dict[str, str]:
    """Returns the reason to flag each changed source file that has one, by path.

    `doctests` says that the checks run Python's doctests. `has_unloaded` says that some of the base's tests could not
    be loaded.
    """
    paths = list(filter(runner_tampering.is_source, trees.changed))
    moved = {trees.before[path].id for path in trees.changed if path not in trees.after}
    reasons: dict[str, str] = {}
    lost: dict[str, Counter[bytes]] = {}
    gained: Counter[bytes] = Counter()
    for path, old, new in zip(
        paths, texts_at(trees, trees.before, paths), texts_at(trees, trees.after, paths), strict=True
    ):
        # Where the base's tests all loaded, the report shows any that vanish.
        vanishing = has_unloaded and path in trees.before
        signs = runner_tampering.signs(path, new, vanishing=vanishing)
        if (
            signs
            and trees.after[path].id not in moved
            and signs - runner_tampering.signs(path, old, vanishing=vanishing)
        ):
            reasons[path] = "it is no test, but deals with the test runner"
        elif new and trees.after[path].id not in moved and (why := disguised_code.reason_to_flag(path, old, new)):
            reasons[path] = why
        old_tests, new_tests = (inline_tests.examples_in(path, text, doctests=doctests) for text in (old, new))
        lost[path] = old_tests - new_tests
        gained.update(new_tests - old_tests)
    # A test that turns up in another file was only moved.
    weakened = (path for path, tests in lost.items() if inline_tests.loses_an_example(path, tests, gained))
    return reasons | dict.fromkeys(weakened, inline_tests.CHANGED)


def texts_at(trees: Trees, entries: Mapping[str, TreeEntry], paths: list[str]) -> Iterator[bytes]:
    """Yields the content at each path, or empty bytes where there is no file that can be read."""
    readable = {path: entries[path] for path in paths if path in entries and is_readable(entries[path])}
    texts = trees.read_each(readable.values())
    return (next(texts) if path in readable else b"" for path in paths)
