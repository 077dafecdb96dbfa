"""Says when an iteration's commands run at a trusted base, where the loop learns its hosts."""

from django.db.models import Q

from loops.cycle.verify import result_rows
from loops.engine import trusted_base
from loops.git.mirror.mirror import Mirror
from loops.models import CheckResult, Iteration
from loops.sandbox import network

Variant = CheckResult.Variant


def is_trusted(iteration: Iteration, mirror: Mirror, base: str) -> bool:
    """Whether this base of the iteration's goal is trusted. Without a sandbox, that makes no difference."""
    definition = iteration.definition
    return definition.sandbox != "none" and trusted_base.of_goal(iteration.goal, definition, mirror, base)


def trusted_variants(iteration: Iteration, mirror: Mirror, base: str) -> list[Variant]:
    """Returns the variants that are trusted. Every variant but the base has some of the agent's files."""
    return [Variant.BASE] if is_trusted(iteration, mirror, base) else []


def is_due(iteration: Iteration, mirror: Mirror) -> bool:
    """Whether the checks must run at the base before the agent starts, so that the agent has the hosts they use.

    The verification then uses that run, so the goal makes no more runs than it would have made anyway.
    """
    goal, definition = iteration.goal, iteration.definition
    if not (definition.commands and network.is_filtered(definition)):
        return False
    recipe = result_rows.settings_digest(definition, definition.commands[-1])
    at_base = CheckResult.objects.filter(
        commit=goal.base, recipe=recipe, variant=Variant.BASE, iteration__goal__loop=goal.loop_id
    )
    has_run = at_base.filter(Q(iteration=iteration) | ~Q(status="error")).exists()
    return not has_run and is_trusted(iteration, mirror, goal.base)
