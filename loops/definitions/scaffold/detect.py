"""Finds the projects in a repository, and returns the recipe of each with its commands and paths from the root."""

import glob
import re
from collections.abc import Callable, Collection
from dataclasses import replace

from loops.definitions.scaffold import compiled, make, node, python
from loops.definitions.scaffold.recipe import Project, ProposedCheck, Recipe

ECOSYSTEMS: dict[str, Callable[[Project], Recipe | None]] = {
    "python": python.recipe,
    "node": node.recipe,
    "cargo": compiled.cargo,
    "go": compiled.go,
    "jvm": compiled.jvm,
}
MAX_PROJECTS = 8
# Folders whose manifests are not those of the repository's own code.
NOT_A_PROJECT = re.compile(
    r"\..*|node_modules|vendor|third[-_]party|examples?|samples?|docs?|fixtures|testdata|templates?|bench(marks?)?|venv"
)


def detect(project: Project) -> list[Recipe]:
    """Returns the recipes for the folder or, if it has no project, for the projects one or two levels down.

    Raises Invalid for a manifest that is broken.
    """
    # A folder of tests alone makes a Python project only if nothing below has a manifest.
    below = [] if _recipes(project, needs_manifest=True) else _projects_below(project, levels=2)
    if not below:
        own = _recipes(project, needs_manifest=False)
        return _placed(project, [*own.values(), *_make(project, own)], is_named=False)
    recipes = [recipe for each, found in below[:MAX_PROJECTS] for recipe in _placed(each, found, is_named=True)]
    if left := [each.place for each, _ in below[MAX_PROJECTS:]]:
        note = f"{len(left)} more projects have no check, such as {left[0]}. Run `looptower init` in each one's folder."
        recipes.append(Recipe((), notes=(note,)))
    return recipes


def _recipes(project: Project, *, needs_manifest: bool) -> dict[str, Recipe]:
    skipped = "python" if needs_manifest and not python.has_manifest(project) else ""
    return {name: recipe for name, find in ECOSYSTEMS.items() if name != skipped and (recipe := find(project))}


def _make(project: Project, ecosystems: Collection[str]) -> list[Recipe]:
    recipe = make.recipe(project, ecosystems)
    return [recipe] if recipe else []


def _projects_below(project: Project, levels: int) -> list[tuple[Project, list[Recipe]]]:
    found = []
    for folder in sorted(project.folder.glob("*/")):
        if folder.is_symlink() or NOT_A_PROJECT.fullmatch(folder.name) or not folder.name.isprintable():
            continue
        # A submodule or a clone is another repository.
        if (folder / ".git").exists():
            continue
        inner = Project(project.root, folder)
        if recipes := _recipes(inner, needs_manifest=True):
            found.append((inner, list(recipes.values())))
        elif levels > 1:
            found += _projects_below(inner, levels - 1)
    return found


def _placed(project: Project, recipes: list[Recipe], *, is_named: bool) -> list[Recipe]:
    """Makes the checks work from the repository's root. With `is_named`, their names start with the folder's."""
    if not project.place:
        return recipes

    def place(check: ProposedCheck) -> ProposedCheck:
        return replace(
            check,
            name=f"{project.folder.name}-{check.name}" if is_named else check.name,
            run=f"{project.cd} || exit\n{check.run}" if "\n" in check.run else f"{project.cd} && {check.run}",
            junit=check.junit and f"{glob.escape(project.place)}/{check.junit}",
            coverage=check.coverage and f"{glob.escape(project.place)}/{check.coverage}",
        )

    return [replace(recipe, checks=tuple(map(place, recipe.checks))) for recipe in recipes]
