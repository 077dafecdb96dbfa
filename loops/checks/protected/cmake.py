"""Tells ordinary edits of a CMake script from those that could change its tests.

Almost any command can turn a test off: a condition, a variable, a macro or `-DNDEBUG`. So every command is protected,
apart from those that list the product's sources, libraries and dependencies.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

# A longer script is put back whole, because comparing it would be slow.
MAX_COMMANDS = 2000
BUILD_TOOLS = {"cmake", "ctest", "make", "ninja"}

TOKEN = re.compile(
    r"""
      (?P<blank> \s+ | \#\[(?P<comment>=*)\[ .*? \](?P=comment)\] | \#(?!\[=*\[) [^\n]* )
    | [()]
    | \[(?P<bracket>=*)\[ .*? \](?P=bracket)\]
    | (?!\[=*\[) (?: "(?:[^"\\]|\\.)*+" | [^\s()\#"\\] | \\. )++
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
TEST_WORD = re.compile(r"Test|(?i:(?<![a-z])(?:[cg]|doc|unit)?test|(?<![a-z])(?:specs?|catch2?)(?![a-z]))")
SOURCE_FILE = re.compile(r'"?[\w${}./+-]+\.(?:[ch](?:c|h|pp|xx)?|cuh?|mm?|[sS]|asm|[fF]90|inl|ipp|ixx|cppm)"?')
SOURCE_VARIABLE = re.compile(r"(?i)(?!.*(?:skip|exclu|disabl|ignor))\w*(?:sources?|srcs?|headers?|hdrs?)(?:_files)?")
LANGUAGE_STANDARD = re.compile(r"CMAKE_\w+_STANDARD(?:_REQUIRED)?")
# These describe the product and what it depends on.
PRODUCT_COMMANDS = {
    "add_library",
    "cmake_minimum_required",
    "find_package",
    "include_directories",
    "install",
    "project",
    "target_compile_features",
    "target_include_directories",
    "target_link_libraries",
}


@dataclass(frozen=True)
class Command:
    """One command of a CMake script, with its name in lower case and its source text."""

    name: str
    arguments: tuple[str, ...]
    text: str

    @property
    def describes_product(self) -> bool:
        """True if the command's arguments may be added and removed freely, except those that name tests."""
        return self.name in PRODUCT_COMMANDS or (self.name == "set" and self._argument_is(0, LANGUAGE_STANDARD))

    @property
    def extends_sources(self) -> bool:
        is_append = self.name == "list" and self.arguments[:1] == ("APPEND",)
        return self.name == "target_sources" or (is_append and self._argument_is(1, SOURCE_VARIABLE))

    @property
    def sources(self) -> set[str]:
        """The product's source files in a list that may also build a test. Such a list may only grow."""
        is_variable = self.name == "set" and self._argument_is(0, SOURCE_VARIABLE)
        if not (is_variable or self.extends_sources or self.name == "add_executable"):
            return set()
        return {each for each in self.arguments if SOURCE_FILE.fullmatch(each) and not TEST_WORD.search(each)}

    @property
    def protected_part(self) -> tuple[str, ...]:
        """The name and those arguments that an edit may not change."""
        if self.describes_product:
            return (self.name, *self.arguments[:1], *filter(TEST_WORD.search, self.arguments[1:]))
        sources = self.sources
        return (self.name, *(each for each in self.arguments if each not in sources))

    @property
    def may_be_removed(self) -> bool:
        return self.describes_product and not self._names_tests

    @property
    def may_be_added(self) -> bool:
        is_ordinary = self.describes_product or self.extends_sources or self.name == "add_subdirectory"
        return is_ordinary and not self._names_tests

    @property
    def _names_tests(self) -> bool:
        # A test program needs the product's new sources and libraries too, so the target's own name does not count.
        arguments = self.arguments[1:] if self.name.startswith("target_") else self.arguments
        return any(map(TEST_WORD.search, arguments))

    def _argument_is(self, index: int, pattern: re.Pattern[str]) -> bool:
        return len(self.arguments) > index and bool(pattern.fullmatch(self.arguments[index]))


def is_script(name: str) -> bool:
    return name == "cmakelists.txt" or name.endswith(".cmake")


def restored(old: str, new: str, words: set[str]) -> str:
    """Returns the old script with only the ordinary edits made, or `new` itself if it has no others.

    `words` are those of the loop's commands. Raises ValueError for a script that is malformed or too long.
    """
    if not (words & BUILD_TOOLS or TEST_WORD.search(old) or TEST_WORD.search(new)):
        return new
    before, after = list(_parse(old)), list(_parse(new))
    if max(len(before), len(after)) > MAX_COMMANDS:
        raise ValueError("The script has too many commands.")
    keys = [each.protected_part for each in before], [each.protected_part for each in after]
    merged: list[Command] = []
    for change, old_start, old_end, new_start, new_end in SequenceMatcher(None, *keys, autojunk=False).get_opcodes():
        old_commands, new_commands = before[old_start:old_end], after[new_start:new_end]
        if change == "equal":
            merged += [
                edited if was.sources <= edited.sources else was
                for was, edited in zip(old_commands, new_commands, strict=True)
            ]
        else:
            merged += [each for each in old_commands if not each.may_be_removed] + [
                each for each in new_commands if each.may_be_added
            ]
    return new if merged == after else "".join(f"{each.text}\n" for each in merged)


def _parse(script: str) -> Iterator[Command]:
    words: list[str] = []
    position = start = depth = 0
    while token := TOKEN.match(script, position):
        position = token.end()
        if token["blank"]:
            continue
        if not words:
            start = token.start()
        words.append(token[0])
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if len(words) == 2 and token[0] != "(":
            break
        if token[0] == ")" and depth == 0:
            yield Command(words[0].lower(), tuple(words[2:-1]), script[start:position])
            words = []
    if words or position < len(script):
        raise ValueError("The script is not a list of commands.")
