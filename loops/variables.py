"""The values that a loop's templates can use."""

from typing import Any

from loops.models import Firing, Iteration


def of(iteration: Iteration) -> dict[str, Any]:
    revision, firing = iteration.goal_revision, Firing.objects.filter(goal=iteration.goal_id).first()
    return {
        "goal": {"id": iteration.goal_id, "text": revision.text, "revision": revision.number},
        "loop": {"name": iteration.definition.name, "revision": iteration.loop_revision.number},
        "iteration": {"id": iteration.id, "number": iteration.number},
        "attempt": iteration.number - 1 or None,
        "trigger": firing and of_trigger(firing.trigger.name, firing.key, firing.payload),
        "issue": None,
    }


def of_trigger(name: str, key: str, payload: object) -> dict[str, Any]:
    return {"name": name, "key": key, "payload": payload}


def example(loop_name: str, trigger: dict[str, Any] | None = None) -> dict[str, Any]:
    """Stand-ins, to try a template before any goal exists."""
    return {
        "goal": {"id": "0123456789ab", "text": "goal", "revision": 1},
        "loop": {"name": loop_name, "revision": 1},
        "iteration": {"id": "0123456789abcdef", "number": 1},
        "attempt": None,
        "trigger": trigger,
        "issue": None,
    }
