"""The whole text that an agent is given."""

from loops import variables
from loops.budgets import Budget
from loops.claim import brief
from loops.definitions.durations import format_duration
from loops.definitions.templates import render
from loops.models import CheckResult, Iteration
from loops.text import plural

GROUND_RULES = (
    "Leave your work in this checkout: it is committed and checked for you afterwards. If you cannot go on without "
    "a person, end your final message with a line that starts with `BLOCKED:` and says what you need."
)


def compose(iteration: Iteration, budget: Budget) -> str:
    template, goal = iteration.definition.prompt, iteration.goal_revision.text
    parts = [render(template, variables.of(iteration)).rstrip("\n") if template else goal]
    # A goal must reach the agent even if the template forgot it.
    if template and "goal.text" not in template and goal != template and goal not in parts[0]:
        parts.append(f"# Goal\n\n{goal}")
    gathered = _gather(iteration, budget)
    if gathered.attempts or gathered.notes:
        parts.append(brief.write(gathered))
    return "\n\n".join([*parts, GROUND_RULES]) + "\n"


def _gather(iteration: Iteration, budget: Budget) -> brief.Brief:
    goal = iteration.goal
    # An iteration that redoes a step has the number of the one that it takes up, and replaces it here.
    settled = goal.iterations.exclude(settled_at=None).filter(number__lt=iteration.number)
    earlier = list({each.number: each for each in settled if each.counted or each.redoes_id}.values())
    seconds = format_duration(max(1, round(budget.seconds_left)))
    return brief.Brief(
        remaining=f"{plural(budget.iterations_left, 'iteration')}, this one included, and {seconds} of working time.",
        attempts=[brief.Attempt(each.number, _outcome(each), _account(each)) for each in earlier],
        failures=_failures(earlier[-1])
        if earlier and earlier[-1].goal_revision_id == iteration.goal_revision_id
        else [],
        notes=list(goal.escalations.exclude(note="").order_by("id").values_list("note", flat=True)),
    )


def _outcome(iteration: Iteration) -> str:
    if iteration.decision == "complete" and iteration.artifact and iteration.artifact.rejected:
        return "Its checks passed, but a person asked for more. The same files will not be accepted again."
    return iteration.detail


def _account(iteration: Iteration) -> str:
    return iteration.agent.result.message if iteration.agent.result else ""


def _failures(iteration: Iteration) -> list[brief.Failure]:
    outputs = dict(iteration.check_results.filter(variant=CheckResult.Variant.ARTIFACT).values_list("name", "output"))
    return [
        brief.Failure(check["name"], check["command"], check["detail"], outputs.get(check["name"], ""))
        for check in iteration.checks
        if check["status"] == "failed"
    ]
