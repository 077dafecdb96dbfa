"""Commands for secrets and API tokens."""

import re
import sys

import click

from looptower import bootstrap
from looptower.commands.inputs import author, read_text
from looptower.terminal import say


@click.group()
def secret() -> None:
    """Store secrets for loops and harnesses."""


@secret.command("set")
@click.argument("name")
def set_secret(name: str) -> None:
    """Store the secret NAME, from stdin or a hidden prompt."""
    bootstrap.open_database()
    from loops import secrets

    if sys.stdin.isatty():
        value = click.prompt("Value", hide_input=True, err=True)
    else:
        value = re.sub(r"\r?\n\Z", "", read_text(sys.stdin.buffer, "secret", secrets.MAX_BYTES))
    secrets.store(name, value, by=author())
    say(f"Stored the secret {name}.")


@click.group()
def token() -> None:
    """Make tokens for the API."""


@token.command("create")
@click.argument("user")
@click.option("--role", type=click.Choice(["viewer", "operator", "admin"], case_sensitive=False))
def create_token(user: str, role: str | None) -> None:
    """Print a new token for USER, who is created if needed."""
    bootstrap.open_database()
    from loops.roles import Role
    from looptower.accounts import tokens

    click.echo(tokens.create(user, Role[role.upper()] if role else None, by=author()))


COMMANDS = [secret, token]
