"""The labels of the fields that take a limit, for the forms and for their errors."""

from loops.budgets import ledger
from loops.definitions.limit_changes import InvalidLimits


def goal_limit_label(name: str) -> str:
    return f"New limit for {name}"


def budget_limit_label(period: str, name: str) -> str:
    return f"{ledger.WORDS[name].capitalize()} a {period}"


def with_labels(problem: InvalidLimits) -> str:
    """The problem's message, with each field's label in place of its key."""
    lines = []
    for place, message in problem.mistakes:
        key = ".".join(map(str, place))
        if place[0] == "budget":
            label = budget_limit_label(str(place[1]), str(place[2]))
        else:
            label = goal_limit_label(str(place[1]))
        lines.append(f"{label}: {message.removeprefix(f'{key}: ')}")
    return "\n".join(lines)
