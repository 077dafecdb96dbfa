"""The LOOP.md that `looptower init` writes, and that the dashboard proposes for a new loop."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from loops.definitions.field_types import MAX_NAME, check_name
from loops.definitions.rewriting import as_yaml
from loops.definitions.scaffold.detect import Recipe, detect
from loops.errors import Invalid

PLACEHOLDER = Recipe(
    name="tests",
    check="echo 'Edit LOOP.md and replace this check with the command that runs your tests.' >&2; exit 1",
    note="Found no pytest, npm, cargo, go, Maven or make tests. "
    "The check in LOOP.md fails until you replace its `run` with the command that runs your tests.",
    junit_hint="",
)

FILE = """\
---
name: {name}
repository: {repository}  # {where}agents work in a clone, which has only what is committed
harness: {harness}

# The standing goal. `looptower run --goal "..."` gives another.
goal: Make the checks pass.

# Runs in each new checkout.
{setup}

# For setup and checks, not for the agent.
env:
  CI: "true"

# Shell commands. A goal is done only when all of them exit 0.
# With a `junit` report, a test that goes missing or is skipped counts as failed.
checks:
{checks}

# For each goal. When one is used up, Looptower asks you.
limits:
  iterations: 5
  time: 2h
---
{{{{ goal.text }}}}

Read the code and its tests first, then make the smallest change that fixes the cause.
Do not weaken, skip or delete a test to make it pass. Run the tests before you finish.
If something that you cannot change is in the way, end with a line that starts with `BLOCKED:` and says what you need.
"""


@dataclass(frozen=True)
class Starter:
    """The text of a new LOOP.md, and what the operator should know about it."""

    text: str
    notes: list[str]


def starter(folder: Path, harness: str, *, name: str = "", repository: str = "") -> Starter:
    """Proposes a LOOP.md for the repository whose files are in the folder. It writes nothing and runs nothing.

    Without a `repository`, the text is for a LOOP.md in that folder.
    """
    try:
        check_name(harness)
    except ValueError as error:
        raise Invalid(f"harness: {error}") from None
    recipes = detect(folder) or [PLACEHOLDER]
    steps = [step for recipe in recipes for step in recipe.setup]
    text = FILE.format(
        name=name or name_from(folder.resolve().name),
        repository=as_yaml(repository) if repository else ".",
        where="" if repository else "relative to this file; ",
        harness=harness,
        setup="setup: |\n  " + " &&\n  ".join(steps) if steps else "# setup: ./install-dependencies.sh",
        checks="\n".join(map(_check, recipes)),
    )
    hints = [
        f"The {recipe.name} check has only its exit code. To track each test, {recipe.junit_hint}."
        for recipe in recipes
        if recipe.junit_hint and not recipe.junit
    ]
    return Starter(text, [recipe.note for recipe in recipes if recipe.note] + hints)


def _check(recipe: Recipe) -> str:
    # YAML reads a leading * as an alias.
    report = f'"{recipe.junit}"' if recipe.junit.startswith("*") else recipe.junit
    return f"  - name: {recipe.name}\n    run: {recipe.check}" + (f"\n    junit: {report}" if report else "")


def name_from(folder_name: str) -> str:
    """A valid name for a loop that is as close as possible to the name of its repository."""
    plain = unicodedata.normalize("NFKD", folder_name).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", plain.lower()))[:MAX_NAME].rstrip("-") or "loop"
