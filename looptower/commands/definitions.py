"""Commands that write and apply LOOP.md files."""

import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from loops.definitions.errors import DefinitionError, Diagnostic
from loops.errors import Invalid, Refused, UserError
from looptower import bootstrap
from looptower.commands.inputs import author
from looptower.terminal import say, warn

if TYPE_CHECKING:
    from loops.administration.revisions import Draft
    from loops.models import Loop

# Click does not check these paths, so that a bad one is listed with the other mistakes and not as a usage error.
PATH = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=PATH)
def init(folder: Path) -> None:
    """Write a starting LOOP.md for the git repository in DIR.

    DIR is the top of the repository, and the current folder by default. An existing file is never overwritten.
    """
    from loops.definitions.scaffold.generate import starter

    _require_repository(folder.resolve())
    start = starter(folder, "claude")
    path = folder / "LOOP.md"
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(start.text)
    except FileExistsError:
        raise Refused(f"{path} already exists. Edit it, or remove it first.") from None
    say("\n".join([f"Wrote {path}.", *start.notes]))
    say(f"Read it, then start the loop with: looptower run {shlex.quote(str(path))}")


def _require_repository(folder: Path) -> None:
    if not folder.is_dir():
        raise Invalid(f"{folder} is not a folder.")
    root = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)
    if root is None:
        raise Invalid(f"{folder} is not a git repository. Run `git init` and commit your files first.")
    if root != folder:
        raise Invalid(f"{folder} is not the top of its git repository. Run: looptower init {shlex.quote(str(root))}")


@click.command("import-symphony")
@click.argument("file", metavar="WORKFLOW.md", type=PATH)
def import_symphony(file: Path) -> None:
    """Print the LOOP.md that matches Symphony's WORKFLOW.md. What could not be carried over goes to stderr."""
    from loops.definitions import parser
    from loops.definitions.symphony import convert

    with file.open("rb") as opened:
        content = opened.read(parser.MAX_BYTES + 1)
    try:
        imported = convert.convert(content)
    except DefinitionError as error:
        faults = [f"{_location(file, mistake)}: {mistake.message}" for mistake in error.problems]
        raise Invalid("\n".join([*faults, "Nothing was imported."])) from None
    if sys.stdout.isatty():
        say(imported.text)
    else:
        # A file gets the prompt unchanged, and as UTF-8 whatever the locale.
        click.echo(imported.text.encode(), nl=False)
    sections = ("\n- ".join([f"{heading}:", *map(str, notes)]) for heading, notes in imported.notes.items())
    warn("\n\n".join(sections))


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=PATH)
def apply(files: tuple[Path, ...]) -> None:
    """Create or revise loops from their files. Starts nothing."""
    apply_files(files)


def apply_files(files: Sequence[Path]) -> list["Loop"]:
    """Applies the files and returns their loops. If any file has a mistake, raises Invalid and applies none."""
    bootstrap.require_git()
    bootstrap.open_database()
    bootstrap.add_known_harnesses()
    from django.db import transaction

    from loops.administration import revisions

    drafts = _review(files)
    with transaction.atomic():
        applied = [revisions.apply(draft, by=author()) for draft in drafts]
    for loop, is_new in applied:
        number = loop.revision.number
        if is_new:
            say(f"Applied {loop.name} as revision {number}.")
        else:
            say(f"{loop.name} is unchanged at revision {number}.")
    return [loop for loop, _ in applied]


def _review(files: Sequence[Path]) -> list["Draft"]:
    """Parses and validates the files, and prints their warnings. Raises Invalid with the mistakes of all files."""
    from loops.administration import revisions
    from loops.definitions import parser

    drafts, faults = [], []
    file_by_name: dict[str, Path] = {}
    for file in dict.fromkeys(files):
        try:
            parsed = parser.read(file)
            name = parsed.definition.name
            if file_by_name.setdefault(name, file) != file:
                clash = f"The loop {name!r} is also defined in {file_by_name[name]}."
                raise DefinitionError([Diagnostic(parsed.line_of("name"), clash)])
            drafts.append(revisions.review(parsed, file.absolute()))
        except DefinitionError as error:
            faults += [f"{_location(file, mistake)}: {mistake.message}" for mistake in error.problems]
        except UserError as problem:
            faults.append(f"{file}: {problem}")
        else:
            for warning in drafts[-1].warnings:
                warn(f"{_location(file, warning)}: warning: {warning.message}")
    if faults:
        raise Invalid("\n".join([*faults, "Nothing was applied."]))
    return drafts


def _location(file: Path, mistake: Diagnostic) -> str:
    return f"{file}:{mistake.line}" if mistake.line else str(file)


@click.command()
def schema() -> None:
    """Print the JSON Schema of LOOP.md's front matter."""
    from loops.definitions.json_schema import json_schema

    click.echo(json.dumps(json_schema(), indent=1))


COMMANDS = [schema, init, import_symphony, apply]
