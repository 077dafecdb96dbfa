"""The command that shows and changes the hosts that a loop's runs may reach."""

import json

import click

from looptower import bootstrap
from looptower.commands.inputs import author
from looptower.terminal import say


@click.command()
@click.argument("name")
@click.option("--allow", metavar="HOST", multiple=True, help="Allow this public host, or restore it if it was pruned.")
@click.option("--prune", metavar="HOST", multiple=True, help="Keep later runs from this learned or allowed host.")
@click.option("--json", "as_json", is_flag=True, help="Print the list as the API gives it.")
def hosts(name: str, allow: tuple[str, ...], prune: tuple[str, ...], as_json: bool) -> None:
    """List the hosts that the loop NAME has learned or was allowed, after any change to them."""
    bootstrap.open_database()
    from django.db import transaction

    from loops.administration import loop_hosts, revisions
    from loops.api.network import HostOut
    from loops.sandbox import network

    loop = revisions.find(name)
    with transaction.atomic():
        for host in allow:
            loop_hosts.allow(loop, host, by=author())
        for host in prune:
            loop_hosts.prune(loop, host, by=author())
    rows, definition = list(loop.hosts.all()), loop.revision.definition
    if as_json:
        click.echo(json.dumps({"items": [HostOut.from_orm(row).model_dump(mode="json") for row in rows]}))
        return
    lines = [(host, "in LOOP.md") for host in network.named_by(definition)]
    lines += [(row.host, f"{row.status} by {row.changed_by}" if row.changed_by else row.status) for row in rows]
    for host, status in lines:
        say(f"{host:{max(len(host) for host, _ in lines)}}  {status}")
    if setting := network.overriding_setting(definition):
        say(f"{loop.name} has `{setting}`, so no list of hosts applies to it.")
    elif not lines:
        say(f"{loop.name} has learned no host yet. Its agent can always reach its model.")


COMMANDS = [hosts]
