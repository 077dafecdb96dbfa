"""Judges the changed files that hold tests, by what their syntax trees gain and lose."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property

from loops.checks.protected import defaults
from loops.checks.protected.inline_tests import RustTests
from loops.checks.protected.isolation import isolated_files
from loops.checks.protected.scan import Trees, is_readable, texts_at
from loops.checks.syntax import edits, parsing
from loops.checks.syntax.findings import FileEdit
from loops.checks.syntax.project import Project

# The classes of `java.lang` that tests lean on. A class in the test's own package takes their place.
JAVA_LANG = frozenset(
    {
        *"String Object Math Integer Long Double Boolean System Exception AssertionError Assert Assertions".split(),
        *"Test".split(),
    }
)


class ChangedTests:
    """Reads the changed files in the known languages. `is_test` says whether a path is that of a test."""

    def __init__(self, trees: Trees, is_test: Callable[[str], bool], words: Collection[str], *, doctests: bool) -> None:
        self.trees, self.is_test = trees, is_test
        self.project = Project(trees.before, self._read_tests, words, doctests, isolated_files(trees, words))
        paths = [path for path in trees.changed if path.endswith(".rs")]
        self.rust = RustTests(self._versions(paths), self.project)
        self._texts = self._versions(
            [path for path in trees.changed if is_test(path) and edits.dialect_for(path, self.project)]
        )

    def judge(self, path: str) -> FileEdit | None:
        """Returns what the change does to a file of tests, or None if its syntax cannot tell."""
        before, after = self.trees.before.get(path), self.trees.after.get(path)
        if not edits.dialect_for(path, self.project):
            return None
        if not all(is_readable(entry, parsing.MAX_BYTES) for entry in (before, after) if entry):
            return None
        old, new = self._texts.get(path) or self._versions([path])[path]
        if posixpath.basename(path) == "conftest.py":
            # Even a new one is loaded along with the old tests.
            old = old or b""
        return edits.compare(path, old, new or b"", self.project)

    def replaced_by(self, path: str) -> str:
        """Returns the module or class that a new file among the tests would be loaded in place of, or ""."""
        stem, ending = posixpath.splitext(path)
        if "META-INF/services/org.junit" in path:
            return "JUnit's own settings"
        if ending == ".java":
            name = stem.rpartition("/java/")[2]
            is_taken = name in self._java_classes or posixpath.basename(stem) in JAVA_LANG
            return f"`{posixpath.basename(stem)}`" if is_taken and not name.endswith("-info") else ""
        if ending == ".py":
            folder, name = posixpath.split(stem.removesuffix("/__init__"))
            is_on_path = f"{folder}/__init__.py" not in self.trees.after and folder in self._python_test_folders
            hides_module = is_on_path and (name in defaults.PYTHON_MODULES or name in self._python_packages)
            is_taken = hides_module or self._stays(posixpath.join(folder, f"{name}.py"))
            return f"`{name}`" if is_taken and not name.startswith("test") else ""
        if ending[1:] in defaults.SCRIPT.split() and not re.search(r"[.-](test|spec)$", stem):
            twins = (f"{stem}{end}" for end in (".js", ".ts", ".json", "/index.js", "/index.ts"))
            return next((f"`{each}`" for each in twins if ending in (".js", ".ts") and self._stays(each)), "")
        return ""

    def _stays(self, path: str) -> bool:
        return path in self.trees.before and path in self.trees.after

    @cached_property
    def _java_classes(self) -> set[str]:
        main = (path for path in self.trees.after if path.endswith(".java") and not self.is_test(path))
        return {path.removesuffix(".java").rpartition("/java/")[2] for path in main}

    @cached_property
    def _python_test_folders(self) -> set[str]:
        """The folders that pytest may put first on the search path."""
        return {
            posixpath.dirname(path) for path in self.trees.after if re.search(r"(^|/)(test_[^/]*|conftest)\.py$", path)
        }

    @cached_property
    def _python_packages(self) -> set[str]:
        found = (re.fullmatch(r"(?:src/)?(\w+)(?:/__init__)?\.py", path) for path in self.trees.before)
        return {each[1] for each in found if each} - {"conftest", "setup"}

    def _versions(self, paths: list[str]) -> dict[str, tuple[bytes | None, bytes | None]]:
        """Returns the old and the new content of each path, with None where there is no file."""
        before, after = self.trees.before, self.trees.after
        old, new = (texts_at(self.trees, entries, paths) for entries in (before, after))
        return {
            path: (one if path in before else None, other if path in after else None)
            for path, one, other in zip(paths, old, new, strict=True)
        }

    def _read_tests(self, ending: str) -> Iterator[tuple[str, bytes]]:
        paths = [path for path in self.trees.before if path.endswith(ending) and self.is_test(path)]
        return zip(paths, texts_at(self.trees, self.trees.before, paths), strict=True)
