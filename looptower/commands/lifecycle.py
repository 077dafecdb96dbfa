"""Commands that archive and rename a loop."""

import click

from loops.errors import Refused
from looptower import bootstrap
from looptower.commands.inputs import author
from looptower.terminal import say


@click.command()
@click.argument("name")
@click.option("--cancel-goals", is_flag=True, help="Cancel the loop's unfinished goals. Their work is kept.")
def archive(name: str, cancel_goals: bool) -> None:
    """Take the loop NAME out of use. Its history and receipts stay."""
    bootstrap.open_database()
    from loops.administration import archiving, revisions

    loop = revisions.find(name)
    unfinished = list(archiving.unfinished_goals(loop).values_list("id", flat=True))
    try:
        archiving.archive(loop, by=author(), may_cancel=unfinished if cancel_goals else ())
    except Refused as refusal:
        if cancel_goals:
            raise
        raise Refused(f"{refusal} To cancel all: looptower archive {loop.name} --cancel-goals") from None
    for goal_id in unfinished:
        say(f"Cancelled the goal {goal_id}. Its work is kept.")
    say(f"{loop.name} is archived. Undo that with: looptower unarchive {loop.name}")


@click.command()
@click.argument("name")
def unarchive(name: str) -> None:
    """Bring the archived loop NAME back into use."""
    bootstrap.open_database()
    from loops.administration import archiving, revisions

    loop = archiving.unarchive(revisions.find(name), by=author())
    say(f"{loop.name} is in use, at the level {loop.autonomy}.")


@click.command()
@click.argument("name")
@click.argument("new")
def rename(name: str, new: str) -> None:
    """Rename the loop NAME to NEW. Its history and receipts stay, and its old addresses keep working."""
    bootstrap.open_database()
    from loops.administration import renaming, revisions

    before = revisions.find(name)
    loop = renaming.rename(before, new, by=author())
    if loop.name == before.name:
        say(f"{loop.name} has that name already.")
        return
    say(f"Renamed {before.name} to {loop.name}. Links, webhooks and commands with the old name still reach it.")
    if loop.revision.path:
        say(f"Before you apply {loop.revision.path} again, write `name: {loop.name}` in it.")


COMMANDS = [archive, unarchive, rename]
