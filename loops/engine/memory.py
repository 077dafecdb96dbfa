"""The notes that pass from one of a loop's goals to the next."""

from django.db import transaction

from loops.engine import memory_merge
from loops.errors import Invalid, TooLarge
from loops.installation import audit_log, secrets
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
    text = memory_merge.tidy(secrets.refuse_tokens(accept(text, "memory", 8 * memory_merge.MAX_MEMORY), "memory"))
    if memory_merge.newest(text, memory_merge.MAX_MEMORY)[0] != text:
        raise TooLarge(
            f"A loop's memory holds {memory_merge.MAX_MEMORY:,} characters, in up to {memory_merge.MOST_LINES} lines."
        )
    Installation.lock()
    before = current(loop)
    seen = before if seen_version is None else loop.memories.filter(number=seen_version).first()
    if seen_version and seen is None:
        raise Invalid(f"The memory has no version {seen_version}.")
    _save(loop, seen, text, author=by)
    if (after := current(loop)) != before and after:
        audit_log.record(by, audit_log.Area.LOOP, loop.name, f"Saved version {after.number} of its memory.")
    return after


def _save(loop: Loop, given: Memory | None, text: str, **who: object) -> None:
    latest = current(loop)
    now, (edited, dropped) = latest.text if latest else "", memory_merge.newest(text, memory_merge.MAX_MEMORY)
    merged, more = memory_merge.newest(
        memory_merge.merge(given.text if given else "", edited, now), memory_merge.MAX_MEMORY
    )
    if merged != now:
        number = latest.number + 1 if latest else 1
        loop.memories.create(number=number, text=merged, lines_dropped=dropped + more, **who)
