"""Commands for harnesses."""

import click

from looptower import bootstrap
from looptower.commands.confirming import run_confirmed
from looptower.commands.inputs import author
from looptower.terminal import say


@click.group()
def harness() -> None:
    """Manage the harnesses that run agents."""


@harness.command()
@click.argument("name")
def release(name: str) -> None:
    """End the hold that a rate limit put on the harness NAME, and wake the goals that wait for it."""
    bootstrap.open_database()
    from loops.administration import harness_settings
    from loops.installation import harness_holds

    was_held = harness_holds.release(harness_settings.find(name), by=author())
    say(f"Ended the hold on {name}." if was_held else f"{name} is not held.")


@harness.command()
@click.argument("name")
@click.option(
    "--add", "added", multiple=True, metavar="HOST", help="Let its agent reach HOST, such as localhost:11434."
)
@click.option("--remove", "removed", multiple=True, metavar="HOST", help="Take HOST off the list.")
@click.option("--yes", is_flag=True, help="Change the list even if that demotes loops.")
def hosts(name: str, added: tuple[str, ...], removed: tuple[str, ...], yes: bool) -> None:
    """List or change the hosts of the model of the harness NAME."""
    bootstrap.open_database()
    from loops.administration import harness_settings

    if added or removed:
        run_confirmed(
            lambda agreed: harness_settings.change_hosts(name, added, removed, by=author(), agreed=agreed), yes=yes
        )
    say("\n".join(harness_settings.find(name).hosts) or f"{name} names no hosts of its own.")


@harness.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Delete it even if loops use it.")
def delete(name: str, yes: bool) -> None:
    """Delete the harness NAME. If loops use it, list them and ask first."""
    bootstrap.open_database()
    from loops.administration import deletions

    run_confirmed(lambda agreed: deletions.delete_harness(name, by=author(), agreed=agreed), yes=yes)
    say(f"Deleted the harness {name}.")


COMMANDS = [harness]
