"""Judges the tests that live inside source files: doctests, and Rust's test items."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from loops.checks.protected import rust_examples
from loops.checks.syntax import edits, rust_sources
from loops.checks.syntax.findings import FileEdit
from loops.checks.syntax.project import Project
from loops.checks.syntax.rust import Rust
from loops.checks.syntax.rust_sources import RustSource

EXAMPLE = re.compile(rb"^[ \t]*>>>.*(?:\n(?![ \t]*>>>)[ \t]*\S.*)*", re.MULTILINE)
CHANGED = "a test inside it was changed or removed"
# A lost example is compared with this many gained ones.
MAX_CANDIDATES = 200


@dataclass(frozen=True)
class InlineEdit:
    """What a change does to the tests inside one Rust source file."""

    edit: FileEdit
    # The new code with the old tests. None if the tests cannot be put back.
    with_old_tests: bytes | None = None
    # The old code with the new tests. None if either version of the file is missing.
    with_new_tests: bytes | None = None


def examples_in(path: str, text: bytes, *, doctests: bool) -> Counter[bytes]:
    """Counts each example in the file's documentation, with its whitespace normalised.

    Python's doctests count only if `doctests` says that the checks run them.
    """
    if path.endswith(".rs"):
        return Counter(rust_examples.examples_in(text))
    if path.endswith(".py") and doctests:
        return Counter(b" ".join(re.split(b"\"\"\"|'''", each)[0].split()) for each in EXAMPLE.findall(text))
    return Counter()


def loses_an_example(path: str, lost: Counter[bytes], gained: Counter[bytes]) -> bool:
    """Whether an example that the file lost is not among the gained ones, as it was or with more at its end."""
    missing, candidates = lost - gained, list(gained)[:MAX_CANDIDATES]
    if not path.endswith(".rs") or missing.total() > MAX_CANDIDATES:
        return bool(missing)
    return any(
        sum(gained[new] for new in candidates if rust_examples.only_grows(old, new)) < count
        for old, count in missing.items()
    )


class RustTests:
    """The tests in the changed Rust files. `texts` has the old and new content by path, with None for no file."""

    def __init__(self, texts: Mapping[str, tuple[bytes | None, bytes | None]], project: Project) -> None:
        self.project = project
        self.texts = {
            path: pair for path, pair in texts.items() if any(rust_sources.MARK.search(each or b"") for each in pair)
        }
        self.sources = {
            path: tuple(rust_sources.read(each or b"") for each in pair) for path, pair in self.texts.items()
        }
        # The files of the modules that are compiled only for tests.
        self.module_files = {
            file
            for path, pair in self.sources.items()
            for each in pair
            if each
            for file in rust_sources.module_files(path, each)
        }
        self.lost: dict[str, Counter[bytes]] = {}
        self.gained: dict[str, Counter[bytes]] = {}
        for path, (old, new) in self.sources.items():
            if old and new and old.test_texts() != new.test_texts():
                before, after = self._keys(path, old), self._keys(path, new)
                self.lost[path], self.gained[path] = before - after, after - before
        self.all_lost, self.all_gained = (
            Counter(key for keys in each.values() for key in keys.elements()) for each in (self.lost, self.gained)
        )

    def judge(self, path: str) -> InlineEdit | None:
        """Returns what happens to the tests in this source file, or None if nothing does."""
        if path not in self.sources:
            return None
        (old_text, new_text), (old, new) = self.texts[path], self.sources[path]
        if old is None or new is None:
            return None if _keeps_its_tail(old_text or b"", new_text or b"") else InlineEdit(FileEdit(CHANGED))
        old_tests, new_tests = old.only_tests(), new.only_tests()
        if old_tests.split() == new_tests.split() and old.test_texts() == new.test_texts():
            return None
        has_tests = bool(old.test_texts())
        edit = edits.compare(path, old_tests if has_tests else None, new_tests, self.project) or FileEdit(CHANGED)
        lost, gained = self.lost.get(path, Counter()), self.gained.get(path, Counter())
        has_moved = bool(lost) and all(self.all_gained[key] >= count for key, count in lost.items())
        if has_moved and not gained:
            edit = FileEdit()
        # Without the tests that moved here, the second pass could have them nowhere.
        if (
            new_text is None
            or any(key in self.all_lost for key in gained)
            or (has_moved and not edit.fault and not new.test_modules)
        ):
            return InlineEdit(edit) if edit.fault else None
        return InlineEdit(edit, new.with_tests_of(old), None if old_text is None else old.with_tests_of(new))

    def _keys(self, path: str, source: RustSource) -> Counter[bytes]:
        """Counts the file's tests and helpers by their content, whichever module they are in."""
        try:
            tree = Rust("rust", path, self.project).read(source.only_tests())
        except (RecursionError, TimeoutError):
            return Counter()
        inside = tree.walk(lambda term: term.kind not in ("block", "class")) if tree else ()
        return Counter(term.key for term in inside if term.up.kind == "block" and term.kind not in ("class", "import"))


def _keeps_its_tail(old: bytes, new: bytes) -> bool:
    """Whether a file that does not parse is unchanged from its first test to its end."""
    first = rust_sources.MARK.search(old)
    if first is None:
        return True
    tail = old[first.start() :]
    # An attribute that is put in front of the first test would apply to it.
    before, after = (text.removesuffix(tail).rstrip().rpartition(b"\n")[2] for text in (old, new))
    return new.endswith(tail) and (before == after or after.endswith((b"}", b";")))
