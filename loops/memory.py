"""The notes that pass from one of a loop's goals to the next."""

from django.db import transaction

from loops import changes, notes, secrets
from loops.errors import Invalid, TooLarge
from loops.models import Installation, Iteration, Loop, Memory
from loops.text import accept


def current(loop: Loop) -> Memory | None:
    return loop.memories.last()


def take_from(iteration: Iteration, text: str) -> None:
    """What its agent left in the memory file. Call it with the installation locked."""
    _save(iteration.goal.loop, iteration.memory, text, iteration=iteration)


@transaction.atomic
def edit(loop: Loop, text: str, *, by: str, seen_version: int | None = None) -> Memory | None:
    """What agents have written since `seen_version` is kept. Without one, the text replaces all."""
    text = notes.tidy(secrets.refuse_tokens(accept(text, "memory", 8 * notes.MAX_MEMORY), "memory"))
    if notes.newest(text, notes.MAX_MEMORY)[0] != text:
        raise TooLarge(f"A loop's memory holds {notes.MAX_MEMORY:,} characters, in up to {notes.MOST_LINES} lines.")
    Installation.lock()
    before = current(loop)
    seen = before if seen_version is None else loop.memories.filter(number=seen_version).first()
    if seen_version and seen is None:
        raise Invalid(f"The memory has no version {seen_version}.")
    _save(loop, seen, text, author=by)
    if (after := current(loop)) != before and after:
        changes.record(by, changes.Area.LOOP, loop.name, f"Saved version {after.number} of its memory.")
    return after


def _save(loop: Loop, given: Memory | None, text: str, **who: object) -> None:
    latest = current(loop)
    now, (edited, dropped) = latest.text if latest else "", notes.newest(text, notes.MAX_MEMORY)
    merged, more = notes.newest(notes.merge(given.text if given else "", edited, now), notes.MAX_MEMORY)
    if merged != now:
        number = latest.number + 1 if latest else 1
        loop.memories.create(number=number, text=merged, lines_dropped=dropped + more, **who)
