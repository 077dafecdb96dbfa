"""Commands that start a goal."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from loops.errors import Invalid
from looptower import bootstrap
from looptower.commands.definitions import PATH, apply_files
from looptower.commands.inputs import author, read_text
from looptower.processes.shutdown import Stop
from looptower.terminal import say, warn

if TYPE_CHECKING:
    from loops.models import Loop

goal_option = click.option("--goal", metavar="TEXT", help="What to do. Default: the loop's standing goal.")
goal_file_option = click.option("--goal-file", metavar="FILE", help="Read the goal from a file, or from stdin with -.")


@click.command()
@click.argument("name")
@goal_option
@goal_file_option
@click.option("--base", metavar="REF", help="The branch, tag or commit to start from. Default: the loop's base.")
@click.option("--issue", metavar="ID", help="The queue item to work on, such as 12 or ENG-12. Default: the next one.")
@click.option("--wait", is_flag=True, help="Show progress, and exit 0 only if the goal is verified.")
def dispatch(
    name: str, goal: str | None, goal_file: str | None, base: str | None, issue: str | None, wait: bool
) -> None:
    """Start one goal on the loop NAME."""
    bootstrap.open_database()
    from loops.administration import revisions
    from looptower.commands import progress

    goal_id = _dispatch(revisions.find(name), _goal_text(goal, goal_file), base, issue)
    notice = progress.WorkerNotice()
    if wait:
        sys.exit(progress.conclude(goal_id, progress.follow(goal_id, Stop(), meanwhile=notice)))
    notice()


@click.command()
@click.argument("file", default="LOOP.md", type=PATH)
@goal_option
@goal_file_option
def run(file: Path, goal: str | None, goal_file: str | None) -> None:
    """Apply FILE, start a goal and wait for it.

    FILE is ./LOOP.md by default. If no workers are running, this command runs them while it waits.
    """
    bootstrap.load_django()
    from looptower.commands import progress
    from looptower.processes import temporary_workers

    text = _goal_text(goal, goal_file)
    [loop] = apply_files([file])
    goal_id = _dispatch(loop, text)
    stop = Stop()
    with temporary_workers.workers() as supervise:
        outcome = progress.follow(goal_id, stop, meanwhile=supervise)
    sys.exit(progress.conclude(goal_id, outcome))


def _goal_text(goal: str | None, file: str | None) -> str | None:
    """Returns the text from --goal or --goal-file, or None if neither was given."""
    from loops.goals.goal_actions import MAX_BYTES

    if file is not None:
        if goal is not None:
            raise Invalid("Give either --goal or --goal-file, not both.")
        with click.open_file(file, "rb") as stream:
            goal = read_text(stream, "goal", MAX_BYTES).replace("\r\n", "\n")
    # An empty file or an unset shell variable must not start the standing goal.
    if goal is not None and not goal.strip():
        raise Invalid("The goal is empty.")
    return goal


def _dispatch(loop: "Loop", text: str | None, base: str | None = None, issue: str | None = None) -> str:
    """Starts the goal, prints any warnings, and returns the goal's id."""
    from loops.goals import goal_actions
    from loops.triggers.queues import queue_dispatch

    warnings = goal_actions.warnings(loop)
    goal = queue_dispatch.dispatch(loop, by=author(), text=text, base=base, issue=issue)
    for warning in warnings:
        warn(f"Warning: {warning}")
    for_issue = f", for {goal.ticket}" if goal.issue else ""
    say(f"Dispatched goal {goal.id} on {loop.name}{for_issue}.")
    return goal.id


COMMANDS = [dispatch, run]
