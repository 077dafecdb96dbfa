"""Picks the groups of a Python project's dependencies that its tests need."""

import re
from collections.abc import Iterable, Mapping

from loops.definitions.scaffold.manifests import Table, strings, table

TEST_NAMES = ("test", "tests", "testing")
# Large tools for documentation, linting and releases, which a `dev` group has beside what the tests import.
DEVELOPER_TOOL = re.compile(
    r"(sphinx|mkdocs|flake8|tox|pre-commit|types)(-.*)?|sphinxcontrib-.*|mkdocstrings.*|furo|myst-parser|pdoc3?|ruff"
    r"|black|isort|pylint|mypy|(based)?pyright|ty|bandit|codespell|nox|hatch|twine|prek|jupyter(lab)?|notebook|ipdb"
)

# Each group's requirements, by the group's name.
Groups = Mapping[str, list[str]]


def name_of(requirement: str) -> str:
    """Returns the normalised name of the package that a requirement asks for."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]).lower()


def for_tests(groups: Groups) -> list[str]:
    """Returns the groups that are named for tests, or else one with pytest, or else `dev`."""
    if named := [name for name in TEST_NAMES if name in groups]:
        return named
    with_pytest = [name for name, requirements in groups.items() if "pytest" in map(name_of, requirements)]
    likely = [name for name in with_pytest if "test" in name] or [name for name in with_pytest if name == "dev"]
    return (likely or with_pytest or [name for name in groups if name == "dev"])[:1]


def choose(groups: Groups, extras: Groups) -> tuple[list[str], list[str]]:
    """Returns the groups and the extras for tests. If one kind has an entry named for tests, only those count."""
    chosen = for_tests(groups), for_tests(extras)
    named = [name for name in chosen[0] if name in TEST_NAMES], [name for name in chosen[1] if name in TEST_NAMES]
    has_pytest = "pytest" in map(name_of, [*requirements_of(groups, named[0]), *requirements_of(extras, named[1])])
    return named if has_pytest else chosen


def requirements_of(groups: Groups, names: Iterable[str]) -> list[str]:
    return [requirement for name in names for requirement in groups[name]]


def developer_tools(groups: Groups, names: Iterable[str]) -> list[str]:
    """Returns the packages to leave out of these groups. A group that is named for tests is installed whole."""
    mixed = requirements_of(groups, [name for name in names if "test" not in name])
    return sorted({name for name in map(name_of, mixed) if DEVELOPER_TOOL.fullmatch(name)})


def extras(pyproject: Table) -> Groups:
    return {name: strings(each) for name, each in table(pyproject, "project", "optional-dependencies").items()}


def dependency_groups(pyproject: Table) -> Groups:
    """Returns the standard `dependency-groups`, each with the requirements of the groups that it includes."""
    declared = {name: each for name, each in table(pyproject, "dependency-groups").items() if isinstance(each, list)}
    groups = {}
    for name in declared:
        reached = [name]
        for group in reached:
            included = [table(entry).get("include-group") for entry in declared[group]]
            reached += [each for each in dict.fromkeys(strings(included)) if each in declared and each not in reached]
        groups[name] = [requirement for group in reached for requirement in strings(declared[group])]
    return groups


def uv_groups(pyproject: Table) -> Groups:
    groups = dict(dependency_groups(pyproject))
    if legacy := strings(table(pyproject, "tool", "uv").get("dev-dependencies")):
        groups["dev"] = groups.get("dev", []) + legacy
    return groups


def poetry_groups(pyproject: Table) -> Groups:
    poetry = table(pyproject, "tool", "poetry")
    groups = {name: list(table(group, "dependencies")) for name, group in table(poetry, "group").items()}
    if legacy := list(table(poetry, "dev-dependencies")):
        groups["dev"] = groups.get("dev", []) + legacy
    return {**dependency_groups(pyproject), **groups}


def pdm_groups(pyproject: Table) -> Groups:
    legacy = table(pyproject, "tool", "pdm", "dev-dependencies")
    return {**dependency_groups(pyproject), **{name: strings(each) for name, each in legacy.items()}}
