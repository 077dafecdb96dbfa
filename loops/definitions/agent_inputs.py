"""The LOOP.md keys for an agent's inputs (guides, skills, MCP servers) and outputs (reports, proposed goals)."""

import posixpath
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from loops.definitions import field_types
from loops.definitions.errors import KeyPath, quoted
from loops.definitions.section import Section

MAX_FILES = 50
MAX_PROPOSALS = 20
# The default for `limits.iterations` with `procedure: openspec`. Planning takes three runs before any code is written,
# and an agent may take the tasks a few at a time.
STAGED_ITERATIONS = 20


def _path(typed: str) -> str:
    path = posixpath.normpath(typed)
    if path.split("/")[0] in ("", ".", "..", ".git") or path[0] == "~" or "\\" in path or not path.isprintable():
        raise ValueError(f"{quoted(typed)} is not a path inside the repository, such as docs/conventions.md")
    return path


def _limited_paths(paths: tuple[str, ...]) -> tuple[str, ...]:
    """Refuses more than MAX_FILES paths, and drops repeated ones."""
    if len(paths) > MAX_FILES:
        raise ValueError(f"takes at most {MAX_FILES} paths")
    return tuple(dict.fromkeys(paths))


def _skill_folders(paths: tuple[str, ...]) -> tuple[str, ...]:
    folders = _limited_paths(tuple(path.removesuffix("/SKILL.md") for path in paths))
    for name, count in Counter(posixpath.basename(folder).lower() for folder in folders).items():
        if count > 1:
            raise ValueError(
                f"two folders are named {quoted(name)}: rename one, since a skill is known by its folder's name"
            )
    return folders


def _non_empty(entries: tuple[str, ...]) -> tuple[str, ...]:
    if not (entries and entries[0]):
        raise ValueError("must not be empty")
    return entries


Paths = Annotated[tuple[Annotated[field_types.FilledText, AfterValidator(_path)], ...], field_types.ONE_OR_MANY]
Guides = Annotated[Paths, AfterValidator(_limited_paths)]
Skills = Annotated[Paths, AfterValidator(_skill_folders)]
# Splits a command that was given as one string into words, as a shell does.
SPLIT_INTO_WORDS = BeforeValidator(
    lambda value: shlex.split(value) if isinstance(value, str) else value, json_schema_input_type=str | list[str]
)


class McpServer(Section):
    command: Annotated[tuple[field_types.VariableValue, ...], SPLIT_INTO_WORDS, AfterValidator(_non_empty)]
    env: dict[field_types.Variable, field_types.VariableValue] = Field(default_factory=dict)
    secrets: dict[field_types.Variable, field_types.SecretName] = Field(default_factory=dict)


class Spawn(Section):
    loops: Annotated[tuple[field_types.Name, ...], field_types.ONE_OR_MANY, AfterValidator(_non_empty)]
    max: Annotated[int, field_types.count(most=MAX_PROPOSALS)] = 5


def with_defaults(data: dict[str, Any]) -> dict[str, Any]:
    """Returns the front matter with the defaults that depend on another key filled in.

    They are stored with the revision, so its meaning stays the same if a later release changes them.
    """
    limits = data.get("limits", {})
    if field_types.word(data, "procedure") == "openspec" and isinstance(limits, dict):
        data = data | {"limits": {"iterations": STAGED_ITERATIONS} | limits}
    if field_types.word(data, "output") == "report":
        return {"publish": "notice"} | data
    return data


def faults(data: dict[str, Any]) -> Iterator[tuple[KeyPath, str]]:
    """Yields the key path and message of each conflict between `output` and another key, in the raw front matter."""
    mode = field_types.word(data, "publish")
    is_report = field_types.word(data, "output") == "report"
    if is_report and mode in ("branch", "pull_request", "push"):
        yield ("publish",), "publish: a report has no commit to publish. Use notice, comment or none"
    if not is_report and mode == "notice":
        yield ("publish",), "publish: only a report can be a notice. Add `output: report`"
    if is_report and field_types.word(data, "procedure") == "openspec":
        yield ("procedure",), "procedure: openspec changes the repository, so it cannot have `output: report`"
