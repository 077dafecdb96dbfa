"""Renames a loop. Its goals, track record and receipts stay, and its former names still lead to it."""

from django.db import transaction

from loops.definitions.field_types import check_name
from loops.definitions.rewriting import with_value
from loops.errors import Invalid, NotFound, Refused
from loops.installation import audit_log
from loops.models import FormerName, Installation, Loop, LoopRevision


@transaction.atomic
def rename(loop: Loop, new_name: str, *, by: str) -> Loop:
    """Returns the loop, with a new revision that differs from the last only in its `name`."""
    try:
        new_name = check_name(new_name.strip())
    except ValueError as error:
        raise Invalid(f"{error}.") from None
    Installation.lock()
    loop = Loop.objects.select_related("latest").get(pk=loop.pk)
    old_name, latest = loop.name, loop.revision
    if new_name == old_name:
        return loop
    if (other := Loop.named(new_name)) and other != loop:
        raise Refused(why_taken(new_name, other))

    loop.former_names.filter(name=new_name).delete()
    loop.former_names.create(name=old_name)
    loop.name = new_name
    loop.latest = LoopRevision.objects.create(
        loop=loop,
        number=latest.number + 1,
        source=with_value(latest.source, "name", new_name),
        parsed=latest.parsed | {"name": new_name},
        path=latest.path,
        author=by,
    )
    loop.save(update_fields=["name", "latest"])
    audit_log.record(by, audit_log.Area.LOOP, new_name, f"Renamed it from {old_name}.")
    return loop


@transaction.atomic
def free_name(loop: Loop, name: str, *, by: str) -> None:
    """Gives up a former name. Its addresses stop working, and another loop may take it."""
    Installation.lock()
    deleted, _ = FormerName.objects.filter(loop=loop, name=name).delete()
    if not deleted:
        raise NotFound(f"{name!r} is not a former name of {loop.name}.")
    audit_log.record(by, audit_log.Area.LOOP, loop.name, f"Freed its former name {name}.")


def why_taken(name: str, owner: Loop) -> str:
    """Says why another loop cannot have this name, which is the owner's present or former one."""
    if name != owner.name:
        return (
            f"The loop {name!r} was renamed to {owner.name!r}, and both names still lead to it. "
            f"To give {name!r} to another loop, free it in the settings of {owner.name}."
        )
    if owner.archived_at:
        return f"There is an archived loop {name!r}. Unarchive or rename that one, or choose another name."
    return f"There is already a loop {name!r}. Edit that one, or choose another name."


def unused_chain(name: str) -> str:
    """Returns the name for a new loop's chain of receipts.

    A chain keeps its name when its loop is renamed. So if the loop's own name is taken by a chain, a number is added.
    """
    chain, count = name, 1
    while Loop.objects.filter(chain=chain).exists():
        count += 1
        # A loop's name cannot have a dot, so this cannot clash with the name of a later loop.
        chain = f"{name[:56]}.{count}"
    return chain
