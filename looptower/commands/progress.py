"""Shows a goal's progress, line by line, until it needs a person or ends."""

import textwrap
import time
from collections.abc import Callable

from loops.checks.argument.formats import as_text
from loops.cycle.prompt.brief import excerpt
from loops.installation import heartbeats
from loops.models import Goal, Iteration
from loops.reasons import Reason
from loops.reporting import base_faults, containment
from loops.reporting.evidence import latest_argument
from loops.text import listed
from looptower.processes import instance_lock
from looptower.processes.shutdown import Stop
from looptower.terminal import plain, say, warn

State = Goal.State
UNDER_WAY = (State.QUEUED, State.WAITING, State.RUNNING)
# The exit code that shells use for Ctrl-C.
INTERRUPTED = 130
# How many characters are printed of a check's output, and of the argument for the work.
OUTPUT_LENGTH, ARGUMENT_LENGTH = 2000, 6000
HOST_ADVICE = {
    "refused": "To allow a host that you know: looptower hosts {loop} --allow HOST",
    "pruned": "To restore a host that was pruned: looptower hosts {loop} --allow HOST",
    "needs_network": "Only `network` in LOOP.md can allow that.",
}


class WorkerNotice:
    """When called, warns if a process that the goal needs is not running. It warns once for each outage."""

    def __init__(self) -> None:
        self._has_warned = False

    def __call__(self) -> None:
        missing = [str(role.label) for role in heartbeats.missing()]
        if missing and not self._has_warned:
            what = "No worker is running" if len(missing) > 1 else f"The {listed(missing)} is not running"
            warn(f"{what}. The goal waits until you start `looptower up`.")
        self._has_warned = bool(missing)


class BaseNotice:
    """When called, warns of each check that runs no test at the goal's base. It warns once for each check."""

    def __init__(self) -> None:
        self._result_count = 0
        self._warned_of: set[str] = set()

    def __call__(self, goal: Goal) -> None:
        count = base_faults.results_at_base(goal).count()
        if count == self._result_count:
            return
        self._result_count = count
        for fault in base_faults.find_base_faults(goal):
            if fault.check not in self._warned_of:
                self._warned_of.add(fault.check)
                warn(
                    f"The check `{fault.check}` ran no test at the base. That is usually the environment, not the code."
                )
                # One missing package gives the same lines for each file of tests.
                output = excerpt("\n".join(dict.fromkeys(fault.output.splitlines())), OUTPUT_LENGTH)
                warn(textwrap.indent(plain(f"{fault.detail}\n{output}").rstrip(), "  | ", lambda _: True))


def follow(goal_id: str, stop: Stop, *, meanwhile: Callable[[], None]) -> Goal | None:
    """Prints the goal's progress until it needs a person or ends, and calls `meanwhile` between polls.

    Returns the goal in its final state, or None if the person stopped waiting.
    """
    last_settled = 0
    shown = ""
    base_notice = BaseNotice()
    while not stop.asked:
        # The goal is read before its iterations. If it has stopped by now, they are all settled, and none is missed.
        goal = Goal.objects.get(pk=goal_id)
        base_notice(goal)
        doing = f"Waiting: {goal.detail}" if goal.state == State.WAITING else ""
        for iteration in goal.iterations.filter(sequence__gt=last_settled):
            if iteration.settled_at:
                last_settled = iteration.sequence
                say(f"Iteration {iteration.number}: {iteration.decision} ({iteration.reason})")
                say(textwrap.indent(iteration.detail, "  "))
                if iteration.left_out:
                    say(f"  Left out of the commit: {listed(iteration.left_out)}")
            elif iteration.step:
                doing = f"Iteration {iteration.number}: {Iteration.Step(iteration.step).label.lower()}"
        if goal.state not in UNDER_WAY:
            return goal
        if goal.state == State.RUNNING and goal.reason in (Reason.MACHINE_FAULT, Reason.DISK_FULL):
            doing = f"The machine failed, not the work: {goal.detail}"
        if doing and doing != shown:
            shown = doing
            say(doing)
        meanwhile()
        time.sleep(0.2)
    return None


def conclude(goal_id: str, goal: Goal | None) -> int:
    """Prints how the goal ended and what to do next, and returns the command's exit code."""
    if goal is None:
        say(f"Stopped waiting. Goal {goal_id} is still open, and goes on whenever workers run.")
        return INTERRUPTED
    if argument := latest_argument(goal):
        say(f"\nEvidence: {argument.level}. {argument.summary}")
        if flags := [point.flag for point in argument.look_first if point.flag]:
            say(f'Flagged: {listed(flags)}. See "Where to look first" below.')
        say(f"{as_text(argument.sections, ARGUMENT_LENGTH)}\n")
    last = goal.iterations.last()
    detail = "" if last and last.detail == goal.detail else goal.detail
    say(f"Goal {goal.id} is {State(goal.state).label.lower()} ({goal.reason}). {detail}".rstrip())
    _say_containment(goal)
    if item := goal.escalations.filter(closed_at=None).first():
        instance = instance_lock.current()
        inbox = f"at {instance.address}/" if instance and instance.address else "after starting `looptower up`"
        verb = "Review and approve it" if goal.state == State.AWAITING_APPROVAL else f"Answer its {item.kind} item"
        say(f"{verb} in the inbox, {inbox}")
    verified = last and last.decision == "complete" and goal.state in (State.AWAITING_APPROVAL, State.COMPLETED)
    return 0 if verified else 1


def _say_containment(goal: Goal) -> None:
    if goal.loop.revision.definition.sandbox == "none":
        say("The loop has `sandbox: none`, so its runs could reach whatever your user can.")
    refusals = containment.refusals(goal)
    for status, advice in HOST_ADVICE.items():
        if hosts := [each.host for each in refusals if each.status == status]:
            say(f"The sandbox refused {listed(hosts, 5)}. {advice.format(loop=goal.loop.name)}")
