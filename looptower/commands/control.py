"""Commands that check whether a loop is ready, set its level of autonomy, and pause it."""

import json
import sys
import textwrap

import click

from looptower import bootstrap
from looptower.commands.inputs import author
from looptower.terminal import say


@click.command()
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print the report as the API gives it.")
def preflight(name: str, as_json: bool) -> None:
    """Check whether the loop NAME is ready to run, and exit 1 if it is not. Starts no agent."""
    bootstrap.require_git()
    bootstrap.open_database()
    from loops.administration import revisions
    from loops.preflight import service
    from loops.reporting import readiness

    loop = revisions.find(name)
    report = service.preflight(loop)
    headline = readiness.headline(loop, report)
    if as_json:
        gates = [{"name": gate.name, "status": gate.status, "detail": gate.detail} for gate in report.gates]
        click.echo(json.dumps({"ready": report.ready, "headline": headline, "gates": gates}))
    else:
        width = max(len(gate.name) for gate in report.gates)
        for gate in report.gates:
            say(f"{gate.status:8} {gate.name:{width}}  {textwrap.indent(gate.detail, ' ' * (width + 11)).lstrip()}")
        say(f"{name} is ready." if report.ready else f"{name} is not ready. {headline}")
    sys.exit(0 if report.ready else 1)


@click.command("autonomy")
@click.argument("name")
@click.argument("level", required=False)
@click.option(
    "--reason",
    default="",
    help="Why you set the level. Needed if the loop has not earned that level with approvals yet.",
)
def set_autonomy(name: str, level: str | None, reason: str) -> None:
    """Show the level and record of the loop NAME, or set its LEVEL: readiness, manual, scheduled or autonomous."""
    bootstrap.open_database()
    from loops.administration import revisions
    from loops.engine import autonomy

    loop = revisions.find(name)
    if level is not None:
        autonomy.change(loop, level, by=author(), reason=reason)
    record = autonomy.record_of(loop)
    say(f"{loop.name} is at the level {loop.autonomy}.")
    cost = f"${record.cost}"
    if record.cost_is_partly_unknown:
        cost += ", partly unknown"
    counts = f"{record.verified} verified, {record.approved} approved, {record.sent_back} sent back"
    say(f"Record: {counts}, {record.stopped} stopped, {record.unaided} published unaided, {cost}.")
    if record.merged or record.closed:
        say(f"Pull requests: {record.merged} merged, {record.closed} closed without merging.")
    higher_levels = autonomy.Level.values[autonomy.rank(loop.autonomy) + 1 :]
    if higher_levels:
        next_level = higher_levels[0]
        say(record.lacks(next_level) or f"That supports {next_level}.")


def _set_paused(name: str | None, everything: bool, paused: bool) -> None:
    if (name is None) != everything:
        raise click.UsageError("Give either a loop's name or --all.")
    bootstrap.open_database()
    from loops.administration import revisions
    from loops.installation import pauses

    loop = None if name is None else revisions.find(name)
    pauses.set_paused(loop, paused, by=author())
    held = pauses.why_held(loop)
    if held:
        say(f"{held} Undo that with: {pauses.how_to_resume(loop)}")
    else:
        say(f"{name or 'Everything'} may run again.")


@click.command()
@click.argument("name", required=False)
@click.option(
    "--all", "everything", is_flag=True, help="Stop every loop. This also ends running agents, and keeps their work."
)
def pause(name: str | None, everything: bool) -> None:
    """Pause the loop NAME. Its running iterations finish, and nothing new starts."""
    _set_paused(name, everything, True)


@click.command()
@click.argument("name", required=False)
@click.option(
    "--all", "everything", is_flag=True, help="Undo `pause --all`. Loops that were paused by name stay paused."
)
def resume(name: str | None, everything: bool) -> None:
    """Resume the loop NAME after `pause`."""
    _set_paused(name, everything, False)


COMMANDS = [preflight, set_autonomy, pause, resume]
