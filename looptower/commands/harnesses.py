"""Commands for harnesses."""

import click

from looptower import bootstrap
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
    from loops import fleet, holds

    was_held = holds.release(fleet.find(name), by=author())
    say(f"Ended the hold on {name}." if was_held else f"{name} is not held.")


COMMANDS = [harness]
