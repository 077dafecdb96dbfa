"""Provides and guards the git objects that a run's checkout needs.

A checkout borrows its objects, as git alternates, from a `History`: a copy of the objects that one base commit reaches.
A sandbox shows those copies, and nothing else of Looptower's mirror of the repository.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loops.definitions.schema import Definition
from loops.git.checkouts import replace_git
from loops.git.errors import Damaged
from loops.git.mirror.borrowed_histories import read_borrowed
from loops.git.mirror.history import History
from loops.installation import connections
from loops.models import Goal


def provide_histories(definition: Definition, checkout: Path) -> list[History]:
    """Returns the histories that the checkout borrows objects from. Call it just before a run.

    It rebuilds any history that was damaged or removed since the checkout was made.
    """
    if not read_borrowed(checkout) and (goal := Goal.objects.filter(pk=checkout.parent.name).exclude(base="").first()):
        # A goal's checkout from release 0.1.0 lists no histories and borrows from the whole mirror, so its `.git` is
        # made again.
        replace_git(checkout, connections.mirror_of(goal), goal.parent_work)
    return [
        connections.mirror(definition, history.repository).history(history.base) for history in read_borrowed(checkout)
    ]


def base_variable(checkout: Path) -> dict[str, str]:
    """The variable that tells a run which commit its checkout is based on."""
    borrowed = read_borrowed(checkout)
    return {"LOOPTOWER_BASE": borrowed[0].base} if borrowed else {}


@contextmanager
def guarding_histories(definition: Definition, checkout: Path) -> Iterator[None]:
    """Raises Damaged if a borrowed history was damaged or rebuilt during the block.

    A command in the block may then have missed git objects, so its result cannot be trusted.
    """
    built_at = {history: history.built_at for history in provide_histories(definition, checkout)}
    yield
    if not all(history.is_intact() and history.built_at == then for history, then in built_at.items()):
        raise Damaged("objects were lost while a command ran.")
