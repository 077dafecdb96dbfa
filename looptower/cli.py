"""The `looptower` command. Each module of `looptower.commands` loads Django only once a command needs it."""

import sys
from typing import Any

import click

from loops.errors import UserError
from looptower.commands import (
    access,
    backtest,
    control,
    data,
    definitions,
    doctor,
    goals,
    harnesses,
    hosts,
    lifecycle,
    network,
    receipts,
    serving,
)
from looptower.terminal import warn


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Runs the command, and turns a user, system or database error into one message and exit code 1."""
        try:
            return super().invoke(ctx)
        except UserError as problem:
            warn(str(problem))
        except OSError as error:
            warn(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except Exception as error:
            database = sys.modules.get("django.db")
            if not (database and isinstance(error, database.OperationalError)):
                raise
            warn(f"The database failed: {error}")
        sys.exit(1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="looptower", message="looptower %(version)s")
def main() -> None:
    """Run coding agents in verified, bounded loops.

    An installation lives in the folder LOOPTOWER_HOME, by default in your data folder.
    """


for module in (
    serving,
    doctor,
    definitions,
    backtest,
    goals,
    control,
    network,
    lifecycle,
    harnesses,
    receipts,
    access,
    data,
    hosts,
):
    for command in module.COMMANDS:
        main.add_command(command)
