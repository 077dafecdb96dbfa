"""The LOOP.md that `looptower init` writes, and that the dashboard proposes for a new loop."""

import os
import re
import textwrap
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

from loops.definitions.field_types import MAX_NAME, check_name
from loops.definitions.rewriting import as_yaml
from loops.definitions.scaffold.detect import detect
from loops.definitions.scaffold.recipe import Project, ProposedCheck, Recipe
from loops.errors import Invalid

NO_CHECK = "echo 'Edit LOOP.md and replace this check with the command that runs your tests.' >&2; exit 1"
PLACEHOLDER = Recipe(
    (ProposedCheck("tests", NO_CHECK),),
    notes=(
        "Found no pytest, npm, cargo, go, Maven, Gradle or make tests. "
        "The check in LOOP.md fails until you replace its `run` with the command that runs your tests.",
    ),
)

FILE = """\
---
name: {name}
repository: {repository}  # {where}agents work in a clone, which has only what is committed
harness: {harness}

# The standing goal. For a feature or a particular bug, use `looptower run --goal "..."`.
goal: Make the failing tests pass. If none fails, find one bug and fix it.

# Runs in each new checkout.
{setup}

# For setup and checks, not for the agent.
env:
  CI: "true"

# Shell commands. A goal is done only when all of them pass.
# With a `junit` report, a test that goes missing or is skipped counts as failed.
# If a check has old failures that are not the agent's job, add `tolerate_existing: true` to it.
checks:
{checks}

# For each goal. When one is used up, Looptower asks you.
limits:
  iterations: 5
  time: 2h
---
{{{{ goal.text }}}}

Read the code and its tests first, then make the smallest change that does this, in the style of the code around it.
Unless a failing test already shows what is wanted, add one that fails without your change and passes with it.
Do not weaken, skip or delete a test to make it pass. Run the checks before you finish.
If something that you cannot change is in the way, end with a line that starts with `BLOCKED:` and says what you need.
"""


@dataclass(frozen=True)
class Starter:
    """The text of a new LOOP.md, and what the operator should know about it."""

    text: str
    notes: list[str]


def starter(folder: Path, harness: str, *, name: str = "", repository: str = "", root: Path | None = None) -> Starter:
    """Proposes a LOOP.md for the project whose files are in the folder. It writes nothing and runs none of them.

    `root` is the top of the repository, if the folder is further down. Without a `repository`, the text is for a
    LOOP.md in the folder.
    """
    try:
        check_name(harness)
    except ValueError as error:
        raise Invalid(f"harness: {error}") from None
    project = Project((root or folder).resolve(), folder.resolve())
    recipes = detect(project) or [PLACEHOLDER]
    # The projects of one workspace share their install.
    steps = list(dict.fromkeys(step for recipe in recipes for step in recipe.setup))
    checks = _with_unique_names([check for recipe in recipes for check in recipe.checks])
    script = "\n".join(["set -e", *steps] if len(steps) > 1 else steps)
    text = FILE.format(
        name=name or name_from(f"{project.root.name} {project.place}"),
        repository=as_yaml(repository) if repository else os.path.relpath(project.root, project.folder),
        where="" if repository else "relative to this file; ",
        harness=harness,
        setup=_entry("setup", script) if steps else "# setup: ./install-dependencies.sh",
        checks="\n".join(map(_check, checks)),
    )
    hints = [
        f"The {check.name} check has only its exit code. To track each test, {check.junit_hint}."
        for check in checks
        if check.junit_hint
    ]
    return Starter(text, [*dict.fromkeys(note for recipe in recipes for note in recipe.notes), *hints])


def _with_unique_names(checks: list[ProposedCheck]) -> list[ProposedCheck]:
    named: dict[str, ProposedCheck] = {}
    for check in checks:
        name = stem = name_from(check.name)[: MAX_NAME - 4].rstrip("-")
        count = 1
        while name in named:
            count += 1
            name = f"{stem}-{count}"
        named[name] = replace(check, name=name)
    return list(named.values())


def _check(check: ProposedCheck) -> str:
    values = {"name": check.name, "run": check.run, "junit": check.junit, "coverage": check.coverage}
    entries = [_entry(key, value) for key, value in values.items() if value]
    return "  - " + textwrap.indent("\n".join(entries), "    ").lstrip()


def _entry(key: str, value: str) -> str:
    """Returns a YAML key with its text. A script is written plainly or as a block, never with escapes."""
    if key not in ("setup", "run") or not value.replace("\n", "").isprintable():
        return f"{key}: {as_yaml(value)}"
    is_plain = re.match(r"[\w.]\S* ", value) and not re.search(r"\n| #|:( |$)", value)
    return f"{key}: {value}" if is_plain else f"{key}: |\n{textwrap.indent(value, '  ')}"


def name_from(folder_name: str) -> str:
    """A valid name for a loop that is as close as possible to the name of its repository."""
    plain = unicodedata.normalize("NFKD", folder_name).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", plain.lower()))[:MAX_NAME].rstrip("-") or "loop"
