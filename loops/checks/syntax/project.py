"""What the rules know about the rest of the repository, as it is at the base."""

import re
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

# The names and parameters of Python's functions, and the fixtures that are named in strings.
SIGNATURE = re.compile(rb"(?:\bdef |\busefixtures|\bgetfixturevalue|\bfixture(?=\())(\w*\([^()]*)")
CLASS = re.compile(rb"^[ \t]*(?:(?:public|abstract|static|final) )*class (\w+)", re.MULTILINE)
# The processor time, in seconds, for judging all the files of one change. The files that are left stay flagged.
MAX_SECONDS = 60.0


@dataclass(frozen=True)
class Project:
    """The base's files and how the checks run them. The test files are read only if a rule asks about them."""

    paths: Collection[str] = ()
    # Yields the path and content of each of the base's test files that has this ending.
    read_tests: Callable[[str], Iterable[tuple[str, bytes]]] = lambda ending: ()
    # The words of the checks' commands.
    words: Collection[str] = ()
    runs_doctests: bool = False
    # The new test files that get their own copy of each module that they import.
    isolated: Collection[str] = ()
    _classes: dict[str, dict[str, list[bytes]]] = field(default_factory=dict)
    _started: float = field(default_factory=time.thread_time)

    def check_time(self) -> None:
        """Raises TimeoutError once the time for judging the change is used up."""
        if time.thread_time() - self._started > MAX_SECONDS:
            raise TimeoutError

    @cached_property
    def fixture_users(self) -> dict[str, list[str]]:
        """For each name that may be a pytest fixture, the files that define it or ask for it."""
        users: dict[str, list[str]] = {}
        for path, text in self.read_tests(".py"):
            for word in set(re.findall(rb"\w+", b" ".join(SIGNATURE.findall(text)))):
                users.setdefault(word.decode(), []).append(path)
        return users

    def files_with_class(self, name: str, ending: str) -> list[bytes]:
        """Returns the content of the test files that seem to define a class of this name."""
        if ending not in self._classes:
            classes = self._classes[ending] = {}
            for _, text in self.read_tests(ending):
                for found in set(CLASS.findall(text)):
                    classes.setdefault(found.decode(), []).append(text)
        return self._classes[ending].get(name, [])
