"""An admin's changes to the hosts that a loop's runs may reach."""

from django.db import transaction
from django.utils import timezone

from harnesses.text.hosts import Host, Pattern
from loops.errors import Invalid, NotFound, Refused
from loops.installation import audit_log, secrets
from loops.models import Installation, Loop, LoopHost
from loops.sandbox import network


@transaction.atomic
def allow(loop: Loop, typed: str, *, by: str) -> LoopHost:
    """Lets every later run of the loop reach a public host, or restores a pruned host."""
    Installation.lock()
    host = _host(secrets.refuse_tokens(typed, "host"))
    row = loop.hosts.filter(host=str(host)).first()
    if row and not row.pruned_by:
        return row
    if row:
        row.pruned_by = ""
        return _save(row, by, f"Restored the host {host}.")
    if setting := network.overriding_setting(loop.revision.definition):
        raise Refused(f"{loop.name} has `{setting}`, so allowing a host would change nothing.")
    if network.is_private(host.name):
        raise Refused(f"{host} is not a public host. To allow it, add it to `network` in the loop's LOOP.md.")
    return _save(LoopHost(loop=loop, host=str(host), allowed_by=by), by, f"Allowed the host {host}.")


@transaction.atomic
def prune(loop: Loop, typed: str, *, by: str) -> LoopHost:
    """Keeps every later run of the loop from a learned or allowed host, at the base too."""
    Installation.lock()
    host = str(_host(typed))
    if network.is_among(host, network.named_by(loop.revision.definition)):
        raise Refused(f"The LOOP.md of {loop.name} allows {host}. Take it out of `network` there first.")
    row = loop.hosts.filter(host=host).first()
    if row is None:
        raise NotFound(f"{loop.name} has no learned or allowed host {host}.")
    if row.pruned_by:
        return row
    row.pruned_by = by
    return _save(row, by, f"Pruned the host {host}.")


def _host(typed: str) -> Host:
    try:
        pattern = Pattern.parse(typed.strip())
    except ValueError as error:
        raise Invalid(f"That host cannot be used: {error}.") from None
    if pattern.name.startswith("*."):
        raise Invalid("Give one host. A pattern with `*.` belongs under `network` in the loop's LOOP.md.")
    return Host(pattern.name, pattern.port or 443)


def _save(row: LoopHost, by: str, change: str) -> LoopHost:
    row.changed_at = timezone.now()
    row.save()
    audit_log.record(by, audit_log.Area.LOOP, row.loop.name, change)
    return row
