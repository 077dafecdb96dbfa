"""Says what a loop's preflight means for its goals, for the page, the API and the terminal alike."""

from loops.errors import UserError
from loops.goals import goal_actions
from loops.models import Loop
from loops.preflight.report import Gate, PreflightReport


def headline(loop: Loop, report: PreflightReport) -> str:
    """What can start and what cannot, by the same rules that a dispatch follows."""
    if report.obstacles:
        return "No goal can start until this is fixed."
    if report.ready:
        return "No gate failed."
    failed = [gate for gate in report.gates if gate.status == "failed"]
    consequences = list(dict.fromkeys(gate.consequence for gate in failed if gate.consequence))
    return " ".join([*consequences, _about_a_typed_goal(loop, report.gates)])


def _about_a_typed_goal(loop: Loop, gates: list[Gate]) -> str:
    try:
        goal_actions.require_dispatchable(loop)
        goal_actions.require_any_goal(loop)
    except UserError:
        return "This loop does not accept a goal that you type."
    if any(gate.makes_goals_wait for gate in gates):
        return "A goal that you type is accepted, and then waits."
    return "A goal that you type can start."
