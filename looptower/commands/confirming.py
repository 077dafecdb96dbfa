"""Asks in the terminal before a change that has consequences."""

import sys
from collections.abc import Callable

import click

from loops.errors import Refused, Unconfirmed


def run_confirmed(change: Callable[[bool], object], *, yes: bool) -> None:
    """Calls `change` with whether the person has agreed. If it raises Unconfirmed, asks and calls it again."""
    try:
        change(yes)
    except Unconfirmed as consequences:
        if not sys.stdin.isatty():
            raise Refused(f"{consequences} To go ahead, add --yes.") from None
        click.confirm(f"{consequences} Go ahead?", abort=True, err=True)
        change(True)
