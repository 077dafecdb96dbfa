"""The command that judges a repository's own last commits under a LOOP.md."""

import sys
from pathlib import Path

import click

from looptower import bootstrap
from looptower.commands.definitions import PATH, read_file

MAX_COMMITS = 10_000


@click.command()
@click.argument("file", metavar="[FILE]", default="LOOP.md", type=PATH)
@click.option(
    "--commits", metavar="N", type=click.IntRange(1, MAX_COMMITS), default=10, help="How many to judge. Default: 10."
)
@click.option("--until", metavar="REV", default="", help="The newest commit to judge. Default: the loop's base.")
@click.option("--source-only", is_flag=True, help="Leave out commits that touch no source file.")
@click.option("--tests-first", is_flag=True, help="Judge each commit from a base that already has its tests.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def backtest(file: Path, commits: int, until: str, source_only: bool, tests_first: bool, as_json: bool) -> None:
    """Judge the repository's last commits as if an agent had made them.

    FILE is ./LOOP.md by default, and is not applied. No agent is paid and no goal is stored. It exits 0 if every commit
    was judged and none was refused, 1 if none could be judged, 130 if it was interrupted, and otherwise 3.
    """
    parsed = read_file(file)
    bootstrap.require_git()
    # The commands may need the installation's secrets.
    bootstrap.open_database()
    from loops.backtest.selection import Options
    from looptower.commands import backtest_run

    options = Options(commits, until, tests_first=tests_first, source_only=source_only)
    sys.exit(backtest_run.run(parsed, file, options, as_json=as_json))


COMMANDS = [backtest]
