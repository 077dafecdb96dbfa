"""The values that a loop's templates can use."""

from typing import Any

from loops.models import Iteration


def of(iteration: Iteration) -> dict[str, Any]:
    revision = iteration.goal_revision
    return {
        "goal": {"id": iteration.goal_id, "text": revision.text, "revision": revision.number},
        "loop": {"name": iteration.definition.name, "revision": iteration.loop_revision.number},
        "iteration": {"id": iteration.id, "number": iteration.number},
        "attempt": iteration.number - 1 or None,
        "trigger": None,
        "issue": None,
    }


def example(loop_name: str) -> dict[str, Any]:
    """Stand-ins, to try a template before any goal exists."""
    return {
        "goal": {"id": "0123456789ab", "text": "goal", "revision": 1},
        "loop": {"name": loop_name, "revision": 1},
        "iteration": {"id": "0123456789abcdef", "number": 1},
        "attempt": None,
        "trigger": None,
        "issue": None,
    }
